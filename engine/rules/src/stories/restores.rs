//! Turns that were still queued when a backup was made.

use projections::{Delivery, Lookup, told::Told};

use super::*;
use crate::Fact;

fn restore(story: &mut Story) {
    story.observe(Input::Restored { seed: Seed(9) });
}

/// Task t1 works, and these follow-ups waited for it in the backup.
fn restored_with_follow_ups(mut story: Story, texts: &[&str]) -> Story {
    story.configure(|policy| policy.on_doubt = OnDoubt::Resend);
    story.exchange(FLIGHTS, "To Lisbon", "t1", working());
    for text in texts {
        story.command(message(SendTarget::Task(FLIGHTS.into(), "t1".into()), text)).unwrap();
    }
    restore(&mut story);
    story
}

#[test]
fn a_turn_is_resent_in_the_context_that_it_waited_for() {
    let mut story = Story::new();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    story.send_new("To Porto").unwrap();
    restore(&mut story);
    story.resolve(2, Resolution::Resend).unwrap();
    assert!(!story.leave(2));
    story.find(1, Finding::Found(snapshot("t1", completed())));
    assert!(story.leave(2));
    assert!(story.envelope(2).context_id.is_some() && story.envelope(2).context_id == story.task("t1").context_id);
}

#[test]
fn follow_ups_are_resent_in_their_order_once_their_task_ends() {
    let mut story = restored_with_follow_ups(Story::new(), &["And back", "And a seat"]);
    story.find(3, Finding::Absent(None));
    story.hear(snapshot("t1", completed()));
    assert!(!story.leave(3));
    story.find(2, Finding::Absent(None));
    assert!(!story.leave(3) && story.leave(2) && story.leave(3));
    assert_eq!(story.envelope(2).references, [TaskId::from("t1")]);
}

#[test]
fn a_resend_is_counted_once_and_waits_for_its_budget() {
    let mut story = restored_with_follow_ups(Story::with_budget(2, 5), &["And back", "And a seat"]);
    story.hear(snapshot("t1", completed()));
    story.find(2, Finding::Absent(None));
    story.find(3, Finding::Absent(None));
    assert!(story.leave(2) && !story.leave(3));
    assert_eq!((story.state.turns_used(), story.standing(3)), (2, (TurnState::Queued, Some(Reason::TurnBudget))));
}

#[test]
fn a_resend_that_never_leaves_is_in_doubt_again() {
    let mut story = restored_with_follow_ups(Story::new(), &["And back"]);
    story.find(2, Finding::Absent(None));
    story.command(StoredCommand::End(Status::Abandoned)).unwrap();
    assert_eq!(story.standing(2), (TurnState::InDoubt, Some(Reason::InDoubt)));
    assert!(story.plan().contains(&Work::Search(2.into())) && matches!(story.turn(2).address, Address::Guessed(_)));
}

#[test]
fn a_person_may_adopt_a_task_in_another_context_or_the_one_that_it_waited_for() {
    let elsewhere = TaskReport { context: Some("another".into()), ..snapshot("t2", completed()) };
    for report in [elsewhere, snapshot("t1", completed())] {
        let mut story = restored_with_follow_ups(Story::new(), &["And back"]);
        assert_eq!(story.resolve(2, Resolution::Adopt(report.into())), turn(2));
        assert_eq!(story.standing(2), (TurnState::Completed, None));
    }
}

#[test]
fn a_resend_in_doubt_may_still_have_run_in_another_context() {
    let mut story = restored_with_follow_ups(Story::new(), &["And back"]);
    story.hear(snapshot("t1", completed()));
    story.find(2, Finding::Absent(None));
    assert!(story.leave(2));
    story.observe(Input::Recovered);
    assert!(story.turn(2).may_be_in_any_context());
    let elsewhere = TaskReport { context: Some("another".into()), ..snapshot("t2", completed()) };
    assert_eq!(story.resolve(2, Resolution::Adopt(elsewhere.into())), turn(2));
    assert_eq!(story.standing(2), (TurnState::Completed, None));
}

#[test]
fn a_fact_that_changes_before_the_resend_may_still_have_been_told() {
    let mut story = Story::new();
    story.record(Fact::new("dates", "March").share(FLIGHTS)).unwrap();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    restore(&mut story);
    story.record(Fact::new("dates", "April")).unwrap();
    story.resolve(1, Resolution::Resend).unwrap();
    story.deliver(1, "t1", completed());
    let told = Told::of(&story.state);
    let told: Vec<_> = told.agents[FLIGHTS].facts.iter().map(|fact| (fact.version, fact.delivery)).collect();
    assert_eq!(told, [(2, Delivery::Confirmed), (1, Delivery::Possible)]);
}

