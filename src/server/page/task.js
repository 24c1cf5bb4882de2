// One task: where it stands, what the agent does, and what came of it.

/** @import { Task } from "./api.js" */
import { call, readEvents, Refusal, rest, send, tasksPath } from "./api.js";
import { ago, alert, badges, cost, diff, duration, el, empty, fill, fold, isActive, isAltered, level, linkTo, loading, pullRequestLink, redraw, shortRepo } from "./parts.js";
import { Transcript } from "./transcript.js";

const REFRESH_MS = 1000;
const STAGES = ["Clone", "Set up", "Work", "Verify", "Publish"];
const [MAX_FILES, OPEN_FILES, OPEN_LINES] = [300, 10, 200];

/** @param {Task} task */
function stages(task) {
  const reached = task.status === "queued" ? -1 : task.progress / 20;
  const current = isActive(task) ? "busy" : task.status === "cancelled" ? "" : "bad";
  const done = isAltered(task) ? "warn" : "good";
  const last = task.status === "no_changes" ? 3 : task.status === "completed" && !task.commit ? 4 : 5;
  return STAGES.map((name, place) => {
    const tone = place >= last ? "" : place < reached ? done : place === reached ? current : "";
    return el("li", { className: tone, ariaCurrent: place === reached ? "step" : null }, name);
  });
}

/** @param {Task} task */
function facts(task) {
  const tokens = task.usage.input_tokens + task.usage.output_tokens;
  const rows = [
    ["Cost", cost(task)],
    ["Tokens", tokens > 0 && tokens.toLocaleString()],
    ["Time", task.started_at && task.status !== "queued" && duration((task.finished_at ?? Date.now()) - task.started_at)],
    ["Repository", shortRepo(task.repo)],
    ["Base", task.base],
    ["Branch", task.commit && task.branch],
    ["Agent", task.agents.join(", ")],
    ["Worker", task.worker],
    ["Attempt", task.attempt > 1 && String(task.attempt)],
  ];
  return rows.flatMap(([name, value]) => (value ? [el("dt", "", String(name)), el("dd", "", String(value))] : []));
}

/** @param {Task} task */
function checks(task) {
  /** @param {string} name @param {string} result @param {string} tone */
  const row = (name, result, tone) => el("li", "", el("code", "", name), el("span", tone, result));
  const passedTone = isAltered(task) ? "quiet" : "plus";
  const rows = [
    ...task.checks.map(({ name, passed }) => row(name, passed ? "passed" : "failed", passed ? passedTone : "minus")),
    ...task.skipped_checks.map(({ name }) => row(name, "skipped", "quiet")),
  ];
  return [task.checks.length === 0 && el("p", "quiet", isActive(task) ? "They run when the agent is done." : "No check ran."), rows.length > 0 && el("ul", "checks", ...rows)];
}

/** Text in backticks names a test or a file. @param {string} reason */
const withNames = (reason) => reason.split("`").map((part, place) => (place % 2 ? el("code", "", part) : part));

/** What the checks show, and why. @param {Task} task */
function evidence(task) {
  const shown = level(task);
  if (task.status === "no_changes") return [el("p", "notice idle", "Nothing was changed.")];
  if (!task.evidence || !shown) return [];
  const { reasons, fixed, lost, already_failing } = task.evidence;
  /** @param {string} title @param {string[]} names */
  const list = (title, names) =>
    names.length > 0 && fold([`${title} (${names.length})`], () => [el("ul", "names", ...names.map((name) => el("li", "", el("code", "", name))))], false);
  return [
    el(
      "section",
      { className: `notice evidence ${shown.tone}`, ariaLabel: "Evidence" },
      el("p", "", el("strong", "", `${shown.name}: `), `${shown.meaning}.`),
      ...reasons.map((reason) => el("p", "", ...withNames(reason))),
      list("Fixed", fixed),
      list("Lost", lost),
      list("Already failing", already_failing),
    ),
  ];
}

/** @param {string} path @param {string} id */
async function changes(path, id) {
  const patch = await (await send(`${path}/patch`)).blob();
  const files = `\n${await patch.text()}`.split("\ndiff --git ").slice(1);
  const folds = files.slice(0, MAX_FILES).map((text, place) => {
    const [change, name] = [diff(text), text.match(/ "?b\/(.*?)"?(\n|$)/)?.[1]];
    return fold([el("code", "", name), change.size], () => [change.draw()], place < OPEN_FILES && change.lines <= OPEN_LINES);
  });
  const onclick = () => {
    const href = URL.createObjectURL(patch);
    el("a", { href, download: `${id}.patch` }).click();
    URL.revokeObjectURL(href);
  };
  return [
    el("div", "heading", el("h2", "", "Changes"), el("button", { onclick }, "Download patch")),
    el("div", "transcript", ...folds, files.length > MAX_FILES && el("p", "quiet", `${files.length - MAX_FILES} more files are in the patch.`)),
  ];
}

