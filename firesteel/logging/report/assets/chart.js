const WIDTH = 420, HEIGHT = 200, LEFT = 56, RIGHT = 408, TOP = 14, BOTTOM = 178;

function extent(lists, keep) {
  let low = Infinity, high = -Infinity;
  for (const list of lists) {
    for (const value of list) {
      if (value === null || !keep(value)) continue;
      low = Math.min(low, value);
      high = Math.max(high, value);
    }
  }
  return low <= high ? [low, high] : null;
}

// Round values from `low` to `high`, at least `least` apart.
function ticks(low, high, least = 0) {
  const rough = Math.max(high / 7 - low / 7, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough);
  const first = Math.ceil(low / step);
  return [0, 1, 2, 3, 4, 5, 6, 7].map((i) => (first + i) * step).filter((value) => value <= high);
}

// Round values from 10 ** `low` to 10 ** `high`.
function logarithmicTicks(low, high) {
  if (high - low < 1) return ticks(10 ** low, 10 ** high);
  if (high - low >= 2.5) return ticks(low, high, 1).map((power) => 10 ** power);
  return [0, 1, 2, 3]
    .flatMap((i) => [1, 2, 5].map((factor) => factor * 10 ** (Math.floor(low) + i)))
    .filter((value) => value >= 10 ** low && value <= 10 ** high);
}

// Halved, since the range of two finite numbers can overflow.
const between = (value, low, high) => (value / 2 - low / 2) / (high / 2 - low / 2);

function valueAxis(lines, logarithmic) {
  const lists = lines.flatMap(({ curve }) => [curve.low ?? curve.mean, curve.high ?? curve.mean]);
  const positive = logarithmic && extent(lists, (value) => value > 0);
  const scale = positive ? Math.log10 : (value) => value;
  let [low, high] = (positive || extent(lists, () => true) || [0, 1]).map(scale);
  if (high - low <= Math.abs(high) * 1e-12) {
    const margin = Math.abs(high) / 10 || 1;
    [low, high] = [low === 0 && !positive ? 0 : low - margin, high + margin];
  }
  const fine = Math.ceil(Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low))) + 2;
  return {
    ticks: positive ? logarithmicTicks(low, high) : ticks(low, high),
    digits: Math.min(15, Math.max(3, fine)),
    shows: (value) => value !== null && (!positive || value > 0),
    at: (value) => BOTTOM - Math.max(0, between(scale(value), low, high) || 0) * (BOTTOM - TOP),
  };
}

// The runs of neighbouring buckets that can be drawn. A NaN leaves a gap.
function pieces(curve, y) {
  const all = [[]];
  curve.mean.forEach((value, i) => (y.shows(value) ? all.at(-1).push(i) : all.push([])));
  return all.filter((piece) => piece.length > 0);
}

function drawLine({ curve, stroke, dash }, x, y, opacity) {
  const points = (piece, values) =>
    piece.map((i) => `${x(curve.step[i]).toFixed(1)},${y.at(values[i]).toFixed(1)}`);
  const nodes = [];
  for (const piece of pieces(curve, y)) {
    if (curve.low) {
      const band = [...points(piece, curve.high), ...points(piece, curve.low).reverse()];
      const paint = { fill: stroke, stroke, opacity };
      nodes.push(svg("polygon", { points: band.join(" "), ...paint }));
    }
    const line = { points: points(piece, curve.mean).join(" "), "stroke-dasharray": dash };
    nodes.push(svg("polyline", { class: "curve", stroke, ...line }));
    for (const i of piece.length === 1 || curve.step.length <= 30 ? piece : []) {
      const centre = { cx: x(curve.step[i]), cy: y.at(curve.mean[i]) };
      nodes.push(svg("circle", { ...centre, r: 2.5, fill: stroke }));
    }
  }
  return nodes;
}

function drawOddValues(lines, x) {
  const odd = lines.flatMap(({ curve }) => curve.odd).sort((a, b) => a[0] - b[0]);
  let labelled = -Infinity;
  return odd.map(([step, name]) => {
    const at = x(step);
    const mark = svg("line", { class: "mark", x1: at, x2: at, y1: TOP, y2: BOTTOM });
    if (at - labelled < 56) return mark;
    labelled = at;
    const label = { class: "odd", x: Math.min(at, WIDTH - 24), y: TOP - 4, "text-anchor": "middle" };
    return svg("g", {}, mark, svg("text", label, name));
  });
}

// A line's last value, or that which is nearest to `step`.
function legendItem({ label, curve, stroke, dash }, format, step) {
  let value = curve.last, note = "";
  if (step !== undefined) {
    const distance = (i) => Math.abs(curve.step[i] - step);
    const i = curve.step.reduce((best, _, j) => (distance(j) < distance(best) ? j : best), 0);
    value = curve.mean[i] ?? curve.odd.findLast(([at]) => at <= curve.step[i])?.[1] ?? "NaN";
    note = `${curve.low ? " mean" : ""} at ${number(curve.step[i])}`;
  }
  const odd = curve.odd.reduce((sum, [, , count]) => sum + count, 0);
  return html("span", {}, key(stroke, dash), label && faint(`${label} `), shown(value, format),
    faint(note), odd > 0 && html("span", { class: "odd" }, ` (${number(odd)} not finite)`));
}

// `lines` are { label, curve, stroke, dash }.
function chart(title, lines, { logarithmic = false, format = number } = {}) {
  const [first, last] = extent(lines.map(({ curve }) => curve.step), () => true);
  const [start, end] = [Math.min(0, first), Math.max(1, last)];
  const x = (step) => LEFT + between(step, start, end) * (RIGHT - LEFT);
  const y = valueAxis(lines, logarithmic);
  // Seven digits do not fit beside the axis.
  const tick = (value) => format === number && Math.abs(value) >= 1e6
    ? exponential(value, y.digits) : format(value, y.digits);
  const cursor = svg("line", { class: "cursor", y1: TOP, y2: BOTTOM, visibility: "hidden" });
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
    y.ticks.map((value) => [
      svg("line", { class: "rule", x1: LEFT, x2: RIGHT, y1: y.at(value), y2: y.at(value) }),
      svg("text", { x: LEFT - 6, y: y.at(value) + 4, "text-anchor": "end" }, tick(value)),
    ]),
    ticks(start, end, Math.max(1, (end - start) / 5)).map((step) =>
      svg("text", { x: x(step), y: HEIGHT - 4, "text-anchor": x(step) > RIGHT - 20 ? "end" : "middle" },
        number(step))),
    lines.map((line) => drawLine(line, x, y, Math.min(0.2, 0.5 / lines.length))), drawOddValues(lines, x), cursor);

  const legend = html("div", { class: "legend" });
  const point = (step) => {
    legend.replaceChildren(...lines.map((line) => legendItem(line, format, step)));
    const at = x(step ?? 0);
    fill(cursor, { x1: at, x2: at, visibility: step === undefined ? "hidden" : "visible" }, []);
  };
  picture.addEventListener("pointermove", ({ clientX }) => {
    const box = picture.getBoundingClientRect();
    const fraction = between(((clientX - box.left) / box.width) * WIDTH, LEFT, RIGHT);
    point(start + Math.min(1, Math.max(0, fraction)) * (end - start));
  });
  picture.addEventListener("pointerleave", () => point());
  point();
  return card(title, picture, legend);
}
