//! Splits a question into words, and keeps those that carry its meaning.

use std::{collections::BTreeMap, sync::LazyLock};

use spelling::{is_unspaced, plain};

use super::lexicon;

/// A word, a number, a symbol, or one character of a script that is written without spaces.
#[derive(Clone, Debug, Default)]
pub struct Word {
    text: String,
    stem: String,
    /// It has a capital in mid-sentence.
    name: bool,
    starts_clause: bool,
    ends_clause: bool,
    /// It follows "of", so it could as well have come first.
    pub owner: bool,
}

/// Names are not inflected: Robert is not Roberts.
impl PartialEq for Word {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text || (self.stem == other.stem && !(self.name && other.name))
    }
}

impl Word {
    fn new(text: &str) -> Self {
        Self { text: text.to_owned(), stem: stem(text), ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn stem(&self) -> &str {
        &self.stem
    }

    pub fn is_aspect(&self) -> bool {
        self.is_any(lexicon::ASPECTS)
    }

    pub fn is_direction(&self) -> bool {
        self.is_any("depart arrive")
    }

    /// Whether it is a form of one of these words.
    pub fn is_any(&self, words: &str) -> bool {
        words
            .split_whitespace()
            .any(|word| word.as_bytes().first() == self.stem.as_bytes().first() && stem(word) == self.stem)
    }

    pub fn is_name(&self) -> bool {
        self.name && self.text != "i"
    }

    pub fn is_number(&self) -> bool {
        self.text.contains(char::is_numeric)
    }

    pub fn is_exactly(&self, words: &str) -> bool {
        words.split_whitespace().any(|word| word == self.text)
    }
}

pub fn split(question: &str) -> Vec<Word> {
    // Each plain character, and whether it was a capital.
    let chars = question.chars().flat_map(|c| {
        plain(c.encode_utf8(&mut [0; 4])).chars().map(|plain| (plain, c.is_uppercase())).collect::<Vec<_>>()
    });
    let chars: Vec<(char, bool)> = chars.collect();
    let is = |at: usize, test: fn(&char) -> bool| chars.get(at).is_some_and(|(c, _)| test(c));
    let mut words = Vec::<Word>::new();
    let mut at = 0;
    let mut starts_sentence = true;
    let mut starts_clause = true;
    while let Some(&(first, capital)) = chars.get(at) {
        let minus = first == '-' && is(at + 1, char::is_ascii_digit) && !is(at.wrapping_sub(1), is_letter);
        let start = at;
        at += 1;
        if is_punctuation(first) && !minus {
            starts_sentence |= ".?!:\n。".contains(first);
            starts_clause |= starts_sentence || ",;(、".contains(first);
            words.last_mut().into_iter().for_each(|last| last.ends_clause = starts_clause);
            continue;
        }
        // 1.5, 1:5 and 1/5 are three different things, and none of them is 1 and 5.
        let in_number = |at: usize| {
            is(at, |c| ".,:/-".contains(*c)) && is(at - 1, char::is_ascii_digit) && is(at + 1, char::is_ascii_digit)
        };
        while (minus || is_letter(&first)) && (is(at, is_letter) || in_number(at)) {
            at += 1;
        }
        let text: String = chars[start..at].iter().map(|(c, _)| c).collect();
        words.push(Word { name: capital && !starts_sentence, starts_clause, ..Word::new(&text) });
        starts_sentence = false;
        starts_clause = false;
    }
    words.last_mut().into_iter().for_each(|last| last.ends_clause = true);
    words
}

/// What is neither punctuation nor a letter is a word to itself: €, %, an emoji, an ideograph.
fn is_letter(c: &char) -> bool {
    let indic = matches!(c, '\u{900}'..='\u{dff}') && !is_punctuation(*c);
    (c.is_alphanumeric() || indic) && !is_unspaced(*c)
}

fn is_punctuation(c: char) -> bool {
    c.is_whitespace()
        || (c.is_ascii_punctuation() && !"$%+<=>".contains(c))
        || matches!(c, '¡' | '¿' | '«' | '»' | '·' | '،' | '؛' | '؟' | '۔' | '।' | '՞' | '։' | '・')
        || matches!(c, '\u{2016}'..='\u{2027}' | '\u{3001}'..='\u{3003}' | '\u{3008}'..='\u{3011}')
}

/// Strips an English ending. A plural in `s` is common to several other languages.
fn stem(word: &str) -> String {
    if !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return word.to_owned();
    }
    let endings = [("ies", "y"), ("ied", "y"), ("ss", "ss"), ("s", ""), ("ing", ""), ("ed", ""), ("e", "")];
    let mut stem = word.to_owned();
    for (ending, instead) in endings {
        let Some(rest) = stem.strip_suffix(ending).filter(|rest| rest.len() + instead.len() >= 3) else { continue };
        // A short word keeps its e, or plan would be plane and car would be care.
        if ending == "ss" || (ending == "e" && rest.len() <= 4 && !rest.ends_with(['x', 'h', 'v', 's', 'c'])) {
            break;
        }
        stem = format!("{rest}{instead}");
    }
    match stem.as_bytes() {
        [_, _, .., a, b] if a == b && stem != word && *b != b's' => stem[..stem.len() - 1].to_owned(),
        [_, _, _, .., b'l', b'l'] => stem[..stem.len() - 1].to_owned(),
        _ => stem,
    }
}

/// Stock phrases by their first word, longest first, each with what it means.
type Phrases = BTreeMap<String, Vec<(Vec<String>, &'static str)>>;

static PHRASES: LazyLock<Phrases> = LazyLock::new(|| {
    let mut phrases = Phrases::new();
    for (meaning, spellings) in lexicon::PHRASES {
        for spelling in spellings.split(',') {
            let words: Vec<String> = split(spelling).into_iter().map(|word| word.text).collect();
            if let Some(first) = words.first() {
                phrases.entry(first.clone()).or_default().push((words, meaning));
            }
        }
    }
    phrases.values_mut().for_each(|list| list.sort_by_key(|(words, _)| std::cmp::Reverse(words.len())));
    phrases
});

/// The words that carry the meaning, with stock phrases put into one form.
pub fn meaningful(words: &[Word]) -> Vec<Word> {
    let mut meaningful = Vec::<Word>::new();
    let mut at = 0;
    while let Some(word) = words.get(at) {
        let rest = &words[at..];
        let starts_with = |phrase: &[String]| rest.iter().map(Word::text).take(phrase.len()).eq(phrase);
        let phrase = PHRASES.get(&word.text).into_iter().flatten().find(|(phrase, _)| starts_with(phrase));
        let (length, meaning) = phrase.map_or((1, None), |(phrase, meaning)| (phrase.len(), Some(*meaning)));
        // "Do you want a room?" is not "Which room do you want?".
        let is_request =
            word.is_exactly("can could") || rest.iter().take(3).any(|word| word.is_exactly(lexicon::POLITE));
        if word.starts_clause && word.is_exactly(lexicon::AUXILIARIES) && !(is_request && meaning.is_some()) {
            meaningful.push(Word::new("whether"));
        }
        match meaning.or_else(|| in_context(word, at.checked_sub(1).map(|at| &words[at]), rest.get(1))) {
            Some(meaning) => meaningful.extend(meaning.split_whitespace().map(Word::new)),
            None => {
                let mut before = words[..at].iter().rev().take(2).skip_while(|word| word.is_exactly("the your"));
                meaningful.push(Word { owner: before.next().is_some_and(|word| word.text == "of"), ..word.clone() });
            }
        }
        at += length;
    }
    // "Flying from" says no more than "from".
    if meaningful.iter().any(Word::is_direction) {
        meaningful.retain(|word| !word.is_any(lexicon::TRAVELLING));
    }
    meaningful
}

/// What a small word means where it stands. None if it means itself.
fn in_context(word: &Word, before: Option<&Word>, after: Option<&Word>) -> Option<&'static str> {
    let stranded = word.ends_clause || after.is_some_and(|after| after.is_exactly("which what where"));
    // The A of "plan A" and the AM of "9 am" are not grammar.
    let is_label = (word.ends_clause && word.text.len() == 1 && word.text != "s")
        || (word.name && word.text == "a" && before.is_some_and(|before| !before.name))
        || (word.is_exactly("a am") && before.is_some_and(|before| before.text.starts_with(char::is_numeric)));
    match word.text() {
        "from" if stranded => Some("depart"),
        "to" | "into" if stranded => Some("arrive"),
        "number" if after.is_some_and(|after| after.text == "of") => Some("quantity"),
        _ if word.is_exactly(lexicon::GRAMMAR) && !is_label => Some(""),
        _ => None,
    }
}
