//! An agent says no, is busy, or is away.

use projections::Lookup;

use super::*;

fn showing(receipt: HistoryMatch, status: TaskStatus) -> TaskReport {
    TaskReport { history: Some(TaskHistory { receipt, length: 1, said: Vec::new() }), ..snapshot("t1", status) }
}

/// Turn 2 answered question 1, and got an error.
fn refused_answer(kind: FailureKind) -> Story {
    let mut story = Story::asked();
    story.answer(1, "Berlin").unwrap();
    story.fail(2, kind);
    story
}

impl Story {
    /// The agent's card or a harmless call failed, so no attempt started.
    fn find_away(&mut self, turn: u32) {
        self.observe(Input::Failed { turn: turn.into(), failure: Failure::new(FailureKind::Unreachable, "away") });
    }
}

#[test]
fn a_refusal_waits_for_one_query() {
    for (finding, state) in [
        (Finding::Found(snapshot("t1", completed())), TurnState::Completed),
        (Finding::Absent(None), TurnState::Rejected),
        (Finding::Unsupported, TurnState::Rejected),
    ] {
        let mut story = Story::new();
        story.configure(|policy| policy.on_doubt = OnDoubt::Resend);
        story.send(FLIGHTS, "Pay").unwrap();
        story.fail(1, FailureKind::Refused);
        assert_eq!(story.plan(), [Work::Search(1.into())]);
        story.find(1, finding);
        assert_eq!((story.standing(1), story.plan()), ((state, None), vec![]));
    }
}

#[test]
fn a_refused_turn_that_a_person_resends_before_its_query_is_never_called_unsent() {
    let [mut abandoned, mut dropped] = [(); 2].map(|()| {
        let mut story = Story::new();
        story.send(FLIGHTS, "Pay").unwrap();
        story.fail(1, FailureKind::Refused);
        story.resolve(1, Resolution::Resend).unwrap();
        story
    });
    abandoned.command(StoredCommand::End(Status::Abandoned)).unwrap();
    assert_eq!(abandoned.standing(1), (TurnState::InDoubt, Some(Reason::InDoubt)));
    dropped.resolve(1, Resolution::Drop).unwrap();
    assert_eq!(dropped.turn(1).phase, Phase::Settled(Ending::Dropped));
}

#[test]
fn a_busy_agent_is_queried_and_then_tried_again() {
    let mut story = refused_answer(FailureKind::Busy);
    story.find(
        2,
        Finding::Absent(Some(showing(HistoryMatch::Missing, asking("q1", "Which city are you departing from?")))),
    );
    assert_eq!(story.plan(), [Work::Dispatch(2.into())]);

    story.fail(2, FailureKind::Busy);
    story.find(2, Finding::Found(snapshot("t1", completed())));
    assert_eq!(story.standing(2), (TurnState::Completed, None));
}

#[test]
fn a_busy_agent_is_not_tried_again_until_a_query_shows_no_trace() {
    let mut story = Story::new();
    story.send(FLIGHTS, "Pay").unwrap();
    story.fail(1, FailureKind::Busy);
    story.find(1, Finding::Inconclusive("500".into()));
    assert_eq!(story.plan(), [Work::Search(1.into())]);
    story.wait(30);
    story.find(1, Finding::Inconclusive("500".into()));
    assert_eq!(story.standing(1), (TurnState::InDoubt, Some(Reason::InDoubt)));

    story.find(1, Finding::NotRecent);
    assert_eq!(story.standing(1), (TurnState::Queued, None));
}

