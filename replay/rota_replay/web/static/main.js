// Starts the page, and brings every part up to date when the address or the log changes.
//
// - sources/ answers questions, from the server or from the data in a report.
// - shell/ is what surrounds every view: the header, the search, the cursor and the keys.
// - views/ has the three views, and timeline/ paints the third.
// - panel/ fills the side panel with a job, a node, or what happens at the cursor.
// - support/ has the address, and what the others build their elements and words from.

import { showPanel } from "rota/panel/panel.js";
import { cursor, showCursor } from "rota/shell/cursor.js";
import { showHeader, showLoss } from "rota/shell/header.js";
import "rota/shell/keys.js";
import { ask, isReport, ServerLost } from "rota/sources/source.js";
import { address, currentView, isUntouched, onChange, rewrite } from "rota/support/address.js";
import { noteQueues } from "rota/support/colours.js";
import { byId, notify } from "rota/support/dom.js";
import { showDatesIfNeeded } from "rota/support/format.js";
import { Question } from "rota/support/question.js";
import { showCluster } from "rota/views/cluster.js";
import { showJobs } from "rota/views/jobs.js";
import { showTimeline } from "rota/views/timeline.js";

const POLL_MS = 400;
const DURATIONS_GROW_EVERY_US = 5e6;
const VIEWS = { cluster: showCluster, jobs: showJobs, timeline: showTimeline };

function keepMoment(moment) {
  cursor.moment = moment;
  noteQueues(moment.queues ?? []);
  byId("foot").inert = byId("finder").inert = false;
  showAll();
}

/** An address with a point that cannot be shown opens at the end, and says why. */
function fallBack(error, { at }) {
  notify(error.message, true);
  if (at) rewrite({ at: "end" });
}

const momentQuestion = new Question(byId("fact"), keepMoment, { refused: fallBack });

/** Shows the moment. Each part asks its own questions, and only if they are new. */
function showAll() {
  const view = currentView();
  // A view that was hidden starts at its top, since all of them share what scrolls.
  if (byId(view).hidden) byId("content").scrollTop = byId(view).parentElement.scrollTop = 0;
  for (const name in VIEWS) byId(name).hidden = name !== view;
  showCursor();
  VIEWS[view]();
  showPanel();
}

function refresh() {
  const { status } = cursor;
  if (!status) return;
  showHeader(status);
  const clock = status.live ? Math.floor(status.now_us / DURATIONS_GROW_EVERY_US) : 0;
  const isNew = momentQuestion.ask("moment", { at: cursor.at }, [
    status.last.seq,
    status.violations,
    cursor.at ? 0 : clock,
  ]);
  if (!isNew && cursor.moment) showAll();
}

async function openAtFirstViolation(status) {
  if (status.live || !status.violations || !isUntouched() || address.at) return;
  const { seq } = await ask("next-mark", { at: 0, kind: "violation" });
  if (seq !== null) rewrite({ at: seq });
}

async function poll() {
  try {
    const status = await ask("status");
    await openAtFirstViolation(status);
    cursor.status = status;
    showDatesIfNeeded(status.first.at_us, status.now_us);
    refresh();
  } catch (error) {
    if (!(error instanceof ServerLost)) throw error;
    showLoss(error);
  } finally {
    if (!isReport) setTimeout(pollWhenVisible, POLL_MS);
  }
}

function pollWhenVisible() {
  if (document.hidden) document.addEventListener("visibilitychange", poll, { once: true });
  else poll();
}

onChange(refresh);
poll();
