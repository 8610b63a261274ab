//! Errors that say nothing of whether a message ran: the SDKs pass on whatever an agent's own code raises.

use a2a_ledger::TaskState;
use serde_json::json;
use tokio::sync::mpsc;

use super::{AgentRun, FakeAgent, Payload, Responder, Sdk, SentMessage, access::Demand};
use crate::world::Env;

const CODES: [i64; 12] = [-32001, -32002, -32003, -32004, -32005, -32009, -32600, -32601, -32602, -32603, -31401, 1];

impl FakeAgent {
    pub(super) fn take(&mut self, message: SentMessage, streams: bool, responder: Responder, env: &mut Env) {
        if !env.has_faults() || !env.dice.percent(self.fails_after_work) {
            return self.receive(message, streams, responder, env);
        }
        // The engine assumes that an agent which rejects an OAuth token has not run the message.
        let codes = CODES.into_iter().filter(|code| *code != -31401 || self.access.demand != Demand::ClientToken);
        let code = env.dice.pick(codes).expect("there are others");
        let waiting = message.task.as_ref().and_then(|id| self.find(id));
        let waiting =
            waiting.filter(|task| self.tasks[*task].status.state.is_waiting() && self.tasks[*task].running == 0);
        let id = message.id.clone();
        self.denied_task_of.extend((code == -32001).then(|| id.clone()));
        match waiting {
            Some(_) if env.dice.percent(30) => {
                env.count("agent: is too busy for an answer");
                self.received.push(id);
                drop(responder.send(Payload::Whole(409, json!({ "message": "Session operation in progress" }))));
            }
            // Its code raises before its first event, so the task fails with no trace of the message.
            Some(task) if self.sdk == Sdk::PythonV1 && env.dice.percent(50) => {
                env.count("agent: fails a task that shows no trace of the answer");
                self.received.push(id.clone());
                self.raised_on.push(id);
                self.runs.push(AgentRun { message, context: self.tasks[task].context.clone(), task: Some(task) });
                self.set_status(task, TaskState::Failed, None, env);
                drop(responder.send(Payload::error(code)));
            }
            _ => {
                let run = self.runs.len();
                let (unheard, mut replies) = mpsc::unbounded_channel();
                self.receive(message, streams, unheard, env);
                if self.runs.len() == run {
                    return replies.try_recv().into_iter().for_each(|refusal| drop(responder.send(refusal)));
                }
                env.count("agent: fails after the work");
                self.raised_on.push(id);
                self.raise_after(run, code, responder, env);
            }
        }
    }

    fn raise_after(&self, run: usize, code: i64, responder: Responder, env: &mut Env) {
        match self.runs[run].task.map(|task| &self.tasks[task]) {
            Some(task) if task.running > 0 && !task.status.state.is_ended() => {
                env.after(20, self.index, move |agent, env| agent.raise_after(run, code, responder, env));
            }
            _ => drop(responder.send(Payload::error(code))),
        }
    }
}
