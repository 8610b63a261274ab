//! `checkpoint`

use std::{io::Write, path::PathBuf};

use serde_json::json;

use super::verify::Anchors;
use crate::{
    context::Context,
    error::{Error, Result},
    out_file,
    output::{Line, Output, Text, accent, bold, words::count},
};

/// Verify the ledger and sign a checkpoint, against which a cut or rewritten log will show
#[derive(clap::Args)]
pub struct Args {
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    anchors: Anchors,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let checkpoint = args.anchors.verification(&cx.reader()?)?.sign()?;
    let out = args.out.to_string_lossy();
    out_file::write(&args.out, cx, |file| {
        writeln!(file, "{checkpoint}").map_err(|error| Error::io(format!("write {out}"), &error))
    })?;

    let records = count(checkpoint.position(), "record");
    let key = checkpoint.signer().to_string();
    let mut text = Text::new();
    text.line(Line::from(format!("Signed a checkpoint of {records}, and wrote it to ")) + bold(&out) + ".");
    text.line("Keep it where whoever runs the ledger cannot change it. To check against it:");
    text.line(Line::from("  ") + accent(cx.command_line(&["verify", "--checkpoint", &out, "--public-key", &key])));
    let mut json = json!(checkpoint);
    json["out"] = json!(out);
    Ok(Output::new(&json, text))
}
