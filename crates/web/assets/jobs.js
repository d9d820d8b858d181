// The list of jobs. The controller searches and sorts, so only one page of them is ever here.

import { h } from "./dom.js";
import * as format from "./format.js";
import { Feed, get } from "./server.js";
import { badge, empty, switcher, waiting } from "./widgets.js";

/** @import {Page} from "./app.js" */
/** @import {Child} from "./dom.js" */
/** @import {Cost} from "./format.js" */
/** @import {Visit} from "./server.js" */

/**
 * @typedef {object} Row
 * @property {number} id
 * @property {string} label
 * @property {string} name
 * @property {string} user
 * @property {string} partition
 * @property {string} state
 * @property {string} stage
 * @property {string | null} reason
 * @property {string | null} nodes
 * @property {number} cpus
 * @property {number} gpus
 * @property {number} submitted
 * @property {number | null} elapsed
 * @property {number | null} limit
 * @property {Cost | null} cost
 */
/**
 * @typedef {object} Found
 * @property {number} now
 * @property {Row[]} jobs
 * @property {number} records
 * @property {number} offset
 * @property {number} pageLength
 * @property {number} depth
 * @property {[string, number][]} stages
 * @property {string[]} partitions
 */

/** @param {Row} job */
function size({ cpus, gpus }) {
  return format.counted(cpus, "CPU") + (gpus ? `, ${format.counted(gpus, "GPU")}` : "");
}

/**
 * @param {Row[]} rows
 * @param {number} now
 * @param {(label: string, order: string, kind: string) => Child} [heading]
 */
export function jobTable(rows, now, heading = (label, _, kind) => h(`th.${kind}`, { scope: "col" }, label)) {
  const hasCosts = rows.some((job) => job.cost?.dollars);
  const plain = (/** @type {string} */ label, /** @type {string} */ kind) => h(`th.${kind}`, { scope: "col" }, label);
  const row = (/** @type {Row} */ job) =>
    h(
      "tr",
      // The link covers the row, so only the row's own title can give what a cell cuts short.
      { key: `job ${job.id}`, title: [job.name, job.reason ?? job.nodes].filter(Boolean).join("\n") },
      h("td.id", {}, h("a", { href: `#/jobs/${job.id}` }, job.label)),
      h("td.name", {}, h("bdi", {}, job.name)),
      h("td.user", {}, job.user),
      h("td.state", {}, badge(job.state === "CONFIGURING" ? "starting" : job.stage, job.state)),
      h("td.partition", {}, job.partition),
      h("td.where", { class: job.reason && "aside" }, job.reason ?? job.nodes),
      h("td.size", {}, size(job)),
      h("td.time.number", { class: job.elapsed === null && "aside" }, time(job, now)),
      hasCosts && h("td.cost.number", {}, job.cost && format.cost(job.cost)),
    );
  const headings = [
    heading("Job", "id", "id"),
    heading("Name", "name", "name"),
    heading("User", "user", "user"),
    heading("State", "", "state"),
    plain("Partition", "partition"),
    plain("Nodes or reason", "where"),
    heading("Size", "size", "size"),
    heading("Time", "time", "time.number"),
    hasCosts && plain("Cost", "cost.number"),
  ];
  return h("table.jobs", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(row)));
}

/**
 * @param {Row} job
 * @param {number} now
 */
function time({ elapsed, stage, submitted }, now) {
  if (elapsed !== null) return format.span(elapsed);
  return stage === "pending" && `waits ${format.span(Math.round((now - submitted) / 1000))}`;
}

/**
 * @param {Visit} visit
 * @param {URLSearchParams} query
 * @returns {Page}
 */
