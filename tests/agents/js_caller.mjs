// The client of @a2a-js/sdk 1.x. `callers/lines.py` says how it is driven.

import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';

import { SendMessageRequest, TaskState } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';

const [token, conversation] = process.argv.slice(2);
const options = { serviceParameters: { Authorization: `Bearer ${token}`, 'A2A-Ledger-Conversation': conversation } };
/** @type {Map<string, string | undefined>} */
const asking = new Map();

/** @type {(url: string, text: string) => Promise<string>} */
async function say(url, text) {
  const client = await new ClientFactory().createFromUrl(url);
  const message = { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], taskId: asking.get(url) };
  const shown = [];
  for await (const { payload } of client.sendMessageStream(SendMessageRequest.fromJSON({ message }), options)) {
    if (payload?.$case === 'artifactUpdate') shown.push(...(payload.value.artifact?.parts ?? []));
    if (payload?.$case !== 'statusUpdate') continue;
    const { status, taskId } = payload.value;
    shown.push(...(status?.message?.parts ?? []));
    asking.set(url, status?.state === TaskState.TASK_STATE_INPUT_REQUIRED ? taskId : undefined);
  }
  return shown.map(({ content }) => (content?.$case === 'text' ? content.value : '')).join('');
}

for await (const line of createInterface({ input: process.stdin })) {
  const [url, ...words] = line.split(' ');
  console.log(JSON.stringify(await say(url, words.join(' ')).catch((error) => `${error.name}: ${error.message}`)));
}
