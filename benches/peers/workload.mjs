// The conversation and the load loop shared by the Node peers. Mirrors workload.py.
import http from "node:http";
import { once } from "node:events";

/** @typedef {{ id: string, contextId: string, status: { state: string } }} Task */

export const TURNS = 4;
export const job = JSON.parse(process.argv[2]);
const TASK_IS_TERMINAL = -32004;
const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 1024 });

/**
 * @param {number} port
 * @param {string} path
 * @param {unknown} value
 * @param {Record<string, string>} [extraHeaders]
 * @returns {Promise<any>}
 */
export function post(port, path, value, extraHeaders) {
  const body = JSON.stringify(value);
  const headers = { "content-type": "application/json", "content-length": Buffer.byteLength(body), ...extraHeaders };
  return new Promise((resolve, reject) => {
    http.request({ host: "127.0.0.1", port, path, method: "POST", agent, headers }, (res) => {
      let text = "";
      res.setEncoding("utf8").on("data", (chunk) => (text += chunk)).on("error", reject).on("end", () =>
        (res.statusCode ?? 0) < 300 ? resolve(JSON.parse(text)) : reject(new Error(`${res.statusCode} ${text}`)));
    }).on("error", reject).end(body);
  });
}

/**
 * Calls the agent, through the job's proxy if it has one.
 * @param {string} method
 * @param {object} params
 * @param {string} [conversation]
 * @returns {Promise<any>}
 */
function rpc(method, params, conversation = "") {
  const request = { jsonrpc: "2.0", id: 1, method, params };
  if (!job.proxy) return post(job.agent_port, "/", request, { "a2a-version": "1.0" });
  const headers = { "a2a-version": "1.0", authorization: `Bearer ${job.proxy.token}`, "a2a-ledger-conversation": conversation };
  return post(job.proxy.port, job.proxy.path, request, headers);
}

/**
 * @param {string} conversation
 * @param {number} n
 * @param {string | undefined} taskId
 * @returns {Promise<Task>}
 */
export async function send(conversation, n, taskId) {
  const contextId = `${conversation}-agent${n >> 1}`;
  const answering = n % 2 === 1;
  if (job.query_first && !answering) { // hand-written guard against a resend
    const [task] = (await rpc("ListTasks", { contextId, historyLength: 0 })).result.tasks;
    if (task) return task;
  }
  const message = {
    messageId: `${conversation}-${n}`,
    contextId,
    taskId: answering ? taskId : undefined,
    role: "ROLE_USER",
    parts: [{ text: `Conversation ${conversation}, turn ${n}: please go ahead.` }],
  };
  const response = await rpc("SendMessage", { message, configuration: { historyLength: 0 } }, conversation);
  if (response.error?.code === TASK_IS_TERMINAL) // it had arrived before a crash
    return (await rpc("GetTask", { id: taskId, historyLength: 0 })).result;
  return response.result.task;
}

/**
 * One turn of a long conversation: a new task, in the context of the one before.
 * @param {string} messageId
 * @param {object[]} parts
 * @param {string | null} contextId
 * @returns {Promise<Task>}
 */
export async function sendParts(messageId, parts, contextId) {
  const message = { messageId, contextId: contextId ?? undefined, role: "ROLE_USER", parts };
  return (await rpc("SendMessage", { message, configuration: { historyLength: 0 } })).result.task;
}

/** @param {(conversation: string) => Promise<unknown>} converse */
export async function drive(converse) {
  /** @param {"warmup" | "seconds"} name */
  async function phase(name) {
    const start = performance.now();
    /** @type {number[]} */
    const times = [];
    /** @type {(n: number) => boolean} */
    const more = (n) => (job.mode === "crash" ? n < 1 : performance.now() - start < job[name] * 1000);
    await Promise.all(Array.from({ length: job.concurrency }, async (_, lane) => {
      for (let n = 0; more(n); n++) {
        const began = performance.now();
        await converse(job.mode === "crash" ? `crash-${lane}` : `${job.prefix ?? ""}${name[0]}-${lane}-${n}`);
        times.push(performance.now() - began);
      }
    }));
    const seconds = (performance.now() - start) / 1000;
    times.sort((a, b) => a - b);
    return { turns: times.length * TURNS, seconds, p50_turn_ms: (times[times.length >> 1] ?? 0) / TURNS };
  }
  if (job.mode !== "crash") await phase("warmup");
  console.log(JSON.stringify({ event: "begin" }));
  console.log(JSON.stringify({ event: "end", ...(await phase("seconds")) }));
  await once(process.stdin.resume(), "end");
  process.exit(0);
}
