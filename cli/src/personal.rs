//! One person's record, as `told` and `report` read it.

use a2a_ledger::audit::PersonalRecord;

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Text, warn, words},
    present,
};

/// Reads the record. What only its sender should see goes to stderr, so that the document can be handed over as it is.
pub fn read(subjects: &[String], cx: &Context) -> Result<PersonalRecord> {
    if subjects.iter().any(|subject| subject.trim().is_empty()) {
        return Err(Error::usage("invalid", "A subject is empty"));
    }
    let record = cx.reader()?.personal_record(subjects, cx.globals.reveal)?;
    let mut cautions = Text::new();
    cautions.append(present::near_matches(&record.near_matches, "Not included"));
    let shared: Vec<_> = record.shared().map(|it| record.mask.mask_text(&it.told.conversation)).collect();
    if !shared.is_empty() {
        cautions.line(warn(format!("These have other subjects too, so read them first: {}.", words::list(shared))));
        cautions.line("If those are other names of this person, give each with another --subject.");
    }
    cx.printer.note(&cautions);
    Ok(record)
}
