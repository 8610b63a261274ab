//! One caller's dealings with one process's gateway. It repeats a message that gets no answer, through any crash.

use a2a_ledger::TaskState;
use axum::Router;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{Errand, REUSED, Request, TRESPASS, caller::KnownTask, message_behind};
use crate::{
    Promise,
    router::{Calling, RouterCall, TaskSeen},
    world::{Sim, World, sleep},
};

/// A task can stall for good, so a caller gives up on a message after this many calls.
const TRIES: u32 = 5;
const INTERNAL_ERROR: i64 = -32603;
const CONVERSATION_HEADER: &str = "a2a-ledger-conversation";

/// What a caller knew after a response, or after one event of a stream.
#[derive(Clone, Debug)]
pub struct Answer {
    pub errand: Errand,
    pub asked_at: u64,
    pub at: u64,
    /// How many messages the caller had written by then.
    pub requests_made: usize,
    /// A task, or an error's code and message.
    pub shown: Result<TaskSeen, (i64, String)>,
}

pub struct Session {
    pub sim: Sim,
    pub router: Router,
    pub caller: usize,
}

impl Calling for Session {
    async fn make_call(&self, stragglers: &mut JoinSet<()>) -> bool {
        let pause = self.sim.world().env.dice.spread(10);
        sleep(pause).await;
        let Some(errand) = self.sim.world().next_errand(self.caller) else { return false };
        let call = self.spell(&errand);
        let asked_at = self.sim.world().env.now;
        let mut seen = TaskSeen::nothing();
        let mut has_failed = false;
        let hear = |event: Value| {
            let world = &mut *self.sim.world();
            let shown = read(&event, &mut seen);
            if let [Err((INTERNAL_ERROR, message))] = &shown[..] {
                has_failed = true;
                if !world.env.may_fail_calls {
                    world.breach(Promise::NothingDropped, format!("the gateway failed for no cause: {message}"));
                }
                return;
            }
            shown.into_iter().for_each(|shown| world.witness(self.caller, &errand, asked_at, shown));
        };
        if call.make(stragglers, hear).await && !has_failed {
            self.sim.world().callers[self.caller].pending = None;
        }
        true
    }
}

impl Session {
    fn spell(&self, errand: &Errand) -> RouterCall {
        let World { callers, parties, env, .. } = &mut *self.sim.world();
        let caller = &callers[self.caller];
        let message =
            |id: String, text: &str| json!({ "messageId": id, "role": "ROLE_USER", "parts": [{ "text": text }] });
        let send = env.dice.one_of(["SendMessage", "SendMessage", "SendStreamingMessage"]);
        let configuration = json!({ "returnImmediately": env.dice.percent(30) });
        let mut headers = Vec::new();
        let (agent, method, params) = match errand {
            Errand::Send(index) | Errand::Reuse(index) => {
                let request = &caller.requests[*index];
                let party = &parties[request.party];
                let said = &party.messages[request.message];
                let mut id = Request::id(*index);
                if request.has_key {
                    headers.push(("idempotency-key", format!("key of {id}")));
                    id = format!("{id}/{}", env.dice.within(0..3));
                }
                if caller.named_party == Some(request.party) {
                    headers.push((CONVERSATION_HEADER, party.id.clone()));
                }
                if request.is_sequential {
                    headers.push(("a2a-ledger-sequential", "true".to_owned()));
                }
                let mut message = message(id, if matches!(errand, Errand::Send(_)) { &said.text } else { REUSED });
                message["taskId"] = json!(request.task);
                message["contextId"] = json!(request.context);
                (said.agent, send, json!({ "message": message, "configuration": configuration }))
            }
            Errand::Ask(method, task) | Errand::Pry(method, task) => (task.agent, *method, json!({ "id": task.id })),
            Errand::List(agent) => (*agent, "ListTasks", json!({ "includeArtifacts": true })),
            Errand::Trespass(field, task) => {
                let mut message = message(env.dice.word(), TRESPASS);
                let conversation = &parties[task.party].id;
                match (*field, &task.context) {
                    ("conversation", _) if !conversation.is_empty() => {
                        headers.push((CONVERSATION_HEADER, conversation.clone()));
                    }
                    // A placeholder means nothing to the agent, so it opens no door there.
                    ("contextId", Some(context)) if message_behind(context).is_none() => {
                        message[field] = json!(context)
                    }
                    ("referenceTaskIds", _) if message_behind(&task.id).is_none() => message[field] = json!([task.id]),
                    _ => message["taskId"] = json!(task.id),
                }
                (task.agent, send, json!({ "message": message, "configuration": configuration }))
            }
        };
        RouterCall {
            sim: self.sim.clone(),
            router: self.router.clone(),
            path: format!("/agents/{agent}/"),
            token: caller.token.clone(),
            headers,
            method,
            params,
        }
    }
}

