// Follows one of a job's files as it grows.

import { call } from "./server.js";

const MAX_CHARACTERS = 400_000;
// eslint-disable-next-line no-control-regex -- these are a terminal's escape sequences
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/**
 * As a terminal would leave it: a progress bar shows only its last state.
 * @param {string} text
 */
export function settled(text) {
  const line = (/** @type {string} */ whole) => whole.split("\r").findLast(Boolean) ?? "";
  return text.replace(ESCAPES, "").split("\n").map(line).join("\n");
}

export class Tail {
  /** @type {number | undefined} */
  #end;
  /** @type {number | undefined} */
  #attempt;
  #text = "";
  #isCut = false;
  #decoder = new TextDecoder();
  #route;

  /** @param {string} route With a query, to which it adds. */
  constructor(route) {
    this.#route = route;
  }

  /** @param {number} attempt Each begins its file afresh, which may have outgrown the last by now. */
  async read(attempt) {
    if (attempt !== this.#attempt) [this.#attempt, this.#end] = [attempt, undefined];
    const from = this.#end;
    const bytes = new Uint8Array(await (await call("GET", `${this.#route}&from=${from ?? ""}`)).arrayBuffer());
    const split = bytes.indexOf(10);
    /** @type {{path: string, start: number}} */
    const { path, start } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, split)));
    this.#add(start, bytes.subarray(split + 1));
    return { path, text: settled(this.#text), isCut: this.#isCut };
  }

  /**
   * @param {number} start
   * @param {Uint8Array} bytes
   */
  #add(start, bytes) {
    if (start !== this.#end) [this.#text, this.#isCut, this.#decoder] = ["", start > 0, new TextDecoder()];
    this.#text += this.#decoder.decode(bytes, { stream: true });
    this.#end = start + bytes.length;
    if (this.#text.length > MAX_CHARACTERS) [this.#text, this.#isCut] = [this.#text.slice(-MAX_CHARACTERS / 2), true];
  }
}
