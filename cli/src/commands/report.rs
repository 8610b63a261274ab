//! `report`

use std::{io::Write, path::PathBuf};

use a2a_ledger::{ConversationState, report::Report};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    out_file,
    output::{Line, Output, bold},
    source::Source,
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
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let records = args.source.records(&args.conversation, cx)?;
    let page = Report::with_mask(&records, cx.mask(&ConversationState::fold(&records)?))?.to_html();

    let out = args.out.to_string_lossy();
    out_file::write(&args.out, cx, |file| {
        file.write_all(page.as_bytes()).map_err(|error| Error::io(format!("write {out}"), &error))
    })?;

    let caution = if cx.reveal() { ", with sensitive values shown" } else { "" };
    let text = Line::from("Wrote ") + bold(&out) + caution + ".";
    Ok(Output::new(&json!({"out": out, "bytes": page.len(), "masked": !cx.reveal()}), text.into()))
}
