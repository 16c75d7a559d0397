// The buttons that cancel, hold, resume and retry a job.

import { cursor, goToEnd } from "rota/shell/cursor.js";
import { act } from "rota/sources/server.js";
import { Refusal, ServerLost } from "rota/sources/source.js";
import { h, notify } from "rota/support/dom.js";
import { jobLink, joined } from "rota/support/parts.js";

const DONE = { cancel: "Cancelled", hold: "Held", resume: "Resumed" };

function actionsFor(job, retriedAs) {
  if (!job.finished) return [job.held ? "resume" : "hold", "cancel"];
  return job.state === "succeeded" || retriedAs ? [] : ["retry"];
}

async function perform(action, job) {
  const called = job.name ? `${job.name} (${job.job})` : job.job;
  if (
    action === "cancel" &&
    !confirm(`Cancel ${called}? Jobs that need it to succeed are cancelled too.`)
  )
    return;
  try {
    const answer = await act(action, job.job);
    if (action === "retry")
      notify(
        answer.length
          ? ["Submitted again as ", joined(answer.map((each) => jobLink(each.job))), "."]
          : "There was nothing to retry.",
      );
    else
      notify([
        answer.jobs.length ? `${DONE[action]} ${called}. ` : "Nothing changed. ",
        answer.notes.join(" "),
      ]);
  } catch (error) {
    if (!(error instanceof Refusal || error instanceof ServerLost)) throw error;
    notify(`Could not ${action} ${called}: ${error.message}`, true);
  }
}

/** Returns the buttons. The past has none, since what it shows may no longer be so. */
export function actionButtons(job, retriedAs) {
  if (!cursor.status.can_act) return null;
  if (cursor.at)
    return h(
      "p.actions",
      h("button", { key: "live", onclick: () => goToEnd() }, "Go to the present to change it"),
    );
  const button = (action) =>
    h(
      "button",
      {
        key: action === "resume" ? "hold" : action,
        class: action === "cancel" && "trouble",
        onclick: () => perform(action, job),
      },
      action[0].toUpperCase() + action.slice(1),
    );
  return h("p.actions", actionsFor(job, retriedAs).map(button));
}
