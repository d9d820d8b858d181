// A chart of levels over time, which a pointer or the arrow keys can read.

import { h } from "./dom.js";
import * as format from "./format.js";

/** @typedef {Record<string, number> & {at: number}} Sample */
/** @typedef {{now: number, length: number, step: number, samples: Sample[]}} Trend */
/** @typedef {{field: string, label: string, tone: string, isCeiling?: boolean}} Series */
/** @typedef {{at: number | undefined, move: (at: number | undefined) => void}} Cursor */

const [WIDTH, HEIGHT] = [1000, 100];

/**
 * A round number whose half is round too.
 * @param {number} most
 */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 4, 6, 8, 10].find((multiple) => multiple * unit >= most) ?? 10);
}

/**
 * The runs of samples in which none is missing.
 * @param {Trend} trend
 */
function runs({ samples, step }) {
  /** @type {Sample[][]} */
  const all = [];
  for (const sample of samples) {
    const run = all.at(-1);
    if (run && sample.at - (run.at(-1)?.at ?? 0) <= 2 * step) run.push(sample);
    else all.push([sample]);
  }
  return all;
}

/**
 * @param {string} title
 * @param {Trend} trend
 * @param {Series[]} series
 * @param {Cursor} cursor
 * @param {(value: number) => string} [show]
 */
export function chart(title, trend, series, cursor, show = format.count) {
  const { samples, now, step, length } = trend;
  // A young cluster's few samples fill the width.
  const from = Math.max(now - length, Math.min(samples[0]?.at ?? now, now - length / 12));
  const level = (/** @type {Sample | undefined} */ sample, /** @type {Series} */ { field }) => sample?.[field] ?? 0;
  const most = Math.max(...samples.flatMap((sample) => series.map((line) => level(sample, line))), 0);
  const top = ceiling(show === format.count ? Math.max(most, 2) : Math.max(most || 1, 0.02));
  const x = (/** @type {number} */ at) => Math.min(Math.max((at - from) / (now - from), 0), 1) * WIDTH;
  const paths = series.flatMap((line) =>
    runs(trend).flatMap((run) => {
      const y = (/** @type {Sample | undefined} */ sample) => (HEIGHT * (1 - level(sample, line) / top)).toFixed(1);
      const [start, end] = [x(run[0]?.at ?? 0), x((run.at(-1)?.at ?? 0) + step)];
      const edge = `M${run.map((sample) => `${x(sample.at).toFixed(1)},${y(sample)}`).join("L")}L${end},${y(run.at(-1))}`;
      const area = !line.isCeiling && h("path.area", { d: `${edge}V${HEIGHT}H${start}Z`, "data-tone": line.tone });
      return [area, h("path.line", { d: edge, "data-tone": line.tone, class: line.isCeiling && "ceiling" })];
    }),
  );
  const found = cursor.at === undefined ? -1 : samples.findLastIndex((sample) => sample.at <= (cursor.at ?? 0));
  const index = found < 0 ? samples.length - 1 : found;
  const read = samples[index];
  const when = (/** @type {number} */ at) => (length > 2 * 86_400_000 ? format.day(at) : format.moment(at, at, false));
  const plot = {
    tabindex: 0,
    role: "slider",
    "aria-label": title,
    "aria-valuemin": 0,
    "aria-valuemax": samples.length - 1,
    "aria-valuenow": index,
    "aria-valuetext": [
      format.moment(read?.at ?? now, now),
      ...series.map((it) => `${it.label} ${show(level(read, it))}`),
    ].join(", "),
    onpointermove: (/** @type {PointerEvent} */ event) => {
      const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      cursor.move(from + ((event.clientX - box.left) / box.width) * (now - from));
    },
    onpointerleave: () => cursor.move(undefined),
    onblur: () => cursor.move(undefined),
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      const next =
        samples[{ ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: samples.length - 1 }[event.key] ?? -1];
      if (!next) return;
      event.preventDefault();
      cursor.move(next.at);
    },
  };
  const key = series.map((line) =>
    h("li", { "data-tone": line.tone }, line.label, h("b", {}, show(level(read, line)))),
  );
  const mark = read && found >= 0 && x(read.at) / WIDTH;
  return h(
    "figure.chart",
    {},
    h("figcaption", {}, h("h3", {}, title), h("ul.legend", {}, key)),
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [top, top / 2, 0].map((value) => h("span", {}, show(value).replace(/\.00$/, ""))),
    ),
    h(
      "div.plot",
      plot,
      h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" }, paths),
      read &&
        typeof mark === "number" &&
        h("span.cursor", { style: { "--at": mark } }, h("time", {}, format.moment(read.at, now))),
    ),
    h(
      "div.times",
      { "aria-hidden": "true" },
      [when(from), when((from + now) / 2), "now"].map((text) => h("span", {}, text)),
    ),
  );
}
