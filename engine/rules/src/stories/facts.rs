//! Need to know.

use projections::Lookup;
use serde_json::json;

use super::*;
use crate::Fact;

#[test]
fn a_summary_holds_only_what_the_context_has_not_had() {
    let mut story = Story::new().with_summaries_as_data();
    story.record(Fact::new("dates", "March").share(FLIGHTS)).unwrap();
    story.record(Fact::new("guests", 2).share(FLIGHTS)).unwrap();
    story.record(Fact::new("budget", 200).share(HOTELS).on_request(FLIGHTS)).unwrap();
    story.exchange(FLIGHTS, "One", "t1", completed());
    story.exchange(FLIGHTS, "Two", "t2", completed());
    assert_eq!(story.record(Fact::new("dates", "April")), Ok(Ack::Version(2)));
    assert_eq!(story.plan(), []);
    story.exchange(FLIGHTS, "Three", "t3", completed());
    let expected =
        [Some(json!({"facts": {"dates": "March", "guests": 2}})), None, Some(json!({"facts": {"dates": "April"}}))];
    assert_eq!([1, 2, 3].map(|turn| story.summary(turn)), expected);
}

#[test]
fn a_fact_that_was_only_possibly_told_is_told_again() {
    let mut story = Story::new().with_summaries_as_data();
    story.exchange(FLIGHTS, "One", "t1", completed());
    story.record(Fact::new("dates", "March").share(FLIGHTS)).unwrap();
    story.send(FLIGHTS, "Two").unwrap();
    story.fail(2, FailureKind::Unknown);
    story.resolve(2, Resolution::Drop).unwrap();
    story.exchange(FLIGHTS, "Three", "t3", completed());
    assert_eq!(story.summary(3), Some(json!({"facts": {"dates": "March"}})));
}

#[test]
fn recording_an_unchanged_fact_changes_nothing() {
    let mut story = Story::new();
    story.record(Fact::new("passport", "X1234567").on_request(FLIGHTS).sensitive()).unwrap();
    assert_eq!((story.record(Fact::new("passport", "X1234567")), story.events.len()), (Ok(Ack::Version(1)), 0));
}

#[test]
fn a_rule_answers_from_a_fact_that_the_agent_may_know() {
    let mut story = Story::new();
    story.answer_rule("DEPARTING from", "home");
    story.record(Fact::new("home", "Berlin").on_request(FLIGHTS)).unwrap();
    story.exchange(FLIGHTS, "To Lisbon", "t1", asking("q1", "Which city are you departing from?"));
    assert_eq!((&story.turn(2).submission.parts, story.resting(1)), (&vec!["Berlin".into()], None));
    story.deliver(2, "t1", completed());
    assert_eq!(story.resting(1), Some(2));
}

#[test]
fn a_rule_does_not_answer_from_a_fact_that_the_agent_may_not_know() {
    let mut story = Story::new();
    story.answer_rule("passport", "passport");
    story.record(Fact::new("passport", "X1234567").on_request(HOTELS)).unwrap();
    story.exchange(FLIGHTS, "To Lisbon", "t1", asking("q1", "Your passport number?"));
    assert_eq!((story.resting(1), &story.state.refused()[0].facts), (Some(1), &vec!["passport".into()]));
}

#[test]
fn hotels_is_never_told_the_passport_number() {
    let mut story = Story::new();
    story.record(Fact::new("passport", "X1234567").on_request(FLIGHTS).sensitive()).unwrap();
    assert_eq!(refusal(story.send(HOTELS, "My passport is x 123-4567")), "sensitive");
    assert_eq!(story.events, [Event::MessageRefused { agent: HOTELS.into(), facts: vec!["passport".into()] }]);
    assert_eq!(story.send(FLIGHTS, "My passport is X1234567"), turn(1));
}

#[test]
fn the_guard_reads_the_summary_too() {
    let mut story = Story::new();
    story.record(Fact::new("passport", "X1234567").sensitive()).unwrap();
    story.record(Fact::new("guest", json!({"passport": "X1234567"})).share(HOTELS)).unwrap();
    assert_eq!(refusal(story.send(HOTELS, "A room")), "sensitive");
}

#[test]
fn a_release_taken_back_stops_a_turn_that_has_not_left() {
    let mut story = Story::new();
    story.record(Fact::new("dates", "March").share(FLIGHTS)).unwrap();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    story.fail(1, FailureKind::Unreachable);
    story.record(Fact::new("dates", "March").withheld()).unwrap();
    assert!(!story.leave(1));
    assert_eq!(story.standing(1), (TurnState::NotSent, None));
}

