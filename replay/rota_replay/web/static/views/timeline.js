// The timeline: nodes and queues against time, for the stretch of the log around the cursor.

import { cursor } from "rota/shell/cursor.js";
import { foundJobs, onFound } from "rota/shell/search.js";
import { NONE } from "rota/sources/stretch.js";
import { address, currentView, go, rewrite } from "rota/support/address.js";
import { byId, h, patch } from "rota/support/dom.js";
import { counted, duration, number, resourceName, resourcesIn } from "rota/support/format.js";
import { Question } from "rota/support/question.js";
import { chart, MARGIN, xOfPlace } from "rota/timeline/chart.js";
import { listenTo, showing, zoom } from "rota/timeline/gestures.js";
import { nodeRows } from "rota/timeline/node_rows.js";
import { queueRows } from "rota/timeline/queue_rows.js";
import { LETTER_WIDTH } from "rota/timeline/rows.js";
import { drawStrips } from "rota/timeline/strips.js";

const LEAST_GUTTER = 150;
const MOST_GUTTER = 270;
const NEAR_THE_END = 1000; // Within this many facts of its end, a stretch grows with the log.

/** What was worked out from the stretch, and what was last brought into sight. */
let known = {};
let revealed = { place: null, subject: "" };
let asked = null;

const question = new Question(byId("stretch"), (stretch) => {
  if (stretch !== chart.stretch) know(stretch);
  draw();
});

function know(stretch) {
  const { seqs, seqsRise, nodes, queues } = (chart.stretch = stretch);
  const hasLimits = (queue) => resourcesIn(queue.max, queue.guaranteed).length > 0;
  known = {
    ordinals: seqsRise ? seqs : seqs.map((_, position) => position + 1),
    resources: resourcesIn(...queues.map((queue) => queue.used)),
    longestName: [...nodes, ...queues].reduce((most, row) => Math.max(most, row.name.length), 0),
    queues: queues.filter(
      (queue) => queue.waiting.at.length || resourcesIn(queue.used).length || hasLimits(queue),
    ),
  };
}

export function showTimeline() {
  const { status, moment } = cursor;
  const [first, last] = [chart.stretch?.seqs[0], chart.stretch?.seqs.at(-1)];
  const isInside = (moment.seq >= first || first === status.first.seq) && moment.seq <= last;
  if (!isInside || !cursor.at) asked = cursor.seq;
  else asked ??= moment.seq;
  const isAtEnd = !isInside || moment.seq > last - NEAR_THE_END;
  question.ask("timeline", { at: asked }, [isAtEnd && status.last.seq, status.violations]);
  draw();
}

function layOutAxis() {
  const [{ stretch }, { moment, status }] = [chart, cursor];
  const { times, last } = stretch;
  const isLive = status.live && (!cursor.at || stretch.seqs[last] > status.last.seq - NEAR_THE_END);
  const present = isLive ? times[last] + status.now_us - stretch.clockAt(last) : times[last];
  chart.byTime = address.axis !== "order" && present > times[0];
  const places = (chart.places = chart.byTime ? times : known.ordinals);
  const span = (chart.byTime ? present : places[last]) - places[0] || 1;
  // The axis runs a little past the last fact, to show what still runs.
  [chart.start, chart.end] = [places[0], places[0] + span * (1 + Math.max(0.02, 1 / (last + 2)))];
  const [from, to] = [Math.max(+address.from, chart.start), Math.min(+address.to, chart.end)];
  [chart.from, chart.to] = from < to ? [from, to] : [chart.start, chart.end];
  chart.cursor = stretch.positionOf(moment.seq);
  const hasTime = chart.byTime && chart.cursor !== NONE;
  const sinceFact = hasTime ? moment.at_us - stretch.clockAt(chart.cursor) : 0;
  chart.cursorPlace = places[Math.max(chart.cursor, 0)] + sinceFact;
  byId("axis").value = chart.byTime ? "time" : "order";
  byId("axis").disabled = present <= times[0];
}

