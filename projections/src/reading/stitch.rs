//! Joins pieces of text that may be tokens of one sentence, ever longer copies of it, or lines of their own.

use super::marks::is_reasoning;
use crate::Part;

/// A shorter piece could repeat the text before it by chance, as "10" does after "1" and "0".
const SHORTEST_REPEAT: usize = 8;

/// The text of these parts without their reasoning. Tokens are run together, and other parts get a line each.
pub fn prose(parts: &[Part]) -> String {
    stitch(&pieces(parts), "\n")
}

/// Whether these parts are fragments of one text.
pub fn is_running_text(parts: &[Part]) -> bool {
    are_tokens(&without_progress(pieces(parts)))
}

/// Whether these parts say no more than that work is under way.
pub fn is_only_progress(parts: &[Part]) -> bool {
    parts.iter().all(|part| part.as_text().is_some()) && without_progress(pieces(parts)).is_empty()
}

/// Leaves out each whole line that trails off, such as "Searching flights...".
pub(super) fn without_progress(pieces: Vec<&str>) -> Vec<&str> {
    let mut kept: Vec<&str> = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        let line = piece.trim_end();
        let trails_off = (line.ends_with("...") || line.ends_with('…')) && !line.contains('\n');
        let is_phrase = line.contains(' ') || (line.starts_with(char::is_uppercase) && line == *piece);
        let follows_on = piece.starts_with(' ') || kept.last().is_some_and(|before| before.ends_with(' '));
        let goes_on = pieces.get(index + 1).is_some_and(|next| next.starts_with(' '));
        if !(trails_off && is_phrase) || follows_on || goes_on {
            kept.push(piece);
        }
    }
    kept
}

/// The last thing said in these parts: all of them if they are tokens, and otherwise from the last that asks, or
/// failing that, from the last that is not reasoning.
pub fn last_utterance(parts: &[Part]) -> &[Part] {
    if is_running_text(parts) {
        return parts;
    }
    let asks = |part: &Part| !is_reasoning(part) && part.as_text().is_some_and(|text| text.contains('?'));
    let start = parts.iter().rposition(asks).or_else(|| parts.iter().rposition(|part| !is_reasoning(part)));
    start.map_or(&[], |start| &parts[start..])
}

pub(super) fn pieces(parts: &[Part]) -> Vec<&str> {
    parts.iter().filter(|part| !is_reasoning(part)).filter_map(Part::as_text).filter(|text| !text.is_empty()).collect()
}

/// `between` goes between pieces that stand alone.
pub(super) fn stitch(pieces: &[&str], between: &str) -> String {
    let pieces = without_copies(pieces);
    // The last piece can repeat all the others, joined.
    if let [tokens @ .., _, whole] = &pieces[..]
        && !tokens.is_empty()
        && whole.ends_with(['.', '!', '?'])
        && pieces[..pieces.len() - 1].concat() == *whole
    {
        return (*whole).to_owned();
    }
    let streamed = are_tokens(&pieces);
    let mut text = String::new();
    let mut previous: Option<&str> = None;
    for piece in pieces {
        let recaps = piece.trim().len() >= SHORTEST_REPEAT && previous != Some(piece) && ends_alike(&text, piece);
        if recaps {
            continue;
        }
        let apart = |previous| !meet_at_space(previous, piece) && (!streamed || are_sentences(previous, piece));
        if previous.is_some_and(apart) {
            text.push_str(between);
        }
        text.push_str(piece);
        previous = Some(piece);
    }
    text
}

/// Whether these are fragments of running text.
pub(super) fn are_tokens(pieces: &[&str]) -> bool {
    let meet_mid_line = |pair: &[&str]| pair[0].ends_with(' ') || pair[1].starts_with(' ');
    let [first, middle @ .., _] = pieces else { return false };
    // Some scripts have no spaces, and some agents cut their text every so many characters.
    let unspaced = || !pieces.iter().any(|piece| piece.contains(' '));
    let evenly_cut = || middle.iter().all(|piece| piece.chars().count() == first.chars().count());
    // "Step 1 of 3" and "Step 2 of 3" pass those tests without being tokens, and so do "Planning" and "Booking".
    let counts =
        || first.contains(|c: char| c.is_ascii_digit()) && pieces.iter().all(|it| differ_only_in_digits(first, it));
    let is_title = |piece: &&str| {
        piece.len() > 4 && piece.starts_with(char::is_uppercase) && piece.chars().skip(1).all(char::is_lowercase)
    };
    pieces.windows(2).any(meet_mid_line)
        || (!middle.is_empty() && (unspaced() || evenly_cut()) && !counts() && !pieces.iter().all(is_title))
}

/// Whether these are the same but for their numbers.
pub(super) fn differ_only_in_digits(one: &str, other: &str) -> bool {
    let is_no_digit = |c: &char| !c.is_ascii_digit();
    one.chars().filter(is_no_digit).eq(other.chars().filter(is_no_digit))
}

/// Leaves out each piece that the next one holds whole, as when every status has all the text so far.
fn without_copies<'a>(pieces: &[&'a str]) -> Vec<&'a str> {
    let grows = |pair: &[&str]| pair[1].starts_with(pair[0]);
    let all_grow = pieces.len() > 2 && pieces.windows(2).all(grows) && pieces.first() != pieces.last();
    let is_copied = |piece: &str, next: &str| {
        let is_phrase = piece.trim().contains(' ') || (piece.len() >= SHORTEST_REPEAT && piece != next);
        next.starts_with(piece) && (all_grow || is_phrase)
    };
    let kept = pieces.windows(2).filter(|pair| !is_copied(pair[0], pair[1])).map(|pair| pair[0]);
    kept.chain(pieces.last().copied()).collect()
}

fn ends_alike(text: &str, piece: &str) -> bool {
    text.trim_end().ends_with(piece.trim())
}

fn meet_at_space(before: &str, after: &str) -> bool {
    before.ends_with(char::is_whitespace) || after.starts_with(char::is_whitespace)
}

/// Whether one piece ends a sentence and the next begins another. A cut at a fixed length can fall inside "McDonald".
fn are_sentences(before: &str, after: &str) -> bool {
    let is_unpunctuated =
        before.ends_with(char::is_lowercase) && after.contains(' ') && before.chars().count() != after.chars().count();
    let has_ended = before.ends_with(['.', '!', '?', '…']) || is_unpunctuated;
    before.trim().contains(' ') && has_ended && after.starts_with(char::is_uppercase)
}

/// Whether all of `part` is in `whole`, word for word, however either is spaced or ends.
pub(super) fn contains_words(whole: &str, part: &str) -> bool {
    let spaced = |text: &str| {
        let words = text.split_whitespace().map(|word| word.trim_end_matches(['.', '!']));
        format!(" {} ", words.collect::<Vec<_>>().join(" "))
    };
    spaced(whole).contains(&spaced(part))
}