#[test]
fn an_artifact_goes_by_reference_where_it_has_one() {
    let mut story = Story::new();
    story.exchange(FLIGHTS, "To Lisbon", "t1", working());
    let artifacts = vec![Artifact::new("ticket", vec![Part::bytes("large"), Part::url("https://example.com/ticket")])];
    story.hear(report("t1", [Update::Snapshot { status: completed(), artifacts }]));
    let ticket = ArtifactRef::new(FLIGHTS, "t1", "ticket");
    let target = SendTarget::Thread(HOTELS.into());
    let artifacts = vec![ticket.clone()];
    story.command(StoredCommand::Send(NewMessage { artifacts, ..NewMessage::new(target, vec![]) })).unwrap();
    assert_eq!(story.turn(2).submission.parts, [Part::url("https://example.com/ticket")]);
    assert_eq!(story.turn(2).submission.disclosures, [Disclosure::Artifact(ticket)]);
}

#[test]
fn an_answerer_sees_only_released_facts_and_the_guard_binds_it() {
    let mut story = Story::new();
    story.configure(|policy| policy.advised = true);
    story.record(Fact::new("home", "Berlin").on_request(FLIGHTS)).unwrap();
    story.record(Fact::new("card", "4111 1111 1111 1111").sensitive()).unwrap();
    story.exchange(FLIGHTS, "To Lisbon", "t1", asking("q1", "How will you pay?"));
    assert_eq!((story.plan(), story.resting(1)), (vec![Work::Consult(1.into())], None));
    let facts = crate::Consultation::on(&story.state, 1.into(), false).unwrap().facts.unwrap();
    assert_eq!(Vec::from_iter(facts.into_keys()), ["home"]);
    let advice = Advice { repeats: None, answer: Some(vec!["4111111111111111".into()]) };
    story.observe(Input::Advised { question: 1.into(), advice });
    assert_eq!((story.state.turns().len(), story.resting(1)), (1, Some(1)));
}

fn needs_authorization() -> Story {
    let mut story = Story::new();
    story.answer_rule("sign in", "token");
    story.record(Fact::new("token", "abc").on_request(FLIGHTS)).unwrap();
    story.keyed(Some("book"), message(SendTarget::Thread(FLIGHTS.into()), "To Lisbon")).unwrap();
    story.deliver(1, "t1", status(TaskState::AuthRequired, Some(("q1", "Please sign in"))));
    story
}

#[test]
fn authorization_is_surfaced_and_watched_and_never_answered_by_a_rule() {
    let mut story = needs_authorization();
    assert_eq!((story.resting(1), story.plan()), (Some(1), vec![Work::Follow(FLIGHTS.into(), "t1".into())]));
    story.hear(snapshot("t1", completed()));
    assert_eq!((story.standing(1).0, story.state.turns().len()), (TurnState::Completed, 1));
}

#[test]
fn a_secret_is_not_stored_and_keys_on_either_side_of_it_still_match() {
    let mut story = needs_authorization();
    let to_thread = |text| message(SendTarget::Thread(FLIGHTS.into()), text);
    assert_eq!(story.keyed(Some("book"), to_thread("To Lisbon")), turn(1));
    assert_eq!(story.keyed(Some("code"), to_thread("hunter2")), turn(2));
    story.deliver(2, "t1", completed());
    assert_eq!(story.keyed(Some("code"), to_thread("hunter2")), turn(2));
    assert!(!format!("{:?}", story.state).contains("hunter2"));
}

fn say_that_the_secret_is_wrong(story: &mut Story) {
    assert!(story.leave(2));
    let reply = Reply::Message {
        context: None,
        message: Message::new(None, vec!["Wrong".into()]),
        usage: None,
        cut: None,
        annotation: None,
    };
    story.observe(Input::Replied { turn: 2.into(), reply });
}

#[test]
fn a_second_secret_is_not_stored_if_the_first_drew_a_direct_message_and_the_task_then_gave_up() {
    let mut story = needs_authorization();
    story.answer(1, "hunter1").unwrap();
    say_that_the_secret_is_wrong(&mut story);
    story.hear(snapshot("t1", status(TaskState::Failed, None)));
    story.command(message(SendTarget::Task(FLIGHTS.into(), "t1".into()), "hunter2")).unwrap();
    assert_eq!(story.standing(3), (TurnState::NotSent, None));
    assert!(!format!("{:?}", story.state).contains("hunter"));
}

