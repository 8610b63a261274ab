//! Messages from A2A clients.

use projections::gateway::GatewayRequest;

use super::*;
use crate::Fact;

impl Story {
    fn call(&mut self, id: &str, text: &str, context: Option<&str>, task: Option<&str>) -> CommandResult {
        let target =
            task.map_or(SendTarget::NewTask(FLIGHTS.into()), |task| SendTarget::Task(FLIGHTS.into(), task.into()));
        let request = GatewayRequest { context: context.map(Into::into), ..GatewayRequest::new("shop", id) };
        let new = NewMessage { gateway: Some(request.into()), ..NewMessage::new(target, vec![text.into()]) };
        self.command(StoredCommand::Send(new))
    }

    fn call_in_sequence(&mut self, id: &str, text: &str) -> CommandResult {
        let request = GatewayRequest { sequential: true, ..GatewayRequest::new("shop", id) };
        let new = NewMessage::new(SendTarget::NewTask(FLIGHTS.into()), vec![text.into()]);
        self.send_with_fingerprint(NewMessage { gateway: Some(request.into()), ..new })
    }

    /// The turn leaves, and its sequential caller is given the question that comes of it.
    fn show(&mut self, turn: u32, task: &str, question: TaskStatus) {
        self.deliver(turn, task, question);
        self.command(StoredCommand::ShowQuestion(self.turn(turn).question.unwrap())).unwrap();
    }

    fn taken_as_answer_to(&self, turn: u32) -> Option<u32> {
        self.turn(turn).gateway.as_ref()?.taken_as_answer_to.map(|question| question.0)
    }
}

#[test]
fn each_message_goes_to_the_context_that_its_caller_chose_and_waits_for_no_other() {
    let mut story = Story::new();
    for (id, context) in [("m1", None), ("m2", Some("mine")), ("m3", None), ("m4", Some("mine"))] {
        story.call(id, id, context, None).unwrap();
    }
    assert!((1..=4).rev().all(|turn| story.leave(turn)));
    let contexts = [1, 2, 3, 4].map(|turn| (story.envelope(turn).context, story.envelope(turn).context_id.as_deref()));
    assert_eq!(contexts, [(2, None), (0, Some("mine")), (1, None), (0, Some("mine"))]);
}

#[test]
fn a_follow_up_stays_in_the_context_of_its_task_when_a_caller_has_opened_another() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", completed());
    story.call("m1", "Pay", Some("mine"), None).unwrap();
    assert!(story.leave(2));
    story.command(message(SendTarget::Task(FLIGHTS.into(), "t1".into()), "And back")).unwrap();
    assert!(story.leave(3));
    assert_eq!(story.envelope(3).context, 0);
    assert_eq!(story.envelope(3).references, ["t1"]);
}

#[test]
fn a_follow_up_that_a_restore_guessed_into_a_callers_context_goes_to_that_of_its_task() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", working());
    story.command(message(SendTarget::Task(FLIGHTS.into(), "t1".into()), "And back")).unwrap();
    story.call("m1", "Pay", Some("mine"), None).unwrap();
    assert!(story.leave(3));
    story.observe(Input::Restored { seed: Seed(9) });
    assert_eq!(story.envelope(2).context, 1);
    story.hear(snapshot("t1", completed()));
    story.resolve(2, Resolution::Resend).unwrap();
    assert!(story.leave(2));
    assert_eq!((story.envelope(2).context, &story.envelope(2).references[..]), (0, &["t1".into()][..]));
}

#[test]
fn a_message_id_stands_for_one_turn() {
    let mut story = Story::new();
    assert_eq!(story.call("m1", "Pay", None, None), turn(1));
    assert_eq!(story.call("m1", "Pay", Some("c1"), None), turn(1));
    assert!(story.events.is_empty());
    assert_eq!(refusal(story.call("m1", "Pay more", None, None)), "key_reused");
}

