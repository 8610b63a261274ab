//! Messages that may or may not have arrived.

use super::*;

const IN_DOUBT: (TurnState, Option<Reason>) = (TurnState::InDoubt, None);
const ESCALATED: (TurnState, Option<Reason>) = (TurnState::InDoubt, Some(Reason::InDoubt));
const QUEUED: (TurnState, Option<Reason>) = (TurnState::Queued, None);

/// Turn 1 was on the wire when the process died.
fn crashed(on_doubt: OnDoubt) -> Story {
    let mut story = Story::new();
    story.configure(|policy| policy.on_doubt = on_doubt);
    story.send(FLIGHTS, "To Lisbon").unwrap();
    assert!(story.leave(1));
    story.observe(Input::Recovered);
    story
}

#[test]
fn after_a_crash_the_agent_is_asked_and_nothing_is_sent() {
    let mut story = crashed(OnDoubt::Resend);
    assert_eq!(story.plan(), [Work::Search(1.into())]);
    assert!(!story.leave(1));
    story.find(1, Finding::Found(snapshot("t1", completed())));
    assert_eq!((story.standing(1), story.turn(1).attempts.len()), ((TurnState::Completed, None), 1));
}

#[test]
fn a_message_that_a_crash_kept_from_leaving_goes_with_no_doubt_even_on_its_last_attempt() {
    let mut story = Story::new();
    story.configure(|policy| policy.attempts = Some(1));
    story.send(FLIGHTS, "To Lisbon").unwrap();
    assert!(story.leave(1));
    story.observe(Input::NeverLeft { turn: 1.into() });
    story.observe(Input::Recovered);
    assert_eq!((story.standing(1), story.turn(1).doubts()), (QUEUED, 0));
    assert!(story.leave(1));
}

#[test]
fn a_message_that_never_left_stays_unsent_if_its_conversation_has_expired() {
    let mut story = Story::new();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    assert!(story.leave(1));
    story.wait(365 * 86_400);
    story.observe(Input::NeverLeft { turn: 1.into() });
    assert_eq!(story.standing(1), (TurnState::NotSent, Some(Reason::Deadline)));
}

#[test]
fn word_that_a_message_never_left_lifts_no_doubt() {
    let mut story = crashed(OnDoubt::Escalate);
    story.observe(Input::NeverLeft { turn: 1.into() });
    assert_eq!((story.events.len(), story.standing(1)), (0, IN_DOUBT));
}

#[test]
fn a_crash_while_a_task_is_followed_is_noted_once_and_raises_no_doubt() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", working());
    story.observe(Input::Recovered);
    assert_eq!(story.events, [Event::TurnTakenUp { turn: 1.into() }]);
    story.observe(Input::Recovered);
    assert_eq!(story.events, []);
}

#[test]
fn each_setting_weighs_each_finding_before_and_after_the_settle_period() {
    use {Finding::*, OnDoubt::*};
    let unclear = || Inconclusive("cut short".into());
    for (on_doubt, finding, at_once, settled) in [
        (Escalate, Absent(None), IN_DOUBT, ESCALATED),
        (Escalate, unclear(), IN_DOUBT, ESCALATED),
        (Escalate, Unsupported, ESCALATED, ESCALATED),
        (ResendIfAbsent, Absent(None), IN_DOUBT, QUEUED),
        (ResendIfAbsent, unclear(), IN_DOUBT, ESCALATED),
        (ResendIfAbsent, Unsupported, ESCALATED, ESCALATED),
        (Resend, Absent(None), QUEUED, QUEUED),
        (Resend, unclear(), IN_DOUBT, QUEUED),
        (Resend, Unsupported, QUEUED, QUEUED),
    ] {
        let mut story = crashed(on_doubt);
        story.find(1, finding.clone());
        assert_eq!(story.standing(1), at_once, "{on_doubt} {finding:?}");
        story.wait(30);
        story.find(1, finding.clone());
        assert_eq!(story.standing(1), settled, "{on_doubt} {finding:?}");
    }
}

