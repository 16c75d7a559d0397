// The strokes that all of the timeline's canvases share. What falls within one pixel is drawn once,
// so the cost of a frame follows the size of the window more than the size of the log.

import { lastUpTo, NONE } from "rota/sources/stretch.js";
import { chart, MARGIN, plotWidth, ticks, xOf } from "rota/timeline/chart.js";

const MARK_LOOKS = {
  violations: ["trouble", "●"],
  notable: ["caution", null],
  preemptions: ["caution", "▼"],
  locks: ["faint", null],
  unlocks: ["accent", "◆"],
  nodes: ["faint", "▪"],
  removals: ["ink", "✕"],
};

const style = getComputedStyle(document.documentElement);
const colours = new Map();

export function theme(name) {
  if (!colours.has(name)) colours.set(name, style.getPropertyValue(`--${name}`));
  return colours.get(name);
}

export function freshPen(canvas, height) {
  const scale = Math.ceil(devicePixelRatio); // A fraction would leave seams between rectangles.
  colours.clear();
  canvas.width = chart.width * scale;
  canvas.height = height * scale;
  canvas.style.width = `${chart.width}px`;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.textBaseline = "middle";
  return pen;
}

export function fill(pen, colour, alpha, x, y, across, down) {
  pen.fillStyle = colour;
  pen.globalAlpha = alpha;
  pen.fillRect(x, y, across, down);
  pen.globalAlpha = 1;
}

export function write(pen, text, x, y, colour, room, font = "11px") {
  pen.font = `${font} ${theme("font")}`;
  pen.fillStyle = colour;
  let shown = text.slice(0, room / 3);
  while (shown && pen.measureText(shown).width > room) shown = shown.slice(0, -1);
  pen.fillText(shown === text ? text : `${shown.slice(0, -1)}…`, x, y);
}

export function withinPlot(pen, paint) {
  pen.save();
  pen.beginPath();
  pen.rect(chart.gutter, 0, plotWidth(), pen.canvas.height);
  pen.clip();
  paint();
  pen.restore();
}

export const drawRule = (pen, y) =>
  fill(pen, theme("line"), 1, MARGIN, y, chart.width - 2 * MARGIN, 1);

export function drawGrid(pen, top, bottom) {
  for (const { x } of ticks()) fill(pen, theme("line"), 0.7, Math.round(x), top, 1, bottom - top);
}

export function drawMarks(pen, kind, positions, y) {
  const [colour, glyph] = MARK_LOOKS[kind];
  pen.font = `11px ${theme("font")}`;
  pen.textAlign = "center";
  pen.fillStyle = theme(colour);
  let previous = -Infinity;
  for (const position of positions) {
    const x = xOf(position);
    if (x - previous < 2 || x < chart.gutter || x > chart.width - MARGIN) continue;
    if (!glyph) pen.fillRect(x, y - 4, 1, 8);
    else pen.fillText(glyph, x, y);
    previous = x;
  }
  pen.textAlign = "left";
}

/** Calls back with each visible step that lasts for some time. Within a pixel, the highest wins. */
export function eachStep(steps, paint) {
  if (!steps) return;
  const { places, from, width } = chart;
  let sliver = null;
  const flush = () => sliver && paint(sliver.x, 1, sliver.value);
  for (
    let index = Math.max(lastUpTo(steps.at, lastUpTo(places, from)), 0);
    index < steps.at.length;
    index++
  ) {
    const [start, end, value] = [steps.at[index], steps.at[index + 1] ?? NONE, steps.value[index]];
    if (value === null || places[start] === places[end]) continue;
    let [x, right] = [Math.round(xOf(start)), Math.round(xOf(end))];
    if (x >= width) break;
    if (sliver?.x !== x) {
      flush();
      sliver = null;
    }
    if (sliver || right === x) {
      if (!sliver || value > sliver.value) sliver = { x, value };
      x++;
    }
    if (right > x) paint(x, right - x, value);
  }
  flush();
}

export function drawLimit(pen, steps, yOf, colour, dashes) {
  pen.beginPath();
  eachStep(steps, (x, across, value) => {
    pen.moveTo(x, Math.round(yOf(value)) - 0.5);
    pen.lineTo(x + across, Math.round(yOf(value)) - 0.5);
  });
  pen.strokeStyle = colour;
  pen.setLineDash(dashes);
  pen.stroke();
  pen.setLineDash([]);
}
