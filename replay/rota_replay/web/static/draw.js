// Paints the charts. Only the rows in sight are drawn, and what falls within one pixel is drawn
// once, so the cost of a frame follows the size of the window more than the size of the log.

const QUEUE_COLOURS = [
  "#5b8def", "#3fb68b", "#a57be8", "#e8b339", "#38b2cf", "#e879a6", "#8fae3e", "#b0876a",
];
const style = getComputedStyle(document.documentElement);
const theme = (name) => style.getPropertyValue(`--${name}`);
const GUTTER = parseInt(theme("gutter"));
const MARGIN = parseInt(theme("margin"));
const AXIS_HEIGHT = 24;
const STRIP_HEIGHT = 18;
const ROW_PADDING = 4;
const GONE = ["removed", "abandoned"];
const STRIPS = [
  ["Violations", ["violations"]],
  ["Preemptions", ["preemptions"]],
  ["Locks and unlocks", ["locks", "unlocks"]],
  ["Node changes", ["nodes", "removals"]],
];
const MARK_LOOKS = {
  violations: ["violation", "●"],
  preemptions: ["preemption", "▼"],
  locks: ["faint", null],
  unlocks: ["accent", "◆"],
  nodes: ["faint", "▪"],
  removals: ["ink", "✕"],
};

const withJobs = new Set(jobs.map((job) => log.queues[job.queue]));
queues.filter((queue) => withJobs.has(queue)).forEach((queue, rank) => {
  queue.colour = QUEUE_COLOURS[rank % QUEUE_COLOURS.length];
});
const colourOf = (queue) => queue?.colour ?? "#8a94a6";

let width = 0;
const plotWidth = () => Math.max(width - GUTTER - MARGIN, 1);
const xOfPlace = (place) => GUTTER + ((place - view.from) / (view.to - view.from)) * plotWidth();
const placeOfX = (x) => view.from + ((x - GUTTER) / plotWidth()) * (view.to - view.from);
const positionAt = (place) => Math.max(lastUpTo(view.places, place), 0);

/**
 * Returns the x coordinate of a position, clamped to just outside the canvas.
 * NONE stands for something that has not ended, and lies past the right edge.
 */
function xOf(position) {
  if (position === NONE) return width;
  return Math.min(Math.max(xOfPlace(view.places[position]), GUTTER - 20), width);
}

function freshPen(canvas, height) {
  const scale = Math.ceil(devicePixelRatio); // A fraction would leave seams between rectangles.
  canvas.width = width * scale;
  canvas.height = height * scale;
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.textBaseline = "middle";
  return pen;
}

function fill(pen, colour, alpha, x, y, across, down) {
  pen.fillStyle = colour;
  pen.globalAlpha = alpha;
  pen.fillRect(x, y, across, down);
  pen.globalAlpha = 1;
}

function write(pen, text, x, y, colour, room, font = "11px") {
  pen.font = `${font} system-ui, sans-serif`;
  pen.fillStyle = colour;
  let shown = text.slice(0, room / 3);
  while (shown && pen.measureText(shown).width > room) shown = shown.slice(0, -1);
  pen.fillText(shown === text ? text : `${shown.slice(0, -1)}…`, x, y);
}

function withinPlot(pen, paint) {
  pen.save();
  pen.beginPath();
  pen.rect(GUTTER, 0, plotWidth(), pen.canvas.height);
  pen.clip();
  paint();
  pen.restore();
}

function ticks() {
  const least = ((view.to - view.from) / plotWidth()) * 110;
  const decimal = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least)));
  const clock = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
  const days = [1, 2, 7, 28, 91, 365].map((each) => each * 86400);
  const round = [...clock, ...days].map((each) => each * SECOND);
  const steps = byTime() && least > SECOND / 2 ? [...round, ...decimal] : decimal;
  const step = Math.max(steps.find((each) => each >= least), byTime() ? 1000 : 1);
  const [start, end] = step < SECOND ? [11, 23] : step < 3600 * SECOND ? [11, 19] : [5, 16];
  const first = Math.ceil(view.from / step);
  return Array.from({ length: Math.floor(view.to / step) - first + 1 }, (_, i) => {
    const place = (first + i) * step;
    return { x: xOfPlace(place), label: byTime() ? isoTime(place).slice(start, end) : `${place}` };
  });
}

function drawGrid(pen, top, bottom) {
  for (const { x } of ticks()) fill(pen, theme("line"), 0.7, Math.round(x), top, 1, bottom - top);
}

function drawMarks(pen, kind, positions, y) {
  const [colour, glyph] = MARK_LOOKS[kind];
  pen.font = "11px system-ui, sans-serif";
  pen.textAlign = "center";
  pen.fillStyle = theme(colour);
  let previous = -Infinity;
  for (const position of positions) {
    const x = xOf(position);
    if (x - previous < 2 || x < GUTTER || x > width - MARGIN) continue;
    if (!glyph) pen.fillRect(x, y - 4, 1, 8);
    else pen.fillText(glyph, x, y);
    previous = x;
  }
  pen.textAlign = "left";
}

