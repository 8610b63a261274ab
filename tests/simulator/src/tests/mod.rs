mod broken_engines;
mod checkers;
mod found;
mod keeping;
mod loops;
mod mutations;
mod trip;

use crate::{Tally, run};

const SEEDS: u64 = 300;
const THREADS: usize = 4;

#[test]
fn every_promise_holds_through_every_kind_of_fault() {
    let play = |first| Vec::from_iter((first..SEEDS).step_by(THREADS).map(|seed| (seed, run(seed, false))));
    let threads = Vec::from_iter((0..THREADS as u64).map(|first| std::thread::spawn(move || play(first))));
    let mut tally = Tally::default();
    for (seed, report) in threads.into_iter().flat_map(|thread| thread.join().unwrap()) {
        assert_eq!(report.breaches, [], "see it step by step with `cargo run --bin simulate {seed}`");
        tally.add(&report.tally);
    }
    assert_eq!(tally.never(), [""; 0], "these never occurred, so nothing was shown about them\n{tally}");
}

#[test]
fn a_seed_reproduces_its_run_exactly() {
    let mut digests = Vec::new();
    for seed in 0..8 {
        let first = run(seed, false);
        // Another thread has other hash keys and another scheduler state.
        let second = std::thread::spawn(move || run(seed, false)).join().unwrap();
        assert_eq!(first, second, "seed {seed}");
        assert!(!digests.contains(&first.digest));
        digests.push(first.digest);
    }
}
