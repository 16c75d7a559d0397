// Shows what a node has and what runs on it, for its card and for its page.

import { colourOf } from "rota/support/colours.js";
import { h } from "rota/support/dom.js";
import { amountIn, amounts, number, resourcesIn, usedOf } from "rota/support/format.js";
import { jobLink, jobsLink, percent, swatch } from "rota/support/parts.js";

const MOST_SEGMENTS = 32;

const stageOf = (work) => (work.stopping ? "stopping" : work.started ? "" : "starting");

/** Returns one piece of work for each queue, for a node that has too many to tell apart. */
const byQueue = (work, resource) =>
  [...Map.groupBy(work, (each) => each.queue)].map(([queue, own]) => ({
    queue,
    started: true,
    resources: {
      [resource]: own.reduce((sum, each) => sum + amountIn(each.resources, resource), 0),
    },
  }));

/** Returns a bar of the main resource with a segment for each job, and the figures of all. */
export function nodeUse({ capacity, allocated }, work) {
  const resources = resourcesIn(capacity, allocated);
  const [main] = resources;
  const whole = Math.max(amountIn(capacity, main), amountIn(allocated, main));
  const widthOf = (each) => percent(amountIn(each.resources, main), whole);
  const segment = (each) =>
    h("i", {
      class: stageOf(each),
      style: `width: ${widthOf(each)}; background-color: ${colourOf(each.queue)}`,
    });
  const figure = (name) => {
    const [used, all] = [amountIn(allocated, name), amountIn(capacity, name)];
    return h(
      "span",
      { class: used > all ? "trouble" : name === main && "ink" },
      usedOf(name, used, all),
    );
  };
  return h(
    "div.use",
    h("div.meter", (work.length > MOST_SEGMENTS ? byQueue(work, main) : work).map(segment)),
    h("small.figures", resources.map(figure)),
  );
}

export function workList(node, work, most, withAmounts = false) {
  const item = (each) =>
    h(
      "li",
      swatch(each.queue),
      jobLink(each.job, each.name),
      " ",
      h(
        "small",
        [withAmounts && amounts(each.resources), stageOf(each)].filter(Boolean).join(" · "),
      ),
    );
  const rest = work.length - most;
  return h(
    "ul.work",
    work.slice(0, most).map(item),
    rest > 0 && h("li", jobsLink({ on: node, state: "running,locked" }, `${number(rest)} more`)),
    !work.length && h("li.faint", "Nothing runs here."),
  );
}
