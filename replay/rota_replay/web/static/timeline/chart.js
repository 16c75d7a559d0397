// What the timeline shows, and where on its canvases that lies.
// A position is the index of a fact in the stretch. A place is where that fact lies on the axis.

import { lastUpTo, NONE } from "rota/sources/stretch.js";
import {
  dateOf,
  DAY,
  exactTime,
  fullTime,
  isoTime,
  offsetAt,
  SECOND,
} from "rota/support/format.js";

const CLOCK_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200,
].map((each) => each * SECOND);
const DAY_STEPS = [1, 2, 7, 28, 91, 365].map((each) => each * DAY);
const TICK_GAP = 115;

export const MARGIN = 16;

export const chart = {
  stretch: null,
  byTime: true,
  places: [],
  /** The ends of the whole axis, and of the part that is in sight. */
  start: 0,
  end: 1,
  from: 0,
  to: 1,
  /** The cursor's position and place. */
  cursor: 0,
  cursorPlace: 0,
  resource: "",
  /** The rows of the jobs that keep their colours while the rest are grey. With null, all do. */
  highlighted: null,
  width: 0,
  /** The width of the column of names. */
  gutter: 0,
};

export const plotWidth = () => Math.max(chart.width - chart.gutter - MARGIN, 1);
export const xOfPlace = (place) =>
  chart.gutter + ((place - chart.from) / (chart.to - chart.from)) * plotWidth();
export const placeOfX = (x) =>
  chart.from + ((x - chart.gutter) / plotWidth()) * (chart.to - chart.from);
export const positionAt = (place) => Math.max(lastUpTo(chart.places, place), 0);

/**
 * Returns the x coordinate of a position, clamped to just outside the canvas.
 * NONE stands for something that has not ended, and lies past the right edge.
 */
export function xOf(position) {
  if (position === NONE) return chart.width;
  return Math.min(Math.max(xOfPlace(chart.places[position]), chart.gutter - 20), chart.width);
}

/** Returns the point of the log that lies at a place, as the address holds it. */
export function pointAt(place) {
  const [{ stretch }, position] = [chart, positionAt(place)];
  if (!chart.byTime) return stretch.seqs[position];
  const after = Math.max(Math.floor((place - chart.places[position]) / 1000) * 1000, 0);
  return isoTime(stretch.clockAt(position) + after);
}

export function ticks() {
  const { from, to, byTime } = chart;
  const least = ((to - from) / plotWidth()) * Math.min(TICK_GAP, plotWidth() / 3);
  const decimal = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least)));
  const steps = byTime && least > SECOND / 2 ? [...CLOCK_STEPS, ...DAY_STEPS, ...decimal] : decimal;
  const step = Math.max(
    steps.find((each) => each >= least),
    byTime ? 1000 : 1,
  );
  const offset = byTime ? offsetAt(from) : 0; // Ticks fall on the reader's round times.
  const first = Math.ceil((from + offset) / step);
  return Array.from({ length: Math.floor((to + offset) / step) - first + 1 }, (_, i) => {
    const round = (first + i) * step;
    const place = round - (step >= DAY && byTime ? offsetAt(round) : offset);
    return { x: xOfPlace(place), label: byTime ? timeLabel(place, step) : `#${place}` };
  });
}

function timeLabel(time, step) {
  if (step >= DAY) return dateOf(time);
  if (step < SECOND) return exactTime(time).slice(11);
  const spansDays = dateOf(chart.from) !== dateOf(chart.to);
  return fullTime(time).slice(spansDays ? 5 : 11, step < 60 * SECOND ? 19 : 16);
}
