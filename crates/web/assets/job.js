// One job.

import { h } from "./dom.js";
import * as format from "./format.js";
import { Tail } from "./output.js";
import { Feed, get } from "./server.js";
import {
  Actions,
  badge,
  card,
  confirm,
  empty,
  facts,
  happenings,
  nodeLink,
  prose,
  stretches,
  switcher,
  tile,
  waiting,
} from "./widgets.js";

/** @import {Page} from "./app.js" */
/** @import {Child} from "./dom.js" */
/** @import {Cost} from "./format.js" */
/** @import {Row} from "./jobs.js" */
/** @import {Visit} from "./server.js" */
/** @import {Happening} from "./widgets.js" */

/**
 * @typedef {object} Step
 * @property {string} id
 * @property {string} name
 * @property {string} state
 * @property {string} stage
 * @property {number} tasks
 * @property {number} elapsed
 * @property {number | null} cpuSeconds
 * @property {number | null} peakBytes
 */
/**
 * @typedef {object} Detail
 * @property {number} now
 * @property {Row} job
 * @property {number | null} family
 * @property {boolean} isComponent
 * @property {{shown: number, all: number}} attempts
 * @property {string} why
 * @property {Happening[]} timeline
 * @property {{isWhole: boolean, cpuSeconds: number, peakBytes: number | null, memoryBytes: number} | null} usage
 * @property {Cost | null} cost
 * @property {Cost | null} hourly
 * @property {string[] | null} nodes
 * @property {[string, string | null][]} facts
 * @property {number} stepCount
 * @property {Step[]} steps
 * @property {boolean} isBatch
 * @property {boolean} isOwn
 * @property {boolean} hasOwnErrors
 * @property {string[]} actions
 */
/** @typedef {{path?: string, text: string, isCut?: boolean}} Shown */

/** @type {Record<string, string>} The stages that take time. */
const STRETCHES = { held: "Held back", pending: "Waiting", starting: "Booting", running: "Running" };

/**
 * @param {Visit} visit
 * @param {string} id
 * @returns {Page}
 */
