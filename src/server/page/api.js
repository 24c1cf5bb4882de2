// The server's API. The token goes in a header, and never in a URL.

/**
 * @typedef {{ name: string, command: string, passed: boolean, output: string, duration_ms: number }} Check
 * @typedef {{ level: string, fixed: string[], lost: string[], already_failing: string[], reasons: string[] }} Evidence
 * @typedef {{ kind: string, message: string }} Failure
 * @typedef {{ input_tokens: number, output_tokens: number }} Usage
 * @typedef {{ id: string, project: string, creator: string, title: string, prompt: string, repo: string,
 *   status: string, progress: number, message: string, attempt: number, worker: string | null,
 *   cancel_requested: boolean, verified: boolean, evidence: Evidence | null, checks: Check[], skipped_checks: { name: string }[],
 *   usage: Usage, cost_usd: number | null, agents: string[], mock: boolean, error: Failure | null,
 *   base: string | null, branch: string | null, commit: string | null, pr_url: string | null,
 *   has_patch: boolean, log_expired: boolean, created_at: number, started_at: number | null,
 *   finished_at: number | null }} Task
 * @typedef {{ tasks: Task[], next_cursor: string | null }} TaskPage
 * @typedef {{ name: string, repos: string[], agents: string[], environments: string[] }} Project
 * @typedef {{ user: string, admin: boolean, projects: Project[] }} Me
 * @typedef {Partial<Check> & { type: string, run_id: string | null, text?: string, message?: string,
 *   call_id?: string, parent_call_id?: string | null, tool?: string, input?: Record<string, unknown>, is_error?: boolean,
 *   diff?: string | null, stream?: string, tree?: string, evidence?: Evidence | null, approved?: boolean, reasons?: string[] }} TaskEvent
 */

const TOKEN = "reckon.token";
const SILENCE_MS = 30_000;

export class Refusal extends Error {
  /** @param {number} status @param {string} message @param {string} [taskId] @param {string} [project] */
  constructor(status, message, taskId, project) {
    super(message);
    this.status = status;
    this.taskId = taskId;
    this.project = project;
  }
}

export const session = {
  token: () => localStorage.getItem(TOKEN),
  /** @param {string} token */
  begin: (token) => localStorage.setItem(TOKEN, token),
  end: () => localStorage.removeItem(TOKEN),
};

/** @param {string} project @param {string} [id] */
export function tasksPath(project, id) {
  const tasks = `api/projects/${encodeURIComponent(project)}/background-tasks`;
  return id ? `${tasks}/${encodeURIComponent(id)}` : tasks;
}

/** @param {string} path @param {RequestInit} [init] */
export async function send(path, init = {}) {
  const headers = { Authorization: `Bearer ${session.token()}`, ...init.headers };
  const response = await fetch(path, { signal: AbortSignal.timeout(SILENCE_MS), ...init, headers }).catch(() => {
    throw new Refusal(0, "The server cannot be reached.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  if (response.status === 401) dispatchEvent(new Event("signed-out"));
  throw new Refusal(response.status, problem?.error?.message ?? `The server answers ${response.status}.`, problem?.task_id, problem?.project);
}

/** @template T @param {string} path @param {RequestInit} [init] @returns {Promise<T>} */
export async function call(path, init) {
  return (await send(path, init)).json();
}

/**
 * Reads one connection's events. EventSource cannot send a token.
 * @param {string} path @param {string} lastId @param {AbortSignal} signal
 * @param {(id: string, event: TaskEvent) => void} hear
 */
export async function readEvents(path, lastId, signal, hear) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = watch();
  try {
    const response = await send(`${path}/events`, { headers: { "Last-Event-ID": lastId }, signal: AbortSignal.any([signal, silence.signal]) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
      clearTimeout(timer);
      timer = watch();
      const blocks = (rest + read.value).split("\n\n");
      rest = blocks.pop() ?? "";
      for (const lines of blocks.map((block) => block.split("\n"))) {
        /** @param {string} name */
        const field = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length).trim();
        const [id, data] = [field("id:"), field("data:")];
        if (id && data) hear(id, JSON.parse(data));
      }
    }
  } finally {
    clearTimeout(timer);
  }
}

/** Waits, and for as long as nobody looks. @param {number} ms */
export async function rest(ms) {
  await new Promise((wake) => setTimeout(wake, ms));
  if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
}
