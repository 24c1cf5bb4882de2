// A project: the form for a new task, and its tasks as they go.

/** @import { Me, Project, Task, TaskPage } from "./api.js" */
import { call, Refusal, rest, tasksPath } from "./api.js";
import { ago, alert, badges, cost, el, empty, fill, isActive, isAltered, level, linkTo, loading, pullRequestLink, redraw, shortRepo, STATUS_NAMES } from "./parts.js";

const REFRESH_MS = 1000;
const PAGE_SIZE = "25";
/** What is typed and not yet sent, by project. @type {Map<string, string>} */
const drafts = new Map();

/** @param {Project} project */
function composer(project) {
  const remembered = `reckon.repo.${project.name}`;
  const exact = project.repos.filter((pattern) => !pattern.includes("*"));
  const prompt = el("textarea", { name: "prompt", required: true, rows: 3, value: drafts.get(project.name) ?? "", placeholder: "Say what to change, and how to tell that it works." });
  const repo = el("input", {
    name: "repo",
    required: true,
    spellcheck: false,
    autocapitalize: "off",
    placeholder: project.repos[0] ?? "https://github.com/team/app",
    value: localStorage.getItem(remembered) ?? exact[0] ?? "",
  });
  repo.setAttribute("list", "repos");
  /** @param {string} label @param {string} name @param {string[]} choices */
  const choice = (label, name, choices) =>
    choices.length > 0 && el("label", "", label, el("select", { name }, new Option("Default", ""), ...choices.map((one) => new Option(one))));
  /** @param {string} label @param {string} name */
  const flag = (label, name) => el("label", "flag", el("input", { type: "checkbox", name }), label);
  const [outcome, start] = [el("div", ""), el("button", { className: "primary", title: "Ctrl+Enter" }, "Start task")];
  const form = el(
    "form",
    { className: "card composer", ariaLabel: "New task" },
    el("label", "", "Task", prompt),
    el(
      "div",
      "fields",
      el("label", "wide", "Repository", repo, el("datalist", { id: "repos" }, ...exact.map((one) => new Option(one)))),
      el("label", "", "Base branch", el("input", { name: "base", placeholder: "Default", spellcheck: false, autocapitalize: "off" })),
      choice("Agent", "agent", project.agents),
      choice("Environment", "environment", project.environments),
      choice("Required evidence", "require", ["passing", "proven"]),
    ),
    outcome,
    el("div", "actions", flag("Plan and review", "phased"), flag("Draft", "draft"), start),
  );

  // The same form sent twice, after a lost answer, makes one task.
  let key = "";
  form.oninput = () => {
    key = "";
    drafts.set(project.name, prompt.value);
  };
  prompt.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    key ||= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const given = [...new FormData(form)].map(([name, value]) => [name, ["phased", "draft"].includes(name) || String(value).trim()]);
    const body = JSON.stringify(Object.fromEntries(given.filter(([name, value]) => value || name === "prompt")));
    start.disabled = true;
    try {
      /** @type {Task} */
      const task = await call(tasksPath(project.name), { method: "POST", body, headers: { "Content-Type": "application/json", "Idempotency-Key": key } });
      drafts.delete(project.name);
      localStorage.setItem(remembered, task.repo);
      location.hash = linkTo(project.name, task.id);
    } catch (error) {
      const other = error instanceof Refusal && error.taskId;
      fill(outcome, alert(error, other && el("a", { href: linkTo(error.project ?? project.name, other) }, "Open that task")));
    }
    start.disabled = false;
  };
  return form;
}

