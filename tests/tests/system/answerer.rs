//! A service's own answers: what they may see, and the stops that bind them.

use std::sync::{Arc, Mutex};

use a2a_ledger::{
    Answerer, Ask, Conversation, Fact, Ledger, Part, Reason, TurnState,
    testing::{Gate, Steps, TestAgent, lisbon},
    view::Origin,
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, soon};

/// Gives one answer to everything, and notes the names of the facts that it was shown each time.
#[derive(Clone, Default)]
struct Oracle {
    answer: Option<&'static str>,
    gate: Option<Gate>,
    shown: Arc<Mutex<Vec<Vec<String>>>>,
}

impl Oracle {
    fn saying(answer: &'static str) -> Self {
        Self { answer: Some(answer), ..Self::default() }
    }

    async fn advise(&self, sandbox: &Sandbox, agent: &TestAgent) -> (Ledger, Conversation) {
        Sandbox::open(sandbox.builder().agent(AGENT, agent.url()).turns_per_task(4).answerer(self.clone())).await
    }
}

impl Answerer for Oracle {
    async fn answer(&self, asked: Ask) -> Option<Part> {
        self.shown.lock().unwrap().push(asked.facts().map(|(name, _)| name.to_string()).collect());
        if let Some(gate) = &self.gate {
            gate.pass().await;
        }
        self.answer.map(Part::text)
    }
}

#[tokio::test]
async fn it_answers_seeing_only_the_facts_that_the_agent_may_know() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let oracle = Oracle::saying("150 euros");
    let (_ledger, chat) = oracle.advise(&sandbox, &agent).await;
    chat.record(Fact::new("budget", 150).on_request(AGENT)).must().await;
    chat.record(Fact::new("nights", 3).share(AGENT)).must().await;
    chat.record(Fact::new("salary", 90_000)).must().await;

    let done = chat.send(AGENT, "A room").must().await.is(TurnState::Completed);

    assert_eq!(done.turn().origin, Origin::Answerer);
    assert_eq!(agent.journal().ran[1].text(), "150 euros");
    assert_eq!(*oracle.shown.lock().unwrap(), [["budget", "nights"]]);
}

#[tokio::test]
async fn the_caller_gets_the_question_when_it_declines_or_would_leak_a_secret() {
    for oracle in [Oracle::default(), Oracle::saying("My passport is X1234567")] {
        let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = oracle.advise(&sandbox, &agent).await;
        chat.record(Fact::new("passport", "X1234567").sensitive()).must().await;

        chat.send(AGENT, "A room").must().await.is(TurnState::InputRequired);
        assert_eq!((agent.journal().ran.len(), oracle.shown.lock().unwrap().len()), (1, 1));
    }
}

#[tokio::test]
async fn it_is_not_allowed_to_answer_a_repeated_question() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = Oracle::saying("?").advise(&sandbox, &agent).await;

    chat.send(AGENT, "A room").must().await.escalates(Reason::RepeatedQuestion);
    assert_eq!(agent.journal().ran.len(), 2);
}

#[tokio::test]
async fn it_may_say_yes_again_and_again_but_not_give_the_same_fact() {
    const WORDINGS: [&str; 4] = ["Von wo fliegen Sie?", "Ihr Abflugort?", "Wo geht die Reise los?", "Startflughafen?"];
    for (answer, reason, ran) in [("Berlin", Reason::RepeatedQuestion, 2), ("yes", Reason::TaskTurnBudget, 4)] {
        let agent = TestAgent::scripted(|message| Steps::new().ask(WORDINGS[message.round])).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = Oracle::saying(answer).advise(&sandbox, &agent).await;
        chat.record(Fact::new("known", answer).on_request(AGENT)).must().await;

        chat.send(AGENT, "A flight").must().await.escalates(reason);
        assert_eq!(agent.journal().ran.len(), ran);
    }
}

#[tokio::test]
async fn it_is_never_asked_for_authorization() {
    let agent = TestAgent::scripted(|_| Steps::new().authorize("Your one-time code?")).start().await.unwrap();
    let sandbox = Sandbox::new();
    let oracle = Oracle::saying("000000");
    let (_ledger, chat) = oracle.advise(&sandbox, &agent).await;

    chat.send(AGENT, "Pay").must().await.is(TurnState::AuthRequired);
    assert!(oracle.shown.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_agent_that_invents_questions_forever_is_stopped_by_the_budget_across_a_restart() {
    let script =
        |message: &a2a_ledger::testing::Received| Steps::new().ask(format!("Who is guest {}?", message.round + 1));
    let agent = TestAgent::scripted(script).start().await.unwrap();
    let sandbox = Sandbox::new();
    let thinking = Gate::new();
    let stuck = Oracle { gate: Some(thinking.clone()), ..Oracle::default() };
    let (ledger, chat) = stuck.advise(&sandbox, &agent).await;
    chat.send(AGENT, "A party").key("party").start().must().await;
    soon(thinking.reached(1)).await;
    soon(ledger.shutdown()).await;

    let (_ledger, chat) = Oracle::saying("A friend").advise(&sandbox, &agent).await;
    chat.send(AGENT, "A party").key("party").must().await.escalates(Reason::TaskTurnBudget);
    assert_eq!((agent.journal().ran.len(), sandbox.stored(CHAT).turns_used()), (4, 4));
}
