// A node's page: its use, what runs on it, why it takes no more work, and its own facts.

import { causeList } from "rota/panel/why.js";
import { cursor } from "rota/shell/cursor.js";
import { isReport } from "rota/sources/source.js";
import { address } from "rota/support/address.js";
import { byId, h, patch } from "rota/support/dom.js";
import { badge, factList, jobsLink } from "rota/support/parts.js";
import { Question } from "rota/support/question.js";
import { nodeUse, workList } from "rota/views/node_use.js";

const JOBS_SHOWN = 100;

function page({ node, work, lines }, { node: name }) {
  const labels = Object.entries(node?.labels ?? {}).map(([label, value]) => `${label}=${value}`);
  const about = [node?.reason, node?.pool && `pool ${node.pool}`, ...labels]
    .filter(Boolean)
    .join(" · ");
  patch(
    byId("node-facts"),
    lines.length > 0 && [h("h3", "Its facts"), factList(lines, cursor.moment.seq)],
  );
  return [
    h("header.subject", h("h2.name", name), node && badge(node.state)),
    node
      ? [
          about && h("p.faint", about),
          nodeUse(node, work),
          h("h3", "What runs on it"),
          workList(name, work, JOBS_SHOWN, true),
        ]
      : h("p.faint", "It is not in the cluster at this moment."),
    h("p", jobsLink({ on: name }, "List the jobs that last ran here")),
  ];
}

const why = ({ causes }) =>
  causes.length > 0 && [h("h3", "Why it takes no more work"), causeList(causes)];

const questions = {
  page: new Question(byId("node-page"), page),
  why: new Question(byId("node-why"), why, { abandons: true, refused: () => [] }),
};

export function showNode() {
  const { seq: at, moment, status } = cursor;
  questions.page.ask("node", { at, node: address.node }, [moment.seq, status.checked]);
  if (!isReport) questions.why.ask("why-node", { at, node: address.node }, moment.seq);
}

export function closeNode() {
  for (const question of Object.values(questions)) question.forget();
  patch(byId("node-facts"), []);
}