#[test]
fn an_identical_request_is_flagged_until_ten_minutes_after_the_outcome() {
    let mut story = Story::new();
    for (number, task, pause) in [(1, Some("t1"), 599), (2, Some("t2"), 600), (3, None, 700), (4, None, 0)] {
        story.call(&format!("m{number}"), "Pay", Some("c1"), None).unwrap();
        if let Some(task) = task {
            story.deliver(number, task, completed());
        }
        story.wait(pause);
    }
    let flagged = [1, 2, 3, 4].map(|turn| story.turn(turn).gateway.as_ref().unwrap().may_repeat);
    assert_eq!(flagged, [false, true, false, true]);
}

#[test]
fn the_guard_reads_a_context_that_the_caller_chose_again_as_the_turn_leaves() {
    let mut story = Story::new();
    story.call("m1", "Pay", Some("user-X1234567"), None).unwrap();
    story.record(Fact::new("passport", "X1234567").sensitive()).unwrap();
    assert_eq!(refusal(story.call("m2", "Pay", Some("user-X1234567"), None)), "sensitive");
    assert!(!story.leave(1));
}

#[test]
fn a_task_is_not_sent_an_answer_twice_unless_it_has_asked_again() {
    let mut story = Story::new();
    story.call("m1", "Pay", None, None).unwrap();
    story.deliver(1, "t1", asking("q1", "Sure?"));
    assert_eq!(story.call("m2", "Yes", None, Some("t1")), turn(2));
    assert_eq!(story.call("m3", "Yes", None, Some("t1")), turn(2));
    story.deliver(2, "t1", asking("q2", "With a receipt?"));
    assert_eq!(story.call("m4", "Yes", None, Some("t1")), turn(3));
    story.deliver(3, "t1", completed());
    assert_eq!(story.call("m5", "Yes", None, Some("t1")), turn(3));
    assert_eq!(refusal(story.call("m6", "No", None, Some("t1"))), "task_ended");
    assert_eq!(story.anomalies(), [AnomalyKind::PossibleRepeat]);
}

#[test]
fn a_message_behind_a_working_task_never_starts_another() {
    let mut story = Story::new();
    story.call("m1", "Pay", None, None).unwrap();
    story.deliver(1, "t1", working());
    assert_eq!(story.call("m2", "And a receipt", None, Some("t1")), turn(2));
    story.hear(snapshot("t1", completed()));
    assert_eq!(story.standing(2), (TurnState::NotSent, None));
}

#[test]
fn a_message_with_no_ids_answers_only_a_question_that_its_sequential_caller_was_given() {
    let mut story = Story::new();
    story.call_in_sequence("m1", "Pay Ann").unwrap();
    assert_eq!(refusal(story.call_in_sequence("m2", "Pay Bob")), "still_running");
    story.deliver(1, "t1", asking("q1", "Pay Ann?"));
    assert_eq!(story.call_in_sequence("m2", "Pay Bob"), turn(2));
    story.show(2, "t2", asking("q2", "Pay Bob?"));
    assert_eq!(story.call("m3", "Pay Cy", None, None), turn(3));
    story.deliver(3, "t3", completed());
    assert_eq!(story.call_in_sequence("m4", "Yes"), turn(4));
    assert!(story.leave(4));
    assert_eq!([2, 3, 4].map(|turn| story.taken_as_answer_to(turn)), [None, None, Some(2)]);
    assert_eq!([2, 3, 4].map(|turn| story.envelope(turn).task.as_deref()), [None, None, Some("t2")]);
}

#[test]
fn a_sequential_caller_that_was_given_two_questions_must_name_a_task() {
    let mut story = Story::new();
    for (number, text) in [(1, "Pay Ann"), (2, "Pay Bob")] {
        story.call(text, text, None, None).unwrap();
        story.show(number, &format!("t{number}"), asking(text, &format!("{text}?")));
    }
    assert_eq!(refusal(story.call_in_sequence("m3", "Yes")), "several_waiting");
}

