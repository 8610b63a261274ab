// A minimal in-memory A2A 1.0 JSON-RPC agent for benchmarks. It never deduplicates.
//
//   node stub-agent.mjs [--port N] [--delay-ms N] [--shape S]      prints {"port":N} once listening
//
// SendMessage without a taskId opens a task that asks a question; with a taskId it
// completes the task. --delay-ms holds the reply back after the task is recorded.
// --shape changes that:
//   plain    every task completes at once
//   task     a task asks a new question after each answer, for ever
//   echo     the same, and each reply has the task's whole history, whatever was asked for
//   stream   a task streams as many tokens as its message says, and completes
// GET /stats, where a "logical message" is identified by its text:
//   messages        messages run
//   duplicates      runs of a logical message that had already run
//   refusedResends  already-run messages sent again to a finished task (refused: -32004)
//   tasks, completed, queries (GetTask + ListTasks), inFlight (replies being delayed)
import http from "node:http";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";

const { values: args } = parseArgs({
  options: {
    port: { type: "string", default: "0" },
    "delay-ms": { type: "string", default: "0" },
    shape: { type: "string", default: "" },
  },
});
const delayMs = Number(args["delay-ms"]);
const asksForEver = args.shape === "task" || args.shape === "echo";
const WAITING = "TASK_STATE_INPUT_REQUIRED";

/** @typedef {Record<string, any>} Json */
/** @typedef {{ task: Json, version: number }} Entry */

/** @type {Map<string, Entry>} */
const tasks = new Map();
/** @type {Map<string, Entry[]>} */
const contexts = new Map();
const seen = new Set();
const stats = { messages: 0, duplicates: 0, refusedResends: 0, tasks: 0, completed: 0, queries: 0, inFlight: 0 };
let version = 0; // orders tasks by last update, and serves as the page cursor

// Varied 500-character bodies, so that stores which compress get no free ride.
const bodies = Array.from({ length: 4096 }, () =>
  Array.from({ length: 14 }, () => randomUUID()).join(" ").slice(0, 500));

class RpcError {
  /**
   * @param {number} code
   * @param {string} message
   */
  constructor(code, message) { Object.assign(this, { code, message }); }
}

/** @param {string} id */
function find(id) {
  const entry = tasks.get(id);
  if (!entry) throw new RpcError(-32001, "Task not found");
  return entry;
}

/** @type {(entry: Entry, state: string, message?: Json) => void} */
function setStatus(entry, state, message) {
  entry.task.status = { state, message, timestamp: new Date().toISOString() };
  entry.version = ++version;
}

/** @type {(entry: Entry, text: string) => void} */
function ask(entry, text) {
  const { id: taskId, contextId } = entry.task;
  const question = { messageId: randomUUID(), taskId, contextId, role: "ROLE_AGENT", parts: [{ text }] };
  entry.task.history.push(question);
  setStatus(entry, WAITING, question);
}

/** @type {(entry: Entry, text?: string) => void} */
function complete(entry, text = bodies[stats.completed % bodies.length]) {
  stats.completed++;
  entry.task.artifacts = [{ artifactId: randomUUID(), parts: [{ text }] }];
  setStatus(entry, "TASK_STATE_COMPLETED");
}

/** @type {(task: Json, historyLength?: number, withArtifacts?: boolean) => Json} */
function view(task, historyLength, withArtifacts = true) {
  return {
    ...task,
    history: args.shape === "echo" ? task.history : historyLength === 0 ? undefined : task.history.slice(-(historyLength ?? Infinity)),
    artifacts: withArtifacts ? task.artifacts : undefined,
  };
}

