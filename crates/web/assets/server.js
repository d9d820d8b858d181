// Calls to the daemon. The token is kept for this origin alone and sent in a header: a cookie would go to every
// port of this host.

const TOKEN = "drover.token";

export class Failure extends Error {
  /**
   * @param {number} status 0 if the daemon did not answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether trying again may mend it. */
  get isPassing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export const session = {
  get isOpen() {
    return localStorage.getItem(TOKEN) !== null;
  },
  /** @param {string} code */
  async open(code) {
    localStorage.setItem(TOKEN, (await (await call("POST", "session", { code })).json()).token);
  },
  /** @param {string} reason */
  close(reason) {
    localStorage.removeItem(TOKEN);
    dispatchEvent(new CustomEvent("signedout", { detail: reason }));
  },
};

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
export async function call(method, path, body) {
  const url = new URL(`dashboard/${path}`, location.href);
  url.searchParams.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  const token = localStorage.getItem(TOKEN);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const options = { method, headers, body: body ? JSON.stringify(body) : null, signal: AbortSignal.timeout(70_000) };
  const reply = await fetch(url, options).catch(() => undefined);
  if (!reply) throw new Failure(0, "The cluster does not answer.");
  if (reply.ok) return reply;
  const errors = (await reply.json().catch(() => ({}))).errors;
  const failure = new Failure(reply.status, errors?.[0]?.description ?? reply.statusText);
  // A new link may have replaced the token meanwhile.
  const isCurrent = path !== "session" && token === localStorage.getItem(TOKEN);
  if (reply.status === 401 && isCurrent) session.close(token ? failure.message : "");
  throw failure;
}

/** @param {unknown} error */
export function asFailure(error) {
  return error instanceof Failure ? error : new Failure(0, "The cluster's answer was cut short.");
}

/**
 * @param {string} path
 * @returns {Promise<any>}
 */
export async function get(path) {
  return (await call("GET", path)).json();
}

/** @typedef {{signal: AbortSignal, redraw: () => void, feeds: Set<{failure?: Failure}>}} Visit One stay on a page. */

/**
 * Something that is asked for again and again while its page is in sight.
 * @template T
 */
export class Feed {
  /** @type {T | undefined} */
  data;
  /** @type {Failure | undefined} */
  failure;
  #turn = 0;
  #timer = 0;
  #took = 0;
  /** @type {Promise<unknown> | undefined} */
  #call;
  #visit;
  #load;
  #pause;

  /**
   * @param {Visit} visit
   * @param {() => Promise<T>} load
   * @param {() => number} [pause] In milliseconds.
   */
  constructor(visit, load, pause = () => 1500) {
    this.#visit = visit;
    this.#load = load;
    this.#pause = pause;
    visit.feeds.add(this);
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh(), { signal: visit.signal });
    queueMicrotask(() => this.refresh());
  }

  /** An earlier call is waited for and its answer dropped, so that typing cannot pile searches on the controller. */
  async refresh() {
    const turn = ++this.#turn;
    clearTimeout(this.#timer);
    await this.#call;
    if (turn !== this.#turn || this.#visit.signal.aborted) return;
    const began = performance.now();
    // A controller that is frozen neither answers nor refuses.
    const overdue = setTimeout(() => {
      this.failure = new Failure(0, "The cluster is slow to answer.");
      this.#visit.redraw();
    }, 10_000);
    const outcome = await (this.#call = this.#load().then((data) => ({ data }), asFailure));
    clearTimeout(overdue);
    if (turn !== this.#turn || this.#visit.signal.aborted) return;
    if (outcome instanceof Failure) [this.failure, this.data] = [outcome, outcome.isPassing ? this.data : undefined];
    else [this.failure, this.data] = [undefined, outcome.data];
    this.#visit.redraw();
    // What is slow to answer is asked for less often, so that open pages cannot keep the controller busy.
    // One slow answer is no sign of that: it may have waited out a restart, or the reader's machine may have slept.
    const [before, took] = [this.#took, (this.#took = performance.now() - began)];
    const pause = this.failure ? 2000 : Math.max(this.#pause(), 8 * Math.min(before, took));
    this.#timer = setTimeout(() => document.hidden || this.refresh(), pause);
  }
}
