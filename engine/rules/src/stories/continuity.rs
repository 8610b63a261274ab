//! Where messages go, and what makes them safe to repeat.

use projections::Lookup;
use serde_json::json;

use super::*;

#[test]
fn an_answer_names_its_task_and_context() {
    let mut story = Story::asked();
    story.exchange(FLIGHTS, "Berlin", "t1", completed());
    assert_eq!(story.envelope(2).task, Some("t1".into()));
    assert_eq!(story.envelope(2).context_id, Some("c1".into()));
    assert_eq!([story.standing(1).0, story.standing(2).0], [TurnState::InputRequired, TurnState::Completed]);
}

#[test]
fn a_follow_up_to_an_ended_task_is_a_new_task_that_references_it() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", completed());
    story.exchange(FLIGHTS, "Later, please", "t2", completed());
    let expected = Envelope { context_id: Some("c1".into()), references: vec!["t1".into()], ..Envelope::default() };
    assert_eq!(*story.envelope(2), expected);
}

#[test]
fn no_id_crosses_to_another_agent() {
    let mut story = Story::asked();
    story.exchange(HOTELS, "A room", "h1", completed());
    assert_eq!(*story.envelope(2), Envelope::default());
    assert_eq!(refusal(story.command(message(SendTarget::Task(HOTELS.into(), "t1".into()), "Berlin"))), "unknown_task");
}

#[test]
fn a_plain_send_is_refused_when_it_could_mean_several_things() {
    let mut story = Story::asked();
    story.send_new("And to Porto").unwrap();
    story.deliver(2, "t2", working());
    assert_eq!(refusal(story.send(FLIGHTS, "Berlin")), "still_running");
    story.hear(snapshot("t2", asking("q2", "Which day?")));
    assert_eq!(refusal(story.send(FLIGHTS, "Berlin")), "several_waiting");
    assert_eq!((story.events.len(), story.state.turns().len()), (0, 2));
}

#[test]
fn only_the_very_first_message_holds_others_back() {
    let mut story = Story::new();
    (1..=3).for_each(|number| assert_eq!(story.send_new("A flight"), turn(number)));
    assert!(!story.leave(2) && story.leave(1) && !story.leave(2));
    story.observe(Input::Replied { turn: 1.into(), reply: Reply::Task(snapshot("t1", working())) });
    assert!(story.leave(2) && story.leave(3));
    assert_eq!(story.envelope(3).context_id, Some("c1".into()));
}

#[test]
fn a_context_that_we_choose_holds_nothing_back() {
    let mut story = Story::new();
    story.configure(|policy| policy.context_id = ContextIds::Client);
    story.send_new("One").unwrap();
    story.send_new("Two").unwrap();
    assert!(story.leave(1) && story.leave(2));
    assert!(story.envelope(1).context_id.is_some());
    assert_eq!(story.envelope(1).context_id, story.envelope(2).context_id);
}

#[test]
fn messages_queued_behind_a_task_go_one_at_a_time_in_order() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", working());
    for text in ["Berlin", "A window seat"] {
        story.command(message(SendTarget::Task(FLIGHTS.into(), "t1".into()), text)).unwrap();
    }
    assert!(!story.leave(2));
    story.hear(snapshot("t1", asking("q1", "From where?")));
    assert!(!story.leave(3));
    story.deliver(2, "t1", completed());
    assert_eq!(story.envelope(2).task, Some("t1".into()));
    assert!(story.leave(3));
    assert_eq!(story.envelope(3).references, ["t1"]);
}

#[test]
fn a_key_gives_the_same_turn_whatever_has_happened_since() {
    let mut story = Story::new();
    let book = || message(SendTarget::Thread(FLIGHTS.into()), "To Lisbon");
    assert_eq!(story.keyed(Some("out"), book()), turn(1));
    story.deliver(1, "t1", completed());
    story.command(StoredCommand::End(Status::Done)).unwrap();
    assert_eq!((story.keyed(Some("out"), book()), story.events.len()), (turn(1), 0));
    assert_eq!(
        story.keyed(Some("out"), message(SendTarget::Thread(FLIGHTS.into()), "To Porto")),
        Err(Refusal::KeyReused)
    );
}

#[test]
fn a_refused_command_leaves_its_key_free() {
    let mut story = Story::new();
    assert_eq!(refusal(story.keyed(Some("k"), message(SendTarget::Question(1.into()), "Berlin"))), "unknown_question");
    assert_eq!(story.keyed(Some("k"), message(SendTarget::Thread(FLIGHTS.into()), "To Lisbon")), turn(1));
}

#[test]
fn an_answer_is_keyed_by_its_question() {
    let mut story = Story::asked();
    assert_eq!([story.answer(1, "Berlin"), story.answer(1, "Berlin")], [turn(2), turn(2)]);
    assert_eq!(refusal(story.answer(1, "Paris")), "already_answered");
}

#[test]
fn reopening_changes_nothing() {
    let mut story = Story::with_budget(12, 6);
    story.wait(60);
    story.open(Budget::new(1, 1));
    assert_eq!(story.events, []);
}

