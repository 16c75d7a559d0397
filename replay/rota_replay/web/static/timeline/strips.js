// Paints the axis, and under it a strip for each kind of mark that the stretch has.

import { lastUpTo } from "rota/sources/stretch.js";
import { byId } from "rota/support/dom.js";
import { dateOf } from "rota/support/format.js";
import { chart, MARGIN, placeOfX, positionAt, ticks, xOf } from "rota/timeline/chart.js";
import { drawGrid, drawMarks, drawRule, freshPen, theme, write } from "rota/timeline/pen.js";

const AXIS_HEIGHT = 24;
const STRIP_HEIGHT = 18;
const REACH = 6;
const STRIPS = [
  ["Violations", ["violations"]],
  ["Notable", ["notable", "preemptions"]],
  ["Locks, unlocks", ["locks", "unlocks"]],
  ["Node changes", ["nodes", "removals"]],
];

const strips = () =>
  STRIPS.filter(([, kinds]) => kinds.some((kind) => chart.stretch.marks[kind].length));

export function drawStrips() {
  const height = AXIS_HEIGHT + strips().length * STRIP_HEIGHT;
  const pen = freshPen(byId("strips"), height);
  const room = chart.gutter - MARGIN - 6;
  drawGrid(pen, 4, height);
  if (chart.byTime) write(pen, dateOf(chart.from), MARGIN, 12, theme("faint"), room);
  for (const { x, label } of ticks()) {
    if (x + 7 * label.length < chart.width) write(pen, label, x + 5, 12, theme("faint"), 105);
  }
  strips().forEach(([label, kinds], row) => {
    const top = AXIS_HEIGHT + row * STRIP_HEIGHT;
    drawRule(pen, top);
    write(pen, label, MARGIN, top + STRIP_HEIGHT / 2 + 1, theme("faint"), room);
    for (const kind of kinds)
      drawMarks(pen, kind, chart.stretch.marks[kind], top + STRIP_HEIGHT / 2 + 1);
  });
}

/** Returns the position of the mark that is nearest to this point of the canvas, if one is near. */
export function markAt(x, y) {
  const kinds = strips()[Math.floor((y - AXIS_HEIGHT) / STRIP_HEIGHT)]?.[1] ?? [];
  const here = positionAt(placeOfX(x));
  const distance = (position) => Math.abs(xOf(position) - x);
  return kinds
    .map((kind) => chart.stretch.marks[kind])
    .flatMap((marks) => [0, 1].map((next) => marks[lastUpTo(marks, here) + next]))
    .filter((position) => position !== undefined && distance(position) <= REACH)
    .sort((one, other) => distance(one) - distance(other))[0];
}