/// The tasks that an event shows, or its error. `seen` has the earlier events of its stream.
fn read(event: &Value, seen: &mut TaskSeen) -> Vec<Result<TaskSeen, (i64, String)>> {
    if let Some(code) = event["error"]["code"].as_i64() {
        return vec![Err((code, event["error"]["message"].as_str().unwrap_or_default().to_owned()))];
    }
    if let Some(listed) = event["result"]["tasks"].as_array() {
        return listed.iter().flat_map(|task| read(&json!({ "result": task }), &mut TaskSeen::nothing())).collect();
    }
    seen.take_in(&event["result"]);
    vec![Ok(seen.clone())]
}

impl World {
    fn next_errand(&mut self, index: usize) -> Option<Errand> {
        let caller = &mut self.callers[index];
        if let Some((errand, tries @ 1..)) = &mut caller.pending {
            *tries -= 1;
            self.env.count("gateway: a request with no answer is repeated");
            return Some(errand.clone());
        }
        caller.errands_left = caller.errands_left.checked_sub(1)?;
        let errand = self.choose_errand(index);
        self.callers[index].pending = matches!(errand, Errand::Send(_)).then(|| (errand.clone(), TRIES - 1));
        Some(errand)
    }

    fn witness(&mut self, index: usize, errand: &Errand, asked_at: u64, shown: Result<TaskSeen, (i64, String)>) {
        let Self { callers, parties, env, database, .. } = self;
        let caller = &mut callers[index];
        let had_outcome = |it: &Answer| it.errand == *errand && it.shown.as_ref().is_ok_and(TaskSeen::is_outcome);
        let reason = shown.as_ref().ok().and_then(|seen| seen.message["metadata"]["a2a-ledger"]["reason"].as_str());
        let occurrence = match (errand, &shown) {
            _ if reason == Some("approval") => Some("gateway: shows a wait for approval"),
            _ if reason == Some("in_doubt") => Some("gateway: shows a doubt"),
            (Errand::Send(_), Ok(seen)) if seen.is_outcome() => Some(match caller.answers.iter().any(had_outcome) {
                true => "gateway: a repeat gets the first outcome",
                false if database.is_some() => "gateway: shows an outcome on a replica",
                false => "gateway: shows an outcome",
            }),
            (Errand::Send(_), Ok(seen)) if seen.state.is_waiting() => Some("gateway: shows a question"),
            (Errand::Send(_), Ok(seen)) if !seen.artifacts.is_empty() => Some("gateway: shows a part of a result"),
            (Errand::Send(_), Err(_)) => Some("gateway: a message is refused"),
            (Errand::Reuse(_), Err(_)) => Some("gateway: an id with other words is refused"),
            (Errand::Ask("CancelTask", _), Ok(seen)) if seen.state == TaskState::Canceled => {
                Some("gateway: a task is canceled")
            }
            (Errand::List(_), Ok(_)) => Some("gateway: lists a task"),
            (Errand::Pry(..), Err(_)) => Some("gateway: another caller's task is not found"),
            (Errand::Trespass(..), Err(_)) => Some("gateway: a message that names another caller's ids is refused"),
            _ => None,
        };
        occurrence.into_iter().for_each(|what| env.count(what));

        let place = match errand {
            Errand::Send(request) => {
                let Request { party, message, .. } = caller.requests[*request];
                Some((party, parties[party].messages[message].agent))
            }
            Errand::Ask(_, task) => Some((task.party, task.agent)),
            _ => None,
        };
        if let (Some((party, agent)), Ok(TaskSeen { id: Some(id), context, .. })) = (place, &shown) {
            caller.tasks.insert(id.clone(), KnownTask { party, agent, id: id.clone(), context: context.clone() });
        }
        let requests_made = caller.requests.len();
        caller.answers.push(Answer { errand: errand.clone(), asked_at, at: env.now, requests_made, shown });
    }
}
