// No durability at all: what the stub agent and a plain Node client can do together.
import { TURNS, drive, send } from "./workload.mjs";

await drive(async (conversation) => {
  /** @type {import("./workload.mjs").Task | undefined} */
  let task;
  for (let n = 0; n < TURNS; n++) task = await send(conversation, n, task?.id);
});
