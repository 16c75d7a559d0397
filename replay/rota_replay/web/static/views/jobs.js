// The list of jobs at the cursor, with its filters.

import { cursor } from "rota/shell/cursor.js";
import { STATES } from "rota/sources/job_list.js";
import { address, go, numberIn } from "rota/support/address.js";
import { byId, h, notify, patch, showValue } from "rota/support/dom.js";
import { counted, duration, number, parseIsoTime } from "rota/support/format.js";
import {
  asked,
  badge,
  jobWithId,
  joined,
  link,
  nodeLink,
  pager,
  swatch,
  table,
  taskCounts,
  timeOf,
} from "rota/support/parts.js";
import { Question } from "rota/support/question.js";
import { asTyped, parsePoint } from "rota/support/typed_points.js";

const JOBS_SHOWN = 50;
const FINISHED_SEARCHED = 10000;
const TEXT_FILTERS = ["search", "user", "queue"];
const TIME_FILTERS = ["since", "until"];

const filtering = (changes) => ({ ...changes, jobs_from: null });
const chosenStates = () => address.state?.split(",") ?? [];

function stateChip(state, counts) {
  const isChosen = chosenStates().includes(state);
  const next = isChosen
    ? chosenStates().filter((each) => each !== state)
    : [...chosenStates(), state];
  const count = STATES.includes(state) && [" ", h("small", number(counts[state] ?? 0))];
  return h(
    "button.chip",
    {
      key: state,
      "aria-pressed": `${isChosen}`,
      onclick: () => go(filtering({ state: next.join(",") })),
    },
    state,
    count,
  );
}

const removableChip = (name, words) =>
  address[name] &&
  h(
    "button.chip",
    { key: name, "aria-pressed": "true", onclick: () => go(filtering({ [name]: null })) },
    `${words} ${address[name]} ×`,
  );

function sortable(title, key, startsDescending = false) {
  const sort = address.sort ?? "-submitted";
  const arrow = sort === key ? " ↑" : sort === `-${key}` ? " ↓" : "";
  const descends = arrow ? sort === key : startsDescending;
  return link(
    filtering({ sort: descends ? `-${key}` : key }),
    { title: `Sort by ${key}` },
    title,
    arrow,
  );
}

function details(job) {
  if (job.tasks) return taskCounts(job.tasks);
  if (job.state === "queued") return job.reason || job.wait_cause;
  const nodes = [...new Set(job.nodes)];
  const where = nodes.length > 2 ? counted(nodes.length, "node") : joined(nodes.map(nodeLink));
  const exit =
    job.exit_code && !job.reason.includes("exit code") ? `exit code ${job.exit_code}` : "";
  return joined([nodes.length && where, exit, job.reason || job.wait_cause].filter(Boolean), " · ");
}

const timeIfAny = (text) => text && timeOf(parseIsoTime(text));
const ranFor = ({ started, finished }) =>
  started &&
  duration((finished ? parseIsoTime(finished) : cursor.moment.at_us) - parseIsoTime(started));

function list(page) {
  const preempted = new Set(page.preempted);
  const state = (job) => [
    badge(job.held && job.state === "queued" ? "held" : job.state),
    preempted.has(job.job) && [" ", h("small.caution", { title: "It has been preempted" }, "▼")],
  ];
  const columns = [
    [sortable("Job", "name"), jobWithId],
    [sortable("State", "state"), state, "whole"],
    [
      sortable("User", "user"),
      (job) => job.user && link(filtering({ user: job.user }), { class: "plain" }, job.user),
      "optional",
    ],
    [
      sortable("Queue", "queue"),
      (job) => [
        swatch(job.queue),
        link(filtering({ queue: job.queue }), { class: "plain" }, job.queue),
      ],
      "optional",
    ],
    [sortable("Priority", "priority", true), (job) => `${job.priority}`, "figure rare"],
    ["Asks for", asked, "rare"],
    [sortable("Submitted", "submitted", true), (job) => timeIfAny(job.submitted), "whole optional"],
    [sortable("Started", "started", true), (job) => timeIfAny(job.started), "whole rare"],
    [sortable("Finished", "finished", true), (job) => timeIfAny(job.finished), "whole rare"],
    ["Ran", ranFor, "figure optional"],
    ["Details", details],
  ];
  if (!page.items.some((job) => job.user)) columns.splice(2, 1);
  const finished = numberIn("finished") || FINISHED_SEARCHED;
  patch(byId("job-states"), [
    [...STATES, "held", "preempted"].map((each) => stateChip(each, page.counts)),
    removableChip("array", "tasks of"),
    removableChip("on", "on"),
    pager("jobs_from", page, JOBS_SHOWN, "row"),
  ]);
  return [
    page.older_finished &&
      h(
        "p.faint",
        `Of the finished jobs, these are among the last ${number(finished)}. `,
        link({ finished: finished * 10 }, {}, "Look further back"),
        ".",
      ),
    page.unlisted_tasks > 0 &&
      h(
        "p.faint",
        `${counted(page.unlisted_tasks, "task")} of large arrays are counted but not listed.`,
      ),
    page.total
      ? table(columns, page.items, (job) => ({ key: job.job, "data-job": job.job }))
      : h("p.empty", "No job matches at this moment."),
  ];
}

const question = new Question(byId("job-list"), (page) => {
  patch(byId("job-list"), list(page));
  markOpenJob();
});

function markOpenJob() {
  for (const row of byId("job-list").querySelectorAll("tbody tr"))
    row.classList.toggle("open", row.dataset.job === address.job);
}

export function showJobs() {
  const { search, state, user, queue, on: node, array, since, until, sort, finished } = address;
  const filters = { search, state, user, queue, node, array, since, until, sort, finished };
  for (const name of TEXT_FILTERS) showValue(byId(`filter-${name}`), address[name]);
  for (const name of TIME_FILTERS) showValue(byId(`filter-${name}`), asTyped(address[name]));
  const { seq: at, moment, status } = cursor;
  question.ask("jobs", { at, ...filters, offset: numberIn("jobs_from"), limit: JOBS_SHOWN }, [
    moment.seq,
    moment.at_us,
    status.notable,
  ]);
  markOpenJob();
}

for (const name of TEXT_FILTERS) {
  byId(`filter-${name}`).oninput = ({ target }) =>
    go(filtering({ [name]: target.value.trim() }), "typing");
}
for (const name of TIME_FILTERS) {
  byId(`filter-${name}`).onchange = ({ target }) => {
    try {
      go(filtering({ [name]: target.value.trim() && parsePoint(target.value, cursor.status) }));
    } catch (error) {
      notify(error.message, true);
    }
  };
}
