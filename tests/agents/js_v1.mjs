// A test agent on @a2a-js/sdk 1.x (A2A protocol 1.0), with the roles, options and journal that `roles.py` describes.
//
// JSON-RPC is served at /rpc and HTTP+JSON under /rest.
//
//     npm ci
//     node js_v1.mjs --port 9001 --role flights --journal flights.jsonl

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';

import { AGENT_CARD_PATH, AgentCard, Message, Part, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from '@a2a-js/sdk/server/express';
import express from 'express';

/** @import { AgentExecutor, ExecutionEventBus, RequestContext } from '@a2a-js/sdk/server' */
/** @import { AddressInfo } from 'node:net' */
/** @typedef {{ port: number, role: string, journal: string, delayMs: number, silentMs: number, hold?: string }} Options */
/** @typedef {{ taskId?: string, contextId?: string }} Ids */

const HOST = '127.0.0.1';
/** @type {Record<string, string>} */
const QUESTIONS = {
  flights: 'Which city are you departing from?',
  hotels: 'What is your nightly budget?',
};
const FLIGHT = { flight: 'XA101', to: 'Lisbon', date: '12 March', arrival: '18:40', priceEur: 129 };
const LATER_FLIGHT = { ...FLIGHT, flight: 'XA105', arrival: '22:15', priceEur: 99 };
const HOTELS = [
  { name: 'Runway Inn', nightlyEur: 95 },
  { name: 'Terminal Garden Hotel', nightlyEur: 140 },
];

/** @type {(path: string, entry: object) => void} */
const appendToJournal = (path, entry) => appendFileSync(path, `${JSON.stringify(entry)}\n`);
/** @type {(state: string, message?: object) => object} */
const status = (state, message) => ({ state: `TASK_STATE_${state}`, message, timestamp: new Date().toISOString() });
/** @type {(ids: Ids, text: string) => object} */
const agentMessage = (ids, text) => ({ ...ids, messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }] });

/** @type {(bus: ExecutionEventBus, ids: Ids, state: string, message?: object) => void} */
function publishStatus(bus, ids, state, message) {
  bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status: status(state, message) })));
}

/** @type {(bus: ExecutionEventBus, ids: Ids, name: string, parts: unknown[], flags?: object) => void} */
function publishArtifact(bus, ids, name, parts, flags = {}) {
  const artifact = { artifactId: name, name, parts };
  bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact, ...flags })));
}

/** What the travel roles say, independent of the protocol. */
class Script {
  /** @type {Map<string, string>} The departure city, by task id. */
  origins = new Map();

  /** @param {string} role */
  constructor(role) {
    this.role = role;
  }

  /**
   * Returns the artifact's name, summary and data, or null to ask the question.
   * @param {string} taskId
   * @param {string} text
   * @param {boolean} isAnswer
   * @param {string[]} references
   */
  result(taskId, text, isAnswer, references) {
    const wantsLater = this.role === 'flights' && references.length > 0 && !isAnswer;
    if (!wantsLater && (!isAnswer || text.trim() === '?')) return null;
    if (this.role === 'hotels') {
      return { name: 'hotels', summary: 'Two hotels near the airport.', data: { budget: text, options: HOTELS } };
    }
    const origin = wantsLater ? (this.origins.get(references[0]) ?? 'unknown') : text;
    this.origins.set(taskId, origin);
    const data = { ...(wantsLater ? LATER_FLIGHT : FLIGHT), from: origin };
    return { name: 'itinerary', summary: `${data.flight} arrives in Lisbon at ${data.arrival}.`, data };
  }
}

/** @implements {AgentExecutor} */
class ScriptedExecutor {
  /** @type {Map<string, string>} The context id, which cancelTask is not given, by task id. */
  contexts = new Map();
  /** @type {Set<string>} */
  canceled = new Set();

  /** @param {Options} options */
  constructor(options) {
    this.options = options;
    this.script = new Script(options.role);
  }

