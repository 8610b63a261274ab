//! Answers to authorization requests. They are sent and never stored, so they live only here, until they have left.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use log::Key;
use projections::{
    AgentName, ConversationState, Evidence, Finding, Input, Lookup, Part, Reply, Turn, TurnGroup, TurnNumber,
};
use rules::plan::Work;
use wire::{SentSecrets, Watchlist};

use super::Engine;
use crate::error::Result;

#[derive(Default)]
pub(super) struct HeldSecrets {
    parts: BTreeMap<TurnNumber, Vec<Part>>,
    /// The push tokens that the turns have carried.
    tokens: Vec<String>,
    turns_with_tokens: BTreeSet<TurnNumber>,
    /// How many turns there were when the tokens were last recalled.
    recalled: usize,
    /// Those of them that had yet to leave.
    unsent: Vec<TurnNumber>,
    watchlists: BTreeMap<AgentName, AgentWatchlist>,
}

/// A watchlist, and how much of the conversation it has been told of.
#[derive(Default)]
struct AgentWatchlist {
    list: Arc<Watchlist>,
    tokens: usize,
    plain_turns: usize,
}

impl HeldSecrets {
    pub fn keep(&mut self, turn: TurnNumber, parts: Vec<Part>) {
        self.parts.insert(turn, parts);
    }

    /// Has a push token concealed in whatever the agents send back.
    pub fn conceal_token(&mut self, turn: TurnNumber, token: &str) {
        if self.turns_with_tokens.insert(turn) {
            self.tokens.push(token.to_owned());
        }
    }

    /// The turns that have been attempted, less those that an earlier call gave.
    pub fn unrecalled_turns<'a>(&mut self, state: &'a ConversationState) -> Vec<&'a Turn> {
        let earlier = self.unsent.drain(..).filter_map(|number| state.turn(number));
        let later = state.turns().iter().skip(self.recalled);
        let (unsent, attempted): (Vec<_>, Vec<_>) = earlier.chain(later).partition(|turn| turn.attempts.is_empty());
        self.unsent = unsent.iter().map(|turn| turn.number).collect();
        self.recalled = state.turns().len();
        attempted
    }

    /// Has every turn looked at again, since an agent that was missing may be one that pushes.
    pub fn forget_recalled(&mut self) {
        self.unsent.clear();
        self.recalled = 0;
    }

    /// What may stay in memory while the conversation is idle: all but the answers themselves.
    pub fn without_answers(self) -> Self {
        Self { parts: BTreeMap::new(), ..self }
    }

    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        self.watchlists.values().map(|known| 512 + 384 * known.tokens + 64 * known.plain_turns).sum()
    }

    pub fn of(&self, turn: TurnNumber) -> Option<&[Part]> {
        self.parts.get(&turn).map(Vec::as_slice)
    }

    /// What to conceal in a call that is about to be made. The calls that are under way learn of any new secret too.
    pub fn watchlist(&mut self, agent: &AgentName, state: &ConversationState, key: Option<&Key>) -> Arc<Watchlist> {
        let watchlist = self.watchlists.entry(agent.clone()).or_default().list.clone();
        for (agent, known) in &mut self.watchlists {
            let sent = sent_secrets(state, agent, known.plain_turns);
            if sent.plain_messages.is_some() {
                known.plain_turns = state.turns().len();
            }
            known.list.update(sent, key.map(Key::bytes), &self.tokens[known.tokens..]);
            known.tokens = self.tokens.len();
        }
        watchlist
    }

    /// Whether a turn may still need its secret, which unloading the conversation would lose.
    pub fn are_needed(&self, state: &ConversationState) -> bool {
        state.unsettled().any(|turn| self.parts.contains_key(&turn.number))
    }
}

/// The plain messages leave out those of the first `known_turns`.
fn sent_secrets<'a>(state: &'a ConversationState, agent: &str, known_turns: usize) -> SentSecrets<'a> {
    let was_told = |turn| state.turn(turn).is_some_and(|turn| turn.agent == agent);
    let plain = state.turns().iter().skip(known_turns).filter(|turn| !turn.submission.secret);
    let was_restored = state.turns_in(TurnGroup::RestoredTo(agent.into())).next().is_some();
    SentSecrets {
        fingerprints: state.fingerprints().iter().map(|(turn, stored)| (&stored[..], was_told(*turn))).collect(),
        secret_messages: state.turns_in(TurnGroup::Secret).map(|turn| turn.message_id.clone()).collect(),
        plain_messages: was_restored.then(|| plain.map(|turn| turn.message_id.clone()).collect()),
    }
}

/// Leaves out of the evidence the bytes that may repeat a secret which has no fingerprint.
pub(super) fn withhold(state: &ConversationState, work: &Work, input: &Input, wire: &mut [Evidence]) {
    let task = match input {
        Input::Replied { reply: Reply::Task(report), .. } | Input::Searched { finding: Finding::Found(report), .. } => {
            Some(&report.task)
        }
        _ => None,
    };
    let may_hold = |turn: &&Turn| match &turn.task {
        Some(its) => [task, work.task(state)].contains(&Some(its)),
        // A restored log may not know where it went.
        None => turn.doubts() > 0 && work.agent(state) == Some(&turn.agent),
    };
    // Release 0.1.0 took no fingerprints, and a secret that was given after a backup is not even known of.
    let unrecognised =
        state.turns_in(TurnGroup::Secret).filter(may_hold).any(|turn| !state.fingerprints().contains_key(&turn.number));
    let restored_in = |task: Option<&_>| state.turns_in(TurnGroup::RestoredIn(task.cloned()));
    let unknown = [task, work.task(state), None].into_iter().flat_map(restored_in).any(|turn| may_hold(&turn));
    for evidence in wire.iter_mut().filter(|it| unrecognised || (unknown && it.body.contains("\"history\""))) {
        evidence.body = "[withheld: it may repeat a secret]".to_owned();
    }
}

impl Engine {
    /// What to conceal in a call that is made beside the conversation's actor.
    pub(crate) async fn watchlist(&self, state: &ConversationState, agent: &str) -> Result<Arc<Watchlist>> {
        let key = self.log.key_of(&state.id);
        let watchlist = Watchlist::default();
        watchlist.update(sent_secrets(state, agent, 0), key.await?.as_ref().map(Key::bytes), &[]);
        Ok(watchlist.into())
    }
}
