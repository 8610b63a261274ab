//! `report`

use std::{fs::OpenOptions, io::Write, path::PathBuf};

use a2a_ledger::report::Report;
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Line, Output, bold},
};

/// Write a conversation as one self-contained HTML page: a timeline, a sequence diagram, and who knows what
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The file to write
    #[arg(long, value_name = "FILE.html")]
    out: PathBuf,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let records = cx.records(&cx.reader()?, &args.conversation)?;
    let page = if cx.reveal() { Report::revealing(&records) } else { Report::of(&records) }?.to_html();

    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true);
    // It holds what the ledger holds, so it starts out as private as the ledger is.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let out = args.out.to_string_lossy();
    let written = options.open(&args.out).and_then(|mut file| file.write_all(page.as_bytes()));
    written.map_err(|error| Error::io(format!("write {out}"), &error))?;

    let caution = if cx.reveal() { ", with sensitive values shown" } else { "" };
    let text = Line::from("Wrote ") + bold(&out) + caution + ".";
    Ok(Output::new(&json!({"out": out, "bytes": page.len(), "masked": !cx.reveal()}), text.into()))
}
