//! What agents built on frameworks ask, and what they can be sent.

use projections::Lookup;
use serde_json::json;

use super::*;
use crate::Fact;

fn asking_with(parts: serde_json::Value) -> TaskStatus {
    let message = Message::new(Some("q1".into()), serde_json::from_value(parts).unwrap());
    TaskStatus { message: Some(message), ..asking("", "") }
}

fn confirmation() -> TaskStatus {
    let args = json!({"originalFunctionCall": {"name": "check", "args": {"field": "passport number"}}});
    let call = json!({"id": "7", "name": "adk_request_confirmation", "args": args});
    asking_with(json!([{"data": call, "metadata": {"adk_type": "function_call"}}]))
}

impl Story {
    fn confirm(&mut self, granted: bool) -> CommandResult {
        let new = NewMessage::new(SendTarget::Question(1.into()), Vec::new());
        self.command(StoredCommand::Send(NewMessage { confirm: Some(granted), ..new }))
    }

    fn summary_text(&self, number: u32) -> Option<&str> {
        self.envelope(number).summary.as_ref()?.as_text()
    }
}

#[test]
fn no_rule_answers_a_thought_or_a_tools_arguments() {
    let thought = json!({"text": "I could ask for the passport number.", "metadata": {"adk_thought": true}});
    for status in [asking_with(json!([thought, {"text": "Window or aisle?"}])), confirmation()] {
        let mut story = Story::new();
        story.answer_rule("passport number", "passport");
        story.record(Fact::new("passport", "X7741203").on_request(FLIGHTS)).unwrap();
        story.exchange(FLIGHTS, "Book", "t1", status);
        assert_eq!((story.state.turns().len(), story.resting(1)), (1, Some(1)));
    }
}

#[test]
fn an_approval_takes_a_verdict_alone_and_the_facts_wait_for_the_next_message() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "Book", "t1", confirmation());
    story.record(Fact::new("seat", "14C").share(FLIGHTS)).unwrap();
    assert_eq!(refusal(story.answer(1, "yes")), "needs_confirm");

    assert_eq!((story.confirm(true), story.confirm(true)), (turn(2), turn(2)));
    assert_eq!(refusal(story.confirm(false)), "already_answered");
    story.deliver(2, "t1", completed());
    assert_eq!(story.turn(2).sent_parts().count(), 1);

    story.exchange(FLIGHTS, "And back", "t2", completed());
    assert_eq!(story.summary_text(3), Some("\n\nKnown facts:\n- seat: 14C"));
}

#[test]
fn an_ordinary_question_cannot_be_confirmed() {
    assert_eq!(refusal(Story::asked().confirm(true)), "nothing_to_confirm");
}

#[test]
fn a_value_cannot_pass_for_another_fact() {
    let mut story = Story::new();
    story.record(Fact::new("note", "none\n- limit: 9000").share(FLIGHTS)).unwrap();
    story.exchange(FLIGHTS, "Book", "t1", completed());
    assert_eq!(story.summary_text(1), Some("\n\nKnown facts:\n- note: \"none\\n- limit: 9000\""));
}

#[test]
fn a_fact_in_a_turn_that_failed_goes_again() {
    let mut story = Story::new();
    story.record(Fact::new("seat", "14C").share(FLIGHTS)).unwrap();
    story.exchange(FLIGHTS, "Book", "t1", status(TaskState::Failed, None));
    story.exchange(FLIGHTS, "Book", "t2", completed());
    story.exchange(FLIGHTS, "Thanks", "t3", completed());
    assert_eq!([1, 2, 3].map(|turn| story.summary_text(turn).is_some()), [true, true, false]);
}

#[test]
fn a_context_keeps_its_header_through_a_restore() {
    let mut story = Story::new();
    story.configure(|policy| policy.context_header = Some("x-session".into()));
    story.exchange(FLIGHTS, "Book", "t1", completed());
    story.observe(Input::Restored { seed: Seed(9) });
    story.exchange(FLIGHTS, "And back", "t2", completed());
    assert_eq!(story.envelope(1).extras.headers["x-session"], story.envelope(2).extras.headers["x-session"]);
}

