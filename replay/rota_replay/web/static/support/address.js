// Keeps the whole view in the address, so that it can be sent, reloaded and gone back to.

import { isReport } from "rota/sources/source.js";

const GESTURE_MS = 1000;
const WRITE_AFTER_MS = 150; // Browsers ignore a page that rewrites its address too often.

/** What the reader has chosen, as texts by name. Change it only with `go` and `rewrite`. */
export let address = read();

let listener = () => {};
let untouched = true;
let lastGesture = { name: "", at: 0 };
let writeTimer = 0;

function read() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function changed(changes) {
  const given = Object.entries({ ...address, ...changes }).filter(
    ([, value]) => (value ?? "") !== "",
  );
  return Object.fromEntries(given.map(([name, value]) => [name, `${value}`]));
}

export const hrefWith = (changes) =>
  `#${new URLSearchParams(changed(changes))}`.replaceAll("%3A", ":");

function write() {
  clearTimeout(writeTimer);
  history.replaceState(null, "", hrefWith({}));
}

/** Changes the view. The quick steps of one `gesture`, such as a drag, are one step of history. */
export function go(changes, gesture = "") {
  const isRecent = gesture === "drag" || Date.now() - lastGesture.at < GESTURE_MS;
  const goesOn = gesture && gesture === lastGesture.name && isRecent;
  untouched = false;
  if (hrefWith(changes) === hrefWith({})) return;
  lastGesture = { name: gesture, at: Date.now() };
  if (goesOn) return rewrite(changes);
  write();
  address = changed(changes);
  history.pushState(null, "", hrefWith({}));
  listener();
}

/** Changes the view without a step of history. */
export function rewrite(changes) {
  address = changed(changes);
  clearTimeout(writeTimer);
  writeTimer = setTimeout(write, WRITE_AFTER_MS);
  listener();
}

export const onChange = (callback) => (listener = callback);
export const isUntouched = () => untouched;
export const numberIn = (name) => Math.max(Math.floor(+address[name]) || 0, 0);

export function currentView() {
  if (["cluster", "jobs", "timeline"].includes(address.view)) return address.view;
  return isReport ? "timeline" : "cluster";
}

const NOTHING_OPEN = { job: null, node: null, attempt: null, rank: null, facts_from: null };
export const closing = () => NOTHING_OPEN;
export const opening = (subject) => ({ ...NOTHING_OPEN, ...subject });

addEventListener("pointerdown", () => (lastGesture.name = ""));
addEventListener("popstate", () => {
  clearTimeout(writeTimer);
  lastGesture = { name: "", at: 0 };
  address = read();
  listener();
});
