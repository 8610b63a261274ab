//! What a2a-ledger stores, and the pure folds that turn it into views.
//!
//! A [`Record`] holds the inputs of one commit and the [`Event`]s decided from them. Folding a conversation's
//! records gives its [`ConversationState`], which the engine decides from and every report is drawn from. Nothing
//! here reads a clock, a file or a socket.
//!
//! **This crate is an implementation detail of `a2a-ledger`: depend on that.** What it documents of these types is
//! stable. Everything else here may change in any release.

#![warn(missing_docs)]

mod agent_change;
#[allow(missing_docs, reason = "only the rules read these")]
mod command;
mod content;
mod conversation;
pub mod deferred;
mod escalation;
mod event;
mod extras;
mod fact;
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub mod figures;
pub mod finder;
mod fold;
#[allow(missing_docs, reason = "internal to a2a-ledger, but for the view and the events")]
pub mod gateway;
pub mod hosted;
mod ids;
#[allow(missing_docs, reason = "only the rules read these")]
mod input;
mod item;
mod keeping;
mod label;
#[allow(missing_docs, reason = "internal to a2a-ledger")]
mod lookup;
mod memo;
mod note;
pub mod reading;
mod record;
#[cfg(test)]
mod sample;
mod settings;
pub mod stats;
mod thread;
mod time;
pub mod told;
mod turn;
pub mod typed;
mod untold;
pub mod view;

pub use agent_change::{AgentChange, AgentChangeKind};
pub use command::{Bounds, IssuedCommand, NewFact, NewMessage, Resolution, SendTarget, StoredCommand};
pub use content::{Artifact, ArtifactRef, Message, Part, Usage};
pub use conversation::{Anomaly, ConversationState, Dialogue, Had, KeyUse, RefusedMessage, Status, StreamBody};
pub use escalation::{Escalation, Reason};
pub use event::{AnomalyKind, ContextReason, Event, ReviewEvent};
pub use extras::{Extras, Headers};
pub use fact::{Disclosure, FactVersion, Release, Source, Statement, StoredFact};
pub use fold::Inconsistent;
pub use ids::{AgentName, ContextId, FactName, MessageId, QuestionId, Seed, TaskId, TurnNumber};
pub use input::{
    Advice, CancelReply, Failure, FailureKind, Finding, HistoryMatch, Input, Reply, TaskHistory, TaskReport,
    TaskStatus, Update,
};
pub use item::{BadItemId, ItemId};
pub use keeping::WaitingErasure;
pub use label::{BadLabel, Label};
pub use lookup::Lookup;
pub use note::{Note, NoteView};
pub use record::{Direction, Epitaph, Evidence, LedgerEvent, Recipient, Record, WithInputs};
pub use settings::{
    AnswerRule, Binding, Budget, ContextIds, ContextScope, OnDoubt, Policy, Protocol, Route, SummaryForm,
};
pub use thread::{AskedQuestion, Cancel, CancelResult, Task, TaskState, Thread, ThreadContext};
pub use time::{BadTimestamp, Timestamp};
pub use turn::{
    Address, AgentOutput, ApprovalDecision, ApprovalTerms, Attempt, Awaited, Delivery, Draft, Ending, Envelope, Origin,
    Phase, RestoreDoubt, Review, ReviewedDraft, Submission, Turn, TurnGroup, TurnState, TurnTarget, Verdict,
};

/// For `skip_serializing_if`: stored records leave out what holds its default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Gives a field-less enum `as_str` and `Display`, in the spelling that it is stored in. If each spelling is
/// followed by a clause, it gives `explanation` too.
macro_rules! spelled {
    ($name:ident { $($variant:ident => $text:literal: $clause:literal,)+ }) => {
        spelled!($name { $($variant => $text),+ });

        impl $name {
            /// Every one that there is.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// What it means, as a clause for people.
            pub fn explanation(self) -> &'static str {
                match self { $(Self::$variant => $clause),+ }
            }
        }
    };
    ($name:ident { $($variant:ident => $text:literal),+ $(,)? }) => {
        impl $name {
            /// The name used in JSON.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
use spelled;