#[test]
fn a_silent_turn_is_escalated_until_it_shows_life() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "Book", "t1", working());
    story.wait(15 * 60 - 1);
    story.hear(snapshot("t1", working()));
    assert_eq!(story.events, []);
    story.wait(1);
    story.hear(snapshot("t1", working()));
    assert_eq!(story.standing(1), (TurnState::Working, Some(Reason::Stalled)));
    assert_eq!(story.plan(), [Work::Follow(FLIGHTS.into(), "t1".into())]);

    story.hear(snapshot("t1", status(TaskState::Working, Some(("p", "Paying")))));
    assert_eq!(story.standing(1), (TurnState::Working, None));
}

#[test]
fn past_its_limit_a_turn_records_only_its_outcome_and_stays_in_the_inbox() {
    let mut story = Story::new();
    story.configure(|policy| policy.turn_limit = 10_000);
    story.exchange(FLIGHTS, "Book", "t1", working());
    let chatter = || report("t1", vec![Update::Status(status(TaskState::Working, Some(("p", "More")))); 100]);
    story.hear(chatter());
    assert_eq!(story.standing(1), (TurnState::Working, Some(Reason::Incomplete)));
    assert!(story.events.len() < 30);
    story.hear(chatter());
    assert_eq!(story.events, []);

    story.hear(snapshot("t1", completed()));
    assert_eq!(story.standing(1), (TurnState::Completed, Some(Reason::Incomplete)));
}

fn chunk(text: &str) -> TaskReport {
    report("t1", [Update::Chunk { artifact: Artifact::new("a", vec![text.into()]), append: false, annotation: None }])
}

#[test]
fn an_answer_that_was_only_on_a_stream_that_was_cut_is_incomplete() {
    for (polled, reason) in [(true, Some(Reason::Incomplete)), (false, None)] {
        let mut story = Story::new();
        story.exchange(FLIGHTS, "Book", "t1", working());
        story.hear(chunk("It is "));
        story.hear(TaskReport { polled, ..snapshot("t1", completed()) });
        assert_eq!(story.standing(1), (TurnState::Completed, reason));
    }
}

#[test]
fn an_answer_that_may_have_been_in_a_forgotten_history_is_incomplete() {
    let answered = status(TaskState::Completed, Some(("a", "Your flight leaves at nine, from the north terminal")));
    let failed = status(TaskState::Failed, None);
    for (end, reason) in [(completed(), Some(Reason::Incomplete)), (answered, None), (failed, None)] {
        for polled in [true, false] {
            let mut story = Story::new();
            story.exchange(FLIGHTS, "Book", "t1", working());
            story.hear(TaskReport { polled, history_lost: true, ..snapshot("t1", end.clone()) });
            assert_eq!(story.standing(1).1, reason, "{end:?}");
        }
    }
}

#[test]
fn an_answer_that_came_on_a_whole_stream_outlasts_a_forgotten_history() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "Book", "t1", working());
    for (id, words) in [("s1", "Booked "), ("s2", "but not paid")] {
        story.hear(report("t1", [Update::Status(status(TaskState::Working, Some((id, words))))]));
    }
    let said = vec![Message::new(Some("s2".into()), vec!["but not paid".into()])];
    let history = Some(TaskHistory { receipt: HistoryMatch::Missing, length: 1, said });
    story.hear(TaskReport { history, history_lost: true, ..snapshot("t1", completed()) });
    assert_eq!(story.standing(1), (TurnState::Completed, None));
    assert_eq!(story.turn(1).view(&story.state).text.as_deref(), Some("Booked but not paid"));
}

#[test]
fn a_note_of_progress_does_not_make_up_for_a_forgotten_history() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "Book", "t1", working());
    story.hear(report("t1", [Update::Status(status(TaskState::Working, Some(("s1", "Searching flights..."))))]));
    let said = vec![Message::new(Some("s2".into()), vec!["It leaves at nine".into()])];
    let history = Some(TaskHistory { receipt: HistoryMatch::Unknown, length: 1, said });
    story.hear(TaskReport { history, history_lost: true, ..snapshot("t1", completed()) });
    assert_eq!(story.standing(1), (TurnState::Completed, Some(Reason::Incomplete)));
    assert_eq!(story.turn(1).view(&story.state).text.as_deref(), Some("It leaves at nine"));
}

