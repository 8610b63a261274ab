//! `export` and `report`, which write conversations to a file for someone else to read.

use std::{io::Write, path::PathBuf};

use a2a_ledger::{
    ConversationState,
    audit::{AuditError, Detail, Selection},
    report::{Report, personal_html},
};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    input, out_file,
    output::{
        Line, Output, Text, bold, warn,
        words::{count, list},
    },
    parse, personal, present,
    source::{Source, unknown_record},
};

/// Write a signed bundle, to verify and replay elsewhere
#[derive(clap::Args)]
pub struct ExportArgs {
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
    /// Add proofs that the records are in this checkpoint's tree, and leave out what it cannot prove
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

pub async fn export(args: ExportArgs, cx: &Context) -> Result<Output> {
    let by_id = || Selection::Conversation(args.conversation.unwrap_or_default());
    let selection = args.subject.map_or_else(by_id, Selection::Subject);
    let reader = cx.reader()?;
    let detail = if args.redact { Detail::Redacted } else { Detail::Full };
    let checkpoint = args.checkpoint.as_deref().map(input::checkpoint).transpose()?;
    let export = |file: &mut std::fs::File| match &checkpoint {
        Some(checkpoint) => reader.export_against(checkpoint, &selection, detail, file),
        None => reader.export(&selection, detail, file),
    };
    let exported = out_file::write(&args.out, cx, |file| match (export(file), &selection) {
        (Err(error @ AuditError::NoMatch), Selection::Subject(subject)) => match &reader.near_matches(subject)?[..] {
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
    if exported.later > 0 {
        let later = count(exported.later, "record");
        text.line(warn(format!("Left out {later} that came after the checkpoint. A newer one would cover them.")));
    }
    text.append(present::near_matches(&exported.near_matches, "Not included"));
    let mut json = json!(exported);
    json["out"] = json!(out);
    json["detail"] = json!(detail);
    Ok(Output::new(&json, text))
}

/// Write a conversation as one self-contained HTML page
#[derive(clap::Args)]
pub struct ReportArgs {
    /// The conversation's id
    #[arg(value_name = "CONV", required_unless_present = "subject")]
    conversation: Option<String>,
    /// Instead, all that agents were told about this person, as a page for them. Repeat it for each name that they have
    #[arg(long, value_name = "S", conflicts_with_all = ["conversation", "bundle"])]
    subject: Vec<String>,
    /// Show it as it was after this record. `show` and `log` print each record's number
    #[arg(long, value_name = "SEQ", value_parser = parse::seq, conflicts_with = "subject")]
    at: Option<usize>,
    /// The file to write
    #[arg(long, value_name = "FILE.html")]
    out: PathBuf,
    #[command(flatten)]
    source: Source,
}

pub async fn report(args: ReportArgs, cx: &Context) -> Result<Output> {
    let mut unreadable = Vec::new();
    let page = if let Some(id) = &args.conversation {
        let records = args.source.records(id, cx)?;
        let at = args.at.unwrap_or(records.len());
        // A value marked sensitive later is masked in the past too.
        let mask = cx.mask(&ConversationState::fold(&records)?);
        Report::at(&records, at, mask)?.ok_or_else(|| unknown_record(&records, at))?.to_html()
    } else {
        let record = personal::read(&args.subject, cx)?;
        // As with `export`, a mistyped subject must not give a page that looks like an answer.
        if record.conversations.is_empty() && record.unreadable.is_empty() {
            return Err(AuditError::NoMatch.into());
        }
        unreadable.clone_from(&record.unreadable);
        personal_html(&record)
    };

    let out = args.out.to_string_lossy();
    out_file::write(&args.out, cx, |file| {
        file.write_all(page.as_bytes()).map_err(|error| Error::io(format!("write {out}"), &error))
    })?;

    let caution = if cx.globals.reveal { ", with sensitive values shown" } else { "" };
    let text = Line::from("Wrote ") + bold(&out) + caution + ".";
    let output = Output::new(&json!({"out": out, "bytes": page.len(), "masked": !cx.globals.reveal}), text.into());
    Ok(if unreadable.is_empty() { output } else { present::with_unreadable(output, &unreadable) })
}
