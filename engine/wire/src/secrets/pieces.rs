//! An agent that streams its reply cuts a secret anywhere, so text parts are also read run together.

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::{PLACEHOLDER, Watchlist, is_coincidence};

/// The end of the text that one response has had so far.
#[derive(Clone, Default)]
pub(super) struct RecentText(Arc<Mutex<String>>);

impl RecentText {
    /// Conceals the pieces that `parts` have of a secret which starts in an earlier part. Says whether there were any.
    ///
    /// Pieces in an earlier event of a stream are on record by then. To know them for what they are would take
    /// fingerprints of the secret's beginnings, from which it could be worked out a character at a time.
    pub fn conceal(&self, parts: &mut [Value], watchlist: &Watchlist) -> bool {
        let longest = watchlist.longest_answer();
        if longest == 0 {
            return false;
        }
        let mut texts: Vec<_> = parts.iter_mut().filter_map(text_of).collect();
        let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut joined = std::mem::take(&mut *tail);
        let mut starts = Vec::new();
        for text in &texts {
            starts.push(joined.len());
            joined.push_str(text);
        }
        *tail = (joined.len().saturating_sub(longest)..).find_map(|at| joined.get(at..)).unwrap_or_default().to_owned();

        let found = watchlist.found_in(&joined).into_iter().flat_map(|secret| joined.match_indices(secret));
        let echoes = found.filter(|(at, secret)| !is_coincidence(&joined[..*at], secret, &joined[at + secret.len()..]));
        let mut cut: Vec<_> = echoes.map(|(at, secret)| at..at + secret.len()).collect();
        let piece_at = |at: usize| starts.partition_point(|start| *start <= at);
        cut.retain(|span| piece_at(span.start) != piece_at(span.end - 1));
        // From the last to the first, so that a replacement moves nothing that is still to be replaced.
        cut.sort_by_key(|span| std::cmp::Reverse(span.end));
        let mut done = joined.len();
        for span in &cut {
            let end = span.end.min(done);
            for index in piece_at(span.start).saturating_sub(1)..piece_at(end.saturating_sub(1)) {
                let start = starts[index];
                let piece = span.start.max(start) - start..end.min(*starts.get(index + 1).unwrap_or(&end)) - start;
                if !piece.is_empty() {
                    texts[index].replace_range(piece, PLACEHOLDER);
                }
            }
            done = done.min(span.start);
        }
        !cut.is_empty()
    }
}

fn text_of(part: &mut Value) -> Option<&mut String> {
    if let Value::String(text) = part.get_mut("text")? { Some(text) } else { None }
}
