// The search in the header. It looks through the whole log, whatever the cursor's moment.

import { cursor } from "rota/shell/cursor.js";
import { currentView, go, opening } from "rota/support/address.js";
import { byId, h, patch } from "rota/support/dom.js";
import { counted, parseIsoTime, shortTime } from "rota/support/format.js";
import { badge, NO_FILTERS } from "rota/support/parts.js";
import { Question } from "rota/support/question.js";

const MOST_JOBS = 8;
const MOST_NODES = 3;
const MOST_HIGHLIGHTED = 1000;

const [field, list] = [byId("search"), byId("results")];
const NOTHING = { items: [], total: 0, search: "" };
const found = { jobs: NOTHING, nodes: NOTHING };
let chosen = 0;
let entered = false;
let listener = () => {};

/** Returns the ids of the jobs that match what is typed, or null if nothing is. */
export const foundJobs = () => (found.jobs.search ? found.jobs.items.map((job) => job.job) : null);
export const onFound = (callback) => (listener = callback);

const keep =
  (kind) =>
  (answer, { search }) => {
    found[kind] = { ...answer, search };
    showResults();
  };
const questions = {
  jobs: new Question(list, keep("jobs")),
  nodes: new Question(list, keep("nodes")),
};

/** Returns what to change in order to show the job, which may mean moving the cursor to it. */
function reaching(job) {
  const moves = job.seen > cursor.moment.seq || (currentView() === "timeline" && job.started);
  return { ...opening({ job: job.job }), ...(moves ? { at: job.started ?? job.submitted } : {}) };
}

function options() {
  const { jobs, nodes } = found;
  const isExact = (job) => job.job === jobs.search || job.name === jobs.search;
  const ranked = jobs.items
    .toSorted((one, other) => isExact(other) - isExact(one))
    .slice(0, MOST_JOBS);
  const ofJobs = ranked.map((job) => ({
    changes: reaching(job),
    words: [
      h("strong.name", job.name || job.job),
      " ",
      badge(job.state),
      h(
        "small",
        [job.job, job.user, job.queue, `submitted ${shortTime(parseIsoTime(job.submitted))}`]
          .filter(Boolean)
          .join(" · "),
      ),
    ],
  }));
  const ofNodes = nodes.items.map((node) => ({
    changes: opening({ node: node.node }),
    words: [h("strong.name", node.node), " ", badge(node.state), h("small", "node")],
  }));
  const all = {
    changes: { ...NO_FILTERS, search: jobs.search, at: "end" },
    words: `List the ${counted(jobs.total, "job")}`,
  };
  const nodeFirst = nodes.items[0]?.node === nodes.search;
  return [
    ...(nodeFirst ? [...ofNodes, ...ofJobs] : [...ofJobs, ...ofNodes]),
    ...(jobs.total > 1 ? [all] : []),
  ];
}

function showResults() {
  const [shown, typed] = [options(), field.value.trim()];
  const isCurrent = found.jobs.search === typed && found.nodes.search === typed;
  if (entered && isCurrent && shown.length) return choose(shown[chosen]);
  const item = (option, index) =>
    h(
      "li",
      {
        id: `result-${index}`,
        role: "option",
        "aria-selected": `${index === chosen}`,
        onclick: () => choose(option),
      },
      option.words,
    );
  const older =
    found.jobs.older_finished &&
    h("li.faint", "Of jobs that finished long ago, only a whole id or name is found.");
  patch(
    list,
    typed
      ? [
          shown.map(item),
          isCurrent && !shown.length && h("li.faint", "No job or node matches."),
          older,
        ]
      : [],
  );
  field.ariaExpanded = `${Boolean(typed)}`;
  field.setAttribute("aria-activedescendant", shown.length ? `result-${chosen}` : "");
  listener();
}

function choose({ changes }) {
  clear();
  field.blur();
  go(changes);
}

function clear() {
  field.value = "";
  [entered, found.jobs, found.nodes] = [false, NOTHING, NOTHING];
  for (const question of Object.values(questions)) question.forget();
  showResults();
}

field.oninput = () => {
  const search = field.value.trim();
  [chosen, entered] = [0, false];
  if (!search) return clear();
  questions.jobs.ask("jobs", { search, limit: MOST_HIGHLIGHTED });
  questions.nodes.ask("nodes", { search, limit: MOST_NODES });
};

field.onkeydown = (event) => {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const count = options().length || 1;
  if (event.key === "Escape") return clear();
  if (move) chosen = (chosen + move + count) % count;
  else if (event.key === "Enter") entered = true;
  else return;
  event.preventDefault();
  showResults();
};

// The list shows only while the field has focus, so a click on it must not take that away.
list.onpointerdown = (event) => event.preventDefault();
