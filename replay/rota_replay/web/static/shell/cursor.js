// The cursor, which is the moment that every view shows, and the bar at the foot that moves it.

import { address, go } from "rota/support/address.js";
import { byId, h, notify, patch, showValue } from "rota/support/dom.js";
import {
  duration,
  fullTime,
  isoTime,
  number,
  parseIsoTime,
  SECOND,
  zoneAt,
} from "rota/support/format.js";
import { wordsOf } from "rota/support/parts.js";
import { Question } from "rota/support/question.js";
import { parsePoint } from "rota/support/typed_points.js";

const TRACK_STEPS = 1000;
const LEAPS_IN_A_LOG = 20;

export const cursor = {
  /** The answers of the routes with these names. */
  status: null,
  moment: null,

  /** The point that the reader chose, or null for the log's end. */
  get at() {
    return address.at === "end" ? null : (address.at ?? null);
  },

  /** The same as a seq, which is quicker to look up than a time. */
  get seq() {
    return this.at === null ? null : this.moment.seq;
  },

  /** Changes when an answer about the cursor's moment may have changed by itself. */
  get version() {
    return this.at === null ? [this.moment.seq, this.moment.at_us] : this.moment.seq;
  },
};

const isSeq = (at) => /^\d+$/.test(at ?? "");
const chosenSeq = () => (isSeq(cursor.at) ? +cursor.at : cursor.moment.seq);

/** The track is one of time, unless the log has none. */
function track() {
  const { first, last, now_us } = cursor.status;
  const byTime = now_us > first.at_us;
  const [start, end] = byTime ? [first.at_us, now_us] : [first.seq, last.seq];
  return {
    byTime,
    start,
    end,
    shareOf: (mark) => ((byTime ? mark.at_us : mark.seq) - start) / (end - start || 1),
  };
}

/** Returns how far along the track the cursor was put. The moment may not have reached that. */
function chosenShare() {
  const typed = isSeq(cursor.at) || !cursor.at ? NaN : parseIsoTime(cursor.at);
  const share = track().shareOf({
    seq: chosenSeq(),
    at_us: Number.isNaN(typed) ? cursor.moment.at_us : typed,
  });
  return cursor.at ? Math.min(Math.max(share, 0), 1) : 1;
}

export const goToEnd = (gesture) => go({ at: "end" }, gesture);
export const goToStart = () => go({ at: cursor.status.first.seq });

function goToShare(share, gesture) {
  if (share >= 1) return goToEnd(gesture);
  const { byTime, start, end } = track();
  const grain = byTime ? 10 ** Math.min(Math.floor(Math.log10((end - start) / TRACK_STEPS)), 6) : 1;
  const place = Math.max(Math.round((start + share * (end - start)) / grain) * grain, start);
  go({ at: byTime ? isoTime(Math.round(place)) : place }, gesture);
}

export const leap = (direction) => goToShare(chosenShare() + direction / LEAPS_IN_A_LOG, "keys");

export function step(direction) {
  const { first, last } = cursor.status;
  const [seq, seqs] = [
    Math.min(chosenSeq(), last.seq),
    cursor.moment.lines.map((line) => line.seq),
  ];
  const next = (seqs.includes(seq) ? seqs[seqs.indexOf(seq) + direction] : null) ?? seq + direction;
  if (next > last.seq) goToEnd("keys");
  else go({ at: Math.max(next, first.seq) }, "keys");
}

function goToMark({ seq }, { direction, kind }) {
  if (seq === null) notify(`There is no ${direction} ${kind === "any" ? "notable fact" : kind}.`);
  else go({ at: seq });
}

const nextMarkQuestion = new Question(byId("notice"), goToMark, {
  refused: (error) => notify(error.message, true),
});

/** Moves to the next or previous mark. `kind` is "any" or "violation". */
export function stepToMark(direction, kind = "any", from = chosenSeq()) {
  nextMarkQuestion.ask("next-mark", { at: from, direction, kind }, performance.now());
}

let marks = { notable: [], violations: [] };

const marksQuestion = new Question(byId("fact"), (answer) => {
  marks = answer;
  drawMarks();
});

function drawMarks() {
  const { shareOf } = track();
  for (const kind in marks) {
    const places = new Set(marks[kind].map((mark) => Math.round(shareOf(mark) * TRACK_STEPS)));
    byId(`${kind}-marks`).setAttribute("d", [...places].map((x) => `M${x} 0V1`).join(""));
  }
}

export function showCursor() {
  const { status, moment } = cursor;
  const line = moment.lines.find((each) => each.seq === moment.seq);
  const shown = track().byTime ? fullTime(moment.at_us) : `${moment.seq}`;
  showValue(byId("typed"), shown);
  byId("zone").textContent = track().byTime ? zoneAt(moment.at_us) : "";
  byId("slider").value = chosenShare() * TRACK_STEPS;
  byId("slider").ariaValueText = `${shown}, seq ${moment.seq}`;
  byId("end").textContent = status.live ? "Live" : "End";
  byId("end").ariaPressed = `${!cursor.at}`;
  document.body.classList.toggle("past", Boolean(status.live && cursor.at));
  const age = moment.at_us - moment.fact_us;
  const ago = age >= SECOND ? `, ${duration(age)} ago` : "";
  patch(
    byId("fact"),
    line
      ? [h("small", `#${moment.seq} of ${number(status.last.seq)}${ago}`), " ", wordsOf(line)]
      : h("small", "Before the first fact"),
  );
  marksQuestion.ask("marks", {}, [status.notable, status.violations]);
  drawMarks();
}

byId("slider").oninput = ({ target }) => goToShare(target.value / TRACK_STEPS, "drag");
byId("back").onclick = () => step(-1);
byId("forward").onclick = () => step(1);
byId("previous-mark").onclick = () => stepToMark("previous");
byId("next-mark").onclick = () => stepToMark("next");
byId("end").onclick = () => goToEnd();
byId("typed").onfocus = ({ target }) => target.select();
byId("typed").onblur = () => showCursor();
byId("typed").onkeydown = ({ key, target }) => {
  if (key !== "Enter") return;
  try {
    go({ at: parsePoint(target.value, cursor.status) });
    byId("slider").focus();
  } catch (error) {
    notify(error.message, true);
  }
};
