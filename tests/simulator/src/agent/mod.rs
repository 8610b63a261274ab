//! Agents that behave as the real SDKs were measured to, and that remember exactly what they were made to do.

pub mod access;
mod behaviour;
mod errors;
pub mod notify;
pub mod rest;
mod wire;
mod work;

use std::collections::{BTreeMap, VecDeque};

use a2a_ledger::{ContextIds, ContextScope, OnDoubt, SummaryForm, TaskState, Timestamp, record::Policy};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::{access::Access, wire::TaskQuery};
pub use self::{
    behaviour::{Behaviour, Finish, Logic, RULED_QUESTIONS, improvise},
    wire::{AgentCall, Payload, SentMessage, card},
};
use crate::{dice::Dice, world::Env};

/// Far less than the engine asks for, so that listings have several pages.
const PAGE: usize = 4;

type Responder = mpsc::UnboundedSender<Payload>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sdk {
    PythonV1,
    JsV1,
    PythonV03,
    A2akit,
}

impl Sdk {
    pub const ALL: [Self; 4] = [Self::PythonV1, Self::JsV1, Self::PythonV03, Self::A2akit];
}

pub struct FakeAgent {
    pub index: usize,
    pub name: &'static str,
    pub sdk: Sdk,
    pub logic: Logic,
    pub access: Access,
    pub streams: bool,
    /// Its card says 1.0, whatever it speaks.
    pub overstates_version: bool,
    /// Its card offers HTTP+JSON in place of JSON-RPC.
    pub rest: bool,
    /// The ledger asks it for push notifications.
    pub pushes: bool,
    /// It sends those that it is asked for.
    pub notifies: bool,
    pub keeps_history: bool,
    /// The percentage of reads that a lagging replica answers.
    pub lag: u64,
    /// The percentage of reads of a resting task that fail.
    pub fails_reads: u64,
    /// The percentage of messages after whose work its code raises an error.
    pub fails_after_work: u64,
    /// It answers in working statuses, which its history keeps, and not in artifacts.
    pub answers_in_statuses: bool,
    /// While it is down, a proxy answers 502 in its place.
    pub proxied: bool,
    /// What the ledger is configured with for it.
    pub policy: Policy,
    pub max_in_flight: usize,
    pub down_until: u64,
    /// When it first lost its tasks.
    pub forgot_at: Option<u64>,
    pub tasks: Vec<FakeTask>,
    /// Every message that it has acted on, or has promised to.
    pub runs: Vec<AgentRun>,
    /// The ids of all messages that reached it, the refused ones too.
    pub received: Vec<String>,
    /// The ids of those that it ran, and then answered with an error.
    pub raised_on: Vec<String>,
    /// The ids of those whose error said that their task does not exist.
    pub denied_task_of: Vec<String>,
    /// The ids of the answers that got a direct message, and left their task as it was.
    pub replied_directly_to: Vec<String>,
    /// When it was asked for a task, or with None for a listing.
    pub queries: Vec<(u64, Option<String>)>,
}

pub struct AgentRun {
    pub message: SentMessage,
    pub context: String,
    /// None if it replied directly.
    pub task: Option<usize>,
}

#[derive(Clone)]
pub struct FakeTask {
    pub id: String,
    pub context: String,
    pub status: FakeStatus,
    pub history: Vec<Value>,
    pub artifacts: BTreeMap<String, Vec<String>>,
    /// What it has said in working statuses.
    pub said: Vec<String>,
    /// The text of each question that it asked, by id.
    pub questions: BTreeMap<String, String>,
    pub visible: bool,
    pub forgotten: bool,
    pub cancels: usize,
    /// Whether it has asked for an authorization that it may get in another way.
    pub may_go_on_alone: bool,
    /// What a replica that lags still shows.
    earlier: Option<Value>,
    /// How many times its state has been set.
    statuses: usize,
    /// The latest of those whose notification has arrived.
    newest_notified: usize,
    running: usize,
    queued: VecDeque<usize>,
    /// The open streams, and whether each is a subscription.
    listeners: Vec<(Responder, bool)>,
    /// Raised by a restart, which ends all work under way.
    epoch: usize,
}

#[derive(Clone, PartialEq)]
pub struct FakeStatus {
    pub state: TaskState,
    /// The id and text of what it said.
    pub message: Option<(String, String)>,
    pub at: Timestamp,
}

