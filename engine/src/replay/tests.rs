use std::time::Duration;

use projections::{Lookup, OnDoubt, Origin, Reason, Status, WithInputs};
use serde_json::{Value, json};
use wire::Agent;

use super::*;
use crate::fixtures::*;

/// A question, a person's answer a minute later, and the end.
fn trip() -> Vec<Record> {
    recorded([
        (0, open()),
        (1, send(1, "To Lisbon")),
        (2, replied(1, "input_required", "Which city are you departing from?")),
        (62, send(2, "Berlin")),
        (63, replied(2, "completed", "Booked")),
        (64, vec![command(json!({"end": "done"}))]),
    ])
}

/// A crash, no trace at first, and the task ten seconds later.
fn slow_to_show() -> Vec<Record> {
    recorded([
        (0, open()),
        (1, send(1, "Pay")),
        (2, vec![json!("recovered")]),
        searched(3, json!({"absent": null})),
        searched(12, json!({"found": report("completed", "Paid")})),
    ])
}

fn flights() -> Agent {
    Agent::new("http://127.0.0.1:1")
}

fn stop(replay: &Replay) -> Option<(StopReason, u32)> {
    replay.stop.as_ref().map(|stop| (stop.reason, stop.turn.0))
}

#[test]
fn unchanged_rules_decide_what_is_on_record() {
    for records in [trip(), slow_to_show()] {
        let replay = Replay::of(&records).unwrap();
        assert_eq!((replay.difference, replay.state), (None, ConversationState::fold(&records).unwrap()));
    }
}

#[test]
fn a_changed_rule_is_reported_at_the_first_event_that_it_changes() {
    let records = slow_to_show();
    // The change: a search that shows no trace is believed at once, with no period for the agent to settle.
    let hasty = |state: &mut ConversationState, input: &Input, now| {
        let policy = projections::Policy { settle: Duration::ZERO, ..state.policy("flights").clone() };
        state.policies_mut().insert("flights".into(), policy);
        rules::decide(state, input, now)
    };
    let difference = Replay::under(&records, hasty).unwrap().difference.unwrap();

    assert_eq!((difference.seq, difference.event, &difference.input), (4, 2, &json!(records[3].inputs()[0])));
    assert_eq!(difference.recorded, None);
    assert_eq!(difference.decided, Some(Event::Escalated { turn: TurnNumber(1), reason: Reason::InDoubt }));
    assert!(!difference.is_under_other_rules());
}

#[test]
fn the_loss_of_any_one_decided_event_is_reported_at_that_event() {
    let records = trip();
    for (record, (index, lost)) in records.iter().flat_map(|it| it.events.iter().enumerate().map(move |e| (it, e))) {
        let forgetful = |state: &mut ConversationState, input: &Input, now| {
            let mut decision = rules::decide(state, input, now)?;
            decision.events.retain(|event| now != record.time || event != lost);
            Ok(decision)
        };
        let difference = Replay::under(&records, forgetful).unwrap().difference.unwrap();
        assert_eq!((difference.seq, difference.event), (record.seq, index + 1));
        assert_eq!(
            (difference.recorded.as_ref(), difference.decided.as_ref()),
            (Some(lost), record.events.get(index + 1))
        );
    }
}

#[test]
fn another_version_of_the_rules_is_mentioned_only_where_it_makes_a_difference() {
    let mut records = trip();
    records.iter_mut().for_each(|record| record.rules = 0);
    assert_eq!(Replay::of(&records).unwrap().difference, None);

    records[5].events = vec![Event::Ended { status: Status::Abandoned }];
    assert!(Replay::of(&records).unwrap().difference.unwrap().is_under_other_rules());
}

#[test]
fn records_that_are_missing_redacted_or_out_of_order_are_refused() {
    assert_eq!(Replay::of(&[]), Err(ReplayError::Empty));
    assert_eq!(Replay::of(&[Record::default()]), Err(ReplayError::Redacted));
    assert_eq!(WhatIf::new().replay(&trip()[1..]), Err(ReplayError::OutOfPlace { seq: 2 }));
}

