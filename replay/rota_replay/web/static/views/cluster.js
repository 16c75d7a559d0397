// The cluster at the cursor: its totals, its queues, the jobs that wait, and its nodes.

import { cursor } from "rota/shell/cursor.js";
import { address, go, numberIn } from "rota/support/address.js";
import { colourOf } from "rota/support/colours.js";
import { byId, h, patch, showValue } from "rota/support/dom.js";
import {
  amount,
  amountIn,
  counted,
  duration,
  number,
  parseIsoTime,
  resourceName,
  resourcesIn,
} from "rota/support/format.js";
import {
  asked,
  badge,
  jobsLink,
  jobWithId,
  nodeLink,
  pager,
  percent,
  swatch,
  table,
} from "rota/support/parts.js";
import { Question } from "rota/support/question.js";
import { nodeUse, workList } from "rota/views/node_use.js";

const QUEUES_SHOWN = 12;
const WAITING_SHOWN = 8;
const NODES_SHOWN = 60;
const JOBS_IN_A_CARD = 8;

function total(value, label, extra) {
  return h("div.total", h("strong", value), " ", h("span", label), extra);
}

function totals({ running, queued, nodes, capacity, allocated }) {
  const count = Object.values(nodes).reduce((sum, each) => sum + each, 0);
  const troubles = Object.entries(nodes).filter(([state]) => state !== "up");
  const ofResource = (name) => {
    const [used, all] = [amountIn(allocated, name), amountIn(capacity, name)];
    const meter = h("div.meter", h("i", { style: `width: ${percent(used, all)}` }));
    return total(amount(name, used), `of ${amount(name, all)} ${resourceName(name)} in use`, meter);
  };
  return [
    total(jobsLink({ state: "running,locked" }, number(running)), "running"),
    total(jobsLink({ state: "queued" }, number(queued)), "waiting"),
    total(
      number(count),
      count === 1 ? "node" : "nodes",
      troubles.map(([state, n]) => [" ", h("span.caution", `${number(n)} ${state}`)]),
    ),
    resourcesIn(capacity).slice(0, 4).map(ofResource),
  ];
}

/** Returns a bar of the queue's use of one resource, on the scale of the whole cluster. */
function queueUse(queue, resource) {
  const [used, guaranteed, max] = [queue.allocated, queue.guaranteed, queue.max].map((each) =>
    amountIn(each, resource),
  );
  const hasMax = Object.hasOwn(queue.max, resource);
  const whole = Math.max(amountIn(cursor.moment.capacity, resource), used, guaranteed, max);
  const limits = [
    guaranteed > 0 && `guaranteed ${amount(resource, guaranteed)}`,
    hasMax && `max ${amount(resource, max)}`,
  ];
  return h(
    "div.use",
    h(
      "div.meter",
      h("i", { style: `width: ${percent(used, whole)}; background: ${colourOf(queue.queue)}` }),
      guaranteed > 0 && h("b.guarantee", { style: `left: ${percent(guaranteed, whole)}` }),
      hasMax && h("b.max", { style: `left: ${percent(max, whole)}` }),
    ),
    h(
      "small",
      h("span.ink", `${amount(resource, used)} ${resourceName(resource)}`),
      limits.map((each) => each && [" ", h("span.whole", `· ${each}`)]),
    ),
  );
}

function queues(page) {
  const main = resourcesIn(cursor.moment.capacity).slice(0, 1);
  const shownOf = (queue) => [...new Set([...main, ...resourcesIn(queue.guaranteed, queue.max)])];
  const isUnused = (queue) =>
    queue.queue === "default" && page.total > 1 && !queue.running && !queue.queued;
  const columns = [
    [
      "Queue",
      (queue) => [
        swatch(queue.queue),
        jobsLink({ queue: queue.queue }, queue.queue),
        queue.state !== "open" && [" ", badge(queue.state)],
      ],
    ],
    ["Use", (queue) => shownOf(queue).map((resource) => queueUse(queue, resource)), "wide"],
    ["Running", (queue) => number(queue.running), "figure"],
    ["Waiting", (queue) => number(queue.queued), "figure"],
  ];
  return [
    h("header", h("h2", "Queues"), pager("queues_from", page, QUEUES_SHOWN, "queue")),
    table(
      columns,
      page.items.filter((queue) => !isUnused(queue)),
      (queue) => ({ key: queue.queue }),
    ),
  ];
}

export function waitingJob(page, job) {
  const tasks = job.tasks && counted(page.counts[page.items.indexOf(job)], "task");
  return [swatch(job.queue), jobWithId(job), tasks && [" ", h("small", `(${tasks})`)]];
}

export const causeOf = (job) => job.reason || job.wait_cause;
export const olderCauses = (page) =>
  page.total > 0 &&
  page.causes_seq > 0 &&
  h("p.faint", `The causes are as of seq ${page.causes_seq}.`);

function waiting(page) {
  const columns = [
    ["Job", (job) => waitingJob(page, job)],
    ["User", (job) => job.user, "optional"],
    ["Asks for", asked, "optional"],
    ["Age", (job) => duration(cursor.moment.at_us - parseIsoTime(job.submitted)), "figure"],
    ["Why it waits", causeOf],
  ];
  if (!page.items.some((job) => job.user)) columns.splice(1, 1);
  return [
    h("header", h("h2", "Waiting"), pager("waiting_from", page, WAITING_SHOWN, "row")),
    page.total
      ? table(columns, page.items, (job) => ({ key: job.job }))
      : h("p.empty", "No job is waiting."),
    olderCauses(page),
  ];
}

function nodes(page, { search }) {
  const card = (node, index) =>
    h(
      "article.node",
      { key: node.node, "data-state": node.state },
      h("header", h("h3", nodeLink(node.node)), node.state !== "up" && badge(node.state)),
      nodeUse(node, page.work[index]),
      node.reason && h("p.faint", node.reason),
      workList(node.node, page.work[index], JOBS_IN_A_CARD),
    );
  patch(byId("nodes-pager"), pager("nodes_from", page, NODES_SHOWN, "node"));
  return page.total
    ? page.items.map(card)
    : h("p.empty", search ? "No node matches." : "The cluster has no node.");
}

const questions = {
  queues: new Question(byId("queues"), queues),
  waiting: new Question(byId("waiting"), waiting),
  nodes: new Question(byId("nodes"), nodes),
};

export function showCluster() {
  const { seq: at, moment } = cursor;
  patch(byId("totals"), totals(moment));
  showValue(byId("node-filter"), address.nodes);
  questions.queues.ask(
    "queues",
    { at, offset: numberIn("queues_from"), limit: QUEUES_SHOWN },
    moment.seq,
  );
  questions.waiting.ask("waiting", { at, offset: numberIn("waiting_from"), limit: WAITING_SHOWN }, [
    moment.seq,
    moment.at_us,
  ]);
  questions.nodes.ask(
    "nodes",
    { at, offset: numberIn("nodes_from"), limit: NODES_SHOWN, search: address.nodes },
    moment.seq,
  );
}

byId("node-filter").oninput = ({ target }) =>
  go({ nodes: target.value.trim(), nodes_from: null }, "typing");
