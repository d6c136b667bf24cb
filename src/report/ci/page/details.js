// The selected launch: what is known of it, and a map and a histogram for each buffer that differs.

// A launch can differ in hundreds of buffers. The others are drawn when they are opened.
const BUFFERS_OPEN_AT_FIRST = 3;

const TYPE_SOURCES = {
  given: "as given",
  tensor: "from its tensor",
  signature: "from the kernel's signature",
  name: "guessed from the kernel's name",
  values: "guessed from the values",
  unknown: "the real type is unknown",
};

// Leaves out the facts that have no text.
function factList(facts) {
  const entries = facts.filter(([, text]) => text);
  return element("dl", {}, ...entries.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
}

// The pointer or the arrow keys choose the bin that `describe` puts into words. It starts at the tallest.
function barChart({ className, title, subtitle, counts, ticks, describe }) {
  const tallest = Math.max(...counts);
  const bins = counts.map((count) => {
    const bar = element("div", { className: "bar" });
    bar.style.height = `${(100 * count) / tallest}%`;
    return element("div", { className: "bin" }, count > 0 ? bar : "");
  });
  const bars = element("div", { className: "bars", tabIndex: 0, role: "img", ariaLabel: title }, ...bins);
  const readout = element("p", { className: "readout muted", ariaLive: "polite" });
  let current = counts.indexOf(tallest);
  readout.textContent = `Tallest bar, ${describe(current)}`;

  function choose(bin) {
    bins[current].classList.remove("current");
    current = bin;
    bins[current].classList.add("current");
    readout.textContent = `Marked bar, ${describe(current)}`;
  }
  bins.forEach((bin, n) => bin.addEventListener("pointerenter", () => choose(n)));
  bars.addEventListener("keydown", (event) => {
    navigate(event, { ArrowLeft: -1, ArrowRight: 1 }, current, bins.length, choose);
  });

  return element(
    "figure",
    { className },
    element("figcaption", {}, title, " ", element("span", { className: "muted" }, `(${subtitle})`)),
    bars,
    element("div", { className: "ticks" }, ...ticks.map((tick) => element("span", {}, tick))),
    readout,
  );
}

function bufferMap({ map, values }) {
  if (!map?.counts.length) return "";
  const { bin, counts } = map;
  const amount = (count) => (values ? counted(count, "element") : `${formatBytes(count)} of chunks`);
  return barChart({
    className: "map",
    title: "Where it differs",
    subtitle: `${formatBytes(bin)} to a bar`,
    counts,
    ticks: [0, 0.5, 1].map((share) => formatBytes(share * bin * counts.length)),
    describe: (n) => `bytes ${formatCount(n * bin)} to ${formatCount((n + 1) * bin - 1)}: ${amount(counts[n])}`,
  });
}

// Bin 0 holds distance 0, and bin k holds 2^(k-1) to 2^k - 1, which can be more than a double holds exactly.
function ulpRange(bin) {
  if (bin < 2) return String(bin);
  return `${formatCount(1n << BigInt(bin - 1))} to ${formatCount((1n << BigInt(bin)) - 1n)}`;
}

function ulpTick(bin) {
  if (bin <= 10) return String(bin && 2 ** (bin - 1));
  return `2${String(bin - 1).replace(/\d/g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit])}`;
}

function errorHistogram({ values }) {
  if (!values?.histogram.some(Boolean)) return "";
  // Empty bins on the right keep a small error from filling the chart.
  const counts = Array.from({ length: Math.max(values.histogram.length, 10) }, (_, n) => values.histogram[n] ?? 0);
  const tickStep = Math.ceil(counts.length / 10);
  return barChart({
    className: "histogram",
    title: "How far it differs",
    subtitle: "finite elements, in ULP",
    counts,
    ticks: counts.map((_, n) => (n % tickStep === 0 ? ulpTick(n) : "")),
    describe: (n) => `${ulpRange(n)} ULP: ${counted(counts[n], "element")}`,
  });
}

function valueFacts({ count, values, index }, [expectedSide, actualSide]) {
  if (!values) return element("p", { className: "muted" }, "Only hashes were compared, so there are no values.");
  const largest = [
    `${formatError(values.max_abs)} absolute`,
    // A relative error of 0 beside a real error means that every expected value was 0.
    values.max_rel !== 0 && `${formatError(values.max_rel)} relative`,
    `${formatError(values.max_ulp)} ULP`,
  ];
  const nonFinite = [
    values.new_nan && `${formatCount(values.new_nan)} NaN`,
    values.new_inf && `${formatCount(values.new_inf)} Inf`,
  ];
  const beyond = `${formatCount(values.beyond_tolerance)} beyond tolerance`;
  const pair = `${expectedSide} ${values.expected}, ${actualSide} ${values.actual}`;
  return factList([
    ["Read as", `${values.dtype} (${TYPE_SOURCES[values.certainty]})`],
    ["Differing", `${counted(values.count, "element")} (${counted(count, "byte")}), ${beyond}`],
    ["First", `${index?.length ? `[${index.join(", ")}]` : `element ${formatCount(values.element)}`}: ${pair}`],
    ["Largest error", sum(values.histogram) > 0 && largest.filter(Boolean).join(", ")],
    ["New", nonFinite.filter(Boolean).join(", ")],
  ]);
}

function differenceSection(difference, sides, open) {
  const { place, count, values } = difference;
  const amount = values ? counted(values.count, `${values.dtype} element`) : `within ${formatBytes(count)}`;
  const summary = element("summary", {}, element("b", {}, place), " ", element("span", { className: "muted" }, amount));
  const body = element("div", { className: "difference-body" });
  const section = element("details", { className: "difference", open }, summary, body);
  function fill() {
    if (!section.open || body.hasChildNodes()) return;
    body.append(valueFacts(difference, sides), bufferMap(difference), errorHistogram(difference));
  }
  section.addEventListener("toggle", fill);
  fill();
  return section;
}

function showDetails(launch, sides) {
  const { kernel, lines = [], differences = [] } = launch;
  const textBlock = (className, text) => element("pre", { className, tabIndex: 0 }, text);
  byId("details").replaceChildren(
    element("h2", {}, `${launch.id} ${kernel.short_name}`),
    textBlock("kernel-name", kernel.name),
    factList([
      ["Status", statusLabel(launch.level, `${launch.status} (${LEVEL_NAMES[launch.level].toLowerCase()})`)],
      ["Role", launch.role],
      ["Reason", launch.reason],
      ["From", launch.site],
      ["Ranges", launch.ranges?.join(" › ")],
    ]),
    lines.length ? textBlock("lines", lines.join("\n")) : "",
    ...differences.map((difference, n) => differenceSection(difference, sides, n < BUFFERS_OPEN_AT_FIRST)),
  );
}