#[test]
fn settings_that_decide_nothing_are_no_difference() {
    let agent = flights().on_doubt(OnDoubt::Resend).settle(Duration::from_secs(1)).attempts(1);
    let idle = WhatIf::new().turns(2).turns_per_task(2).deadline(Duration::from_secs(65)).until(at(9999));
    let replay = idle.agent("flights", agent).answer(["budget"], "city").replay(&trip()).unwrap();
    assert_eq!((replay.difference, replay.stop, replay.state.status), (None, None, Status::Done));

    let patient = flights().on_doubt(OnDoubt::ResendIfAbsent).settle(Duration::from_secs(11));
    assert_eq!(WhatIf::new().agent("flights", patient).replay(&slow_to_show()).unwrap().difference, None);
}

#[test]
fn a_smaller_budget_holds_a_turn_that_was_sent() {
    for (settings, reason) in
        [(WhatIf::new().turns(1), Reason::TurnBudget), (WhatIf::new().turns_per_task(1), Reason::TaskTurnBudget)]
    {
        let replay = settings.replay(&trip()).unwrap();
        assert_eq!(stop(&replay), Some((StopReason::NotSent, 2)));
        let difference = replay.difference.unwrap();
        assert_eq!((difference.seq, difference.decided), (4, Some(Event::Escalated { turn: TurnNumber(2), reason })));
    }
}

#[test]
fn a_shorter_deadline_passes_between_two_records_or_after_the_last() {
    let records = trip();
    let short = WhatIf::new().deadline(Duration::from_secs(30));
    let expiry = |replay: Replay| replay.difference.map(|it| (it.seq, it.time, it.inferred, it.decided));
    let expected = Some((3, at(30), true, Some(Event::Ended { status: Status::Expired })));

    assert_eq!(expiry(short.replay(&records).unwrap()), expected);
    assert_eq!(expiry(short.clone().until(at(29)).replay(&records[..3]).unwrap()), None);
    assert_eq!(expiry(short.until(at(31)).replay(&records[..3]).unwrap()), expected);
}

#[test]
fn an_answer_rule_goes_on_to_the_end_only_if_it_says_what_the_person_said() {
    let same = WhatIf::new().answer(["departing"], "city").replay(&trip()).unwrap();
    assert_eq!((stop(&same), same.state.status), (None, Status::Done));
    assert_eq!((same.state.turns().len(), same.state.turns()[1].submission.origin), (2, Origin::Rule(0)));
    assert!(matches!(same.difference.unwrap().recorded, Some(Event::QuestionSurfaced { .. })));

    let other = WhatIf::new().answer(["departing"], "airport").replay(&trip()).unwrap();
    assert_eq!((stop(&other), other.stop.unwrap().seq), (Some((StopReason::Unanswerable, 2)), 3));
}

#[test]
fn a_shorter_settle_would_have_resent_a_message_that_did_run() {
    let hasty = flights().on_doubt(OnDoubt::ResendIfAbsent).settle(Duration::from_secs(5));
    let replay = WhatIf::new().agent("flights", hasty).replay(&slow_to_show()).unwrap();

    assert_eq!(stop(&replay), Some((StopReason::Unanswerable, 1)));
    let difference = replay.difference.unwrap();
    assert_eq!((difference.seq, difference.inferred), (4, true));
    assert_eq!(difference.decided, Some(Event::TurnRequeued { turn: TurnNumber(1), not_before: at(7) }));
}

#[test]
fn a_shorter_wait_for_a_cancel_would_have_left_it_unconfirmed() {
    let canceling = |reply: Value, state| {
        vec![json!({"canceling": {"agent": "flights", "task": "t", "reply": reply, "report": report(state, "…")}})]
    };
    let records = recorded([
        (0, open()),
        (1, send(1, "Pay")),
        (2, replied(1, "working", "…")),
        (3, vec![command(json!({"end": "abandoned"}))]),
        (4, canceling(json!("accepted"), "working")),
        (9, canceling(Value::Null, "canceled")),
    ]);
    let within = |seconds| WhatIf::new().agent("flights", flights().cancel_timeout(Duration::from_secs(seconds)));

    assert_eq!(within(6).replay(&records).unwrap().difference, None);
    let decided = within(2).replay(&records).unwrap().difference.unwrap().decided;
    assert!(matches!(decided, Some(Event::CancelSettled { result: projections::CancelResult::Unconfirmed, .. })));
}
