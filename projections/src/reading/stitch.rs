//! Joins pieces of text that may be tokens of one sentence, ever longer copies of it, or lines of their own.

use super::marks::is_reasoning;
use crate::Part;

/// A shorter piece could repeat the text before it by chance, as "10" does after "1" and "0".
const UNMISTAKABLE: usize = 8;

/// The text of these parts without their reasoning. Tokens are run together, and other parts get a line each.
pub fn prose(parts: &[Part]) -> String {
    stitch(&pieces(parts), "\n")
}

/// The last thing said in these parts: all of them if they are tokens, and otherwise the last that is not reasoning.
pub fn last_utterance(parts: &[Part]) -> &[Part] {
    if are_tokens(&pieces(parts)) {
        return parts;
    }
    parts.iter().rposition(|part| !is_reasoning(part)).map_or(&[], |last| &parts[last..=last])
}

pub(super) fn pieces(parts: &[Part]) -> Vec<&str> {
    parts.iter().filter(|part| !is_reasoning(part)).filter_map(Part::as_text).filter(|text| !text.is_empty()).collect()
}

/// `between` goes between pieces that stand alone.
pub(super) fn stitch(pieces: &[&str], between: &str) -> String {
    let pieces = without_copies(pieces);
    let streamed = are_tokens(&pieces);
    let mut text = String::new();
    let mut previous: Option<&str> = None;
    for piece in pieces {
        let recaps = piece.trim().len() >= UNMISTAKABLE && previous != Some(piece) && ends_alike(&text, piece);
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
    pieces.windows(2).any(meet_mid_line) || (!middle.is_empty() && (unspaced() || evenly_cut()))
}

/// Leaves out each piece that the next one holds whole, as when every status has all the text so far.
fn without_copies<'a>(pieces: &[&'a str]) -> Vec<&'a str> {
    let grows = |pair: &[&str]| pair[1].starts_with(pair[0]);
    let all_grow = pieces.len() > 2 && pieces.windows(2).all(grows) && pieces.first() != pieces.last();
    let is_copied = |piece: &str, next: &str| {
        let is_phrase = piece.trim().contains(' ') || (piece.len() >= UNMISTAKABLE && piece != next);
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

fn are_sentences(before: &str, after: &str) -> bool {
    before.trim().contains(' ') && before.ends_with(['.', '!', '?', '…']) && after.starts_with(char::is_uppercase)
}

/// Whether all of `part` is in `whole`, word for word, however either is spaced.
pub(super) fn holds(whole: &str, part: &str) -> bool {
    let spaced = |text: &str| format!(" {} ", text.split_whitespace().collect::<Vec<_>>().join(" "));
    spaced(whole).contains(&spaced(part))
}
