//! `send`

use std::path::PathBuf;

use a2a_ledger::{ArtifactRef, Ledger, Part, Pending, Sending, projections::TurnNumber};
use serde::{Deserialize, Serialize};

use crate::{
    context::Context,
    error::{Error, Result},
    input,
    output::Output,
    present,
    writing::{self, Request, Signature},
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

#[derive(Default, Serialize, Deserialize)]
pub struct Message {
    pub conversation: String,
    pub agent: String,
    pub parts: Vec<Part>,
    pub artifacts: Vec<ArtifactRef>,
    pub task: Option<String>,
    pub new: bool,
    pub no_wait: bool,
    pub signature: Signature,
}

impl Message {
    /// Returns once the turn is durable.
    pub async fn start(self, ledger: &Ledger) -> a2a_ledger::Result<Pending> {
        let conversation = self.signature.open(ledger, &self.conversation).await?;
        let mut parts = self.parts.into_iter();
        let mut sending = conversation.send(self.agent, parts.next().unwrap_or_else(|| Part::text("")));
        sending = self.artifacts.into_iter().fold(parts.fold(sending, Sending::part), Sending::artifact);
        sending = self.task.into_iter().fold(sending, Sending::task);
        if self.new {
            sending = sending.new_task();
        }
        sending = self.signature.key.into_iter().fold(sending, Sending::key);
        self.signature.author.sign(sending, Sending::by, Sending::reason).start().await
    }
}

impl Request for Message {
    /// The last turn that it took.
    type Done = TurnNumber;

    fn conversation(&self) -> &str {
        &self.conversation
    }

    fn agent(&self) -> Option<&str> {
        Some(&self.agent)
    }

    fn opens(&self) -> bool {
        self.task.is_none()
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<TurnNumber> {
        let no_wait = self.no_wait;
        let pending = self.start(ledger).await?;
        Ok(if no_wait { pending.delivered().await?.turn } else { pending.outcome().await?.turn().turn })
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let (turn, conversation) = writing::write(parse(args, cx)?, cx).await?;
    present::turn::output(&conversation, turn, cx)
}

fn parse(args: Args, cx: &Context) -> Result<Message> {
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
    Ok(Message { conversation, agent, parts, artifacts, task, new, no_wait, signature })
}
