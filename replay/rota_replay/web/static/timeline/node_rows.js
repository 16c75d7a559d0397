// Paints the nodes' rows, with a bar for each allocation.

import { barsAt, lastUpTo, NONE, valueAt } from "rota/sources/stretch.js";
import { colourOf } from "rota/support/colours.js";
import { byId } from "rota/support/dom.js";
import { amountIn, usedOf } from "rota/support/format.js";
import { chart, MARGIN, xOf } from "rota/timeline/chart.js";
import {
  drawLimit,
  drawMarks,
  eachStep,
  fill,
  theme,
  withinPlot,
  write,
} from "rota/timeline/pen.js";
import { Rows } from "rota/timeline/rows.js";

const GONE = ["removed", "abandoned"];
const INK_ON_COLOUR = "#101828";

const hatchings = new Map();

function hatching(colour) {
  if (!hatchings.has(colour)) {
    const pen = new OffscreenCanvas(6, 6).getContext("2d");
    pen.strokeStyle = colour;
    pen.stroke(new Path2D("M-1 7L7 -1"));
    hatchings.set(colour, pen.createPattern(pen.canvas, "repeat"));
  }
  return hatchings.get(colour);
}

function outline(pen, colour, dashes, x, y, across, down) {
  pen.strokeStyle = colour;
  pen.setLineDash(dashes);
  pen.strokeRect(x + 0.5, y + 0.5, across - 1, down - 1);
  pen.setLineDash([]);
}

/** A bar is hollow until its job starts. One that is not highlighted is grey, and never paler. */
function drawBar(pen, bar, left, right, y, down) {
  const job = chart.stretch.jobs[bar.job];
  const isGrey = chart.highlighted && !chart.highlighted.has(bar.job);
  const colour = isGrey ? theme("grey") : colourOf(job?.queue);
  const across = right - left > 4 ? right - left - 1 : Math.max(right - left, 1);
  if (down > 4) down -= 1;
  if (across <= 2) return fill(pen, colour, 1, left, y, across, down);
  const started = Math.min(xOf(bar.started), left + across);
  fill(pen, colour, 1, started, y, left + across - started, down);
  fill(pen, colour, 0.15, left, y, started - left, down);
  if (started - left >= 1)
    outline(pen, colour, bar.placeholder ? [3, 2] : [], left, y, started - left + 1, down);
  if (bar.stopping !== NONE) {
    const from = Math.min(xOf(bar.stopping), left + across);
    fill(
      pen,
      hatching(bar.started === NONE ? colour : INK_ON_COLOUR),
      isGrey ? 0.3 : 0.8,
      from,
      y,
      left + across - from,
      down,
    );
  }
  const x = Math.max(bar.started === NONE ? left : started, chart.gutter) + 4;
  if (down >= 11 && right - x > 34 && job) {
    const ink = isGrey ? theme("faint") : bar.started === NONE ? theme("ink") : INK_ON_COLOUR;
    write(
      pen,
      job.name || job.id,
      x,
      y + Math.min(down / 2 + 0.5, 10),
      ink,
      right - x - 4,
      "10.5px",
    );
  }
}

function drawBars(pen, node, yOf) {
  const first = lastUpTo(chart.places, chart.from - 1);
  const paintedTo = new Map();
  for (const bar of node.bars) {
    if (bar.released !== NONE && bar.released <= first) continue;
    const left = Math.round(xOf(bar.made));
    if (left > chart.width - MARGIN) break;
    const right = Math.round(xOf(bar.released));
    const y = Math.round(yOf(bar.high));
    const down = Math.max(Math.round(yOf(bar.low)) - y, 1);
    const lane = (y * 1024 + down) * 2 + (chart.highlighted?.has(bar.job) ? 1 : 0);
    if (right <= paintedTo.get(lane)) continue;
    paintedTo.set(lane, Math.max(right, left + 1));
    drawBar(pen, bar, left, right, y, down);
  }
}

function figuresOf(node) {
  const state = valueAt(node.state, chart.cursor) ?? "not joined";
  if (state === "not joined" || GONE.includes(state)) return state;
  const amounts = barsAt(node, chart.cursor).map(
    (bar) => chart.stretch.data.amounts[bar.resources] ?? {},
  );
  const used = amounts.reduce((sum, each) => sum + amountIn(each, node.resource), 0);
  const use = usedOf(node.resource, used, valueAt(node.capacity, chart.cursor) ?? 0);
  return state === "up" ? use : `${state}, ${use}`;
}

function drawNode(pen, node, top, height) {
  const yOf = (amount) => top + height * (1 - amount / node.top);
  withinPlot(pen, () => {
    eachStep(node.state, (x, across, state) => {
      if (GONE.includes(state)) return;
      const [colour, alpha] = state === "up" ? ["faint", 0.06] : ["caution", 0.2];
      fill(pen, theme(colour), alpha, x, top, across, height);
    });
    drawBars(pen, node, yOf);
    eachStep(node.state, (x, across, state) => {
      if (state === "up" || GONE.includes(state)) return;
      fill(pen, theme("caution"), 1, x, top - 3, across, 2); // A full node's bars hide the tint.
    });
    if (node.capacity.value.some((amount) => amount < node.top))
      drawLimit(pen, node.capacity, yOf, theme("trouble"), [5, 3]);
  });
  for (const [kind, found] of Map.groupBy(node.marks, (mark) => mark.kind)) {
    drawMarks(
      pen,
      kind,
      found.map((mark) => mark.position),
      kind === "removals" ? top + height / 2 : top + 1,
    );
  }
  return figuresOf(node);
}

export const nodeRows = new Rows(byId("node-rows"), 36, 240, drawNode);

export function barAt(x, y) {
  const [node, share] = nodeRows.at(y);
  const amount = share * node?.top;
  if (x < chart.gutter) return undefined;
  return node?.bars.findLast(
    (bar) =>
      bar.low <= amount &&
      amount <= bar.high &&
      xOf(bar.made) - 1 <= x &&
      x <= xOf(bar.released) + 1,
  );
}
