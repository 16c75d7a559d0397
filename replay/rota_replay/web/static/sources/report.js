// Answers the server's routes from the data in a report. All that takes judgement was worked out
// in Python, so this only looks values up at a position.

import { Refusal, Unknown } from "rota/sources/errors.js";
import { chooseJobs, lineage } from "rota/sources/job_list.js";
import { Lives } from "rota/sources/lives.js";
import { barsAt, lastUpTo, NONE, Stretch, valueAt } from "rota/sources/stretch.js";
import { amountIn, parseIsoTime } from "rota/support/format.js";

const NEARBY_FACTS = 12;
const GONE = [null, "removed", "abandoned"];

/** Returns the function that answers a question about the packed report. */
export async function openReport(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const report = new Report(new Stretch(await new Response(stream).json()));
  return async (route, parameters = {}) => {
    await new Promise(setTimeout); // Lets a drag overtake the questions that it has outdated.
    return report[route](report.point(parameters.at), parameters);
  };
}

const sum = (values) => values.reduce((total, value) => total + value, 0);

function sumAmounts(all) {
  const totals = Object.create(null);
  for (const [name, value] of all.flatMap(Object.entries))
    totals[name] = amountIn(totals, name) + value;
  return totals;
}

function paged(items, { offset = 0, limit = 100 }, view = (item) => item) {
  return { total: items.length, offset, items: items.slice(offset, offset + limit).map(view) };
}

/** Each method but `point` answers the route of its name. */
class Report {
  constructor(stretch) {
    this.stretch = stretch;
    this.lives = new Lives(stretch);
  }

  /** Returns the position, seq and time that `at` names. It is a seq, a full time, or nothing. */
  point(at) {
    const { stretch } = this;
    let [position, time] = [stretch.last, null];
    if (/^\d+$/.test(at ?? "")) position = stretch.positionOf(+at);
    else if (at) {
      time = parseIsoTime(at);
      if (Number.isNaN(time)) throw new Refusal(`“${at}” is no point in the log`);
      while (position >= 0 && stretch.clockAt(position) > time) position--;
    }
    const factTime = stretch.clockAt(Math.max(position, 0));
    return { position, seq: stretch.seqs[position] ?? 0, factTime, time: time ?? factTime };
  }

