//! What one conversation must not hear back from one agent.

use std::{
    collections::BTreeSet,
    sync::{PoisonError, RwLock, RwLockReadGuard},
};

use projections::{MessageId, Part};
use serde_json::{Map, Value};

use super::{
    answers::{is_distinctive, secrets_in},
    fingerprint::{Fingerprinter, Recogniser},
    spellings,
};

/// The fingerprints by which the secrets in an answer to an authorization request are recognised later.
///
/// `requests` is all that agents have said in asking for authorization.
pub fn fingerprints(answer: &[Part], requests: &[Part], key: &[u8; 32]) -> Vec<String> {
    let fingerprinter = Fingerprinter::new(key);
    let mut fingerprints = BTreeSet::new();
    for secret in secrets_in(answer, requests) {
        // An agent that shows a code back often tidies it first.
        let tidied = [secret.replace([' ', '-'], ""), secret.to_uppercase(), secret.to_lowercase()];
        let tidied = tidied.into_iter().filter(|it| is_distinctive(it));
        let all = spellings(&secret).into_iter().chain(tidied);
        fingerprints.extend(all.map(|spelling| fingerprinter.take(&spelling, is_distinctive(&secret))));
    }
    Vec::from_iter(fingerprints)
}

/// What has been sent in answer to authorization requests.
#[derive(Default)]
pub struct SentSecrets<'a> {
    /// The fingerprints of each answer, and whether it went to the agent that is watched.
    pub fingerprints: Vec<(&'a [String], bool)>,
    /// The messages that carried the answers.
    pub secret_messages: BTreeSet<MessageId>,
    /// After a restore, the only messages of ours that are known to have carried none.
    pub plain_messages: Option<BTreeSet<MessageId>>,
}

/// Calls share it, so that a stream which was opened before a secret was given conceals that secret too.
#[derive(Default)]
pub struct Watchlist(RwLock<WatchedSecrets>);

#[derive(Default)]
struct WatchedSecrets {
    /// Secrets that can be made again, and so need no fingerprint.
    tokens: BTreeSet<String>,
    answers: Option<Recogniser>,
    secret_messages: BTreeSet<MessageId>,
    plain_messages: Option<BTreeSet<MessageId>>,
}

impl Watchlist {
    /// Watches for `tokens` and for the secrets that were sent, in place of whatever it watched for before.
    pub fn update(&self, sent: SentSecrets, key: Option<&[u8; 32]>, tokens: &[String]) {
        let SentSecrets { fingerprints, secret_messages, plain_messages } = sent;
        let answers = key.filter(|_| !fingerprints.is_empty()).map(|key| {
            let fingerprinter = Fingerprinter::new(key);
            let mut prints = Vec::new();
            for (stored, was_told) in fingerprints {
                let unlocked = stored.iter().filter_map(|it| fingerprinter.unlock(it));
                prints.extend(unlocked.filter(|print| was_told || print.is_distinctive));
            }
            Recogniser::new(fingerprinter, prints)
        });
        let tokens = tokens.iter().flat_map(|token| spellings(token)).collect();
        *self.0.write().unwrap_or_else(PoisonError::into_inner) =
            WatchedSecrets { tokens, answers, secret_messages, plain_messages };
    }

    pub(super) fn is_empty(&self) -> bool {
        let WatchedSecrets { tokens, secret_messages, plain_messages, .. } = &*self.read();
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

    fn read(&self) -> RwLockReadGuard<'_, WatchedSecrets> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}
