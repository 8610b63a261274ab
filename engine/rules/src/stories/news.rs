//! What agents report of their tasks, however late, stale or out of order.

use projections::Lookup;

use super::*;

fn chunk(text: &str, append: bool) -> Update {
    Update::Chunk { artifact: Artifact::new("a", vec![text.into()]), append, annotation: None }
}

fn holding(status: TaskStatus, texts: &[&str]) -> Update {
    Update::Snapshot { status, artifacts: vec![Artifact::new("a", texts.iter().copied().map(Part::from).collect())] }
}

fn running() -> Story {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", at(working(), 10));
    story
}

#[test]
fn the_old_question_or_none_after_an_answer_is_not_a_new_question() {
    let old = asking("q1", "Which city are you departing from?");
    let mut story = Story::asked();
    story.exchange(FLIGHTS, "Berlin", "t1", old.clone());
    for stale in [status(TaskState::InputRequired, None), working(), old] {
        story.hear(snapshot("t1", stale));
        assert_eq!(story.standing(2), (TurnState::Working, None));
    }
    story.hear(snapshot("t1", asking("q2", "Which day?")));
    assert_eq!((story.standing(2), story.state.questions().len()), ((TurnState::InputRequired, None), 2));
}

#[test]
fn a_later_event_that_waits_with_no_words_ends_the_turn_though_the_task_never_worked() {
    let waiting = |millis| at(status(TaskState::InputRequired, None), millis);
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", waiting(10));
    story.exchange(FLIGHTS, "Berlin", "t1", waiting(10));
    story.hear(report("t1", [Update::Status(waiting(10))]));
    assert!(!story.turn(2).is_settled());
    story.hear(report("t1", [Update::Status(waiting(20))]));
    assert_eq!(story.turn(2).state(), TurnState::InputRequired);
}

#[test]
fn a_poll_that_shows_nothing_new_decides_nothing() {
    let mut story = running();
    let progress = || holding(status(TaskState::Working, Some(("m", "Searching"))), &["Lis"]);
    story.hear(report("t1", [progress()]));
    assert_eq!(story.events.len(), 2);
    story.hear(report("t1", [progress()]));
    assert_eq!(story.events, []);
}

#[test]
fn an_ended_task_stays_ended_and_the_anomaly_is_noted_once() {
    let mut story = running();
    story.hear(report("t1", [holding(completed(), &["Booked"]), Update::Status(working())]));
    story.hear(snapshot("t1", working()));
    assert_eq!((story.task("t1").state, story.anomalies()), (TaskState::Completed, vec![AnomalyKind::StaleStatus]));
}

#[test]
fn an_older_snapshot_is_ignored_but_an_end_is_believed() {
    let mut story = running();
    story.hear(report("t1", [chunk("new", false)]));
    story.hear(report("t1", [holding(at(working(), 9), &["old"])]));
    assert_eq!(story.task("t1").artifacts[0].text(), "new");
    story.hear(snapshot("t1", at(completed(), 5)));
    assert_eq!((story.standing(1).0, story.turn(1).received.artifacts[0].text()), (TurnState::Completed, "new".into()));
    assert_eq!(story.anomalies(), [AnomalyKind::StaleStatus, AnomalyKind::MissingArtifact]);
}

#[test]
fn a_snapshot_after_a_cut_stream_repeats_no_text() {
    for stored in [&["Lis", "bon", ", 18:40"][..], &["Lisbon, 18:40"]] {
        let mut story = running();
        story.hear(report("t1", [chunk("Lis", false), chunk("bon", true)]));
        story.hear(report("t1", [holding(completed(), stored)]));
        assert!(matches!(&story.events[0], Event::ArtifactExtended { parts, .. } if *parts == [", 18:40".into()]));
    }
}

#[test]
fn chunks_append_or_replace_and_a_batch_is_one_event() {
    let mut story = running();
    story.hear(report("t1", [chunk("a", true)]));
    assert_eq!(story.anomalies(), [AnomalyKind::UnopenedArtifact]);
    story.hear(report("t1", [chunk("b", true), chunk("b", true), chunk("c", true)]));
    assert_eq!((story.task("t1").artifacts[0].text(), story.events.len()), ("abbc".into(), 1));
    story.hear(report("t1", [chunk("z", false)]));
    assert_eq!(story.task("t1").artifacts[0].text(), "z");
}

#[test]
fn an_unknown_state_is_followed_and_never_taken_for_success() {
    let mut story = running();
    story.hear(snapshot("t1", status(TaskState::Unknown, None)));
    assert_eq!((story.standing(1).0, story.anomalies()), (TurnState::Working, vec![AnomalyKind::UnknownState]));
}

