//! The five-turn trip to Lisbon, crashed at each write, sync and network step in turn, and run again from the top.

use crate::{
    Tally,
    agent::{FakeAgent, Sdk},
    checks,
    process::Setup,
    settle::in_time,
    trip::{PASSPORT, play, stage},
    world::{Fate, sleep},
};

/// Gives the tally, unless the trip takes no more than `step` steps.
fn crash_at(step: u64, fate: Fate, sdk: Sdk, streams: bool) -> Option<Tally> {
    let sim = stage(step, sdk, streams);
    sim.world().env.countdown = Some((step, fate));
    let whole =
        sim.live(Setup::default(), async |ledger| play(&sim, ledger).await.is_ok() && !sim.world().env.may_fail_calls);
    if whole == Some(true) {
        return None;
    }
    let case = format!("{fate:?} at step {step}, {sdk:?}, streams {streams}");
    sim.live(Setup::default(), async |ledger| {
        assert_eq!(in_time(play(&sim, ledger)).await, Some(Ok(())), "{case}");
        sleep(1).await;
        let states = checks::read_all(&sim, &ledger.reader()).expect(&case);
        checks::at_the_end(&sim, ledger, &states).await;
    })
    .expect(&case);
    judge(&sim.world().agents, &case);
    let report = sim.report();
    assert_eq!(report.breaches, [], "{case}");
    Some(report.tally)
}

fn judge(agents: &[FakeAgent], case: &str) {
    let [flights, hotels] = [0, 1].map(|index| Vec::from_iter(agents[index].runs.iter().map(|run| &run.message)));
    let texts = [&flights, &hotels].map(|messages| Vec::from_iter(messages.iter().map(|message| message.text())));
    assert_eq!(texts, [&["To Lisbon", "Berlin", "A later flight"][..], &["Three nights", "150 euros"]], "{case}");
    let flight = &agents[0].tasks[0];
    let hotel = &agents[1].tasks[0];
    assert_eq!([&flights[1].task, &hotels[1].task], [&Some(flight.id.clone()), &Some(hotel.id.clone())], "{case}");
    assert_eq!((flights[2].context.as_ref(), &flights[2].task), (Some(&flight.context), &None), "{case}");
    assert_eq!(flights[2].references, [flight.id.as_str()], "{case}");
    assert!(flights[0].content().contains(PASSPORT) && hotels[0].content().contains("18:40"), "{case}");
    assert!(!hotels.iter().any(|message| message.content().contains(PASSPORT)), "{case}");
}

fn crash_everywhere(fate: Fate, sdk: Sdk, streams: bool) {
    let mut tally = Tally::default();
    let mut steps = 0;
    while let Some(counts) = crash_at(steps, fate, sdk, streams) {
        tally.add(&counts);
        steps += 1;
    }
    println!("{fate:?}, {sdk:?}, streams {streams}: {steps} steps\n{tally}");
    assert!(steps > 100 && !tally.never().contains(&"engine: doubt found at the agent"), "{steps} steps\n{tally}");
}

#[test]
fn the_trip_survives_a_power_loss_at_every_step() {
    crash_everywhere(Fate::PowerLoss, Sdk::PythonV1, true);
}

#[test]
fn the_trip_comes_out_the_same_whatever_becomes_of_its_notifications() {
    let mut tally = Tally::default();
    for (seed, sdk) in (0..12).zip(Sdk::ALL.into_iter().cycle()) {
        let sim = stage(seed, sdk, true);
        for agent in &mut sim.world().agents {
            agent.pushes = true;
            agent.notifies = true;
        }
        assert_eq!(sim.live(Setup::default(), async |ledger| play(&sim, ledger).await), Some(Ok(())));
        judge(&sim.world().agents, &format!("seed {seed}"));
        let report = sim.report();
        assert_eq!(report.breaches, [], "seed {seed}");
        tally.add(&report.tally);
    }
    assert!(["push: lost", "push: late", "push: taken"].iter().all(|what| !tally.never().contains(what)), "{tally}");
}

#[test]
#[ignore = "takes minutes unless optimised: `cargo test --profile simulation -p a2a-ledger-simulator -- --ignored`"]
fn the_trip_survives_every_fate_at_every_step_on_every_sdk() {
    for (sdk, streams) in Sdk::ALL.into_iter().flat_map(|sdk| [(sdk, true), (sdk, false)]) {
        for fate in [Fate::Kill, Fate::PowerLoss, Fate::FailedSync, Fate::FullDisk] {
            crash_everywhere(fate, sdk, streams);
        }
    }
}
