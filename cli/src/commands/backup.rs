//! `backup`

use std::path::PathBuf;

use a2a_ledger::audit::Keys;
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, Text, bold, warn, words::count},
};

/// Copy the ledger, also while it is running. The copy is a ledger: to restore it, use it as one
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty directory
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    /// Copy the keys too. The backup then stands alone, and later erasures do not reach it
    #[arg(long)]
    with_keys: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let backup = cx.reader()?.backup(&args.dir, if args.with_keys { Keys::With } else { Keys::Without })?;
    let dir = args.dir.to_string_lossy();
    let keys = cx.ledger_dir().join("keys");
    let mut text = Text::new();
    text.line(Line::from(format!("Copied {} to ", count(backup.records, "record"))) + bold(&dir) + ".");
    text.line(match backup.with_keys {
        true => warn("It has the keys, so a later erasure will not reach it."),
        false if cx.in_database() => warn("It has no keys, so it can be verified but not read or restored."),
        false => warn(format!("It has no keys. It cannot be read or restored without {}.", keys.display())),
    });
    Ok(Output::new(&json!({"dir": dir, "records": backup.records, "with_keys": backup.with_keys}), text))
}
