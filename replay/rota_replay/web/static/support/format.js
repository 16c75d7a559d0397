// Writes amounts, durations and times as the commands' tables do. Times are microseconds, and are
// shown in the reader's zone.

export const SECOND = 1e6;
export const DAY = 86400 * SECOND;

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
export const number = (value) => numbers.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

export const resourceName = (resource) => resource.replace(/_(milli|bytes)$/, "");
export const amountIn = (amounts, resource) =>
  Object.hasOwn(amounts, resource) ? amounts[resource] : 0;

/** Returns the names of the resources in any of these amounts, with cores first. */
export function resourcesIn(...amounts) {
  const names = [...new Set(amounts.flatMap(Object.keys))].sort();
  return names.sort((one, other) => (other === "cpu_milli") - (one === "cpu_milli"));
}

export function amount(resource, value) {
  if (resource.endsWith("_milli")) return number(value / 1000);
  if (!resource.endsWith("_bytes")) return number(value);
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${number(+(value / 1024 ** power).toFixed(1))}${["", "Ki", "Mi", "Gi", "Ti"][power]}`;
}

export const amounts = (all) =>
  resourcesIn(all)
    .map((name) => `${resourceName(name)} ${amount(name, all[name])}`)
    .join(", ") || "nothing";

export const usedOf = (resource, used, capacity) =>
  `${amount(resource, used)} of ${amount(resource, capacity)} ${resourceName(resource)}`;

export function duration(length) {
  const seconds = Math.max(length, 0) / SECOND;
  if (seconds < 59.95) return `${+seconds.toFixed(seconds < 1 ? 3 : seconds < 10 ? 1 : 0)}s`;
  const [large, small, size, base] =
    seconds < 3600
      ? ["m", "s", 1, 60]
      : seconds < 86400
        ? ["h", "m", 60, 60]
        : ["d", "h", 3600, 24];
  const total = Math.floor(Math.round(seconds) / size);
  return `${Math.floor(total / base)}${large}${total % base ? (total % base) + small : ""}`;
}

/** Returns a time such as 2026-03-01T03:00:00.25Z, with no more digits than it needs. */
export function isoTime(time) {
  const whole = Math.floor(time / SECOND);
  const fraction = `.${`${Math.round(time - whole * SECOND)}`.padStart(6, "0")}`.replace(
    /\.?0*$/,
    "",
  );
  return `${new Date(whole * 1000).toJSON().slice(0, 19)}${fraction}Z`;
}

export function parseIsoTime(text) {
  const [, fraction = ""] = /\.(\d+)/.exec(text) ?? [];
  return Date.parse(text.replace(/\.\d+/, "")) * 1000 + +fraction.padEnd(6, "0").slice(0, 6);
}

/** Returns how far the reader's zone was ahead of UTC at this time. */
export const offsetAt = (time) => -new Date(time / 1000).getTimezoneOffset() * 60 * SECOND;

/** Returns the reader's zone at this time, such as UTC or UTC+05:30. */
export function zoneAt(time) {
  const offset = offsetAt(time);
  const size = isoTime(Math.abs(offset)).slice(11, 16);
  return offset ? `UTC${offset < 0 ? "-" : "+"}${size}` : "UTC";
}

/** Returns the local date and time, with no more digits than it needs. */
export const exactTime = (time) => isoTime(time + offsetAt(time)).slice(0, -1).replace("T", " ");
export const fullTime = (time) => exactTime(time).slice(0, 19);
export const zonedTime = (time) => `${fullTime(time)} ${zoneAt(time)}`;
export const dateOf = (time) => exactTime(time).slice(0, 10);

let showsDates = false;

export function showDatesIfNeeded(first, last) {
  showsDates = dateOf(first) !== dateOf(last);
}

/** Returns the time of day, after the month and day if the log spans more than one. */
export const shortTime = (time) => fullTime(time).slice(showsDates ? 5 : 11);