#[test]
fn each_goal_has_its_own_context_and_follow_ups_return_to_it() {
    let mut story = Story::new();
    story.configure(|policy| policy.context_scope = ContextScope::Goal);
    story.exchange(FLIGHTS, "To Lisbon", "t1", completed());
    story.send_new("To Porto").unwrap();
    story.command(message(SendTarget::Task(FLIGHTS.into(), "t1".into()), "Later")).unwrap();
    assert!(story.leave(2) && story.leave(3));
    assert_eq!([&story.envelope(2).context_id, &story.envelope(3).context_id], [&None, &Some("c1".into())]);
}

#[test]
fn a_context_past_its_ttl_restarts_with_every_shared_fact() {
    let mut story = Story::new().with_summaries_as_data();
    story.configure(|policy| policy.context_ttl = Some(secs(60)));
    story.record(crate::Fact::new("dates", "March").share(FLIGHTS)).unwrap();
    story.exchange(FLIGHTS, "To Lisbon", "t1", completed());
    story.wait(61);
    story.exchange(FLIGHTS, "Later, please", "t2", completed());
    assert_eq!((&story.envelope(2).context_id, story.envelope(2).references.len()), (&None, 0));
    assert_eq!(story.summary(2), Some(json!({"facts": {"dates": "March"}})));
}

#[test]
fn a_resent_answer_starts_no_new_task_when_its_own_is_lost() {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    story.fail_with(2, Failure { code: Some(-32005), ..Failure::new(FailureKind::Refused, "Raised after the work") });
    story.resolve(2, Resolution::Resend).unwrap();
    story.fail_with(2, Failure { code: Some(-32001), ..Failure::new(FailureKind::Refused, "Task not found") });
    story.find(2, Finding::TaskGone);
    assert_eq!(Vec::from_iter(story.state.turns().iter().map(|turn| turn.attempts.len())), [1, 2]);
}

#[test]
fn an_answer_whose_refusal_could_not_be_checked_keeps_its_id_when_it_is_resent() {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    story.fail(2, FailureKind::Refused);
    story.observe(Input::Gone { agent: FLIGHTS.into(), task: "t1".into() });
    story.resolve(2, Resolution::Resend).unwrap();
    assert_eq!(story.turn(3).message_id, story.turn(2).message_id);
}

#[test]
fn an_answer_to_a_lost_task_restarts_the_thread_with_what_the_task_had() {
    let mut story = Story::asked().with_summaries_as_data();
    story.exchange(FLIGHTS, "Berlin", "t1", asking("q2", "Which day?"));
    story.answer(2, "Monday").unwrap();
    story.fail_with(3, Failure { code: Some(-32001), ..Failure::new(FailureKind::Refused, "Task not found") });
    story.find(3, Finding::TaskGone);
    assert!(story.leave(4));
    assert_eq!((&story.envelope(4).context_id, &story.envelope(4).task), (&None, &None));
    let earlier = json!([
        {"request": [{"text": "To Lisbon"}]},
        {"question": "Which city are you departing from?", "answer": [{"text": "Berlin"}]},
        {"question": "Which day?"},
    ]);
    assert_eq!(story.summary(4), Some(json!({ "earlier": earlier })));
    assert_eq!(story.answer(2, "Monday"), turn(3));
    assert_eq!(story.resting(3), None);
}

#[test]
fn an_unsent_answer_to_a_lost_task_is_resent_with_what_the_task_had() {
    let mut story = Story::asked().with_summaries_as_data();
    story.observe(Input::Gone { agent: FLIGHTS.into(), task: "t1".into() });
    story.answer(1, "Berlin").unwrap();
    story.fail(2, FailureKind::Unsendable);
    let recap = story.summary(2).unwrap();
    assert_eq!(story.turn(2).state(), TurnState::NotSent);

    story.resolve(2, Resolution::Resend).unwrap();
    assert!(story.leave(2));
    assert_eq!(story.summary(2), Some(recap));
}

#[test]
fn an_answer_to_a_task_that_ended_unseen_stays_in_its_context() {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    story.fail_with(2, Failure::new(FailureKind::Refused, "Task t1 is in a terminal state"));
    let history = Some(TaskHistory { receipt: HistoryMatch::Missing, length: 1, said: Vec::new() });
    story.find(2, Finding::Absent(Some(TaskReport { history, ..snapshot("t1", status(TaskState::Failed, None)) })));
    assert!(story.leave(3));
    assert_eq!(
        (&story.envelope(3).context_id, &story.envelope(3).references),
        (&Some("c1".into()), &vec!["t1".into()])
    );
    assert_eq!(story.anomalies(), [AnomalyKind::MessageToEndedTask]);
}

#[test]
fn an_error_alone_never_restarts_a_context() {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    story.fail(2, FailureKind::Refused);
    story.find(2, Finding::Absent(Some(snapshot("t1", asking("q1", "Which city are you departing from?")))));
    assert_eq!((story.standing(2), story.state.turns().len()), ((TurnState::Rejected, None), 2));
    assert_eq!(story.answer(1, "Berlin"), turn(3));
}
