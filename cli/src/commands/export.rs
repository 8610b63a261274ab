//! `export`

use std::path::PathBuf;

use a2a_ledger::audit::{AuditError, Detail, Selection};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    out_file,
    output::{
        Line, Output, Text, bold, warn,
        words::{count, list},
    },
    present::listing,
};

/// Write a conversation, or all of one person's, as a signed bundle that can be verified and replayed elsewhere
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV", required_unless_present = "subject", conflicts_with = "subject")]
    conversation: Option<String>,
    /// Every conversation about this person
    #[arg(long, value_name = "S")]
    subject: Option<String>,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Keep only times, hashes and the kinds of event. Such a bundle verifies, and cannot be replayed
    #[arg(long)]
    redact: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let by_id = || Selection::Conversation(args.conversation.unwrap_or_default());
    let selection = args.subject.map_or_else(by_id, Selection::Subject);
    let reader = cx.reader()?;
    let detail = if args.redact { Detail::Redacted } else { Detail::Full };
    let exported =
        out_file::write(&args.out, cx, |file| match (reader.export(&selection, detail, file), &selection) {
            (Err(error @ AuditError::NoMatch), Selection::Subject(subject)) => match &reader.near_matches(subject)?[..]
            {
                [] => Err(error.into()),
                near => Err(Error::from(error).hint(format!("These differ only in letter case: {}", list(near)))),
            },
            (exported, _) => Ok(exported?),
        })?;

    let out = args.out.to_string_lossy();
    let contents =
        format!("{} of {}", count(exported.records, "record"), count(exported.conversations, "conversation"));
    let mut text = Text::new();
    text.line(Line::from(format!("Wrote {contents} to ")) + bold(&out) + if args.redact { ", redacted." } else { "." });
    if !args.redact {
        text.line(warn("It holds everything in the clear, sensitive values too, and erasure will not reach it."));
    }
    text.append(listing::near_matches(&exported.near_matches, "Not included"));
    let json = json!({"out": out, "detail": detail, "conversations": exported.conversations, "records": exported.records, "near_matches": exported.near_matches});
    Ok(Output::new(&json, text))
}
