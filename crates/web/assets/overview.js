// The cluster at a glance.

import { chart } from "./charts.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { Feed, get } from "./server.js";
import { card, empty, nodeLink, prose, switcher, tile, waiting } from "./widgets.js";

/** @import {Page} from "./app.js" */
/** @import {Series, Trend} from "./charts.js" */
/** @import {Tree} from "./dom.js" */
/** @import {Cost} from "./format.js" */
/** @import {Visit} from "./server.js" */

/** @typedef {{used: number, up: number}} Fill */
/** @typedef {[name: string, condition: string, used: number, cpus: number]} Cell */
/** @typedef {{name: string, machines: string[] | null, hourly: Cost | null, nodes: Cell[], moreOff: number}} Group */
/**
 * @typedef {object} Overview
 * @property {string | null} place
 * @property {boolean} hidesJobs
 * @property {boolean} hidesNodes
 * @property {Record<string, number>} jobs
 * @property {Fill} cpus
 * @property {Fill | null} gpus
 * @property {{month: Cost, hourly: Cost, budget: number | null} | null} spend
 * @property {Group[]} groups
 * @property {string[]} problems
 */

/** @type {Record<string, string>} */
export const CONDITIONS = {
  full: "Full",
  mixed: "Partly used",
  idle: "Idle",
  starting: "Starting",
  stopping: "Stopping",
  draining: "Draining",
  drained: "Drained",
  silent: "Not responding",
  down: "Down",
  off: "Off",
};

const MAX_PROBLEMS = 4;

/**
 * @param {Visit} visit
 * @returns {Page}
 */
export function overview(visit) {
  let span = "hour";
  /** @type {Feed<Overview>} */
  const cluster = new Feed(visit, () => get("overview"));
  /** @type {Feed<Trend>} */
  const trend = new Feed(
    visit,
    () => get(`trend?span=${span}`),
    () => 5000,
  );
  /** @type {Map<string, string>} The node of each group that Tab stops at. */
  const stops = new Map();
  /** @type {{of: Overview, tree: Tree} | undefined} A pointer on a chart redraws the page, which leaves the map as it is. */
  let mapped;
  const cursor = {
    /** @type {number | undefined} */
    at: undefined,
    /** @param {number | undefined} at */
    move(at) {
      cursor.at = at;
      requestAnimationFrame(visit.redraw);
    },
  };

  /** @param {Overview} data */
  function charts({ hidesJobs, hidesNodes, gpus, spend }) {
    const past = trend.data;
    if (!past) return waiting(trend.failure);
    /** @type {(used: string, up: string) => Series[]} */
    const use = (used, up) => [
      { field: used, label: "In use", tone: "running" },
      { field: up, label: "Up", tone: "off", isCeiling: true },
    ];
    const queue = [
      { field: "pending", label: "Pending", tone: "pending" },
      { field: "running", label: "Running", tone: "running" },
    ];
    return h(
      "div.charts",
      {},
      !hidesJobs && chart("Queue", past, queue, cursor),
      !hidesNodes && chart("CPUs", past, use("cpusUsed", "cpus"), cursor),
      !hidesNodes && gpus && chart("GPUs", past, use("gpusUsed", "gpus"), cursor),
      spend && chart("Spend", past, [{ field: "hourly", label: "An hour", tone: "completed" }], cursor, format.dollars),
    );
  }

  /** @param {string} chosen */
  function choose(chosen) {
    span = chosen;
    void trend.refresh();
  }

  return {
    title: () => "Overview",
    view() {
      const data = cluster.data;
      if (!data) return waiting(cluster.failure);
      const spans = switcher(
        "Period",
        [
          ["hour", "Hour"],
          ["day", "Day"],
          ["month", "Month"],
        ],
        span,
        choose,
      );
      const hasCharts = !data.hidesJobs || !data.hidesNodes || data.spend;
      if (mapped?.of !== data) mapped = { of: data, tree: map(data, stops) };
      return [
        h("h1.unseen", {}, "Overview"),
        tiles(data),
        problems(data.problems),
        card("Nodes", data.place && h("span.aside", {}, `On ${data.place}`), mapped.tree),
        hasCharts && card("Over time", spans, charts(data)),
      ];
    },
  };
}

