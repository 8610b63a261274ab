//! `simulate FIRST..END [THREADS]` runs those seeds, by default on every core, and prints the tally and each failure.
//! `simulate SEED` tells one run step by step.

use std::{
    collections::BTreeMap,
    num::NonZero,
    ops::Range,
    panic,
    process::ExitCode,
    sync::{Mutex, mpsc},
    thread,
    time::Instant,
};

use a2a_ledger_simulator::{RunReport, Tally, run};

/// Progress is printed after this many seeds.
const PROGRESS_EVERY: u64 = 1000;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let range =
        |text: &str| text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    let has_passed = match &arguments[..] {
        [seed] if !seed.contains("..") => seed.parse().ok().map(tell),
        [seeds] => range(seeds).map(|seeds| run_all(seeds, thread::available_parallelism().map_or(1, NonZero::get))),
        [seeds, threads] => {
            range(seeds).zip(threads.parse().ok()).map(|(seeds, threads)| run_all(seeds, NonZero::get(threads)))
        }
        _ => None,
    };
    let Some(has_passed) = has_passed else {
        eprintln!("usage: simulate FIRST..END [THREADS] | SEED");
        return ExitCode::from(2);
    };
    ExitCode::from(u8::from(!has_passed))
}

fn tell(seed: u64) -> bool {
    let RunReport { tally, breaches, .. } = run(seed, true);
    print!("{tally}");
    breaches.iter().for_each(|breach| println!("seed {seed}: {breach}"));
    breaches.is_empty()
}

fn run_all(seeds: Range<u64>, threads: usize) -> bool {
    let started = Instant::now();
    let seeds = Mutex::new(seeds);
    let next_seed = || seeds.lock().expect("nothing panics while it has the seeds").next();
    let mut tally = Tally::default();
    let mut failures = BTreeMap::new();
    let mut done = 0_u64;
    thread::scope(|scope| {
        let (sender, reports) = mpsc::channel();
        for sender in vec![sender; threads] {
            let play = move |seed| sender.send((seed, panic::catch_unwind(|| run(seed, false)).ok()));
            scope.spawn(move || std::iter::from_fn(next_seed).try_for_each(play).is_ok());
        }
        for (seed, report) in reports {
            report.iter().for_each(|report| tally.add(&report.tally));
            let panicked = Some("the run panicked".to_owned());
            if let Some(failure) = report.map_or(panicked, |it| it.breaches.first().map(ToString::to_string)) {
                eprintln!("seed {seed}: {failure}");
                failures.insert(seed, failure);
            }
            done += 1;
            if done.is_multiple_of(PROGRESS_EVERY) {
                eprintln!("{done} seeds in {:.0?}, {} failed", started.elapsed(), failures.len());
            }
        }
    });
    print!("{tally}");
    failures.iter().for_each(|(seed, failure)| println!("seed {seed}: {failure}"));
    let never = tally.never();
    println!("{done} seeds in {:.0?}, {} failed. Never occurred: {never:?}", started.elapsed(), failures.len());
    failures.is_empty() && never.is_empty()
}
