//! `checkpoint` and `consistency`, which write what an auditor holds the log against.

use std::{
    fmt::Display,
    io::Write,
    path::{Path, PathBuf},
};

use serde::Serialize;
use serde_json::{Value, json};

use super::verify::Anchors;
use crate::{
    context::Context,
    error::{Error, Result},
    input, out_file,
    output::{Line, Output, Text, accent, bold, words::count},
};

/// Sign a checkpoint, against which a cut or rewritten log shows
#[derive(clap::Args)]
pub struct CheckpointArgs {
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Verify the whole ledger first, which takes longer on a larger log
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    anchors: Anchors,
}

pub async fn checkpoint(args: CheckpointArgs, cx: &Context) -> Result<Output> {
    let reader = cx.reader()?;
    let verification = args.anchors.verification(&reader)?;
    let checkpoint = if args.verify { verification.sign() } else { verification.sign_unverified() }?;
    let json = write(&checkpoint, &args.out, cx)?;

    let out = args.out.to_string_lossy();
    let records = count(checkpoint.position(), "record");
    let key = checkpoint.signer().to_string();
    let mut text = Text::new();
    text.line(Line::from(format!("Signed a checkpoint of {records}, and wrote it to ")) + bold(&out) + ".");
    text.line("Keep it where whoever runs the ledger cannot change it. To check against it:");
    text.line(Line::from("  ") + accent(cx.command_line(&["verify", "--checkpoint", &out, "--public-key", &key])));
    Ok(Output::new(&json, text))
}

/// Prove that a later checkpoint's log begins with an earlier one's
#[derive(clap::Args)]
pub struct ConsistencyArgs {
    /// The earlier checkpoint's file
    old: PathBuf,
    /// The later checkpoint's file
    new: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub async fn consistency(args: ConsistencyArgs, cx: &Context) -> Result<Output> {
    let proof = cx.reader()?.consistency(&input::checkpoint(&args.old)?, &input::checkpoint(&args.new)?)?;
    let json = write(&proof, &args.out, cx)?;

    let [old, new, out] = [&args.old, &args.new, &args.out].map(|path| path.to_string_lossy());
    let check = cx.command_line(&["verify", "--consistency", &out, "--checkpoint", &old, "--checkpoint", &new]);
    let mut text = Text::new();
    text.line(Line::from("The checkpoints are of one history. Wrote the proof to ") + bold(&out) + ". To check it:");
    text.line(Line::from("  ") + accent(check));
    Ok(Output::new(&json, text))
}

/// Writes a document as one line, and gives its fields with `out`.
fn write(document: &(impl Display + Serialize), path: &Path, cx: &Context) -> Result<Value> {
    let out = path.to_string_lossy();
    out_file::write(path, cx, |file| {
        writeln!(file, "{document}").map_err(|error| Error::io(format!("write {out}"), &error))
    })?;
    let mut json = json!(document);
    json["out"] = json!(out);
    Ok(json)
}
