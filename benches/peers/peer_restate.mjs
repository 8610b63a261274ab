// Restate: one service invocation per conversation, one ctx.run per turn.
// The idempotency key makes a second call attach to the first invocation.
// For shapes.py, a long conversation is a virtual object with one invocation per turn.
import http2 from "node:http2";
import { once } from "node:events";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { TURNS, drive, job, post, send, sendParts } from "./workload.mjs";

/** @typedef {import("./workload.mjs").Task} Task */

const restate = createRequire(`${job.env_dir}/node/`)("@restatedev/restate-sdk");

const conversations = restate.service({
  name: "Conversations",
  handlers: {
    /**
     * @param {{ run: (name: string, step: () => Promise<Task>) => Promise<Task> }} ctx
     * @param {string} conversation
     */
    async run(ctx, conversation) {
      /** @type {Task | undefined} */
      let task;
      for (let n = 0; n < TURNS; n++) {
        /** @type {string | undefined} */
        const taskId = task?.id;
        task = await ctx.run(`turn${n}`, () => send(conversation, n, taskId));
      }
      return task?.status.state;
    },
  },
});

const longConversations = restate.object({
  name: "Long",
  handlers: {
    /**
     * @param {any} ctx
     * @param {object[]} parts
     */
    async turn(ctx, parts) {
      const [messageId, contextId] = [ctx.rand.uuidv4(), await ctx.get("context")];
      const task = await ctx.run("send", () => sendParts(messageId, parts, contextId));
      ctx.set("context", task.contextId);
      return task;
    },
  },
});

// Node passes socket options on, though its types leave them out.
const options = /** @type {http2.ServerOptions} */ ({ noDelay: true });
const endpoint = http2.createServer(options, restate.createEndpointHandler({ services: [conversations, longConversations] }));
await once(endpoint.listen(job.ports.app, "127.0.0.1"), "listening");

/**
 * The server may still be starting.
 * @param {() => Promise<unknown>} call
 */
async function patiently(call) {
  for (const deadline = Date.now() + 20_000; ; await sleep(20)) {
    try { return await call(); } catch (error) { if (Date.now() > deadline) throw error; }
  }
}

if (!job.recovering) {
  await patiently(() => post(job.ports.admin, "/deployments", { uri: `http://127.0.0.1:${job.ports.app}` }));
  // A query is answered only once every partition is up.
  await patiently(() => post(job.ports.admin, "/query", { query: "select count(*) from sys_invocation" }, { accept: "application/json" }));
}
if (job.mode === "serve") console.log(JSON.stringify({ event: "begin" }));
else await drive((conversation) => patiently(() =>
  post(job.ports.server, "/Conversations/run", conversation, { "idempotency-key": conversation })));
