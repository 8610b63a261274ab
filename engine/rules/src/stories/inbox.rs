//! People act on what the inbox showed them.

use projections::view::Waiting;

use super::*;

const EXTEND: StoredCommand = StoredCommand::Extend { turns: 2, time: Duration::ZERO };

fn resolve(turn: u32, resolution: Resolution) -> StoredCommand {
    StoredCommand::Resolve { turn: turn.into(), resolution }
}

impl Story {
    /// Turn 1 has used up the budget, which holds turn 2.
    fn over_budget() -> Self {
        let mut story = Self::with_budget(1, 20);
        story.exchange(FLIGHTS, "To Lisbon", "t1", completed());
        story.send(HOTELS, "A room").unwrap();
        story
    }

    fn item(&self, turn: u32) -> ItemId {
        Waiting::on(&self.state, turn.into()).expect("it should wait").id
    }

    fn having_seen(&mut self, seen: &[ItemId], command: StoredCommand) -> CommandResult {
        self.feed(Input::Command(IssuedCommand { seen: seen.to_vec(), ..IssuedCommand::new("ana", command) }))
    }
}

#[test]
fn of_two_commands_on_one_item_only_the_first_is_obeyed() {
    let drop = || resolve(2, Resolution::Drop);
    for (first, second) in [(EXTEND, EXTEND), (EXTEND, drop()), (drop(), EXTEND), (drop(), drop())] {
        let mut story = Story::over_budget();
        let seen = [story.item(2)];
        story.having_seen(&seen, first).unwrap();
        assert_eq!(refusal(story.having_seen(&seen, second)), "overtaken");
        assert_eq!(story.events, []);
    }
}

#[test]
fn a_doubt_that_follows_a_resend_is_another_item_even_in_the_same_millisecond() {
    let mut story = Story::new();
    story.send(FLIGHTS, "Pay").unwrap();
    let lose = |story: &mut Story| {
        story.fail(1, FailureKind::Unknown);
        story.find(1, Finding::Unsupported);
        [story.item(1)]
    };
    let first = lose(&mut story);
    story.having_seen(&first, resolve(1, Resolution::Resend)).unwrap();
    let second = lose(&mut story);
    assert_eq!(refusal(story.having_seen(&first, resolve(1, Resolution::Resend))), "overtaken");
    assert_eq!(story.having_seen(&second, resolve(1, Resolution::Resend)), turn(1));
}

#[test]
fn turns_that_are_added_for_one_held_turn_let_no_other_go() {
    let mut story = Story::over_budget();
    story.send_new("To Porto").unwrap();
    let second = story.item(2);
    assert_eq!(story.having_seen(&[story.item(3)], EXTEND), Ok(Ack::Held(vec![3.into()])));
    story.command(StoredCommand::Extend { turns: 0, time: secs(60) }).unwrap();
    assert!(!story.leave(2) && story.leave(3));
    assert_eq!(story.having_seen(&[second], EXTEND), Ok(Ack::Held(vec![2.into()])));
    assert!(story.leave(2));
}

#[test]
fn a_turn_that_was_let_go_from_the_inbox_comes_back_if_it_fails() {
    let mut story = Story::over_budget();
    story.having_seen(&[story.item(2)], EXTEND).unwrap();
    for _ in 0..2 {
        story.fail(2, FailureKind::Unsendable);
        assert_eq!(story.standing(2), (TurnState::NotSent, Some(Reason::Failed)));
        story.having_seen(&[story.item(2)], resolve(2, Resolution::Resend)).unwrap();
        assert_eq!(story.standing(2), (TurnState::Queued, None));
    }
    story.resolve(2, Resolution::Drop).unwrap();
    assert_eq!(story.standing(2), (TurnState::NotSent, None));

    let mut awaited = Story::over_budget();
    awaited.command(EXTEND).unwrap();
    awaited.fail(2, FailureKind::Unsendable);
    assert_eq!(awaited.standing(2), (TurnState::NotSent, None));
}

#[test]
fn a_failed_answer_brings_back_its_question_as_another_item_and_nothing_else() {
    let mut story = Story::asked();
    let seen = [story.item(1)];
    let answer = || message(SendTarget::Question(1.into()), "Berlin");
    story.having_seen(&seen, answer()).unwrap();
    story.fail(2, FailureKind::Unsendable);
    assert_eq!(Waiting::all(&story.state).len(), 1);
    assert_eq!(refusal(story.having_seen(&seen, answer())), "overtaken");
    assert_eq!(story.having_seen(&[story.item(1)], answer()), turn(3));
}
