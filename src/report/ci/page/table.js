// The launch table. Only the rows in sight exist in the document.

const ROW_HEIGHT = 28;
const SPARE_ROWS = 8;
// Browsers limit an element's height, Firefox to about 17 million pixels. A longer table scrolls in proportion.
const TALLEST_TABLE = 8e6;
const ERROR_HEADINGS = { max_abs: "Abs. error", max_rel: "Rel. error", max_ulp: "ULP" };

class Table {
  #grid = byId("table");
  #scroller = byId("scroller");
  #rows = byId("rows");
  #view;

  constructor(view, select) {
    this.#view = view;
    this.#rows.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (!row) return;
      this.#grid.focus({ preventScroll: true });
      select(view.launches[row.dataset.index]);
    });
    this.#grid.addEventListener("keydown", (event) => {
      const { shown, selected } = view;
      const page = Math.floor(this.#scroller.clientHeight / ROW_HEIGHT);
      const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page };
      navigate(event, steps, shown.indexOf(selected), shown.length, (to) => select(shown[to]));
    });
    this.#scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.#scroller);
  }

  reset() {
    const count = this.#view.shown.length;
    this.#grid.ariaRowCount = count + 1;
    this.#rows.style.height = `${Math.min(count * ROW_HEIGHT, TALLEST_TABLE)}px`;
    this.#scroller.scrollTop = 0;
    this.showSelection();
  }

  showSelection() {
    const position = this.#view.shown.indexOf(this.#view.selected);
    if (position >= 0) {
      const scale = this.#scale();
      const height = this.#scroller.clientHeight;
      const top = position * ROW_HEIGHT;
      const offset = this.#scroller.scrollTop * scale;
      const nearest = clamp(offset, top + ROW_HEIGHT - height, top);
      // A step scrolls just far enough, and a jump shows the rows on both sides.
      const isJump = Math.abs(nearest - offset) > 2 * ROW_HEIGHT;
      const centred = top - Math.floor(height / ROW_HEIGHT / 2) * ROW_HEIGHT;
      this.#scroller.scrollTop = (isJump ? centred : nearest) / scale;
    }
    this.draw();
  }

  draw() {
    const { shown, selected, metric } = this.#view;
    const { scrollTop, clientHeight } = this.#scroller;
    const offset = scrollTop * this.#scale();
    const first = Math.max(0, Math.floor(offset / ROW_HEIGHT) - SPARE_ROWS);
    const visible = shown.slice(first, Math.ceil((offset + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    const rows = visible.map((launch, n) => {
      const row = this.#row(launch);
      row.ariaRowIndex = first + n + 2;
      row.style.top = `${(first + n) * ROW_HEIGHT - offset + scrollTop}px`;
      return row;
    });
    this.#rows.replaceChildren(...rows);
    this.#grid.setAttribute("aria-activedescendant", visible.includes(selected) ? `row-${selected.index}` : "");
    byId("error-heading").textContent = ERROR_HEADINGS[metric];
  }

  // Pixels of table for each pixel scrolled.
  #scale() {
    const full = this.#view.shown.length * ROW_HEIGHT;
    const height = this.#scroller.clientHeight;
    return full > TALLEST_TABLE ? (full - height) / (TALLEST_TABLE - height) : 1;
  }

  #row(launch) {
    const cell = (...children) => element("span", { role: "gridcell" }, ...children);
    const aside = (text) => (text ? element("span", { className: "muted" }, text) : "");
    const row = element(
      "div",
      { id: `row-${launch.index}`, className: "row", role: "row", ariaSelected: launch === this.#view.selected },
      cell(launch.id),
      cell(statusLabel(launch.level, launch.status), aside(launch.role)),
      cell(launch.kernel.short_name, aside(launch.site ?? launch.ranges?.at(-1))),
      cell(errorText(launch, this.#view.metric)),
    );
    row.dataset.index = launch.index;
    return row;
  }
}
