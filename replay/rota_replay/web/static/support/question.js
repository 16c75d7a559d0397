// Keeps one part of the page filled with the answer to its latest question.

import { ask, Refusal, ServerLost } from "rota/sources/source.js";
import { h, patch } from "rota/support/dom.js";

const RESTS_FOR_EACH_MS = 2;

const awaited = new Set();

function noteAwaited(question, isAwaited) {
  if (isAwaited) awaited.add(question);
  else awaited.delete(question);
  document.body.ariaBusy = `${awaited.size > 0}`;
}

/**
 * Asks one question at a time, and skips those that were overtaken, so a drag never piles up work.
 * If only the log has grown, it first rests for longer than the last answer took.
 *
 * `render` returns the element's children, or nothing if it shows the answer itself. `refused`
 * does the same for a refusal. With `abandons`, a new question ends the wait for the old answer.
 */
export class Question {
  #subject = "";
  #version = "";
  #next = null;
  #running = null;
  #rest = 0;
  #restUntil = 0;

  constructor(element, render, { refused = showRefusal, abandons = false } = {}) {
    Object.assign(this, { element, render, refused, abandons });
  }

  /** Returns whether the question is new. A new `version` has the same question asked again. */
  ask(route, parameters, version = "") {
    const subject = JSON.stringify([route, parameters]);
    if (subject === this.#subject && `${version}` === this.#version) return false;
    if (subject !== this.#subject) {
      noteAwaited(this, true);
      this.#restUntil = 0;
      if (this.abandons) this.#running?.abort();
    }
    [this.#subject, this.#version, this.#next] = [subject, `${version}`, [route, parameters]];
    this.#askNext();
    return true;
  }

  /** Drops the question, and empties the element. */
  forget() {
    [this.#subject, this.#next] = ["", null];
    this.#running?.abort();
    noteAwaited(this, false);
    patch(this.element, []);
  }

  async #askNext() {
    clearTimeout(this.#rest);
    if (this.#running || !this.#next) return;
    if (this.#restUntil > Date.now()) {
      this.#rest = setTimeout(() => this.#askNext(), this.#restUntil - Date.now());
      return;
    }
    const [[route, parameters], subject, began] = [this.#next, this.#subject, Date.now()];
    const { signal } = (this.#running = new AbortController());
    this.#next = null;
    try {
      const answer = await ask(route, parameters, signal);
      if (!signal.aborted) this.#show(this.render(answer, parameters));
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof ServerLost)
        this.#version = "lost"; // The header says so. Ask again later.
      else if (error instanceof Refusal) this.#show(this.refused(error, parameters));
      else throw error;
    } finally {
      this.#running = null;
      if (subject === this.#subject && !signal.aborted) {
        this.#restUntil = Date.now() + (Date.now() - began) * RESTS_FOR_EACH_MS;
        noteAwaited(this, false);
      }
      this.#askNext();
    }
  }

  #show(children) {
    if (children !== undefined) patch(this.element, children);
  }
}

const showRefusal = (error) => h("p.trouble", error.message);