#[test]
fn each_turn_is_charged_its_share_of_a_running_total() {
    let total = |tokens| Some(Usage::new(Some(tokens), None));
    let mut story = running();
    story.hear(TaskReport { usage: total(10), ..snapshot("t1", asking("q1", "From where?")) });
    story.exchange(FLIGHTS, "Berlin", "t1", working());
    story.hear(TaskReport { usage: total(25), ..snapshot("t1", completed()) });
    assert_eq!([story.turn(1).received.usage, story.turn(2).received.usage], [total(10), total(15)]);
}

#[test]
fn an_agent_that_stays_silent_goes_to_a_person_until_it_is_heard_again() {
    let mut story = running();
    let unheard = || Input::Unheard { agent: FLIGHTS.into(), task: "t1".into(), detail: "refused".into() };
    story.observe(unheard());
    story.wait(29);
    story.observe(unheard());
    assert_eq!(story.events, []);
    story.wait(1);
    story.observe(unheard());
    assert_eq!(story.standing(1), (TurnState::Working, Some(Reason::Unreachable)));
    story.hear(snapshot("t1", working()));
    assert_eq!(story.standing(1), (TurnState::Working, None));
}

#[test]
fn work_from_the_same_instant_as_a_question_does_not_have_it_asked_again() {
    let mut story = running();
    let question = at(asking("q1", "Which day?"), 20);
    for status in [question.clone(), at(working(), 20), question] {
        story.hear(snapshot("t1", status));
        assert_eq!((story.standing(1), story.state.questions().len()), ((TurnState::InputRequired, None), 1));
    }
}

#[test]
fn work_from_the_same_instant_as_a_question_does_not_show_that_a_lost_answer_ran() {
    let mut story = running();
    story.hear(snapshot("t1", at(asking("q1", "Which day?"), 20)));
    story.answer(1, "Monday").unwrap();
    story.fail(2, FailureKind::Unknown);
    story.find(2, Finding::Absent(Some(snapshot("t1", at(working(), 20)))));
    assert_eq!(story.standing(2).0, TurnState::InDoubt);
    story.find(2, Finding::Absent(Some(snapshot("t1", at(working(), 21)))));
    assert_eq!(story.standing(2).0, TurnState::Working);
}

/// Turn 2 has answered task t1, and drawn a direct message.
fn unconfirmed_answer() -> Story {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    assert!(story.leave(2));
    let reply = Reply::Message {
        context: None,
        message: Message::new(None, vec!["Noted".into()]),
        usage: None,
        cut: None,
        annotation: None,
    };
    story.observe(Input::Replied { turn: 2.into(), reply });
    assert_eq!(story.plan(), [Work::Follow(FLIGHTS.into(), "t1".into())]);
    assert!(story.state.is_busy());
    story
}

#[test]
fn an_answer_that_drew_a_direct_message_gets_the_outcome_of_its_task() {
    for (status, state) in [
        (completed(), TurnState::Completed),
        (asking("q2", "Window or aisle?"), TurnState::InputRequired),
        (working(), TurnState::Working),
    ] {
        let mut story = unconfirmed_answer();
        story.hear(snapshot("t1", status));
        assert_eq!((story.turn(1).state(), story.turn(2).state()), (TurnState::InputRequired, state));
        assert_eq!(story.turn(2).received.reply, [Part::text("Noted")]);
        assert_eq!(story.answer(1, "Berlin"), turn(2));
        assert_eq!(refusal(story.answer(1, "Porto")), "already_answered");
        assert_eq!(story.command(StoredCommand::End(Status::Done)).is_ok(), state == TurnState::Completed);
    }
}

#[test]
fn a_task_that_still_asks_after_a_direct_message_can_be_answered_again() {
    let mut story = unconfirmed_answer();
    story.hear(snapshot("t1", asking("q1", "Which city are you departing from?")));
    assert_eq!((&story.events[..], story.resting(2)), (&[][..], Some(2)));

    story.exchange(FLIGHTS, "Berlin, Germany", "t1", completed());
    assert_eq!((story.turn(2).state(), story.turn(3).state()), (TurnState::Replied, TurnState::Completed));
    assert_eq!(story.plan(), []);
}

#[test]
fn a_cancel_is_not_the_outcome_of_an_answer_that_drew_a_direct_message() {
    let mut story = unconfirmed_answer();
    story.command(StoredCommand::End(Status::Abandoned)).unwrap();
    story.hear(snapshot("t1", status(TaskState::Canceled, None)));
    assert_eq!((story.turn(2).state(), story.task("t1").state), (TurnState::Replied, TaskState::Canceled));
}

#[test]
fn an_answer_that_drew_a_direct_message_does_not_take_the_outcome_of_a_later_one_that_may_have_run() {
    let mut story = unconfirmed_answer();
    story.send(FLIGHTS, "Berlin, Germany").unwrap();
    story.fail(3, FailureKind::Unknown);
    story.resolve(3, Resolution::Drop).unwrap();
    story.hear(snapshot("t1", completed()));
    assert_eq!(story.turn(2).state(), TurnState::Replied);
}
