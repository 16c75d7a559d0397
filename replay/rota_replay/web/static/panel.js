// Fills the side panel. The log's text enters the page only as text nodes, through `element`,
// so none of it is read as markup.

const MOST_LISTED = 100;
const NEARBY = 4;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function button(className, text, act) {
  const made = element("button", className, text);
  made.onclick = (event) => {
    event.stopPropagation();
    act();
  };
  return made;
}

const jobLink = (job) => button("link", jobName(job), () => showJob(job));
const nodeLink = (node) => button("link", node.name, () => showNode(node));

/** Returns lines for the first items, and a button that shows more if there are any. */
function list(items, lineOf) {
  const lines = items.slice(0, MOST_LISTED).map(lineOf);
  const rest = items.slice(MOST_LISTED);
  if (rest.length) {
    const more = button("more", `${rest.length.toLocaleString("en")} more`, () =>
      more.replaceWith(...list(rest, lineOf)));
    lines.push(more);
  }
  return lines;
}

/**
 * Returns the line that shows one fact, in the words that wording.py gave it.
 * In the list of a job's own facts, `ownJob` is not named, and times count from `since`.
 */
function factLine(position, ownJob = null, since = null) {
  const [job, other] = [facts.job[position], facts.other[position]];
  const node = log.nodes[facts.node[position]];
  const words = [captionAt(position)];
  if (job === NONE && node) words.unshift(nodeLink(node), " ");
  if (job !== NONE && job !== ownJob) words.unshift(jobLink(job), " ");
  if (other !== NONE) words.push(jobLink(other));
  words.push(captionEndAt(position));
  if (job !== NONE && node) words.push(" · ", nodeLink(node));
  for (const { rule } of violationsAt.get(position) ?? []) {
    words.push(element("div", "violation", `breaks ${rule}`));
  }
  const when = since === null || !byTime()
    ? `#${seqs[position]}`
    : `+${describeDuration(times[position] - times[since])}`;
  const line = element("div", "fact", element("span", "faint", when), element("span", "", ...words));
  line.classList.toggle("preemption", isPreemption(position));
  line.title = `seq ${seqs[position]} · ${typeAt(position)} · ${isoTime(times[position])}`;
  line.dataset.position = position;
  line.onclick = () => goTo(position);
  return line;
}

function positionsWhere(test) {
  const found = [];
  for (let position = 0; position <= last; position++) if (test(position)) found.push(position);
  return found;
}

function showStory(heading, ...parts) {
  const close = button("", "×", closeStory);
  close.ariaLabel = "Close";
  byId("story").replaceChildren(element("h3", "", close, heading), ...parts);
  byId("story").scrollIntoView({ block: "nearest" });
  refresh();
}

function closeStory() {
  byId("story").replaceChildren();
  search();
}

/** Says when the job started and ended. For a task, the time counts from its array's submission. */
function describeLife(job, own) {
  const since = facts.job.indexOf(jobs[job].array === NONE ? job : jobs[job].array);
  const start = own.find((position) => typeAt(position) === "allocation.started");
  const end = own.find((position) => typeAt(position).endsWith(".finished"));
  const between = (from, to) => describeDuration(times[to] - times[from]);
  const parts = [end === undefined ? "Unfinished" : `Ended after ${between(since, end)}`];
  if (start !== undefined) parts.push(`first started after ${between(since, start)}`);
  const attempts = own.filter((position) => typeAt(position) === "job.locked").length;
  if (attempts) parts.push(counted(attempts, "attempt"));
  return `${parts.join(", ")}.`;
}

function showJob(job) {
  const { id, name, queue, about, array } = jobs[job];
  const story = positionsWhere((each) => facts.job[each] === job || facts.other[each] === job);
  const own = story.filter((position) => facts.job[position] === job);
  const tasks = [...jobs.keys()].filter((each) => jobs[each].array === job);
  const details = [name && id, log.queues[queue]?.name, about].filter(Boolean).join(" · ");
  const parts = [element("p", "faint", details)];
  if (array !== NONE) parts.push(element("p", "", "A task of ", jobLink(array), "."));
  if (own.length) parts.push(element("p", "", describeLife(job, own)));
  parts.push(...list(story, (position) => factLine(position, job, story[0])));
  parts.push(...list(tasks, (task) => element("div", "", jobLink(task))));
  view.highlighted = new Set([job, ...tasks]);
  for (const position of story) view.highlighted.add(facts.job[position]).add(facts.other[position]);
  const placed = own.find((position) => facts.node[position] !== NONE);
  if (placed !== undefined && !onScreen(job)) nodeRows.reveal(log.nodes[facts.node[placed]]);
  showStory(jobName(job), ...parts);
}

function onScreen(job) {
  const { box, rowHeight } = nodeRows;
  const rows = nodes.slice(box.scrollTop / rowHeight, (box.scrollTop + box.clientHeight) / rowHeight + 1);
  return rows.some((node) => node.bars.some((bar) => bar.job === job));
}

function showNode(node) {
  const story = positionsWhere((each) => facts.node[each] === node.index && facts.job[each] === NONE);
  nodeRows.reveal(node);
  showStory(node.name, ...list(story, (position) => factLine(position)));
}

let searchTexts = null;

function search() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (text) => words.every((word) => text.includes(word));
  view.highlighted = null;
  byId("results").replaceChildren();
  if (words.length) {
    searchTexts ??= jobs.map(({ id, name, queue, about }) =>
      `${id} ${name} ${log.queues[queue]?.name ?? ""} ${about}`.toLowerCase());
    const foundJobs = [...jobs.keys()].filter((job) => matches(searchTexts[job]));
    const foundNodes = nodes.filter((node) => matches(node.name.toLowerCase()));
    if (foundJobs.length) view.highlighted = new Set(foundJobs);
    byId("results").append(
      element("h3", "", `${counted(foundJobs.length, "job")}, ${counted(foundNodes.length, "node")}`),
      ...list(foundNodes, (node) => element("div", "", nodeLink(node))),
      ...list(foundJobs, (job) =>
        element("div", "", jobLink(job), " ", element("small", "", jobs[job].about))),
    );
  }
  refresh();
}

function showViolations() {
  if (!log.violations.length) return;
  const explain = ({ rule, seq, message, related }) =>
    element("div", "",
      element("h3", "violation", rule),
      element("p", "", message),
      ...[...related, seq].map((each) => factLine(positionOf(each))));
  byId("violations").append(...list(log.violations, explain));
}

let nearbyShown = NONE;

function showNearby() {
  if (nearbyShown !== view.cursor) {
    nearbyShown = view.cursor;
    const first = Math.max(view.cursor - NEARBY, 0);
    const length = Math.min(view.cursor + NEARBY, last) - first + 1;
    const lines = Array.from({ length }, (_, offset) => factLine(first + offset));
    byId("nearby").replaceChildren(element("h3", "", "Facts at the cursor"), ...lines);
  }
  for (const line of document.querySelectorAll(".fact")) {
    line.classList.toggle("current", +line.dataset.position === view.cursor);
  }
  const [day, time] = isoTime(times[view.cursor]).split(" ");
  byId("moment").value = `#${seqs[view.cursor]}` + (times[last] ? `\n${time}` : "");
  byId("moment").title = day;
}
