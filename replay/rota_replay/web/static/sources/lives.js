// Looks up how a report's jobs stood at a position, in the lives and causes that report.py kept.

import { lastUpTo, NONE, valueAt } from "rota/sources/stretch.js";
import { isoTime, SECOND } from "rota/support/format.js";

const UNFINISHED = ["queued", "locked", "running"];
const TASK_STATES = [...UNFINISHED, "succeeded", "failed", "cancelled"];

const timeText = (time) => (time === null ? null : isoTime(time));

const unpackChange = ([
  position,
  state,
  priority,
  held,
  attempt,
  nodes,
  reason,
  exit_code,
  started_us,
  finished_us,
]) => ({
  position,
  state,
  priority,
  held,
  attempt,
  nodes,
  reason,
  exit_code,
  started_us,
  finished_us,
});

export class Lives {
  #position = null;
  #jobs = [];

  constructor(stretch) {
    const { data, facts, jobs } = (this.stretch = stretch);
    const firstPreemption = new Map(
      data.preemptions.toReversed().map((position) => [facts.job[position], position]),
    );
    this.byRow = new Map();
    for (const [
      row,
      user,
      resources,
      count,
      index,
      size,
      seen,
      submitted_us,
      changes,
      waits,
    ] of data.lives) {
      const { id, name, queue, array } = jobs[row];
      const life = { row, id, name, queue, user, count, index, size, seen, submitted_us, waits };
      life.array = jobs[array]?.id ?? "";
      life.parent = this.byRow.get(array);
      life.resources = data.amounts[resources];
      life.changes = changes.map(unpackChange);
      life.firstPreemption = firstPreemption.get(row) ?? Infinity;
      this.byRow.set(row, life);
    }
  }

  /** Returns every job that had been submitted by the position, as it then stood. */
  allAt(position) {
    if (position === this.#position) return this.#jobs;
    const [jobs, arrays] = [[], new Map()];
    for (const life of this.byRow.values()) {
      const change = life.changes.findLast((each) => each.position <= position);
      if (!change) continue;
      const job = standing(life, change, position);
      const array = arrays.get(life.parent);
      if (array) countTask(array, job, change === life.changes[0]);
      if (life.size !== null) {
        arrays.set(life, Object.assign(job, { unlisted: life.size, pending: 0 }));
        job.tasks = Object.fromEntries(TASK_STATES.map((state) => [state, 0]));
      }
      jobs.push(job);
    }
    for (const array of arrays.values()) countUnlisted(array);
    [this.#position, this.#jobs] = [position, jobs];
    return jobs;
  }

  /** Returns the jobs that wait, in the default order. An array stands for its pending tasks. */
  waitingAt(position) {
    return this.allAt(position)
      .filter((job) => isWaiting(job) && !job.implied)
      .sort(
        (one, other) =>
          other.priority - one.priority ||
          one.seen - other.seen ||
          (one.index ?? Infinity) - (other.index ?? Infinity),
      );
  }

  /** Returns the fields of the job's view that a report has. */
  view(job) {
    const { life } = job;
    const [wait_kind, wait_cause] = (isWaiting(job) && this.#causeAt(life, this.#position)) || [
      "",
      "",
    ];
    return {
      job: job.id,
      name: job.name,
      state: job.state,
      user: job.user,
      queue: job.queue,
      priority: job.priority,
      resources: life.resources,
      count: life.count,
      array: job.array || null,
      index: job.index,
      tasks: job.tasks,
      held: job.held,
      attempt: job.attempt,
      nodes: job.nodes,
      exit_code: job.exit_code,
      reason: job.reason,
      submitted: isoTime(job.submitted_us),
      started: timeText(job.started_us),
      finished: timeText(job.finished_us),
      seen: job.seen,
      wait_kind,
      wait_cause,
    };
  }

  #causeAt(life, position) {
    const { groups, texts } = this.stretch.data.causes;
    const isImplied = life.parent && !(life.changes[1]?.position <= position);
    const [, group] =
      (isImplied ? life.parent : life).waits.findLast(([at]) => at <= position) ?? [];
    return texts[valueAt(groups[group], position)];
  }

  /** Returns the seq at which causes were last sampled, unless that was at this very point. */
  olderSample({ position }) {
    const { data, seqs } = this.stretch;
    const sample = data.causes.samples[lastUpTo(data.causes.samples, position)] ?? NONE;
    return sample === position ? null : (seqs[sample] ?? 0);
  }

  attempts({ life, tasks }, { position, time }) {
    const changes = tasks
      ? []
      : life.changes.filter((each) => each.attempt && each.position <= position);
    return [...Map.groupBy(changes, (each) => each.attempt)].map(([attempt, own]) => {
      const over = own.find((each) => each.state !== "locked" && each.state !== "running");
      const started = own.find((each) => each.started_us !== null)?.started_us ?? null;
      const ended = over ? this.stretch.clockAt(over.position) : null;
      const use = { ran_us: started === null ? null : (ended ?? time) - started };
      const end = over ? this.#endOf(life, over) : "";
      return {
        attempt,
        nodes: own.at(-1).nodes,
        started: timeText(started),
        ended: timeText(ended),
        end,
        use,
      };
    });
  }

  #endOf(life, change) {
    const { stretch } = this;
    for (let position = change.position; position > life.changes[0].position; position--) {
      const isOwn = stretch.facts.job[position] === life.row;
      if (isOwn && stretch.typeAt(position) === "allocation.released")
        return stretch.line(position).text;
    }
    return change.state;
  }

