//! Messages from A2A clients.

use projections::gateway::GatewayRequest;

use super::*;
use crate::Fact;

impl Story {
    fn call(&mut self, id: &str, text: &str, context: Option<&str>, task: Option<&str>) -> CommandResult {
        let target =
            task.map_or(SendTarget::NewTask(FLIGHTS.into()), |task| SendTarget::Task(FLIGHTS.into(), task.into()));
        let request = GatewayRequest {
            caller: "shop".into(),
            message_id: id.into(),
            context: context.map(Into::into),
            references: Vec::new(),
            seen_elsewhere: false,
        };
        let new = NewMessage { gateway: Some(request.into()), ..NewMessage::new(target, vec![text.into()]) };
        self.command(StoredCommand::Send(new))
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
