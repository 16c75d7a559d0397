// Unpacks the log as timeline.py packed it, and holds what the reader has chosen to look at.
// A position is the index of a fact. A place is where that fact lies on the axis.

const NONE = -1;
const SECOND = 1e6;
const byId = (id) => document.getElementById(id);

async function unpack() {
  const text = atob(byId("data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function runningTotals(differences) {
  const totals = Float64Array.from(differences);
  for (let i = 1; i < totals.length; i++) totals[i] += totals[i - 1];
  return totals;
}

/** Returns the index of the last sorted value that is at most `limit`, or NONE. */
function lastUpTo(values, limit) {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const valueAt = (steps, position) => steps?.value[lastUpTo(steps.at, position)] ?? null;
const byName = (one, other) => collator.compare(one.name, other.name);
const collator = new Intl.Collator("en", { numeric: true });

const log = await unpack();
const facts = log.facts;
const seqs = runningTotals(facts.seq);
const times = runningTotals(facts.at_us);
const last = seqs.length - 1;
const seqsRise = facts.seq.every((difference, position) => difference > 0 || !position);
const ordinals = seqsRise ? seqs : seqs.map((_, position) => position + 1);
const positionOf = (seq) => Math.max(seqsRise ? lastUpTo(seqs, seq) : seqs.indexOf(seq), 0);
const typeAt = (position) => log.captions[facts.caption[position]][0];
const captionAt = (position) => log.captions[facts.caption[position]][1];
const captionEndAt = (position) => log.caption_ends[facts.caption[position]];
const isPreemption = (position) => log.preemptions[lastUpTo(log.preemptions, position)] === position;

const jobs = log.jobs.map(([id, name, queue, about, array]) => ({ id, name, queue, about, array }));
const jobName = (job) => jobs[job].name || jobs[job].id;

log.nodes.forEach((node, index) => {
  node.index = index;
  node.marks = [];
  node.bars = node.bars.map(([job, low, high, placeholder, made, started, stopping, released]) =>
    ({ job, low, high, placeholder, made, started, stopping, released }));
  node.top = Math.max(largest(node.capacity.value), largest(node.bars.map((bar) => bar.high)), 1);
});
const nodes = [...log.nodes].sort(byName);
const queues = [...log.queues].sort(byName);

const marks = {
  violations: log.violations.map((violation) => positionOf(violation.seq)),
  preemptions: log.preemptions,
  locks: [],
  unlocks: [],
  nodes: [],
  removals: [],
};
for (let position = 0; position <= last; position++) {
  const type = typeAt(position);
  if (type === "job.locked") marks.locks.push(position);
  else if (type === "job.unlocked") marks.unlocks.push(position);
  else if (type === "node.removed") marks.removals.push(position);
  else if (type.startsWith("node.") && type !== "node.observed") marks.nodes.push(position);
}
for (const kind of ["removals", "preemptions", "violations"]) {
  for (const position of marks[kind]) log.nodes[facts.node[position]]?.marks.push({ kind, position });
}
const violationsAt = Map.groupBy(log.violations, (violation) => positionOf(violation.seq));

const view = {
  places: times,
  from: 0,
  to: 1,
  cursor: last,
  resource: "",
  /** These jobs are drawn in full colour and the rest are dimmed. With null, none is dimmed. */
  highlighted: null,
};
const byTime = () => view.places === times;

/** Returns both ends of the axis. It runs a little past the last fact, to show what still runs. */
function extent() {
  const span = view.places[last] - view.places[0] || 1;
  return [view.places[0], view.places[0] + span * (1 + Math.max(0.02, 1 / (last + 1)))];
}

function describeAmount(resource, amount) {
  const round = (value) => (+value.toFixed(2)).toLocaleString("en");
  if (resource.endsWith("_milli")) return `${round(amount / 1000)} ${shortName(resource)}`;
  if (!resource.endsWith("_bytes")) return `${round(amount)} ${resource}`;
  const power = Math.min(Math.floor(Math.log2(Math.max(amount, 1)) / 10), 4);
  return `${round(amount / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const shortName = (resource) => resource.replace(/_(milli|bytes)$/, "");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const isoTime = (time) => new Date(time / 1000).toJSON()?.replace("T", " ").slice(0, -1) ?? "";

function describeDuration(duration) {
  const seconds = duration / SECOND;
  if (seconds < 60) return `${+seconds.toFixed(seconds < 10 ? 3 : 1)}s`;
  const [large, small, size] =
    seconds < 3600 ? ["m", "s", 1] : seconds < 86400 ? ["h", "m", 60] : ["d", "h", 3600];
  const total = Math.floor(seconds / size);
  const base = large === "d" ? 24 : 60;
  return `${Math.floor(total / base)}${large}${total % base ? (total % base) + small : ""}`;
}