  #mark = (position) => ({
    seq: this.stretch.seqs[position],
    at_us: this.stretch.clockAt(position),
  });
  #lines = (positions) => positions.map((position) => this.stretch.line(position));

  status() {
    const { data, last } = this.stretch;
    return {
      name: data.title,
      first: this.#mark(0),
      last: this.#mark(last),
      now_us: this.stretch.clockAt(last),
      checked: this.stretch.seqs[last],
      violations: data.violations.length,
      notable: data.notable.length,
      jobs: data.job_count,
    };
  }

  moment({ position, seq, factTime, time }) {
    const { stretch } = this;
    const nodes = this.#nodesAt(position);
    const work = nodes.map((node) => this.#work(node, position)).flat();
    const states = Map.groupBy(nodes, (node) => valueAt(node.state, position));
    const joined = nodes.filter(
      (node) => !["requested", "booting"].includes(valueAt(node.state, position)),
    );
    const near = Array.from(
      { length: 2 * NEARBY_FACTS + 1 },
      (_, step) => position - NEARBY_FACTS + step,
    );
    const topQueues = stretch.queues.filter((queue) => !queue.name.includes("."));
    return {
      seq,
      fact_us: factTime,
      at_us: time,
      running: new Set(work.map((each) => each.job)).size,
      queued: sum(topQueues.map((queue) => valueAt(queue.waiting, position) ?? 0)),
      nodes: Object.fromEntries([...states].map(([state, found]) => [state, found.length])),
      capacity: sumAmounts(
        joined.map((node) => stretch.data.amounts[valueAt(node.resources, position)]),
      ),
      allocated: sumAmounts(work.map((each) => each.resources)),
      lines: this.#lines(near.filter((each) => each >= 0 && each <= stretch.last)),
    };
  }

  #nodesAt(position) {
    return this.stretch.nodes.filter((node) => !GONE.includes(valueAt(node.state, position)));
  }

  #work(node, position) {
    const { jobs, data } = this.stretch;
    const hasHappened = (when) => when !== NONE && when <= position;
    return barsAt(node, position)
      .filter((bar) => bar.resources !== NONE)
      .map((bar) => ({
        job: jobs[bar.job]?.id ?? "",
        name: jobs[bar.job]?.name ?? "",
        queue: jobs[bar.job]?.queue ?? "",
        resources: data.amounts[bar.resources],
        started: hasHappened(bar.started),
        stopping: hasHappened(bar.stopping),
      }));
  }

  #viewNode(node, position) {
    return {
      node: node.name,
      state: valueAt(node.state, position),
      capacity: this.stretch.data.amounts[valueAt(node.resources, position)],
      allocated: sumAmounts(this.#work(node, position).map((each) => each.resources)),
      reason: valueAt(node.reason, position) ?? "",
    };
  }

  nodes({ position }, query) {
    const search = (query.search ?? "").toLowerCase();
    const stateOf = (node) => valueAt(node.state, position);
    const nodes = this.#nodesAt(position)
      .filter((node) => node.name.toLowerCase().includes(search) || stateOf(node) === search)
      .sort((one, other) => (stateOf(one) === "up") - (stateOf(other) === "up"));
    const work = paged(nodes, query, (node) => this.#work(node, position)).items;
    return { ...paged(nodes, query, (node) => this.#viewNode(node, position)), work };
  }

  node({ position }, query) {
    const { facts, data } = this.stretch;
    const index = data.nodes.findIndex((node) => node.name === query.node);
    const node = this.#nodesAt(position).find((each) => each.name === query.node);
    const own = this.stretch.positionsWhere(
      (each) => index !== NONE && facts.node[each] === index && facts.job[each] === NONE,
    );
    return {
      node: node ? this.#viewNode(node, position) : null,
      work: node ? this.#work(node, position) : [],
      lines: this.#lines(own.slice(-200)),
    };
  }

  queues({ position }, query) {
    const running = new Map();
    const work = this.stretch.nodes.flatMap((node) => this.#work(node, position));
    for (const queue of new Map(work.map((each) => [each.job, each.queue])).values()) {
      for (const name of lineage(queue)) running.set(name, (running.get(name) ?? 0) + 1);
    }
    const amountsAt = (series) =>
      Object.fromEntries(
        Object.entries(series)
          .map(([name, steps]) => [name, valueAt(steps, position)])
          .filter(([, value]) => value !== null),
      );
    const views = this.stretch.queues.map((queue) => ({
      queue: queue.name,
      state: valueAt(queue.state, position),
      guaranteed: amountsAt(queue.guaranteed),
      max: amountsAt(queue.max),
      allocated: amountsAt(queue.used),
      running: running.get(queue.name) ?? 0,
      queued: valueAt(queue.waiting, position) ?? 0,
    }));
    return paged(
      views.filter((view) => view.state === "open" || view.running || view.queued),
      query,
    );
  }

  waiting(point, query) {
    const jobs = this.lives.waitingAt(point.position);
    const counts = paged(jobs, query, (job) => (job.tasks ? job.pending + job.unlisted : 1)).items;
    return {
      ...paged(jobs, query, (job) => this.lives.view(job)),
      counts,
      causes_seq: this.lives.olderSample(point),
    };
  }

  jobs({ position }, query) {
    const [since, until] = [query.since, query.until].map((at) =>
      at ? this.point(at).time : null,
    );
    const { jobs, counts, unlisted } = chooseJobs(this.lives.allAt(position), {
      ...query,
      since,
      until,
    });
    const preempted = paged(jobs, query)
      .items.filter((job) => job.preempted)
      .map((job) => job.id);
    return {
      ...paged(jobs, query, (job) => this.lives.view(job)),
      counts,
      preempted,
      unlisted_tasks: unlisted,
    };
  }

  #job({ position, seq }, ref) {
    const jobs = this.lives.allAt(position);
    const job = jobs.find((each) => each.id === ref) ?? jobs.findLast((each) => each.name === ref);
    if (!job) throw new Unknown(`there is no job “${ref}” as of seq ${seq}`);
    return job;
  }

  job(point, query) {
    const job = this.#job(point, query.job);
    return { job: this.lives.view(job), attempts: this.lives.attempts(job, point) };
  }

  why(point, query) {
    return this.lives.explain(this.#job(point, query.job), point);
  }

  causes(point, query) {
    return this.why(point, query);
  }

  history(point, query) {
    const { facts, jobs } = this.stretch;
    const known = jobs.findIndex((job) => job.id === query.job);
    const row = known === NONE ? this.#job(point, query.job).row : known;
    let own = this.stretch.positionsWhere(
      (each) => facts.job[each] === row || facts.other[each] === row,
    );
    if (!own.length)
      own = this.stretch.positionsWhere((each) => facts.job[each] === jobs[row].array);
    const page = paged(own, query);
    return { ...page, lines: this.#lines(page.items) };
  }

  violations(point, query) {
    const page = paged(this.stretch.data.violations, query);
    const seqs = new Set(page.items.flatMap((violation) => [...violation.related, violation.seq]));
    return {
      ...page,
      sources: this.stretch.data.sources,
      lines: this.#lines([...seqs].map((seq) => Math.max(this.stretch.positionOf(seq), 0))),
    };
  }

  timeline() {
    return this.stretch;
  }

  marks() {
    const { notable, violations } = this.stretch.marks;
    return { notable: notable.map(this.#mark), violations: violations.map(this.#mark) };
  }

  "next-mark"({ position }, { direction = "next", kind = "any" }) {
    const { notable, violations } = this.stretch.marks;
    const forward = direction === "next";
    const found = (kind === "any" ? [notable, violations] : [violations])
      .map(
        (marks) => marks[forward ? lastUpTo(marks, position) + 1 : lastUpTo(marks, position - 1)],
      )
      .filter((each) => each !== undefined);
    return {
      seq: found.length ? this.stretch.seqs[(forward ? Math.min : Math.max)(...found)] : null,
    };
  }
}
