//! What one conversation must not hear back from one agent.

use std::{
    collections::BTreeSet,
    sync::{PoisonError, RwLock, RwLockReadGuard},
};

use projections::{MessageId, Part};
use serde_json::{Map, Value};

use super::{
    answers::{is_distinctive, secrets_in},
    fingerprint::{Fingerprinter, Print, Recogniser},
    spellings,
    tokens::Tokens,
};

/// Fewer letters and digits than this turn up by chance, once case and punctuation are ignored.
const SHORTEST_FOLDED: usize = 5;

/// The fingerprints by which the secrets in an answer to an authorization request are recognised later.
///
/// `on_record` is what the conversation has in clear.
pub fn fingerprints(answer: &[Part], on_record: &[Part], key: &[u8; 32]) -> Vec<String> {
    let fingerprinter = Fingerprinter::new(key);
    let mut fingerprints = BTreeSet::new();
    for secret in secrets_in(answer, on_record) {
        let is_distinctive = is_distinctive(&secret);
        let exact = spellings(&secret).map(|spelling| fingerprinter.take(spelling.as_bytes(), is_distinctive, false));
        fingerprints.extend(exact);
        // An agent that shows a code back often tidies or escapes it. A plain word in another case is another word.
        let folded = spelling::key(secret.as_bytes());
        if folded.len() >= SHORTEST_FOLDED && !secret.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            fingerprints.insert(fingerprinter.take(&folded, is_distinctive, true));
        }
    }
    Vec::from_iter(fingerprints)
}

/// The fingerprint that two answers share only if they are the same. No echo is looked for by it.
pub fn fingerprint_of_whole(answer: &[Part], key: &[u8; 32]) -> String {
    let mut fields = Value::from_iter(answer.iter().map(Part::to_fields));
    // Any crate can turn on the feature of serde_json that keeps keys in the order given.
    fields.sort_all_objects();
    Fingerprinter::new(key).take_for_comparing(fields.to_string().as_bytes())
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
    tokens: Tokens,
    answers: Option<Answers>,
    secret_messages: BTreeSet<MessageId>,
    plain_messages: Option<BTreeSet<MessageId>>,
}

struct Answers {
    exact: Recogniser,
    folded: Recogniser,
}

impl Answers {
    fn found_in<'a>(&self, text: &'a str) -> BTreeSet<&'a str> {
        let mut spans = self.exact.spans_in(text.as_bytes());
        if self.folded.longest() > 0 {
            spans.extend(spelling::respelled(text, &|key| self.folded.spans_in(key)));
        }
        spans.into_iter().filter_map(|span| text.get(span)).collect()
    }
}

impl Watchlist {
    /// Watches for the secrets that were sent. `tokens` and the plain messages are added to those of earlier calls.
    pub fn update(&self, sent: SentSecrets, key: Option<&[u8; 32]>, tokens: &[String]) {
        let SentSecrets { fingerprints, secret_messages, plain_messages } = sent;
        let answers = key.filter(|_| !fingerprints.is_empty()).map(|key| {
            let fingerprinter = Fingerprinter::new(key);
            let mut prints: Vec<Print> = Vec::new();
            for (stored, was_told) in fingerprints {
                let unlocked = stored.iter().filter_map(|it| fingerprinter.unlock(it));
                prints.extend(unlocked.filter(|print| was_told || print.is_distinctive));
            }
            let (folded, exact): (Vec<_>, Vec<_>) = prints.into_iter().partition(|print| print.is_folded);
            Answers {
                exact: Recogniser::new(fingerprinter.clone(), exact),
                folded: Recogniser::new(fingerprinter, folded),
            }
        });
        let mut watched = self.0.write().unwrap_or_else(PoisonError::into_inner);
        tokens.iter().flat_map(|token| spellings(token)).for_each(|spelling| watched.tokens.add(spelling));
        watched.answers = answers;
        watched.secret_messages = secret_messages;
        if let Some(plain) = plain_messages {
            watched.plain_messages.get_or_insert_default().extend(plain);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        let WatchedSecrets { tokens, answers, secret_messages, plain_messages } = &*self.read();
        tokens.is_empty() && answers.is_none() && secret_messages.is_empty() && plain_messages.is_none()
    }

    /// In bytes, or zero if there is none.
    pub(super) fn longest_answer(&self) -> usize {
        self.read().answers.as_ref().map_or(0, |answers| answers.exact.longest())
    }

    /// The secrets that are in `text`.
    pub(super) fn found_in<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let watched = self.read();
        watched
            .tokens
            .found_in(text)
            .into_iter()
            .chain(watched.answers.iter().flat_map(|answers| answers.found_in(text)))
            .collect()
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