#[test]
fn a_sequential_step_that_runs_again_is_no_answer_and_no_new_task() {
    let mut story = Story::new();
    story.call_in_sequence("m1", "Pay").unwrap();
    assert_eq!(story.call_in_sequence("m2", "Pay"), turn(1));
    story.show(1, "t1", asking("q1", "Sure?"));
    assert_eq!(story.call_in_sequence("m3", "Pay"), turn(1));
    assert_eq!(story.call_in_sequence("m4", "Yes"), turn(2));
    story.deliver(2, "t1", asking("q2", "With a receipt?"));
    assert_eq!(story.call_in_sequence("m5", "Yes"), turn(2));
    story.command(StoredCommand::ShowQuestion(QuestionId(2))).unwrap();
    assert_eq!(story.call_in_sequence("m4", "Yes"), turn(2));
    assert_eq!(story.call_in_sequence("m6", "Yes"), turn(3));
    story.deliver(3, "t1", completed());
    assert_eq!(story.call_in_sequence("m7", "Yes"), turn(3));
    assert_eq!(story.call_in_sequence("m8", "Pay"), turn(4));
}

#[test]
fn a_sequential_caller_that_starts_again_is_given_the_question_that_it_would_answer() {
    let mut story = Story::new();
    story.call_in_sequence("m1", "Pay").unwrap();
    story.show(1, "t1", asking("q1", "Sure?"));
    story.call_in_sequence("m2", "Yes").unwrap();
    story.show(2, "t1", asking("q2", "With insurance?"));
    assert_eq!(story.call_in_sequence("m3", "Pay"), turn(2));
    assert_eq!(story.call_in_sequence("m3", "Pay"), turn(2));
    assert_eq!(refusal(story.call_in_sequence("m2", "Pay")), "key_reused");
}

#[test]
fn the_id_of_a_request_that_was_taken_for_a_repeat_stays_known() {
    let mut story = Story::new();
    story.call_in_sequence("m1", "Pay").unwrap();
    assert_eq!(story.call_in_sequence("m2", "Pay"), turn(1));
    story.deliver(1, "t1", completed());
    assert_eq!(story.call_in_sequence("m2", "Pay"), turn(1));
    assert_eq!(refusal(story.call_in_sequence("m2", "Pay Bob")), "key_reused");
}

#[test]
fn a_repeat_of_the_answer_that_led_to_a_request_for_authorization_gets_its_outcome() {
    let mut story = Story::new();
    story.call_in_sequence("m1", "Pay").unwrap();
    story.show(1, "t1", asking("q1", "Sure?"));
    story.call_in_sequence("m2", "Yes").unwrap();
    story.show(2, "t1", status(TaskState::AuthRequired, Some(("q2", "Your code?"))));
    assert_eq!(story.call_in_sequence("m2", "Yes"), turn(2));
    assert_eq!(story.call("m2", "Yes", None, Some("t1")), turn(2));
}

#[test]
fn a_conversation_that_went_idle_takes_no_new_answer_for_a_repeat() {
    let mut story = Story::new();
    for state in [&mut story.state, &mut story.rebuilt] {
        state.apply(&Event::IdleLimitSet { limit: secs(60) }, story.now).unwrap();
    }
    story.call_in_sequence("m1", "Pay").unwrap();
    story.show(1, "t1", asking("q1", "Sure?"));
    story.call_in_sequence("m2", "Yes").unwrap();
    story.deliver(2, "t1", completed());
    story.wait(60);
    story.observe(Input::Tick);
    assert!(matches!(story.call_in_sequence("m3", "Yes"), Err(Refusal::Ended { .. })));
}

#[test]
fn a_sequential_answer_to_a_request_for_authorization_is_not_recorded() {
    let mut story = Story::new();
    story.call_in_sequence("m1", "Pay").unwrap();
    story.show(1, "t1", status(TaskState::AuthRequired, Some(("q1", "Your code?"))));
    assert_eq!(story.call_in_sequence("m2", "Pay"), turn(1));
    assert_eq!(story.call_in_sequence("m3", "424242"), turn(2));
    assert!(story.turn(2).submission.secret && !format!("{:?}", story.events).contains("424242"));
    assert_eq!(story.taken_as_answer_to(2), Some(1));
}

