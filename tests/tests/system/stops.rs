//! Budgets, deadlines and loops, each with a restart in the middle.

use std::time::Duration;

use a2a_ledger::{
    CancelResult, Conversation, End, Fact, Ledger, Reason, Status, TaskState, TurnState,
    testing::{Fault, Gate, Method, Steps, TestAgent, lisbon},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, soon, until, wait_out};
use projections::Lookup;

/// Long enough to take a turn on a loaded machine, and short enough to wait out.
const LIFETIME: Duration = Duration::from_secs(7);

#[tokio::test]
async fn a_turn_over_budget_is_held_through_a_restart_until_the_budget_is_extended() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = Sandbox::open(sandbox.builder().agent(AGENT, agent.url()).turns(1)).await;
    chat.send(AGENT, "one").must().await.is(TurnState::Completed);
    let held = chat.send(AGENT, "two").key("two").must().await.escalates(Reason::TurnBudget);
    assert_eq!(held.turn().state, TurnState::Queued);

    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    chat.send(AGENT, "two").key("two").must().await.escalates(Reason::TurnBudget);
    assert_eq!((agent.journal().ran.len(), sandbox.stored(CHAT).turns_used()), (1, 1));

    let released = chat.extend(1, Duration::ZERO).must().await.remove(0).is(TurnState::Completed);
    assert_eq!(released.turn().message_id, held.turn().message_id);
    assert_eq!(agent.journal().ran[1].text(), "two");
    chat.send(AGENT, "three").must().await.escalates(Reason::TurnBudget);
}

#[tokio::test]
async fn a_task_over_its_budget_is_held_through_a_restart_while_other_tasks_go_on() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = Sandbox::open(sandbox.builder().agent(AGENT, agent.url()).turns_per_task(1)).await;
    let asked = chat.send(AGENT, "A room").must().await;
    chat.answer(asked.question_id(), "150").must().await.escalates(Reason::TaskTurnBudget);

    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    chat.answer(asked.question_id(), "150").must().await.escalates(Reason::TaskTurnBudget);
    chat.send(AGENT, "Another room").new_task().must().await.is(TurnState::InputRequired);

    let released = chat.extend(1, Duration::ZERO).must().await.remove(0).is(TurnState::Completed);
    assert_eq!(released.task_id(), asked.task_id());
    assert_eq!(agent.journal().ran.len(), 3);
}

#[tokio::test]
async fn a_restarted_engine_expires_an_idle_conversation_by_itself_and_cancels_its_task() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = Sandbox::open(sandbox.builder().agent(AGENT, agent.url()).deadline(LIFETIME)).await;
    let asked = chat.send(AGENT, "A room").must().await.is(TurnState::InputRequired);
    soon(ledger.shutdown()).await;

    // Nothing touches the conversation after this restart.
    let ledger = sandbox.builder().agent(AGENT, agent.url()).open().must().await;
    let state = sandbox.until(CHAT, |state| state.status == Status::Expired && !state.is_busy()).await;

    assert!(state.ended_at >= Some(state.deadline));
    assert_eq!(state.threads()[AGENT].tasks[0].cancel.as_ref().unwrap().result, Some(CancelResult::Confirmed));
    assert_eq!(agent.journal().tasks[&*asked.task_id()], TaskState::Canceled);
    let chat = ledger.get(CHAT).must().await;
    chat.answer(asked.question_id(), "150").refused("ended").await;
    chat.extend(1, LIFETIME).refused("ended").await;
}

#[tokio::test]
async fn recover_expires_what_fell_due_while_nothing_ran_and_sends_no_held_turn() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "[limits]\nturns = 1\ndeadline = '10s'");
    sandbox.json(0, &["send", CHAT, AGENT, "A room"]).await;
    assert_eq!(sandbox.json(3, &["send", CHAT, AGENT, "150"]).await["escalation"]["reason"], "turn_budget");

    wait_out(sandbox.stored(CHAT).deadline).await;
    sandbox.run(&["recover"]).await;

    let shown = sandbox.json(0, &["show", CHAT]).await;
    assert_eq!([&shown["status"], &shown["turns"][1]["state"]], ["expired", "not_sent"]);
    assert_eq!(shown["threads"][AGENT]["tasks"][0]["state"], "canceled");
    assert_eq!(agent.journal().count(Method::Send), 1);
}

