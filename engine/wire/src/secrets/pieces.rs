//! An agent that streams its reply cuts a secret anywhere, so text parts are also read run together.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{PLACEHOLDER, Watchlist, is_coincidence};
use crate::sync::lock;

/// The text of one response that lies on either side of the event in hand.
#[derive(Clone, Default)]
pub(super) struct Surroundings(Arc<Mutex<Around>>);

#[derive(Default)]
struct Around {
    before: String,
    after: String,
}

impl Surroundings {
    /// Says what the stream goes on with, after the event that is concealed next.
    pub fn followed_by(&self, text: String) {
        lock(&self.0).after = text;
    }

    /// Conceals the pieces that `parts` have of a secret which is not all in one part. Says whether there were any.
    pub fn conceal(&self, parts: &mut [Value], watchlist: &Watchlist) -> bool {
        let longest = watchlist.longest_answer();
        if longest == 0 {
            return false;
        }
        let mut around = lock(&self.0);
        let mut joined = std::mem::take(&mut around.before);
        let mut texts = Vec::new();
        for text in parts.iter_mut().filter_map(text_of) {
            joined.push_str(text);
            texts.push((joined.len() - text.len()..joined.len(), text));
        }
        around.before =
            (joined.len().saturating_sub(longest)..).find_map(|at| joined.get(at..)).unwrap_or_default().into();
        joined.push_str(&around.after);

        let found = watchlist.found_in(&joined).into_iter().flat_map(|secret| joined.match_indices(secret));
        let echoes = found.filter(|(at, secret)| !is_coincidence(&joined[..*at], secret, &joined[at + secret.len()..]));
        let mut spans: Vec<_> = echoes.map(|(at, secret)| at..at + secret.len()).collect();
        let mut changed = false;
        // From the last to the first, so that a replacement moves nothing that is still to be replaced.
        spans.sort_by_key(|span| (std::cmp::Reverse(span.end), span.start));
        let mut done = joined.len();
        for span in spans {
            let first = texts.partition_point(|(place, _)| place.end <= span.start);
            // A secret that is whole in one part is concealed with the rest of that part's text.
            if texts.get(first).is_some_and(|(place, _)| place.start <= span.start && span.end <= place.end) {
                continue;
            }
            for (place, text) in texts[first..].iter_mut().take_while(|(place, _)| place.start < span.end) {
                let piece = span.start.max(place.start)..span.end.min(place.end).min(done);
                if !piece.is_empty() {
                    text.replace_range(piece.start - place.start..piece.end - place.start, PLACEHOLDER);
                    changed = true;
                }
            }
            done = done.min(span.start);
        }
        changed
    }
}

fn text_of(part: &mut Value) -> Option<&mut String> {
    if let Value::String(text) = part.get_mut("text")? { Some(text) } else { None }
}
