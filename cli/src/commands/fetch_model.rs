//! `fetch-model`

use std::path::PathBuf;

use a2a_ledger::semantic::{self, HUB, MODEL};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Output, Text, dim},
};

/// Download the model that recognises rephrased questions
///
/// This is MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli, about 380 MB. No other command downloads it.
#[derive(clap::Args)]
pub struct Args {
    /// The folder to put it in
    dir: PathBuf,
    /// The Hugging Face hub, or a mirror of it
    #[arg(long, value_name = "URL", env = "HF_ENDPOINT", default_value = HUB)]
    hub: String,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    cx.printer.say(&dim(format!("Fetching {MODEL} ...")).into())?;
    let written = semantic::fetch(&args.hub, &args.dir).await.map_err(|error| {
        Error::failed("model", error).hint("Run this again to fetch what is missing, or name a mirror with --hub.")
    })?;
    let dir = std::path::absolute(&args.dir).unwrap_or(args.dir).display().to_string();
    let mut text = Text::new();
    text.line(format!("The model is in {dir}. To use it, add to the configuration:")).blank();
    text.line("[loops]").line(format!("model = {}", json!(dir)));
    Ok(Output::new(&json!({"model": MODEL, "dir": dir, "downloaded": written.len()}), text))
}