/** The title's link stays, so that the focus does. @param {Task} task */
function newRow(task) {
  const [standing, about, side] = [el("div", "standing"), el("div", "about quiet small"), el("div", "side small")];
  const element = el("li", "row", standing, el("div", "main", el("a", { className: "title", href: linkTo(task.project, task.id) }, task.title), about), side);
  /** @param {Task} now */
  const update = (now) => {
    redraw(standing, [now.status, now.cancel_requested, now.mock], () => badges(now));
    const facts = [shortRepo(now.repo), now.creator, ago(now.created_at), cost(now), isAltered(now) && level(now)?.meaning].filter(Boolean).join(" · ");
    redraw(about, facts, () => [facts]);
    redraw(side, [now.status, now.progress, now.message, now.pr_url], () => [
      now.status === "running" && el("progress", { max: 100, value: now.progress, ariaLabel: "Progress" }),
      isActive(now) ? el("span", "quiet", now.message) : pullRequestLink(now, ""),
      now.error && now.status !== "cancelled" && el("span", { className: "quiet", title: now.error.message }, now.error.message),
    ]);
  };
  return { element, update };
}

/** @param {HTMLElement} view @param {Me} me @param {Project} project @param {AbortSignal} signal */
export async function showList(view, me, project, signal) {
  document.title = `${project.name} · reckon`;
  const status = el("select", { ariaLabel: "Status" }, new Option("Any status", ""), ...STATUS_NAMES.map(([value, name]) => new Option(name, value)));
  const mine = el("input", { type: "checkbox" });
  const [trouble, state, list] = [el("div", ""), el("div", "", loading("tasks")), el("ul", "rows")];
  const [newer, older] = ["Newer", "Older"].map((name) => el("button", { hidden: true }, name));
  const heading = el("div", "heading", el("h1", "", "Tasks"), el("label", "flag", mine, "Only mine"), status);
  fill(view, composer(project), heading, trouble, el("div", "card flush", state, list), el("div", "pager", newer, older));

  /** @type {Map<string, ReturnType<typeof newRow>>} */
  let rows = new Map();
  /** @type {string[]} */
  let cursors = [];
  let latest = 0;

  /** @param {TaskPage} page */
  function draw({ tasks, next_cursor }) {
    rows = new Map(tasks.map((task) => [task.id, rows.get(task.id) ?? newRow(task)]));
    const wanted = [...rows.values()].map(({ element }) => element);
    for (const child of Array.from(list.children)) if (!wanted.some((element) => element === child)) child.remove();
    for (const [place, element] of wanted.entries()) if (list.children[place] !== element) list.insertBefore(element, list.children[place] ?? null);
    for (const task of tasks) rows.get(task.id)?.update(task);
    const nothing = status.value || mine.checked ? empty("No task matches", "Try another filter.") : empty("No tasks yet", "Describe one above. It comes back as a pull request.");
    redraw(state, tasks.length > 0 || nothing.textContent, () => [tasks.length === 0 && nothing]);
    [newer.hidden, older.hidden] = [cursors.length === 0, !next_cursor];
    older.onclick = () => turnTo([...cursors, next_cursor ?? ""]);
  }

  async function refresh() {
    const asked = ++latest;
    const filter = { limit: PAGE_SIZE, status: status.value, creator: mine.checked ? me.user : "", cursor: cursors.at(-1) ?? "" };
    try {
      /** @type {TaskPage} */
      const page = await call(`${tasksPath(project.name)}?${new URLSearchParams(Object.entries(filter).filter(([, value]) => value))}`);
      if (asked === latest) draw(page);
      redraw(trouble, null, () => []);
    } catch (error) {
      redraw(trouble, String(error), () => [alert(error, error instanceof Refusal && error.status === 0 && "Trying again…")]);
      if (rows.size === 0) redraw(state, "failed", () => [empty("The tasks cannot be shown")]);
    }
  }

  /** @param {string[]} path */
  function turnTo(path) {
    cursors = path;
    void refresh();
  }

  status.onchange = mine.onchange = () => turnTo([]);
  newer.onclick = () => turnTo(cursors.slice(0, -1));
  while (!signal.aborted) {
    await refresh();
    await rest(REFRESH_MS);
  }
}
