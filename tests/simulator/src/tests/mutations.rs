//! The fuzz targets, on their samples and on seeded mutations of them.

use crate::{dice::Dice, fuzz::TARGETS};

const TOKENS: [&str; 10] = ["null", "\"\"", "[]", "{}", "-1", "1e999", "18446744073709551616", "\\ud800", "\n\n", "\0"];

fn mutate(bytes: &mut Vec<u8>, other: &[u8], dice: &mut Dice) {
    let mut stretch = |length: usize| {
        let start = dice.within(0..length as u64 + 1) as usize;
        start..length.min(start + dice.spread(6) as usize)
    };
    let here = stretch(bytes.len());
    let there = stretch(other.len());
    let new = match dice.within(0..4) {
        0 => other[there].to_vec(),
        1 => dice.one_of(TOKENS).into(),
        2 => here.clone().map(|_| dice.within(0..256) as u8).collect(),
        _ => Vec::new(),
    };
    bytes.splice(here, new);
}

#[test]
fn no_parser_is_upset_by_a_damaged_sample() {
    for target in TARGETS {
        let samples = (target.samples)();
        let mut dice = Dice::new(0);
        for round in 0..target.rounds {
            // The samples go first as they are, in up to half of the rounds.
            let whole = samples.get(round).filter(|_| round < target.rounds / 2);
            let mut input = whole.or_else(|| dice.pick(&samples)).unwrap().clone();
            for _ in 0..whole.map_or(1 + round % 3, |_| 0) {
                mutate(&mut input, dice.pick(&samples).unwrap(), &mut dice);
            }
            let survived = std::panic::catch_unwind(|| (target.run)(&input)).is_ok();
            assert!(survived, "{}: {}", target.name, input.escape_ascii());
        }
    }
}
