//! Views rebuilt from the log equal the live ones, whatever callers and agents do.
//!
//! A seed fixes the commands, the faults and the agents' moves; how they interleave is the scheduler's.

use std::{collections::BTreeSet, time::Duration};

use a2a_ledger::{
    Conversation, ConversationState, End, Error, Fact, Ledger, Resolve, TurnState,
    testing::{Fault, Method, Steps, TestAgent},
    view::{ConversationView, Told},
};
use a2a_ledger_tests::{Expect, Sandbox, impatient, soon};
use projections::Lookup;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use serde_json::json;

const SEEDS: u64 = 12;
const COMMANDS: usize = 50;
const AGENTS: [&str; 2] = ["polled", "streamed"];

async fn erratic(seed: u64, streaming: bool) -> TestAgent {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let agent = TestAgent::scripted(move |message| match rng.random_range(0..10) {
        0 => Steps::new().ask("Which city?"),
        1 | 2 => Steps::new().ask(format!("Who is guest {}?", message.round)),
        3 => Steps::new().authorize("Your code?"),
        4 => Steps::new().fail("Sold out"),
        5 if !message.is_answer() => Steps::reply("Noted"),
        6 => Steps::new().progress("Looking").sleep(Duration::from_millis(20)).complete(),
        _ => Steps::new().chunk("result", "a").chunk("result", "b").artifact("echo", message.parts.clone()).complete(),
    });
    agent.streaming(streaming).start().await.unwrap()
}

async fn open(sandbox: &Sandbox, agents: &[TestAgent; 2]) -> Ledger {
    let builder = sandbox.builder().turns(8).turns_per_task(3).answer(["city"], "fact-0");
    AGENTS.iter().zip(agents).fold(builder, |all, (name, agent)| all.agent(*name, impatient(agent))).open().must().await
}

async fn any_command(rng: &mut ChaCha8Rng, chat: &Conversation) -> Result<(), Error> {
    let state = chat.state().await?;
    let agent = *AGENTS.choose(rng).unwrap();
    let task = state.threads().get(agent).and_then(|thread| thread.tasks.choose(rng)).map(|task| task.id.clone());
    let text = format!("message {}", rng.random::<u16>());
    match (rng.random_range(0..40), task) {
        (0..7, _) => {
            let fact = Fact::new(format!("fact-{}", rng.random_range(0..3)), json!({"value": rng.random::<f64>()}));
            chat.record(if rng.random() { fact.share(agent) } else { fact.on_request(agent) }).await.map(drop)
        }
        (7..11, _) => chat.send(agent, text).new_task().start().await.map(drop),
        (11..16, Some(task)) => chat.send(agent, text).task(task).start().await.map(drop),
        (16..18, Some(task)) => chat.cancel(agent, task).await.map(drop),
        (18..20, _) => chat.extend(2, Duration::from_secs(1)).await.map(drop),
        (20..24, _) => match state.escalations().next() {
            Some(escalation) => chat.resolve(escalation.turn, Resolve::Drop).await.map(drop),
            None => chat.hold(rng.random()).await.map(drop),
        },
        (24, _) => chat.end(*[End::Done, End::Abandoned].choose(rng).unwrap()).await.map(drop),
        _ => chat.send(agent, text).key(format!("key-{}", rng.random_range(0..30))).start().await.map(drop),
    }
}

/// The engine may have moved on since `live` was read, so it must equal the fold of some beginning of the log.
async fn assert_rebuilds(seed: u64, ledger: &Ledger, chat: &Conversation) {
    let live = chat.state().must().await;
    let mut rebuilt = ConversationState::default();
    let found = ledger.reader().records(&live.id).unwrap().iter().any(|record| {
        rebuilt.apply_record(record).unwrap();
        rebuilt == live
    });
    assert!(found, "seed {seed}: live {live:#?}\nrebuilt {rebuilt:#?}");
    let views = |state| json!([ConversationView::from(state), Told::of(state)]);
    assert_eq!(views(&rebuilt), views(&live), "seed {seed}");
}

/// Gives the states that turns were left in.
async fn run(seed: u64) -> Vec<TurnState> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let agents = [erratic(rng.random(), false).await, erratic(rng.random(), true).await];
    let sandbox = Sandbox::new();
    let mut ledger = open(&sandbox, &agents).await;
    for _ in 0..COMMANDS {
        let agent = agents.choose(&mut rng).unwrap();
        match rng.random_range(0..30) {
            0 | 1 => agent.inject(Method::Send, Fault::disconnect().after_running()),
            2 => agent.inject(Method::Send, Fault::status(500)),
            3 => agent.inject(Method::Send, Fault::error(-32602)),
            4 => agent.forget(),
            5 => {
                soon(ledger.shutdown()).await;
                ledger = open(&sandbox, &agents).await;
            }
            _ => {}
        }
        let chat = ledger.conversation(format!("chat-{}", rng.random_range(0..3))).open().must().await;
        let result = soon(any_command(&mut rng, &chat)).await;
        assert!(matches!(result, Ok(()) | Err(Error::Refused(_))), "seed {seed}: {result:?}");
        assert_rebuilds(seed, &ledger, &chat).await;
    }

    let mut states = Vec::new();
    for number in 0..3 {
        let chat = ledger.conversation(format!("chat-{number}")).open().must().await;
        if chat.state().must().await.is_open() {
            chat.end(End::Abandoned).must().await;
        }
        assert_rebuilds(seed, &ledger, &chat).await;
        states.extend(chat.state().must().await.turns().iter().map(|turn| turn.state()));
    }
    assert!(agents.iter().all(|agent| agent.journal().ran_each_once()), "seed {seed}");
    states
}

#[tokio::test]
async fn views_rebuilt_from_the_log_equal_the_live_ones() {
    use TurnState::{AuthRequired, Completed, Failed, InputRequired, Rejected, Replied};
    let seen: BTreeSet<_> = futures::future::join_all((0..SEEDS).map(run)).await.into_iter().flatten().collect();
    let expected = [InputRequired, AuthRequired, Completed, Failed, Rejected, Replied];
    assert!(expected.iter().all(|state| seen.contains(state)), "the seeds reached only {seen:?}");
}
