//! Answers to authorization requests. They are sent and never stored, so they live only here, until they have left.

use std::{collections::BTreeMap, sync::Arc};

use log::Key;
use projections::{AgentName, ConversationState, Evidence, Finding, Input, Lookup, Part, Reply, Turn, TurnNumber};
use rules::plan::Work;
use wire::{SentSecrets, Watchlist};

use super::Engine;
use crate::error::Result;

#[derive(Default)]
pub(super) struct HeldSecrets {
    parts: BTreeMap<TurnNumber, Vec<Part>>,
    /// The push tokens that the turns have carried.
    tokens: Vec<String>,
    watchlists: BTreeMap<AgentName, Arc<Watchlist>>,
}

impl HeldSecrets {
    pub fn keep(&mut self, turn: TurnNumber, parts: Vec<Part>) {
        self.parts.insert(turn, parts);
    }

    /// Has a push token concealed in whatever the agents send back.
    pub fn conceal_token(&mut self, token: &str) {
        if !self.tokens.iter().any(|known| known == token) {
            self.tokens.push(token.to_owned());
        }
    }

    pub fn of(&self, turn: TurnNumber) -> Option<&[Part]> {
        self.parts.get(&turn).map(Vec::as_slice)
    }

    /// What to conceal in a call that is about to be made. The calls that are under way learn of any new secret too.
    pub fn watchlist(&mut self, agent: &AgentName, state: &ConversationState, key: Option<&Key>) -> Arc<Watchlist> {
        let watchlist = self.watchlists.entry(agent.clone()).or_default().clone();
        for (agent, list) in &self.watchlists {
            list.update(sent_secrets(state, agent), key.map(Key::bytes), &self.tokens);
        }
        watchlist
    }

    /// Whether a turn may still need its secret, which unloading the conversation would lose.
    pub fn are_needed(&self, state: &ConversationState) -> bool {
        state.unsettled().any(|turn| self.parts.contains_key(&turn.number))
    }
}

/// The fingerprints by which the secrets in an answer are recognised later.
pub(super) fn fingerprints(answer: &[Part], state: &ConversationState, key: &Key) -> Vec<String> {
    let asked = state.questions().iter().flat_map(|question| &question.message.parts);
    let sent = state.turns().iter().flat_map(|turn| &turn.submission.parts);
    let is_words = |part: &&Part| part.as_text().is_some() || part.as_data().is_some();
    let on_record: Vec<_> = asked.chain(sent).filter(is_words).cloned().collect();
    wire::fingerprints(answer, &on_record, key.bytes())
}

fn sent_secrets<'a>(state: &'a ConversationState, agent: &str) -> SentSecrets<'a> {
    let was_told = |turn| state.turn(turn).is_some_and(|turn| turn.agent == agent);
    let ids =
        |secret| state.turns().iter().filter(move |it| it.submission.secret == secret).map(|it| it.message_id.clone());
    let was_restored = state.turns().iter().any(|turn| turn.restore_doubt.is_some() && turn.agent == agent);
    SentSecrets {
        fingerprints: state.fingerprints().iter().map(|(turn, stored)| (&stored[..], was_told(*turn))).collect(),
        secret_messages: ids(true).collect(),
        plain_messages: was_restored.then(|| ids(false).collect()),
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
    let turns = || state.turns().iter().filter(may_hold);
    // Release 0.1.0 took no fingerprints, and a secret that was given after a backup is not even known of.
    let unrecognised = turns().any(|turn| turn.submission.secret && !state.fingerprints().contains_key(&turn.number));
    let unknown = turns().any(|turn| turn.restore_doubt.is_some());
    for evidence in wire.iter_mut().filter(|it| unrecognised || (unknown && it.body.contains("\"history\""))) {
        evidence.body = "[withheld: it may repeat a secret]".to_owned();
    }
}

impl Engine {
    /// What to conceal in a call that is made beside the conversation's actor.
    pub(crate) async fn watchlist(&self, state: &ConversationState, agent: &str) -> Result<Arc<Watchlist>> {
        let key = self.log.key_of(&state.id);
        let watchlist = Watchlist::default();
        watchlist.update(sent_secrets(state, agent), key.await?.as_ref().map(Key::bytes), &[]);
        Ok(watchlist.into())
    }
}
