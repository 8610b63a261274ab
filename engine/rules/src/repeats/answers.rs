//! Detects a loop from two answers that give the same fact, whatever the language of the questions.

use projections::Part;
use serde_json::Value;
use spelling::plain;

use super::{
    lexicon,
    words::{self, Word},
};

/// Whether `later` gives those of these facts that `earlier` gave, and says nothing that `earlier` did not.
pub fn same_fact<'a>(earlier: &[Part], later: &[Part], facts: impl Iterator<Item = &'a Value>) -> bool {
    let Some(earlier) = words_in(earlier) else { return false };
    let Some(later) = words_in(later) else { return false };
    // The order counts: "Lisbon to Berlin" is news after "Berlin to Lisbon".
    let mut known = words::meaningful(&earlier).into_iter();
    if !words::meaningful(&later).iter().all(|word| known.any(|it| it.text() == word.text())) {
        return false;
    }
    let earlier = spaced(&earlier);
    let later = spaced(&later);
    let values = facts.filter(|value| !value.is_boolean()).map(|value| words::split(&written(value)));
    let values = values.filter(|value| is_distinctive(value)).map(|value| spaced(&value));
    let given: Vec<String> = values.filter(|value| earlier.contains(value)).collect();
    let Some(longest) = given.iter().max_by_key(|value| value.len()) else { return false };
    // Two facts with one value, such as a billing and a shipping address, are the answers to two questions.
    given.iter().all(|value| later.contains(value)) && given.iter().filter(|value| *value == longest).count() == 1
}

/// A yes, a no or a single digit is the answer to many questions.
fn is_distinctive(value: &[Word]) -> bool {
    let text: String = value.iter().map(Word::text).collect();
    text.len() > 1 && !lexicon::YES_AND_NO.split(' ').any(|word| plain(word) == text)
}

/// None if there is a file among the parts, since it may say something new.
fn words_in(parts: &[Part]) -> Option<Vec<Word>> {
    let texts = parts.iter().map(|part| part.as_text().map(str::to_owned).or_else(|| part.as_data().map(written)));
    Some(words::split(&texts.collect::<Option<Vec<_>>>()?.join("\n")))
}

fn written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// With a space on both sides of each word, a search for a substring finds whole words.
fn spaced(words: &[Word]) -> String {
    words.iter().fold(" ".to_owned(), |text, word| text + word.text() + " ")
}
