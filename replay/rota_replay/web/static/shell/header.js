// The header: what is shown, the choice of view, the checker's verdict, and the state of the link.

import { cursor, stepToMark } from "rota/shell/cursor.js";
import { closing, currentView, go } from "rota/support/address.js";
import { byId, h, patch } from "rota/support/dom.js";
import { counted, zonedTime } from "rota/support/format.js";
import { link } from "rota/support/parts.js";

const VIEWS = { cluster: "Cluster", jobs: "Jobs", timeline: "Timeline" };
const narrow = matchMedia("(max-width: 860px)");

/** On a narrow screen, the panel takes the view's place, so choosing a view closes it. */
export const choosing = (view) => ({ view, ...(narrow.matches ? closing() : {}) });

export function showHeader(status) {
  document.title = `${status.name} · Rota`;
  byId("title").textContent = status.name;
  byId("title").title = [
    counted(status.last.seq, "fact"),
    status.jobs && counted(status.jobs, "job"),
  ]
    .filter(Boolean)
    .join(", ");
  patch(
    byId("views"),
    Object.entries(VIEWS).map(([view, label]) =>
      link(choosing(view), { key: view, "aria-current": view === currentView() && "page" }, label),
    ),
  );
  showVerdict(status);
  if (status.lost) showTrouble("Lost the cluster", status.lost);
  else {
    showLink(
      status.live && (status.lost === null ? "Connecting" : cursor.at ? "In the past" : "Live"),
    );
    patch(
      byId("banner"),
      status.check_problem ? `The log cannot be checked to its end: ${status.check_problem}` : [],
    );
  }
}

export const showLoss = (error) => showTrouble("Lost the server", error.message);

function showTrouble(title, why) {
  const last = cursor.status?.last;
  showLink(title);
  patch(byId("banner"), [
    h("strong", `${title}: `),
    `${why}. `,
    last && `The last fact is from ${zonedTime(last.at_us)}. `,
    "The page will go on by itself when that changes.",
  ]);
}

function showLink(state) {
  byId("link").hidden = !state;
  byId("link").textContent = byId("link").dataset.state = state || "";
}

function showVerdict({ violations, checked, last, check_problem }) {
  const verdict = byId("verdict");
  const isBehind = check_problem || checked < 0.99 * last.seq - 1000 || !checked;
  if (violations) verdict.textContent = counted(violations, "violation");
  else
    verdict.textContent = isBehind
      ? `${Math.floor((100 * checked) / last.seq)}% checked`
      : "No rule broken";
  verdict.dataset.state = violations ? "broken" : isBehind ? "checking" : "clean";
  verdict.disabled = !violations;
}

byId("verdict").onclick = () => {
  go(closing());
  stepToMark("next", "violation", 0);
};
