//! Approvals and the policy, through the library and the binary, across restarts.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use a2a_ledger::{
    Agent, ArtifactRef, Fact, Proposal, Reason, Status, TurnState, Verdict,
    testing::{Steps, TestAgent},
    view::Origin,
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, Sandbox, soon};
use serde_json::json;

#[tokio::test]
async fn the_agent_gets_exactly_what_the_approver_was_shown() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let pay = chat.send(AGENT, "Pay 9000").metadata("claim", 7).needs_approval("over 1,000");
    let first = pay.must().await.escalates(Reason::Approval).turn().approval.clone().unwrap();

    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    chat.record(Fact::new("iban", "DE02 1203").share(AGENT)).must().await;
    chat.approve_draft(1, first.draft.id).refused("stale_draft").await;
    let shown = chat.outcome(1).must().await.turn().approval.clone().unwrap().draft;
    assert_eq!((shown.parts.len(), &shown.extras.metadata["claim"]), (2, &json!(7)));
    assert!(agent.journal().ran.is_empty());

    let paid = chat.approve_draft(1, shown.id).by("ana").reason("checked").must().await.is(TurnState::Completed);
    assert_eq!(agent.journal().ran[0].parts, shown.parts);
    let [decision] = &paid.turn().approvals[..] else { panic!("{paid:?}") };
    assert_eq!((&*decision.by, decision.reason.as_deref(), decision.granted), ("ana", Some("checked"), true));
}

#[tokio::test]
async fn the_command_line_holds_denies_and_refuses_an_approval_once_the_url_has_changed() {
    let agent = TestAgent::echo().start().await.unwrap();
    let other = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "approvers = 2");
    sandbox.json(2, &["send", CHAT, AGENT, "Pay", "--needs-approval", " "]).await;
    sandbox.json(0, &["fact", CHAT, "iban", "DE021203", "--share", AGENT, "--sensitive"]).await;
    let held = sandbox.json(3, &["send", CHAT, AGENT, "Pay 9000", "--by", "sam"]).await;
    assert_eq!((&held["state"], &held["escalation"]["reason"]), (&json!("queued"), &json!("approval")));
    let inbox = sandbox.run(&["inbox"]).await.exits(0).stdout;
    assert!(inbox.contains("iban: [masked]") && inbox.contains(agent.url()) && inbox.contains("--draft"), "{inbox}");
    let approve = async |code, by| sandbox.json(code, &["approve", CHAT, "1", "--by", by]).await;
    assert_eq!(approve(3, "Sam").await["refused"]["reason"], "own_turn");
    assert_eq!(approve(3, "ana").await["approval"]["approved_by"], json!(["ana"]));

    sandbox.configure_agent(other.url(), "");
    assert_eq!(approve(3, "ben").await["refused"]["reason"], "stale_draft");
    assert_eq!(approve(3, "ben").await["approval"]["approved_by"], json!(["ben"]));
    assert_eq!(approve(0, "ana").await["state"], "completed");

    sandbox.json(3, &["send", CHAT, AGENT, "Pay more", "--needs-approval", "over 1,000"]).await;
    let denied = sandbox.json(0, &["deny", CHAT, "2", "--by", "ben", "--reason", "paid already"]).await;
    assert_eq!((&denied["state"], &denied["approvals"][0]["granted"]), (&json!("not_sent"), &json!(false)));
    assert_eq!((agent.journal().ran.len(), other.journal().ran.len()), (0, 1));
    let story = sandbox.run(&["show", CHAT]).await.exits(0).stdout;
    assert!(story.contains("Turn 1 approved") && story.contains("by ben · reason: paid already"), "{story}");
}

#[tokio::test]
async fn a_restore_looks_for_a_turn_that_was_held_in_the_backup() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    sandbox.json(3, &["send", CHAT, AGENT, "Pay", "--needs-approval", "over 1,000"]).await;
    sandbox.json(0, &["backup", "old", "--with-keys"]).await;
    sandbox.json(0, &["approve", CHAT, "1"]).await;

    assert_eq!(sandbox.json(0, &["recover", "--ledger", "old"]).await["turns"][0]["state"], "completed");
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn the_policy_judges_automatic_answers_too() {
    let agent = TestAgent::scripted(|_| Steps::new().ask("Which account?")).start().await.unwrap();
    let sandbox = Sandbox::new();
    let builder = sandbox.builder().agent(AGENT, agent.url()).answer(["account"], "iban");
    let (_ledger, chat) = Sandbox::open(builder.policy(|proposal: Proposal| async move {
        Ok(if proposal.origin == Origin::Caller { Verdict::Allow } else { Verdict::deny("no accounts") })
    }))
    .await;
    chat.record(Fact::new("iban", "DE02").on_request(AGENT)).must().await;
    let denied = chat.send(AGENT, "Pay").must().await.is(TurnState::NotSent);
    assert_eq!(denied.turn().error.as_deref(), Some("the policy denied it: no accounts"));
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn a_policy_that_fails_panics_or_hangs_sends_nothing_until_it_is_back() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let is_back = Arc::new(AtomicBool::new(false));
    let seen_by_policy = is_back.clone();
    let policy = move |proposal: Proposal| {
        let is_back = seen_by_policy.load(Ordering::Relaxed);
        async move {
            match &*proposal.conversation {
                _ if is_back => Ok(Verdict::Allow),
                "failed" => Err("no database".into()),
                "panicked" => panic!("on purpose"),
                _ => pending().await,
            }
        }
    };
    let ledger = sandbox.builder().agent(AGENT, agent.url()).policy(policy).policy_timeout(BRIEF).open().must().await;
    let mut chats = Vec::new();
    for how in ["failed", "panicked", "took longer"] {
        let chat = ledger.conversation(how).open().must().await;
        let held = chat.send(AGENT, "Pay").must().await.escalates(Reason::Policy);
        assert!(held.turn().error.as_ref().unwrap().contains(how), "{held:?}");
        chats.push(chat);
    }
    assert!(agent.journal().ran.is_empty());
    is_back.store(true, Ordering::Relaxed);
    for chat in chats {
        chat.outcome_once_decided(1).must().await.is(TurnState::Completed);
    }
}

