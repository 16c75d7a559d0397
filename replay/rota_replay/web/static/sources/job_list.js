// Filters and sorts a report's jobs, as server/job_list.py does a server's. A test holds the two
// together.

import { Refusal } from "rota/sources/errors.js";

export const STATES = ["queued", "locked", "running", "succeeded", "failed", "cancelled"];

const SORT_KEYS = new Map(
  Object.entries({
    submitted: (job) => job.seen,
    name: (job) => (job.array ? job.name.split("[")[0] : job.name),
    state: (job) => (STATES.includes(job.state) ? STATES.indexOf(job.state) : STATES.length),
    user: (job) => job.user,
    queue: (job) => job.queue,
    priority: (job) => job.priority,
    started: (job) => job.started_us ?? -1,
    finished: (job) => job.finished_us ?? -1,
  }),
);

/** Returns the queue's ancestors and the queue itself. */
export const lineage = (queue) =>
  queue.split(".").map((_, depth, parts) => parts.slice(0, depth + 1).join("."));

const isBelow = (queue, ancestor) => queue === ancestor || queue.startsWith(`${ancestor}.`);

function isInState(job, state) {
  if (state === "held") return job.held && job.finished_us === null;
  return state === "preempted" ? job.preempted : job.state === state;
}

const hasWord = (job, word) =>
  job.name.toLowerCase().includes(word) ||
  [job.id, job.array, job.user].some((field) => field.toLowerCase() === word) ||
  isBelow(job.queue.toLowerCase(), word) ||
  isInState(job, word);

/** Returns the sorted jobs that the query chooses, and the counts of all states among them. */
export function chooseJobs(all, { search, state, user, queue, node, array, since, until, sort }) {
  const words = (search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  let jobs = all.filter(
    (job) =>
      (!user || job.user === user) &&
      (!queue || isBelow(job.queue, queue)) &&
      (!node || job.nodes.includes(node)) &&
      (!array || job.array === array) &&
      (since === null || job.finished_us === null || job.finished_us >= since) &&
      (until === null || job.submitted_us <= until) &&
      words.every((word) => hasWord(job, word)),
  );
  const counts = Object.create(null);
  let unlisted = 0;
  for (const job of jobs) {
    const [counted, count] = job.tasks ? [job.unlistedState, job.unlisted] : [job.state, 1];
    if (count) counts[counted] = (counts[counted] ?? 0) + count;
    unlisted += job.unlisted;
  }
  const states = state?.split(",");
  if (state) jobs = jobs.filter((job) => states.some((each) => isInState(job, each)));
  return { jobs: sorted(jobs, sort || "-submitted"), counts, unlisted };
}

function sorted(jobs, sort) {
  const [key, sign] = [SORT_KEYS.get(sort.replace(/^-/, "")), sort.startsWith("-") ? -1 : 1];
  if (!key) throw new Refusal(`sort: there is no “${sort}”`);
  const compare = (one, other) => (one < other ? -sign : one > other ? sign : 0);
  return jobs.sort(
    (one, other) =>
      compare(key(one), key(other)) ||
      one.seen - other.seen ||
      (one.index ?? -1) - (other.index ?? -1),
  );
}
