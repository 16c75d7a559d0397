// Chooses what the side panel shows, and moves the focus into it and back.

import { closeJob, showJob } from "rota/panel/job.js";
import { showMoment } from "rota/panel/moment.js";
import { closeNode, showNode } from "rota/panel/node.js";
import { address, closing, go } from "rota/support/address.js";
import { byId } from "rota/support/dom.js";

let shown = null;
let opener = null;

export function showPanel() {
  const kind = address.job ? "job" : address.node ? "node" : "moment";
  const subject = `${kind} ${address.job ?? address.node ?? ""}`;
  const wasOpen = document.body.classList.contains("open");
  if (subject !== shown && !wasOpen) opener = document.activeElement;
  for (const each of ["job", "node", "moment"]) byId(`${each}-panel`).hidden = each !== kind;
  byId("close").hidden = kind === "moment";
  document.body.classList.toggle("open", kind !== "moment");
  if (subject !== shown) {
    closeJob();
    closeNode();
    byId("panel").scrollTop = byId("content").scrollTop = 0;
    if (shown !== null && kind === "moment") returnFocus();
    else if (shown !== null) byId("panel").focus({ preventScroll: true });
    shown = subject;
  }
  ({ job: showJob, node: showNode, moment: showMoment })[kind]();
}

/** Gives the focus to what opened the panel, or to the view's tab if that cannot take it. */
function returnFocus() {
  opener?.focus();
  if (opener === document.body || document.activeElement !== opener)
    byId("views").querySelector("[aria-current]").focus();
}

byId("close").onclick = () => go(closing());
