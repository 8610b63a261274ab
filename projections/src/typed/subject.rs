//! When two subjects are one person.

use std::collections::BTreeSet;

use crate::typed;

/// The form that all of one person's spellings share.
///
/// Invisible characters, runs of spaces and the Unicode form never count. Letter case counts in anything but an email
/// address, since many systems give out ids such as `003aB7` and `003Ab7` to different people.
pub fn person(subject: &str) -> String {
    let visible: String = subject.chars().filter(|c| !is_invisible(*c)).collect();
    let spaced = visible.split_whitespace().collect::<Vec<_>>().join(" ");
    if !is_email_address(&spaced) {
        return typed::composed(&spaced);
    }
    // A capital sigma has two small forms, and which one is right depends on the letters around it.
    typed::composed(&spaced.to_lowercase().replace('ς', "σ"))
}

/// The form that a subject shares with its near matches, which differ from it only in letter case.
pub fn caseless(subject: &str) -> String {
    typed::composed(&person(subject).to_uppercase().to_lowercase())
}

/// Whether two conversations' subjects have a person in common.
pub fn overlap(ours: &BTreeSet<String>, theirs: &BTreeSet<String>) -> bool {
    let ours: BTreeSet<_> = ours.iter().map(|subject| person(subject)).collect();
    theirs.iter().any(|subject| ours.contains(&person(subject)))
}

/// An id that merely has an `@`, such as a URL or `aB7@tenant`, is not taken for one.
fn is_email_address(text: &str) -> bool {
    let Some((local, domain)) = text.split_once('@') else { return false };
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| !c.is_ascii_punctuation() || c == '-');
    !local.is_empty() && !text.contains([' ', '/', '|']) && domain.contains('.') && domain.split('.').all(is_label)
}

/// Unicode's default ignorable code points, which are drawn as nothing.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}'
        | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn these_are_one_person() {
        let people: [&[&str]; 4] = [
            &[
                "bob@example.org",
                "Bob@Example.ORG",
                " bob@example.org\u{200b}",
                "\u{202a}b\u{ad}ob@example.org\u{202c}",
            ],
            &["josé@españa.es", "JOSE\u{301}@ESPAÑA.ES", "jose\u{200d}\u{301}@españa.es"],
            &["νίκος@example.gr", "ΝΊΚΟΣ@example.gr"],
            &["Ana Silva", "Ana  Silva", "Ana\u{a0}Silva", "Ana \u{200b} Silva\n", "\u{feff}Ana\u{3000}Silva"],
        ];
        for spellings in people {
            spellings.iter().for_each(|spelling| assert_eq!(person(spelling), person(spellings[0])));
        }
    }

    #[test]
    fn these_are_only_near_matches() {
        let pairs = [
            ("003aB7", "003Ab7"),
            ("Ana Silva", "ANA  SILVA"),
            ("aB7@tenant", "Ab7@tenant"),
            ("https://example.org/@aB7.x", "https://example.org/@Ab7.x"),
            ("strauß@example.org", "STRAUSS@example.org"),
        ];
        for (one, other) in pairs {
            assert_ne!(person(one), person(other));
            assert_eq!(caseless(one), caseless(other));
        }
    }

    #[test]
    fn these_are_strangers() {
        for (one, other) in [("Ana Silva", "AnaSilva"), ("jose@example.org", "josé@example.org")] {
            assert_ne!(caseless(one), caseless(other));
        }
    }
}
