// Shows a job's output as it is written. It is always the present output, wherever the cursor is.

import { cursor } from "rota/shell/cursor.js";
import { address, go, numberIn } from "rota/support/address.js";
import { byId, h, patch } from "rota/support/dom.js";
import { amount } from "rota/support/format.js";
import { Question } from "rota/support/question.js";

const MOST_KEPT = 200000;
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;

const pane = byId("output");
let reading = null;

/** Returns the text without colours, and with only the last state of a progress bar. */
function printable(text) {
  const lines = text
    .replace(ESCAPES, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "");
  return lines.join("\n").replace(CONTROLS, "\ufffd");
}

function append(piece, { job, attempt, rank, offset }) {
  if (reading?.key !== `${[job, attempt, rank]}` || offset !== reading.next) return undefined;
  const text = reading.text + piece.output;
  reading.isCut ||= text.length > MOST_KEPT || piece.offset > (offset ?? 0);
  Object.assign(reading, {
    text: text.slice(-MOST_KEPT),
    next: piece.next,
    complete: piece.complete,
  });
  const [old, fresh] = [pane.textContent, printable(reading.text)];
  const follows = pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 20;
  if (!fresh.startsWith(old)) pane.textContent = fresh;
  else if (fresh !== old) pane.append(fresh.slice(old.length)); // This keeps a selection.
  pane.hidden = !fresh;
  if (follows) pane.scrollTop = pane.scrollHeight;
  if (!fresh) return piece.complete ? "It wrote nothing." : "It has written nothing yet.";
  return reading.isCut
    ? `This is the end of ${amount("_bytes", piece.next)}B. rota logs ${job} prints all of it.`
    : [];
}

const question = new Question(byId("output-note"), append, { refused: (error) => error.message });

function chooser(name, label, first, count, chosen) {
  const option = (_, index) =>
    h("option", { selected: first + index === chosen && "selected" }, `${first + index}`);
  const onchange = ({ target }) => go({ [name]: target.value });
  return (
    count > 1 &&
    h(
      "label",
      { key: `${name} ${chosen}` },
      `${label} `,
      h("select", { onchange }, Array.from({ length: count }, option)),
    )
  );
}

export function showOutput(job) {
  byId("job-output").hidden = !(
    cursor.status.has_output &&
    job?.attempt &&
    !job.tasks &&
    !job.test
  );
  if (byId("job-output").hidden) return closeOutput();
  const [attempt, rank] = [
    Math.min(numberIn("attempt") || job.attempt, job.attempt),
    numberIn("rank"),
  ];
  const key = `${[job.job, attempt, rank]}`;
  if (reading?.key !== key) {
    closeOutput();
    reading = { key, text: "", next: null, complete: false, isCut: false };
  }
  patch(byId("output-choices"), [
    chooser("attempt", "Attempt", 1, job.attempt, attempt),
    chooser("rank", "Rank", 0, job.count, rank),
  ]);
  if (!reading.complete)
    question.ask(
      "output",
      { job: job.job, attempt, rank, offset: reading.next },
      Math.floor(Date.now() / 300),
    );
}

export function closeOutput() {
  reading = null;
  pane.textContent = "";
  pane.hidden = true;
  question.forget();
}
