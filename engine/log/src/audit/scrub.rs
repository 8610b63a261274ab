//! Keeps a person out of the record of their own erasure, which is never erased.
//!
//! A reason, an actor's name and the ids that agents chose may all spell out what the conversation knew of the person.

use std::collections::BTreeSet;

use projections::{ConversationState, Lookup, Recipient};
use serde_json::Value;
use spelling::{Sought, ValueMatcher};

/// Shorter pieces of a name are too often something else.
const SHORTEST_NAME: usize = 3;

fn sought<'a>((label, value): (&'a str, &'a Value)) -> Sought<'a> {
    Sought { label, value, sensitive: true }
}

/// Masks what one conversation knows of its person, however that is spelled.
pub(super) struct Scrubber {
    /// The subjects, and the names in them.
    names: ValueMatcher,
    /// The conversation's id, its labels and its facts.
    data: ValueMatcher,
}

impl Scrubber {
    pub fn of(state: &ConversationState) -> Self {
        let spellings = state.subjects.iter().flat_map(|subject| names_in(subject).chain([subject.as_str()]));
        let names: Vec<_> = spellings.map(Value::from).collect();
        let id = Value::from(state.id.as_str());
        let labels: Vec<_> = state.labels.values().map(|value| Value::from(value.as_str())).collect();
        let labels = labels.iter().filter(|value| !is_everyday(value)).map(|value| ("label", value));
        let facts = state.recorded_facts().iter().flat_map(|(name, fact)| {
            let values = fact.versions.iter().map(|version| &version.value);
            values.filter(|value| fact.sensitive || !is_everyday(value)).map(move |value| (name.as_str(), value))
        });
        Self {
            names: ValueMatcher::new(names.iter().map(|name| ("subject", name)).map(sought)),
            data: ValueMatcher::new(facts.chain(labels).chain([("conversation", &id)]).map(sought)),
        }
    }

    pub fn text(&self, text: &str) -> String {
        self.actor(&self.data.mask_text(text))
    }

    /// A clerk's name may well be among the facts, and must stay on record.
    pub fn actor(&self, actor: &str) -> String {
        self.names.mask_text(actor)
    }

    pub fn recipient(&self, recipient: &Recipient) -> Recipient {
        let mut scrubbed = Recipient::named(recipient.agent.clone(), recipient.delivery);
        scrubbed.endpoints = self.ids(&recipient.endpoints);
        scrubbed.contexts = self.ids(&recipient.contexts);
        scrubbed.tasks = self.ids(&recipient.tasks);
        scrubbed
    }

    fn ids<Id: ToString + From<String> + Ord>(&self, ids: &BTreeSet<Id>) -> BTreeSet<Id> {
        ids.iter().map(|id| self.text(&id.to_string()).into()).collect()
    }
}

/// The words of a name or of an email address's first part. An id such as `customer-42` has none.
fn names_in(subject: &str) -> impl Iterator<Item = &str> {
    let name = match subject.split_once('@') {
        Some((local, _)) => local,
        None if subject.trim().contains(' ') => subject,
        None => "",
    };
    name.split(|letter: char| !letter.is_alphabetic()).filter(|word| word.chars().count() >= SHORTEST_NAME)
}

/// A flag, or one small word such as `triage`, says nothing of who a person is.
fn is_everyday(value: &Value) -> bool {
    value.is_boolean() || value.as_str().is_some_and(|text| text.chars().all(|letter| letter.is_ascii_lowercase()))
}
