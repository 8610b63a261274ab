//! How long a conversation must be kept, and the erasure that may be waiting for that to end.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ConversationState, Timestamp};

/// An erasure that was asked for, and waits until its conversation may be erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WaitingErasure {
    /// Who asked.
    pub by: String,
    /// Why.
    pub reason: Option<String>,
    /// When.
    pub time: Timestamp,
}

impl ConversationState {
    /// When the minimum retention on its record runs out, if it has one and has ended.
    pub fn retained_until(&self) -> Option<Timestamp> {
        self.ended_at.filter(|_| self.retention > Duration::ZERO).map(|end| end + self.retention)
    }
}
