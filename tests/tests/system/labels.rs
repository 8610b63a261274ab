//! Labels, the agents that a conversation may use, and finding one's work again.

use a2a_ledger::{
    Error, Filter, Part, Pending, Progress, Status, TurnState,
    testing::{Gate, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, soon};
use serde_json::{Value, json};

async fn statuses(pending: &mut Pending) -> String {
    let mut said = String::new();
    while let Some(progress) = pending.progress().must().await {
        if let Progress::Status(parts) = progress {
            said.extend(parts.iter().filter_map(Part::as_text));
        }
    }
    said
}

#[tokio::test]
async fn after_a_restart_a_service_lists_its_open_conversations_and_attaches_to_their_turns() {
    let gate = Gate::new();
    let steps = Steps::new().progress("Checking. ").wait(&gate).progress("Paying.").complete();
    let agent = TestAgent::scripted(move |_| steps.clone()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, _) = sandbox.chat(agent.url()).await;
    let claim = ledger.conversation("claim").label("service", "claims").open().must().await;
    let mut first = claim.send(AGENT, "Pay").start().must().await;
    first.progress().must().await;

    let (ledger, _) = sandbox.restart(ledger, agent.url()).await;
    let open = ledger.reader().list(&Filter::default().label("service", "claims").status(Status::Open)).unwrap();
    let [state] = &open.conversations[..] else { panic!("{open:?}") };
    let claim = ledger.get(&state.id).must().await;
    claim.attach(2).refused("unknown_turn").await;
    let mut pending = claim.attach(state.unsettled_turns().next().unwrap().turn).must().await;
    assert_eq!(pending.progress().must().await, Some(Progress::Status(vec!["Checking. ".into()])));
    gate.open();
    // This agent is polled, so only its task's history has the status that completion followed at once.
    assert_eq!(statuses(&mut pending).await, "Paying.");
    pending.outcome().must().await.is(TurnState::Completed);
}

#[tokio::test]
async fn progress_has_the_last_status_when_completion_or_an_automatic_answer_follows_at_once() {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        false => Steps::new().progress("Looking. ").ask("Which city?"),
        true => Steps::new().progress("Found. ").progress("Booking.").complete(),
    });
    let agent = agent.streaming(true).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = Sandbox::open(sandbox.builder().agent(AGENT, agent.url()).answer(["city"], "city")).await;
    chat.record(a2a_ledger::Fact::new("city", "Berlin").on_request(AGENT)).must().await;
    assert_eq!(statuses(&mut chat.send(AGENT, "Book").start().must().await).await, "Looking. Found. Booking.");
    // One who comes after the end has missed every commit.
    assert_eq!(statuses(&mut chat.attach(1).must().await).await, "Looking. Found. Booking.");
}

#[tokio::test]
async fn bad_labels_and_lists_of_agents_record_nothing() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, _) = sandbox.chat(agent.url()).await;
    let head = ledger.reader().head().unwrap();
    let new = || ledger.conversation("new");
    let many = |count| (0..count).fold(new(), |opening, n| opening.label(&format!("k{n}"), "v"));
    for opening in [new().label("a", ""), new().label("a", "1").label("a", "2"), many(17), new().agents([""; 0])] {
        assert!(matches!(soon(opening.open()).await, Err(Error::Invalid(_))));
    }
    assert!(matches!(soon(new().agents(["agnet"]).open()).await, Err(Error::UnknownAgent { .. })));
    assert_eq!(ledger.reader().head().unwrap(), head);
    many(16).open().must().await;
    new().label("one", "more").open().refused("too_many_labels").await;
}

#[tokio::test]
async fn the_command_line_labels_limits_and_filters() {
    let agent = TestAgent::scripted(|_| Steps::new().ask("From where?")).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), &format!("[agents.other]\nurl = \"{}\"", agent.url()));
    let run = async |code, line: &str| sandbox.json(code, &Vec::from_iter(line.split(' '))).await;
    run(0, &format!("open {CHAT} --label tenant=acme --label desk=7 --agents {AGENT} --subject ada --turns 1")).await;
    let shown = run(0, &format!("show {CHAT}")).await;
    assert_eq!(
        (&shown["labels"], &shown["allowed_agents"]),
        (&json!({"tenant": "acme", "desk": "7"}), &json!([AGENT]))
    );
    assert_eq!(run(3, &format!("send {CHAT} other Hello")).await["refused"]["reason"], "agent_not_allowed");
    run(0, &format!("send {CHAT} {AGENT} Hello")).await;
    run(3, &format!("send {CHAT} {AGENT} Berlin")).await;
    run(0, "send plain other Hello").await;

    let ids = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["conversation"].clone()));
    for flags in ["--label tenant=acme", "--subject ada", "--had Escalation --label desk=7 --status open"] {
        assert_eq!(ids(&run(0, &format!("list {flags}")).await["conversations"]), [CHAT], "{flags}");
    }
    assert!(ids(&run(0, "list --had doubt").await["conversations"]).is_empty());
    for (flags, id) in [("--agent other", "plain"), ("--reason Turn-Budget", CHAT), ("--label desk=7", CHAT)] {
        let inbox = run(0, &format!("inbox {flags}")).await;
        assert_eq!((ids(&inbox["inbox"]), &inbox["total"]), (vec![id.into()], &json!(1)), "{flags}");
    }
    for mistake in ["inbox --reason doubt", "list --label acme", "list --had luck", "open x --label a=1 --label a=2"] {
        run(2, mistake).await;
    }
    run(0, &format!("replay {CHAT}")).await;
    run(0, "verify").await;
}
