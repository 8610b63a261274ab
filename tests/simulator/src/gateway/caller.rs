//! A caller of the gateway: what it has asked, what it has been shown, and what it asks next.

use std::collections::BTreeMap;

use a2a_ledger::TaskState;

use super::{Answer, message_behind};
use crate::{
    dice::Dice,
    router::TaskSeen,
    users::{Addressee, Party, UserMessage},
    world::World,
};

/// The words of a message that reuses an id.
pub const REUSED: &str = "Something else";
/// The words of a message that names what is another caller's.
pub const TRESPASS: &str = "Let me in";

#[derive(Default)]
pub struct Caller {
    pub name: &'static str,
    pub token: String,
    /// The party whose conversation it may name.
    pub named_party: Option<usize>,
    /// Whether it says so, with each message to that conversation that names no ids.
    is_sequential: bool,
    pub errands_left: u64,
    /// What it has had no answer to, and how many more times it will ask.
    pub(super) pending: Option<(Errand, u32)>,
    pub requests: Vec<Request>,
    /// How it last saw each of its tasks.
    pub(super) tasks: BTreeMap<String, KnownTask>,
    /// Every response and event that it has had.
    pub answers: Vec<Answer>,
}

/// A message that a caller wants sent.
#[derive(Clone, Debug)]
pub struct Request {
    pub party: usize,
    /// An index into the party's messages.
    pub message: usize,
    pub task: Option<String>,
    pub context: Option<String>,
    /// Whether it has an `Idempotency-Key`, so that a repeat may have another `messageId`.
    pub has_key: bool,
    /// Whether it names no ids, and may be taken for the answer to a question that an earlier such request was given.
    pub is_sequential: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KnownTask {
    pub party: usize,
    pub agent: &'static str,
    pub id: String,
    pub context: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    /// An index into its requests.
    Send(usize),
    /// The ids of a request that was taken, with other words.
    Reuse(usize),
    /// A method that takes the id of one of its tasks.
    Ask(&'static str, KnownTask),
    List(&'static str),
    /// The same as `Ask`, of another caller's task.
    Pry(&'static str, KnownTask),
    /// A message that names another caller's task in this field, or that task's context or conversation.
    Trespass(&'static str, KnownTask),
}

impl Request {
    /// Every caller uses the same ones.
    pub fn id(index: usize) -> String {
        format!("request-{index}")
    }
}

impl Caller {
    pub(super) fn random(name: &'static str, named_party: Option<usize>, dice: &mut Dice) -> Self {
        let token = dice.word() + &dice.word();
        Self {
            name,
            token,
            named_party,
            is_sequential: dice.percent(35),
            errands_left: dice.within(3..11),
            ..Self::default()
        }
    }

    /// A repeat shows its first outcome, so the latest news of a task is in the answer to the latest request.
    fn last_seen(&self, task: &str) -> Option<&TaskSeen> {
        let is_news = |answer: &&Answer| !matches!(answer.errand, Errand::Send(it) if it + 1 < answer.requests_made);
        let mut shown = self.answers.iter().rev().filter(is_news).filter_map(|answer| answer.shown.as_ref().ok());
        shown.find(|seen| seen.id.as_deref() == Some(task))
    }
}

impl World {
    pub(super) fn choose_errand(&mut self, index: usize) -> Errand {
        const METHODS: [&str; 4] = ["GetTask", "GetTask", "CancelTask", "SubscribeToTask"];
        loop {
            let Self { callers, agents, env, .. } = self;
            let dice = &mut env.dice;
            let caller = &callers[index];
            let own = dice.pick(caller.tasks.values()).cloned();
            let is_waiting = |task: &&KnownTask| caller.last_seen(&task.id).is_some_and(|it| it.state.is_waiting());
            let waiting = dice.pick(caller.tasks.values().filter(is_waiting)).cloned();
            let foreign = dice.pick(callers[1 - index].tasks.values()).cloned();
            let taken = dice.pick(caller.answers.iter().filter_map(|answer| match answer {
                Answer { errand: Errand::Send(request), shown: Ok(_), .. } => Some(*request),
                _ => None,
            }));
            let agent = dice.pick(agents.iter()).expect("there are agents").name;
            let field = dice.one_of(["taskId", "contextId", "referenceTaskIds", "conversation"]);
            let errand = match dice.within(0..28) {
                0..8 if caller.is_sequential && dice.percent(70) => {
                    let named = waiting.filter(|task| caller.named_party == Some(task.party));
                    named.map(|task| self.write(index, task.party, task.agent, None, None))
                }
                0..8 => waiting.map(|task| self.write_to_task(index, task)),
                8 => own.map(|task| self.write_to_task(index, task)),
                9..11 => own.map(|task| self.write(index, task.party, task.agent, None, task.context)),
                11..16 => own.map(|task| Errand::Ask(dice.one_of(METHODS), task)),
                16..19 => taken.map(Errand::Send),
                19 => taken.map(Errand::Reuse),
                20 => own.map(|task| Errand::List(task.agent)),
                21 => foreign.map(|task| Errand::Pry(dice.one_of(METHODS), task)),
                22..24 => foreign.map(|task| Errand::Trespass(field, task)),
                _ => Some(self.begin(index, agent)),
            };
            if let Some(errand) = errand {
                return errand;
            }
        }
    }

    /// A message in a new context, or in the one context whose id both callers think of.
    fn begin(&mut self, index: usize, agent: &'static str) -> Errand {
        let caller = &self.callers[index];
        if let Some(party) = caller.named_party.filter(|_| self.env.dice.percent(70)) {
            return self.write(index, party, agent, None, None);
        }
        let context = self.env.dice.percent(40).then(|| format!("{agent}-lobby"));
        let earlier = caller.requests.iter().find(|request| context.is_some() && request.context == context);
        let party = earlier.map(|request| request.party).unwrap_or_else(|| {
            self.parties.push(Party::new(""));
            self.parties.len() - 1
        });
        self.write(index, party, agent, None, context)
    }

    fn write_to_task(&mut self, index: usize, task: KnownTask) -> Errand {
        let seen = self.callers[index].last_seen(&task.id);
        let is_asked = seen.is_some_and(|seen| seen.state == TaskState::AuthRequired && !seen.is_notice());
        // A message names no question, so the ledger can know it for a secret only while nothing else moves the task.
        let agents_own = self.agents.iter().find_map(|agent| agent.task(&task.id));
        let is_secret = is_asked
            && self.callers[index].named_party != Some(task.party)
            && agents_own.is_some_and(|it| it.status.state == TaskState::AuthRequired && !it.may_go_on_alone);
        let context = task.context.filter(|_| self.env.dice.percent(50));
        let errand = self.write(index, task.party, task.agent, Some(task.id), context);
        if let Some(said) = self.parties[task.party].messages.last().filter(|_| is_secret) {
            self.env.count("gateway: is given a secret");
            self.env.secrets.insert(said.word.clone(), Some(task.agent));
        }
        errand
    }

    fn write(
        &mut self,
        index: usize,
        party: usize,
        agent: &'static str,
        task: Option<String>,
        context: Option<String>,
    ) -> Errand {
        let Self { callers, parties, oversight, env, .. } = self;
        let caller = &mut callers[index];
        let Party { facts, messages, .. } = &mut parties[party];
        // A caller has no way to ask for approval.
        let word = std::iter::repeat_with(|| env.dice.word()).find(|word| !oversight.is_asked_for(word));
        let word = word.expect("there is no end of words");
        let passport = facts.get("passport").into_iter().flatten().rfind(|it| it.answered_at.is_some() && !it.refused);
        let text = match passport.filter(|_| env.dice.percent(25)) {
            Some(passport) => format!("{word}, and my passport is {}", passport.value),
            None => word.clone(),
        };
        let may_be_sequential = caller.named_party == Some(party) && task.is_none() && context.is_none();
        let is_sequential = may_be_sequential && caller.is_sequential;
        let to = match &task {
            None if is_sequential => Addressee::Thread,
            None => Addressee::NewTask,
            Some(id) if message_behind(id).is_some() => Addressee::Thread,
            Some(id) => Addressee::Task { id: id.as_str().into(), ended: false },
        };
        messages.push(UserMessage {
            word,
            text,
            agent,
            to,
            artifact: None,
            keyed: true,
            asked_at: env.now,
            turns: Vec::new(),
            caller: Some(caller.name),
        });
        let has_key = env.dice.percent(40);
        caller.requests.push(Request { party, message: messages.len() - 1, task, context, has_key, is_sequential });
        Errand::Send(caller.requests.len() - 1)
    }
}
