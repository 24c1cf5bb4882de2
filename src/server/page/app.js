// Signing in, and choosing the view from the address.

/** @import { Me } from "./api.js" */
import { call, Refusal, session } from "./api.js";
import { showList } from "./list.js";
import { alert, el, empty, fill, linkTo, loading } from "./parts.js";
import { showTask } from "./task.js";

const LAST_PROJECT = "reckon.project";
const view = /** @type {HTMLElement} */ (document.getElementById("view"));
const bar = /** @type {HTMLElement} */ (document.getElementById("session"));
let leaving = new AbortController();

/** @param {string} [complaint] */
function showSignIn(complaint) {
  leaving.abort();
  session.end();
  document.title = "Sign in · reckon";
  const token = el("input", { type: "password", required: true, pattern: " *[!-~]+ *", autocomplete: "current-password" });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    session.begin(token.value.trim());
    void route();
  };
  fill(bar);
  fill(
    view,
    el(
      "form",
      { className: "card sign-in", onsubmit },
      el("h1", "", "Sign in"),
      el("p", "quiet", "Hand over a task, and get back a verified pull request."),
      el("label", "", "Token", token),
      complaint && alert(complaint),
      el("button", "primary", "Sign in"),
      el("p", "quiet small", "No token? On the server, run ", el("code", "", "reckon token create --user NAME --project NAME")),
    ),
  );
  token.focus();
}

/** @param {Me} me @param {string} project */
function showSession(me, project) {
  const names = [...new Set([...me.projects.map(({ name }) => name), project])];
  const choice = el("select", { ariaLabel: "Project" }, ...names.map((name) => new Option(name, name, false, name === project)));
  choice.onchange = () => (location.hash = linkTo(choice.value));
  fill(bar, choice, el("span", "user quiet", me.user), el("button", { className: "plain", onclick: () => showSignIn() }, "Sign out"));
}

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  if (!session.token()) return showSignIn();
  fill(view, loading("your projects"));
  try {
    /** @type {Me} */
    const me = await call("api/me");
    if (signal.aborted) return;
    const [named, id] = location.hash.slice(2).split("/");
    const usual = me.projects.find(({ name }) => name === localStorage.getItem(LAST_PROJECT)) ?? me.projects[0];
    const isOwn = me.admin || me.projects.some(({ name }) => name === named);
    const name = (isOwn && named) || usual?.name || "default";
    localStorage.setItem(LAST_PROJECT, name);
    showSession(me, name);
    const project = me.projects.find((own) => own.name === name) ?? { name, repos: [], agents: [], environments: [] };
    view.focus({ preventScroll: true });
    await (id ? showTask(view, named, id, signal) : showList(view, me, project, signal));
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Refusal && error.status === 403) return showSignIn(error.message);
    fill(view, alert(error), empty("Nothing to show yet", el("button", { onclick: () => void route() }, "Try again")));
  }
}

addEventListener("hashchange", () => void route());
addEventListener("signed-out", () => showSignIn("That token is unknown, or has been revoked."));
void route();
