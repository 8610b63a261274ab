//! What one conversation must not hear back from one agent.

use std::{
    collections::BTreeSet,
    sync::{PoisonError, RwLock, RwLockReadGuard},
};

use projections::{Conversation, Lookup, MessageId, Part};
use serde_json::{Map, Value};

use super::{
    answers::{is_distinctive, secrets_in},
    fingerprint::{Fingerprinter, Recogniser},
    spellings,
};

/// The fingerprints by which the secrets in an answer to an authorization request are recognised later.
pub fn fingerprints(answer: &[Part], state: &Conversation, key: &[u8; 32]) -> Vec<String> {
    let requests = state.questions().iter().filter(|question| question.authorization);
    let requests: Vec<_> = requests.flat_map(|question| question.message.parts.clone()).collect();
    let fingerprinter = Fingerprinter::new(key);
    let mut fingerprints = BTreeSet::new();
    for secret in secrets_in(answer, &requests) {
        // An agent that shows a code back often tidies it first.
        let tidied = [secret.replace([' ', '-'], ""), secret.to_uppercase(), secret.to_lowercase()];
        let tidied = tidied.into_iter().filter(|it| is_distinctive(it));
        let all = spellings(&secret).into_iter().chain(tidied);
        fingerprints.extend(all.map(|spelling| fingerprinter.take(&spelling, is_distinctive(&secret))));
    }
    Vec::from_iter(fingerprints)
}

/// Calls share it, so that a stream which was opened before a secret was given conceals that secret too.
#[derive(Default)]
pub struct Watchlist(RwLock<Watched>);

#[derive(Default)]
struct Watched {
    /// Secrets that can be made again, and so need no fingerprint.
    tokens: BTreeSet<String>,
    answers: Option<Recogniser>,
    /// The messages that carried the answers.
    secret_messages: BTreeSet<MessageId>,
    /// After a restore, the only messages of ours that are known to have carried none.
    plain_messages: Option<BTreeSet<MessageId>>,
}

impl Watchlist {
    /// Watches for `tokens`, and for what `state` shows was answered to authorization requests.
    pub fn update(&self, state: &Conversation, agent: &str, key: Option<&[u8; 32]>, tokens: &[String]) {
        let answers = key.filter(|_| !state.fingerprints().is_empty()).map(|key| {
            let fingerprinter = Fingerprinter::new(key);
            let mut prints = Vec::new();
            for (turn, stored) in state.fingerprints() {
                let was_told = state.turn(*turn).is_some_and(|turn| turn.agent == agent);
                let unlocked = stored.iter().filter_map(|it| fingerprinter.unlock(it));
                prints.extend(unlocked.filter(|print| was_told || print.is_distinctive));
            }
            Recogniser::new(fingerprinter, prints)
        });
        let ids = |secret: bool| {
            state.turns().iter().filter(move |it| it.submission.secret == secret).map(|it| it.message_id.clone())
        };
        let was_restored = state.turns().iter().any(|turn| turn.restore_doubt.is_some() && turn.agent == agent);
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Watched {
            tokens: tokens.iter().flat_map(|token| spellings(token)).collect::<BTreeSet<_>>(),
            answers,
            secret_messages: ids(true).collect(),
            plain_messages: was_restored.then(|| ids(false).collect()),
        };
    }

    pub(super) fn is_empty(&self) -> bool {
        let Watched { tokens, secret_messages, plain_messages, .. } = &*self.read();
        tokens.is_empty() && secret_messages.is_empty() && plain_messages.is_none()
    }

    /// In bytes, or zero if there is none.
    pub(super) fn longest_answer(&self) -> usize {
        self.read().answers.as_ref().map_or(0, Recogniser::longest)
    }

    /// The secrets that are in `text`.
    pub(super) fn found_in<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let watched = self.read();
        let tokens = watched.tokens.iter().filter_map(|token| text.matches(token.as_str()).next());
        tokens.chain(watched.answers.iter().flat_map(|answers| answers.found_in(text))).collect()
    }

    /// Whether these are the fields of a message of ours that was, or may have been, such an answer.
    pub(super) fn is_answer(&self, message: &Map<String, Value>) -> bool {
        let Some(id) = ["messageId", "message_id"].iter().find_map(|name| message.get(*name)?.as_str()) else {
            return false;
        };
        let role = message.get("role").and_then(Value::as_str).unwrap_or_default().to_lowercase();
        let watched = self.read();
        (watched.secret_messages.contains(id) && !role.ends_with("agent"))
            || (watched.plain_messages.as_ref().is_some_and(|plain| !plain.contains(id)) && role.ends_with("user"))
    }

    fn read(&self) -> RwLockReadGuard<'_, Watched> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}
