// The scripts of this folder are joined into one module, in any order: page.js starts once all of them have run.

const LEVEL_NAMES = { fail: "Failed", open: "Undecided", pass: "Passed" };

const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so users' text is never parsed as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const statusLabel = (level, text) => element("span", { className: `status ${level}` }, text);

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

const formatCount = (count) => count.toLocaleString("en-US");

const counted = (count, one, many = `${one}s`) => `${formatCount(count)} ${count === 1 ? one : many}`;

function formatError(error) {
  // JSON has no infinity, so an error that overflowed a double arrives as null.
  if (error === null) return "overflow";
  if (Number.isInteger(error) && error < 1e6) return formatCount(error);
  return error >= 1e-3 && error < 1e3 ? String(Number(error.toPrecision(3))) : error.toExponential(2);
}

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(2))} ${units[power]}`;
}

// The largest error over a launch's buffers, or 0 if none has a figure.
function largestError(launch, metric) {
  let largest = 0;
  for (const { values } of launch.differences ?? []) largest = Math.max(largest, values?.[metric] ?? 0);
  return largest;
}

const hasNewNonFinite = (launch) => launch.differences?.some(({ values }) => values?.new_nan || values?.new_inf);

function errorText(launch, metric) {
  if (hasNewNonFinite(launch)) return "NaN/Inf";
  const error = largestError(launch, metric);
  return error > 0 ? formatError(error) : "";
}

// Calls `move` with the position, among `count`, to which a navigation key leads. `steps` maps keys to distances.
function navigate(event, steps, position, count, move) {
  const step = { ...steps, Home: -Infinity, End: Infinity }[event.key];
  if (step === undefined || count === 0 || event.altKey || event.metaKey) return;
  event.preventDefault();
  move(clamp(position + step, 0, count - 1));
}