#[test]
fn a_corrected_secret_is_sent_once_the_first_has_drawn_a_direct_message() {
    let mut story = needs_authorization();
    let code = |code: &str| NewMessage::new(SendTarget::Question(1.into()), vec![code.into()]);
    assert_eq!(story.send_with_fingerprint(code("424242")), turn(2));
    assert_eq!(refusal(story.send_with_fingerprint(code("434343"))), "already_answered");
    say_that_the_secret_is_wrong(&mut story);
    assert_eq!(story.send_with_fingerprint(code("424242")), turn(2));
    assert_eq!(story.send_with_fingerprint(code("434343")), turn(3));
}

#[test]
fn a_denial_is_not_taken_for_a_repeat_of_an_approval() {
    let mut story = needs_authorization();
    let answer = |word: &str| NewMessage::new(SendTarget::Question(1.into()), vec![word.into()]);
    assert_eq!(story.send_with_fingerprint(answer("approve")), turn(2));
    assert_eq!(refusal(story.send_with_fingerprint(answer("deny"))), "already_answered");
    assert_eq!(story.send_with_fingerprint(answer("approve")), turn(2));
}

#[test]
fn a_key_may_come_again_with_a_new_code_but_not_with_other_words() {
    for (first, second, is_repeat) in [
        ("424242", "434343", true),
        ("done", "done", true),
        ("approve", "deny", false),
        ("done", "424242", false),
        ("424242", "deny", false),
    ] {
        let mut story = needs_authorization();
        let answer = |text: &str| NewMessage::new(SendTarget::Question(1.into()), vec![text.into()]);
        assert_eq!(story.keyed_with_fingerprint(Some("answer"), answer(first)), turn(2));
        let expected = if is_repeat { turn(2) } else { Err(Refusal::KeyReused) };
        assert_eq!(story.keyed_with_fingerprint(Some("answer"), answer(second)), expected);
    }
}

#[test]
fn a_secret_that_comes_after_its_task_gave_up_is_neither_stored_nor_sent() {
    let failed = Input::Heard { agent: FLIGHTS.into(), report: snapshot("t1", status(TaskState::Failed, None)) };
    for end in [failed, Input::Gone { agent: FLIGHTS.into(), task: "t1".into() }] {
        let mut story = needs_authorization();
        story.observe(end);
        assert_eq!(story.command(message(SendTarget::Task(FLIGHTS.into(), "t1".into()), "hunter2")), turn(2));
        assert_eq!(story.standing(2), (TurnState::NotSent, None));
        assert!(!format!("{:?}", story.state).contains("hunter2"));

        assert_eq!(story.send(FLIGHTS, "Try again"), turn(3));
        assert!(story.leave(3) && !story.turn(3).submission.secret);
    }
}

#[test]
fn a_new_actor_or_reason_for_an_unchanged_fact_is_kept_and_tells_nobody_again() {
    let mut story = Story::new().with_summaries_as_data();
    let state = |story: &mut Story, actor: &str, reason: Option<&str>| {
        let command = StoredCommand::Record(Fact::new("payout", 9000).share(FLIGHTS).into());
        let issued = IssuedCommand { reason: reason.map(Into::into), ..IssuedCommand::new(actor, command) };
        assert_eq!(story.feed(Input::Command(issued)), Ok(Ack::Version(1)));
    };
    state(&mut story, "first", Some("checked"));
    story.exchange(FLIGHTS, "One", "t1", completed());
    for (actor, reason) in [("second", None), ("first", Some("checked")), ("first", None), ("first", Some("again"))] {
        state(&mut story, actor, reason);
    }
    story.exchange(FLIGHTS, "Two", "t2", completed());
    let statements = story.state.recorded_facts()["payout"].statements();
    let kept: Vec<_> = statements.iter().map(|it| (it.by.as_str(), it.reason.as_deref())).collect();
    assert_eq!(kept, [("first", Some("checked")), ("second", None), ("first", Some("again"))]);
    assert_eq!(story.summary(2), None);
}

#[test]
fn a_note_is_always_appended_unless_its_key_was_used() {
    let mut story = Story::new();
    let note = || StoredCommand::Note(projections::Note::new("customer", "The pipe burst"));
    assert_eq!(story.keyed(Some("first"), note()), Ok(Ack::Note(1)));
    assert_eq!(story.command(note()), Ok(Ack::Note(2)));
    assert_eq!(story.plan(), []);
    story.command(StoredCommand::End(projections::Status::Done)).unwrap();
    assert_eq!(story.command(note()), Ok(Ack::Note(3)));
    assert_eq!((story.keyed(Some("first"), note()), story.state.notes().len()), (Ok(Ack::Note(1)), 3));
}
