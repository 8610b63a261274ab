//! Tells, with no model, whether an agent is asking the same thing again.
//!
//! A false alarm stops a healthy conversation, while a miss costs a turn and the budget still ends the loop. So two
//! questions are the same only if every word that carries meaning in one is in the other, in the same order.

mod answers;
pub mod calls;
mod lexicon;
#[cfg(test)]
mod tests;
pub mod words;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use self::answers::same_fact;
use self::{calls::Remainder, words::Word};

/// Longer questions are compared byte for byte, since the rules run on the runtime's threads.
const LONGEST: usize = 16 << 10;

/// Whether two questions are the same once case, accents, punctuation, politeness and inflection are set aside.
pub fn same_question(earlier: &str, later: &str) -> bool {
    if earlier.len().max(later.len()) > LONGEST {
        return earlier == later;
    }
    match calls::compare(earlier, later) {
        None => false,
        Some(Remainder::Nothing) => true,
        Some(Remainder::Prose(earlier, later)) => same_words(&earlier, &later),
    }
}

/// Keys by which a question can be filed. Any two that are [the same](same_question) have a key in common.
pub(crate) fn likeness(question: &str) -> Vec<u64> {
    if question.len() > LONGEST {
        return vec![key(question)];
    }
    let mut keys = keys_of_words(question);
    if let Some((calls, prose)) = calls::key_and_prose(question) {
        keys.extend(keys_of_words(&prose).into_iter().map(|words| key((calls, words))));
    }
    keys
}

/// It stays in memory, so it need not be the same from one release to the next.
pub(crate) fn key(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// One key for each way in which `same_words` compares.
fn keys_of_words(text: &str) -> Vec<u64> {
    let words = words::split(text);
    let mut keys = vec![key(Vec::from_iter(words.iter().map(Word::text)))];
    let meaningful = words::meaningful(&words);
    if !meaningful.is_empty() {
        let Meaning { aspects, topic } = Meaning::of(meaningful);
        keys.push(key((aspects, Vec::from_iter(topic.iter().map(Word::stem)))));
    }
    keys
}

fn same_words(earlier: &str, later: &str) -> bool {
    let earlier = words::split(earlier);
    let later = words::split(later);
    let earlier_meaningful = words::meaningful(&earlier);
    let later_meaningful = words::meaningful(&later);
    if earlier_meaningful.is_empty() || later_meaningful.is_empty() {
        // "Sorry?" has nothing left to compare, and a question with no words may have its meaning in a data part.
        return !earlier.is_empty() && earlier.iter().map(Word::text).eq(later.iter().map(Word::text));
    }
    let earlier = Meaning::of(earlier_meaningful);
    let later = Meaning::of(later_meaningful);
    earlier.aspects == later.aspects && earlier.topic == later.topic
}

/// What a question asks for, and about what.
struct Meaning {
    /// Words such as `date` and `city`, which move about freely: "date of birth", "birth date".
    aspects: Vec<String>,
    /// The other words. Their order tells "Berlin to Lisbon" from "Lisbon to Berlin".
    topic: Vec<Word>,
}

impl Meaning {
    fn of(words: Vec<Word>) -> Self {
        let (aspects, mut topic): (Vec<_>, Vec<_>) = words.into_iter().partition(Word::is_aspect);
        let mut aspects: Vec<_> = aspects.iter().map(|word| word.stem().to_owned()).collect();
        aspects.sort_unstable();
        aspects.dedup();
        topic.dedup_by(|a, b| a.is_direction() && a == b);
        // "The topic of the meeting" is "the meeting's topic".
        let opening = topic.iter().take_while(|word| word.is_exactly("who why how whether")).count();
        let owner = topic[opening..].iter().position(|word| word.owner).unwrap_or(0);
        topic[opening..].rotate_left(owner);
        Self { aspects, topic }
    }
}
