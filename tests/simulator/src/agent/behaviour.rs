//! What an agent's own code makes of a message, apart from how its SDK carries that out.

use a2a_ledger::TaskState;

use super::SentMessage;
use crate::world::Env;

/// The questions that the ledger has an answer rule for, and the fact that answers each.
pub const RULED_QUESTIONS: [(&str, &str); 2] =
    [("Which city are you departing from?", "home"), ("Passport number?", "passport")];

pub type Logic = fn(&SentMessage, &mut Env) -> Behaviour;

pub struct Behaviour {
    /// How long before the agent's first event.
    pub silence: u64,
    /// How long between its events after that.
    pub pace: u64,
    pub chunks: Vec<String>,
    pub finish: Finish,
}

#[derive(Clone)]
pub enum Finish {
    /// A message and no task. Where there is a task all the same, it completes.
    Reply,
    Ask(String),
    /// It may get the authorization in another way, after this long.
    Authorize(Option<u64>),
    End(TaskState),
}

pub fn improvise(message: &SentMessage, env: &mut Env) -> Behaviour {
    let slow = env.has_faults() && env.dice.percent(12);
    if slow {
        env.count("agent: slow");
    }
    let dice = &mut env.dice;
    let slow_to_start = slow && dice.percent(50);
    let silence = if slow_to_start { dice.within(1000..7000) } else { dice.spread(6) };
    let pace = if slow && !slow_to_start { dice.within(500..5000) } else { dice.spread(7) };
    let finish = match dice.within(0..100) {
        0..8 => Finish::Reply,
        8..30 => Finish::Ask(format!("{} or {}?", dice.word().to_uppercase(), dice.word().to_uppercase())),
        30..46 => Finish::Ask(dice.one_of(RULED_QUESTIONS).0.to_owned()),
        46..54 => Finish::Authorize(dice.percent(40).then(|| dice.spread(12))),
        54..60 => Finish::End(dice.one_of([TaskState::Failed, TaskState::Rejected])),
        _ => Finish::End(TaskState::Completed),
    };
    let mut chunks: Vec<_> = (0..dice.within(0..4)).map(|_| format!("{} ", dice.word().to_uppercase())).collect();
    // A result that repeats what the agent was told can carry it to the next agent.
    let passport = message.facts().remove("passport");
    chunks.extend(passport.map(|passport| format!("for the holder of {passport}")));
    Behaviour { silence, pace, chunks, finish }
}
