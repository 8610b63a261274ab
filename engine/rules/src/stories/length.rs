//! A long conversation is decided from its indexes, which must say what a walk over all of it would.

use super::*;
use crate::Fact;

pub(super) fn assert_indexes_agree(state: &ConversationState) {
    let turns = || state.turns().iter();
    assert!(state.open_turns().eq(turns().filter(|turn| !turn.is_settled() || turn.escalation.is_some())));
    assert!(state.open_tasks().eq(state.tasks().filter(|(_, task)| !task.state.is_ended() || task.is_canceling())));
    assert_eq!(state.turns_used(), turns().filter(|turn| turn.is_counted()).count());
    for id in state.questions().iter().map(|question| question.id) {
        assert!(state.turns_in(TurnGroup::Answering(id)).eq(turns().filter(|turn| turn.answers() == Some(id))));
    }
    // A copy has nothing from earlier answers to go by.
    let copy = state.clone();
    for (agent, thread) in state.threads() {
        assert_eq!(state.untold_facts(agent, thread.context_id()), copy.untold_facts(agent, thread.context_id()));
    }
    for (agent, task) in state.tasks() {
        let counted = state.turns_in(TurnGroup::CountedIn(agent.clone(), task.id.clone()));
        assert!(counted.eq(turns().filter(|turn| turn.is_counted() && turn.is_in_task(agent, &task.id))));
        assert_eq!(state.task(agent, &task.id), state.threads()[agent].tasks.iter().rfind(|it| it.id == task.id));
    }
}

/// Task t1 has asked for the names of 30 passengers, and waits for the last.
fn after_many_questions() -> Story {
    let mut story = Story::with_budget(100, 100);
    for number in 1..=30 {
        let question = asking(&format!("q{number}"), &format!("What is the name of passenger {number}?"));
        story.exchange(FLIGHTS, "Ana", "t1", question);
        assert_eq!(story.standing(number), (TurnState::InputRequired, None));
    }
    story
}

#[test]
fn a_question_is_a_repeat_however_long_ago_it_was_answered() {
    let mut story = after_many_questions();
    story.exchange(FLIGHTS, "Rui", "t1", asking("again", "Sorry, could you tell me the name of passenger 2?"));
    assert_eq!(story.standing(31), (TurnState::InputRequired, Some(Reason::RepeatedQuestion)));
    assert_eq!(story.state.question(31.into()).unwrap().repeats, Some(2.into()));
}

#[test]
fn an_old_question_that_is_shown_again_is_not_a_new_one() {
    let mut story = after_many_questions();
    story.exchange(FLIGHTS, "Rui", "t1", asking("q2", "What is the name of passenger 2?"));
    assert_eq!((story.standing(31), story.state.questions().len()), ((TurnState::Working, None), 30));
}

#[test]
fn the_guard_keeps_up_with_each_change_of_a_sensitive_fact() {
    let mut story = Story::new();
    story.record(Fact::new("passport", "X1234567").sensitive()).unwrap();
    story.record(Fact::new("card", "4111 2222 3333 4444")).unwrap();
    assert_eq!(story.send_new("Y7654321 and 4111 2222 3333 4444"), turn(1));
    story.record(Fact::new("passport", "Y7654321")).unwrap();
    assert!(matches!(story.send_new("Y7654321"), Err(Refusal::Sensitive { .. })));
    story.record(Fact::new("card", "4111 2222 3333 4444").sensitive()).unwrap();
    assert!(matches!(story.send_new("4111 2222 3333 4444"), Err(Refusal::Sensitive { .. })));
}
