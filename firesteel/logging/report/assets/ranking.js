// The order of runs, by the same rules as ranking.cpp.

// A run's best value of a metric, and its group: 0 if its last value is finite, 1 if it diverged,
// 2 if no value is finite, and 3 if it lacks the metric. With no goal it has no best value.
function resultOf(run, metric, goal) {
  const curve = run.curves.get(metric);
  if (!curve) return { group: 3 };
  const [step, best] = (goal && curve[goal === "minimize" ? "lowest" : "highest"]) ?? [];
  const group = !curve.lowest ? 2 : typeof curve.last === "string" ? 1 : 0;
  return { group, step, best, last: curve.last };
}

const compare = (a, b) => (a > b) - (a < b);

// Rows of { run, group, step, best, last, rank }. Ties share a rank, and keep their order.
function ranked(runs, metric, goal) {
  const rows = runs.map((run) => ({ run, ...resultOf(run, metric, goal) }));
  if (!goal) return rows;
  const sign = goal === "minimize" ? 1 : -1;
  rows.sort((a, b) => a.group - b.group || sign * compare(a.best, b.best));
  rows.forEach((row, i) => {
    if (row.group === 0) row.rank = row.best === rows[i - 1]?.best ? rows[i - 1].rank : i + 1;
  });
  return rows;
}

// The number that a parameter's text stands for, or undefined. A 64-bit seed keeps all its digits.
function numberIn(text) {
  if (/^-?\d{1,20}$/.test(text)) return BigInt(text);
  return /^-?(\d+(\.\d*)?([eE][-+]?\d+)?|Infinity)$/.test(text) ? Number(text) : undefined;
}

// Numbers come first, then texts with "run2" before "run10". Missing values are last either way.
function sortedBy(rows, valueOf, descending) {
  const words = new Intl.Collator("en", { numeric: true });
  const keyed = rows.map((row) => {
    const value = valueOf(row);
    const amount = typeof value === "string" ? numberIn(value) : value;
    return { row, value, amount, kind: value === undefined ? 2 : amount === undefined ? 1 : 0 };
  });
  keyed.sort((a, b) => a.kind - b.kind || (descending ? -1 : 1) *
    (a.kind === 1 ? words.compare(a.value, b.value) : compare(a.amount, b.amount)));
  return keyed.map(({ row }) => row);
}

// The fewest digits, from four on, with which different values look different.
function digitsFor(values, most) {
  const distinct = [...new Set(values)];
  const isEnough = (digits) =>
    new Set(distinct.map((value) => value.toPrecision(digits))).size === distinct.length;
  let digits = 4;
  while (digits < most && !isEnough(digits)) ++digits;
  return digits;
}
