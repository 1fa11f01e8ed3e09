const CHARTS_AT_FIRST = 48, LINES_IN_A_CHART = 16, RELOAD_SECONDS = 10;
const SECTIONS = [
  ["Optimizer", /(^|\/)(lr|momentum|weight_decay)\/group_\d+$|(^|\/)grad_norm$|^(skipped_steps|loss_scale)$/],
  ["Time and memory", /^(throughput|time|memory)\//],
  ["Weights and gradients", /(^|\/)(weights|grads)_norm\//],
];
const LEADING_CHARTS = /loss$|^Learning rate$|^Samples a second$/;
const TITLES = new Map([
  ["lr", "Learning rate"], ["skipped_steps", "Skipped steps"], ["loss_scale", "Loss scale"],
  ["grad_norm", "Gradient norm"], ["throughput/iterations_per_second", "Iterations a second"],
  ["throughput/samples_per_second", "Samples a second"],
]);

const data = JSON.parse(document.getElementById("data").textContent);
const allRuns = data.runs.map((run, index) =>
  ({ ...run, index, curves: new Map(run.curves), parameters: new Map(run.parameters) }));
const isComparison = allRuns.length > 1;
let runs = allRuns; // Those that the charts show.
let rankedBy; // The metric, whose chart comes first.
const namesOf = (field, among = runs) => [...new Set(among.flatMap((run) => [...run[field].keys()]))];
const sectionOf = (name) => SECTIONS.find(([, names]) => names.test(name))?.[0] ?? "Curves";
const titled = (run, name) => (isComparison ? `${run.name} ${name}` : name);
// In the address, so that a reload keeps them.
const settings = new URLSearchParams(location.hash.slice(1));

// The chart that a name is drawn in, and its label there: "train/loss" joins "test/loss",
// unless the chart has a line for each run.
function place(name) {
  const memory = name.match(MEMORY_NAME);
  if (memory) return memory[2] === "used" ? ["Memory used", memory[1]] : null;
  if (TIME_PARTS.some(([part]) => name === `time/${part}`)) return null;
  if (isComparison) return [TITLES.get(name.replace(/^lr\/group_0$/, "lr")) ?? name, ""];
  const [, stem, item = ""] = name.match(/^(.*?)(?:\/((?:group_)?\d+))?$/s);
  const slash = sectionOf(name) === "Curves" ? stem.indexOf("/") : -1;
  if (slash < 0) return [TITLES.get(stem) ?? stem, item];
  return [stem.slice(slash + 1), `${stem.slice(0, slash)} ${item}`.trim()];
}

function groupedCharts(section, wanted) {
  const charts = new Map();
  for (const name of namesOf("curves")) {
    const [title, label] = (sectionOf(name) === section && wanted(name) && place(name)) || [];
    if (title === undefined) continue;
    if (!charts.has(title)) charts.set(title, []);
    charts.get(title).push({ name, label });
  }
  return charts;
}

// One run has a colour for each label, and several have one each.
function linesOf(members, labels) {
  return runs.flatMap((run) => members.filter(({ name }) => run.curves.has(name)).map(({ name, label }) => ({
    label: titled(run, label).trim(),
    curve: run.curves.get(name),
    ...(isComparison ? runStyle(run) : { stroke: colour(labels.indexOf(label)), dash: "none" }),
  })));
}

// Functions that each draw a chart, so that those not shown cost nothing.
function chartsOf(section, wanted) {
  const charts = [...groupedCharts(section, wanted)];
  const trainFirst = (a, b) => b.label.startsWith("train") - a.label.startsWith("train");
  const shared = [...new Set(charts.flatMap(([, members]) => members).sort(trainFirst).map(({ label }) => label))];
  const lead = (title) => (title === rankedBy ? 2 : LEADING_CHARTS.test(title));
  charts.sort(([a], [b]) => lead(b) - lead(a));
  return charts.flatMap(([title, members]) => {
    const options = { logarithmic: settings.has("log"), format: title === "Memory used" ? bytes : number };
    members.sort(trainFirst);
    const parts = [];
    while (members.length > 0) parts.push(members.splice(0, LINES_IN_A_CHART));
    return parts.map((part) => {
      const labels = section === "Curves" && shared.length <= 8 ? shared : part.map(({ label }) => label);
      return () => chart(title, linesOf(part, labels), options);
    });
  });
}

function section(title, makers) {
  const grid = html("div", { class: "grid" });
  const more = html("button", {}, "Show more");
  const showMore = () => {
    fill(grid, {}, makers.splice(0, CHARTS_AT_FIRST).map((make) => make()));
    more.hidden = makers.length === 0;
  };
  more.addEventListener("click", showMore);
  showMore();
  return grid.hasChildNodes() && html("section", {}, html("h2", {}, title), grid, more);
}

function sections() {
  const filter = (settings.get("filter") ?? "").toLowerCase();
  const wanted = (name) => name.toLowerCase().includes(filter);
  const each = (field, draw) => runs.flatMap((run) => run[field]
    .filter(([name]) => wanted(name)).map(([name, item]) => () => draw(titled(run, name), item)));
  const metrics = namesOf("curves").filter((name) => wanted(name) && sectionOf(name) === "Curves");
  const last = (run, name) => run.curves.has(name) ? number(run.curves.get(name).last) : undefined;
  const parameter = (run, name) => run.parameters.get(name);
  return [
    section("Curves", [...chartsOf("Curves", wanted), ...each("matrices", matrixCard)]),
    section("Optimizer", chartsOf("Optimizer", wanted)),
    section("Time and memory", [
      () => wanted("time") && timeCard(runs), () => wanted("memory") && memoryCard(runs),
      ...chartsOf("Time and memory", wanted),
    ]),
    section("Weights and gradients", chartsOf("Weights and gradients", wanted)),
    section("Details", [
      () => comparison("Last values", runs, metrics, last),
      () => comparison("Parameters", runs, namesOf("parameters").filter(wanted), parameter),
      ...each("texts", (name, text) => card(name, html("pre", { class: "scroll" }, text))),
    ]),
  ];
}

function tiles() {
  const tile = (label, value, ...more) =>
    html("div", { class: "card" }, label, html("b", {}, value), more);
  const [run] = runs;
  const metrics = [...run.curves].filter(([name]) => sectionOf(name) === "Curves" && !/\/\d+$/.test(name));
  return [
    metrics.slice(0, 4).map(([name, curve]) => tile(faint(name), shown(curve.last))),
    tile(faint("epoch"), number(run.epoch)), tile(faint("step"), number(run.step)),
    secondsOf(run) > 0 && tile(faint("time"), duration(secondsOf(run))),
  ];
}

// Its metrics are first those with a known goal, then the other curves, then the optimizer's and so on.
function runTable(changed) {
  const names = namesOf("curves", allRuns);
  const goals = new Map(data.goals);
  const isMetric = (name) => sectionOf(name) === "Curves";
  const metrics = new Set([...goals.keys(), ...names.filter(isMetric)]);
  return new RunTable({
    runs: allRuns, metrics: [...new Set([...metrics, ...names])], columns: metrics.size,
    parameters: data.parameters, goals, settings, changed,
  });
}

function notes() {
  const count = data.notes.length;
  return count > 0 && html("details", { class: "card notes" },
    html("summary", {}, `Something was left out (${number(count)} ${count > 1 ? "notes" : "note"})`),
    html("ul", { class: "scroll" }, data.notes.map((note) => html("li", {}, note))));
}

function showPage() {
  const main = html("main");
  const filter = html("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter" });
  const logarithmic = html("input", { type: "checkbox" });
  filter.value = settings.get("filter") ?? "";
  logarithmic.checked = settings.has("log");
  const draw = () => {
    if (table) [runs, rankedBy] = [table.draw(), table.metric];
    main.replaceChildren(...sections().filter(Boolean));
  };
  const change = () => {
    filter.value ? settings.set("filter", filter.value) : settings.delete("filter");
    logarithmic.checked ? settings.set("log", "1") : settings.delete("log");
    draw();
    history.replaceState(null, "", `#${settings}`);
  };
  const table = isComparison && runTable(change);
  filter.addEventListener("input", change);
  logarithmic.addEventListener("change", change);

  const title = isComparison ? `${number(allRuns.length)} runs` : runs[0].name;
  document.title = `${title} – Firesteel`;
  const controls = html("div", { class: "controls" }, html("label", {}, logarithmic, " Log scale"), filter);
  fill(document.body, {}, isComparison
    ? [html("header", {}, html("h1", {}, title), data.folder && faint(`in ${data.folder}`)), notes(), table.node, controls]
    : [html("header", {}, html("h1", {}, title), statusOf(runs[0]), controls), notes(),
      fill(html("div", { class: "tiles" }), {}, tiles())]);
  document.body.append(main);
  draw();

  if (data.live && runs[0].status === "running") {
    const inUse = () => document.activeElement === filter || document.querySelector("svg:hover");
    setInterval(() => inUse() || location.reload(), RELOAD_SECONDS * 1000);
  }
}

showPage();
