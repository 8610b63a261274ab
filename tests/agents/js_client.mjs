// The client of @a2a-js/sdk 1.x, driven line by line as `python_client.py` describes.
//
//     node js_client.mjs URL JSONRPC|HTTP+JSON stream|block TOKEN

import { createInterface } from 'node:readline';

import {
  CancelTaskRequest,
  GetTaskRequest,
  ListTasksRequest,
  ListTasksResponse,
  Message,
  SendMessageRequest,
  StreamResponse,
  SubscribeToTaskRequest,
  Task,
} from '@a2a-js/sdk';
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from '@a2a-js/sdk/client';

const [url, binding, mode, token] = process.argv.slice(2);
const transport = binding === 'JSONRPC' ? new JsonRpcTransportFactory() : new RestTransportFactory();
const client = await new ClientFactory({ transports: [transport] }).createFromUrl(url);
const options = { serviceParameters: { Authorization: `Bearer ${token}` } };

/** @type {(request: SendMessageRequest) => Promise<unknown[]>} */
async function send(request) {
  if (mode === 'block') {
    const result = await client.sendMessage(request, options);
    return ['messageId' in result ? { message: Message.toJSON(result) } : { task: Task.toJSON(result) }];
  }
  const events = [];
  for await (const event of client.sendMessageStream(request, options)) events.push(StreamResponse.toJSON(event));
  return events;
}

/** @type {(request: SubscribeToTaskRequest) => Promise<unknown[]>} */
async function subscribe(request) {
  const { value } = await client.resubscribeTask(request, options).next();
  return value ? [StreamResponse.toJSON(value)] : [];
}

/** @type {Record<string, (params: unknown) => Promise<unknown>>} */
const METHODS = {
  send: (params) => send(SendMessageRequest.fromJSON(params)),
  subscribe: (params) => subscribe(SubscribeToTaskRequest.fromJSON(params)),
  get: async (params) => Task.toJSON(await client.getTask(GetTaskRequest.fromJSON(params), options)),
  list: async (params) => ListTasksResponse.toJSON(await client.listTasks(ListTasksRequest.fromJSON(params), options)),
  cancel: async (params) => Task.toJSON(await client.cancelTask(CancelTaskRequest.fromJSON(params), options)),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { method, params } = JSON.parse(line);
  const result = await METHODS[method](params).catch((error) => ({ error: error.name, detail: error.message }));
  console.log(JSON.stringify(result));
}
