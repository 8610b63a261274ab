//! `verify` and `checkpoint`, which show that the log is as it was written.

use std::{io::Write, path::PathBuf};

use a2a_ledger::{
    Reader,
    audit::{Bundle, Detail, PublicKey, Verification},
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    input, out_file,
    output::{Line, Output, Text, accent, bold, dim, good, words::count},
};

/// Check that the ledger, or an exported bundle, is as it was written
#[derive(clap::Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    anchors: Anchors,
    /// Check this bundle instead. It needs no ledger
    #[arg(long, value_name = "FILE", conflicts_with = "checkpoint")]
    bundle: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Anchors {
    /// Also check that the log still begins with what this checkpoint signed. May be repeated
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Accept no signer but this one
    #[arg(long, value_name = "HEX")]
    public_key: Option<PublicKey>,
}

impl Anchors {
    /// A verification against these, which shows a progress bar if stderr is a terminal.
    fn verification<'a>(&self, reader: &'a Reader) -> Result<Verification<'a>> {
        let mut verification = self.public_key.into_iter().fold(reader.verification(), Verification::signer);
        for path in &self.checkpoint {
            verification = verification.against(input::checkpoint(path)?.parse()?);
        }
        let style = ProgressStyle::with_template("Verifying {wide_bar} {percent:>3}%, {eta} left");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        let bar = bar.with_finish(ProgressFinish::AndClear);
        Ok(verification.progress(move |done, total| {
            if bar.length().is_none() {
                bar.set_length(total);
            }
            bar.set_position(done);
        }))
    }
}

pub async fn verify(args: VerifyArgs, cx: &Context) -> Result<Output> {
    if let Some(path) = args.bundle {
        return bundle(input::bundle(&path)?, args.anchors.public_key);
    }
    let verified = args.anchors.verification(&cx.reader()?)?.run()?;
    let records = count(verified.records, "record");
    let conversations = count(verified.conversations, "conversation");
    let erased = if verified.erased > 0 { format!(", and {} erased", verified.erased) } else { String::new() };
    let mut text = Text::from(good("Verified") + format!(" {records} of {conversations}{erased}."));
    match verified.checkpoint {
        Some(position) => text.line(format!("The first {position} are the ones that the checkpoint signed.")),
        None => text.line(dim("That rules out damage. To rule out a cut or rewritten log, give --checkpoint.")),
    };
    if !verified.unsealed {
        text.line(dim("There is no key file, so the records were checked by their hashes and not unsealed."));
    }
    let mut json = json!(verified);
    json["verified"] = true.into();
    Ok(Output::new(&json, text))
}

fn bundle(bundle: Bundle, pinned: Option<PublicKey>) -> Result<Output> {
    let bundle = pinned.into_iter().try_fold(bundle, Bundle::signed_by)?;
    let conversations = bundle.conversations().len();
    let signer = bundle.signer();
    let records: usize = bundle.conversations().iter().map(|conversation| conversation.records.len()).sum();
    let kind = if bundle.detail() == Detail::Full { "full" } else { "redacted" };
    let contents = format!("{} of {}", count(records, "record"), count(conversations, "conversation"));
    let mut text = Text::new();
    text.line(good("Verified") + format!(" a {kind} bundle: {contents}, exported at {}.", bundle.time()));
    text.line(format!("Signed by {signer}"));
    if pinned.is_none() {
        text.line(dim("Anyone can make a key. To be sure whose this is, give --public-key."));
    }
    let json = json!({
        "verified": true, "detail": bundle.detail(), "records": records, "conversations": conversations,
        "time": bundle.time(), "public_key": signer,
    });
    Ok(Output::new(&json, text))
}

/// Verify the ledger and sign a checkpoint, against which a cut or rewritten log will show
#[derive(clap::Args)]
pub struct CheckpointArgs {
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    anchors: Anchors,
}

pub async fn checkpoint(args: CheckpointArgs, cx: &Context) -> Result<Output> {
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
