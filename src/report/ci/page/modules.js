// The tree of PyTorch modules, with the worst level and the largest error of the launches in each.

const LEVELS_BY_WEIGHT = ["pass", "open", "fail"];

const isInModule = (launch, path) =>
  launch.module !== undefined && (path === "" || launch.module === path || launch.module.startsWith(`${path}.`));

// Children are in the order of their first launches.
function moduleTree(launches) {
  const newNode = (name, path) => ({ name, path, launches: [], children: new Map() });
  const root = newNode("the model", "");
  for (const launch of launches) {
    if (launch.module === undefined) continue;
    let node = root;
    node.launches.push(launch);
    for (const name of launch.module ? launch.module.split(".") : []) {
      if (!node.children.has(name)) node.children.set(name, newNode(name, node === root ? name : `${node.path}.${name}`));
      node = node.children.get(name);
      node.launches.push(launch);
    }
  }
  return root;
}

class Modules {
  #view;
  #choose;
  #rows = [];

  // `choose` is given a module's path, or null for all launches.
  constructor(view, choose) {
    this.#view = view;
    this.#choose = choose;
    const root = moduleTree(view.launches);
    const firstFailure = root.launches.find((launch) => launch.level === "fail");
    byId("modules-card").hidden = root.launches.length === 0;
    if (root.launches.length > 0) byId("modules").append(this.#item(root, firstFailure));
    this.draw();
  }

  draw() {
    for (const { node, button, error } of this.#rows) {
      const { metric, module } = this.#view;
      const largest = node.launches.reduce((most, launch) => Math.max(most, largestError(launch, metric)), 0);
      error.textContent = node.launches.some(hasNewNonFinite) ? "NaN/Inf" : largest > 0 ? formatError(largest) : "";
      button.ariaPressed = node.path === module;
    }
  }

  // The modules around the first failure start open.
  #item(node, firstFailure) {
    const weight = node.launches.reduce((most, launch) => Math.max(most, LEVELS_BY_WEIGHT.indexOf(launch.level)), 0);
    const level = LEVELS_BY_WEIGHT[weight];
    const button = element("button", { type: "button" }, node.name);
    button.dataset.path = node.path;
    button.addEventListener("click", () => this.#choose(this.#view.module === node.path ? null : node.path));
    const error = element("span", { className: "error" });
    const count = element("span", { className: "muted" }, counted(node.launches.length, "launch", "launches"));
    const row = element("span", { className: "module" }, button, statusLabel(level, LEVEL_NAMES[level]), error, count);
    this.#rows.push({ node, button, error });
    if (node.children.size === 0) return element("li", {}, row);
    const children = [...node.children.values()].map((child) => this.#item(child, firstFailure));
    const open = node.path === "" || (firstFailure !== undefined && isInModule(firstFailure, node.path));
    return element("li", {}, element("details", { open }, element("summary", {}, row), element("ul", {}, ...children)));
  }
}