#[test]
fn a_corrected_secret_is_not_taken_for_a_repeat_of_the_first() {
    let mut story = Story::new();
    story.call("m1", "Pay", None, None).unwrap();
    story.deliver(1, "t1", status(TaskState::AuthRequired, Some(("q1", "Your code?"))));
    let give = |story: &mut Story, id: &str, secret: &str| {
        let new = NewMessage::new(SendTarget::Task(FLIGHTS.into(), "t1".into()), vec![secret.into()]);
        story.send_with_fingerprint(NewMessage { gateway: Some(GatewayRequest::new("shop", id).into()), ..new })
    };
    assert_eq!(give(&mut story, "m2", "424242"), turn(2));
    assert!(matches!(give(&mut story, "m3", "434343"), Err(Refusal::StillRunning { .. })));
    story.deliver(2, "t1", status(TaskState::AuthRequired, Some(("q1", "Your code?"))));
    assert!(matches!(give(&mut story, "m4", "434343"), Err(Refusal::StillRunning { .. })));
    assert_eq!(give(&mut story, "m5", "424242"), turn(2));
}

#[test]
fn an_approval_whose_step_runs_again_answers_no_later_question_and_starts_no_task() {
    for sequential in [false, true] {
        let say = |story: &mut Story, id: &str, text: &str| {
            let target = match sequential {
                true => SendTarget::NewTask(FLIGHTS.into()),
                false => SendTarget::Task(FLIGHTS.into(), "t1".into()),
            };
            let request = GatewayRequest { sequential, ..GatewayRequest::new("shop", id) };
            let new = NewMessage { gateway: Some(request.into()), ..NewMessage::new(target, vec![text.into()]) };
            story.send_with_fingerprint(new)
        };
        let mut story = Story::new();
        story.call_in_sequence("m1", "Pay").unwrap();
        story.show(1, "t1", status(TaskState::AuthRequired, Some(("q1", "May I?"))));
        assert_eq!(say(&mut story, "m2", "approve"), turn(2));
        story.deliver(2, "t1", working());
        assert_eq!(say(&mut story, "m3", "approve"), turn(2));
        for id in ["m2", "m3"] {
            assert_eq!(refusal(say(&mut story, id, "deny")), "key_reused");
            assert_eq!(say(&mut story, id, "approve"), turn(2));
        }
        story.hear(snapshot("t1", completed()));
        assert_eq!(say(&mut story, "m4", "approve"), turn(2));
        assert_eq!(story.state.turns().len(), 2);
    }
}

#[test]
fn a_long_secret_whose_step_runs_again_is_neither_stored_nor_sent_again() {
    let credentials = "4242".repeat(5_000);
    let give = |story: &mut Story, id: &str| {
        let new = NewMessage::new(SendTarget::Task(FLIGHTS.into(), "t1".into()), vec![credentials.as_str().into()]);
        story.send_with_fingerprint(NewMessage { gateway: Some(GatewayRequest::new("shop", id).into()), ..new })
    };
    let mut story = Story::new();
    story.call("m1", "Pay", None, None).unwrap();
    story.deliver(1, "t1", status(TaskState::AuthRequired, Some(("q1", "Your credentials?"))));
    assert_eq!(give(&mut story, "m2"), turn(2));
    story.deliver(2, "t1", working());
    assert_eq!(give(&mut story, "m3"), turn(2));
    assert_eq!(story.state.turns().len(), 2);
}

#[test]
fn a_long_request_that_also_gave_authorization_is_still_known_when_its_step_runs_again() {
    let request = "Pay 42. ".repeat(3_000);
    let mut story = Story::new();
    story.call_in_sequence("m1", &request).unwrap();
    story.show(1, "t1", status(TaskState::AuthRequired, Some(("q1", "Sign in, and ask again"))));
    let new = NewMessage::new(SendTarget::Task(FLIGHTS.into(), "t1".into()), vec![request.as_str().into()]);
    story.send_with_fingerprint(NewMessage { gateway: Some(GatewayRequest::new("shop", "m2").into()), ..new }).unwrap();
    story.show(2, "t1", asking("q2", "With a receipt?"));
    assert_eq!(story.call_in_sequence("m3", &request), turn(2));
}

