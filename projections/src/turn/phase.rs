//! Where a turn is in its life.

use serde::{Deserialize, Serialize};

use crate::{Timestamp, spelled};

/// Where a turn is in its life.
///
/// ```text
/// Queued ──► Sending ──► Following ──► Settled
///   ▲          │           ▲   │
///   └─────── Doubt ────────┘   └─► Lost
/// ```
///
/// Those are the usual paths. A turn can settle from any phase, and a restore puts even a queued turn in doubt. A
/// settled turn is followed again if its task goes on by itself, and an unsent one is queued again if a person says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It waits for its next attempt. A budget or an earlier turn can hold it too, which the rules work out each time.
    Queued {
        /// When its backoff ends, if it has been tried since it was accepted or reopened.
        not_before: Option<Timestamp>,
    },
    /// An attempt is committed, and may be on the wire.
    Sending,
    /// The message may have run, and the agent is being queried for it.
    Doubt {
        /// When the doubt arose.
        since: Timestamp,
        /// The agent answered the last attempt with an error.
        refused: bool,
        /// A complete search has shown no trace of the message.
        no_trace_found: bool,
    },
    /// Its task is known, and has yet to ask or end.
    Following,
    /// Its task vanished when the work may have been done.
    Lost,
    /// It has its outcome.
    Settled(Ending),
}

/// How a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The task waits for an answer.
    InputRequired,
    /// The task waits for authorization.
    AuthRequired,
    /// The task's work is done.
    Completed,
    /// The task ended in an error.
    Failed,
    /// The task was canceled.
    Canceled,
    /// The task was rejected, or the agent refused the message.
    Rejected,
    /// The agent replied directly, with no task.
    Replied,
    /// The message provably did not run, and goes again only if a person says so.
    NotSent,
    /// A person gave up on finding out.
    Dropped,
}

/// Where a turn stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnState {
    /// The message has yet to leave.
    Queued,
    /// The message is on the wire, or its task is at work.
    Working,
    /// The task waits for an answer.
    InputRequired,
    /// The task waits for authorization.
    AuthRequired,
    /// The task's work is done.
    Completed,
    /// The task ended in an error.
    Failed,
    /// The task was canceled.
    Canceled,
    /// The agent would not do it.
    Rejected,
    /// The agent replied directly, with no task.
    Replied,
    /// The message may or may not have run.
    InDoubt,
    /// The message provably did not run, and goes again only if a person says so.
    NotSent,
}
spelled!(TurnState {
    Queued => "queued",
    Working => "working",
    InputRequired => "input_required",
    AuthRequired => "auth_required",
    Completed => "completed",
    Failed => "failed",
    Canceled => "canceled",
    Rejected => "rejected",
    Replied => "replied",
    InDoubt => "in_doubt",
    NotSent => "not_sent",
});
