//! Faults that the simulator found in the driver. Those in the rules are among the rules' stories.

use a2a_ledger::Outcome;

use crate::{agent::Sdk, network::Mishap, process::Mode, trip::stage, world::sleep};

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
