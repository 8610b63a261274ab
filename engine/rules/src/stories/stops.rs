//! Every conversation ends.

use projections::Lookup;

use super::*;
use crate::Fact;

fn extend(turns: u32, seconds: u64) -> StoredCommand {
    StoredCommand::Extend { turns, time: secs(seconds) }
}

fn canceling(story: &mut Story, reply: CancelReply, status: TaskStatus) -> Option<CancelResult> {
    let agent = FLIGHTS.into();
    let task = "t1".into();
    story.observe(Input::Canceling { agent, task, reply: Some(reply), report: Some(snapshot("t1", status)) });
    story.task("t1").cancel.as_ref().unwrap().result
}

#[test]
fn a_turn_over_budget_is_held_until_the_budget_is_extended() {
    let mut story = Story::with_budget(1, 20);
    story.exchange(FLIGHTS, "To Lisbon", "t1", completed());
    story.send(HOTELS, "A room").unwrap();
    assert_eq!((story.standing(2), story.state.turns_used()), ((TurnState::Queued, Some(Reason::TurnBudget)), 1));
    assert!(!story.leave(2));
    assert_eq!(story.command(extend(1, 0)), Ok(Ack::Held(vec![2.into()])));
    assert!(story.leave(2));
}

#[test]
fn racing_turns_cannot_overspend_and_a_refund_frees_the_next() {
    let mut story = Story::with_budget(1, 20);
    story.send(FLIGHTS, "To Lisbon").unwrap();
    story.send(HOTELS, "A room").unwrap();
    assert!(!story.leave(2));
    story.fail(1, FailureKind::Unsendable);
    assert!(story.leave(2));
}

#[test]
fn automatic_answers_count_against_the_budget_of_their_task() {
    let mut story = Story::with_budget(100, 1);
    story.answer_rule("from where", "home");
    story.record(Fact::new("home", "Berlin").on_request(FLIGHTS)).unwrap();
    story.exchange(FLIGHTS, "To Lisbon", "t1", asking("q1", "From where?"));
    assert_eq!((story.standing(2), story.resting(1)), ((TurnState::Queued, Some(Reason::TaskTurnBudget)), Some(2)));
    story.send_new("To Porto").unwrap();
    assert!(story.leave(3));
}

#[test]
fn a_rule_never_fires_twice_in_one_task_and_a_person_may_still_answer() {
    let mut story = Story::new();
    story.answer_rule("city", "home");
    story.record(Fact::new("home", "Berlin").on_request(FLIGHTS)).unwrap();
    story.exchange(FLIGHTS, "To Lisbon", "t1", asking("q1", "Which city?"));
    story.deliver(2, "t1", asking("q2", "Name the city that you leave from"));
    assert_eq!((story.standing(2), story.plan()), ((TurnState::InputRequired, Some(Reason::RepeatedQuestion)), vec![]));
    assert_eq!(story.answer(2, "Berlin Brandenburg"), turn(3));
    assert_eq!(story.standing(2).1, None);
}

#[test]
fn a_question_that_a_person_answered_is_a_repeat_too_but_only_in_its_task() {
    let mut story = Story::asked();
    story.exchange(FLIGHTS, "Berlin", "t1", asking("q2", "Please, which CITY are you departing from"));
    assert_eq!(story.standing(2).1, Some(Reason::RepeatedQuestion));
    story.exchange(FLIGHTS, "Berlin", "t1", completed());
    story.exchange(FLIGHTS, "And back", "t2", asking("q3", "Which city are you departing from?"));
    assert_eq!(story.standing(4), (TurnState::InputRequired, None));
}

#[test]
fn a_models_verdict_of_a_repeat_overrules_the_answerer() {
    let mut story = Story::asked();
    story.configure(|policy| policy.advised = true);
    story.exchange(FLIGHTS, "Berlin", "t1", asking("q2", "Origin airport?"));
    let advice = Advice { repeats: Some(1.into()), answer: Some(vec!["Berlin".into()]) };
    story.observe(Input::Advised { question: 2.into(), advice });
    assert_eq!((story.standing(2).1, story.state.turns().len()), (Some(Reason::RepeatedQuestion), 2));
}

/// An answerer gives these answers to as many different questions. The result is what each question was found to repeat.
fn repeats_among(answers: &[&str]) -> Vec<Option<u32>> {
    let mut story = Story::new();
    story.configure(|policy| policy.advised = true);
    story.record(Fact::new("home", "Berlin").on_request(FLIGHTS)).unwrap();
    story.record(Fact::new("insured", "yes").on_request(FLIGHTS)).unwrap();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    for (number, answer) in (1..).zip(answers) {
        story.deliver(number, "t1", asking(&format!("q{number}"), &format!("Frage {number}?")));
        let advice = Advice { repeats: None, answer: Some(vec![(*answer).into()]) };
        story.observe(Input::Advised { question: number.into(), advice });
    }
    let repeats: Vec<_> = story.state.questions().iter().map(|question| question.repeats.map(|id| id.0)).collect();
    assert_eq!(story.state.turns().len(), 1 + repeats.iter().filter(|repeats| repeats.is_none()).count());
    repeats
}

