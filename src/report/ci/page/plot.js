// Error against launch number. A launch that has no place on a log scale goes into a band above or below it.

const BANDS_ABOVE = ["NaN/Inf", "no figure"];
const BANDS_BELOW = ["exact", "skipped"];
const BAND_HEIGHT = 20;
const PLOT_MARGIN = { left: 68, bottom: 36, inside: 12 };
const PICK_RADIUS = 24;

const MARKS = {
  pass(context, x, y) {
    context.arc(x, y, 2.5, 0, 2 * Math.PI);
    context.fill();
  },
  open(context, x, y) {
    context.strokeRect(x - 2.5, y - 2.5, 5, 5);
  },
  fail(context, x, y) {
    context.moveTo(x, y - 4);
    context.lineTo(x + 4, y + 3);
    context.lineTo(x - 4, y + 3);
    context.fill();
  },
};

// The name of a band, or the base-10 logarithm of the error.
function plotPlace(launch, metric) {
  if (hasNewNonFinite(launch)) return "NaN/Inf";
  const error = largestError(launch, metric);
  if (error > 0) return Math.log10(error);
  if (launch.status === "exact" || launch.status === "equal") return "exact";
  return launch.status === "skipped" ? "skipped" : "no figure";
}

function extent(numbers) {
  return numbers.reduce(([low, high], n) => [Math.min(low, n), Math.max(high, n)], [Infinity, -Infinity]);
}

// Whole multiples of 1, 2 or 5 times a power of ten between low and high, with at most `most` gaps.
function roundTicks(low, high, most) {
  const least = Math.max(1, (high - low) / Math.max(1, most));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((candidate) => candidate >= least);
  const ticks = [];
  for (let tick = Math.ceil(low / step) * step; tick <= high; tick += step) ticks.push(tick);
  return ticks;
}

class Plot {
  #canvas = byId("plot");
  #context = this.#canvas.getContext("2d");
  #view;
  #xs;
  #ys;

