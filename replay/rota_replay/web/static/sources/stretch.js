// Unpacks a timeline as timeline.py defines it. A position is the index of one of its facts.

import { noteQueues } from "rota/support/colours.js";
import { compareNames } from "rota/support/format.js";

export const NONE = -1;

/** Returns the index of the last sorted value that is at most `limit`, or NONE. */
export function lastUpTo(values, limit) {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

export const valueAt = (steps, position) => steps?.value[lastUpTo(steps.at, position)] ?? null;
export const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

/** Returns the pieces of the allocations that a node has at the position. */
export const barsAt = (node, position) =>
  node.bars.filter(
    (bar) => bar.made <= position && (bar.released === NONE || bar.released > position),
  );

function runningTotals(differences) {
  const totals = Float64Array.from(differences);
  for (let i = 1; i < totals.length; i++) totals[i] += totals[i - 1];
  return totals;
}

const byName = (one, other) => compareNames(one.name, other.name);

/** A stretch of a log, or all of it. Its `times` leave out the steps of the clock. */
export class Stretch {
  constructor(data) {
    this.data = data;
    this.facts = data.facts;
    this.seqs = runningTotals(data.facts.seq);
    this.times = runningTotals(data.facts.at_us);
    this.last = this.seqs.length - 1;
    this.seqsRise = data.facts.seq.every((difference, position) => difference > 0 || !position);
    this.jobs = data.jobs.map(([id, name, queue, about, array]) => ({
      id,
      name,
      queue: data.queues[queue]?.name ?? "",
      about,
      array,
    }));
    for (const node of data.nodes) {
      node.marks = [];
      node.bars = node.bars.map(
        ([job, low, high, placeholder, made, started, stopping, released, resources]) => ({
          job,
          low,
          high,
          placeholder,
          made,
          started,
          stopping,
          released,
          resources,
        }),
      );
      node.top = Math.max(
        largest(node.capacity.value),
        largest(node.bars.map((bar) => bar.high)),
        1,
      );
    }
    this.nodes = data.nodes.toSorted(byName);
    this.queues = data.queues.toSorted(byName);
    noteQueues(this.queues.map((queue) => queue.name));
    this.violationsAt = Map.groupBy(data.violations, (violation) => this.positionOf(violation.seq));
    this.marks = this.#findMarks();
  }

  #findMarks() {
    const { preemptions, notable, nodes } = this.data;
    const violations = [...this.violationsAt.keys()].sort((one, other) => one - other);
    const marks = {
      violations,
      preemptions,
      notable,
      locks: [],
      unlocks: [],
      nodes: [],
      removals: [],
    };
    for (let position = 0; position <= this.last; position++) {
      const type = this.typeAt(position);
      if (type === "job.locked") marks.locks.push(position);
      else if (type === "job.unlocked") marks.unlocks.push(position);
      else if (type === "node.removed") marks.removals.push(position);
      else if (type.startsWith("node.") && type !== "node.observed") marks.nodes.push(position);
    }
    for (const kind of ["removals", "preemptions", "violations"]) {
      for (const position of marks[kind])
        nodes[this.facts.node[position]]?.marks.push({ kind, position });
    }
    return marks;
  }

  /** Returns the position of the last fact up to this seq, or NONE. */
  positionOf(seq) {
    if (this.seqsRise) return lastUpTo(this.seqs, seq);
    return this.seqs.includes(seq)
      ? this.seqs.indexOf(seq)
      : this.seqs.findLastIndex((each) => each <= seq);
  }

  typeAt(position) {
    return this.data.captions[this.facts.caption[position]][0];
  }

  /** Returns the fact's time as the scheduler's clock had it. */
  clockAt(position) {
    return this.times[position] + (valueAt(this.data.stepped_us, position) ?? 0);
  }

  positionsWhere(test) {
    const found = [];
    for (let position = 0; position <= this.last; position++)
      if (test(position)) found.push(position);
    return found;
  }

  /** Returns the fact's line, as lines.py defines it. */
  line(position) {
    const { data, facts } = this;
    const [job, other] = [this.jobs[facts.job[position]], this.jobs[facts.other[position]]];
    const [type, text] = data.captions[facts.caption[position]];
    return {
      seq: this.seqs[position],
      at_us: this.clockAt(position),
      type,
      job: job?.id ?? "",
      job_name: job?.name ?? "",
      node: data.nodes[facts.node[position]]?.name ?? "",
      allocation: facts.allocation[position],
      text,
      other: other?.id ?? "",
      other_name: other?.name ?? "",
      rest: data.caption_ends[facts.caption[position]],
      notable: data.notable[lastUpTo(data.notable, position)] === position,
      broken: (this.violationsAt.get(position) ?? []).map((violation) => violation.rule),
    };
  }
}