  /** Returns the parts of `rota why` that a report has: the main cause, and where the wait went. */
  explain(job, point) {
    const { data, times } = this.stretch;
    const { life } = job;
    const until = life.changes.find(
      (each) => life.size !== null && each.started_us !== null,
    )?.position;
    const end = Math.min(until ?? point.position, point.position);
    const endTime = times[end] + (end === point.position ? point.time - point.factTime : 0);
    const [samples, spent] = [data.causes.samples, new Map()];
    for (let i = Math.max(lastUpTo(samples, life.changes[0].position), 0); samples[i] <= end; i++) {
      const cause = samples[i] !== until && this.#causeAt(life, samples[i]);
      const length = (samples[i + 1] <= end ? times[samples[i + 1]] : endTime) - times[samples[i]];
      const hadEnded = life.changes.some(
        (each) => each.position <= samples[i] && !UNFINISHED.includes(each.state),
      );
      if (hadEnded) break;
      if (cause && length > 0) spent.set(cause, (spent.get(cause) ?? 0) + length / SECOND);
    }
    const parts = [...spent].map(([[kind, text], seconds]) => ({ kind, text, seconds }));
    const { wait_kind: kind, wait_cause: text } = this.view(job);
    const older = kind ? this.olderSample(point) : null;
    return {
      job: job.id,
      state: job.state,
      causes: kind ? [{ kind, text }] : [],
      wait: {
        seconds: parts.reduce((total, part) => total + part.seconds, 0),
        parts: parts.sort((one, other) => other.seconds - one.seconds),
      },
      setbacks: [],
      notes: older === null ? [] : [`the cause is as of seq ${older}`],
    };
  }
}

function standing(life, change, position) {
  const { row, id, name, queue, user, array, index, seen, submitted_us } = life;
  const { state, priority, held, attempt, nodes, reason, exit_code, started_us, finished_us } =
    change;
  return {
    life,
    row,
    id,
    name,
    queue,
    user,
    array,
    index,
    seen,
    submitted_us,
    state,
    priority,
    held,
    attempt,
    nodes,
    reason,
    exit_code,
    started_us,
    finished_us,
    preempted: life.firstPreemption <= position,
    tasks: null,
    implied: false,
    unlisted: 0,
  };
}

function countTask(array, task, isImplied) {
  array.tasks[task.state] = (array.tasks[task.state] ?? 0) + 1;
  array.unlisted--;
  if (!isImplied) return;
  array.pending++;
  Object.assign(task, {
    implied: true,
    priority: array.priority,
    held: array.held,
    reason: array.reason,
  });
}

/** Counts the tasks that the report has no rows for, which fare as the last that it has. */
function countUnlisted(array) {
  array.unlistedState = array.pending || !array.tasks.cancelled ? "queued" : "cancelled";
  array.tasks[array.unlistedState] += array.unlisted;
}

function isWaiting(job) {
  if (!UNFINISHED.includes(job.state)) return false;
  return job.tasks ? job.pending > 0 : job.started_us === null;
}
