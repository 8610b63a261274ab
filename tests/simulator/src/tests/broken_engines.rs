//! The checker of approvals must fail an engine that is broken, on the seeds that a sound engine passes.

use a2a_ledger::simulation::Flaw;
use projections::StoredCommand;

use crate::{
    Promise,
    scenario::{OVERSEEN_EVERY, play_flawed},
};

#[track_caller]
fn assert_caught(flaw: Flaw) {
    let is_breached = |seed, flaw| {
        play_flawed(seed, false, flaw).report().breaches.iter().any(|breach| breach.promise == Promise::ApprovedFirst)
    };
    let seed = (0..300).map(|run| run * OVERSEEN_EVERY).find(|seed| is_breached(*seed, Some(flaw)));
    assert!(!is_breached(seed.expect("some seed should show the flaw"), None));
}

#[test]
fn one_that_loses_a_request_for_approval_is_caught() {
    assert_caught(|issued| {
        if let StoredCommand::Send(message) = &mut issued.command {
            message.needs_approval = None;
        }
    });
}

#[test]
fn one_that_lets_resolve_release_a_held_turn_is_caught() {
    assert_caught(|issued| {
        if let StoredCommand::Resolve { turn, .. } = issued.command {
            issued.command = StoredCommand::Approve { turn, draft: None };
        }
    });
}

#[test]
fn one_that_takes_a_stale_approval_is_caught() {
    assert_caught(|issued| {
        if let StoredCommand::Approve { draft, .. } = &mut issued.command {
            *draft = None;
        }
    });
}

#[test]
fn one_that_counts_a_person_twice_is_caught() {
    assert_caught(|issued| {
        if let (StoredCommand::Approve { .. }, Some(key)) = (&issued.command, &issued.key) {
            issued.actor.push_str(key);
        }
    });
}
