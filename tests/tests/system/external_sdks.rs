//! What `docs/sdks.md` promises beyond the trip, on every SDK and binding.

use std::fs;

use a2a_ledger::{
    Agent, Binding, CancelResult, ContextIds, Conversation, Ledger, Part, Protocol, Reason, Recoverability, TaskState,
    TurnState, testing::TestAgent,
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, Sandbox, Sdk, SdkAgent, eventually, on_every_sdk, soon};
use projections::Lookup;
use serde_json::json;

/// An agent, and a ledger that calls it.
struct Stage {
    agent: SdkAgent,
    settings: Agent,
    ledger: Ledger,
    chat: Conversation,
    sandbox: Sandbox,
}

impl Stage {
    async fn new(agent: SdkAgent, settings: impl FnOnce(Agent) -> Agent) -> Self {
        let sandbox = Sandbox::new();
        let settings = settings(Agent::new(agent.url()));
        let (ledger, chat) = sandbox.chat(settings.clone()).await;
        Self { agent, settings, ledger, chat, sandbox }
    }

    /// Lets `act` deal with the agent from a copy of the ledger, so that this one knows nothing of it.
    async fn unseen(self, act: impl AsyncFnOnce(&Conversation)) -> Self {
        self.ledger.shutdown().await;
        let other = Sandbox::new();
        fs::create_dir(other.ledger()).unwrap();
        for file in fs::read_dir(self.sandbox.ledger()).unwrap().flatten() {
            fs::copy(file.path(), other.ledger().join(file.file_name())).unwrap();
        }
        let bystander = TestAgent::echo().start().await.unwrap();
        let agents = other.builder().agent(AGENT, self.settings.clone()).agent("bystander", bystander.url());
        let (copy, chat) = Sandbox::open(agents).await;
        // Uses up the message ids that the original will derive next.
        for _ in 0..2 {
            chat.send("bystander", "Hello").must().await;
        }
        act(&chat).await;
        copy.shutdown().await;
        let (ledger, chat) = self.sandbox.chat(self.settings.clone()).await;
        Self { ledger, chat, ..self }
    }

    #[track_caller]
    fn assert_no_anomalies(&self) {
        assert_eq!(self.sandbox.stored(CHAT).anomalies(), []);
    }
}

async fn the_check_tells_the_truth(sdk: Sdk, binding: Binding) {
    let agent = sdk.start("echo", &[]).await;
    let check = soon(Agent::new(agent.url()).binding(binding).check()).await;

    assert_eq!(check.problem, None);
    let route = check.route.unwrap();
    let protocol = if matches!(sdk, Sdk::PythonV03 | Sdk::A2akit) { Protocol::V03 } else { Protocol::V1 };
    assert_eq!((route.protocol, route.binding, route.streaming), (protocol, binding, true));
    assert_eq!(
        check.recovery,
        if sdk == Sdk::PythonV03 { Recoverability::AnswersOnly } else { Recoverability::ByScan }
    );
    assert_eq!(agent.ran(), []);
}

async fn an_artifact_in_chunks_is_whole_whether_streamed_or_polled(sdk: Sdk, binding: Binding) {
    let agent = sdk.start("hotels", &["--delay-ms", "100"]).await;
    for streaming in [true, false] {
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).binding(binding).streaming(streaming)).await;
        chat.send(AGENT, "A room").must().await.is(TurnState::InputRequired);
        let done = chat.send(AGENT, "150").must().await.is(TurnState::Completed);

        let [artifact] = &done.turn().artifacts[..] else { panic!("{done:?}") };
        assert_eq!((artifact.parts.len(), artifact.text()), (2, "Two hotels near the airport.".to_owned()));
        assert_eq!(artifact.data().unwrap()["options"][0]["nightlyEur"].as_f64(), Some(95.0));
        let wire: Vec<_> = sandbox.reader().records(CHAT).unwrap().into_iter().flat_map(|record| record.wire).collect();
        assert_eq!(wire.iter().any(|evidence| evidence.body.contains("\"append\"")), streaming, "{wire:#?}");
        assert_eq!(sandbox.stored(CHAT).anomalies(), []);
    }
}

