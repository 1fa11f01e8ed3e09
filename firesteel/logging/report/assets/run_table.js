// The table of a comparison. It ranks the runs, and chooses those that the charts show.

const ROWS_AT_A_TIME = 100, COLUMNS_AT_A_TIME = 8, CHARTED_AT_FIRST = 8, CHARTED_AT_ONCE = 32;

const missing = () => html("span", { class: "faint", title: "not logged" }, "–");
const bestWord = (goal) => (goal === "minimize" ? "lowest" : "highest");

function button(label, action, attributes = {}) {
  const node = html("button", attributes, label);
  node.addEventListener("click", action);
  return node;
}

function checkbox(label, isChecked, action) {
  const box = html("input", { type: "checkbox", "aria-label": label, "data-key": `box ${label}` });
  box.checked = isChecked;
  box.addEventListener("change", () => action(box.checked));
  return box;
}

// Each word must be in the run's name or status, or be "PARAMETER=VALUE".
function matches(run, words) {
  return words.every((word) => {
    const [, name, value] = word.match(/^([^=]+)=([^=]+)$/) ?? [];
    const own = run.parameters.get(name);
    const isInName = `${run.name} ${statusOf(run).textContent}`.toLowerCase().includes(word.toLowerCase());
    if (own === undefined || (isInName && value.includes("/"))) return isInName;
    const [a, b] = [numberIn(own), numberIn(value)];
    // A float is logged as the double that is nearest to it.
    return own === value || (a !== undefined && (a == b || a === Math.fround(Number(b))));
  });
}

class RunTable {
  #limits = { rows: ROWS_AT_A_TIME, parameters: COLUMNS_AT_A_TIME, metrics: COLUMNS_AT_A_TIME };
  #slots = new Map(); // The colour of each charted run, which it keeps while it is charted.
  #controls = html("span", { class: "choices" });
  #table = html("table", { class: "runs" });
  #footer = html("div", { class: "choices faint" });