export function job(visit, id) {
  const route = `jobs/${encodeURIComponent(id)}`;
  /** @type {Feed<Detail>} */
  const detail = new Feed(visit, load, () => (isOver() ? 10_000 : 1500));
  const isOver = () => !["running", "pending"].includes(detail.data?.job.stage ?? "pending");
  const actions = new Actions(() => detail.refresh());
  const tails = { output: new Tail(`${route}/output?`), errors: new Tail(`${route}/output?errors=1`) };
  let tab = "output";
  /** @type {Feed<Shown | undefined>} */
  const file = new Feed(visit, readFile, () => (isOver() || tab === "script" ? 10_000 : 1000));

  async function load() {
    /** @type {Detail} */
    const data = await get(route);
    const last = detail.data;
    if (data.job.state !== last?.job.state || data.attempts.all !== last.attempts.all) setTimeout(() => file.refresh());
    return data;
  }

  async function readFile() {
    const data = detail.data;
    if (!data?.isOwn || !data.isBatch) return undefined;
    if (tab === "script") return get(`${route}/script`);
    return data.usage ? tails[tab === "errors" ? "errors" : "output"].read(data.attempts.all) : undefined;
  }

  /** @param {string} chosen */
  function choose(chosen) {
    [tab, file.data, file.failure] = [chosen, undefined, undefined];
    visit.redraw();
    void file.refresh();
  }

  /** @param {Detail} data */
  function files({ isOwn, isBatch, hasOwnErrors, usage, job: { user } }) {
    if (!isOwn)
      return card("Output", null, empty("This is private.", `Only ${user} can read this job's output and script.`));
    if (!isBatch)
      return card(
        "Output",
        null,
        empty("This job is interactive.", "Its output goes to the terminal that started it."),
      );
    /** @type {[string, Child][]} */
    const tabs = [
      ["output", "Output"],
      ["errors", "Errors"],
      ["script", "Script"],
    ];
    const chooser = switcher(
      "File",
      tabs.filter(([name]) => hasOwnErrors || name !== "errors"),
      tab,
      choose,
    );
    if (!usage && tab !== "script") {
      return card(
        "Output",
        chooser,
        isOver()
          ? empty("It never started.", "So it wrote nothing.")
          : empty("Nothing yet.", "Output appears here once the job starts."),
      );
    }
    if (!file.data)
      return card(
        "Output",
        chooser,
        waiting(file.failure, tab !== "script" && "The file may be on a disk that only the job's node has."),
      );
    const { path, text, isCut } = file.data;
    // Laid out from the bottom, it stays at the end until the reader scrolls up.
    const pane = h(
      "div.terminal",
      {
        key: tab,
        tabindex: 0,
        role: "log",
        "aria-live": "off",
        "aria-label": format.title(tab),
        class: path && "tail",
      },
      h("pre", {}, text),
    );
    const note = path && h("p.aside.path", {}, isCut ? "The end of " : "", path);
    return card(
      "Output",
      chooser,
      text ? pane : empty("The file is empty.", !isOver() && "What the job writes will appear here."),
      note,
    );
  }

  /** @param {Detail} data */
  function buttons({ actions: verbs, isComponent, family, job: { label, name } }) {
    const toggle = verbs.find((verb) => verb !== "cancel");
    const cancel = async () => {
      const answer = await confirm({
        title: `Cancel job ${isComponent ? family : label}?`,
        text: `“${name}” will end${isComponent ? " with all of the job's components" : ""}, and this cannot be undone.`,
        verb: "Cancel job",
      });
      if (answer !== undefined) await actions.send(`${route}/cancel`);
    };
    return h(
      "div.buttons",
      {},
      toggle && h("button", { onclick: () => actions.send(`${route}/${toggle}`) }, format.title(toggle)),
      verbs.includes("cancel") && h("button.danger", { onclick: cancel }, "Cancel"),
    );
  }

  return {
    title: () => `Job ${detail.data?.job.label ?? id}`,
    view() {
      const data = detail.data;
      if (!data) return waiting(detail.failure, h("a", { href: "#/jobs" }, "Back to the jobs"));
      const { job: row, nodes, family } = data;
      const stage = row.state === "CONFIGURING" ? "starting" : row.stage;
      const siblings = family !== null && [" · ", h("a", { href: familyLink(data) }, `all of ${family}`)];
      const links =
        nodes &&
        h(
          "span.links",
          {},
          nodes.map((name) => h("a", { href: nodeLink(name) }, name)),
        );
      return [
        h(
          "header.title",
          {},
          h(
            "div",
            {},
            h("h1", {}, h("bdi", {}, row.name), badge(stage, row.state)),
            h("p.aside", {}, `Job ${row.label} · ${row.user} · ${row.partition}`, siblings),
          ),
          buttons(data),
        ),
        actions.view(),
        h("section.notice", { "data-tone": stage, "aria-label": "Why" }, prose(data.why)),
        usage(data),
        h(
          "div.columns",
          {},
          h("div", {}, files(data), steps(data)),
          h("div", {}, timeline(data), card("Details", null, facts([["Nodes", links], ...data.facts]))),
        ),
      ];
    },
  };
}

/**
 * The queue soon forgets those that have ended.
 * @param {Detail} data
 */
function familyLink({ family, isComponent, job: { submitted }, now }) {
  const days = [1, 7].find((count) => now - submitted < count * 86_400_000) ?? 30;
  return `#/jobs?${new URLSearchParams({ q: `${family}${isComponent ? "+" : "_"}*`, days: String(days) })}`;
}