#[tokio::test]
async fn a_process_without_the_policy_sends_nothing_until_that_is_lifted() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    let builder = || sandbox.builder().agent(AGENT, agent.url());
    let (ledger, chat) = Sandbox::open(builder().policy(|_| pending())).await;
    chat.send(AGENT, "Cut short").start().must().await;
    soon(ledger.shutdown()).await;

    assert_eq!(sandbox.json(3, &["send", "new", AGENT, "From outside"]).await["escalation"]["reason"], "policy");
    assert_eq!(sandbox.json(3, &["recover"]).await["escalations"].as_array().unwrap().len(), 2);
    assert!(agent.journal().ran.is_empty());

    let ledger = builder().policy(|_| async { Ok(Verdict::Allow) }).open().must().await;
    for id in [CHAT, "new"] {
        sandbox.until(id, |state| state.view().turns[0].state == TurnState::Completed).await;
    }
    soon(ledger.shutdown()).await;
    soon(builder().lift_policy().open().must().await.shutdown()).await;
    sandbox.json(0, &["send", "new", AGENT, "No policy now"]).await;
}

#[tokio::test]
async fn a_wait_that_runs_out_is_noticed_with_nobody_asking() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let builder = sandbox.builder().agent(AGENT, Agent::new(agent.url()).approval(true));
    let (_ledger, chat) = Sandbox::open(builder.approval_limit(Duration::from_millis(500))).await;
    chat.send(AGENT, "Pay").start().must().await;
    let state = sandbox.until(CHAT, |state| state.view().turns[0].state == TurnState::NotSent).await;
    assert_eq!((state.status, state.view().escalations[0].reason), (Status::Open, Reason::ApprovalExpired));
    assert!(agent.journal().ran.is_empty());
}

#[tokio::test]
async fn an_artifact_goes_with_a_secret_as_its_draft_shows() {
    let agent = TestAgent::scripted(|message| match message.text().as_str() {
        "Assess" => Steps::new().artifact("report", ["Water damage"]).complete(),
        _ if message.is_answer() => Steps::new().complete(),
        _ => Steps::new().authorize("Sign in"),
    });
    let agent = agent.start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let assessed = chat.send(AGENT, "Assess").must().await;
    let report = ArtifactRef::new(AGENT, assessed.task_id(), &assessed.turn().artifacts[0].id);
    let asked = chat.send(AGENT, "Pay").must().await;
    let held = chat.answer(asked.question_id(), "hunter2-hunter2").artifact(report).needs_approval("a secret");
    assert_eq!(held.must().await.turn().approval.as_ref().unwrap().draft.text(), "[secret]\nWater damage");
    chat.approve(3).must().await.is(TurnState::Completed);
    assert_eq!(agent.journal().ran[2].parts, ["hunter2-hunter2".into(), "Water damage".into()]);
}

#[tokio::test]
async fn replacing_the_agent_of_a_held_turn_makes_its_draft_stale() {
    let agent = TestAgent::echo().start().await.unwrap();
    let other = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let held = chat.send(AGENT, "Pay").needs_approval("over 1,000").must().await;
    ledger.set_agent(AGENT, other.url()).must().await;
    chat.approve_draft(1, &held.turn().approval.as_ref().unwrap().draft.id).refused("stale_draft").await;
    let shown = chat.outcome(1).must().await.escalates(Reason::Approval).turn().approval.clone().unwrap().draft;
    assert!(shown.url.starts_with(other.url()), "{shown:?}");
    chat.approve_draft(1, shown.id).must().await.is(TurnState::Completed);
    assert_eq!((agent.journal().ran.len(), other.journal().ran.len()), (0, 1));
}
