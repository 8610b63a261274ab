//! The sensitive values that a conversation's subjects have in their other conversations.
//!
//! They are lent for a search or a mask, and never become part of the conversation that borrows them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde_json::Value;
use spelling::for_each_leaf;

use super::{Finder, Mask};
use crate::{ConversationState, FactName, Lookup, Release};

/// Every version of one conversation's sensitive facts. It is cheap to clone.
#[derive(Clone)]
pub struct Guarded {
    values: Arc<[GuardedValue]>,
    tenant: Option<Arc<str>>,
}

struct GuardedValue {
    name: FactName,
    value: Value,
    release: Release,
    leaves: Vec<Leaf>,
}

struct Leaf {
    label: String,
    text: String,
    /// What it has in common with the same value in other case and spacing.
    key: Vec<u8>,
}

impl Guarded {
    /// As they stand in this conversation.
    pub fn of(conversation: &ConversationState) -> Self {
        let facts = conversation.sensitive_facts();
        let versions = facts.flat_map(|(name, fact)| fact.versions.iter().map(move |it| (name, fact, &it.value)));
        let values = versions.map(|(name, fact, value)| {
            let mut leaves = Vec::new();
            for_each_leaf(name, value, &mut |label, text| {
                let key =
                    Some(spelling::key(text.as_bytes())).filter(|key| !key.is_empty()).unwrap_or_else(|| text.into());
                leaves.push(Leaf { label: label.to_owned(), text: text.to_owned(), key });
            });
            GuardedValue { name: name.clone(), value: value.clone(), release: fact.release.clone(), leaves }
        });
        Self { values: values.collect(), tenant: conversation.tenant().map(Arc::from) }
    }
}

/// What the other conversations of a conversation's subjects guard.
#[derive(Clone, Debug, Default)]
pub struct Elsewhere(Vec<Guarded>);

impl Elsewhere {
    /// How many values there are.
    pub fn len(&self) -> usize {
        self.0.iter().map(|guarded| guarded.values.len()).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Masks these values and the conversation's own.
    pub fn mask(&self, conversation: &ConversationState) -> Mask {
        if self.is_empty() {
            return Mask::of(conversation);
        }
        let own = Guarded::of(conversation);
        let mut seen = BTreeSet::new();
        let distinct = self.values_with(&own).filter(|it| seen.insert((&it.name, it.value.to_string())));
        Mask(Finder::of_values(distinct.map(|it| (&it.name, 0, &it.value))))
    }

    /// One mask for all of a person's conversations: for these values but those in `shown`, and for other `people`.
    pub fn mask_for_all(&self, conversations: &Self, shown: &Self, people: &BTreeSet<String>) -> Mask {
        let of_each_tenant: BTreeMap<_, _> = conversations.0.iter().map(|own| (&own.tenant, own)).collect();
        let values = of_each_tenant.into_values().flat_map(|own| self.values_for(own));
        let mut seen: BTreeSet<_> =
            shown.0.iter().flat_map(|it| it.values.iter()).map(|it| it.value.to_string()).collect();
        let hidden = values.filter(|it| seen.insert(it.value.to_string())).map(|it| (&it.name, 0, &it.value));
        let label = FactName::from("other_subject");
        let people: Vec<_> = people.iter().map(|subject| Value::from(subject.as_str())).collect();
        Mask(Finder::of_values(hidden.chain(people.iter().map(|subject| (&label, 0, subject)))))
    }

    /// Looks for those that `agent` may not know. It may know what any of the conversations, this one included, has
    /// recorded as sensitive and released to it.
    pub fn withheld_from(&self, agent: &str, conversation: &ConversationState) -> Finder {
        let own = Guarded::of(conversation);
        let released = self.values_with(&own).filter(|it| it.release.allows(agent));
        let released: BTreeSet<_> = released.flat_map(|it| &it.leaves).map(|leaf| &leaf.key).collect();
        let mut withheld = BTreeMap::new();
        for value in self.values_for(&own) {
            for leaf in value.leaves.iter().filter(|leaf| !released.contains(&leaf.key)) {
                let labelled = || Value::from_iter([(leaf.label.as_str(), leaf.text.as_str())]);
                withheld.entry((&value.name, &leaf.label, &leaf.text)).or_insert_with(labelled);
            }
        }
        Finder::of_values(withheld.iter().map(|((name, ..), value)| (*name, 0, value)))
    }

    fn values_with<'a>(&'a self, own: &'a Guarded) -> impl Iterator<Item = &'a GuardedValue> {
        self.values_for(own).chain(own.values.iter())
    }

    /// Another tenant's values are left out: a refusal or a mask would show what they are.
    fn values_for<'a>(&'a self, own: &'a Guarded) -> impl Iterator<Item = &'a GuardedValue> {
        let is_apart = |other: &Guarded| own.tenant.is_some() && other.tenant.is_some() && own.tenant != other.tenant;
        self.0.iter().filter(move |other| !is_apart(other)).flat_map(|other| other.values.iter())
    }
}

impl FromIterator<Guarded> for Elsewhere {
    fn from_iter<I: IntoIterator<Item = Guarded>>(all: I) -> Self {
        Self(Vec::from_iter(all))
    }
}

/// It holds the values, so it shows only how many.
impl fmt::Debug for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guarded").field(&self.values.len()).finish()
    }
}
