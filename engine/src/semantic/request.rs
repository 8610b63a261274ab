//! Separates what a message asks from what it says around that.
//!
//! "I did not find that. What is your order number?" says more than "Which order is it?", so the second does not entail
//! the first, though both ask for the same.

use rules::repeats::words::{self, Word};

/// A request with one of these takes its meaning from the sentences around it.
const POINTERS: &str = "it this that these those them one ones";

/// Words with which a message moves on to the next item of a list.
const ONWARD: &str = "now next other another also second third";

/// Words with which a message says that the last answer did not do, with `|` between them.
const COMPLAINTS: &str = "not |n't|n’t|no |sorry|unfortunately|invalid|unable|fail|error|wrong|missing|still|again";

struct Message {
    /// All of it but its courtesies.
    whole: String,
    /// The sentences that ask.
    request: String,
    /// The words that carry meaning in the other sentences.
    context: Vec<Word>,
}

/// The texts to compare: the two requests, or the whole messages if the rest may be what tells them apart.
pub(super) fn comparable(earlier: &str, later: &str) -> (String, String) {
    let lower = later.to_lowercase();
    let complains = COMPLAINTS.split('|').any(|word| lower.contains(word));
    let earlier = Message::new(earlier);
    let later = Message::new(later);
    let moves_on = later
        .context
        .iter()
        .any(|word| (word.is_exactly(ONWARD) || word.is_number() || word.is_name()) && !earlier.context.contains(word));
    let both_have_context = !earlier.context.is_empty() && !later.context.is_empty();
    // "Let us do the morning session", then "Let us do the evening session".
    let parallel = earlier.context.iter().any(|word| word.text().len() > 3 && later.context.contains(word));
    let leans = later.leans_on_context() || (both_have_context && earlier.leans_on_context());
    // "Sender details. What is the IBAN?", then "Recipient information. What is the IBAN?".
    let has_own_subject = both_have_context && !complains;
    match moves_on || parallel || leans || has_own_subject {
        true => (earlier.whole, later.whole),
        false => (earlier.request, later.request),
    }
}

impl Message {
    fn new(text: &str) -> Self {
        let sentences: Vec<&str> = sentences(text).filter_map(without_courtesies).collect();
        let tests: [fn(&str) -> bool; 3] =
            [|sentence| sentence.ends_with('?'), |sentence| sentence.to_lowercase().contains("please"), |_| true];
        let asks = tests.into_iter().find(|test| sentences.iter().any(|sentence| test(sentence)));
        let (request, context): (Vec<&str>, Vec<&str>) =
            sentences.iter().partition(|sentence| asks.is_some_and(|asks| asks(sentence)));
        Self { whole: sentences.join(" "), request: request.join(" "), context: meant(&context.join(" ")) }
    }

    /// "Shall I confirm?" and "Which one?" could be about anything.
    fn leans_on_context(&self) -> bool {
        let points = words::split(&self.request).iter().any(|word| word.is_exactly(POINTERS));
        let meant = meant(&self.request);
        !self.context.is_empty() && (points || meant.is_empty() || meant.iter().any(|word| word.is_exactly("whether")))
    }
}

/// A sentence ends at a line's end, or at a stop that a space and no small letter or digit follow.
fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let ends = text.match_indices(['.', '?', '!', '\n']).map(|(at, _)| at + 1).filter(|&end| {
        let next = text[end..].strip_prefix(' ').map(str::trim_start);
        text[..end].ends_with('\n') || next.is_some_and(|next| next.starts_with(char::is_uppercase))
    });
    ends.chain([text.len()]).scan(0, |start, end| Some(text[std::mem::replace(start, end)..end].trim()))
}

/// Drops opening clauses such as "Sorry to ask again:". None if the sentence has nothing else.
fn without_courtesies(mut sentence: &str) -> Option<&str> {
    while let Some((clause, rest)) = sentence.split_once([',', ':'])
        && meant(clause).is_empty()
    {
        sentence = rest.trim_start();
    }
    (sentence.ends_with('?') || !meant(sentence).is_empty()).then_some(sentence)
}

fn meant(text: &str) -> Vec<Word> {
    words::meaningful(&words::split(text))
}
