//! The Lisbon trip through the real binary: undisturbed, and killed in each of its turns.

use a2a_ledger::testing::{Gate, Received, Steps, TestAgent, lisbon};
use a2a_ledger_tests::{Entry, Sandbox, soon, trip};

struct Cast {
    sandbox: Sandbox,
    flights: TestAgent,
    hotels: TestAgent,
}

impl Cast {
    /// `direct` may change what an agent does in a turn, given the turn's number.
    async fn new(streaming: bool, direct: impl Fn(usize, Steps) -> Steps + Clone + Send + 'static) -> Self {
        let start = async |mut script: Box<dyn FnMut(&Received) -> Steps + Send>, turns: Vec<usize>| {
            let direct = direct.clone();
            let mut turns = turns.into_iter();
            let script = move |message: &Received| direct(turns.next().unwrap_or(0), script(message));
            TestAgent::scripted(script).streaming(streaming).start().await.unwrap()
        };
        let flights = start(Box::new(lisbon::flights()), vec![1, 2, 5]).await;
        let hotels = start(Box::new(lisbon::hotels()), vec![3, 4]).await;
        let sandbox = Sandbox::new();
        trip::configure(&sandbox, flights.url(), hotels.url(), "");
        Self { sandbox, flights, hotels }
    }

    async fn finish(&self) {
        trip::play(&self.sandbox).await;
        let ran = |agent: &TestAgent| agent.journal().ran.iter().map(Entry::from).collect::<Vec<_>>();
        trip::judge(&self.sandbox, &ran(&self.flights), &ran(&self.hotels)).await;
    }
}

#[tokio::test]
async fn it_takes_five_turns_and_playing_it_again_changes_nothing() {
    for streaming in [false, true] {
        let cast = Cast::new(streaming, |_, steps| steps).await;
        cast.finish().await;
        let before = cast.sandbox.stored(trip::ID);
        cast.finish().await;
        assert_eq!(cast.sandbox.stored(trip::ID), before);
    }
}

#[tokio::test]
async fn it_survives_a_kill_in_any_turn_whose_reply_never_came() {
    for turn in 1..=5 {
        let gate = Gate::new();
        let held = gate.clone();
        let cast =
            Cast::new(false, move |now, steps| if now == turn { steps.unseen_until(&held) } else { steps }).await;
        trip::kill_in_turn(&cast.sandbox, turn, soon(gate.reached(1))).await;
        gate.open();
        cast.finish().await;
    }
}

#[tokio::test]
async fn it_survives_a_kill_in_every_turn_while_the_agent_works() {
    for streaming in [false, true] {
        let gates: [Gate; 6] = Default::default();
        let held = gates.clone();
        let cast = Cast::new(streaming, move |turn, steps| Steps::new().wait(&held[turn]).followed_by(steps)).await;
        for (turn, gate) in gates.iter().enumerate().skip(1) {
            trip::kill_in_turn(&cast.sandbox, turn, cast.sandbox.until_following(trip::ID, turn)).await;
            gate.open();
        }
        cast.finish().await;
    }
}

#[tokio::test]
async fn recover_alone_carries_a_killed_turn_through_its_automatic_answer() {
    let gate = Gate::new();
    let held = gate.clone();
    let cast = Cast::new(false, move |turn, steps| if turn == 1 { steps.unseen_until(&held) } else { steps }).await;
    trip::kill_in_turn(&cast.sandbox, 1, soon(gate.reached(1))).await;
    gate.open();

    cast.sandbox.json(0, &["recover"]).await;
    assert_eq!(cast.sandbox.json(0, &["show", trip::ID]).await["turns"][1]["state"], "completed");
    cast.finish().await;
}