/** @param {HTMLElement} view @param {string} project @param {string} id @param {AbortSignal} signal */
export async function showTask(view, project, id, signal) {
  const path = tasksPath(project, id);
  const back = el("a", { className: "back small", href: linkTo(project) }, "← All tasks");
  fill(view, back, loading("the task"));
  /** @type {Task} */
  let task;
  try {
    task = await call(path);
  } catch (error) {
    if (!(error instanceof Refusal && [400, 403, 404].includes(error.status))) throw error;
    if (!signal.aborted) fill(view, back, empty("There is no such task", "It was removed, or is in a project that is not yours."));
    return;
  }
  if (signal.aborted) return;

  const [standing, link, failure, trouble, refusal, state, changed, checked, judged] = Array.from({ length: 9 }, () => el("div", ""));
  const [steps, details, action] = [el("ol", { className: "stages", ariaLabel: "Stages" }), el("dl", ""), el("button", "")];
  const [transcript, live] = [new Transcript(), el("span", { className: "quiet small", role: "status" })];
  [standing.className, changed.className] = ["standing", "transcript"];
  fill(
    view,
    back,
    el("div", "heading", el("h1", "", task.title), el("div", "actions", link, action)),
    el("div", "byline", standing, el("span", "quiet small", `${task.creator} · ${ago(task.created_at)} · ${task.id}`)),
    steps,
    trouble,
    refusal,
    failure,
    judged,
    el(
      "div",
      "columns",
      el("div", "", el("p", { className: "card prompt", tabIndex: 0 }, task.prompt), el("div", "heading", el("h2", "", "Transcript"), live), transcript.element, state, changed),
      el("div", "aside", el("section", "card", el("h2", "", "Checks"), checked), el("section", "card", el("h2", "", "Details"), details)),
    ),
  );

  let [lastId, isStreaming, isRead] = ["", false, false];
  let [shownAttempt, outdated] = [task.attempt, new AbortController()];

  function draw() {
    // A retry, by anyone, drops the log.
    if (task.attempt !== shownAttempt) {
      outdated.abort();
      [shownAttempt, outdated, lastId, isRead] = [task.attempt, new AbortController(), "", false];
      fill(transcript.element);
    }
    document.title = `${isActive(task) ? `${task.progress}% · ` : ""}${task.title} · reckon`;
    const { status, cancel_requested, has_patch, attempt } = task;
    redraw(standing, [status, cancel_requested, task.mock], () => badges(task));
    redraw(link, task.pr_url, () => [pullRequestLink(task, "button primary")]);
    redraw(steps, [status, task.progress], () => stages(task));
    redraw(failure, task.error, () => [task.error && status !== "cancelled" && alert(task.error.message)]);
    redraw(judged, [task.evidence, status], () => evidence(task));
    redraw(details, [task, isActive(task) && Date.now()], () => facts(task));
    redraw(checked, [task.checks, status], () => checks(task));
    redraw(live, isActive(task) && task.message, () => [isActive(task) && task.message]);
    redraw(state, [task.log_expired, status, lastId === ""], () => [
      task.log_expired ? empty("The log has expired") : lastId === "" && (isActive(task) ? empty("Waiting to start", "It begins when there is room.") : loading("the transcript")),
    ]);
    redraw(changed, [has_patch && !isActive(task), attempt], () => {
      if (!has_patch || isActive(task)) return [];
      changes(path, id).then((parts) => fill(changed, ...parts), (error) => fill(changed, alert(error)));
      return [loading("the changes")];
    });
    [action.textContent, action.hidden] = [isActive(task) ? "Cancel" : "Retry", status === "completed"];
  }

  action.onclick = async () => {
    try {
      task = await call(`${path}/${isActive(task) ? "cancel" : "retry"}`, { method: "POST" });
      fill(refusal);
      draw();
    } catch (error) {
      fill(refusal, alert(error));
    }
  };

  /** A stream that breaks is taken up again where it was, at the next refresh. */
  async function follow() {
    const hadEnded = !isActive(task);
    isStreaming = true;
    try {
      await readEvents(path, lastId, AbortSignal.any([signal, outdated.signal]), (eventId, event) => {
        const isAtEnd = isActive(task) && scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 40;
        if (lastId === "") fill(state);
        lastId = eventId;
        transcript.add(event);
        if (isAtEnd) scrollTo(0, document.documentElement.scrollHeight);
      });
      isRead = hadEnded;
    } catch {
      isRead = false;
    }
    isStreaming = false;
  }

  while (!signal.aborted) {
    draw();
    if (!isStreaming && (isActive(task) || !isRead)) void follow();
    await rest(isActive(task) ? REFRESH_MS : REFRESH_MS * 2);
    try {
      if (!signal.aborted) task = await call(path);
      redraw(trouble, null, () => []);
    } catch (error) {
      redraw(trouble, String(error), () => [alert(error, error instanceof Refusal && error.status === 0 && "Trying again…")]);
    }
  }
}
