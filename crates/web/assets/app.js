// Signs in, follows the address, and draws the frame round each page.

import { h, render } from "./dom.js";
import * as format from "./format.js";
import { job } from "./job.js";
import { jobs } from "./jobs.js";
import { node } from "./node.js";
import { overview } from "./overview.js";
import { asFailure, get, session } from "./server.js";
import { empty } from "./widgets.js";

/** @import {Child} from "./dom.js" */
/** @import {Visit} from "./server.js" */
/** @typedef {{title: () => string, view: () => Child}} Page */

const THEME = "drover.theme";
const root = /** @type {HTMLElement} */ (document.getElementById("app"));

/** @type {{user: string, cluster: string} | undefined} */
let me;
/** @type {{page: Page, visit: Visit, section: string, key: string} | undefined} */
let current;
let leaving = new AbortController();
let signedOutFor = "";
let visits = 0;

/**
 * @param {Visit} visit
 * @param {string[]} path
 * @param {URLSearchParams} query
 * @returns {Page}
 */
function pageAt(visit, [section = "", subject], query) {
  if (section === "") return overview(visit);
  if (section === "jobs") return subject ? job(visit, subject) : jobs(visit, query);
  if (section === "nodes" && subject) return node(visit, subject);
  return {
    title: () => "Not found",
    view: () => empty("There is no such page.", h("a", { href: "#/" }, "Go to the overview")),
  };
}

/** @param {string} part */
function decoded(part) {
  return new URLSearchParams(`part=${part.replaceAll("+", "%2B")}`).get("part") ?? "";
}

async function navigate() {
  leaving.abort();
  // Its question was about the page that is left.
  document.querySelector("dialog")?.close();
  const { signal } = (leaving = new AbortController());
  const code = /^#code=(\w+)/.exec(location.hash)?.[1];
  if (code) {
    history.replaceState(null, "", "#/");
    me = undefined;
    await session.open(code).catch((error) => (signedOutFor = asFailure(error).message));
  }
  const [path = "", query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [parts, visit] = [path.split("/").map(decoded), { signal, redraw, feeds: new Set() }];
  if (signal.aborted) return;
  current = session.isOpen
    ? {
        page: pageAt(visit, parts, new URLSearchParams(query)),
        visit,
        section: parts[0] ?? "",
        key: `visit ${++visits}`,
      }
    : undefined;
  redraw();
  if (visits > 1) document.querySelector("main")?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

let isAskingWho = false;

async function learnWho() {
  isAskingWho = true;
  me = await get("me").catch(() => undefined);
  if (me) redraw();
  isAskingWho = false;
}

function redraw() {
  if (!current) {
    document.title = "Sign in · Drover";
    return render(root, signIn());
  }
  if (!me && !isAskingWho) void learnWho();
  const { page, visit, section, key } = current;
  const outage = [...visit.feeds].find((feed) => feed.failure?.isPassing)?.failure;
  document.title = [page.title(), me?.cluster ?? "Drover"].join(" · ");
  render(root, [
    h("button.skip", { onclick: () => document.querySelector("main")?.focus() }, "Skip to the content"),
    masthead(section, !outage),
    h(
      "div.outage",
      { role: "status" },
      outage && `${format.sentence(outage.message)} What is shown may be out of date.`,
    ),
    h("main", { key, tabindex: -1, class: outage && "stale" }, page.view()),
  ]);
}

/**
 * @param {string} section
 * @param {boolean} isLive
 */
function masthead(section, isLive) {
  const link = (/** @type {string} */ to, /** @type {string} */ text) =>
    h("a", { href: `#/${to}`, "aria-current": section === to && "page" }, text);
  const other = isDark() ? "light" : "dark";
  const icon = h(
    "svg",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    h("circle", { cx: 8, cy: 8, r: 6.25 }),
    h("path", { d: "M8 2a6 6 0 0 1 0 12z" }),
  );
  return h(
    "header.masthead",
    {},
    h("span.brand", {}, h("img", { src: "assets/icon.svg", alt: "Drover" }), h("span", {}, me?.cluster)),
    h("nav", {}, link("", "Overview"), link("jobs", "Jobs")),
    h("span.live", { "data-tone": isLive ? "idle" : "down" }, isLive ? "Live" : "Offline"),
    h(
      "button.quiet.theme",
      { "aria-label": `Use the ${other} theme`, title: `Use the ${other} theme`, onclick: () => setTheme(other) },
      icon,
    ),
    h("span.me", {}, me?.user),
    h("button.quiet", { onclick: () => session.close("") }, "Sign out"),
  );
}

function signIn() {
  return h(
    "main.welcome",
    { key: "welcome" },
    h("img", { src: "assets/icon.svg", alt: "" }),
    h("h1", {}, "Sign in to Drover"),
    signedOutFor && h("p.failure", { role: "alert" }, format.sentence(signedOutFor)),
    h("p", {}, "Run this on the cluster, and open the link that it prints."),
    h("pre", {}, "drover web"),
  );
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function isDark() {
  return (localStorage.getItem(THEME) ?? (systemIsDark.matches ? "dark" : "light")) === "dark";
}

/**
 * Choosing the system's own theme goes back to following the system.
 * @param {string | null} theme
 */
function setTheme(theme) {
  if (theme === null || (theme === "dark") === systemIsDark.matches) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, theme);
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  if (current) redraw();
}

addEventListener("hashchange", navigate);
// Another tab has signed in or out.
addEventListener("storage", ({ key }) => {
  if (key === THEME) return setTheme(localStorage.getItem(THEME));
  me = undefined;
  void navigate();
});
addEventListener("signedout", (event) => {
  if (!current) return;
  [signedOutFor, me] = [/** @type {CustomEvent<string>} */ (event).detail, undefined];
  void navigate();
});
addEventListener("keydown", async (event) => {
  if (
    event.key !== "/" ||
    event.ctrlKey ||
    event.metaKey ||
    event.target instanceof HTMLInputElement ||
    document.querySelector("dialog[open]")
  )
    return;
  event.preventDefault();
  if (!document.getElementById("search")) {
    history.pushState(null, "", "#/jobs");
    await navigate();
  }
  document.getElementById("search")?.focus();
});
setTheme(localStorage.getItem(THEME));
void navigate();
