// Reads a point of the log as the reader types it, in the forms that `--at` takes.

import { DAY, isoTime, parseIsoTime, SECOND } from "rota/support/format.js";

const UNITS = { ms: SECOND / 1000, s: SECOND, m: 60 * SECOND, h: 3600 * SECOND, d: DAY };
const DISTANCE = /^([-+]?)((?:\d+(?:\.\d+)? ?(?:ms|s|m|h|d) ?)+)$/;
const TIME =
  /^(?:(\d{4}-\d\d-\d\d)[T ]?)?(?:(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)?)? ?(Z|UTC|[-+]\d\d:\d\d)?$/;
const FORMS =
  "a seq (120), a time in UTC (03:00 or 2026-03-01 03:00), " +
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
  const [, date, hour, minute = "00", second = ":00", zone = "Z"] = TIME.exec(text) ?? [];
  if (!date && !hour) return NaN;
  if (date && new Date(date).toJSON()?.slice(0, 10) !== date) return NaN;
  const clock = `${(hour ?? "").padStart(2, "0")}:${minute}${second}${zone.replace("UTC", "Z")}`;
  const time = parseIsoTime(`${date ?? "1970-01-01"}T${clock}`);
  if (date) return time;
  const latest = end - ((((end - time) % DAY) + DAY) % DAY);
  return latest < 0 ? time : latest; // A simulation begins in 1970, and has no day before.
}
