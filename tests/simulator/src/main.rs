//! `simulate FIRST..END` runs those seeds and prints the tally. `simulate SEED` tells one run step by step.

use std::{panic, process::ExitCode};

use a2a_ledger_simulator::{Tally, run};

fn main() -> ExitCode {
    let argument = std::env::args().nth(1).unwrap_or_default();
    let range = argument.split_once("..").map(|(first, end)| (first.parse(), end.parse()));
    let verbose = range.is_none();
    let seeds = match (range, argument.parse::<u64>()) {
        (Some((Ok(first), Ok(end))), _) => first..end,
        (_, Ok(seed)) => seed..seed.saturating_add(1),
        _ => {
            eprintln!("usage: simulate FIRST..END | SEED");
            return ExitCode::from(2);
        }
    };
    let mut tally = Tally::default();
    let mut failed = 0;
    for seed in seeds.clone() {
        let breach = match panic::catch_unwind(|| run(seed, verbose)) {
            Ok(report) => {
                tally.add(&report.tally);
                report.breaches.first().map(ToString::to_string)
            }
            Err(_) => Some("the simulator panicked".to_owned()),
        };
        if let Some(breach) = breach {
            failed += 1;
            println!("seed {seed}: {breach}");
        }
        if (seed + 1) % 1000 == 0 {
            eprintln!("{} seeds, {failed} failed", seed + 1 - seeds.start);
        }
    }
    let never = if verbose { Vec::new() } else { tally.never() };
    println!("{tally}{} seeds, {failed} failed. Never occurred: {never:?}", seeds.count());
    ExitCode::from(u8::from(failed > 0 || !never.is_empty()))
}