#[test]
fn a_refused_answer_starts_a_new_task_only_if_its_own_had_provably_ended() {
    let failed = || status(TaskState::Failed, Some(("m", "It went wrong")));
    let ended = "Task t1 is in a terminal state";
    for (error, report, state, turns) in [
        (ended, showing(HistoryMatch::Missing, completed()), TurnState::Rejected, 3),
        ("No", showing(HistoryMatch::Missing, at(completed(), 1000)), TurnState::Rejected, 3),
        ("No", showing(HistoryMatch::Missing, at(failed(), 1000)), TurnState::Rejected, 2),
        ("No", showing(HistoryMatch::Missing, at(completed(), 999_000)), TurnState::Rejected, 2),
        ("No", showing(HistoryMatch::Missing, completed()), TurnState::Rejected, 2),
        (ended, snapshot("t1", failed()), TurnState::Rejected, 2),
        ("No", snapshot("t1", completed()), TurnState::Completed, 2),
    ] {
        let mut story = Story::asked();
        story.answer(1, "Berlin").unwrap();
        story.fail_with(2, Failure::new(FailureKind::Refused, error));
        story.find(2, Finding::Absent(Some(report.clone())));
        assert_eq!((story.turn(2).state(), story.state.turns().len()), (state, turns), "{error}: {report:?}");
        assert_eq!(story.turn(2).delivery(), Some(Delivery::Possible));
    }
}

#[test]
fn a_refused_answer_that_the_agent_filed_is_watched_in_case_it_runs() {
    for (end, state) in [(TaskState::Completed, TurnState::Completed), (TaskState::Failed, TurnState::Rejected)] {
        let mut story = refused_answer(FailureKind::Refused);
        story.find(2, Finding::Found(showing(HistoryMatch::Shown, status(TaskState::InputRequired, None))));
        assert_eq!(story.plan(), [Work::Follow(FLIGHTS.into(), "t1".into())]);
        story.hear(showing(HistoryMatch::Shown, status(end, None)));
        assert_eq!((story.standing(2), story.plan()), ((state, None), vec![]));
    }
}

#[test]
fn an_answer_in_the_history_of_a_task_that_still_waits_was_refused() {
    let mut story = refused_answer(FailureKind::Refused);
    story.find(2, Finding::Found(showing(HistoryMatch::Shown, status(TaskState::InputRequired, None))));
    assert_eq!((story.standing(2), story.turn(2).error.as_deref()), ((TurnState::Rejected, None), Some("it broke")));
    assert_eq!(story.answer(1, "Berlin"), turn(3));
}

#[test]
fn an_outage_is_recorded_once_and_escalated_after_two_minutes_and_the_turn_still_goes() {
    let mut story = Story::new();
    story.send(FLIGHTS, "Pay").unwrap();
    story.find_away(1);
    for _ in 0..11 {
        story.wait(10);
        story.find_away(1);
        assert_eq!(story.events, []);
    }
    story.wait(10);
    story.find_away(1);
    assert_eq!(story.standing(1), (TurnState::Queued, Some(Reason::Unreachable)));
    assert_eq!(
        (story.resting(1), story.plan(), story.state.is_busy()),
        (Some(1), vec![Work::Dispatch(1.into())], true)
    );

    story.deliver(1, "t1", completed());
    assert_eq!(story.standing(1), (TurnState::Completed, None));
}

#[test]
fn an_unsent_answer_can_be_resent_only_while_its_question_is_open() {
    let mut story = Story::asked();
    story.configure(|policy| policy.attempts = Some(1));
    story.answer(1, "Berlin").unwrap();
    story.find_away(2);
    assert_eq!(story.resolve(2, Resolution::Resend), turn(2));
    assert_eq!(refusal(story.answer(1, "Paris")), "already_answered");
    story.find_away(2);

    story.exchange(FLIGHTS, "Paris", "t1", completed());
    assert_eq!(refusal(story.resolve(2, Resolution::Resend)), "already_answered");
}

#[test]
fn a_task_whose_history_holds_only_other_messages_is_not_adopted() {
    let mut story = Story::new();
    story.send(FLIGHTS, "Pay").unwrap();
    story.fail(1, FailureKind::Unknown);
    assert_eq!(
        refusal(story.resolve(1, Resolution::Adopt(showing(HistoryMatch::Others, completed()).into()))),
        "foreign_task"
    );
    assert_eq!(story.resolve(1, Resolution::Adopt(showing(HistoryMatch::Shown, completed()).into())), turn(1));
}
