//! How much of a task's history to ask for.

use projections::{Protocol, Route};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum HistoryLength {
    Least,
    Last(usize),
    Whole,
}

impl HistoryLength {
    /// Enough to show an answer and the message before it. LangGraph refuses more than ten.
    pub const RECENT: usize = 8;

    /// What to ask for while following a turn. The history is the only sign that an agent took an answer.
    pub fn following(is_answer: bool) -> Self {
        if is_answer { Self::Last(Self::RECENT) } else { Self::Least }
    }

    pub fn on(self, route: &Route) -> usize {
        match self {
            // To servers of 0.3, zero can mean all of it.
            Self::Least => (route.protocol != Protocol::V1).into(),
            Self::Last(length) => length,
            // More than any task has.
            Self::Whole => 100_000,
        }
    }
}