function drawStrips() {
  const height = AXIS_HEIGHT + STRIPS.length * STRIP_HEIGHT;
  const pen = freshPen(byId("marks"), height);
  drawGrid(pen, 4, height);
  for (const { x, label } of ticks()) {
    if (x + 7 * label.length < width) write(pen, label, x + 5, 12, theme("faint"), 105);
  }
  STRIPS.forEach(([label, kinds], row) => {
    const top = AXIS_HEIGHT + row * STRIP_HEIGHT;
    fill(pen, theme("line"), 0.7, 16, top, width - MARGIN - 16, 1);
    write(pen, label, 16, top + STRIP_HEIGHT / 2 + 1, theme("faint"), GUTTER - 24);
    for (const kind of kinds) drawMarks(pen, kind, marks[kind], top + STRIP_HEIGHT / 2 + 1);
  });
}

/** Shows a scrolling list of rows, on a canvas that is only as tall as its window. */
class Rows {
  constructor(id, items, least, most, drawRow) {
    Object.assign(this, { box: byId(id), items, least, most, drawRow });
    this.canvas = this.box.firstElementChild;
  }

  get rowHeight() {
    const even = Math.floor(this.box.clientHeight / this.items.length);
    return Math.min(Math.max(even, this.least), this.most);
  }

  draw() {
    const { box, items, rowHeight } = this;
    const height = box.clientHeight;
    box.lastElementChild.style.height = `${Math.max(items.length * rowHeight - height, 0)}px`;
    const pen = freshPen(this.canvas, height);
    drawGrid(pen, 0, Math.min(height, items.length * rowHeight));
    for (let row = Math.floor(box.scrollTop / rowHeight); row < items.length; row++) {
      const top = row * rowHeight - box.scrollTop;
      if (top > height) break;
      fill(pen, theme("line"), 1, 16, top, width - MARGIN - 16, 1);
      this.drawRow(pen, items[row], top + ROW_PADDING, rowHeight - 2 * ROW_PADDING + 1);
    }
  }

  /** Returns the item at this height of the canvas, and how far up its row that is, from 0 to 1. */
  at(y) {
    const offset = y + this.box.scrollTop;
    const down = (offset % this.rowHeight) - ROW_PADDING;
    const share = 1 - down / (this.rowHeight - 2 * ROW_PADDING + 1);
    return [this.items[Math.floor(offset / this.rowHeight)], share];
  }

  reveal(item) {
    const top = this.items.indexOf(item) * this.rowHeight;
    const { scrollTop, clientHeight } = this.box;
    if (top < scrollTop || top + this.rowHeight > scrollTop + clientHeight) this.box.scrollTop = top;
  }
}

function drawLabel(pen, name, detail, top, height) {
  const y = top + Math.min(height / 2, 9);
  const room = height < 30 ? 84 : GUTTER - 26;
  write(pen, name, 16, y, theme("ink"), room, "600 12px");
  if (height < 30) write(pen, detail, 104, y, theme("faint"), GUTTER - 108);
  else write(pen, detail, 16, y + 16, theme("faint"), room);
}