async fn an_old_question_is_told_from_one_asked_again(sdk: Sdk, binding: Binding) {
    let agent = sdk.start("hotels", &["--silent-ms", "300"]).await;
    for streaming in [true, false] {
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).binding(binding).streaming(streaming)).await;
        let asked = chat.send(AGENT, "A room").must().await.is(TurnState::InputRequired);
        assert_eq!(asked.turn().question.as_deref(), Some("What is your nightly budget?"));
        let again = chat.send(AGENT, "?").must().await.escalates(Reason::RepeatedQuestion);
        let done = chat.answer(again.question_id(), "150").must().await.is(TurnState::Completed);
        assert_eq!(done.task_id(), asked.task_id());
        assert_eq!(sandbox.stored(CHAT).questions().len(), 2);
    }
    assert_eq!(agent.ran().len(), 6);
}

async fn parts_direct_replies_and_our_own_context_ids_work(sdk: Sdk, binding: Binding) {
    let stage = Stage::new(sdk.start("echo", &[]).await, |it| it.binding(binding).context_id(ContextIds::Client)).await;
    let parts = [
        Part::text("Olá, \"Lisboa\"\n\ndata: 🛫"),
        Part::data(json!({"seat": "12A", "extras": [true, {"bag": "small"}]})),
        Part::bytes([0, 251, 255]).with_filename("ticket.txt").with_media_type("text/plain"),
        Part::url("https://files.invalid/visa.json").with_media_type("application/json"),
    ];
    let sending =
        parts[1..].iter().fold(stage.chat.send(AGENT, parts[0].clone()), |sending, part| sending.part(part.clone()));
    let echoed = sending.must().await.is(TurnState::Completed);
    // An a2akit worker can emit only text and data.
    assert_eq!(echoed.turn().artifacts[0].parts, parts[..if sdk == Sdk::A2akit { 2 } else { 4 }]);
    assert_eq!(stage.agent.ran()[0].parts.len(), 4);

    let direct = stage.chat.send(AGENT, "direct: hello").must().await;
    assert!(matches!(direct.turn().state, TurnState::Replied | TurnState::Completed), "{direct:?}");
    assert_eq!(direct.turn().reply.as_deref(), Some("direct: hello"));

    let ours = stage.sandbox.stored(CHAT).turns()[0].envelope().unwrap().context_id.clone().unwrap().to_string();
    assert!(stage.agent.ran().iter().all(|entry| entry.context_id.as_ref() == Some(&ours)));
    stage.assert_no_anomalies();

    // The JS server takes only 100 KB, and says so in HTML.
    let large = stage.chat.send(AGENT, "x".repeat(200_000)).must().await;
    assert_eq!(stage.agent.ran().len(), if sdk == Sdk::JsV1 { 2 } else { 3 });
    large.is(if sdk == Sdk::JsV1 { TurnState::Rejected } else { TurnState::Completed });
}

async fn a_working_task_is_canceled(sdk: Sdk, binding: Binding) {
    let agent = sdk.start("flights", &["--delay-ms", "600000"]).await;
    let stage = Stage::new(agent, |it| it.binding(binding)).await;
    let working = stage.chat.send(AGENT, "A flight").start().must().await;
    let task = working.delivered().must().await.task_id.unwrap();
    stage.agent.until_ran(1).await;

    let result = stage.chat.cancel(AGENT, task.clone()).must().await;

    assert_eq!(result, CancelResult::Confirmed);
    working.outcome().must().await.is(TurnState::Canceled);
    assert_eq!(eventually(async || stage.agent.cancels().pop()).await.task_id, task.to_string());
}

async fn a_waiting_task_is_canceled_even_twice(sdk: Sdk, binding: Binding) {
    let stage = Stage::new(sdk.start("flights", &[]).await, |it| it.binding(binding).cancel_timeout(15 * BRIEF)).await;
    let task = stage.chat.send(AGENT, "A flight").must().await.task_id();
    // a2akit takes a minute over it.
    let expected = if sdk == Sdk::A2akit { CancelResult::Unconfirmed } else { CancelResult::Confirmed };

    let stage = stage.unseen(async |chat| assert_eq!(chat.cancel(AGENT, task.clone()).must().await, expected)).await;

    assert_eq!(stage.chat.cancel(AGENT, task).must().await, expected);
    assert_eq!(stage.agent.cancels().is_empty(), sdk == Sdk::A2akit);
}

