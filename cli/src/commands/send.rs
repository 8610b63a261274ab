//! `send`

use std::path::PathBuf;

use a2a_ledger::Part;
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    input,
    output::Output,
    present::turn::Taken,
    writing::{Request, Signature},
};

/// Send a message, and wait until the task asks or ends, automatic answers included
///
/// The thread decides where it goes. One waiting task is answered. With nothing open, a new task references the one
/// that ended last. With several waiting or one still running, it is refused: say which with --task, or use --new.
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The agent's name in the configuration
    agent: String,
    /// The message. `-` reads it from stdin
    #[arg(allow_negative_numbers = true, required_unless_present_any = ["data", "file", "artifact"])]
    text: Option<String>,
    /// Add a part of structured data; may be repeated
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    data: Vec<String>,
    /// Attach a file; may be repeated
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Pass on an artifact of this conversation, such as 2:itinerary; may be repeated
    #[arg(long, value_name = "TURN:NAME")]
    artifact: Vec<String>,
    /// The task to answer, refine or queue behind
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    task: Option<String>,
    /// Start an independent task at once
    #[arg(long, conflicts_with = "task")]
    new: bool,
    /// Return once the agent has the message. `recover` follows it from there
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    signature: Signature,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let Args { conversation, agent, task, new, no_wait, signature, .. } = args;
    let text = args.text.map(input::text_or_stdin).transpose()?.filter(|text| !text.trim().is_empty());
    let data = args.data.iter().map(|data| input::json("--data", data).map(Part::data));
    let files = args.file.iter().map(|path| input::file(path));
    let parts: Vec<_> = text.map(Part::text).map(Ok).into_iter().chain(data).chain(files).collect::<Result<_>>()?;
    let artifacts = args.artifact.iter().map(|written| input::artifact(&cx.conversation(&conversation)?, written));
    let artifacts: Vec<_> = artifacts.collect::<Result<_>>()?;
    if parts.is_empty() && artifacts.is_empty() {
        return Err(Error::usage("invalid", "The message is empty").hint("Give some text, --data or --file."));
    }
    let body =
        json!({"agent": agent, "parts": parts, "artifacts": artifacts, "task": task, "new": new, "no_wait": no_wait});
    let request = Request::new("send", &conversation, body).signed(&signature).opens(task.is_none());
    let (done, conversation) = request.perform(cx).await?;
    Ok(Taken::of(&conversation, &done)?.output(cx))
}
