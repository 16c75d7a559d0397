// The small pieces that several views share.

import { go, hrefWith, opening } from "rota/support/address.js";
import { colourOf } from "rota/support/colours.js";
import { h } from "rota/support/dom.js";
import { amounts, counted, duration, number, shortTime, zonedTime } from "rota/support/format.js";

/** Returns a link that changes the view. It can also be copied, or opened in a new tab. */
export function link(changes, attributes, ...children) {
  const freshen = ({ currentTarget }) => (currentTarget.href = hrefWith(changes));
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  const handlers = { onclick, onfocus: freshen, onpointerdown: freshen };
  return h("a", { href: hrefWith(changes), ...handlers, ...attributes }, children);
}

export const jobLink = (job, name) =>
  link(opening({ job }), { class: "name", title: job }, name || job);
export const nodeLink = (node) => link(opening({ node }), { class: "name" }, node);
export const jobWithId = ({ job, name }) => [
  jobLink(job, name),
  name && name !== job && [" ", h("small", job)],
];

/** The changes that show the list of all jobs. */
export const NO_FILTERS = {
  view: "jobs",
  search: null,
  state: null,
  user: null,
  queue: null,
  on: null,
  array: null,
  since: null,
  until: null,
  jobs_from: null,
};

export const jobsLink = (filters, ...children) => link({ ...NO_FILTERS, ...filters }, {}, children);

export const swatch = (queue) => h("i.swatch", { style: `background: ${colourOf(queue)}` });
export const badge = (state) => h("span.badge", { "data-state": state }, state);
export const joined = (items, between = ", ") =>
  items.flatMap((each, index) => (index ? [between, each] : [each]));
export const asked = (job) =>
  `${job.count > 1 ? `${job.count} × ` : ""}${amounts(job.resources)}`.replace(
    /(?<!,) /g,
    "\u00a0",
  );
export const percent = (part, whole) => `${Math.min((100 * part) / (whole || 1), 100).toFixed(2)}%`;
export const timeOf = (time) => h("time", { title: zonedTime(time) }, shortTime(time));

export function taskCounts(tasks) {
  const counts = Object.entries(tasks).filter(([, count]) => count);
  return counts.map(([state, count]) => `${number(count)} ${state}`).join(", ");
}

/** Returns a table. Each column is a heading, a function that fills its cell, and its classes. */
export function table(columns, items, attributesOf) {
  const heading = ([title, , classes]) => h("th", { class: classes, scope: "col" }, title);
  const row = (item) =>
    h(
      "tr",
      attributesOf(item),
      columns.map(([, cell, classes]) => h("td", { class: classes }, cell(item))),
    );
  return h("table", h("thead", h("tr", columns.map(heading))), h("tbody", items.map(row)));
}

/** Returns the links between the pages of an answer, whose offset the address holds as `name`. */
export function pager(name, { offset, total, items }, limit, noun) {
  if (!offset && total <= items.length) return null;
  const step = (to, label, text, allowed) =>
    link(
      { [name]: allowed ? to || null : offset || null },
      { key: label, class: "button", "aria-label": label, "aria-disabled": `${!allowed}` },
      text,
    );
  const lastPage = Math.max(Math.ceil(total / limit) - 1, 0) * limit;
  return h(
    "span.pager",
    items.length
      ? `${number(offset + 1)}–${number(offset + items.length)} of `
      : "past the last of ",
    counted(total, noun),
    step(Math.min(Math.max(offset - limit, 0), lastPage), "Previous page", "‹", offset > 0),
    step(offset + limit, "Next page", "›", offset + limit < total),
  );
}

/** Returns a fact's words, with links. In a job's own story, `ownJob` is not named. */
export function wordsOf(line, ownJob = "") {
  const subject = line.job
    ? line.job !== ownJob && jobLink(line.job, line.job_name)
    : line.node && nodeLink(line.node);
  return [
    subject && [subject, " "],
    line.text,
    line.other && jobLink(line.other, line.other_name),
    line.rest,
    line.job && line.node && [" · ", nodeLink(line.node)],
    line.allocation && [" ", h("small", { title: "The allocation" }, line.allocation)],
    line.broken.map((rule) => [" ", h("strong.trouble", `breaks ${rule}`)]),
  ];
}

/**
 * Returns a list of facts, each with a link that moves the cursor to it. Times count from `since`.
 * `sources` has the lines of another scheduler's log from which facts came, by seq.
 */
export function factList(lines, seq, { ownJob = "", since = null, sources = {} } = {}) {
  const item = (line) => {
    const when = since === null ? shortTime(line.at_us) : `+${duration(line.at_us - since)}`;
    const title = `Go to seq ${line.seq}, ${line.type}, at ${zonedTime(line.at_us)}`;
    const classes = [line.notable && "notable", line.seq > seq && "later"]
      .filter(Boolean)
      .join(" ");
    return h(
      "li",
      { key: line.seq, class: classes, "aria-current": line.seq === seq && "true" },
      link(
        { at: line.seq },
        { class: "when", title },
        h("span", when),
        " ",
        h("small", `#${line.seq}`),
      ),
      h(
        "span.words",
        wordsOf(line, ownJob),
        sources[line.seq] && h("code.source", sources[line.seq]),
      ),
    );
  };
  return h("ol.facts", lines.map(item));
}
