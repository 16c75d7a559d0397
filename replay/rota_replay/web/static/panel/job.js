// A job's page: how it stands at the cursor, why it waits, its attempts, its output and its facts.

import { actionButtons } from "rota/panel/actions.js";
import { closeOutput, showOutput } from "rota/panel/output.js";
import { whereTimeWent, whyItWaits } from "rota/panel/why.js";
import { cursor } from "rota/shell/cursor.js";
import { Unknown } from "rota/sources/source.js";
import { address, numberIn } from "rota/support/address.js";
import { byId, h, patch } from "rota/support/dom.js";
import { amount, counted, duration, number, parseIsoTime, zonedTime } from "rota/support/format.js";
import {
  asked,
  badge,
  factList,
  jobLink,
  jobsLink,
  joined,
  nodeLink,
  pager,
  swatch,
  table,
  taskCounts,
  timeOf,
} from "rota/support/parts.js";
import { Question } from "rota/support/question.js";

const FACTS_SHOWN = 100;
const MOST_NODES_NAMED = 8;

let details = null;
let history = null;

function nodeLinks(nodes) {
  const all = [...new Set(nodes)];
  const rest = all.length - MOST_NODES_NAMED;
  return [
    joined(all.slice(0, MOST_NODES_NAMED).map(nodeLink)),
    rest > 0 && ` and ${number(rest)} more`,
  ];
}

/** Says in a line how the job stands. A task's times count from its array's submission. */
function summary({ job, attempts }) {
  const [submitted, now] = [parseIsoTime(job.submitted), cursor.moment.at_us];
  const firstStart =
    attempts[0]?.attempt === 1
      ? attempts.find((each) => each.started)?.started
      : job.tasks && job.started;
  const since = (time) => duration(parseIsoTime(time) - submitted);
  const state = job.finished
    ? `Ended after ${since(job.finished)}`
    : job.started
      ? `Running for ${duration(now - parseIsoTime(job.started))}`
      : `Submitted ${duration(now - submitted)} ago`;
  const start = firstStart
    ? `first started after ${since(firstStart)}`
    : job.finished && !job.attempt && "never started";
  const tries = job.attempt > 1 && counted(job.attempt, "attempt");
  return `${[state, start, tries].filter(Boolean).join(", ")}.`;
}

function head({ job, retried_as }) {
  return [
    h(
      "header.subject",
      h("h2.name", job.name || job.job),
      job.name && h("small", job.job),
      badge(job.state),
      job.held && !job.finished && badge("held"),
    ),
    h("p", summary(details)),
    job.finished &&
      job.reason &&
      h("p", { class: job.state === "failed" && "trouble" }, job.reason),
    actionButtons(job, retried_as),
  ];
}

const quoted = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

