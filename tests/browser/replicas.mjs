// Two operators, each at a replica of their own, answer one question at once. The agent streams its reply.

import assert from 'node:assert/strict';
import { button, card, deafen, says } from './cards.mjs';
import { args, ask, finish, signedIn } from './harness.mjs';

const [otherUrl, otherToken] = args;
const people = [await signedIn(), await signedIn(otherToken, {}, otherUrl)];
const cards = people.map(({ page }) => card(page, 'lisbon'));
const cities = ['Berlin', 'Munich'];
const hear = await Promise.all(people.map(({ page }) => deafen(page)));
await Promise.all(cards.map((card, index) => card.getByLabel('Your answer').fill(cities[index])));
await Promise.all(cards.map((card) => button(card, 'Answer').click()));
const notes = await Promise.all(cards.map((card) => card.locator('.outcome').textContent()));

const loser = notes.findIndex((note) => note?.startsWith('Not done'));
assert.match(String(notes[loser]), new RegExp(`answered by ${['acme-desk', 'on-call'][loser]}`), String(notes));
assert.equal(await cards[loser].getByLabel('Your answer').inputValue(), cities[loser]);

// The winner's card follows the task to its end.
const winner = 1 - loser;
hear[winner]();
await says(cards[winner], 'The agent has it, and is at work');
await ask('finish the task');
await says(cards[winner], /The agent completed its task.*XA101/s);
await finish();
