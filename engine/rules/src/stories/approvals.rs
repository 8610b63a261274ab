//! Nothing that needs a verdict or an approval leaves without it.

use super::*;
use crate::{Fact, name_draft};

const DAY: u64 = 24 * 60 * 60;
const HELD: (TurnState, Option<Reason>) = (TurnState::Queued, Some(Reason::Approval));

fn payment(target: SendTarget) -> StoredCommand {
    let needs_approval = Some("over 1,000".to_owned());
    StoredCommand::Send(NewMessage { needs_approval, ..NewMessage::new(target, vec!["Pay 9000".into()]) })
}

impl Story {
    fn with_address(mut self) -> Self {
        self.configure(|policy| policy.url = Some("http://bank.example/".into()));
        self
    }

    /// Turn 1 waits for one person's approval.
    fn held() -> Self {
        let mut story = Self::new().with_address();
        story.keyed(Some("pay"), payment(SendTarget::Thread(FLIGHTS.into()))).unwrap();
        story
    }

    /// Turn 1 waits for the policy.
    fn proposed() -> Self {
        let mut story = Self::new().with_address();
        story.configure(|policy| policy.needs_verdict = true);
        story.send(FLIGHTS, "Pay 9000").unwrap();
        story
    }

    fn draft_id(&self, turn: u32) -> String {
        self.turn(turn).draft_view().expect("the turn should have a draft").id
    }

    fn said_by(&mut self, actor: &str, command: StoredCommand) -> CommandResult {
        let mut issued = IssuedCommand { reason: Some("checked".into()), ..IssuedCommand::new(actor, command) };
        name_draft(&self.state, &mut issued);
        self.feed(Input::Command(issued))
    }

    fn approve(&mut self, turn: u32, actor: &str) -> CommandResult {
        self.said_by(actor, StoredCommand::Approve { turn: turn.into(), draft: None })
    }

    fn judge(&mut self, turn: u32, verdict: Result<Verdict, String>) {
        self.observe(Input::Judged { turn: turn.into(), draft: self.draft_id(turn), verdict });
    }
}

#[test]
fn only_an_approval_releases_a_held_turn() {
    let mut story = Story::held();
    story.command(StoredCommand::Extend { turns: 5, time: secs(60) }).unwrap();
    assert_eq!(refusal(story.resolve(1, Resolution::Resend)), "not_in_doubt");
    assert_eq!(story.keyed(Some("pay"), payment(SendTarget::Thread(FLIGHTS.into()))), turn(1));
    assert_eq!(
        refusal(story.keyed(Some("pay"), message(SendTarget::Thread(FLIGHTS.into()), "Pay 9000"))),
        "key_reused"
    );
    story.resolve(1, Resolution::Drop).unwrap();
    story.resolve(1, Resolution::Resend).unwrap();
    story.observe(Input::Recovered);
    assert_eq!((story.standing(1), story.plan(), story.leave(1)), (HELD, vec![], false));

    assert_eq!(story.approve(1, "ana"), turn(1));
    assert!(story.leave(1));
    assert_eq!((story.approve(1, "ana"), story.events.len()), (turn(1), 0));
    assert_eq!(refusal(story.approve(1, "ben")), "not_held");
}

#[test]
fn a_restore_releases_nothing_and_voids_the_approvals() {
    let mut story = Story::held();
    story.configure(|policy| policy.on_doubt = OnDoubt::Resend);
    story.approve(1, "ana").unwrap();
    story.observe(Input::Restored { seed: Seed(9) });
    story.find(1, Finding::Absent(None));
    assert_eq!((story.standing(1), story.leave(1)), (HELD, false));
}

#[test]
fn any_change_to_what_would_go_needs_approving_again() {
    let changes: [fn(&mut Story); 3] = [
        |story| drop(story.record(Fact::new("iban", "DE02").share(FLIGHTS))),
        |story| story.configure(|policy| policy.url = Some("http://other.example/".into())),
        |story| story.configure(|policy| drop(policy.headers.insert("x-account".into(), "7".into()))),
    ];
    for change in changes {
        let mut story = Story::held();
        let seen = Some(story.draft_id(1));
        story.approve(1, "ana").unwrap();
        change(&mut story);
        assert_eq!((story.standing(1), story.leave(1)), (HELD, false));
        assert_eq!(
            refusal(story.said_by("ana", StoredCommand::Approve { turn: 1.into(), draft: seen })),
            "stale_draft"
        );

        let shown = story.turn(1).draft_view().unwrap();
        story.approve(1, "ana").unwrap();
        assert!(story.leave(1));
        assert!(story.turn(1).sent_parts().eq(&shown.parts));
        assert_eq!(story.turn(1).sent_extras(), shown.extras);
    }
}

#[test]
fn a_context_that_expires_after_the_approval_is_a_change() {
    let mut story = Story::new().with_address();
    story.configure(|policy| policy.context_ttl = Some(secs(60)));
    story.exchange(FLIGHTS, "Hello", "t1", completed());
    story.command(payment(SendTarget::Thread(FLIGHTS.into()))).unwrap();
    story.approve(2, "ana").unwrap();
    story.wait(61);
    assert_eq!((story.leave(2), story.standing(2)), (false, HELD));
}