function fields({ job, spec = {}, line, retried_as, use = {} }) {
  const command = Array.isArray(spec.command) ? spec.command.map(quoted).join(" ") : spec.command;
  const used = [
    use.cores_used && `${number(use.cores_used)} cores`,
    use.peak_memory_bytes && `memory ${amount("_bytes", use.peak_memory_bytes)} at most`,
  ];
  const rows = [
    ["Array", job.array && jobLink(job.array, job.name.replace(/\[\d+\]$/, ""))],
    ["Tasks", job.tasks && jobsLink({ array: job.job }, taskCounts(job.tasks))],
    ["User", job.user && jobsLink({ user: job.user }, job.user)],
    [
      "Queue",
      [
        swatch(job.queue),
        jobsLink({ queue: job.queue }, job.queue),
        `, at priority ${job.priority}`,
      ],
    ],
    ["Asks for", [asked(job), spec.time_limit_us && `, for up to ${duration(spec.time_limit_us)}`]],
    ["Used", used.filter(Boolean).join(", ")],
    ["Submitted", zonedTime(parseIsoTime(job.submitted))],
    ["Command", command && h("code", command)],
    ["Line", line && h("code", line)],
    ["Folder", spec.cwd && h("code", spec.cwd)],
    ["Image", spec.image],
    ["Retries", spec.retries && `${spec.retries}`],
    ["Retry of", spec.retry_of && jobLink(spec.retry_of)],
    ["Retried as", !cursor.at && retried_as && jobLink(retried_as)],
  ];
  return h(
    "dl",
    rows.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

function attemptsTable({ attempts }) {
  const end = ({ end, exit_code }) =>
    end === "exited" && exit_code !== null ? `exited with code ${exit_code}` : end;
  const columns = [
    ["#", (each) => `${each.attempt}`],
    ["On", (each) => nodeLinks(each.nodes)],
    ["Started", (each) => each.started && timeOf(parseIsoTime(each.started)), "whole"],
    ["Ran", (each) => each.use.ran_us !== null && duration(each.use.ran_us), "figure"],
    ["End", end],
  ];
  return (
    attempts.length > 0 && [
      h("h3", "Attempts"),
      table(columns, attempts, (each) => ({ key: each.attempt })),
    ]
  );
}

function showDetails() {
  if (details) patch(byId("job-head"), head(details));
  patch(byId("job-details"), details ? [fields(details), attemptsTable(details)] : []);
  showOutput(details?.job);
  showHistory();
}

/** Shows the job's whole life, of which what lies after the cursor is pale. */
function showHistory() {
  if (!history) return;
  const job = details?.job;
  let { lines } = history;
  if (job?.array && lines[0]?.job === job.job && lines[0].type === "job.submitted") {
    const submission = {
      ...lines[0],
      seq: job.seen,
      at_us: parseIsoTime(job.submitted),
      text: "was submitted with its array",
      broken: [],
    };
    lines = [
      submission,
      { ...lines[0], text: "became a job of its own, to be placed" },
      ...lines.slice(1),
    ];
  }
  const since = job ? parseIsoTime(job.submitted) : null;
  patch(byId("job-facts"), [
    h("header", h("h3", "Its facts"), pager("facts_from", history, FACTS_SHOWN, "fact")),
    factList(lines, cursor.moment.seq, { ownJob: job?.job ?? address.job, since }),
  ]);
}

function keepDetails(answer) {
  details = answer;
  showDetails();
}

function showAbsence(error, { job }) {
  keepDetails(null);
  const why =
    cursor.at && error instanceof Unknown
      ? "No such job had been submitted by this moment."
      : error.message;
  return [h("header.subject", h("h2.name", job)), h("p.faint", why)];
}

function keepHistory(answer) {
  history = answer;
  showHistory();
}

const showTrouble = (error) => [details && h("p.trouble", error.message)];

const questions = {
  details: new Question(byId("job-head"), keepDetails, { refused: showAbsence }),
  causes: new Question(byId("job-why"), whyItWaits, { refused: () => [] }),
  // This reads the job's whole life, which on a large cluster takes much longer than its causes.
  why: new Question(byId("job-time"), whereTimeWent, { abandons: true, refused: showTrouble }),
  history: new Question(byId("job-facts"), keepHistory, { abandons: true, refused: () => [] }),
};

export function showJob() {
  const [{ at, status }, { job }] = [cursor, address];
  const hasEnded = details?.job.finished && !at;
  const version = hasEnded ? "ended" : cursor.version;
  questions.details.ask("job", { at, job }, cursor.version);
  questions.causes.ask("causes", { at, job }, version);
  questions.why.ask("why", { at, job }, version);
  questions.history.ask("history", { job, offset: numberIn("facts_from"), limit: FACTS_SHOWN }, [
    hasEnded || status.last.seq,
    status.violations,
  ]);
  showDetails();
}

export function closeJob() {
  details = history = null;
  for (const question of Object.values(questions)) question.forget();
  patch(byId("job-details"), []);
  closeOutput();
}
