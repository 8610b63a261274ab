//! A client of the hosted agent. It repeats each request until it is answered, through any crash of the host.

use std::collections::{BTreeMap, BTreeSet};

use a2a_ledger::TaskState;
use axum::Router;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::worker::DELEGATE;
use crate::{
    dice::Dice,
    router::{Calling, RouterCall, TaskSeen},
    world::{Env, Sim, World, sleep},
};

/// A task, or the code of an error.
pub type HostAnswer = Result<TaskSeen, i64>;

#[derive(Default)]
pub struct HostClient {
    pub name: &'static str,
    pub token: String,
    pub errands_left: u64,
    pending: Option<Errand>,
    /// Its messages, each with when it was first sent. Every client uses the same ids.
    pub messages: Vec<(u64, Value)>,
    /// The state in which it last saw each of its tasks.
    tasks: BTreeMap<String, TaskState>,
    /// The tasks that it has asked to cancel.
    pub cancels: BTreeSet<String>,
    /// Every answer that it has had, and when.
    pub answers: Vec<(u64, Errand, HostAnswer)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    /// An index into its messages.
    Send(usize),
    /// The id of a message that was taken, with other words and no task or context.
    Reuse(usize),
    Get(String),
    Cancel(String),
    /// Cancels another caller's task.
    Intrude(String),
}

impl HostClient {
    pub fn random(name: &'static str, dice: &mut Dice) -> Self {
        Self { name, token: dice.word(), errands_left: dice.within(2..10), ..Self::default() }
    }

    pub fn message_id(index: usize) -> String {
        format!("message-{index}")
    }

    fn choose(&mut self, foreign: Option<String>, env: &mut Env) -> Errand {
        loop {
            let task_that = |is: fn(TaskState) -> bool, dice: &mut Dice| {
                dice.pick(self.tasks.iter().filter(|(_, state)| is(**state))).map(|(id, _)| id.clone())
            };
            let taken = self.answers.iter().filter_map(|answer| match answer {
                (_, Errand::Send(index), Ok(_)) => Some(*index),
                _ => None,
            });
            let errand = match env.dice.within(0..20) {
                0..6 => task_that(TaskState::is_waiting, &mut env.dice).map(|task| self.write(Some(task), env)),
                6..9 => task_that(|state| !state.is_ended(), &mut env.dice).map(Errand::Get),
                9..12 => task_that(|state| !state.is_ended(), &mut env.dice).map(Errand::Cancel),
                12 => task_that(TaskState::is_ended, &mut env.dice).map(|task| self.write(Some(task), env)),
                13 => env.dice.pick(taken).map(Errand::Send),
                14 => env.dice.pick(taken).map(Errand::Reuse),
                15 => foreign.clone().map(Errand::Intrude),
                _ => Some(self.write(None, env)),
            };
            if let Some(errand) = errand {
                return errand;
            }
        }
    }

    fn write(&mut self, task: Option<String>, env: &mut Env) -> Errand {
        let word = env.dice.word();
        if task.as_ref().is_some_and(|task| self.tasks[task] == TaskState::AuthRequired) {
            env.count("hosted: is given a secret");
            env.secrets.insert(word.clone(), None);
        }
        let text = if task.is_none() && env.dice.percent(25) { format!("{DELEGATE} {word}") } else { word };
        let mut message = message(self.messages.len(), &text);
        match task {
            Some(task) => message["taskId"] = task.into(),
            None if env.dice.percent(60) => message["contextId"] = "the same for all".into(),
            None => {}
        }
        self.messages.push((env.now, message));
        Errand::Send(self.messages.len() - 1)
    }

    /// The method and its parameters.
    fn spell(&mut self, errand: &Errand, dice: &mut Dice) -> (&'static str, Value) {
        let message = match errand {
            Errand::Send(index) => self.messages[*index].1.clone(),
            Errand::Reuse(index) => message(*index, "Something else"),
            Errand::Get(task) => return ("GetTask", json!({ "id": task })),
            Errand::Cancel(task) | Errand::Intrude(task) => {
                self.cancels.insert(task.clone());
                return ("CancelTask", json!({ "id": task }));
            }
        };
        let params = json!({ "message": message, "configuration": { "returnImmediately": dice.percent(60) } });
        (dice.one_of(["SendMessage", "SendMessage", "SendStreamingMessage"]), params)
    }

    fn witness(&mut self, errand: Errand, answer: HostAnswer, env: &mut Env) {
        match (&errand, &answer) {
            (Errand::Reuse(_), Ok(_)) => env.count("hosted: a message's id is used again"),
            (Errand::Cancel(_), Ok(_)) => env.count("hosted: a task is canceled"),
            (Errand::Intrude(_), Err(_)) => env.count("hosted: another caller's task is not found"),
            (Errand::Send(_), Err(_)) => env.count("hosted: a message is refused"),
            _ => {}
        }
        if let Ok(TaskSeen { id: Some(id), state, .. }) = &answer {
            self.tasks.insert(id.clone(), *state);
        }
        self.answers.push((env.now, errand, answer));
        self.pending = None;
    }
}

fn message(index: usize, text: &str) -> Value {
    json!({ "messageId": HostClient::message_id(index), "role": "ROLE_USER", "parts": [{ "text": text }] })
}

/// Reads a response, or folds the events of a stream. None if the host failed or was too busy.
fn read(events: &[Value]) -> Option<HostAnswer> {
    let mut seen = TaskSeen::nothing();
    for event in events {
        if let Some(code) = event["error"]["code"].as_i64() {
            return [-32001, -32002, -32004, -32602].contains(&code).then_some(Err(code));
        }
        seen.take_in(&event["result"]);
    }
    (seen.state != TaskState::Unknown).then_some(Ok(seen))
}

/// One client's dealings with one process.
pub struct Session {
    pub sim: Sim,
    pub router: Router,
    pub client: usize,
}

impl Calling for Session {
    async fn make_call(&self, stragglers: &mut JoinSet<()>) -> bool {
        let pause = self.sim.world().env.dice.spread(11);
        sleep(pause).await;
        let Some((errand, call)) = self.next_call() else { return false };
        let mut events = Vec::new();
        let is_answered = call.make(stragglers, |event| events.push(event)).await;
        if let Some(answer) = read(&events).filter(|_| is_answered) {
            let World { env, hosting, .. } = &mut *self.sim.world();
            hosting.clients[self.client].witness(errand, answer, env);
        }
        true
    }
}

impl Session {
    fn next_call(&self) -> Option<(Errand, RouterCall)> {
        let World { env, hosting, .. } = &mut *self.sim.world();
        let other = &hosting.clients[1 - self.client];
        let foreign = env.dice.pick(other.tasks.keys()).cloned();
        let client = &mut hosting.clients[self.client];
        let errand = match client.pending.take() {
            Some(errand) => {
                env.count("hosted: a request is repeated");
                errand
            }
            None => {
                client.errands_left = client.errands_left.checked_sub(1)?;
                client.choose(foreign, env)
            }
        };
        client.pending = Some(errand.clone());
        let (method, params) = client.spell(&errand, &mut env.dice);
        Some((
            errand,
            RouterCall {
                path: "/".to_owned(),
                headers: Vec::new(),
                sim: self.sim.clone(),
                router: self.router.clone(),
                token: client.token.clone(),
                method,
                params,
            },
        ))
    }
}
