const TIME_PARTS = [
  ["data", "data"], ["step", "step"], ["handlers", "handlers"],
  ["compile", "compiles"], ["device_wait", "waiting for the device"],
];
const MEMORY_NAME = /^memory\/(.+)\/(used|free|total|peak)$/;
const QUIET_SECONDS = 600;

// A run that was killed still says "running".
function statusOf(run) {
  const isQuiet = run.status === "running" && Date.now() / 1000 - run.updated > QUIET_SECONDS;
  if (!isQuiet) return html("span", { class: ["finished", "failed"].includes(run.status) ? run.status : "faint" }, run.status);
  const title = `nothing logged since ${new Date(run.updated * 1000).toLocaleString()}`;
  return html("span", { class: "faint", title }, isComparison ? "unfinished" : title);
}

function lastNumber(run, name) {
  const value = run.curves.get(name)?.last;
  return typeof value === "number" ? value : undefined;
}

const secondsOf = (run) =>
  TIME_PARTS.reduce((sum, [part]) => sum + (lastNumber(run, `time/${part}`) ?? 0), 0);

const slice = (fraction, background) =>
  html("div", { style: `width:${100 * fraction}%;background:${background}` });

function timeCard(runs) {
  const meters = runs.filter((run) => secondsOf(run) > 0).map((run) => {
    const total = secondsOf(run);
    const parts = TIME_PARTS
      .map(([part, label], i) => [label, lastNumber(run, `time/${part}`), colour(i)])
      .filter(([, seconds]) => seconds !== undefined);
    const row = ([label, seconds, paint]) => html("tr", {},
      html("td", {}, key(paint, "none", 8), label), html("td", {}, duration(seconds)),
      html("td", { class: "faint" }, `${((100 * seconds) / total).toFixed(1)}%`));
    const bar = html("div", { class: "bar" }, parts.map(([, seconds, paint]) => slice(seconds / total, paint)));
    if (!isComparison) return html("div", { class: "meter" }, bar, html("table", {}, parts.map(row)));
    const title = parts.map(([label, seconds]) => `${label}: ${duration(seconds)}`).join("\n");
    return html("div", { title }, run.name, faint(` ${duration(total)}`), bar);
  });
  if (meters.length === 0) return false;
  if (!isComparison) return card("Where the time goes", meters);
  return card("Where the time goes", html("div", { class: "scroll short" }, meters),
    html("div", { class: "legend" }, TIME_PARTS.map(([, label], i) => html("span", {}, key(colour(i), "none", 8), label))));
}

function memoryMeter(run, core, label) {
  const figures = ["used", "peak", "free", "total"]
    .map((figure) => [figure, lastNumber(run, `memory/${core}/${figure}`)]);
  const { used, peak, total } = Object.fromEntries(figures);
  const text = figures.filter(([, value]) => value !== undefined)
    .map(([figure, value]) => `${bytes(value)} ${figure}`).join(" · ");
  return html("div", { class: "meter" }, label,
    total > 0 && html("div", { class: "bar" }, slice((used ?? 0) / total, colour(run.index)),
      peak > 0 && html("div", { class: "peak", style: `width:${(100 * peak) / total}%` })),
    html("div", { class: "legend faint" }, text));
}

function memoryCard(runs) {
  const meters = runs.flatMap((run) => {
    const cores = new Set([...run.curves.keys()].map((name) => name.match(MEMORY_NAME)?.[1]));
    return [...cores].filter(Boolean)
      .map((core) => memoryMeter(run, core, isComparison ? `${run.name} ${core}` : core));
  });
  return meters.length > 0 && card("Memory of each core", html("div", { class: "scroll" }, meters));
}

function matrixTable({ rows, labels }, depth) {
  const label = (i) => labels[i] ?? String(i);
  const heading = (_, j) => html("th", { scope: "col" },
    html("span", labels.length > 0 ? { class: "upright" } : {}, label(j)));
  const cell = (i) => (value, j) => html("td", {
    title: `${label(i)}, ${label(j)}`, class: depth(value) > 0.6 ? "dark" : "",
    style: `background:rgb(var(--heat)/${depth(value)})`,
  }, shown(value, (item) => number(item, 2).replaceAll(",", "")));
  return html("table", { class: "matrix" },
    rows.map((row, i) => html("tr", {}, html("th", { scope: "row" }, label(i)), row.map(cell(i)))),
    html("tr", {}, html("td"), rows[0].map(heading)));
}

function matrixPicture({ rows, labels }, depth) {
  const canvas = html("canvas", { width: rows[0].length, height: rows.length });
  const context = canvas.getContext("2d");
  rows.forEach((row, i) => row.forEach((value, j) => {
    context.fillStyle = typeof value === "string" ? "#dc2626" : `rgb(37 99 235/${depth(value)})`;
    context.fillRect(j, i, 1, 1);
  }));
  canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
    const i = Math.floor((offsetY / canvas.clientHeight) * canvas.height);
    const j = Math.floor((offsetX / canvas.clientWidth) * canvas.width);
    canvas.title = `${labels[i] ?? i}, ${labels[j] ?? j}: ${number(rows[i]?.[j] ?? "")}`;
  });
  return canvas;
}

function matrixCard(title, { step, matrix }) {
  const cells = matrix.rows.flat();
  const largest = cells.reduce((most, value) => Math.max(most, Math.abs(value) % Infinity || 0), 0);
  // The root keeps a classifier's few mistakes visible beside its many hits.
  const depth = (value) => (typeof value === "string" ? 0 : Math.sqrt(Math.abs(value) / largest) || 0);
  const draw = Math.max(matrix.rows.length, matrix.rows[0].length) <= 20 ? matrixTable : matrixPicture;
  const axes = /confusion/i.test(title) ? ", true class by row" : "";
  return card([title, faint(` at step ${number(step)}${axes}`)],
    html("div", { class: "scroll" }, draw(matrix, depth)));
}

// A column for each run. `cell(run, name)` gives text, or nothing.
function comparison(title, runs, names, cell) {
  const row = (name) => {
    const cells = runs.map((run) => cell(run, name) ?? "–");
    return html("tr", new Set(cells).size > 1 ? { class: "differs" } : {},
      html("th", {}, name), cells.map((text) => html("td", {}, text)));
  };
  const heading = (run) => html("th", {}, runKey(run), run.name);
  const table = html("table", {}, isComparison && html("tr", {}, html("td"), runs.map(heading)), names.map(row));
  return names.length > 0 && fill(card(title, html("div", { class: "scroll" }, table)),
    runs.length > 2 ? { class: "card wide" } : {}, []);
}
