//! An agent that asks for one thing in ever new words, and an answerer that sometimes knows it.

use a2a_ledger::{Fact, Outcome, view::Origin};
use projections::Lookup;

use crate::{
    agent::{Behaviour, Finish, Sdk, SentMessage},
    process::Setup,
    trip::{ID, PASSPORT, stage},
    world::Env,
};

fn ask_anew(_: &SentMessage, env: &mut Env) -> Behaviour {
    Behaviour { silence: 5, pace: 20, chunks: Vec::new(), finish: Finish::Ask(format!("Frage {}?", env.now)) }
}

#[test]
fn an_answerer_never_gives_one_fact_twice_in_a_row_across_restarts() {
    let mut held_back = 0;
    for seed in 0..10 {
        let sim = stage(seed, Sdk::PythonV03, seed % 2 == 0);
        sim.world().agents[0].logic = ask_anew;
        for life in 0..4 {
            let repeats = sim.live(Setup { answerer: true, ..Setup::default() }, async |ledger| {
                let trip = ledger.conversation(ID).open().await.unwrap();
                trip.record(Fact::new("passport", PASSPORT).on_request("flights")).await.unwrap();
                // From the second life on, this is a person's answer to the question that was left open.
                let outcome = trip.send("flights", if life == 0 { "To Lisbon" } else { "No idea" }).await.unwrap();
                let state = trip.state().await.unwrap();
                let twice = state
                    .turns()
                    .windows(2)
                    .any(|pair| pair.iter().all(|turn| turn.submission.origin == Origin::Answerer));
                assert!(!twice, "seed {seed}");
                matches!(outcome, Outcome::Escalated(it) if it.question().is_some())
            });
            held_back += usize::from(repeats.unwrap());
        }
    }
    assert!(held_back > 0);
}
