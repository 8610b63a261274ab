//! Model-labelled pairs of questions, to measure the matchers on. Each line has a kind and two questions.

/// Nothing is fitted to these. A change that their mistakes inspire needs a fresh set to judge it.
pub const HELD_OUT: &str = include_str!("../held-out.tsv");

/// How many pairs of each kind a matcher took for repeats.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Score {
    pub rewordings: usize,
    pub paraphrases: usize,
    pub false_alarms: usize,
}

impl Score {
    pub fn of(pairs: &str, same: impl Fn(&str, &str) -> bool) -> Self {
        let mut score = Self::default();
        for line in pairs.lines().filter(|line| !line.starts_with('#')) {
            let [kind, earlier, later] = line.split('\t').collect::<Vec<_>>()[..] else {
                panic!("not three columns: {line}")
            };
            let count = match kind {
                "rewording" => &mut score.rewordings,
                "paraphrase" => &mut score.paraphrases,
                _ => &mut score.false_alarms,
            };
            *count += usize::from(same(earlier, later));
        }
        score
    }
}
