//! Model-labelled pairs of questions, to measure the matchers on.

pub(crate) struct Pair {
    /// Thresholds and word lists are fitted to the pairs that are not held out.
    pub held_out: bool,
    /// `reworded`, `paraphrase` or `near_miss`. The first two are repeats.
    pub kind: &'static str,
    pub earlier: &'static str,
    pub later: &'static str,
}

pub(crate) fn all() -> impl Iterator<Item = Pair> {
    include_str!("pairs.tsv").lines().skip(1).map(|line| match line.split('\t').collect::<Vec<_>>()[..] {
        [part, kind, earlier, later] => Pair { held_out: part == "held_out", kind, earlier, later },
        _ => panic!("not four columns: {line}"),
    })
}

/// How many pairs of each kind a matcher took for repeats.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Score {
    pub reworded: usize,
    pub paraphrases: usize,
    pub false_alarms: usize,
}

impl Score {
    pub fn of(held_out: bool, same: impl Fn(&str, &str) -> bool) -> Self {
        let count = |kind| {
            all()
                .filter(|pair| pair.held_out == held_out && pair.kind == kind && same(pair.earlier, pair.later))
                .count()
        };
        Self { reworded: count("reworded"), paraphrases: count("paraphrase"), false_alarms: count("near_miss") }
    }
}