#[test]
fn two_approvers_are_two_people_and_neither_is_the_sender() {
    let mut story = Story::proposed();
    story.judge(1, Ok(Verdict::hold_for(2, "over 5,000")));
    assert_eq!(refusal(story.approve(1, "desk for TEST")), "own_turn");
    story.approve(1, "Ana Silva").unwrap();
    assert_eq!(refusal(story.approve(1, "ana  silva")), "same_approver");
    assert_eq!((story.standing(1), story.leave(1)), (HELD, false));
    story.approve(1, "ben").unwrap();
    assert!(story.leave(1));
}

#[test]
fn stricter_settings_add_approvers_and_keep_the_senders_reason() {
    let mut story = Story::held();
    story.configure(|policy| policy.approvers = 2);
    let request = story.turn(1).view(&story.state).approval.unwrap();
    assert_eq!((request.approvers, &*request.why), (2, "over 1,000"));
}

#[test]
fn one_denial_ends_the_turn_even_after_its_approval() {
    let mut story = Story::held();
    story.approve(1, "ana").unwrap();
    story.said_by("ben", StoredCommand::Deny { turn: 1.into() }).unwrap();
    assert_eq!(story.standing(1), (TurnState::NotSent, None));
    assert_eq!(story.turn(1).error.as_deref(), Some("ben denied it: checked"));
    assert_eq!(refusal(story.approve(1, "ana")), "not_held");
    story.resolve(1, Resolution::Resend).unwrap();
    assert_eq!((story.standing(1), story.leave(1)), (HELD, false));
}

#[test]
fn an_agents_setting_holds_automatic_answers_and_turns_already_queued() {
    let mut story = Story::new().with_address();
    story.answer_rule("city", "home");
    story.record(Fact::new("home", "Berlin").on_request(FLIGHTS)).unwrap();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    story.configure(|policy| policy.approval = true);
    assert_eq!(story.standing(1), HELD);
    story.approve(1, "ana").unwrap();
    story.deliver(1, "t1", asking("q1", "Which city?"));
    story.configure(|policy| policy.approval = false);
    assert_eq!((story.standing(2), story.resting(1), story.leave(2)), (HELD, Some(2), false));
}

#[test]
fn a_held_turn_does_not_hold_up_an_independent_one() {
    let mut story = Story::held();
    story.command(payment(SendTarget::NewTask(FLIGHTS.into()))).unwrap();
    story.send_new("What is my balance?").unwrap();
    assert_eq!((story.standing(2), story.leave(3)), (HELD, true));
}

#[test]
fn a_policy_that_fails_sends_nothing_and_is_asked_again() {
    let mut story = Story::proposed();
    assert_eq!((story.leave(1), story.resting(1), story.state.is_busy()), (false, None, true));
    story.judge(1, Err("it broke".into()));
    story.configure(|policy| policy.needs_verdict = false);
    assert_eq!((story.standing(1), story.leave(1)), ((TurnState::Queued, Some(Reason::Policy)), false));
    assert_eq!(refusal(story.approve(1, "ana")), "not_held");
    assert_eq!(story.plan(), [Work::Judge(1.into(), 1)]);
    story.judge(1, Ok(Verdict::Allow));
    assert!(story.leave(1));
}

#[test]
fn a_verdict_covers_one_draft_and_cannot_lift_a_hold() {
    let mut story = Story::proposed();
    let first = story.draft_id(1);
    story.judge(1, Ok(Verdict::hold("over 1,000")));
    story.record(Fact::new("iban", "DE02").share(FLIGHTS)).unwrap();
    story.observe(Input::Judged { turn: 1.into(), draft: first, verdict: Ok(Verdict::Allow) });
    assert_eq!(story.plan(), [Work::Judge(1.into(), 2)]);
    story.judge(1, Ok(Verdict::Allow));
    assert_eq!(story.standing(1), HELD);
}

#[test]
fn the_wait_does_not_count_towards_the_deadline_and_leaves_an_hour_to_finish() {
    let mut story = Story::new().with_address();
    story.wait(3599);
    story.command(payment(SendTarget::Thread(FLIGHTS.into()))).unwrap();
    story.wait(3 * DAY);
    story.approve(1, "ana").unwrap();
    assert_eq!((story.state.deadline, story.leave(1)), (story.now + secs(3600), true));
}

#[test]
fn the_wait_has_a_limit_of_its_own() {
    let mut story = Story::held();
    assert_eq!(story.state.wakes_at(), story.now + secs(7 * DAY));
    story.wait(7 * DAY);
    assert_eq!(refusal(story.approve(1, "ana")), "not_held");
    assert_eq!(story.standing(1), (TurnState::NotSent, Some(Reason::ApprovalExpired)));
    assert_eq!(story.state.wakes_at(), story.now + secs(3600));
}

#[test]
fn an_expiry_leaves_an_inbox_item_unless_the_work_looks_finished() {
    let failed = || status(TaskState::Failed, None);
    for (outcome, went_on, item) in [
        (completed(), false, None),
        (completed(), true, Some(Reason::Deadline)),
        (failed(), false, Some(Reason::Deadline)),
    ] {
        let mut story = Story::new();
        story.exchange(FLIGHTS, "Assess the claim", "t1", outcome);
        story.wait(1);
        if went_on {
            story.record(Fact::new("stage", "to be paid")).unwrap();
        }
        story.wait(3600);
        story.observe(Input::Tick);
        assert_eq!((story.state.status, story.standing(1).1), (Status::Expired, item));
        assert_eq!(story.resolve(1, Resolution::Drop).is_ok(), item.is_some());
        assert!(!story.state.needs_attention());
    }
}
