"use strict";

// Strings only ever become text nodes, so a name cannot become markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const card = (title, ...children) => html("div", { class: "card" }, html("h3", {}, title), children);
const faint = (text) => html("span", { class: "faint" }, text);
const colour = (index) => `var(--c${index % 8})`;
const dashes = (index) => ["none", "6 3", "2 3", "8 3 2 3"][index % 4];

function key(stroke, dash = "none", width = 2) {
  const line = { x2: 18, y1: 4, y2: 4, stroke, "stroke-width": width, "stroke-dasharray": dash };
  return svg("svg", { class: "key" }, svg("line", line));
}

// Eight colours, and then the same again with dashes.
const runStyle = ({ index }) => ({ stroke: colour(index), dash: dashes(Math.floor(index / 8)) });
const runKey = (run) => key(runStyle(run).stroke, runStyle(run).dash);

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 20 });
const exponential = (value, digits) => value.toExponential(digits - 1).replace(/\.?0*e/, "e");

// A value that is not finite arrives as its name.
function number(value, digits = 4) {
  if (typeof value === "string") return value;
  const size = Math.abs(value);
  if (size >= 1e9 || (size < 1e-3 && size > 0)) return exponential(value, digits);
  return GROUPED.format(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
}

function bytes(value, digits = 3) {
  if (typeof value === "string") return value;
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, Math.abs(value))) / 3));
  return `${number(value / 1000 ** power, digits)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function duration(seconds) {
  if (seconds < 120) return `${number(Math.round(seconds * 1000) / 1000, 3)} s`;
  return seconds < 7200 ? `${number(seconds / 60, 3)} min` : `${number(seconds / 3600, 3)} h`;
}

const shown = (value, format = number) =>
  html("span", typeof value === "string" ? { class: "odd" } : {}, format(value));
