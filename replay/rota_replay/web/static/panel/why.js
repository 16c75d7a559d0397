// Shows the answer of `rota why`: the causes of a wait, where the time went, and the setbacks.

import { h } from "rota/support/dom.js";
import { counted, duration, parseIsoTime, SECOND, shortTime } from "rota/support/format.js";
import { link, percent } from "rota/support/parts.js";

const TROUBLES = ["stopping", "out-of-service"];

export const causeList = (causes) =>
  h(
    "ul.causes",
    causes.map(({ kind, text, remedy }) =>
      h(
        "li",
        h("span.kind", kind),
        " ",
        h("span.cause", text),
        remedy && h("div.faint", `→ ${remedy}`),
      ),
    ),
  );

function breakdown(title, { seconds, parts }) {
  const row = (part) =>
    h(
      "li",
      h("span.figure", duration(part.seconds * SECOND)),
      h("div.meter", h("i", { style: `width: ${percent(part.seconds, seconds)}` })),
      h("span", part.text),
    );
  return parts.length > 0 && [h("h3", title), h("ul.breakdown", parts.map(row))];
}

function setback({ chain, input }) {
  const step = ({ seq, at, text }, index) =>
    h(
      "li",
      link({ at: seq }, { class: "when", title: `Go to seq ${seq}` }, shortTime(parseIsoTime(at))),
      h("span.words", index > 0 && "← ", text),
    );
  return h(
    "ol.facts.setback",
    chain.map(step),
    input && h("li", h("span"), h("span.words.faint", `← ${input}`)),
  );
}

const meanOf = ({ seconds, tasks }) => duration((seconds / tasks) * SECOND);

export function whyItWaits({ state, causes }) {
  const isTrouble = state === "running" && causes.every((cause) => TROUBLES.includes(cause.kind));
  return (
    causes.length > 0 && [
      h("h3", isTrouble ? "Its attempt is in trouble" : "Why it waits"),
      causeList(causes),
    ]
  );
}

export function whereTimeWent({
  causes,
  wait,
  task_waits: tasks,
  setbacks,
  earlier_setbacks: earlier,
  notes,
}) {
  return [
    tasks?.parts.length
      ? breakdown(`Its ${counted(tasks.tasks, "task")} waited ${meanOf(tasks)} on average`, tasks)
      : breakdown(
          `It ${causes.length ? "has waited" : "waited"} ${duration(wait.seconds * SECOND)}`,
          wait,
        ),
    setbacks.length > 0 && [h("h3", "What set it back"), setbacks.map(setback)],
    earlier > 0 && h("p.faint", `${counted(earlier, "earlier setback")} not shown.`),
    notes.map((note) => h("p.faint", `Note: ${note}.`)),
  ];
}