#[test]
fn a_second_restore_allows_for_the_facts_recorded_since_the_first() {
    let mut story = Story::new();
    story.record(Fact::new("dates", "March").share(FLIGHTS)).unwrap();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    restore(&mut story);
    story.record(Fact::new("dates", "April")).unwrap();
    restore(&mut story);
    let told = Told::of(&story.state);
    let told: Vec<_> = told.agents[FLIGHTS].facts.iter().map(|fact| (fact.version, fact.delivery)).collect();
    assert_eq!(told, [(2, Delivery::Possible), (1, Delivery::Possible)]);
    assert!(story.plan().contains(&Work::Search(1.into())) && matches!(story.turn(1).address, Address::Guessed(_)));
}

/// The follow-up is found in t1, which asks a question that the first turn may have heard already.
fn found_at_a_question(text: &str, heard_first: bool) -> Story {
    let mut story = restored_with_follow_ups(Story::new(), &[text]);
    let report = snapshot("t1", asking("q1", "Which day?"));
    if heard_first {
        story.hear(report.clone());
    }
    story.find(2, Finding::Found(report));
    story
}

#[test]
fn a_follow_up_that_ran_in_the_task_that_it_waited_for_shares_its_question() {
    for heard_first in [true, false] {
        let story = found_at_a_question("And back", heard_first);
        for turn in [1, 2] {
            assert_eq!(story.standing(turn), (TurnState::InputRequired, None));
            assert_eq!(story.turn(turn).question, Some(1.into()));
        }
        assert_eq!(story.state.questions().len(), 1);
    }
}

#[test]
fn the_question_that_a_restored_follow_up_rests_on_may_be_the_one_that_it_answered() {
    for heard_first in [true, false] {
        let mut story = found_at_a_question("Friday", heard_first);
        assert_eq!(story.plan(), [Work::Follow(FLIGHTS.into(), "t1".into())]);
        story.hear(snapshot("t1", completed()));
        assert_eq!(story.standing(2), (TurnState::Completed, None));
        assert_eq!((story.plan(), story.state.waiting_questions().count()), (vec![], 0));
    }
}

#[test]
fn a_second_restore_does_not_take_a_follow_up_for_the_answer_to_a_question_heard_since_the_first() {
    let mut story = restored_with_follow_ups(Story::new(), &["And back"]);
    let report = snapshot("t1", asking("q1", "Which day?"));
    story.hear(report.clone());
    restore(&mut story);
    story.find(2, Finding::Found(report));
    assert_eq!((story.standing(2), story.turn(2).question), ((TurnState::InputRequired, None), Some(1.into())));
}

#[test]
fn turns_that_come_to_rest_together_do_not_get_a_question_that_the_task_has_left() {
    let mut story = Story::new();
    let login = TaskStatus { state: TaskState::AuthRequired, ..asking("q1", "Log in") };
    story.exchange(FLIGHTS, "To Lisbon", "t1", login);
    story.hear(snapshot("t1", working()));
    story.command(message(SendTarget::Task(FLIGHTS.into(), "t1".into()), "And back")).unwrap();
    restore(&mut story);
    story.find(2, Finding::Found(snapshot("t1", asking("q2", "Which seat?"))));
    assert_eq!([story.turn(1).question, story.turn(2).question], [Some(2.into()); 2]);
}

#[test]
fn an_answer_to_a_task_that_has_ended_since_the_backup_starts_no_second_one() {
    let mut story = Story::asked();
    restore(&mut story);
    story.answer(1, "Berlin").unwrap();
    story.fail_with(2, Failure::new(FailureKind::Refused, "Task t1 is in a terminal state"));
    let history = Some(TaskHistory { receipt: HistoryMatch::Missing, length: 2, said: Vec::new() });
    story.find(2, Finding::Absent(Some(TaskReport { history, ..snapshot("t1", completed()) })));
    assert_eq!((story.standing(2), story.state.turns().len()), ((TurnState::Rejected, None), 2));
}

#[test]
fn a_person_can_still_start_a_lost_task_over() {
    let mut story = Story::asked();
    restore(&mut story);
    story.answer(1, "Berlin").unwrap();
    story.fail(2, FailureKind::Unknown);
    story.find(2, Finding::TaskGone);
    story.resolve(2, Resolution::Resend).unwrap();
    assert!(story.leave(3));
}