/** @param {Overview} data */
function tiles({ jobs, cpus, gpus, spend, groups, hidesJobs, hidesNodes }) {
  const sum = (/** @type {string[]} */ ...states) => states.reduce((total, state) => total + (jobs[state] ?? 0), 0);
  const nodes = groups.flatMap((group) => group.nodes);
  const among = (/** @type {string[]} */ ...conditions) => nodes.filter((node) => conditions.includes(node[1])).length;
  const fill = (/** @type {string} */ label, /** @type {Fill} */ { used, up }) =>
    tile(label, format.count(used), up ? `of ${format.count(up)} up` : "none up", { share: used / up });
  const [booting, starting] = [sum("CONFIGURING"), among("starting")];
  const all = groups.reduce((total, group) => total + group.moreOff, nodes.length);
  const whose = hidesJobs ? "that you may see" : "jobs and tasks";
  return h(
    "div.tiles",
    {},
    tile(
      "Running",
      format.count(sum("RUNNING", "SUSPENDED", "STOPPED", "COMPLETING")),
      booting ? `${format.count(booting)} more as nodes boot` : whose,
      {
        href: "#/jobs?stage=running",
      },
    ),
    tile("Pending", format.count(sum("PENDING", "SPECIAL_EXIT", "RESV_DEL_HOLD")), whose, {
      href: "#/jobs?stage=pending",
    }),
    !hidesNodes && [
      tile(
        "Nodes up",
        format.count(among("full", "mixed", "idle", "draining")),
        `of ${format.count(all)}${starting ? `, ${starting} starting` : ""}`,
      ),
      fill("CPUs in use", cpus),
      gpus && fill("GPUs in use", gpus),
    ],
    spend &&
      tile(
        "This month",
        format.cost(spend.month),
        [
          spend.budget !== null && `of ${format.dollars(spend.budget).replace(/\.00$/, "")} · `,
          spend.hourly.isPartial && !spend.hourly.dollars ? "for these machines" : `now ${format.cost(spend.hourly)}/h`,
        ],
        { share: spend.budget ? spend.month.dollars / spend.budget : undefined, tone: "completed" },
      ),
  );
}

/** @param {string[]} all */
function problems(all) {
  const items = all.map((text) => h("li", {}, prose(text.replaceAll("\n", " "))));
  const rest = items.splice(MAX_PROBLEMS);
  const more = rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), h("ul", {}, rest));
  return (
    all.length > 0 &&
    h("section.notice", { "data-tone": "pending" }, h("h2", {}, "Needs attention"), h("ul", {}, items), more)
  );
}

/**
 * @param {Overview} data
 * @param {Map<string, string>} stops
 */
function map({ groups, hidesNodes }, stops) {
  if (hidesNodes) return empty("This site keeps its nodes private.", "An administrator can see them.");
  if (!groups.length)
    return empty(
      "There are no nodes yet.",
      "Add a pool to the blueprint, or join a host with ",
      h("code", {}, "drover token"),
      ".",
    );
  const isDense = groups.reduce((sum, group) => sum + group.nodes.length, 0) > 600;
  return h(
    "div.groups",
    { class: isDense && "dense" },
    groups.map((group) => groupView(group, stops)),
  );
}

/**
 * @param {Group} group
 * @param {Map<string, string>} stops
 */
function groupView({ name, machines, hourly, nodes, moreOff }, stops) {
  const key = `${machines ? "pool" : "static"} ${name}`;
  const stop = nodes.find(([node]) => node === stops.get(key))?.[0] ?? nodes[0]?.[0];
  const cell = (/** @type {Cell} */ [node, condition, used, cpus]) => {
    const label = `${node}: ${CONDITIONS[condition]?.toLowerCase()}${used ? `, ${used} of ${cpus} CPUs` : ""}`;
    const style = condition === "mixed" ? { "--share": used / cpus } : undefined;
    return h("a.cell", {
      href: nodeLink(node),
      title: label,
      tabindex: node === stop ? 0 : -1,
      "data-tone": condition,
      "data-node": node,
      style,
    });
  };
  const legend = Object.entries(CONDITIONS).map(([condition, label]) => {
    const count = nodes.filter((node) => node[1] === condition).length + (condition === "off" ? moreOff : 0);
    return count > 0 && h("li", {}, h("span.cell", { "data-tone": condition }), label, h("b", {}, format.count(count)));
  });
  const about = [machines?.join(", ") ?? "static", hourly?.dollars && `${format.cost(hourly)}/h`]
    .filter(Boolean)
    .join(" · ");
  const cells = {
    role: "group",
    "aria-label": `Nodes of ${name}; the arrow keys move among them`,
    onkeydown: (/** @type {KeyboardEvent} */ event) => roam(event, (node) => stops.set(key, node)),
  };
  return h(
    "div.group",
    { key },
    h("div", {}, h("h3", {}, name || "Other nodes"), h("span.aside", {}, about)),
    h(
      "div",
      {},
      h("div.cells", cells, nodes.map(cell)),
      h("ul.legend.plain", {}, legend, moreOff > 0 && h("li", {}, `${format.count(moreOff)} of those are not drawn`)),
    ),
  );
}

/**
 * @param {KeyboardEvent} event
 * @param {(node: string) => void} remember
 */
function roam(event, remember) {
  const grid = /** @type {HTMLElement} */ (event.currentTarget);
  const cells = [...grid.querySelectorAll("a")];
  const [at, row] = [
    cells.findIndex((cell) => cell === event.target),
    getComputedStyle(grid).gridTemplateColumns.split(" ").length,
  ];
  const moves = {
    ArrowLeft: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at - row,
    ArrowDown: at + row,
    Home: 0,
    End: cells.length - 1,
  };
  const next = cells[/** @type {Record<string, number>} */ (moves)[event.key] ?? -1];
  if (!next || event.altKey) return;
  event.preventDefault();
  cells[at]?.setAttribute("tabindex", "-1");
  next.tabIndex = 0;
  next.focus();
  remember(next.dataset.node ?? "");
}
