// Reads the data, and ties the verdict, the filters, the plot, the table and the details together.

// By exit status.
const VERDICTS = [
  { word: "Holds", level: "pass" },
  { word: "Finding", level: "fail" },
  { word: "Error", level: "fail" },
  { word: "Inconclusive", level: "open" },
];

function showSummary({ title, exit_status: exitStatus, headline, notes }) {
  const { word, level } = VERDICTS[exitStatus];
  document.title = `${word}: ${title}`;
  byId("summary").classList.add(level);
  byId("verdict").textContent = word;
  byId("headline").textContent = headline;
  byId("command").textContent = title;
  byId("exit-status").textContent = `exit status ${exitStatus}`;
  for (const note of notes) byId("notes").append(element("li", {}, note));
}

function readLaunches(data) {
  for (const kernel of data.kernels) kernel.searchText = `${kernel.name}\n${kernel.short_name}`.toLowerCase();
  data.launches.forEach((launch, index) => {
    const [process, number] = launch.id.split(":");
    launch.index = index;
    launch.process = process;
    launch.number = Number(number);
    launch.kernel = data.kernels[launch.kernel];
  });
  return data.launches;
}

function showChoices(launches) {
  for (const [level, name] of Object.entries(LEVEL_NAMES)) {
    const count = launches.filter((launch) => launch.level === level).length;
    byId("level").append(new Option(`${name} (${formatCount(count)})`, level));
    byId("legend").append(statusLabel(level, name));
  }
  const processes = new Set(launches.map((launch) => launch.process));
  for (const process of processes) byId("process").append(new Option(`Process ${process}`, process));
  byId("process").hidden = processes.size < 2;
}

function searchText(launch) {
  const { id, status, role, reason, site, ranges = [] } = launch;
  return (launch.searchText ??= [id, status, role, reason, site, ...ranges].join("\n").toLowerCase());
}

// Every word must match. Names are long and shared by many launches, so each is searched once.
function matchingLaunches(launches, kernels) {
  const level = byId("level").value;
  const process = byId("process").value;
  let matching = launches.filter((one) => (!level || one.level === level) && (!process || one.process === process));
  for (const word of new Set(byId("search").value.toLowerCase().match(/\S+/g))) {
    const named = new Set(kernels.filter((kernel) => kernel.searchText.includes(word)));
    matching = matching.filter((launch) => named.has(launch.kernel) || searchText(launch).includes(word));
  }
  return matching;
}

function showLaunches(data) {
  const launches = readLaunches(data);
  const isFailure = (launch) => launch.level === "fail";
  const view = { launches, shown: launches, selected: null, module: null, metric: byId("metric").value };
  const plot = new Plot(view, select);
  const table = new Table(view, select);
  const modules = new Modules(view, (path) => {
    view.module = path;
    modules.draw();
    filter();
  });

  function offerFailure(id, launch) {
    byId(id).disabled = !launch;
    byId(id).onclick = () => select(launch);
  }

  function offerNeighbouringFailures() {
    const here = view.selected?.index ?? -1;
    offerFailure("previous-failure", view.shown.findLast((launch) => launch.index < here && isFailure(launch)));
    offerFailure("next-failure", view.shown.find((launch) => launch.index > here && isFailure(launch)));
  }

  function select(launch) {
    view.selected = launch;
    showDetails(launch, data.sides);
    plot.showSelection();
    table.showSelection();
    offerNeighbouringFailures();
  }

  function filter() {
    const inModule = view.module === null ? launches : launches.filter((launch) => isInModule(launch, view.module));
    view.shown = matchingLaunches(inModule, data.kernels);
    const total = counted(launches.length, "launch", "launches");
    const isWhole = view.shown.length === launches.length;
    byId("match-count").textContent = isWhole ? total : `${formatCount(view.shown.length)} of ${total}`;
    plot.draw();
    table.reset();
    offerNeighbouringFailures();
  }

  for (const id of ["search", "level", "process"]) byId(id).addEventListener("input", filter);
  byId("search").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || view.shown.length === 0) return;
    select(view.shown[0]);
    byId("table").focus();
  });
  byId("metric").addEventListener("input", (event) => {
    view.metric = event.target.value;
    plot.draw();
    table.draw();
    modules.draw();
  });

  showChoices(launches);
  filter();
  const firstFailure = launches.find(isFailure);
  if (firstFailure) select(firstFailure);
}

document.addEventListener("DOMContentLoaded", () => {
  const data = JSON.parse(byId("data").textContent);
  const isEmpty = data.launches.length === 0;
  showSummary(data);
  byId("no-launches").hidden = !isEmpty;
  byId("report").hidden = isEmpty;
  if (!isEmpty) showLaunches(data);
});