#[test]
fn an_answerer_does_not_give_the_same_fact_to_the_very_next_question() {
    assert_eq!(repeats_among(&["Window", "Berlin", "It is Berlin"]), [None, None, Some(2)]);
}

#[test]
fn an_answerer_may_say_yes_twice_and_give_a_fact_again_later() {
    assert_eq!(repeats_among(&["yes", "yes", "Berlin", "Window", "Berlin"]), [None; 5]);
}

#[test]
fn at_the_deadline_queued_turns_are_not_sent_and_open_tasks_are_canceled() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", working());
    story.send(HOTELS, "A room").unwrap();
    story.wait(3600);
    assert!(!story.leave(2));
    assert_eq!(
        (story.state.status, story.standing(2)),
        (Status::Expired, (TurnState::NotSent, Some(Reason::Deadline)))
    );
    assert_eq!((story.plan(), story.resting(1)), (vec![Work::Cancel(FLIGHTS.into(), "t1".into())], None));
    canceling(&mut story, CancelReply::Accepted, status(TaskState::Canceled, None));
    assert_eq!((story.standing(1), story.resting(1)), ((TurnState::Canceled, Some(Reason::Deadline)), Some(1)));
}

#[test]
fn a_deadline_can_be_extended_only_before_it_passes() {
    let mut story = Story::new();
    story.command(extend(0, 60)).unwrap();
    story.wait(3659);
    assert_eq!(Work::Send(1.into()).time_limit(&story.state, story.now), Some(secs(1)));
    story.wait(1);
    assert_eq!(story.command(extend(0, 60)), Err(Refusal::Ended { status: Status::Expired }));
}

#[test]
fn done_is_refused_while_a_task_is_open() {
    let mut story = Story::asked();
    assert_eq!(refusal(story.command(StoredCommand::End(Status::Done))), "still_open");
    story.exchange(FLIGHTS, "Berlin", "t1", completed());
    story.command(StoredCommand::End(Status::Done)).unwrap();
    assert_eq!((story.command(StoredCommand::End(Status::Done)), story.events.len()), (Ok(Ack::Done), 0));
    assert_eq!(refusal(story.command(StoredCommand::End(Status::Abandoned))), "ended");
}

#[test]
fn only_the_tasks_state_confirms_a_cancel() {
    let refused = || CancelReply::Refused("no".into());
    let canceled = || status(TaskState::Canceled, None);
    for (reply, shown, result) in [
        (CancelReply::Accepted, canceled(), Some(CancelResult::Confirmed)),
        (refused(), canceled(), Some(CancelResult::Confirmed)),
        (refused(), working(), Some(CancelResult::Refused)),
        (CancelReply::Accepted, completed(), Some(CancelResult::Refused)),
        (CancelReply::Accepted, working(), None),
    ] {
        let mut story = Story::asked();
        story.command(StoredCommand::End(Status::Abandoned)).unwrap();
        assert_eq!(canceling(&mut story, reply, shown), result);
    }
}

#[test]
fn a_cancel_has_its_own_time_limit_which_a_crash_does_not_use_up() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", working());
    story.command(StoredCommand::End(Status::Escalated)).unwrap();
    story.wait(9000);
    assert_eq!(canceling(&mut story, CancelReply::Accepted, working()), None);
    story.wait(10);
    assert_eq!(canceling(&mut story, CancelReply::Accepted, working()), Some(CancelResult::Unconfirmed));
    assert_eq!(story.standing(1), (TurnState::Working, Some(Reason::NotCanceled)));
}

#[test]
fn after_the_end_a_doubt_is_never_resent_and_its_task_is_canceled_if_it_turns_up() {
    let mut story = Story::new();
    story.configure(|policy| policy.on_doubt = OnDoubt::Resend);
    story.send(FLIGHTS, "To Lisbon").unwrap();
    story.fail(1, FailureKind::Unknown);
    story.command(StoredCommand::End(Status::Abandoned)).unwrap();
    story.find(1, Finding::Absent(None));
    assert_eq!(story.standing(1), (TurnState::InDoubt, Some(Reason::InDoubt)));
    assert_eq!(refusal(story.resolve(1, Resolution::Resend)), "ended");
    story.find(1, Finding::Found(snapshot("t1", working())));
    assert_eq!(story.plan(), [Work::Cancel(FLIGHTS.into(), "t1".into())]);
}

#[test]
fn canceling_a_task_withdraws_the_answer_queued_for_it() {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    story.command(StoredCommand::Cancel { agent: FLIGHTS.into(), task: "t1".into() }).unwrap();
    assert_eq!(story.standing(2), (TurnState::NotSent, None));
    assert_eq!(refusal(story.answer(1, "Paris")), "canceling");
}
