//! The name of something that waits for a person, as it stood when they were shown it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{ConversationState, Lookup, Timestamp, TurnGroup, TurnNumber, view::WaitingCause};

/// Names one item of a conversation's inbox. Once anyone acts on the item, or what it would send changes, it has
/// another id or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(into = "String", try_from = "String")]
pub struct ItemId {
    turn: TurnNumber,
    /// A count alone could repeat after a restore.
    since: Timestamp,
    /// Its doubts, drafts and answers so far. A question that is open again after a failed answer keeps its time.
    tries: usize,
}

impl ItemId {
    /// The turn that it is about.
    pub fn turn(self) -> TurnNumber {
        self.turn
    }

    /// Whether the item still waits, unchanged.
    pub fn is_current(self, conversation: &ConversationState) -> bool {
        WaitingCause::of(conversation, self.turn).is_some_and(|cause| Self::of(conversation, &cause) == self)
    }

    pub(crate) fn of(conversation: &ConversationState, WaitingCause { turn, since, .. }: &WaitingCause) -> Self {
        let answers = turn.question.map_or(0, |id| conversation.turns_in(TurnGroup::Answering(id)).len());
        let drafts = turn.review.as_ref().map_or(0, |review| review.drafts as usize);
        Self { turn: turn.number, since: *since, tries: turn.doubts() + drafts + answers }
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.turn, self.since.as_millis(), self.tries)
    }
}

/// The text is not an item's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected an item's id, as the inbox gives it")]
#[non_exhaustive]
pub struct BadItemId;

impl FromStr for ItemId {
    type Err = BadItemId;

    fn from_str(text: &str) -> Result<Self, BadItemId> {
        let parse = || {
            let mut fields = text.splitn(3, '-');
            let turn = fields.next()?.parse().ok()?;
            let since = Timestamp::from_millis(fields.next()?.parse().ok()?);
            Some(Self { turn, since, tries: fields.next()?.parse().ok()? })
        };
        parse().ok_or(BadItemId)
    }
}

impl From<ItemId> for String {
    fn from(id: ItemId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ItemId {
    type Error = BadItemId;

    fn try_from(text: String) -> Result<Self, BadItemId> {
        text.parse()
    }
}