  /** @type {(request: RequestContext, bus: ExecutionEventBus) => Promise<void>} */
  async execute({ userMessage, task, taskId, contextId }, bus) {
    const { role, journal, silentMs, delayMs, hold } = this.options;
    /** @type {(stage: string, ms: number) => Promise<void>} */
    const spend = async (stage, ms) => {
      await sleep(ms);
      while (stage === hold && !existsSync(join(dirname(journal), userMessage.messageId))) await sleep(20);
    };
    const ids = { taskId, contextId };
    const parts = userMessage.parts.map((part) => /** @type {{ text?: string }} */ (Part.toJSON(part)));
    const text = parts.flatMap((part) => part.text ?? []).join('\n');
    const references = userMessage.referenceTaskIds ?? [];
    const isAnswer = task !== undefined;
    this.contexts.set(taskId, contextId);
    appendToJournal(journal, { event: 'message', messageId: userMessage.messageId, ...ids, referenceTaskIds: references, parts });
    await spend('silent', silentMs);
    if (this.canceled.has(taskId)) return;

    if (role === 'echo' && text.startsWith('direct:') && !isAnswer) {
      await spend('working', delayMs);
      bus.publish(AgentEvent.message(Message.fromJSON(agentMessage({ contextId }, text))));
      return;
    }

    // This SDK requires every stream, a follow-up's too, to open with a Task.
    const history = [Message.toJSON(userMessage)];
    bus.publish(AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status: status('SUBMITTED'), history })));
    publishStatus(bus, ids, 'WORKING');
    await spend('working', delayMs);
    if (this.canceled.has(taskId)) return;

    if (role === 'echo') {
      publishArtifact(bus, ids, 'echo', parts, { lastChunk: true });
    } else {
      const result = this.script.result(taskId, text, isAnswer, references);
      if (!result) {
        publishStatus(bus, ids, 'INPUT_REQUIRED', agentMessage(ids, QUESTIONS[role]));
        return;
      }
      publishArtifact(bus, ids, result.name, [{ text: result.summary }]);
      publishArtifact(bus, ids, result.name, [{ data: result.data }], { append: true, lastChunk: true });
    }
    publishStatus(bus, ids, 'COMPLETED');
  }

  /** @type {(taskId: string, bus: ExecutionEventBus) => Promise<void>} */
  async cancelTask(taskId, bus) {
    const ids = { taskId, contextId: this.contexts.get(taskId) };
    this.canceled.add(taskId);
    appendToJournal(this.options.journal, { event: 'cancel', ...ids });
    publishStatus(bus, ids, 'CANCELED');
  }
}

/**
 * @param {Options} options
 * @param {string} base
 */
function buildApp(options, base) {
  const { role } = options;
  const card = AgentCard.fromJSON({
    name: role,
    description: `Scripted ${role} agent`,
    version: '1.0.0',
    supportedInterfaces: [
      { url: `${base}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
      { url: `${base}/rest`, protocolBinding: 'HTTP+JSON', protocolVersion: '1.0' },
    ],
    capabilities: { streaming: true, pushNotifications: true },
    defaultInputModes: ['text/plain', 'application/json'],
    defaultOutputModes: ['text/plain', 'application/json'],
    skills: [{ id: role, name: role, description: `Plays the ${role} role`, tags: ['test'] }],
  });
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), new ScriptedExecutor(options));
  const transport = { requestHandler, userBuilder: UserBuilder.noAuthentication };
  return express()
    .use(`/${AGENT_CARD_PATH}`, agentCardHandler({ agentCardProvider: requestHandler }))
    .use('/rpc', jsonRpcHandler(transport))
    .use('/rest', restHandler(transport));
}

/** @returns {Options} */
function parseOptions() {
  const { values } = parseArgs({
    options: {
      port: { type: 'string', default: '0' },
      role: { type: 'string' },
      journal: { type: 'string' },
      hold: { type: 'string' },
      'delay-ms': { type: 'string', default: '0' },
      'silent-ms': { type: 'string', default: '0' },
    },
  });
  const { role = '', journal, hold } = values;
  const [port, delayMs, silentMs] = [values.port, values['delay-ms'], values['silent-ms']].map(Number);
  if (![port, delayMs, silentMs].every(Number.isInteger) || !journal || !['flights', 'hotels', 'echo'].includes(role)) {
    console.error('usage: js_v1.mjs --role flights|hotels|echo --journal FILE [--port N] [--delay-ms N] [--silent-ms N] [--hold STAGE]');
    process.exit(2);
  }
  return { port, role, journal, delayMs, silentMs, hold };
}

const options = parseOptions();
appendFileSync(options.journal, '');
const server = createServer().listen(options.port, HOST);
await once(server, 'listening');
const { port } = /** @type {AddressInfo} */ (server.address());
const url = `http://${HOST}:${port}`;
server.on('request', buildApp(options, url));
console.log(url);