/** Returns the jobs to keep in colour: those found, or the open job with all that it affected. */
function highlighted() {
  const { jobs, facts } = chart.stretch;
  const ids = new Set(foundJobs() ?? (address.job ? [address.job] : []));
  const key = JSON.stringify([...ids]);
  if (known.highlightedFor === key) return chart.highlighted;
  known.highlightedFor = key;
  const rows = new Set(
    [...jobs.keys()].filter((row) => ids.has(jobs[row].id) || ids.has(jobs[jobs[row].array]?.id)),
  );
  const involves = (position) =>
    facts.other[position] !== NONE &&
    (rows.has(facts.job[position]) || rows.has(facts.other[position]));
  const shared = foundJobs() ? [] : chart.stretch.positionsWhere(involves);
  for (const position of shared) rows.add(facts.job[position]).add(facts.other[position]);
  const hasBar = (node) => node.bars.some((bar) => rows.has(bar.job));
  return chart.stretch.nodes.some(hasBar) ? rows : null;
}

/** Pans to a cursor that has moved out of sight, and scrolls to a job or node that was opened. */
function reveal() {
  const { cursorPlace: place, from, to, stretch } = chart;
  const subject = `${address.job} ${address.node} ${stretch.seqs[0]}`;
  const before = revealed;
  revealed = { place, subject };
  if (subject !== before.subject) {
    const row = stretch.jobs.findIndex((job) => job.id === address.job);
    nodeRows.items = stretch.nodes;
    nodeRows.reveal(
      stretch.nodes.filter(
        (node) =>
          node.name === address.node || (row !== NONE && node.bars.some((bar) => bar.job === row)),
      ),
    );
  }
  const hasLeft = before.place !== null && place !== before.place && (place < from || place > to);
  if (hasLeft && address.from) rewrite(showing(place - (to - from) / 2, to - from));
}

function describeStretch() {
  const { seqs, last, times, nodes, data } = chart.stretch;
  const { status } = cursor;
  const isPart =
    seqs[0] > status.first.seq || (cursor.at && seqs[last] < status.last.seq - NEAR_THE_END);
  return [
    isPart
      ? `facts ${number(seqs[0])} to ${number(seqs[last])}, around the cursor`
      : counted(last + 1, "fact"),
    status.jobs && counted(status.jobs, "job"),
    counted(nodes.length, "node"),
    counted(data.preemptions.length, "preemption"),
    times[last] > times[0] && duration(times[last] - times[0]),
  ]
    .filter(Boolean)
    .join(" · ");
}

function draw() {
  if (!chart.stretch || currentView() !== "timeline") return;
  const width = (chart.width = byId("charts").clientWidth);
  if (!width) return;
  chart.gutter = Math.round(
    Math.min(
      Math.max(known.longestName * LETTER_WIDTH + 28, LEAST_GUTTER),
      MOST_GUTTER,
      width * 0.34,
    ),
  );
  chart.resource = known.resources.includes(address.resource)
    ? address.resource
    : (known.resources[0] ?? "");
  chart.highlighted = highlighted();
  layOutAxis();
  patch(byId("stretch"), describeStretch());
  patch(
    byId("resource"),
    known.resources.map((name) => h("option", { value: name }, resourceName(name))),
  );
  byId("resource").value = chart.resource;
  byId("resource").hidden = known.resources.length < 2;
  byId("legend-grey").hidden = !chart.highlighted;
  byId("queue-rows").style.maxHeight = `${known.queues.length * 100}px`;
  byId("node-rows").style.maxHeight = `${chart.stretch.nodes.length * nodeRows.most}px`;
  drawStrips();
  nodeRows.draw(chart.stretch.nodes);
  queueRows.draw(known.queues);
  const x = xOfPlace(chart.cursorPlace);
  byId("cursor-line").hidden = x < chart.gutter || x > width - MARGIN;
  byId("cursor-line").style.left = `${x}px`;
  reveal();
}

export function zoomAtCursor(factor) {
  if (chart.stretch && currentView() === "timeline")
    zoom(factor, Math.min(Math.max(chart.cursorPlace, chart.from), chart.to));
}

export const showWhole = () => go({ from: null, to: null });

byId("charts").querySelectorAll("canvas").forEach(listenTo);
byId("zoom-in").onclick = () => zoomAtCursor(0.5);
byId("zoom-out").onclick = () => zoomAtCursor(2);
byId("zoom-all").onclick = showWhole;
byId("axis").onchange = ({ target }) =>
  go({ axis: target.value === "order" ? "order" : null, from: null, to: null });
byId("resource").onchange = ({ target }) => go({ resource: target.value });
byId("node-rows").onscroll = byId("queue-rows").onscroll = draw;
new ResizeObserver(() => requestAnimationFrame(draw)).observe(byId("charts"));
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
onFound(draw);
