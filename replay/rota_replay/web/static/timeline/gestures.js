// Turns what the pointer does on the timeline into changes of the address.

import { go, opening } from "rota/support/address.js";
import { byId, h } from "rota/support/dom.js";
import { wordsOf } from "rota/support/parts.js";
import { chart, placeOfX, plotWidth, pointAt } from "rota/timeline/chart.js";
import { barAt, nodeRows } from "rota/timeline/node_rows.js";
import { markAt } from "rota/timeline/strips.js";

const DRAG_THRESHOLD = 4;
const CURSOR_REACH = 5;

/** Returns the changes that bring this part of the axis into sight. */
export function showing(from, span) {
  const { start, end } = chart;
  if (span >= end - start) return { from: null, to: null };
  from = Math.min(Math.max(from, start), end - span);
  return { from: +from.toFixed(2), to: +(from + span).toFixed(2) };
}

export function zoom(factor, around) {
  const span = chart.to - chart.from;
  const next = Math.max(span * factor, Math.min(span, chart.byTime ? 2000 : 4));
  go(showing(around - ((around - chart.from) * next) / span, next), "zoom");
}

/** Returns what lies under the pointer, as its `text` and the `changes` that a click makes. */
function targetOf({ target, offsetX: x, offsetY: y }) {
  if (target === nodeRows.canvas) {
    const [[node], job] = [nodeRows.at(y), chart.stretch.jobs[barAt(x, y)?.job]];
    if (job)
      return {
        text: `${job.name ? `${job.name} (${job.id})` : job.id}\n${job.about}`,
        changes: opening({ job: job.id }),
      };
    if (node && x < chart.gutter) return { text: node.name, changes: opening({ node: node.name }) };
  } else if (target === byId("strips")) {
    const position = markAt(x, y);
    if (position === undefined) return null;
    const line = chart.stretch.line(position);
    return { text: h("p", wordsOf(line)).textContent, changes: { at: line.seq } };
  }
  return null;
}

/** A drag along the axis, or one that begins on the cursor, moves the cursor. Any other pans. */
const movesCursor = ({ target, offsetX }) =>
  target === byId("strips") || Math.abs(offsetX - byId("cursor-line").offsetLeft) <= CURSOR_REACH;

function showTip(event) {
  const [tip, target] = [byId("tip"), targetOf(event)];
  tip.hidden = !target;
  tip.textContent = target?.text ?? "";
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${event.clientY + 14}px`;
  event.target.style.cursor = target ? "pointer" : movesCursor(event) ? "col-resize" : "grab";
}

const cursorTo = ({ offsetX }) => ({
  at: pointAt(Math.min(Math.max(placeOfX(offsetX), chart.from), chart.to)),
});

export function listenTo(canvas) {
  let drag = null;
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, from: chart.from, moved: false, ofCursor: movesCursor(event) };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return showTip(event);
    const [moved, span] = [event.clientX - drag.x, chart.to - chart.from];
    drag.moved ||= Math.abs(moved) > DRAG_THRESHOLD;
    if (drag.moved)
      go(
        drag.ofCursor ? cursorTo(event) : showing(drag.from - (moved / plotWidth()) * span, span),
        "drag",
      );
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.moved)
      go({ ...(event.offsetX >= chart.gutter && cursorTo(event)), ...targetOf(event)?.changes });
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => (byId("tip").hidden = true);
  canvas.addEventListener(
    "wheel",
    (event) => {
      if (event.offsetX < chart.gutter) return; // Over the names, the wheel scrolls the rows.
      event.preventDefault();
      zoom(Math.exp(event.deltaY / 400), placeOfX(event.offsetX));
    },
    { passive: false },
  );
}
