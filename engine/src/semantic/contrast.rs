//! Differences that the model cannot be trusted to see.
//!
//! It measures whether two sentences are about the same subject, so it puts "departure date" nearer to "arrival date"
//! than to most true paraphrases. These checks come first, and the model judges only what passes them.

use crate::rules::repeats::words::{self, Word};

/// The model knows only English. Nearly every English question has one of these.
const ENGLISH: &str = "what which who whom when where why how you your the please should shall this is are";

/// A word that one question has and the other lacks is a difference, whatever else is there.
const DECISIVE: &str = "not no non never without two three four five six seven eight nine ten twelve twenty hundred \
    second third another other confirm";

/// Sets of alternatives, each alternative with the words for it.
const ALTERNATIVES: &[&[&str]] = &[
    &["depart start begin outbound source earliest", "arrive end finish final return back inbound target latest"],
    &["date time", "place city country airport address", "who whom", "why reason purpose", "quantity"],
    &["minimum least lowest", "maximum most highest"],
    &["before", "after"],
    &["old previous former", "new next", "current"],
];

pub(super) fn differ(a: &str, b: &str) -> bool {
    let (a, b) = (words::split(a), words::split(b));
    if ![&a, &b].iter().all(|words| words.iter().any(|word| word.is_exactly(ENGLISH))) {
        return true;
    }
    if share_a_frame(&a, &b) {
        return true;
    }
    let (a, b) = (words::meant(&a), words::meant(&b));
    let (only_a, only_b) = (only_in(&a, &b), only_in(&b, &a));
    let is_decisive = |word: &&Word| word.is_particular() || word.is_exactly(DECISIVE);
    // One question narrows the other, or has the same words in another order.
    let contained = only_a.is_empty() || only_b.is_empty();
    let one_word_swapped = only_a.len() == 1 && only_b.len() == 1 && a.len() > 1 && b.len() > 1;
    contained
        || one_word_swapped
        || only_a.iter().chain(&only_b).any(is_decisive)
        || ALTERNATIVES.iter().any(|alternatives| {
            let chosen = |words: &[Word]| -> Vec<bool> {
                alternatives.iter().map(|alternative| words.iter().any(|word| word.is_any(alternative))).collect()
            };
            let (a, b) = (chosen(&a), chosen(&b));
            a.contains(&true) && b.contains(&true) && a != b
        })
}

/// An agent that rephrases changes much. One that keeps the sentence and changes a slot asks the next thing on a form.
fn share_a_frame(a: &[Word], b: &[Word]) -> bool {
    let opening = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let closing = a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count();
    2 * (opening + closing) > a.len().min(b.len())
}

fn only_in<'a>(words: &'a [Word], others: &[Word]) -> Vec<&'a Word> {
    words.iter().filter(|word| !others.contains(word)).collect()
}