#[test]
fn a_search_that_began_before_the_settle_period_ended_does_not_end_it() {
    let mut story = crashed(OnDoubt::ResendIfAbsent);
    let asked_at = story.now + secs(29);
    story.wait(31);
    story.observe(Input::Searched { turn: 1.into(), asked_at, finding: Finding::Absent(None) });
    assert_eq!(story.standing(1), IN_DOUBT);
}

#[test]
fn a_resend_is_the_same_message_even_if_a_fact_has_changed() {
    let mut story = crashed(OnDoubt::Resend);
    let first = story.turn(1).clone();
    story.record(crate::Fact::new("dates", "March").share(FLIGHTS)).unwrap();
    story.find(1, Finding::Absent(None));
    assert!(story.leave(1));
    assert_eq!((&story.turn(1).message_id, &story.turn(1).address), (&first.message_id, &first.address));
    assert_eq!(story.state.turns_used(), 1);
}

#[test]
fn a_message_that_never_draws_a_reply_is_not_resent_forever() {
    let mut story = crashed(OnDoubt::Resend);
    for _ in 0..3 {
        story.find(1, Finding::Absent(None));
        story.fail(1, FailureKind::Unknown);
    }
    story.find(1, Finding::Absent(None));
    assert_eq!(story.standing(1), ESCALATED);
}

#[test]
fn a_message_that_may_have_run_is_never_called_unsent_or_rejected() {
    for kind in [FailureKind::Unsendable, FailureKind::Refused] {
        let mut story = crashed(OnDoubt::Resend);
        story.find(1, Finding::Absent(None));
        story.fail(1, kind);
        story.find(1, Finding::Absent(None));
        assert_eq!(story.standing(1), ESCALATED, "{kind:?}");
    }
}

#[test]
fn an_escalated_doubt_is_adopted_if_its_task_turns_up() {
    let mut story = crashed(OnDoubt::Escalate);
    story.find(1, Finding::Unsupported);
    assert_eq!(story.plan(), [Work::Search(1.into())]);
    story.find(1, Finding::Found(snapshot("t1", working())));
    assert_eq!(story.standing(1), (TurnState::Working, None));
}

#[test]
fn a_turn_queued_behind_a_doubt_reports_that_doubt() {
    let mut story = crashed(OnDoubt::Escalate);
    story.send_new("To Porto").unwrap();
    assert_eq!(story.resting(2), None);
    story.find(1, Finding::Unsupported);
    assert_eq!(story.resting(2), Some(1));
}

#[test]
fn a_dropped_turn_still_counts_as_possibly_told() {
    let mut story = crashed(OnDoubt::Escalate);
    story.resolve(1, Resolution::Drop).unwrap();
    assert_eq!((story.turn(1).delivery(), story.plan()), (Some(Delivery::Possible), vec![]));
    assert_eq!(refusal(story.resolve(1, Resolution::Resend)), "already_dropped");
    assert_eq!((story.resolve(1, Resolution::Drop), story.events.len()), (turn(1), 0));
}

#[test]
fn running_again_does_not_repeat_a_dropped_answer() {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    story.fail(2, FailureKind::Unknown);
    story.resolve(2, Resolution::Drop).unwrap();
    assert_eq!(story.answer(1, "Berlin"), turn(2));
}

#[test]
fn a_person_cannot_adopt_a_task_from_another_context_or_turn() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", completed());
    story.send(FLIGHTS, "Later").unwrap();
    story.fail(2, FailureKind::Unknown);
    let elsewhere = TaskReport { context: Some("c9".into()), ..snapshot("t9", completed()) };
    for task in [elsewhere, snapshot("t1", completed())] {
        assert_eq!(refusal(story.resolve(2, Resolution::Adopt(task.into()))), "foreign_task");
    }
    story.resolve(2, Resolution::Adopt(snapshot("t2", completed()).into())).unwrap();
    assert_eq!(story.standing(2), (TurnState::Completed, None));
}

