// One node.

import { h } from "./dom.js";
import * as format from "./format.js";
import { jobTable } from "./jobs.js";
import { settled } from "./output.js";
import { CONDITIONS } from "./overview.js";
import { Failure, Feed, asFailure, get } from "./server.js";
import { Actions, badge, card, confirm, empty, facts, happenings, prose, stretches, tile, waiting } from "./widgets.js";

/** @import {Page} from "./app.js" */
/** @import {Row} from "./jobs.js" */
/** @import {Fill} from "./overview.js" */
/** @import {Visit} from "./server.js" */
/** @import {Happening} from "./widgets.js" */

/** @typedef {{at: number, hasEnded: boolean, isReady: boolean, failure: string | null, phases: [string, number][]}} Boot */
/**
 * @typedef {object} Detail
 * @property {number} now
 * @property {string} condition
 * @property {string | null} pool
 * @property {string | null} why
 * @property {Fill} cpus
 * @property {Fill} gpus
 * @property {Fill} memory
 * @property {[string, string | null][]} facts
 * @property {Boot | null} boot
 * @property {Row[]} jobs
 * @property {boolean} isAdmin
 * @property {string[]} actions
 */
/** @typedef {{of: string, at: number, text: string}} ConsoleLog */
/** @typedef {{now: number, events: Happening[] | null, console: ConsoleLog | null}} Past */

const PHASE_TONES = ["pending", "running", "drained", "completed", "stopping", "failed", "held"];

/**
 * @param {Visit} visit
 * @param {string} name
 * @returns {Page}
 */
export function node(visit, name) {
  const route = `nodes/${encodeURIComponent(name)}`;
  /** @type {Feed<Past>} */
  const past = new Feed(
    visit,
    () => get(`${route}/history`),
    () => 15_000,
  );
  /** @type {Feed<Detail>} */
  const detail = new Feed(visit, load);
  /** @type {ConsoleLog | Failure | "asking" | undefined} */
  let fresh;
  const actions = new Actions(() => Promise.all([detail.refresh(), past.refresh()]));

  async function load() {
    /** @type {Detail} */
    const data = await get(route);
    if (detail.data && data.condition !== detail.data.condition) void past.refresh();
    return data;
  }

  async function drain() {
    const text = "Its jobs run to their end, and it takes no more until it is resumed.";
    const reason = await confirm({ title: `Drain ${name}?`, text, verb: "Drain node", field: "Reason" });
    if (reason !== undefined) await actions.send(`${route}/drain`, { reason });
  }

  function events() {
    if (!past.data) return waiting(past.failure);
    const { events: all, now } = past.data;
    if (!all) return empty("This site keeps events private.", "An administrator can see them.");
    return all.length
      ? happenings(all, now)
      : empty("Nothing has happened.", "Boots, drains and failures are listed here.");
  }

  /** @param {Detail} data */
  function consoleCard(data) {
    const canRead = data.isAdmin && data.boot?.hasEnded === false;
    const button = canRead && h("button", { onclick: readConsole }, fresh === "asking" ? "Reading…" : "Read it now");
    return card("Console log", button, consoleLog(data));
  }

  /** Only on request, since each reading is a call to the cloud. */
  async function readConsole() {
    if (fresh === "asking") return;
    fresh = "asking";
    visit.redraw();
    fresh = await get(`${route}/console`).then((reply) => reply.console ?? undefined, asFailure);
    visit.redraw();
  }

  /** @param {Detail} data */
  function consoleLog({ isAdmin }) {
    if (!isAdmin) return empty("This is private.", "Only an administrator can read a console, which may show secrets.");
    if (!past.data) return waiting(past.failure);
    if (fresh instanceof Failure) return empty(format.sentence(fresh.message));
    const kept = typeof fresh === "object" ? fresh : past.data.console;
    if (!kept) return empty("No console log is kept.", "Drover keeps one when an instance fails to boot.");
    if (!kept.text)
      return empty("The console is empty.", "A cloud may take some minutes to show what a machine wrote.");
    return [
      h(
        "div.terminal.tail",
        { tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Console log" },
        h("pre", {}, settled(kept.text)),
      ),
      h("p.aside.path", {}, `Of ${kept.of}, asked for at ${format.moment(kept.at, past.data.now)}`),
    ];
  }

  return {
    title: () => `Node ${name}`,
    view() {
      const data = detail.data;
      if (!data) return waiting(detail.failure, h("a", { href: "#/" }, "Back to the overview"));
      const { condition, pool, jobs, now } = data;
      const fill = (/** @type {string} */ label, /** @type {Fill} */ { used, up }, show = format.count) =>
        up > 0 && tile(label, show(used), `of ${show(up)}`, { share: used / up });
      const buttons = [
        data.actions.includes("resume") && h("button", { onclick: () => actions.send(`${route}/resume`) }, "Resume"),
        data.actions.includes("drain") && h("button.danger", { onclick: drain }, "Drain"),
      ].filter(Boolean);
      return [
        h(
          "header.title",
          {},
          h(
            "div",
            {},
            h("h1", {}, name, badge(condition, CONDITIONS[condition] ?? condition)),
            h("p.aside", {}, pool ? `In pool ${pool}` : "A static node"),
          ),
          h("div.buttons", {}, buttons),
        ),
        actions.view(),
        data.why && h("section.notice", { "data-tone": condition, "aria-label": "Why" }, prose(data.why)),
        h(
          "div.tiles",
          {},
          fill("CPUs allocated", data.cpus),
          fill("Memory allocated", data.memory, format.bytes),
          fill("GPUs allocated", data.gpus),
        ),
        jobs.length > 0 && h("section.card.flush", { "aria-label": "Jobs" }, jobTable(jobs, now)),
        h(
          "div.columns",
          {},
          h("div", {}, pool && boot(data), card("Events", null, events()), pool && consoleCard(data)),
          h("div", {}, card("Details", null, facts(data.facts))),
        ),
      ];
    },
  };
}

/** @param {Detail} data */
function boot({ boot: last, now }) {
  if (!last) return card("Boot", null, empty("There is no boot to show.", "It starts when a job needs it."));
  const parts = last.phases.map(([label, seconds], index) => ({
    label: format.sentence(label).slice(0, -1),
    tone: PHASE_TONES[index] ?? "off",
    seconds,
  }));
  const took = format.span(parts.reduce((sum, part) => sum + part.seconds, 0));
  const unready = last.hasEnded || last.failure ? `given up after ${took}` : `${took} so far`;
  const summary = h(
    "span.aside",
    {},
    `Began ${format.moment(last.at, now)}, ${last.isReady ? `ready in ${took}` : unready}`,
  );
  return card(
    last.hasEnded ? "Last boot" : "Boot",
    summary,
    stretches(parts),
    last.failure && h("p.failure", {}, format.sentence(last.failure)),
  );
}
