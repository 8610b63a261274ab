//! Differences that the model cannot be trusted to see. It judges only the pairs that have none of them.

use rules::repeats::words::{self, Word};

/// The model knows only English. Nearly every English question has one of these.
const ENGLISH: &str = "what which who whom when where why how you your the please should shall this is are did does \
    there it or";

const OPEN: &str = "what which who whom whose when where why how";

pub(super) fn differ(a: &str, b: &str) -> bool {
    if each_has_its_own(&addresses(a), &addresses(b), |_| true) {
        return true;
    }
    let a = words::split(a);
    let b = words::split(b);
    !(has_any(&a, ENGLISH) || has_any(&b, ENGLISH))
        || one_slot_changed(&a, &b)
        || each_has_its_own(&a, &b, Word::is_name)
        || (wants_yes_or_no(&a) && is_open(&b))
        || (wants_yes_or_no(&b) && is_open(&a))
}

/// An agent that rephrases changes much. One that keeps the sentence and changes a word asks the next thing on a form:
/// "What is the delivery date?", then "What is the dispatch date?".
fn one_slot_changed(a: &[Word], b: &[Word]) -> bool {
    a.len() == b.len() && a.iter().zip(b).filter(|(a, b)| a != b).count() == 1
}

/// The model takes Meier for Meyer, and `lee@example.com` for `lea@example.com`.
fn each_has_its_own<T: PartialEq>(a: &[T], b: &[T], counts: fn(&T) -> bool) -> bool {
    let has_own = |words: &[T], others: &[T]| words.iter().any(|word| counts(word) && !others.contains(word));
    has_own(a, b) && has_own(b, a)
}

/// Email addresses, paths and URLs.
fn addresses(text: &str) -> Vec<&str> {
    let words = text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words.filter(|word| word.contains(['@', '/'])).collect()
}

/// To the model, "Would you like a drink?" and "What would you like to drink?" entail each other.
fn wants_yes_or_no(words: &[Word]) -> bool {
    has_any(&words::meaningful(words), "whether") && !has_any(words, OPEN) && !has_any(words, "or")
}

fn is_open(words: &[Word]) -> bool {
    has_any(words, OPEN) && !has_any(&words::meaningful(words), "whether")
}

fn has_any(words: &[Word], list: &str) -> bool {
    words.iter().any(|word| word.is_exactly(list))
}
