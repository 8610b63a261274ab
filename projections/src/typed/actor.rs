//! When two actors may be one person.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;

use super::subject;

/// Whether two actors cannot be counted as two people.
///
/// Letter case, spaces and invisible characters do not count. The JSON API records `desk for ana` when the holder of
/// the token `desk` says that they act for Ana. Only the token is proven, so that actor counts as both of them.
pub fn may_be_same(one: &str, other: &str) -> bool {
    !names(one).is_disjoint(&names(other))
}

fn names(actor: &str) -> BTreeSet<String> {
    let plain = subject::caseless(&actor.nfkc().collect::<String>());
    plain.split(" for ").map(|name| name.replace(' ', "")).collect()
}

#[cfg(test)]
mod tests {
    use super::may_be_same;

    #[test]
    fn a_second_spelling_or_a_shared_token_makes_no_second_person() {
        for (one, other) in [
            ("Ana Silva", "ANA\u{a0} silva"),
            ("Ana Silva", "anasilva"),
            ("ana", "ａn\u{200b}a"),
            ("josé", "JOSE\u{301}"),
            ("desk for ana", "desk for ben"),
            ("desk for Ana", "ana"),
            ("desk for ana", "Desk"),
        ] {
            assert!(may_be_same(one, other), "{one} and {other}");
        }
        assert!(!may_be_same("ana", "anna"));
        assert!(!may_be_same("desk for ana", "bank for ben"));
    }
}