#[test]
fn a_first_request_that_was_given_the_outcome_of_a_secret_can_be_repeated() {
    for key in [None, Some("pay")] {
        let mut story = Story::new();
        story.call_in_sequence("m1", "Pay").unwrap();
        story.show(1, "t1", status(TaskState::AuthRequired, Some(("q1", "May I?"))));
        story.call_in_sequence("m2", "approve").unwrap();
        story.show(2, "t1", asking("q2", "With a receipt?"));
        let mut say = |text: &str| {
            let request = GatewayRequest { sequential: true, ..GatewayRequest::new("shop", "m3") };
            let new = NewMessage::new(SendTarget::NewTask(FLIGHTS.into()), vec![text.into()]);
            story.keyed_with_fingerprint(key, NewMessage { gateway: Some(request.into()), ..new })
        };
        assert_eq!([say("Pay"), say("Pay")], [turn(2), turn(2)], "{key:?}");
        assert_eq!(refusal(say("deny")), "key_reused", "{key:?}");
    }
}

#[test]
fn a_secret_first_request_that_was_given_a_later_outcome_can_be_repeated() {
    let mut story = Story::new();
    story.call_in_sequence("m1", "Pay").unwrap();
    story.show(1, "t1", status(TaskState::AuthRequired, Some(("q1", "Your code?"))));
    story.call_in_sequence("m2", "424242").unwrap();
    story.deliver(2, "t1", completed());
    story.now = story.now + crate::gateway::REPEAT_WINDOW;
    assert_eq!(story.call_in_sequence("m3", "424242"), turn(3));
    story.show(3, "t2", asking("q2", "Pay again?"));
    story.call_in_sequence("m4", "Yes").unwrap();
    story.show(4, "t2", asking("q3", "With a receipt?"));
    assert_eq!([story.call_in_sequence("m5", "424242"), story.call_in_sequence("m5", "424242")], [turn(4), turn(4)]);
}

#[test]
fn a_word_that_once_gave_authorization_is_plain_in_a_later_answer_or_request() {
    let authorized = || {
        let mut story = Story::new();
        story.call_in_sequence("m1", "Pay").unwrap();
        story.show(1, "t1", status(TaskState::AuthRequired, Some(("q1", "May I?"))));
        assert_eq!(story.call_in_sequence("m2", "Yes"), turn(2));
        story
    };
    let mut story = authorized();
    story.show(2, "t1", asking("q2", "With a receipt?"));
    assert_eq!(story.call_in_sequence("m3", "Yes"), turn(3));
    story.deliver(3, "t1", asking("q3", "By email?"));
    assert_eq!(story.call_in_sequence("m4", "Yes"), turn(3));

    let mut story = authorized();
    story.deliver(2, "t1", completed());
    story.now = story.now + crate::gateway::REPEAT_WINDOW;
    assert_eq!(story.call_in_sequence("m3", "Yes"), turn(3));
    assert_eq!(story.turn(3).submission.parts, ["Yes".into()]);
}

#[test]
fn a_conversation_with_an_idle_limit_ends_once_nothing_has_been_open_for_that_long() {
    let mut story = Story::new();
    for state in [&mut story.state, &mut story.rebuilt] {
        state.apply(&Event::IdleLimitSet { limit: secs(60) }, story.now).unwrap();
    }
    story.wait(59);
    story.call("m1", "Pay", None, None).unwrap();
    story.deliver(1, "t1", asking("q1", "Sure?"));
    story.wait(600);
    story.call("m2", "Yes", None, Some("t1")).unwrap();
    story.deliver(2, "t1", completed());
    story.wait(59);
    story.observe(Input::Tick);
    assert_eq!((story.state.status, story.state.wakes_at()), (Status::Open, story.now + secs(1)));
    story.wait(1);
    story.observe(Input::Tick);
    assert_eq!(story.events, [Event::WentIdle, Event::Ended { status: Status::Done }]);
    assert_eq!(story.call("m1", "Pay", None, None), turn(1));
}

#[test]
fn a_lost_task_is_not_started_over_behind_its_callers_back() {
    let mut story = Story::new();
    story.call("m1", "To Lisbon", None, None).unwrap();
    story.deliver(1, "t1", asking("q1", "From where?"));
    story.call("m2", "Berlin", None, Some("t1")).unwrap();
    story.fail(2, FailureKind::Unknown);
    story.find(2, Finding::TaskGone);
    assert_eq!(refusal(story.resolve(2, Resolution::Resend)), "callers_task");
    assert_eq!(story.standing(2), (TurnState::InDoubt, Some(Reason::TaskLost)));
}
