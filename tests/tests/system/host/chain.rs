//! Three levels, each with a ledger of its own: a client, a hosted orchestrator, and two agents.

use a2a_ledger::{Agent, Artifact, Conversation, Credentials, End, Outcome, Status, TaskState, TurnState};
use a2a_ledger_tests::{AGENT, Judge};
use projections::Lookup;

use super::*;

/// Books a flight and then a hotel, whatever either of them needs to ask.
struct Planner;

impl Worker for Planner {
    const RERUNNABLE: bool = true;

    async fn work(&self, turn: Turn) -> host::Result<Done> {
        let request = turn.history().first().unwrap_or(turn.message()).text();
        let trip = turn.conversation().await?;
        for agent in ["flights", "hotels"] {
            match turn.relay(trip.send(agent, &request).key(agent)).await? {
                Outcome::Completed(done) => {
                    let parts = done.artifacts().iter().flat_map(|artifact| artifact.parts.clone());
                    turn.artifact(Artifact::new(agent, parts.collect())).await?;
                }
                other => return Ok(turn.pass_up(other)),
            }
        }
        Ok(turn.complete())
    }
}

async fn hotels(turn: Turn) -> host::Result<Done> {
    match (turn.history().len(), &*turn.text()) {
        (0, _) => Ok(turn.request_authorization("A card, please")),
        (_, "card-4111") => turn.chunk("room", "Room 12").await.map(|()| turn.complete()).map_err(Into::into),
        _ => Ok(turn.reject("The card was declined")),
    }
}

fn as_caller(served: &Served, name: &str) -> Agent {
    Agent::new(served.url()).credentials(Credentials::bearer(format!("token-of-{name}")))
}

struct Chain {
    agents: [Served; 2],
    planner: Served,
    client: Ledger,
    chat: Conversation,
    /// The agents', the planner's and the client's.
    sandboxes: [Sandbox; 3],
}

impl Chain {
    async fn start() -> Self {
        let sandboxes = [(); 3].map(|()| Sandbox::new());
        let bottom = sandboxes[0].builder().open().must().await;
        let flights = Served::on(bottom.clone(), "flights", asker, |host| host).await;
        let agents = [flights, Served::on(bottom, "hotels", hotels, |host| host).await];
        let planner = Self::planner(&sandboxes[1], &agents).await;
        let (client, chat) = sandboxes[2].chat(as_caller(&planner, "ana")).await;
        Self { agents, planner, client, chat, sandboxes }
    }

    async fn planner(sandbox: &Sandbox, [flights, hotels]: &[Served; 2]) -> Served {
        let builder = sandbox.builder().agent("flights", as_caller(flights, "planner"));
        let ledger = builder.agent("hotels", as_caller(hotels, "planner")).open().must().await;
        Served::on(ledger, "planner", Planner, |host| host).await
    }

    async fn restart_planner(&mut self) {
        soon(self.client.shutdown()).await;
        soon(self.planner.ledger.shutdown()).await;
        self.planner = Self::planner(&self.sandboxes[1], &self.agents).await;
        (self.client, self.chat) = self.sandboxes[2].chat(as_caller(&self.planner, "ana")).await;
    }

    async fn say(&self, text: &str, expected: TurnState) -> Outcome {
        self.chat.send(AGENT, text).must().await.is(expected)
    }

    /// Waits for the planner's own conversation to end in this way.
    async fn planner_ends(&self, outcome: &Outcome, status: Status) -> a2a_ledger::ConversationState {
        self.sandboxes[1]
            .until(&format!("planner:{}", outcome.task_id()), |it| it.status == status && !it.is_busy())
            .await
    }
}

#[tokio::test]
async fn a_question_and_an_authorization_go_up_and_their_answers_go_down_across_restarts() {
    let mut chain = Chain::start().await;
    let asked = chain.say("Lisbon", TurnState::InputRequired).await;
    assert_eq!(asked.turn().question.as_deref(), Some("From where?"));
    chain.restart_planner().await;
    let asked = chain.say("Berlin", TurnState::AuthRequired).await;
    assert_eq!(asked.turn().question.as_deref(), Some("A card, please"));
    chain.restart_planner().await;
    let done = chain.say("card-4111", TurnState::Completed).await;

    let results: Vec<_> = done.turn().artifacts.iter().map(|artifact| artifact.text()).collect();
    assert_eq!(results, ["Lisbon from Berlin", "Room 12"]);
    let own = chain.planner_ends(&done, Status::Done).await;
    assert_eq!((own.turns().len(), Vec::from_iter(own.subjects)), (4, vec!["ana".to_owned()]));
    for context in chain.sandboxes[0].reader().conversations() {
        let context = context.unwrap();
        let [task] = &context.hosted().unwrap().tasks[..] else { panic!("each agent should have one task") };
        assert_eq!((task.state, task.progress.runs), (TaskState::Completed, 2));
    }
    for sandbox in &chain.sandboxes {
        let stored = serde_json::to_string(&sandbox.reader().after(0, 1000).unwrap().records).unwrap();
        assert!(stored.contains("A card, please") && !stored.contains("card-4111"), "{stored}");
    }
}

