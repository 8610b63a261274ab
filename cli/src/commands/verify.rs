//! `verify`, which shows that a log, a bundle or a proof is as it was written.

use std::path::{Path, PathBuf};

use a2a_ledger::{
    Reader,
    audit::{AuditError, Bundle, Checkpoint, Detail, PublicKey, Verification},
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    input,
    output::{Output, Text, dim, good, warn, words::count},
};

/// Check that the ledger, a bundle or a proof is as it was written
#[derive(clap::Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    anchors: Anchors,
    /// Check this bundle instead. It needs no ledger
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Check this proof between two checkpoints instead. It needs no ledger
    #[arg(long, value_name = "FILE", conflicts_with = "bundle")]
    consistency: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Anchors {
    /// Also check against what this checkpoint signed. May be repeated
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Accept no signer but this one
    #[arg(long, value_name = "HEX")]
    public_key: Option<PublicKey>,
}

impl Anchors {
    fn accept(&self, signer: PublicKey) -> Result<()> {
        if self.public_key.is_none_or(|key| key == signer) {
            Ok(())
        } else {
            Err(AuditError::WrongSigner(signer).into())
        }
    }

    fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        let read = |path: &PathBuf| input::checkpoint(path).and_then(|read| self.accept(read.signer()).map(|()| read));
        self.checkpoint.iter().map(read).collect()
    }

    fn signed_by(&self, signer: PublicKey) -> Text {
        let mut text = Text::new();
        text.line(format!("Signed by {signer}"));
        if self.public_key.is_none() {
            text.line(dim("Anyone can make a key. To be sure whose this is, give --public-key."));
        }
        text
    }

    /// A verification against these, which shows a progress bar if stderr is a terminal.
    pub fn verification<'a>(&self, reader: &'a Reader) -> Result<Verification<'a>> {
        let verification = self.public_key.into_iter().fold(reader.verification(), Verification::signer);
        let verification = self.checkpoints()?.into_iter().fold(verification, Verification::against);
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
        return bundle(&input::bundle(&path)?, &args.anchors);
    }
    if let Some(path) = args.consistency {
        return consistency(&path, &args.anchors);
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

fn bundle(bundle: &Bundle, anchors: &Anchors) -> Result<Output> {
    anchors.accept(bundle.signer())?;
    let proved = anchors.checkpoints()?.iter().try_fold(None, |_, checkpoint| bundle.against(checkpoint).map(Some))?;
    let conversations = bundle.conversations().len();
    let signer = bundle.signer();
    let records: usize = bundle.conversations().iter().map(|conversation| conversation.records.len()).sum();
    let kind = if bundle.detail() == Detail::Full { "full" } else { "redacted" };
    let contents = format!("{} of {}", count(records, "record"), count(conversations, "conversation"));
    let mut text = Text::new();
    text.line(good("Verified") + format!(" a {kind} bundle: {contents}, as of {}.", bundle.time()));
    text.append(anchors.signed_by(signer));
    let mut json = json!({
        "verified": true, "detail": bundle.detail(), "records": records, "conversations": conversations,
        "time": bundle.time(), "public_key": signer, "checkpoint": null,
    });
    if let Some(proved) = proved {
        let tree = count(proved.checkpoint, "record");
        text.line(format!(
            "Each is in the checkpoint's tree of {tree}, and none is missing before the last one shown."
        ));
        text.line(warn("It cannot show:"));
        for sentence in &proved.cannot_show {
            text.line(format!("  {sentence}"));
        }
        json["checkpoint"] = json!(proved.checkpoint);
        json["unbound"] = json!(proved.unbound);
        json["cannot_show"] = json!(proved.cannot_show);
    } else {
        text.line(dim(
            "That rests on the signer's word. To check it against a checkpoint of yours, give --checkpoint.",
        ));
    }
    Ok(Output::new(&json, text))
}

fn consistency(path: &Path, anchors: &Anchors) -> Result<Output> {
    let mut checkpoints = anchors.checkpoints()?;
    checkpoints.sort_by_key(Checkpoint::position);
    let [old, new] = &checkpoints[..] else {
        return Err(
            Error::usage("usage", "A consistency proof is between two checkpoints").hint("Give --checkpoint twice.")
        );
    };
    input::consistency(path)?.check(old, new)?;
    let later = count(new.position(), "record");
    let mut text =
        Text::from(good("Verified") + format!(" that the log of {later} begins with the earlier {}.", old.position()));
    text.append(anchors.signed_by(new.signer()));
    let json = json!({"verified": true, "from": old.position(), "to": new.position(), "public_key": new.signer()});
    Ok(Output::new(&json, text))
}