  constructor(view, select) {
    this.#view = view;
    this.#xs = new Float32Array(view.launches.length);
    this.#ys = new Float32Array(view.launches.length);
    this.#canvas.addEventListener("click", (event) => {
      const launch = this.#nearest(event);
      if (launch) select(launch);
    });
    this.#canvas.addEventListener("pointermove", (event) => this.#describe(this.#nearest(event)));
    this.#canvas.addEventListener("pointerleave", () => this.#describe(view.selected));
    this.#canvas.addEventListener("keydown", (event) => {
      const { shown, selected } = view;
      const steps = { ArrowLeft: -1, ArrowRight: 1 };
      navigate(event, steps, shown.indexOf(selected), shown.length, (to) => select(shown[to]));
    });
    new ResizeObserver(() => this.draw()).observe(this.#canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  // The axes span all launches, so that points stay where they are while a search narrows them.
  draw() {
    const { launches, metric } = this.#view;
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    this.#canvas.width = Math.round(width * devicePixelRatio);
    this.#canvas.height = Math.round(height * devicePixelRatio);
    this.#context.scale(devicePixelRatio, devicePixelRatio);
    this.#context.font = "12px system-ui, sans-serif";
    this.#context.textBaseline = "middle";

    const places = launches.map((launch) => plotPlace(launch, metric));
    const yOf = this.#drawErrorAxis(places, width, height - PLOT_MARGIN.bottom);
    const xOf = this.#drawLaunchAxis(width, height - PLOT_MARGIN.bottom);
    for (const { index, number } of launches) {
      this.#xs[index] = xOf(number);
      this.#ys[index] = yOf(places[index]);
    }
    this.#drawMarks(width, height);
    this.showSelection();
  }

  showSelection() {
    const { selected, shown } = this.#view;
    const cursor = byId("plot-cursor");
    cursor.hidden = !shown.includes(selected);
    if (selected) {
      cursor.style.left = `${this.#xs[selected.index]}px`;
      cursor.style.top = `${this.#ys[selected.index]}px`;
    }
    this.#describe(selected);
  }

  #colour(name) {
    return getComputedStyle(this.#canvas).getPropertyValue(`--${name}`);
  }

  #rectangle(colour, x, y, width, height) {
    this.#context.fillStyle = this.#colour(colour);
    this.#context.fillRect(Math.round(x), Math.round(y), width, height);
  }

  #label(text, align, x, y) {
    this.#context.fillStyle = this.#colour("muted");
    this.#context.textAlign = align;
    this.#context.fillText(text, x, y);
  }

  #drawErrorAxis(places, width, height) {
    const { left, inside } = PLOT_MARGIN;
    const pitch = BAND_HEIGHT + 2;
    const above = BANDS_ABOVE.filter((band) => places.includes(band));
    const below = BANDS_BELOW.filter((band) => places.includes(band));
    const bandYs = new Map([
      ...above.map((band, row) => [band, (row + 0.5) * pitch]),
      ...below.map((band, row) => [band, height - (below.length - row - 0.5) * pitch]),
    ]);
    for (const [band, y] of bandYs) {
      this.#rectangle("inset", left, y - BAND_HEIGHT / 2, width - left, BAND_HEIGHT);
      this.#label(band, "right", left - 8, y);
    }

    const top = above.length * pitch + inside;
    const bottom = height - below.length * pitch - inside;
    const [least, most] = extent(places.filter((place) => typeof place === "number"));
    if (least > most) {
      this.#label("No figures to plot.", "center", (left + width) / 2, (top + bottom) / 2);
      return (band) => bandYs.get(band);
    }
    const low = Math.floor(least);
    const high = Math.max(Math.ceil(most), low + 1);
    const yOf = (place) => bandYs.get(place) ?? bottom - ((place - low) / (high - low)) * (bottom - top);
    for (const power of roundTicks(low, high, (bottom - top) / 20)) {
      this.#rectangle("line", left, yOf(power), width - left, 1);
      this.#label(power >= 0 && power < 4 ? formatCount(10 ** power) : `1e${power}`, "right", left - 8, yOf(power));
    }
    return yOf;
  }

  #drawLaunchAxis(width, y) {
    const left = PLOT_MARGIN.left + PLOT_MARGIN.inside;
    const right = width - 2 * PLOT_MARGIN.inside;
    const [first, last] = extent(this.#view.launches.map((launch) => launch.number));
    const xOf = (number) => left + (last > first ? (number - first) / (last - first) : 0.5) * (right - left);
    for (const number of roundTicks(first, last, (right - left) / 70)) {
      this.#rectangle("muted", xOf(number), y, 1, 4);
      this.#label(formatCount(number), "center", xOf(number), y + 13);
    }
    this.#label("launch number", "center", (left + right) / 2, y + 29);
    return xOf;
  }

  // Failures go last, so that nothing covers them. One mark for each 2x2 pixels bounds the work by the plot's area.
  #drawMarks(width, height) {
    const context = this.#context;
    for (const [level, drawMark] of Object.entries(MARKS)) {
      context.fillStyle = context.strokeStyle = this.#colour(level);
      const taken = new Uint8Array(width * height);
      for (const launch of this.#view.shown) {
        if (launch.level !== level) continue;
        const x = Math.round(this.#xs[launch.index]);
        const y = Math.round(this.#ys[launch.index]);
        const cell = (y >> 1) * width + (x >> 1);
        if (taken[cell]) continue;
        taken[cell] = 1;
        context.beginPath();
        drawMark(context, x, y);
      }
    }
  }

  // A failure counts as a little nearer than it is, because it is drawn over its neighbours.
  #nearest({ offsetX, offsetY }) {
    let nearest = null;
    let least = PICK_RADIUS;
    for (const launch of this.#view.shown) {
      const across = this.#xs[launch.index] - offsetX;
      if (Math.abs(across) > PICK_RADIUS) continue;
      const distance = Math.hypot(across, this.#ys[launch.index] - offsetY) - (launch.level === "fail" ? 2 : 0);
      if (distance < least) [nearest, least] = [launch, distance];
    }
    return nearest;
  }

  #describe(launch) {
    const { metric, shown, launches } = this.#view;
    const parts = launch ? [launch.id, launch.status, errorText(launch, metric), launch.kernel.short_name] : [];
    const filtered = shown.length < launches.length ? "Matching launches only. " : "";
    byId("plot-readout").textContent = filtered + (parts.filter(Boolean).join(" · ") || "Click a point to select it.");
  }
}
