//! The callers: what they have asked for and been told, which is what the engine is held to.

mod choose;
mod perform;
mod roaming;

use std::{collections::BTreeMap, time::Duration};

use a2a_ledger::{
    ArtifactRef, CancelResult, End, ItemId, Ledger, Outcome, QuestionId, Resolve, Status, TaskId, TurnNumber,
    view::DraftView,
};
use tokio::task::JoinSet;

pub use self::roaming::{Desk, Roaming};
use crate::{dice::Dice, oversight::GivenApproval, world::Sim};

/// The users of one conversation.
#[derive(Default)]
pub struct Party {
    /// Empty while the gateway has yet to name its conversation.
    pub id: String,
    pub turns: u32,
    pub lifetime: Duration,
    users: Vec<User>,
    /// Whether they have been told that it is open.
    pub opened: bool,
    /// Each fact's versions, in the order in which they were recorded.
    pub facts: BTreeMap<&'static str, Vec<FactValue>>,
    pub messages: Vec<UserMessage>,
    /// The text of each note, and whether the ledger said that it had it.
    pub notes: BTreeMap<String, bool>,
    /// The ids of the messages that a person said to send again, once for each time.
    pub resends: Vec<String>,
    /// The ids of the messages that a person said had arrived.
    pub vouched: Vec<String>,
    /// Each draft that they have looked at, with its message's id.
    drafts: Vec<(String, DraftView)>,
    /// Every outcome that they were shown, and when.
    pub outcomes: Vec<(u64, Outcome)>,
    pub cancels: Vec<(String, TaskId, CancelResult)>,
    /// When they first saw it ended, and how.
    pub ended: Option<(u64, Status)>,
    /// Whether a legal hold is known to stand. None while a command about it is unanswered.
    pub held: Option<bool>,
    /// Whether they have asked for it to be erased.
    pub erasing: bool,
    pub erased: bool,
}

#[derive(Default)]
struct User {
    acts_left: u64,
    /// What it has had no answer to. It asks again, with the same key, when the process is back.
    pending: Option<Act>,
}

/// A value of a fact, and who may know the fact from then on.
#[derive(Clone, Debug)]
pub struct FactValue {
    pub value: String,
    pub share: Vec<&'static str>,
    pub on_request: Vec<&'static str>,
    pub asked_at: u64,
    /// When the ledger said that it had recorded this, or refused to.
    pub answered_at: Option<u64>,
    pub refused: bool,
}

/// A message that a user wants sent.
#[derive(Clone, Debug)]
pub struct UserMessage {
    /// Its text begins with this, and no other does.
    pub word: String,
    pub text: String,
    pub agent: &'static str,
    pub to: Addressee,
    pub artifact: Option<ArtifactRef>,
    pub keyed: bool,
    pub asked_at: u64,
    /// The turns that the ledger said it had made of it.
    pub turns: Vec<TurnNumber>,
    /// Who gives it to the gateway, if it goes that way.
    pub caller: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Addressee {
    Thread,
    NewTask,
    Task { id: TaskId, ended: bool },
    Question { id: QuestionId, task: TaskId, authorization: bool },
}

/// A command. Those that carry something are an index into the party's own notes.
#[derive(Clone, Debug)]
enum Act {
    Record(&'static str, usize),
    Send(usize),
    Resolve {
        turn: TurnNumber,
        how: Resolve,
        key: String,
    },
    Extend {
        /// The one item of the inbox that it is for.
        seen: Option<ItemId>,
        key: String,
    },
    Approve {
        turn: TurnNumber,
        approval: Box<GivenApproval>,
        key: String,
    },
    Deny {
        turn: TurnNumber,
        key: String,
    },
    Cancel {
        agent: String,
        task: TaskId,
        key: String,
    },
    End(End),
    Hold(bool),
    /// Its text is also its key.
    Note(String),
    /// Gives an agent other settings, and so a new link with no card or token.
    ReplaceAgent(usize),
    Erase,
}

impl User {
    fn has_finished(&self) -> bool {
        self.acts_left == 0 && self.pending.is_none()
    }
}

impl Party {
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            turns: 100,
            lifetime: Duration::from_secs(24 * 3600),
            held: Some(false),
            ..Self::default()
        }
    }

    /// Its users never come back, not even to ask what became of their last command.
    pub fn walk_away(&mut self) {
        self.users.fill_with(User::default);
    }

    pub fn random(index: u64, dice: &mut Dice) -> Self {
        let mut party = Self::new(format!("trip-{index}"));
        if dice.percent(15) {
            party.turns = dice.within(1..5) as u32;
        }
        if dice.percent(20) {
            party.lifetime = Duration::from_millis(dice.within(1..12_000));
        }
        party.add_users(dice.one_of([1, 1, 2]), dice);
        party
    }

    pub fn add_users(&mut self, count: usize, dice: &mut Dice) {
        self.users.extend((0..count).map(|_| User { acts_left: dice.within(3..14), pending: None }));
    }
}

/// Sets every user going from where it was.
pub fn start(sim: &Sim, ledger: &Ledger) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    for (party, user) in everyone(sim) {
        tasks.spawn(perform::Visit { sim: sim.clone(), ledger: ledger.clone(), party, user, elsewhere: None }.run());
    }
    tasks
}

/// The index of each user's party, and its own index there.
fn everyone(sim: &Sim) -> Vec<(usize, usize)> {
    let parties = &sim.world().parties;
    let users_of = |party: usize| (0..parties[party].users.len()).map(move |user| (party, user));
    (0..parties.len()).flat_map(users_of).collect()
}
