// Paints the queues' rows: use above a baseline, with guarantee and max, and waiting jobs below it.

import { largest, valueAt } from "rota/sources/stretch.js";
import { colourOf } from "rota/support/colours.js";
import { byId } from "rota/support/dom.js";
import { amount, number, resourceName } from "rota/support/format.js";
import { chart } from "rota/timeline/chart.js";
import { drawLimit, eachStep, fill, theme, withinPlot } from "rota/timeline/pen.js";
import { Rows } from "rota/timeline/rows.js";

const peaks = new WeakMap();

function peakOf(steps) {
  if (!steps) return 0;
  if (!peaks.has(steps)) peaks.set(steps, largest(steps.value));
  return peaks.get(steps);
}

function drawQueue(pen, queue, top, height) {
  const { resource, cursor, gutter, width } = chart;
  const [used, max, guaranteed] = [queue.used, queue.max, queue.guaranteed].map((series) =>
    Object.hasOwn(series, resource) ? series[resource] : undefined,
  );
  const base = Math.round(top + height * 0.68);
  const most = Math.max(peakOf(used), peakOf(max), peakOf(guaranteed), 1);
  const yOf = (value) => base - ((base - top) * value) / most;
  const perJob = (top + height - base - 1) / Math.max(peakOf(queue.waiting), 1);
  withinPlot(pen, () => {
    eachStep(used, (x, across, value) =>
      fill(pen, colourOf(queue.name), 0.85, x, yOf(value), across, base - yOf(value)),
    );
    eachStep(queue.waiting, (x, across, count) =>
      fill(pen, theme("faint"), 0.45, x, base + 1, across, count && Math.max(count * perJob, 1)),
    );
    fill(pen, theme("faint"), 0.6, gutter, base, width, 1);
    drawLimit(pen, guaranteed, yOf, theme("ink"), [1, 2]);
    drawLimit(pen, max, yOf, theme("trouble"), [5, 3]);
  });
  const use = `${amount(resource, valueAt(used, cursor) ?? 0)} ${resourceName(resource)}`;
  return `${use} · ${number(valueAt(queue.waiting, cursor) ?? 0)} waiting`;
}

export const queueRows = new Rows(byId("queue-rows"), 44, 140, drawQueue);