/** @param {Detail} data */
function usage({ usage: used, job: row, cost, hourly, attempts }) {
  const limit = row.limit === null ? "no limit" : format.span(row.limit);
  if (!used) {
    const gpus = row.gpus > 0 && tile("GPUs", format.count(row.gpus), "asked for");
    const time = tile("Time limit", row.limit === null ? "None" : limit, "from its start");
    return h("div.tiles", {}, tile("CPUs", format.count(row.cpus), "asked for"), gpus, time);
  }
  const seconds = row.elapsed ?? 0;
  const [busy, peak] = [Math.min(used.cpuSeconds / Math.max(seconds, 1), row.cpus), used.peakBytes];
  // Some step that still runs could not be measured.
  const floor = used.isWhole ? "" : "≥ ";
  const runs =
    attempts.shown > 1 && `for ${attempts.shown < attempts.all ? "the last" : "its"} ${attempts.shown} attempts`;
  const fullness = (peak ?? 0) / used.memoryBytes;
  const memory = used.memoryBytes ? `at its peak, of ${format.bytes(used.memoryBytes)} asked for` : "at its peak";
  return h(
    "div.tiles",
    {},
    tile(
      "CPUs used",
      used.isWhole || busy >= 0.05 ? floor + format.count(busy) : "–",
      `on average, of ${format.count(row.cpus)} asked for`,
      {
        share: busy / row.cpus,
      },
    ),
    tile("Memory used", peak === null ? "–" : floor + format.bytes(peak), memory, {
      share: used.memoryBytes ? fullness : undefined,
      tone: fullness > 0.9 || row.state === "OUT_OF_MEMORY" ? "failed" : "running",
    }),
    tile("Time", format.span(seconds), row.limit === null ? limit : `of ${limit}`, {
      share: row.limit ? seconds / row.limit : undefined,
    }),
    cost &&
      tile(
        "Cost",
        format.cost(cost),
        hourly?.dollars ? `${runs || "so far"}, at ${format.cost(hourly)}/h` : runs || "its share of its machines",
      ),
  );
}

/** @param {Detail} data */
function timeline({ timeline: events, attempts, now }) {
  /** @type {Map<string, number>} */
  const seconds = new Map();
  events.forEach(({ at, stage }, index) => {
    const until = Math.min(events[index + 1]?.at ?? now, now);
    if (stage in STRETCHES) seconds.set(stage, (seconds.get(stage) ?? 0) + Math.max(until - at, 0) / 1000);
  });
  const parts = [...seconds].map(([tone, length]) => ({ label: STRETCHES[tone] ?? tone, tone, seconds: length }));
  const { shown, all } = attempts;
  const cut = shown < all && h("span.aside", {}, `The last ${shown} of ${format.count(all)} attempts`);
  return card("Timeline", cut, stretches(parts), happenings(events, now));
}

/** @param {Detail} data */
function steps({ steps: all, stepCount }) {
  const headings = ["Step", "State", "Tasks", "Time", "CPU time", "Memory"].map((text, index) =>
    h("th", { scope: "col", class: index > 1 && "number" }, text),
  );
  const row = (/** @type {Step} */ { id, name, stage, state, tasks, elapsed, cpuSeconds, peakBytes }) => {
    const figures = [
      format.count(tasks),
      format.span(elapsed),
      cpuSeconds === null ? "–" : format.span(cpuSeconds),
      peakBytes === null ? "–" : format.bytes(peakBytes),
    ];
    const label = h("td.name", {}, id, name !== id && h("span.aside", {}, " ", name));
    return h(
      "tr",
      { key: `step ${id}` },
      label,
      h("td", {}, badge(stage, state)),
      figures.map((text) => h("td.number", {}, text)),
    );
  };
  const cut = stepCount > all.length && h("span.aside", {}, `The last ${all.length} of ${format.count(stepCount)}`);
  const table = h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, all.map(row)));
  return all.length > 0 && card("Steps", cut, h("div.scroll", { tabindex: 0 }, table));
}
