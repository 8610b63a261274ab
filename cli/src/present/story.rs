//! A conversation's story, an entry to a line with what was said below it.

use a2a_ledger::audit::story::{Entry, EntryKind};

use crate::output::{Line, Text, accent, bad, bold, dim, good, warn};

/// The columns before a headline.
const MARGIN: usize = 17;

pub fn entries(entries: &[Entry]) -> Text {
    let mut text = Text::new();
    let mut earlier: Option<&Entry> = None;
    for entry in entries {
        let new_day = earlier.is_some_and(|earlier| earlier.time.date() != entry.time.date());
        if new_day {
            text.blank().line(bold(entry.time.date()));
        } else if earlier.is_some_and(|earlier| starts_paragraph(earlier, entry)) {
            text.blank();
        }
        let stamp = dim(format!("{:>4}  {}   ", format!("#{}", entry.seq), &entry.time.time_of_day()[..8]));
        let details = entry.details.iter().map(|detail| dim(" · ") + dim(detail));
        text.line(details.fold(stamp + headline(entry), |line, detail| line + detail));
        entry.quotes.iter().for_each(|quote| super::quote(&mut text, MARGIN, quote));
        earlier = Some(entry);
    }
    text
}

fn starts_paragraph(earlier: &Entry, entry: &Entry) -> bool {
    entry.kind == EntryKind::Turn
        || (earlier.turn.is_some() && matches!(entry.kind, EntryKind::Fact | EntryKind::Milestone))
}

fn headline(entry: &Entry) -> Line {
    let headline = &entry.headline;
    match entry.kind {
        EntryKind::Turn | EntryKind::Milestone => bold(headline),
        EntryKind::Question => accent(headline),
        EntryKind::Result | EntryKind::Recovery => good(headline),
        EntryKind::Doubt | EntryKind::Escalation => warn(headline),
        EntryKind::Failure | EntryKind::Crash => bad(headline),
        _ => headline.into(),
    }
}