#[tokio::test]
async fn a_command_that_finds_the_deadline_passed_cancels_the_open_task_before_it_exits() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "[limits]\ndeadline = '10s'");
    let commands = [["send", "a", AGENT, "150"], ["end", "b", "--as", "abandoned"], ["extend", "c", "--turns", "1"]];
    for command in commands {
        sandbox.json(0, &["send", command[1], AGENT, "A room"]).await;
    }

    for command in commands {
        wait_out(sandbox.stored(command[1]).deadline).await;
        assert_eq!(sandbox.json(3, &command).await["refused"]["reason"], "ended");
        let state = sandbox.stored(command[1]);
        assert_eq!(state.threads()[AGENT].tasks[0].cancel.as_ref().unwrap().result, Some(CancelResult::Confirmed));
    }
    assert!(agent.journal().tasks.values().eq([&TaskState::Canceled; 3]));
}

#[tokio::test]
async fn the_deadline_cuts_short_a_working_task_and_a_call_that_hangs() {
    let working = TestAgent::scripted(|_| Steps::new()).start().await.unwrap();
    let hanging = TestAgent::echo().start().await.unwrap();
    hanging.inject(Method::Send, Fault::hang(&Gate::new()));
    let patient = a2a_ledger::Agent::new(hanging.url()).timeout(Duration::from_secs(3600));
    let sandbox = Sandbox::new();
    let builder = sandbox.builder().agent("working", working.url()).agent("hanging", patient).deadline(LIFETIME);
    let (_ledger, chat) = Sandbox::open(builder).await;

    let (cut, hung) = tokio::join!(chat.send("working", "Go").must(), chat.send("hanging", "Go").must());

    cut.escalates(Reason::Deadline);
    assert!(hung.turn().escalation.is_some());
    soon(working.until(|journal| journal.tasks.values().eq([&TaskState::Canceled]))).await;
    until(&chat, |state| state.status == Status::Expired && state.turns()[1].state() == TurnState::InDoubt).await;
}

#[tokio::test]
async fn an_extended_deadline_holds_after_a_restart() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = Sandbox::open(sandbox.builder().agent(AGENT, agent.url()).deadline(LIFETIME)).await;
    let first_deadline = sandbox.stored(CHAT).deadline;
    chat.extend(0, Duration::from_secs(3600)).must().await;

    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    wait_out(first_deadline).await;
    chat.send(AGENT, "Still there?").must().await.is(TurnState::Completed);
    assert_eq!(chat.end(End::Done).must().await.status, Status::Done);
}

async fn answering_by_rule(sandbox: &Sandbox, agent: &TestAgent) -> (Ledger, Conversation) {
    let builder = sandbox.builder().agent(AGENT, agent.url()).answer(["city", "leave from"], "home");
    let (ledger, chat) = Sandbox::open(builder).await;
    chat.record(Fact::new("home", "Berlin").on_request(AGENT)).must().await;
    (ledger, chat)
}

#[tokio::test]
async fn an_agent_that_rephrases_one_question_forever_gets_one_automatic_answer() {
    const WORDINGS: [&str; 3] = ["Which city are you departing from?", "Where do you leave from?", "Name a city."];
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |message| {
        let pause = if message.is_answer() { Steps::new().wait(&held) } else { Steps::new() };
        pause.ask(WORDINGS[message.round % WORDINGS.len()])
    });
    let agent = agent.start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = answering_by_rule(&sandbox, &agent).await;
    chat.send(AGENT, "To Lisbon").key("go").start().must().await;
    sandbox.until_following(CHAT, 2).await;
    soon(ledger.shutdown()).await;

    gate.open();
    let (_ledger, chat) = answering_by_rule(&sandbox, &agent).await;
    let repeat = chat.send(AGENT, "To Lisbon").key("go").must().await.escalates(Reason::RepeatedQuestion);
    assert_eq!(repeat.turn().question.as_deref(), Some(WORDINGS[1]));
    assert_eq!(agent.journal().ran.len(), 2);

    // A person may still answer, and the next wording is not answered for them either.
    chat.answer(repeat.question_id(), "Berlin, Germany").must().await.escalates(Reason::RepeatedQuestion);
    assert_eq!(agent.journal().ran.len(), 3);
}

#[tokio::test]
async fn a_question_that_a_person_answered_before_a_restart_is_known_in_other_words() {
    let agent = TestAgent::scripted(|message| match message.round {
        0 => Steps::new().ask("What is your nightly budget?"),
        1 => Steps::new().ask("How many guests?"),
        _ => Steps::new().ask("Please, what is your NIGHTLY budget"),
    });
    let agent = agent.start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "A room").must().await;
    chat.send(AGENT, "150").must().await.is(TurnState::InputRequired);

    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    chat.send(AGENT, "Two").must().await.escalates(Reason::RepeatedQuestion);
}