/** @type {Record<string, (params: Json) => Json>} */
const methods = {
  SendMessage({ message, configuration }) {
    if (!message?.messageId || !Array.isArray(message.parts) || !message.parts.length)
      throw new RpcError(-32602, "Invalid parameters");
    const text = message.parts.map((/** @type {Json} */ part) => part.text ?? "").join("");
    let task;
    if (message.taskId) {
      const entry = find(message.taskId);
      task = entry.task;
      if (message.contextId && message.contextId !== task.contextId)
        throw new RpcError(-32602, "contextId does not match the task");
      if (task.status.state !== WAITING) {
        if (seen.has(text)) stats.refusedResends++;
        throw new RpcError(-32004, "Task is in a terminal state");
      }
      task.history.push({ ...message, contextId: task.contextId });
      if (asksForEver) ask(entry, `What is the name of passenger ${task.history.length}?`);
      else complete(entry);
    } else {
      const ids = { taskId: randomUUID(), contextId: message.contextId || randomUUID() };
      task = { id: ids.taskId, contextId: ids.contextId, history: [{ ...message, ...ids }] };
      const entry = { task, version };
      if (args.shape === "plain") complete(entry);
      else if (args.shape === "stream") setStatus(entry, "TASK_STATE_WORKING");
      else ask(entry, "Which option do you want?");
      tasks.set(task.id, entry);
      if (!contexts.has(task.contextId)) contexts.set(task.contextId, []);
      contexts.get(task.contextId)?.push(entry);
      stats.tasks++;
    }
    stats.messages++;
    if (seen.has(text)) stats.duplicates++;
    else seen.add(text);
    return { task: view(task, configuration?.historyLength) };
  },

  GetTask({ id, historyLength }) {
    stats.queries++;
    return view(find(id).task, historyLength);
  },

  ListTasks({ contextId, status, pageSize = 50, pageToken, historyLength, includeArtifacts = false }) {
    stats.queries++;
    if (!(pageSize >= 1 && pageSize <= 100)) throw new RpcError(-32602, "pageSize must be 1 to 100");
    const all = (contextId ? contexts.get(contextId) ?? [] : [...tasks.values()])
      .filter((entry) => !status || entry.task.status.state === status)
      .sort((a, b) => b.version - a.version);
    const rest = pageToken ? all.filter((entry) => entry.version < Number(pageToken)) : all;
    const page = rest.slice(0, pageSize);
    return {
      tasks: page.map((entry) => view(entry.task, historyLength, includeArtifacts)),
      nextPageToken: rest.length > page.length ? String(page.at(-1)?.version) : "",
      pageSize,
      totalSize: all.length,
    };
  },

  CancelTask({ id }) {
    const entry = find(id);
    if (entry.task.status.state !== WAITING) throw new RpcError(-32002, "Task cannot be canceled");
    setStatus(entry, "TASK_STATE_CANCELED");
    return view(entry.task);
  },
};

const port = () => /** @type {import("node:net").AddressInfo} */ (server.address()).port;

const card = () => ({
  name: "Stub agent",
  description: "Asks one question, then completes the task.",
  version: "1.0.0",
  supportedInterfaces: [{ url: `http://127.0.0.1:${port()}/`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  capabilities: { streaming: args.shape === "stream", pushNotifications: false },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "ask", name: "Ask", description: "Asks one question.", tags: ["benchmark"] }],
});

/** @type {(res: http.ServerResponse, value: unknown, status?: number) => void} */
function reply(res, value, status = 200) {
  const body = JSON.stringify(value);
  res.writeHead(status, { "content-type": "application/json", "content-length": Buffer.byteLength(body) });
  res.end(body);
}

/**
 * Each token is written by itself, a moment after the last, so that few arrive together.
 * @type {(request: Json, task: Json, res: http.ServerResponse) => Promise<void>}
 */
async function stream({ id, params }, task, res) {
  /** @type {(result: Json) => void} */
  const send = (result) => void res.write(`data: ${JSON.stringify({ jsonrpc: "2.0", id, result })}\n\n`);
  const ids = { taskId: task.id, contextId: task.contextId };
  const tokens = Array.from({ length: Number(params.message.parts[0].text) }, () => ` ${randomUUID().slice(0, 4)}`);
  res.writeHead(200, { "content-type": "text/event-stream" });
  send({ task });
  for (const [index, text] of tokens.entries()) {
    send({ artifactUpdate: { ...ids, append: index > 0, artifact: { artifactId: "answer", parts: [{ text }] } } });
    await sleep(1);
  }
  const entry = find(task.id);
  complete(entry, tokens.join(""));
  entry.task.artifacts[0].artifactId = "answer";
  send({ statusUpdate: { ...ids, status: entry.task.status } });
  res.end();
}

/** @type {(body: string, res: http.ServerResponse) => void} */
function rpc(body, res) {
  let request, result;
  try {
    try { request = JSON.parse(body); } catch { throw new RpcError(-32700, "Invalid JSON payload"); }
    if (request?.jsonrpc !== "2.0") throw new RpcError(-32600, "Request payload validation error");
    if (request.method === "SendStreamingMessage" && args.shape === "stream")
      return void stream(request, methods.SendMessage(request.params ?? {}).task, res);
    if (!Object.hasOwn(methods, request.method)) throw new RpcError(-32601, "Method not found");
    result = methods[request.method](request.params ?? {});
  } catch (thrown) {
    const error = thrown instanceof RpcError ? thrown : new RpcError(-32603, "Internal error");
    return reply(res, { jsonrpc: "2.0", id: request?.id ?? null, error });
  }
  const response = { jsonrpc: "2.0", id: request.id, result };
  if (!delayMs || request.method !== "SendMessage") return reply(res, response);
  stats.inFlight++;
  setTimeout(() => { stats.inFlight--; reply(res, response); }, delayMs);
}

/** @type {http.Server} */
const server = http.createServer({ noDelay: true, keepAliveTimeout: 120_000 }, (req, res) => {
  if (req.method === "POST") {
    let body = "";
    req.setEncoding("utf8").on("data", (chunk) => (body += chunk)).on("end", () => rpc(body, res));
  } else if (req.url === "/stats") reply(res, stats);
  else if (req.url === "/.well-known/agent-card.json") reply(res, card());
  else reply(res, { error: "not found" }, 404);
});
server.listen({ host: "127.0.0.1", port: Number(args.port), backlog: 2048 }, () =>
  console.log(JSON.stringify({ port: port() })));
