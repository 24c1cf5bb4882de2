// What a script finds in its engine, and the engine's end of `protocol.rs`. Nothing here is trusted:
// reckon checks each request itself.

/**
 * @typedef {{ inputNames: string[], readInput(name: string): string, send(line: string): void,
 *   compile(source: string): (expose: (evaluate: Evaluate) => void) => Promise<unknown> }} Host
 * @typedef {(source: string) => any} Evaluate Evaluates within a script's own scope.
 * @typedef {{ name: string, description: string }} ListedTool
 * @typedef {{ type: "run", code: string, tools: ListedTool[], stored: Record<string, string> }
 *   | { type: "resolve", id: number, value: unknown } | { type: "reject", id: number, message: string }
 *   | { type: "wake" }} Order
 * @typedef {{ id: number, request: object, error: Error, resolve(value: any): void, reject(error: Error): void }} Call
 * @typedef {{ id: number, due: number, run(): void }} Timer
 */
(() => {
  "use strict";
  const MAX_AT_ONCE = 16;
  const MAX_STORED = 8 << 20;
  const MAX_PRINTED = 8 << 20;
  const MAX_FRAMES = 4;
  /** A script that has returned waits so long for a timer. A later one is most likely a timeout that was not cleared. */
  const LAST_WAIT_MS = 2000;
  /** Of `console`. Its other methods do nothing. @type {(string | symbol)[]} */
  const PRINTING = ["log", "info", "debug", "warn", "error", "dir", "table"];
  const QUOTED_CHARACTERS = 120;

  /** @type {Record<string, any>} */
  const global = globalThis;
  /** @type {Host} */
  const host = global.host;
  delete global.host;
  const { parse, stringify } = JSON;
  // `findVariables` hides each global for a moment, `Object` too.
  const { defineProperty, getOwnPropertyDescriptor } = Object;

  let lastId = 0;
  /** All that belongs to one script. */
  const fresh = (code = "") => ({
    id: ++lastId,
    code,
    /** Its top-level variables. @type {Map<string, [get: () => unknown, set: (value: unknown) => void]>} */
    variables: new Map(),
    /** @type {Call[]} */
    queued: [],
    /** @type {Map<number, Call>} */
    sent: new Map(),
    /** Earliest first. @type {Timer[]} */
    timers: [],
    /** Promises that failed with nobody waiting for them. @type {Map<unknown, unknown>} */
    unhandled: new Map(),
    printed: 0,
    hasReturned: false,
    /** @type {{ error: unknown } | undefined} */
    failure: undefined,
  });
  let script = fresh();
  /** @type {Map<string, string>} */
  let stored = new Map();

  // Values as text

  /** Half of a surrogate pair, as a slice leaves it, is no UTF-8. @param {string} _ @param {unknown} value */
  const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

  /** @param {object} message */
  const report = (message) => host.send(stringify(message, wellFormed));

  /** @param {any} value @returns {value is Iterable<unknown>} */
  const isIterator = (value) => typeof value?.next === "function" && Symbol.iterator in value;

  /** JSON, also of what has no such form by itself. @param {unknown} whole @returns {string | undefined} */
  function toJson(whole) {
    return stringify(whole, (key, value) => {
      if (value instanceof Promise) throw new TypeError("this is a Promise; await it first");
      if (value instanceof Map) return Object.fromEntries(value);
      if (value instanceof Set || isIterator(value)) return [...value];
      if (value instanceof Error || value instanceof RegExp || typeof value === "bigint") return String(value);
      return wellFormed(key, value);
    });
  }

  /** @param {unknown} value */
  function show(value) {
    if (typeof value !== "object" || value === null || value instanceof Error || value instanceof RegExp) return String(value);
    try {
      return toJson(value) ?? String(value);
    } catch (error) {
      return `[cannot be shown: ${error instanceof Error ? error.message : error}]`;
    }
  }

  /** @param {unknown[]} values */
  function print(...values) {
    const line = `${values.map(show).join(" ")}\n`;
    const room = MAX_PRINTED - script.printed;
    script.printed += Math.min(line.length, room);
    report({ print: line.slice(0, room) });
    if (line.length > room) throw new RangeError(`a script may print at most ${MAX_PRINTED >> 20} MiB`);
  }

  // Requests

  /** @param {object} request @returns {Promise<any>} */
  function ask(request) {
    // Made here, so that it has the line of the call.
    const error = new Error();
    return new Promise((resolve, reject) => script.queued.push({ id: ++lastId, request, error, resolve, reject }));
  }

  /** @param {string} name */
  const toolNamed = (name) => async (/** @type {unknown} */ input = {}) => await ask({ tool: { name, json: toJson(input) ?? "null" } });

  /** @param {string} name @param {unknown} prompt */
  function checked(name, prompt) {
    if (typeof prompt !== "string" || !prompt.trim()) throw new TypeError(`${name} takes its prompt as a string that is not empty`);
    return prompt;
  }

  /** @type {ListedTool[]} */
  const allTools = [];
  const isListed = (/** @type {string | symbol} */ name) => allTools.some((tool) => tool.name === name);
  // Any name can be called, so that reckon can say why it is not allowed, or which one was meant.
  const tools = new Proxy({}, {
    get: (_, name) => (typeof name === "string" && name !== "then" && name !== "toJSON" ? toolNamed(name) : undefined),
    has: (_, name) => isListed(name),
    ownKeys: () => allTools.map((tool) => tool.name),
    getOwnPropertyDescriptor: (_, name) => (isListed(name) ? { enumerable: true, configurable: true } : undefined),
  });

  const inputs = Object.create(null);
  for (const name of host.inputNames) {
    /** @type {string | undefined} */
    let content;
    defineProperty(inputs, name, { enumerable: true, get: () => (content ??= host.readInput(name)) });
  }

  Object.assign(global, {
    tools,
    ALL_TOOLS: allTools,
    inputs: new Proxy(inputs, {
      get(_, name) {
        if (name in inputs || typeof name !== "string" || name === "then" || name === "toJSON") return inputs[name];
        throw new ReferenceError(`there is no input ${stringify(name)}; the inputs are ${stringify(host.inputNames)}`);
      },
    }),
    text: print,
    console: new Proxy({}, { get: (_, name) => (PRINTING.includes(name) ? print : () => {}) }),
    /** @param {unknown} query */
    searchTools: async (query) => parse(await toolNamed("SearchTools")({ query })),
    /** @param {unknown} prompt @param {{ schema?: unknown }} [options] */
    llm: async (prompt, options) => await ask({ llm: { prompt: checked("llm", prompt), schema: toJson(options?.schema) } }),
    /** @param {unknown} prompt @param {unknown} [options] Under `map`, this is an index. */
    agent: async (prompt, options) => await toolNamed("Agent")({ ...(typeof options === "string" ? { subagent_type: options } : Object(options)), prompt: checked("agent", prompt) }),
    /** @param {unknown} value */
    answer(value) {
      const answer = typeof value === "string" ? value : toJson(value);
      if (!answer?.trim()) throw new TypeError("answer takes a value that is not empty");
      report({ answer });
    },
    /** @param {unknown} name @param {unknown} value */
    store(name, value) {
      const key = String(name).toWellFormed();
      const json = toJson(value);
      let size = key.length + (json?.length ?? 0);
      for (const [other, held] of stored) size += other === key ? 0 : other.length + held.length;
      if (size > MAX_STORED) throw new RangeError(`the store holds at most ${MAX_STORED >> 20} MiB`);
      if (json === undefined) stored.delete(key);
      else stored.set(key, json);
      report({ store: { key, json } });
    },
    /** @param {unknown} name */
    load(name) {
      const json = stored.get(String(name).toWellFormed());
      return json === undefined ? undefined : parse(json);
    },
    /** @param {(...values: unknown[]) => void} callback @param {unknown} ms @param {unknown[]} values */
    setTimeout(callback, ms, ...values) {
      const timer = { id: ++lastId, due: Date.now() + Math.min(Number(ms) || 0, 2 ** 31), run: () => callback(...values) };
      script.timers.splice(script.timers.findLastIndex((other) => other.due <= timer.due) + 1, 0, timer);
      return timer.id;
    },
    /** @param {unknown} id */
    clearTimeout(id) {
      script.timers = script.timers.filter((timer) => timer.id !== id);
    },
  });

  // Variables. A script is the body of a function, so that it can declare again what an earlier one
  // did. When it ends, each of its top-level variables becomes a global.

  const reserved = new Set([...Object.getOwnPropertyNames(global), "__reckon"]);
  /** The id of the script that each kept variable is from. @type {Map<string, number>} */
  const declaredIn = new Map();
  const WORD = /[\p{ID_Start}$_][\p{ID_Continue}$]*/gu;

  /** Finds them before the script's first line runs. @param {Evaluate} evaluate */
  function findVariables(evaluate) {
    const probe = {};
    for (const name of new Set(script.code.match(WORD))) {
      const earlier = getOwnPropertyDescriptor(global, name);
      if (name === "arguments" || earlier?.configurable === false) continue;
      /** @type {[() => unknown, (value: unknown) => void]} */
      let access;
      try {
        access = evaluate(`[() => ${name}, (__value) => { ${name} = __value; }]`);
      } catch {
        continue; // A keyword.
      }
      defineProperty(global, name, { value: probe, configurable: true });
      const held = valueOf(access[0]);
      delete global[name];
      if (earlier) defineProperty(global, name, earlier);
      if (held?.value === probe) continue;
      script.variables.set(name, access);
      // To declare a `var` again keeps its value.
      if (held && held.value === undefined && earlier && !reserved.has(name)) access[1](global[name]);
    }
  }

  /** Nothing for a `let` or `const` that has not been reached. @param {() => unknown} get */
  function valueOf(get) {
    try {
      return { value: get() };
    } catch {
      return undefined;
    }
  }

  function keepVariables() {
    const replaced = new Map();
    for (const [name, [get, set]] of script.variables) {
      if (!valueOf(get)) continue;
      if (reserved.has(name)) {
        report({ print: `[\`${name}\` is a built-in name. Your variable hid it in this script, and is not kept.]\n` });
        continue;
      }
      defineProperty(global, name, { get, set, configurable: true, enumerable: true });
      replaced.set(name, declaredIn.get(name));
      declaredIn.set(name, script.id);
    }
    warnOfStaleFunctions(replaced);
  }

  /** A function keeps the variables of its own script. @param {Map<string, number | undefined>} replaced Where each was declared before. */
  function warnOfStaleFunctions(replaced) {
    for (const [name, id] of declaredIn) {
      const value = id === script.id ? undefined : global[name];
      if (typeof value !== "function") continue;
      const stale = String(value).match(WORD)?.find((word) => replaced.get(word) === id);
      if (stale) report({ print: `[If \`${name}\` uses \`${stale}\`, it still has the earlier one. Define \`${name}\` again.]\n` });
    }
  }

  // The course of a script

  /** @param {unknown} error */
  function fail(error) {
    script.failure ??= { error };
  }

  /** @param {string} code */
  function run(code) {
    const own = (script = fresh(code));
    // On the script's first line, so that its line numbers stay.
    const start = "async (__expose) => { __expose(function () { return eval(arguments[0]); }); ";
    host.compile(`${start}${code}\n}`)(findVariables).then(
      (value) => {
        own.hasReturned = true;
        if (value !== undefined) print(value);
      },
      (error) => (own.failure ??= { error }),
    );
  }

  /** @param {Order} order */
  function obey(order) {
    if (order.type === "run") {
      allTools.splice(0, allTools.length, ...order.tools);
      stored = new Map(Object.entries(order.stored));
      return run(order.code);
    }
    if (order.type === "wake") return script.timers.shift()?.run();
    const call = script.sent.get(order.id);
    script.sent.delete(order.id);
    if (order.type === "resolve") call?.resolve(order.value);
    else call?.reject(Object.assign(call.error, { message: order.message }));
  }

  /** The error, and the lines of the script that led to it. @param {unknown} error */
  function explain(error) {
    if (!(error instanceof Error)) return `It threw: ${show(error)}`;
    const frames = [...String(error.stack).matchAll(/\bscript:(\d+)/g)].map((frame) => Number(frame[1]));
    const where = [...new Set(frames)].slice(0, MAX_FRAMES).map((number) => `line ${number}`).join(", called from ");
    // The engine's "not a function" names nothing. An earlier script's function has other lines, so this is the outermost.
    const line = script.code.split("\n")[(frames.at(-1) ?? 0) - 1]?.trim().slice(0, QUOTED_CHARACTERS);
    const wantsNode = /^(require|fetch|process|Buffer) is not defined|could not load module/.test(error.message)
      || (error instanceof SyntaxError && /^\s*import\b/m.test(script.code));
    return `${error}${where && `\n(at ${where})`}${line ? `\n${line}` : ""}${wantsNode ? "\nThis is not Node.js, and has no modules. Use `tools`." : ""}`;
  }

  /** Comes when all that could run has run. */
  function pause() {
    const hasCalls = script.sent.size + script.queued.length > 0;
    const due = script.timers[0]?.due;
    const waitsForTimer = due !== undefined && (!script.hasReturned || due - Date.now() <= LAST_WAIT_MS);
    if (!hasCalls && !waitsForTimer) {
      // Only now, as the script may yet have come to await them.
      for (const error of script.unhandled.values()) fail(error);
      if (!script.hasReturned) fail(new Error("the script waits for a promise that nothing will settle"));
      if (due !== undefined) report({ print: "[The script ended before one of its timers, which was dropped.]\n" });
      return end();
    }
    if (script.failure) return end();
    for (const call of script.queued.splice(0, MAX_AT_ONCE - script.sent.size)) {
      script.sent.set(call.id, call);
      report({ request: { id: call.id, request: call.request } });
    }
    report({ idle: { wake_in_ms: due && Math.max(0, Math.ceil(due - Date.now())) } });
  }

  function end() {
    const { failure, queued } = script;
    const thrown = failure?.error;
    // With no room for an error, the engine throws null. Only a new engine has room again.
    if (thrown === null || (thrown instanceof Error && String(thrown) === "InternalError: out of memory")) throw thrown;
    keepVariables();
    const dropped = queued.length > 0 ? `\nCalls that had not started, and were dropped: ${queued.length}` : "";
    report({ ended: { error: failure && explain(thrown) + dropped } });
    script = fresh();
  }

  const driver = {
    /** @param {string} line */
    receive(line) {
      try {
        obey(parse(line));
      } catch (error) {
        fail(error);
      }
    },
    /** @param {unknown} promise @param {unknown} reason @param {boolean} isHandled */
    noteRejection(promise, reason, isHandled) {
      if (isHandled) script.unhandled.delete(promise);
      else script.unhandled.set(promise, reason);
    },
    fail,
    pause,
  };
  defineProperty(global, "__reckon", { value: Object.freeze(driver) });
})();
