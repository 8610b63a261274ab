//! All that agents were told in one person's conversations, as a document for that person.

use std::collections::{BTreeMap, BTreeSet};

use projections::{
    AgentName, ConversationState, Lookup, Status, Timestamp,
    finder::{Elsewhere, Guarded, Mask},
    hosted::HostedMessage,
    told::Told,
    typed::subject::person,
};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::{
    error::LogError,
    read::{Reader, Unreadable, guarded::revisions},
};

/// Every message, file and fact that any agent was, or may have been, told in one person's conversations.
///
/// Its fields hold the true values, so show them only through its `mask`. It serializes masked.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "PersonalJson<'static>"))]
pub struct PersonalRecord {
    /// The subjects that the person was looked for under.
    pub subjects: Vec<String>,
    /// Oldest first.
    pub conversations: Vec<PersonalConversation>,
    /// Those that could not be read. If there are any, the record is not whole.
    pub unreadable: Vec<Unreadable>,
    /// Subjects that differ only in letter case. They may be other people, so the document only counts them.
    pub near_matches: Vec<String>,
    /// What the person is not shown: other people's subjects, and sensitive values.
    pub mask: Mask,
}

/// What agents were told in one of a person's conversations.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PersonalConversation {
    /// In JSON, its fields stand beside the others.
    #[serde(flatten)]
    pub told: Told,
    /// When it was opened.
    pub opened_at: Timestamp,
    /// Whether it is open, or how it ended.
    pub status: Status,
    /// How many other subjects it has. If it has any, its messages may hold other people's data.
    pub other_subjects: usize,
    /// For a context of a hosted agent, that agent and what its caller sent it.
    pub hosted: BTreeMap<AgentName, Vec<HostedMessage>>,
}

/// Every message, file and fact that any agent was, or may have been, told in one person's conversations.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "PersonalRecord"))]
struct PersonalJson<'a> {
    /// The subjects that the person was looked for under.
    subjects: &'a [String],
    /// Every agent that was, or may have been, sent anything.
    agents: BTreeSet<&'a AgentName>,
    /// Oldest first.
    conversations: &'a [PersonalConversation],
    /// Conversations that are left out, since they cannot be read.
    unreadable: &'a [Unreadable],
    /// How many subjects are left out that differ only in letter case, and may be other people.
    near_match_count: usize,
}

impl PersonalRecord {
    /// Every agent that was, or may have been, sent anything.
    pub fn agents(&self) -> BTreeSet<&AgentName> {
        let called =
            self.conversations.iter().flat_map(|it| &it.told.agents).filter(|(_, told)| !told.turns.is_empty());
        called.map(|(agent, _)| agent).chain(self.conversations.iter().flat_map(|it| it.hosted.keys())).collect()
    }

    /// The conversations that have other subjects too. Someone should read them before the record is handed over.
    pub fn shared(&self) -> impl Iterator<Item = &PersonalConversation> {
        self.conversations.iter().filter(|it| it.other_subjects > 0)
    }
}

impl Serialize for PersonalRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { subjects, unreadable, near_matches, mask, .. } = self;
        let agents = self.agents();
        let near_match_count = near_matches.len();
        let mut document = json!(PersonalJson { subjects, agents, conversations: &[], unreadable, near_match_count });
        mask.mask_view(&mut document["agents"]);
        let conversations = self.conversations.iter().map(|conversation| {
            let mut masked = json!(conversation);
            mask.mask_view(&mut masked);
            masked["other_subjects"] = conversation.other_subjects.into();
            masked
        });
        document["conversations"] = conversations.collect();
        document.serialize(serializer)
    }
}

impl Reader {
    /// One person's record. `subjects` are all names of that one person, such as an email address and a customer number.
    ///
    /// Any other subject of their conversations is masked, and so are sensitive values. `reveal` shows those that are
    /// certainly the person's own: the ones recorded in a conversation that is about nobody else.
    pub fn personal_record(
        &self,
        subjects: impl IntoIterator<Item = impl Into<String>>,
        reveal: bool,
    ) -> Result<PersonalRecord, LogError> {
        let subjects: Vec<String> = subjects.into_iter().map(Into::into).collect();
        let names: BTreeSet<_> = subjects.iter().map(|subject| person(subject)).collect();
        let mut states = BTreeMap::new();
        let mut unreadable = BTreeMap::new();
        let mut near_matches = BTreeSet::new();
        for subject in &subjects {
            let page = self.by_subject(subject)?;
            states.extend(page.conversations.into_iter().map(|state| ((state.opened_at, state.id.clone()), state)));
            unreadable.extend(page.unreadable.into_iter().map(|it| (it.stream, it)));
            near_matches.extend(self.near_matches(subject)?.into_iter().filter(|near| !names.contains(&person(near))));
        }

        let others_in = |state: &ConversationState| -> BTreeSet<String> {
            state.subjects.iter().filter(|subject| !names.contains(&person(subject))).cloned().collect()
        };
        let others = states.values().flat_map(others_in).collect();
        let everyone = states.values().flat_map(|state| state.subjects.clone()).collect();
        let own = states.values().filter(|state| reveal && others_in(state).is_empty());
        let shown: Elsewhere = own.map(Guarded::of).collect();
        let whole = self.unconfined();
        let mask = match whole.view(|view| revisions(view, &everyone)).and_then(|all| whole.guarded_in(all)) {
            Ok(guarded) => guarded.mask_for_all(&states.values().map(Guarded::of).collect(), &shown, &others),
            Err(error) if error.is_of_one_conversation() => Mask::blanket(),
            Err(error) => return Err(error),
        };
        let conversations = states.into_values().map(|state| PersonalConversation::of(&state, others_in(&state).len()));
        Ok(PersonalRecord {
            conversations: conversations.collect(),
            subjects,
            unreadable: unreadable.into_values().collect(),
            near_matches: Vec::from_iter(near_matches),
            mask,
        })
    }
}

impl PersonalConversation {
    fn of(state: &ConversationState, other_subjects: usize) -> Self {
        let hosted = state.hosted().map(|context| {
            (context.agent.clone(), context.tasks.iter().flat_map(|task| task.received()).cloned().collect())
        });
        let hosted = BTreeMap::from_iter(hosted);
        Self { told: Told::of(state), opened_at: state.opened_at, status: state.status, other_subjects, hosted }
    }
}