/** Calls back with each visible step that lasts for some time. Within a pixel, the highest wins. */
function eachStep(steps, paint) {
  if (!steps) return;
  let sliver = null;
  const flush = () => sliver && paint(sliver.x, 1, sliver.value);
  let index = Math.max(lastUpTo(steps.at, lastUpTo(view.places, view.from)), 0);
  for (; index < steps.at.length; index++) {
    const [start, end, value] = [steps.at[index], steps.at[index + 1] ?? NONE, steps.value[index]];
    if (value === null || view.places[start] === view.places[end]) continue;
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

function drawLimit(pen, steps, yOf, colour, dashes) {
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

const hatching = (() => {
  const pen = new OffscreenCanvas(6, 6).getContext("2d");
  pen.strokeStyle = "#1b2230";
  pen.stroke(new Path2D("M-1 7L7 -1"));
  return pen.createPattern(pen.canvas, "repeat");
})();

function drawBar(pen, bar, left, right, y, down) {
  const colour = colourOf(log.queues[jobs[bar.job]?.queue]);
  const alpha = !view.highlighted || view.highlighted.has(bar.job) ? 1 : 0.22;
  const across = right - left > 4 ? right - left - 1 : Math.max(right - left, 1);
  if (down > 4) down -= 1;
  if (across <= 2) return fill(pen, colour, alpha, left, y, across, down);
  const started = Math.min(xOf(bar.started), left + across);
  fill(pen, colour, alpha * (bar.placeholder ? 0.1 : 0.35), left, y, started - left, down);
  fill(pen, colour, alpha, started, y, left + across - started, down);
  if (bar.stopping !== NONE) {
    const from = Math.min(xOf(bar.stopping), left + across);
    fill(pen, hatching, alpha * 0.8, from, y, left + across - from, down);
  }
  if (bar.placeholder) {
    pen.strokeStyle = colour;
    pen.setLineDash([3, 2]);
    pen.globalAlpha = alpha;
    pen.strokeRect(left + 0.5, y + 0.5, across - 1, down - 1);
    pen.globalAlpha = 1;
    pen.setLineDash([]);
  }
  const x = Math.max(left, GUTTER) + 4;
  if (down >= 11 && right - x > 34 && alpha === 1 && bar.job !== NONE) {
    const ink = bar.started === NONE ? theme("ink") : "#101828";
    write(pen, jobName(bar.job), x, y + Math.min(down / 2 + 0.5, 10), ink, right - x - 4, "10.5px");
  }
}

function drawBars(pen, node, yOf) {
  const first = lastUpTo(view.places, view.from - 1e-3);
  const paintedTo = new Map();
  for (const bar of node.bars) {
    if (bar.released !== NONE && bar.released <= first) continue;
    const left = Math.round(xOf(bar.made));
    if (left > width - MARGIN) break;
    const right = Math.round(xOf(bar.released));
    const y = Math.round(yOf(bar.high));
    const down = Math.max(Math.round(yOf(bar.low)) - y, 1);
    const lane = (y * 1024 + down) * 2 + (view.highlighted?.has(bar.job) ? 1 : 0);
    if (right <= paintedTo.get(lane)) continue;
    paintedTo.set(lane, Math.max(right, left + 1));
    drawBar(pen, bar, left, right, y, down);
  }
}

function drawNode(pen, node, top, height) {
  const yOf = (amount) => top + height * (1 - amount / node.top);
  const capacity = describeAmount(node.resource, valueAt(node.capacity, view.cursor) ?? 0);
  const state = valueAt(node.state, view.cursor) ?? "not joined";
  drawLabel(pen, node.name, state === "up" ? capacity : state, top, height);
  withinPlot(pen, () => {
    eachStep(node.state, (x, across, state) => {
      if (GONE.includes(state)) return;
      const [colour, alpha] = state === "up" ? ["faint", 0.08] : ["preemption", 0.2];
      fill(pen, theme(colour), alpha, x, top, across, height);
    });
    drawBars(pen, node, yOf);
    eachStep(node.state, (x, across, state) => {
      if (state === "up" || GONE.includes(state)) return;
      fill(pen, theme("preemption"), 1, x, top - 3, across, 2); // The bars of a full node would hide a tint.
    });
    if (node.capacity.value.some((amount) => amount < node.top)) {
      drawLimit(pen, node.capacity, yOf, theme("violation"), [5, 3]);
    }
  });
  for (const [kind, found] of Map.groupBy(node.marks, (mark) => mark.kind)) {
    const y = kind === "removals" ? top + height / 2 : top + 1;
    drawMarks(pen, kind, found.map((mark) => mark.position), y);
  }
}

const peaks = new WeakMap();

function peakOf(steps) {
  if (!steps) return 0;
  if (!peaks.has(steps)) peaks.set(steps, largest(steps.value));
  return peaks.get(steps);
}

function drawQueue(pen, queue, top, height) {
  const [used, max, guaranteed] = [queue.used, queue.max, queue.guaranteed].map((series) =>
    Object.hasOwn(series, view.resource) ? series[view.resource] : undefined);
  const usage = describeAmount(view.resource, valueAt(used, view.cursor) ?? 0);
  const waiting = (valueAt(queue.waiting, view.cursor) ?? 0).toLocaleString("en");
  drawLabel(pen, queue.name, `${usage} · ${waiting} waiting`, top, height);
  fill(pen, colourOf(queue), 1, GUTTER - 8, top, 3, height);
  const base = Math.round(top + height * 0.68);
  const most = Math.max(peakOf(used), peakOf(max), peakOf(guaranteed), 1);
  const yOf = (amount) => base - ((base - top) * amount) / most;
  const perJob = (top + height - base - 1) / Math.max(peakOf(queue.waiting), 1);
  withinPlot(pen, () => {
    eachStep(used, (x, across, amount) =>
      fill(pen, colourOf(queue), 0.85, x, yOf(amount), across, base - yOf(amount)));
    eachStep(queue.waiting, (x, across, count) =>
      fill(pen, theme("faint"), 0.45, x, base + 1, across, count && Math.max(count * perJob, 1)));
    fill(pen, theme("faint"), 0.6, GUTTER, base, width, 1);
    drawLimit(pen, guaranteed, yOf, theme("ink"), [1, 2]);
    drawLimit(pen, max, yOf, theme("violation"), [5, 3]);
  });
}

const nodeRows = new Rows("nodes", nodes, 30, 320, drawNode);
const queueRows = new Rows("queues", queues, 44, 200, drawQueue);

function drawAll() {
  width = byId("charts").clientWidth;
  drawStrips();
  nodeRows.draw();
  queueRows.draw();
  const x = xOfPlace(view.places[view.cursor]);
  byId("cursor").hidden = x < GUTTER || x > width - MARGIN;
  byId("cursor").style.left = `${x}px`;
  byId("scrubber").value = ((x - GUTTER) / plotWidth()) * byId("scrubber").max;
}
