//! Scores the model on pairs of questions, and times it.
//!
//! Takes the model's folder and a file in which each line has a label and two questions, with tabs between them.

use std::{collections::BTreeMap, env, error::Error, fs, time::Instant};

use a2a_ledger::semantic::Matcher;

fn main() -> Result<(), Box<dyn Error>> {
    let [model, pairs] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: compare_questions MODEL_FOLDER PAIRS.tsv".into());
    };
    let pairs = fs::read_to_string(pairs)?;
    let start = Instant::now();
    let matcher = Matcher::load(model)?;
    let loading = start.elapsed();

    let mut verdicts = BTreeMap::<&str, Vec<bool>>::new();
    let mut times = Vec::new();
    for line in pairs.lines().filter(|line| !line.starts_with('#')) {
        let [label, earlier, later] = line.split('\t').collect::<Vec<_>>()[..] else {
            return Err(format!("not three columns: {line}").into());
        };
        let start = Instant::now();
        let repeats = matcher.repeats(later, &[earlier.to_owned()]).is_some();
        times.push(start.elapsed());
        verdicts.entry(label).or_default().push(repeats);
        println!("{}\t{line}", if repeats { "repeat" } else { "new" });
    }

    for (label, verdicts) in verdicts {
        eprintln!("{label}: {} of {} are repeats", verdicts.iter().filter(|&&repeats| repeats).count(), verdicts.len());
    }
    times.sort_unstable();
    if let Some(slowest) = times.last() {
        let median = times[times.len() / 2];
        eprintln!("loading: {loading:.1?}; one check: median {median:.0?}, slowest {slowest:.0?}");
    }
    Ok(())
}