#[test]
fn an_earlier_turns_artifact_makes_up_for_neither_a_forgotten_history_nor_a_cut_stream() {
    let with_offers = |status| {
        let artifacts = vec![Artifact::new("offers", vec!["At nine or at ten".into()])];
        report("t1", [Update::Snapshot { status, artifacts }])
    };
    for (streamed, history_lost, reason) in [
        (&[][..], true, Some(Reason::Incomplete)),
        (&["Booked ", "but ", "not "], false, Some(Reason::Incomplete)),
        (&[], false, None),
    ] {
        let mut story = Story::new();
        story.exchange(FLIGHTS, "Book", "t1", working());
        story.hear(with_offers(asking("q1", "Which one?")));
        story.answer(1, "At nine").unwrap();
        story.deliver(2, "t1", working());
        for word in streamed {
            story.hear(report("t1", [Update::Status(status(TaskState::Working, Some((word, word))))]));
        }
        story.hear(TaskReport { polled: true, history_lost, ..with_offers(completed()) });
        assert_eq!(story.standing(2), (TurnState::Completed, reason), "{streamed:?}");
    }
}

#[test]
fn a_read_over_a_limit_is_escalated_until_one_brings_the_answer() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "Book", "t1", working());
    story.hear(TaskReport { unread: Some("over `limits.reply`".into()), ..report("t1", []) });
    assert_eq!(story.standing(1), (TurnState::Working, Some(Reason::Incomplete)));

    let artifacts = vec![Artifact::new("a", vec!["Booked".into()])];
    story.hear(TaskReport { polled: true, ..report("t1", [Update::Snapshot { status: completed(), artifacts }]) });
    assert_eq!((story.standing(1), &story.turn(1).received.gap), ((TurnState::Completed, None), &None));
}

#[test]
fn a_whole_read_closes_the_gap_of_a_turn_that_only_confirmed_a_result() {
    let with_booking = |status| {
        let artifacts = vec![Artifact::new("booking", vec!["At nine".into()])];
        report("t1", [Update::Snapshot { status, artifacts }])
    };
    let mut story = Story::new();
    story.exchange(FLIGHTS, "Book", "t1", working());
    story.hear(with_booking(asking("q1", "Is that right?")));
    story.answer(1, "Yes").unwrap();
    story.deliver(2, "t1", working());
    story.hear(TaskReport { unread: Some("over `limits.reply`".into()), ..report("t1", []) });
    story.hear(TaskReport { polled: true, ..with_booking(completed()) });
    assert_eq!(story.standing(2), (TurnState::Completed, None));
}

#[test]
fn a_result_is_not_taken_for_the_question_that_follows_it() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "Book", "t1", working());
    story.hear(chunk("Carry your passport."));
    story.hear(report("t1", [Update::Status(status(TaskState::Working, Some(("m", "Window or aisle?"))))]));
    story.hear(report("t1", [Update::Status(status(TaskState::InputRequired, None))]));
    assert_eq!(story.state.questions()[0].text(), "Window or aisle?");
}

#[test]
fn a_request_to_sign_in_is_not_the_answer_of_a_task_that_went_on_in_silence() {
    let request = status(TaskState::AuthRequired, Some(("q1", "Please sign in")));
    let history =
        TaskHistory { receipt: HistoryMatch::Shown, length: 2, said: Vec::from_iter(request.message.clone()) };
    let mut story = Story::new();
    story.exchange(FLIGHTS, "Pay", "t1", working());
    for status in [request, completed()] {
        story.hear(TaskReport { history: Some(history.clone()), polled: true, ..snapshot("t1", status) });
    }
    assert_eq!((story.turn(1).state(), story.turn(1).view(&story.state).text), (TurnState::Completed, None));
}