#[tokio::test]
async fn a_failure_goes_up_and_a_cancel_goes_down() {
    let chain = Chain::start().await;
    chain.say("Lisbon", TurnState::InputRequired).await;
    chain.say("Berlin", TurnState::AuthRequired).await;
    let failed = chain.say("card-0000", TurnState::Failed).await;
    assert_eq!(failed.turn().reply.as_deref(), Some("The work of hotels ended as rejected.\nThe card was declined"));
    chain.planner_ends(&failed, Status::Abandoned).await;

    let asked = chain.say("Porto", TurnState::InputRequired).await;
    let blank = chain.planner.caller("ana").send("blank", " ", json!({"taskId": asked.task_id()})).await;
    assert_eq!((state(&blank), said(&blank)), ("INPUT_REQUIRED", "From where?"));
    chain.chat.cancel(AGENT, asked.task_id()).must().await;
    let own = chain.planner_ends(&asked, Status::Abandoned).await;
    let below = json!({"id": own.turns()[0].task});
    assert_eq!(state(&chain.agents[0].caller("planner").get(&below).await), "CANCELED");
}

/// Asks flights, and passes its question up unless it is told to hang. It may not run again.
async fn fragile(turn: Turn) -> host::Result<Done> {
    let outcome = turn.conversation().await?.send("flights", turn.text()).await?;
    if turn.text() == "hang" {
        std::future::pending::<()>().await;
    }
    Ok(turn.pass_up(outcome))
}

#[tokio::test]
async fn a_tasks_conversation_ends_when_an_operator_or_a_crash_ends_the_task() {
    let bottom = Sandbox::new();
    let sandbox = Sandbox::new();
    let flights = Served::start(&bottom, asker).await;
    let builder = || sandbox.builder().agent("flights", as_caller(&flights, "planner"));
    let planner = Served::on(builder().open().must().await, "planner", fragile, |host| host).await;
    let own = |task: &Value| format!("planner:{}", task["id"].as_str().unwrap());
    let is_wound_up = async |task: &Value| {
        let own = sandbox.stored(&own(task));
        let below = flights.caller("planner").get(&json!({"id": own.turns()[0].task})).await;
        assert_eq!((own.status, state(&below)), (Status::Abandoned, "CANCELED"));
    };

    let waiting = planner.caller("ana").send("m1", "Lisbon", json!({})).await;
    planner.ledger.get(&planner.conversation_of(&waiting)).must().await.end(End::Abandoned).must().await;
    is_wound_up(&waiting).await;

    let running = planner.caller("ana").begin("m2", "hang", json!({})).await;
    let context = planner.conversation_of(&running);
    let asked = async || sandbox.reader().conversation(&own(&running)).unwrap().filter(|it| !it.questions().is_empty());
    a2a_ledger_tests::eventually(asked).await;
    soon(planner.ledger.shutdown()).await;
    assert!(sandbox.stored(&own(&running)).is_open());

    // No host is needed for it.
    let ledger = builder().on_demand().open().must().await;
    ledger.recover().must().await;
    is_wound_up(&running).await;
    assert!(!sandbox.stored(&context).is_busy());
}

#[tokio::test]
async fn a_subject_that_is_named_late_reaches_the_conversations_of_every_task() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, async |turn: Turn| {
        turn.conversation().await?;
        turn.subject(turn.text()).await?;
        Ok(turn.complete())
    })
    .await;
    for person in ["bo", "cy"] {
        assert_eq!(state(&served.caller("ana").send(person, person, json!({"contextId": "c"})).await), "COMPLETED");
    }
    for person in ["ana", "bo", "cy"] {
        assert_eq!(
            sandbox.reader().by_subject(person).unwrap().conversations.len(),
            3,
            "the context and two conversations"
        );
    }
}
