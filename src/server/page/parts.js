// What the views share. Text reaches the page only as text nodes.

/** @import { Task } from "./api.js" */
/** @typedef {Node | string | null | undefined | false} Child */

const MAX_DIFF_LINES = 3000;
/** @type {Record<string, [string, string]>} */
const STATUSES = {
  queued: ["Queued", "idle"],
  running: ["Running", "busy"],
  completed: ["Completed", "good"],
  no_changes: ["No changes", "idle"],
  cancelled: ["Cancelled", "idle"],
  failed: ["Failed", "bad"],
  verification_failed: ["Checks failed", "bad"],
  timed_out: ["Timed out", "warn"],
  budget_exhausted: ["Over budget", "warn"],
  max_iterations: ["Out of steps", "warn"],
  stuck: ["Stuck", "warn"],
};
/** Each level of evidence: its name, its tone and its meaning. @type {Record<string, [string, string, string]>} */
const LEVELS = {
  proven: ["Proven", "good", "something fails without the change and passes with it"],
  passing: ["Passing", "idle", "no check is shown to need the change"],
  altered: ["Altered", "warn", "existing tests were changed; review these"],
  failing: ["Failing", "bad", "a check fails"],
};
export const STATUS_NAMES = Object.entries(STATUSES).map(([status, [name]]) => [status, name]);

/** @param {Child[]} children */
const present = (children) => children.flatMap((child) => (child ? [child] : []));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>> | string} properties Or a class.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), typeof properties === "string" ? { className: properties } : properties);
  element.append(...present(children));
  return element;
}

/** @param {Element} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Draws only if `state` has changed, so that focus, selections and open folds last.
 * @param {Element} parent @param {unknown} state @param {() => Child[]} draw
 */
export function redraw(parent, state, draw) {
  const key = JSON.stringify(state);
  if (drawn.get(parent) !== key) fill(parent, ...draw());
  drawn.set(parent, key);
}

/** @param {Task} task */
export const isActive = (task) => task.status === "queued" || task.status === "running";

/** @param {string} project @param {string} [id] */
export const linkTo = (project, id) => `#/${encodeURIComponent(project)}${id ? `/${encodeURIComponent(id)}` : ""}`;

/** Null until the task has ended, and if no check ran. @param {Task} task */
export function level(task) {
  const known = LEVELS[task.evidence?.level ?? ""];
  return known ? { name: known[0], tone: known[1], meaning: known[2] } : null;
}

/** @param {Task} task */
export const isAltered = (task) => task.evidence?.level === "altered";

/** @param {Task} task */
export function badges(task) {
  const [name, tone] = STATUSES[task.status] ?? [task.status, "idle"];
  const isStopping = task.cancel_requested && isActive(task);
  const shown = task.status === "completed" || isAltered(task) ? level(task) : null;
  return [
    el("span", `badge ${isAltered(task) && tone === "good" ? "warn" : tone}`, isStopping ? "Stopping" : name),
    shown && el("span", { className: `badge ${shown.tone}`, title: shown.meaning }, shown.name),
    task.status === "completed" && !task.verified && el("span", "badge warn", "Not verified"),
    task.mock && el("span", "badge warn", "Mock result"),
  ];
}

/** The link comes from a forge or a worker, so only the web's schemes count. @param {Task} task @param {string} className */
export function pullRequestLink(task, className) {
  if (!task.pr_url || !/^https?:\/\//i.test(task.pr_url)) return null;
  const number = task.pr_url.match(/\/(\d+)$/)?.[1];
  return el("a", { className, href: task.pr_url, target: "_blank", rel: "noopener" }, `Pull request${number ? ` #${number}` : ""} ↗`);
}

/** @param {string} repo */
export const shortRepo = (repo) => repo.replace(/\.git\/?$/, "").split(/[/:]/).slice(-2).join("/");

/** @param {Task} task */
export function cost(task) {
  if (task.cost_usd === null) return task.usage.output_tokens ? "cost unknown" : "";
  return `$${task.cost_usd.toFixed(task.cost_usd < 0.1 ? 3 : 2)}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** @param {number} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : new Date(time).toLocaleDateString();
}

/** @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return /^(the|a|send|there) /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
}

/** @param {unknown} error @param {...Child} more */
export const alert = (error, ...more) => el("p", { className: "notice bad", role: "alert" }, sentence(error), " ", ...more);

/** @param {string} what */
export const loading = (what) => el("p", { className: "state waiting", role: "status" }, `Loading ${what}…`);

/** @param {string} title @param {...Child} more */
export const empty = (title, ...more) => el("div", "state", el("strong", "", title), el("p", "", ...more));

/** A block that may scroll, and so must take the focus. @param {string} className @param {...Child} children */
export const block = (className, ...children) => el("pre", { className, tabIndex: 0 }, ...children);

/** @param {string} text One file's unified diff. */
export function diff(text) {
  const all = text.trimEnd().split("\n");
  const start = all.findIndex((line) => line.startsWith("@@"));
  const lines = start < 0 ? [text.includes("GIT binary patch") ? "A binary file." : "No lines changed."] : all.slice(start);
  /** @type {Record<string, string>} */
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  /** @param {string} mark */
  const count = (mark) => lines.filter((line) => line[0] === mark).length;
  const draw = () =>
    block(
      "diff",
      ...lines.slice(0, MAX_DIFF_LINES).map((line) => el("span", kinds[line[0]] ?? "", `${line}\n`)),
      lines.length > MAX_DIFF_LINES && el("span", "hunk", `… ${lines.length - MAX_DIFF_LINES} more lines`),
    );
  const size = el("span", "size", el("span", "plus", `+${count("+")}`), " ", el("span", "minus", `−${count("-")}`));
  return { draw, size, lines: lines.length };
}

/** Its body is drawn when it first opens. @param {Child[]} summary @param {() => Child[]} draw @param {boolean} isOpen */
export function fold(summary, draw, isOpen) {
  const body = el("div", "");
  const details = el("details", { className: "fold", open: isOpen }, el("summary", "", ...summary), body);
  const show = () => details.open && redraw(body, true, draw);
  details.addEventListener("toggle", show);
  show();
  return details;
}
