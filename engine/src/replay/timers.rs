//! The time limits that only a what-if's settings reach.
//!
//! A poll that shows nothing new is not recorded, so the input that would have met a changed limit is missing from
//! the log. It is made up here, on the one assumption that nothing changed between two records.

use std::collections::BTreeMap;

use projections::{ConversationState, Finding, Input, Lookup, Phase, Timestamp, TurnNumber};
use rules::RESTART_GRACE;

/// Each limit of `state` that falls at another time than in `recorded`, with the input that would meet it.
pub(super) fn changed(
    state: &ConversationState,
    recorded: &ConversationState,
    findings: &BTreeMap<TurnNumber, Finding>,
) -> Vec<(Timestamp, Input)> {
    let mut timers = Vec::new();
    if state.is_open() && state.deadline != recorded.deadline {
        timers.push((state.deadline, Input::Tick));
    }
    for turn in state.unsettled() {
        let settle = state.policy(&turn.agent).settle;
        if let (Phase::Doubt { since, .. }, Some(finding)) = (turn.phase, findings.get(&turn.number))
            && settle != recorded.policy(&turn.agent).settle
        {
            let asked_at = since + settle;
            timers.push((asked_at, Input::Searched { turn: turn.number, asked_at, finding: finding.clone() }));
        }
    }
    for (agent, task) in state.tasks() {
        let new = state.policy(agent);
        let old = recorded.policy(agent);
        let ids = || (agent.clone(), task.id.clone());
        if let Some(tried_at) = task.cancel.as_ref().and_then(|cancel| cancel.tried_at)
            && new.cancel_timeout != old.cancel_timeout
        {
            let (agent, task) = ids();
            timers.push((tried_at + new.cancel_timeout, Input::Canceling { agent, task, reply: None, report: None }));
        }
        if let Some(since) =
            task.unreachable_since.filter(|_| new.settle.max(RESTART_GRACE) != old.settle.max(RESTART_GRACE))
        {
            let (agent, task) = ids();
            timers.push((since + new.settle.max(RESTART_GRACE), Input::Unheard { agent, task, detail: String::new() }));
        }
    }
    timers.sort_by_key(|(time, _)| *time);
    timers
}