async fn an_answer_to_a_task_that_ended_unseen_starts_another(sdk: Sdk, binding: Binding) {
    let stage = Stage::new(sdk.start("flights", &[]).await, |it| it.binding(binding)).await;
    let asked = stage.chat.send(AGENT, "A flight").must().await;
    let stage = stage
        .unseen(async |chat| {
            chat.answer(asked.question_id(), "Berlin").must().await.is(TurnState::Completed);
        })
        .await;

    let next = stage.chat.answer(asked.question_id(), "Paris").must().await.is(TurnState::Completed);

    assert_ne!(next.task_id(), asked.task_id());
    assert_eq!(next.turn().context_id, asked.turn().context_id);
    let ran = stage.agent.ran();
    assert_eq!((ran.len(), &ran[2].reference_task_ids[..]), (3, &[asked.task_id().to_string()][..]));
}

async fn a_message_for_a_working_task_waits_its_turn(sdk: Sdk, binding: Binding) {
    let stage = Stage::new(sdk.start("echo", &["--delay-ms", "1000"]).await, |it| it.binding(binding)).await;
    let first = stage.chat.send(AGENT, "One").start().must().await;
    let task = first.delivered().must().await.task_id.unwrap();

    let second = stage.chat.send(AGENT, "Two").task(task.clone()).must().await.is(TurnState::Completed);

    assert_eq!(first.outcome().must().await.turn().artifacts[0].text(), "One");
    assert_eq!(second.turn().artifacts[0].text(), "Two");
    assert_eq!(stage.agent.ran()[1].reference_task_ids, [task.to_string()]);
    stage.assert_no_anomalies();
}

async fn a_task_that_a_restart_of_the_agent_forgot_is_known_to_be_lost(sdk: Sdk, binding: Binding) {
    let (stage, fresh) = tokio::join!(
        async { Stage::new(sdk.start("hotels", &[]).await, |it| it.binding(binding)).await },
        sdk.start("hotels", &[])
    );
    let asked = stage.chat.send(AGENT, "A room").must().await;
    assert_eq!(stage.chat.remote(AGENT).must().await[0].state, TaskState::InputRequired);
    let (_ledger, chat) = stage.sandbox.restart(stage.ledger, Agent::new(fresh.url()).binding(binding)).await;
    assert_eq!(chat.remote(AGENT).must().await[0].state, TaskState::Lost);

    let next = chat.answer(asked.question_id(), "150").must().await;

    assert_ne!(next.turn().context_id, asked.turn().context_id);
    assert_eq!(fresh.ran().len(), 1);
}

#[tokio::test]
#[ignore = "needs the agents that tests/external.sh installs"]
async fn a_file_keeps_its_bytes_in_the_protobuf_form_of_0_3() {
    let stage = Stage::new(Sdk::PythonV03.start("echo", &[]).await, |it| it.binding(Binding::Rest)).await;
    let file = Part::bytes([0, 251, 255]).with_media_type("text/plain");
    let echoed = stage.chat.send(AGENT, file).must().await.is(TurnState::Completed);
    assert_eq!(stage.agent.ran().len(), 1, "finding the route ran nothing");
    assert_eq!(stage.agent.ran()[0].parts[0]["file"]["bytes"], "APv/");
    assert_eq!(json!(echoed.turn().artifacts[0].parts[0])["raw"], "APv/");
}

on_every_sdk!(
    the_check_tells_the_truth,
    an_artifact_in_chunks_is_whole_whether_streamed_or_polled,
    an_old_question_is_told_from_one_asked_again,
    parts_direct_replies_and_our_own_context_ids_work,
    a_working_task_is_canceled,
    a_waiting_task_is_canceled_even_twice,
    an_answer_to_a_task_that_ended_unseen_starts_another,
    a_message_for_a_working_task_waits_its_turn,
    a_task_that_a_restart_of_the_agent_forgot_is_known_to_be_lost
);
