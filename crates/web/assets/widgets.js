// The parts that pages share.

import { h, render } from "./dom.js";
import * as format from "./format.js";
import { asFailure, call } from "./server.js";

/** @import {Child, Children} from "./dom.js" */
/** @import {Failure} from "./server.js" */

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Children} content
 */
export function card(title, aside, ...content) {
  return h("section.card", { "aria-label": title }, h("header", {}, h("h2", {}, title), aside), content);
}

/**
 * @param {string} stage Its colour.
 * @param {string} word
 */
export function badge(stage, word) {
  return h("span.badge", { "data-tone": stage }, format.title(word));
}

/**
 * @param {string} title
 * @param {Children} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));
}

/**
 * What stands for a page or a part that has no data yet.
 * @param {Failure | undefined} failure
 * @param {Child} [wayOut]
 */
export function waiting(failure, wayOut) {
  if (!failure) return h("div.empty.loading", { role: "status" }, "Loading…");
  return empty(format.sentence(failure.message), failure.isPassing ? "Trying again…" : wayOut);
}

/**
 * Drover's sentences, which set commands in backticks.
 * @param {string} text
 */
export function prose(text) {
  const line = (/** @type {string} */ words) =>
    words.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
  return text
    .trim()
    .split("\n")
    .map((words) => h("p", {}, line(words.trim())));
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} detail
 * @param {{share?: number, tone?: string, href?: string}} [more] `share` draws a bar.
 */
export function tile(label, value, detail, { share, tone = "running", href } = {}) {
  const bar =
    share !== undefined && h("span.bar", { "data-tone": tone, style: { "--share": Math.min(share || 0, 1) } });
  const parts = [h("span.label", {}, label), h("span.value", {}, value), h("span.detail", {}, detail), bar];
  return h(href ? "a.tile" : "div.tile", { href, "data-tile": label }, parts);
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    {},
    pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])),
  );
}

/**
 * @param {string} label
 * @param {[string, Child][]} options Each value, with what it shows.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function switcher(label, options, chosen, choose) {
  const button = (/** @type {[string, Child]} */ [value, text]) =>
    h("button", { type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value) }, text);
  return h("div.switcher", { role: "group", "aria-label": label }, options.map(button));
}

/** @typedef {{at: number, stage: string, text: string}} Happening */

/**
 * @param {Happening[]} events
 * @param {number} now
 */
export function happenings(events, now) {
  const item = (/** @type {Happening} */ { at, stage, text }) =>
    h("li", { "data-tone": stage }, h("span", {}, text), h("time", {}, format.moment(at, now)));
  return h("ol.events", {}, events.map(item));
}

/**
 * Stretches of time side by side, each as wide as it was long.
 * @param {{label: string, tone: string, seconds: number}[]} parts
 */
export function stretches(parts) {
  const total = parts.reduce((sum, part) => sum + part.seconds, 0) || 1;
  const strip = parts.map(({ tone, seconds }) =>
    h("span", { "data-tone": tone, style: { flex: 0.01 + seconds / total } }),
  );
  const key = parts.map(({ label, tone, seconds }) =>
    h("li", { "data-tone": tone }, label, h("b", {}, format.span(seconds))),
  );
  return [h("div.strip", { "aria-hidden": "true" }, strip), h("ul.legend", {}, key)];
}

/** @param {string} name */
export function nodeLink(name) {
  return `#/nodes/${encodeURIComponent(name)}`;
}

/**
 * Asks before something that cannot be undone.
 * @param {{title: string, text: string, verb: string, field?: string}} question
 * @returns {Promise<string | undefined>} What was typed, or nothing if they drew back.
 */
export function confirm({ title, text, verb, field }) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("dialog"));
  const input = field && h("label", {}, field, h("input", { required: true, maxlength: 200, pattern: ".*\\S.*" }));
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Go back");
  const buttons = h("div.buttons", {}, back, h("button.danger.solid", { value: "yes" }, verb));
  dialog.replaceChildren();
  render(
    dialog,
    h("form", { method: "dialog" }, h("h2", { id: "dialog-title" }, title), h("p", {}, text), input, buttons),
  );
  dialog.returnValue = "";
  dialog.showModal();
  const answer = () => (dialog.returnValue ? (dialog.querySelector("input")?.value ?? "") : undefined);
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(answer()), { once: true }));
}

/** Sends a page's actions, and shows why one was refused. */
export class Actions {
  #refusal = "";
  #isBusy = false;
  #afterwards;

  /** @param {() => Promise<unknown>} afterwards */
  constructor(afterwards) {
    this.#afterwards = afterwards;
  }

  /**
   * @param {string} path
   * @param {object} [body]
   */
  async send(path, body) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.#refusal = await call("POST", path, body).then(
      () => "",
      (error) => asFailure(error).message,
    );
    await this.#afterwards();
    this.#isBusy = false;
  }

  view() {
    return (
      this.#refusal && h("div.notice", { role: "alert", "data-tone": "failed" }, prose(format.sentence(this.#refusal)))
    );
  }
}