impl FakeAgent {
    /// One with no quirk but those of its SDK.
    pub fn new(index: usize, name: &'static str, sdk: Sdk, logic: Logic) -> Self {
        let seconds = std::time::Duration::from_secs;
        Self {
            index,
            name,
            sdk,
            logic,
            access: Access::default(),
            streams: true,
            overstates_version: false,
            rest: false,
            pushes: false,
            notifies: false,
            keeps_history: true,
            lag: 0,
            fails_reads: 0,
            fails_after_work: 0,
            answers_in_statuses: false,
            proxied: false,
            policy: Policy { settle: seconds(3), cancel_timeout: seconds(2), ..Policy::DEFAULT },
            max_in_flight: 256,
            down_until: 0,
            forgot_at: None,
            tasks: Vec::new(),
            runs: Vec::new(),
            received: Vec::new(),
            raised_on: Vec::new(),
            denied_task_of: Vec::new(),
            replied_directly_to: Vec::new(),
            queries: Vec::new(),
        }
    }

    pub fn random(index: usize, name: &'static str, dice: &mut Dice) -> Self {
        let mut agent = Self::new(index, name, dice.one_of(Sdk::ALL), improvise);
        agent.streams = dice.percent(65);
        agent.keeps_history = dice.percent(85);
        agent.overstates_version = agent.sdk == Sdk::PythonV03 && dice.percent(20);
        agent.rest = agent.sdk.is_v1() && dice.percent(40);
        agent.lag = dice.one_of([0, 0, 0, 25]);
        agent.max_in_flight = dice.one_of([1, 2, 256, 256]);
        agent.fails_reads = dice.one_of([0, 0, 0, 50]);
        agent.fails_after_work = dice.one_of([0, 0, 10, 30]);
        agent.answers_in_statuses = agent.keeps_history && dice.percent(25);
        agent.proxied = dice.percent(50);
        agent.pushes = dice.percent(if agent.lists() { 20 } else { 50 });
        agent.notifies = agent.pushes;
        agent.access = Access::random(dice);
        let policy = &mut agent.policy;
        policy.summary = dice.one_of([SummaryForm::Text, SummaryForm::Text, SummaryForm::Data]);
        policy.on_doubt = dice.one_of([OnDoubt::Escalate, OnDoubt::Escalate, OnDoubt::ResendIfAbsent, OnDoubt::Resend]);
        if agent.sdk == Sdk::A2akit && dice.percent(50) {
            // This SDK recognises a repeat, which a message that cannot be found puts to the test.
            policy.on_doubt = OnDoubt::Resend;
            agent.keeps_history = false;
        }
        policy.attempts = dice.one_of([Some(1), Some(3), None, None]);
        policy.context_id = dice.one_of([ContextIds::Agent, ContextIds::Agent, ContextIds::Client]);
        policy.context_scope = if dice.percent(15) { ContextScope::Goal } else { ContextScope::Conversation };
        policy.context_ttl = dice.percent(10).then(|| std::time::Duration::from_secs(2));
        agent
    }

    pub fn is_down(&self, env: &Env) -> bool {
        env.now < self.down_until && env.has_faults()
    }

    /// Whether a client that looked for this message now would find it.
    pub fn shows(&self, message: &SentMessage) -> bool {
        let holds = |task: &FakeTask| task.history.iter().any(|shown| shown["messageId"] == *message.id);
        (message.task.is_some() || self.lists()) && self.shown().any(holds)
    }

    pub fn lists(&self) -> bool {
        self.sdk != Sdk::PythonV03
    }

    /// A task by its id, even one that it has forgotten.
    pub fn task(&self, id: &str) -> Option<&FakeTask> {
        self.tasks.iter().find(|task| task.id == id)
    }

    pub fn runs_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a AgentRun> {
        self.runs.iter().filter(move |run| run.message.id == id)
    }

    fn shown(&self) -> impl Iterator<Item = &FakeTask> {
        self.tasks.iter().filter(|task| task.visible && !task.forgotten)
    }

    fn find(&self, id: &str) -> Option<usize> {
        self.tasks.iter().position(|task| task.id == id && task.visible && !task.forgotten)
    }

    /// Stops for a while. Work under way fails, and with `forgets`, every task is gone.
    pub fn restart(&mut self, downtime: u64, forgets: bool, env: &mut Env) {
        if !env.has_faults() {
            return;
        }
        env.count(if forgets { "agent: restarts and forgets" } else { "agent: restarts" });
        self.down_until = env.now + downtime;
        self.forgot_at = self.forgot_at.or(forgets.then_some(env.now));
        for index in 0..self.tasks.len() {
            let task = &mut self.tasks[index];
            task.listeners.clear();
            task.queued.clear();
            task.epoch += 1;
            task.forgotten |= forgets || !task.visible;
            if std::mem::take(&mut task.running) > 0 && !task.forgotten {
                self.set_status(index, TaskState::Failed, None, env);
            }
        }
    }