export function jobs(visit, query) {
  /** @type {Feed<Found>} */
  const found = new Feed(
    visit,
    () => get(`jobs?${query}`),
    () => (query.has("days") ? 10_000 : 1500),
  );
  let typing = 0;

  /**
   * The address holds the search, so that it can be kept and shared.
   * @param {Record<string, string>} changes
   * @param {number} [pause]
   */
  function change(changes, pause = 0) {
    for (const [name, value] of Object.entries({ page: "", ...changes })) {
      if (value) query.set(name, value);
      else query.delete(name);
    }
    history.replaceState(null, "", `#/jobs${query.size ? `?${query}` : ""}`);
    clearTimeout(typing);
    typing = setTimeout(() => found.refresh(), pause);
    visit.redraw();
  }

  /**
   * @param {string} name
   * @param {string} label
   * @param {string[][]} options
   */
  function menu(name, label, options) {
    const onchange = (/** @type {Event} */ event) =>
      change({ [name]: /** @type {HTMLSelectElement} */ (event.target).value });
    const items = options.map(([value, text]) =>
      h("option", { value, selected: value === (query.get(name) ?? "") }, text),
    );
    return h("select", { "aria-label": label, onchange }, items);
  }

  /** @type {(label: string, order: string, kind: string) => Child} */
  function heading(label, order, kind) {
    const [isChosen, isReversed] = [(query.get("order") ?? "") === order, query.has("reverse")];
    const direction = ["id", "size", "time"].includes(order) === isReversed ? "ascending" : "descending";
    const onclick = () => change({ order, reverse: isChosen && !isReversed ? "1" : "" });
    return h(`th.${kind}`, { scope: "col", "aria-sort": isChosen && direction }, h("button", { onclick }, label));
  }

  /** @param {Found} data */
  function pager({ jobs: rows, records, offset, pageLength, depth }) {
    const page = offset / pageLength + 1;
    const isLast = offset + pageLength >= Math.min(records, depth);
    const turn = (/** @type {string} */ label, /** @type {number} */ to, /** @type {boolean} */ isOff) =>
      h(
        "button",
        { "aria-disabled": String(isOff), onclick: () => isOff || change({ page: to > 1 ? String(to) : "" }) },
        label,
      );
    const advice = isLast && records > depth ? ". Narrow the search, or reverse the order, to see the rest" : "";
    const range = `${format.count(offset + 1)}–${format.count(offset + rows.length)} of ${format.counted(records, "row")}${advice}`;
    const buttons =
      records > pageLength &&
      h("div.buttons", {}, turn("Previous", page - 1, page === 1), turn("Next", page + 1, isLast));
    return h("footer.pager", {}, h("span.aside", { role: "status" }, range), buttons);
  }

  function nothing() {
    const narrowing = ["q", "stage", "mine", "partition", "page"];
    const link = (/** @type {string} */ text, /** @type {Record<string, string>} */ changes) =>
      h("button", { onclick: () => change(changes) }, text);
    const older = !query.has("days") && link("Look in the last week", { days: "7" });
    if (narrowing.some((name) => query.has(name))) {
      return empty(
        "No job matches.",
        h(
          "span.buttons",
          {},
          link("Clear the filters", Object.fromEntries(narrowing.map((name) => [name, ""]))),
          older,
        ),
      );
    }
    return empty(
      older ? "The queue is empty." : "No job ran in that time.",
      "Try ",
      h("code", {}, "sbatch --wrap 'sleep 60'"),
      ".",
      h("span.buttons", {}, older),
    );
  }

  return {
    title: () => "Jobs",
    view() {
      const data = found.data;
      const total = data?.stages.reduce((sum, [, count]) => sum + count, 0);
      const counts = [/** @type {const} */ (["", total]), ...(data?.stages ?? [])];
      /** @type {[string, Child][]} */
      const stages = counts.map(([stage, count]) => [
        stage,
        [format.title(stage || "all"), count !== undefined && h("b", {}, format.count(count))],
      ]);
      const search = h("input.search", {
        id: "search",
        type: "search",
        value: query.get("q") ?? "",
        maxlength: 200,
        placeholder: "Search by name, id, user, account or node",
        "aria-label": "Search jobs",
        "aria-keyshortcuts": "/",
        oninput: (/** @type {Event} */ event) =>
          change({ q: /** @type {HTMLInputElement} */ (event.target).value }, 150),
      });
      const results = data?.jobs.length ? [jobTable(data.jobs, data.now, heading), pager(data)] : nothing();
      return [
        h("h1.unseen", {}, "Jobs"),
        h(
          "div.filters",
          { role: "search" },
          search,
          menu("mine", "Whose", [
            ["", "All users"],
            ["1", "Only mine"],
          ]),
          menu("partition", "Partition", [
            ["", "All partitions"],
            ...(data?.partitions ?? []).map((name) => [name, name]),
          ]),
          menu("days", "Period", [
            ["", "In the queue"],
            ["1", "Last day"],
            ["7", "Last week"],
            ["30", "Last month"],
          ]),
        ),
        switcher("State", stages, query.get("stage") ?? "", (stage) => change({ stage })),
        h("section.card.flush", { "aria-label": "Jobs" }, data ? results : waiting(found.failure)),
      ];
    },
  };
}
