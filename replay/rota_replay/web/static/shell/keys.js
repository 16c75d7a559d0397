// The keys. The dialog in page.html lists them for the reader.

import { cursor, goToEnd, goToStart, leap, step, stepToMark } from "rota/shell/cursor.js";
import { choosing } from "rota/shell/header.js";
import { closing, go } from "rota/support/address.js";
import { byId } from "rota/support/dom.js";
import { showWhole, zoomAtCursor } from "rota/views/timeline.js";

const KEYS = {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  "[": () => stepToMark("previous"),
  "]": () => stepToMark("next"),
  "{": () => stepToMark("previous", "violation"),
  "}": () => stepToMark("next", "violation"),
  t: () => byId("typed").focus(),
  "/": () => byId("search").focus(),
  1: () => go(choosing("cluster")),
  2: () => go(choosing("jobs")),
  3: () => go(choosing("timeline")),
  "+": () => zoomAtCursor(0.5),
  "=": () => zoomAtCursor(0.5),
  "-": () => zoomAtCursor(2),
  0: showWhole,
  "?": () => byId("help").showModal(),
  Escape: () => go(closing()),
};

/** These move the cursor only where they have nothing to scroll. */
const SCROLLING_KEYS = {
  PageUp: () => leap(1),
  PageDown: () => leap(-1),
  Home: goToStart,
  End: () => goToEnd(),
};
const SLIDER_KEYS = { ArrowUp: () => step(1), ArrowDown: () => step(-1) };

function canScroll(element) {
  if (!element || element === document.body) return false;
  const overflows =
    element.scrollHeight > element.clientHeight && getComputedStyle(element).overflowY === "auto";
  return overflows || canScroll(element.parentElement);
}

document.onkeydown = (event) => {
  const { key, target } = event;
  const isShortcut =
    event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
  if (isShortcut || !cursor.moment || byId("help").open) return;
  if (target.matches("input:not([type=range]), select")) {
    if (key === "Escape") target.blur();
    return;
  }
  const act =
    KEYS[key] ??
    (canScroll(target) ? null : SCROLLING_KEYS[key]) ??
    (target === byId("slider") ? SLIDER_KEYS[key] : null);
  if (!act) return;
  event.preventDefault();
  act();
};

byId("show-help").onclick = KEYS["?"];
