// Reads a point of the log as the reader types it, in the forms that `--at` takes. A time with no
// zone is in the reader's, as the page shows it.

import { dateOf, DAY, exactTime, isoTime, parseIsoTime, SECOND } from "rota/support/format.js";

const UNITS = { ms: SECOND / 1000, s: SECOND, m: 60 * SECOND, h: 3600 * SECOND, d: DAY };
const DISTANCE = /^([-+]?)((?:\d+(?:\.\d+)? ?(?:ms|s|m|h|d) ?)+)$/;
const TIME =
  /^(?:(\d{4}-\d\d-\d\d)[T ]?)?(?:(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)?)? ?(Z|UTC|(?:UTC)?[-+]\d\d:\d\d)?$/;
const FORMS =
  "a seq (120), a time (03:00 or 2026-03-01 03:00), " +
  "or a distance from the start (+5m) or the end (-5m)";

/**
 * Returns the point as a seq or a full time, which mean the same whenever they are read.
 * Throws a RangeError that lists the forms if the text is in none of them.
 */
export function parsePoint(text, { first, now_us }) {
  text = text.trim().replace(/^#/, "");
  if (/^\d{1,15}$/.test(text)) return text;
  const time = parseDistance(text, first.at_us, now_us) ?? parseTime(text, now_us);
  if (!(Math.abs(time) < 2 ** 53))
    throw new RangeError(`“${text}” is no point in the log. Give ${FORMS}.`);
  return isoTime(time);
}

/** Returns a point of the address as the reader would type it. */
export function asTyped(point = "") {
  const time = point.endsWith("Z") ? parseIsoTime(point) : NaN;
  return Number.isNaN(time) ? point : exactTime(time);
}

function parseDistance(text, start, end) {
  const [, sign, parts] = DISTANCE.exec(text) ?? [];
  if (!parts) return null;
  const lengths = [...parts.matchAll(/([\d.]+) ?([a-z]+)/g)].map(
    ([, count, unit]) => count * UNITS[unit],
  );
  const length = Math.round(lengths.reduce((sum, each) => sum + each));
  return sign === "-" ? end - length : start + length;
}

function parseTime(text, end) {
  const [, date, hour, minute = "00", second = ":00", zone = ""] = TIME.exec(text) ?? [];
  if (!date && !hour) return NaN;
  if (date && new Date(date).toJSON()?.slice(0, 10) !== date) return NaN;
  const offset = zone === "UTC" ? "Z" : zone.replace("UTC", "");
  const clock = `${(hour ?? "").padStart(2, "0")}:${minute}${second}${offset}`;
  if (date) return parseIsoTime(`${date}T${clock}`);
  const times = [-2, -1, 0, 1]
    .map((days) => parseIsoTime(`${dateOf(end + days * DAY)}T${clock}`))
    .filter((time) => time >= 0); // A simulation begins in 1970, and has no day before.
  return times.findLast((time) => time <= end) ?? times[0];
}