    /// Dropping the responder with nothing on it resets the connection.
    pub fn serve(&mut self, call: AgentCall, credential: Option<&str>, responder: Responder, env: &mut Env) {
        let reply = match call {
            _ if self.is_down(env) => return,
            _ if !self.admits(&call, credential, env) => Payload::Whole(401, json!({ "error": { "message": "No" } })),
            AgentCall::Token => self.grant_client_token(env),
            AgentCall::Unrouted => Payload::Whole(404, json!({ "detail": "Not Found" })),
            AgentCall::Card if self.rest => Payload::Whole(200, rest::card(self.name, self.streams)),
            AgentCall::Card => {
                Payload::Whole(200, wire::card(self.name, self.sdk.is_v1() || self.overstates_version, self.streams))
            }
            AgentCall::Send { v1, .. } | AgentCall::Blank { v1 } | AgentCall::TaskQuery { v1, .. }
                if v1 != self.sdk.is_v1() =>
            {
                env.count("agent: speaks another version than its card");
                Payload::error(-32601)
            }
            AgentCall::Blank { .. } => Payload::error(-32602),
            AgentCall::Send { message, streams, .. } => return self.take(message, streams, responder, env),
            AgentCall::TaskQuery { query, .. } => match self.answer(query, &responder, env) {
                Ok(None) => return,
                Ok(Some(result)) => Payload::result(result, false),
                Err(code) => Payload::error(code),
            },
        };
        drop(responder.send(reply));
    }

    fn answer(&mut self, query: TaskQuery, responder: &Responder, env: &mut Env) -> Result<Option<Value>, i64> {
        const NOT_FOUND: i64 = -32001;
        match query {
            TaskQuery::Get { task, history } => {
                self.queries.push((env.now, Some(task.clone())));
                let task = &self.tasks[self.find(&task).ok_or(NOT_FOUND)?];
                if task.status.state != TaskState::Working && env.has_faults() && env.dice.percent(self.fails_reads) {
                    env.count("agent: fails a read");
                    return Err(-32603);
                }
                let lagging = task.earlier.clone().filter(|_| env.has_faults() && env.dice.percent(self.lag));
                let lagging = lagging.inspect(|_| env.count("agent: shows an older snapshot"));
                Ok(lagging.or_else(|| Some(self.sdk.task(task, history))))
            }
            TaskQuery::List { .. } if !self.lists() => Err(-32601),
            TaskQuery::List { context, page } => {
                self.queries.push((env.now, None));
                let mut tasks = Vec::from_iter(self.shown().filter(|it| context.iter().all(|id| *id == it.context)));
                tasks.sort_by_key(|task| std::cmp::Reverse(task.status.at));
                let next = if tasks.len() > (page + 1) * PAGE { (page + 1).to_string() } else { String::new() };
                let listed = tasks.iter().skip(page * PAGE).take(PAGE).map(|task| self.sdk.task(task, None));
                Ok(Some(json!({ "tasks": listed.collect::<Value>(), "nextPageToken": next, "totalSize": tasks.len() })))
            }
            TaskQuery::Cancel { task } => {
                let index = self.find(&task).ok_or(NOT_FOUND)?;
                self.tasks[index].cancels += 1;
                match self.tasks[index].status.state {
                    TaskState::Canceled if self.sdk == Sdk::JsV1 => {}
                    ended if ended.is_ended() => return Err(-32002),
                    _ if env.has_faults() && env.dice.percent(10) => return Err(-32002),
                    waiting if waiting.is_waiting() && self.sdk == Sdk::A2akit => {
                        env.after(60_000, self.index, move |agent, env| {
                            agent.set_status(index, TaskState::Canceled, None, env);
                        });
                    }
                    _ => self.set_status(index, TaskState::Canceled, None, env),
                }
                Ok(Some(self.sdk.task(&self.tasks[index], None)))
            }
            TaskQuery::Subscribe { task } => {
                let index = self.find(&task).ok_or(NOT_FOUND)?;
                let task = &mut self.tasks[index];
                match self.sdk {
                    _ if task.status.state.is_ended() => return Err(-32004),
                    Sdk::PythonV03 if task.running == 0 => return Err(NOT_FOUND),
                    Sdk::PythonV03 => {}
                    sdk => drop(responder.send(Payload::result(sdk.snapshot(task), true))),
                }
                task.listeners.push((responder.clone(), true));
                Ok(None)
            }
        }
    }
}
