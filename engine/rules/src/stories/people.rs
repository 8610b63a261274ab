//! The sensitive values of a person's other conversations.

use crate::Fact;
use projections::finder::Guarded;

use super::*;
use crate::Screening;

const PASSPORT: &str = "X1234567";

fn having(fact: Fact) -> Story {
    let mut story = Story::new();
    story.record(fact.sensitive()).unwrap();
    story
}

impl Story {
    /// Feeds an input beside another conversation of the same person, and checks that its record replays alone.
    fn beside(&mut self, other: &Story, input: Input) -> (CommandResult, String) {
        let elsewhere = [Guarded::of(&other.state)].into_iter().collect();
        let screening = Screening { input, secret: None, elsewhere };
        let (recorded, decision) = screening.decide(&mut self.state.clone(), self.now).unwrap();
        let stored = serde_json::json!([recorded, decision.events]).to_string();
        assert_eq!(self.feed(recorded), decision.result);
        assert_eq!(self.events, decision.events);
        (decision.result, stored)
    }

    fn send_beside(&mut self, other: &Story, text: &str) -> (CommandResult, String) {
        let command = message(SendTarget::NewTask(FLIGHTS.into()), text);
        self.beside(other, Input::Command(IssuedCommand::new("test", command)))
    }
}

#[test]
fn a_message_with_another_conversations_value_is_refused_and_recorded_without_it() {
    let (result, stored) = Story::new().send_beside(&having(Fact::new("passport", PASSPORT)), PASSPORT);
    assert_eq!(refusal(result), "sensitive");
    assert!(stored.contains("passport") && !stored.contains(PASSPORT), "{stored}");
}

#[test]
fn a_release_counts_wherever_the_value_was_recorded_as_sensitive() {
    let released = || having(Fact::new("document", "x-123 4567").on_request(FLIGHTS));
    let withheld = having(Fact::new("traveller", serde_json::json!({"passport": PASSPORT, "name": "Ana Silva"})));
    assert_eq!(Story::new().send_beside(&released(), PASSPORT).0, turn(1));
    assert_eq!(released().send_beside(&withheld, PASSPORT).0, turn(1));
    assert_eq!(refusal(released().send_beside(&withheld, "Ana Silva").0), "sensitive");
}

#[test]
fn a_summary_or_an_automatic_answer_does_not_carry_it_either() {
    let other = having(Fact::new("passport", PASSPORT));
    let mut story = Story::new();
    story.record(Fact::new("notes", format!("Holds {PASSPORT}")).share(FLIGHTS)).unwrap();
    assert_eq!(refusal(story.send_beside(&other, "Hello").0), "sensitive");

    let mut story = Story::new();
    story.answer_rule("document", "document");
    story.record(Fact::new("document", PASSPORT).on_request(FLIGHTS)).unwrap();
    story.exchange(FLIGHTS, "To Lisbon", "t1", asking("q1", "Your document?"));
    story.beside(&other, Input::Ready { turn: 2.into(), route: None }).0.unwrap();
    assert_eq!((story.standing(2), story.turn(2).attempts.len()), ((TurnState::NotSent, None), 0));
    assert_eq!(story.state.waiting_questions().count(), 1);
}
