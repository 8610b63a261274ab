//! Where a command that reads a conversation finds it: in the ledger, or in an exported bundle.

use std::path::PathBuf;

use a2a_ledger::{
    audit::{Bundle, Detail},
    record::Record,
};

use crate::{
    context::Context,
    error::{Error, Result},
    input, suggest,
};

#[derive(clap::Args)]
pub struct Source {
    /// Read a bundle made by `export`, instead of the ledger
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
}

impl Source {
    /// The bundle, verified, if one was given.
    pub fn open(&self, cx: &Context) -> Result<Option<Bundle>> {
        let Some(bundle) = self.bundle.as_deref().map(input::bundle).transpose()? else { return Ok(None) };
        if bundle.detail() != Detail::Full {
            return Err(Error::usage("redacted", "The bundle is redacted, so it can only be verified")
                .hint("Export it again without --redact."));
        }
        cx.mask_among(bundle.conversations().iter().filter_map(|it| it.state.clone()).collect());
        Ok(Some(bundle))
    }

    /// The records of a conversation that must exist.
    pub fn records(&self, id: &str, cx: &Context) -> Result<Vec<Record>> {
        match self.open(cx)? {
            Some(bundle) => records_in(&bundle, id, cx),
            None => cx.records(&cx.reader()?, id),
        }
    }
}

/// The records of a conversation that the bundle must have.
pub fn records_in(bundle: &Bundle, id: &str, cx: &Context) -> Result<Vec<Record>> {
    bundle.conversation(id).map(|bundled| bundled.records.clone()).ok_or_else(|| {
        let states = bundle.conversations().iter().filter_map(|bundled| bundled.state.as_ref());
        let known: Vec<_> = states.map(|state| cx.mask(state).mask_text(&state.id)).collect();
        Error::usage("unknown_conversation", format!("The bundle has no conversation \"{id}\""))
            .hint(suggest::one_of(id, &known))
    })
}

/// The error for an `--at` that is not among these records.
pub fn unknown_record(records: &[Record], at: usize) -> Error {
    Error::usage("unknown_record", format!("The conversation has no record {at}"))
        .hint(format!("Its records are 1 to {}.", records.len()))
}