  // `metrics` are the names of all curves, of which the first `columns` get a column. The table
  // keeps its state in `settings`, and calls `changed` after the user has changed that.
  constructor({ runs, metrics, columns, parameters, goals, settings, changed }) {
    Object.assign(this, { runs, metrics, columns, parameters, goals, settings, changed });
    this.select = html("select", { "aria-label": "Rank by" }, metrics.map((name) => html("option", {}, name)));
    this.select.addEventListener("change", () => this.#rankBy(metrics[this.select.selectedIndex]));
    const filter = html("input", { type: "search", placeholder: "Runs: name, or lr=0.01", "aria-label": "Filter runs" });
    filter.value = settings.get("runs") ?? "";
    filter.addEventListener("input", () => this.#set({ runs: filter.value }));
    this.node = html("section", { class: "card ranking" },
      html("div", { class: "choices" }, metrics.length > 0 && [html("label", {}, "Rank by ", this.select), this.#controls], filter),
      html("div", { class: "scroll" }, this.#table), this.#footer);
  }

  // That which the runs are ranked by.
  get metric() {
    const chosen = this.settings.get("rank");
    return this.metrics.includes(chosen) ? chosen : this.metrics[0];
  }

  // Draws the table, and returns the runs to chart.
  draw() {
    const { settings, metric } = this;
    const goal = this.#goalOf(metric);
    const words = (settings.get("runs") ?? "").split(/\s+/).filter(Boolean);
    let rows = ranked(this.runs, metric, goal).filter(({ run }) => matches(run, words));
    const groups = this.#groups(metric, goal, rows);
    const columns = groups.flatMap(([, members]) => members);
    const order = columns.find(({ id, value }) => value && id === settings.get("sort"));
    if (order) rows = sortedBy(rows, order.value, settings.has("down"));
    const charted = this.#charted(rows);

    const focused = document.activeElement?.dataset.key;
    this.select.selectedIndex = this.metrics.indexOf(metric);
    this.#drawControls(metric, goal);
    const all = checkbox(`Chart the first ${CHARTED_AT_ONCE} runs, or none`, charted.length > 0, (isOn) =>
      this.#chart(isOn ? rows.slice(0, CHARTED_AT_ONCE).map(({ run }) => run) : []));
    const cell = (row) => (column) => html("td", { class: column.style }, column.cell(row));
    this.#table.replaceChildren(
      html("thead", {},
        html("tr", {}, html("td"), groups.map(([title, members]) => html("th", { colspan: members.length, class: title ? "first" : "" }, title))),
        html("tr", {}, html("td", {}, all), columns.map((column) => this.#heading(column, order, goal)))),
      html("tbody", {}, rows.slice(0, this.#limits.rows).map((row) => html("tr", {},
        html("td", {}, checkbox(`Chart ${row.run.name}`, this.#slots.has(row.run), (isOn) =>
          this.#chart(isOn ? [...charted, row.run] : charted.filter((run) => run !== row.run)))),
        columns.map(cell(row))))));
    this.#drawFooter(rows, charted, metric);
    if (focused) {
      [...this.node.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === focused)?.focus({ preventScroll: true });
    }
    return charted;
  }

  #set(values) {
    for (const [name, value] of Object.entries(values)) {
      value ? this.settings.set(name, value) : this.settings.delete(name);
    }
    this.changed();
  }

  #rankBy(metric) {
    this.#set({ rank: metric, sort: "", down: "" });
    this.#table.parentNode.scrollTo(0, 0);
  }

  #goalOf(metric) {
    const chosen = this.settings.get(`goal:${metric}`);
    return ["minimize", "maximize"].includes(chosen) ? chosen : this.goals.get(metric)?.goal;
  }

  // An empty name stands for a choice of no run.
  #chart(runs) {
    this.settings.set("chart", "");
    for (const { name } of runs) this.settings.append("chart", name);
    this.changed();
  }

  #charted(rows) {
    const names = new Set(this.settings.getAll("chart"));
    const charted = names.size > 0 ? this.runs.filter(({ name }) => names.has(name))
      : rows.slice(0, CHARTED_AT_FIRST).map(({ run }) => run);
    this.#slots = new Map([...this.#slots].filter(([run]) => charted.includes(run)));
    const taken = new Set(this.#slots.values());
    let free = 0;
    for (const run of charted) {
      while (taken.has(free)) ++free;
      if (!this.#slots.has(run)) this.#slots.set(run, free++);
      run.index = this.#slots.get(run);
    }
    return charted;
  }

  // [title, columns]. A column with a `value` sorts by it, and one with a `metric` ranks by that.
  #groups(metric, goal, rows) {
    const name = ({ run }) => html("span", { title: run.name },
      this.#slots.has(run) ? runKey(run) : key("none"), run.name);
    const others = this.metrics.slice(0, this.columns).filter((other) => other !== metric);
    const groups = [
      ["", [
        { id: "rank", label: "#", metric, style: "number faint", cell: ({ rank }) => rank && String(rank) },
        { id: "run", label: "Run", value: ({ run }) => run.name, style: "name", cell: name },
      ]],
      [metric, metric === undefined ? [] : this.#rankingColumns(metric, goal, rows)],
      ["Parameters that differ", this.parameters.slice(0, this.#limits.parameters).map((each) => this.#parameterColumn(each))],
      [" ", [
        { id: "status", label: "Status", value: ({ run }) => run.status || undefined, cell: ({ run }) => statusOf(run) },
        { id: "steps", label: "Steps", value: ({ run }) => run.step, style: "number", cell: ({ run }) => number(run.step) },
        { id: "time", label: "Time", value: ({ run }) => secondsOf(run) || undefined, style: "number",
          cell: ({ run }) => (secondsOf(run) > 0 ? duration(secondsOf(run)) : missing()) },
      ]],
      ["Best of other metrics", others.slice(0, this.#limits.metrics).map((each) => this.#metricColumn(each))],
    ].filter(([, members]) => members.length > 0);
    for (const [title, members] of groups) {
      members.forEach((column, i) => (column.style = `${column.style ?? ""} ${title && i === 0 ? "first" : ""}`));
    }
    return groups;
  }

  #rankingColumns(metric, goal, rows) {
    const column = (id, label, value) => {
      const finite = rows.slice(0, ROWS_AT_A_TIME).map(value).filter((each) => typeof each === "number");
      const digits = digitsFor(finite, 6);
      const cell = (row) => value(row) === undefined ? missing()
        : fill(shown(value(row), (each) => number(each, digits)), { title: value(row) }, []);
      return { id, label, value, cell, style: "number" };
    };
    const extreme = (which) => ({ run }) => run.curves.get(metric)?.[which]?.[1];
    const last = column("last", "Last", (row) => row.last);
    if (!goal) return [column("lowest", "Lowest", extreme("lowest")), column("highest", "Highest", extreme("highest")), last];
    const best = { ...column("best", "Best", (row) => row.best), value: undefined, metric, style: "number best" };
    return [best, column("step", "At step", (row) => row.step), last];
  }

  #parameterColumn(name) {
    const value = ({ run }) => run.parameters.get(name);
    const amounts = this.runs.map((run) => run.parameters.get(name)).filter((text) => text !== undefined).map(numberIn);
    const digits = digitsFor(amounts.filter(Number.isFinite), 17);
    const cell = (row) => {
      const text = value(row);
      if (text === undefined) return missing();
      // Short texts stay as they are, so that a version "1.10" does not become 1.1.
      const isLong = text.length > 10 && Number.isFinite(numberIn(text));
      return html("span", { title: text }, isLong ? number(Number(text), digits) : text || '""');
    };
    return { id: `parameter:${name}`, label: name, value, cell, style: amounts.includes(undefined) ? "" : "number" };
  }

  #metricColumn(metric) {
    const goal = this.#goalOf(metric);
    const cell = ({ run }) => {
      const { group, best, step, last } = resultOf(run, metric, goal);
      if (group === 3) return missing();
      if (group === 2) return shown(last);
      const { lowest, highest } = run.curves.get(metric);
      const text = goal ? html("span", { title: `${best} at step ${step}` }, number(best))
        : faint([...new Set([number(lowest[1]), number(highest[1])])].join(" to "));
      return html("span", {}, text, group === 1 && [faint(", then "), shown(last)]);
    };
    const note = faint(goal ? ` ${bestWord(goal)}` : " range");
    return { id: `metric:${metric}`, label: [metric, note], metric, cell, style: "number" };
  }

  #heading(column, order, goal) {
    const { id, label, metric, style } = column;
    const isOrder = order ? column === order : id === "best";
    const isDown = order ? this.settings.has("down") : goal === "maximize";
    const act = () => column.value ? this.#set({ sort: id, down: isOrder && !isDown ? "1" : "" }) : this.#rankBy(metric);
    const sort = isOrder ? { "aria-sort": isDown ? "descending" : "ascending" } : {};
    return html("th", { scope: "col", class: style, ...sort }, button(label, act, { "data-key": id }));
  }

  #drawControls(metric, goal) {
    const choice = (each) => button(bestWord(each), () => this.#set({ [`goal:${metric}`]: each, sort: "", down: "" }),
      { "aria-pressed": each === goal, "data-key": each });
    const isByName = this.goals.get(metric)?.source === "name" && !this.settings.has(`goal:${metric}`);
    this.#controls.replaceChildren(html("span", { class: "either" }, choice("maximize"), choice("minimize")),
      goal ? faint(isByName ? "is best, as its name suggests" : "is best")
        : html("span", { class: "question" }, "Which is best? The logs do not say."));
  }

  #drawFooter(rows, charted, metric) {
    const more = (what, count, step) => count > this.#limits[what] && button(`More ${what}`, () => {
      this.#limits[what] += step;
      this.changed();
    }, { "data-key": what });
    const others = this.metrics.slice(0, this.columns).filter((other) => other !== metric);
    const isPicked = this.settings.has("chart");
    this.#footer.replaceChildren(...[
      `${number(Math.min(rows.length, this.#limits.rows))} of ${number(this.runs.length)} runs listed. ` +
        (isPicked ? `The charts show the ${charted.length} that you ticked.` : `The charts show the first ${charted.length}; tick others to change that.`),
      isPicked && button("Chart the first runs", () => this.#set({ chart: "" })),
      more("rows", rows.length, 4 * ROWS_AT_A_TIME), more("parameters", this.parameters.length, COLUMNS_AT_A_TIME),
      more("metrics", others.length, COLUMNS_AT_A_TIME),
    ].filter(Boolean));
  }
}
