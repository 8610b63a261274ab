//! Faults that the simulator found in the driver. Those in the rules are among the rules' stories.

use a2a_ledger::{Outcome, Resolve, TurnNumber, projections::TaskState};

use crate::{
    agent::{Finish, Message, Plan, Sdk},
    network::Mishap,
    process::Mode,
    trip::stage,
    world::{Env, Fate, World, sleep},
};

#[test]
fn a_subscription_with_no_snapshot_leaves_no_hole_in_an_artifact() {
    for seed in 0..60 {
        let sim = stage(seed, Sdk::PythonV03, true);
        {
            let world = &mut *sim.world();
            (world.env.healed_at, world.env.mishaps, world.agents[0].balks) = (None, (vec![Mishap::Cut], 40), 100);
        }
        sim.live(Mode::default(), async |ledger| {
            let trip = ledger.conversation("trip").open().await.unwrap();
            let pending = trip.send("flights", "A later flight").start().await.unwrap();
            sleep(1000).await;
            sim.world().heal();
            if let Outcome::Completed(task) = pending.outcome().await.unwrap() {
                assert_eq!(
                    Vec::from_iter(task.artifacts().iter().map(|it| it.text())),
                    ["Booked for you"],
                    "seed {seed}"
                );
            }
        })
        .unwrap();
    }
}

/// An answer that asks again is on its way when the process dies, and the agent cannot be read until the next is sent.
#[test]
fn a_second_answer_keeps_what_the_one_in_doubt_made() {
    fn plan(_: &Message, env: &mut Env) -> Plan {
        let (chunks, finish) = match env.now {
            ..1000 => (vec![], Finish::Ask("From where?".to_owned())),
            1000..2000 => (vec!["A draft".to_owned()], Finish::Ask("Are you sure?".to_owned())),
            _ => (vec![], Finish::End(TaskState::Completed)),
        };
        Plan { silence: 100, pace: 0, chunks, finish }
    }
    for (balks_afterwards, resend) in [(0, true), (100, true), (100, false)] {
        let sim = stage(1, Sdk::PythonV03, true);
        {
            let World { env, agents, .. } = &mut *sim.world();
            (env.healed_at, agents[0].brain) = (None, plan);
        }
        sim.live(Mode::default(), async |ledger| {
            let trip = ledger.conversation("trip").open().await.unwrap();
            trip.send("flights", "To Lisbon").await.unwrap();
            sleep(1000).await;
            trip.send("flights", "Berlin").start().await.unwrap();
            sleep(50).await;
            sim.world().agents[0].balks = 100;
            sim.world().env.struck = Some(Fate::Kill);
        });
        let later = sim.world().env.now + 2000;
        sim.world().advance_to(later);
        let outcome = sim.live(Mode::default(), async |ledger| {
            let trip = ledger.get("trip").await.unwrap();
            let turn = TurnNumber(2);
            assert!(matches!(trip.outcome(turn).await, Ok(Outcome::Escalated(_))));
            let recovering = async {
                sleep(50).await;
                sim.world().agents[0].balks = balks_afterwards;
                sleep(1000).await;
                sim.world().heal();
            };
            let again = async {
                let outcome = trip.resolve(turn, if resend { Resolve::Resend } else { Resolve::Drop }).await;
                if resend { outcome } else { trip.send("flights", "Bonn").await }
            };
            tokio::join!(biased; again, recovering).0
        });
        let Some(Ok(Outcome::Completed(task))) = outcome else { panic!("{outcome:?}") };
        assert_eq!(Vec::from_iter(task.artifacts().iter().map(|it| it.text())), ["A draft"]);
    }
}
