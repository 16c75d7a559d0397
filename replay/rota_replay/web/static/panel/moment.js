// What the panel shows when nothing is open: violations, and the jobs and facts at the cursor.

import { cursor } from "rota/shell/cursor.js";
import { currentView, numberIn } from "rota/support/address.js";
import { byId, h, patch } from "rota/support/dom.js";
import { number } from "rota/support/format.js";
import { factList, jobLink, jobsLink, pager, swatch } from "rota/support/parts.js";
import { Question } from "rota/support/question.js";
import { causeOf, olderCauses, waitingJob } from "rota/views/cluster.js";

const VIOLATIONS_SHOWN = 5;
const WAITING_SHOWN = 6;
const RUNNING_SHOWN = 24;

let violations = null;

function showViolations() {
  if (!violations) return;
  const lineOf = new Map(violations.lines.map((line) => [line.seq, line]));
  const explain = ({ rule, seq, message, related }) =>
    h(
      "div.violation",
      { key: `${seq} ${rule}` },
      h("h3.trouble", rule),
      h("p", message),
      factList(
        [...related, seq]
          .sort((one, other) => one - other)
          .map((each) => lineOf.get(each))
          .filter(Boolean),
        cursor.moment.seq,
        { sources: violations.sources },
      ),
    );
  patch(byId("violations"), [
    h(
      "header",
      h("h2", "Violations"),
      pager("violations_from", violations, VIOLATIONS_SHOWN, "violation"),
    ),
    violations.items.map(explain),
  ]);
}

const more = (page, state) =>
  page.total > page.items.length &&
  h("li", jobsLink({ state }, `${number(page.total - page.items.length)} more`));

const waiting = (page) => [
  h("h2", "Waiting at the cursor"),
  h(
    "ul.waiting",
    page.items.map((job) =>
      h("li", { key: job.job }, waitingJob(page, job), h("div.faint", causeOf(job))),
    ),
    more(page, "queued"),
    !page.total && h("li.faint", "No job is waiting."),
  ),
  olderCauses(page),
];

const running = (page) => [
  h("h2", "Running at the cursor"),
  h(
    "ul.work",
    page.items
      .filter((job) => !job.tasks)
      .map((job) => h("li", { key: job.job }, swatch(job.queue), jobLink(job.job, job.name))),
    more(page, "running"),
    !page.total && h("li.faint", "No job is running."),
  ),
];

const questions = {
  violations: new Question(byId("violations"), (page) => {
    violations = page;
    showViolations();
  }),
  waiting: new Question(byId("waiting-now"), waiting),
  running: new Question(byId("running-now"), running),
};

export function showMoment() {
  const { status, moment, seq: at } = cursor;
  if (status.violations) {
    questions.violations.ask(
      "violations",
      { offset: numberIn("violations_from"), limit: VIOLATIONS_SHOWN },
      status.violations,
    );
    showViolations();
  }
  if (currentView() === "timeline") {
    // The other views name these jobs themselves.
    questions.waiting.ask("waiting", { at, limit: WAITING_SHOWN }, moment.seq);
    questions.running.ask(
      "jobs",
      { at, state: "running", sort: "submitted", finished: 0, limit: RUNNING_SHOWN },
      moment.seq,
    );
  } else {
    questions.waiting.forget();
    questions.running.forget();
  }
  showNearby(moment);
}

let centredOn = null;

function showNearby(moment) {
  patch(byId("nearby"), factList(moment.lines, moment.seq));
  if (centredOn !== moment.seq) centreCurrent();
  centredOn = moment.seq;
}

function centreCurrent() {
  const box = byId("nearby");
  const current = box.querySelector("[aria-current]");
  if (current) box.scrollTop = current.offsetTop - (box.clientHeight - current.offsetHeight) / 2;
}

new ResizeObserver(centreCurrent).observe(byId("nearby"));
