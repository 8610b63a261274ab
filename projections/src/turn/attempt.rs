//! The tries at sending a turn, and what they show of its delivery.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Failure, FailureKind, Route, Timestamp, Turn, spelled};

/// One try at sending a turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// When it was committed.
    pub at: Timestamp,
    /// None if it failed before the agent's address was known.
    pub endpoint: Option<String>,
    /// The media types that its route accepts in answer.
    pub output_modes: Arc<[String]>,
    /// Why it gave no reply, if it did not.
    pub failure: Option<Failure>,
}

impl Attempt {
    pub(crate) fn new(at: Timestamp, route: Option<&Route>) -> Self {
        let output_modes = route.map(|route| route.output_modes.clone()).unwrap_or_default();
        Self { at, endpoint: route.map(|route| route.endpoint.clone()), output_modes, failure: None }
    }

    /// What its failure proves, if it failed.
    pub fn failure_kind(&self) -> Option<FailureKind> {
        self.failure.as_ref().map(|failure| failure.kind)
    }

    /// Whether it failed, and the message may have run all the same. A refusal counts, since a person can have a turn
    /// resent before a query shows whether the error came after the work.
    pub fn may_have_run(&self) -> bool {
        matches!(self.failure_kind(), Some(FailureKind::Unknown | FailureKind::Refused))
    }

    pub(crate) fn may_have_left(&self) -> bool {
        !matches!(self.failure_kind(), Some(FailureKind::Unreachable | FailureKind::Unsendable))
    }

    fn ended_in_doubt(&self) -> bool {
        self.failure_kind() == Some(FailureKind::Unknown)
    }
}

impl Turn {
    /// Whether the agent has the message's bytes. None if it provably does not.
    pub fn delivery(&self) -> Option<Delivery> {
        if self.confirmed {
            return Some(Delivery::Confirmed);
        }
        self.attempts.iter().any(Attempt::may_have_left).then_some(Delivery::Possible)
    }

    /// How many attempts left it unknown whether the message ran.
    pub fn doubts(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.ended_in_doubt()).count()
    }

    /// The attempts since the last one that may have run, or since a person reopened the turn.
    pub fn failed_attempts(&self) -> &[Attempt] {
        let recent = self.attempts.get(self.attempts_before_reopening..).unwrap_or_default();
        &recent[recent.iter().rposition(Attempt::ended_in_doubt).map_or(0, |index| index + 1)..]
    }

    /// Why the last attempt gave no reply, if it did not.
    pub fn last_failure(&self) -> Option<&Failure> {
        self.attempts.last()?.failure.as_ref()
    }
}

/// How sure we are that an agent has a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// The bytes left, or may have, and the agent has not shown that it ran them.
    Possible,
    /// The agent has shown that it has the message.
    Confirmed,
}
spelled!(Delivery { Possible => "possible", Confirmed => "confirmed" });