#[test]
fn an_unreachable_agent_is_tried_with_growing_pauses_and_costs_no_budget() {
    let mut story = Story::new();
    story.configure(|policy| policy.attempts = Some(5));
    story.send(FLIGHTS, "To Lisbon").unwrap();
    let mut pauses = Vec::new();
    for _ in 0..4 {
        story.fail(1, FailureKind::Unreachable);
        pauses.push(Work::Dispatch(1.into()).pause(&story.state, true, story.now));
    }
    assert!(pauses.is_sorted() && !pauses[0].is_zero(), "{pauses:?}");
    story.fail(1, FailureKind::Unreachable);
    assert_eq!(
        (story.standing(1).0, story.turn(1).delivery(), story.state.turns_used()),
        (TurnState::NotSent, None, 0)
    );
}

#[test]
fn retry_after_is_honoured() {
    let mut story = Story::new();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    story.fail_with(1, Failure { retry_after: Some(secs(90)), ..Failure::new(FailureKind::Busy, "429") });
    story.find(1, Finding::Absent(None));
    assert_eq!(Work::Dispatch(1.into()).pause(&story.state, true, story.now), secs(90));
}

#[test]
fn an_answer_whose_task_moved_on_is_adopted_as_possibly_told() {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    story.fail(2, FailureKind::Unknown);
    story.find(2, Finding::Absent(Some(snapshot("t1", asking("q1", "Which city are you departing from?")))));
    assert_eq!(story.standing(2), IN_DOUBT);
    story.find(2, Finding::Absent(Some(snapshot("t1", completed()))));
    assert_eq!((story.standing(2).0, story.turn(2).delivery()), (TurnState::Completed, Some(Delivery::Possible)));
}

#[test]
fn a_task_lost_while_it_worked_or_was_being_answered_goes_to_a_person() {
    let lost = (TurnState::InDoubt, Some(Reason::TaskLost));
    let mut story = Story::asked();
    story.configure(|policy| policy.on_doubt = OnDoubt::Resend);
    story.answer(1, "Berlin").unwrap();
    story.fail(2, FailureKind::Unknown);
    story.find(2, Finding::TaskGone);
    assert_eq!((story.standing(2), story.plan()), (lost, vec![]));

    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", working());
    story.observe(Input::Gone { agent: FLIGHTS.into(), task: "t1".into() });
    assert_eq!(story.standing(1), lost);
    story.resolve(1, Resolution::Resend).unwrap();
    assert!(story.leave(2));
    assert_eq!((&story.turn(2).message_id, &story.envelope(2).context_id), (&story.turn(1).message_id, &None));
}

#[test]
fn a_restore_puts_even_a_queued_turn_in_doubt_and_changes_the_next_message_ids() {
    let mut original = Story::new();
    let mut restored = Story::new();
    for story in [&mut original, &mut restored] {
        story.send(FLIGHTS, "To Lisbon").unwrap();
    }
    restored.observe(Input::Restored { seed: Seed(9) });
    assert_eq!((restored.standing(1), restored.turn(1).delivery()), (IN_DOUBT, Some(Delivery::Possible)));
    for story in [&mut original, &mut restored] {
        story.send(HOTELS, "A room").unwrap();
    }
    assert_ne!(original.turn(2).message_id, restored.turn(2).message_id);
}

#[test]
fn a_lost_task_whose_repeat_does_not_run_is_never_reported_as_unsent_or_rejected() {
    let repeated = || {
        let mut story = Story::new();
        story.exchange(FLIGHTS, "To Lisbon", "t1", working());
        story.observe(Input::Gone { agent: FLIGHTS.into(), task: "t1".into() });
        story.resolve(1, Resolution::Resend).unwrap();
        story
    };
    let [mut unsendable, mut refused, mut abandoned, mut dropped] = [(); 4].map(|()| repeated());
    unsendable.fail(2, FailureKind::Unsendable);
    refused.fail(2, FailureKind::Refused);
    refused.find(2, Finding::Absent(None));
    abandoned.command(StoredCommand::End(Status::Abandoned)).unwrap();
    for story in [unsendable, refused, abandoned] {
        assert_eq!(story.standing(2), (TurnState::InDoubt, Some(Reason::TaskLost)));
    }
    dropped.resolve(2, Resolution::Drop).unwrap();
    assert_eq!(dropped.standing(2), (TurnState::InDoubt, None));
}
