//! Finds any of a conversation's push tokens in a text, in a time that does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};

/// Tokens that start with the same two bytes are found by one search.
const START: usize = 2;

/// Each turn has a token. They start with their conversation's number, so they have few starts and few lengths.
#[derive(Default)]
pub(super) struct Tokens {
    all: BTreeSet<String>,
    lengths_by_start: BTreeMap<Vec<u8>, BTreeSet<usize>>,
}

impl Tokens {
    pub fn add(&mut self, token: String) {
        let start = token.bytes().take(START).collect();
        self.lengths_by_start.entry(start).or_default().insert(token.len());
        self.all.insert(token);
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn found_in<'a>(&self, text: &'a str) -> BTreeSet<&'a str> {
        let mut found = BTreeSet::new();
        for (start, lengths) in &self.lengths_by_start {
            let Some(first) = start.first() else { continue };
            let places = memchr::memchr_iter(*first, text.as_bytes());
            for at in places.filter(|at| text.as_bytes()[*at..].starts_with(start)) {
                let candidates = lengths.iter().filter_map(|length| text.get(at..at + length));
                found.extend(candidates.filter(|candidate| self.all.contains(*candidate)));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::Tokens;

    #[test]
    fn each_token_is_found_wherever_it_starts() {
        let mut tokens = Tokens::default();
        ["11.1.aa", "11.10.bb", "11.2.cc", "MTEu"].into_iter().for_each(|token| tokens.add(token.to_owned()));
        let found = tokens.found_in("111.1.aa, é11.10.bbé, 11.2.cd, 11.2.é and MTEu");
        assert_eq!(Vec::from_iter(found), ["11.1.aa", "11.10.bb", "MTEu"]);
    }
}
