//! `open`

use std::time::Duration;

use a2a_ledger::request::OpenConversation;

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, Text, bold, dim},
    parse, present,
    writing::{self, Author},
};

/// Open a conversation. `send` and `fact` do so if needed
///
/// Opening it again adds any new subjects and changes nothing else. Use `extend` to raise its limits.
#[derive(clap::Args)]
pub struct Args {
    /// An id of your choosing
    #[arg(value_name = "CONV")]
    conversation: String,
    /// A person whose data it holds, for `who-knows` and `erase`; may be repeated
    #[arg(long, value_name = "S")]
    subject: Vec<String>,
    /// How many turns it may take before a person is asked [default: as configured, or 100]
    #[arg(long, value_name = "N")]
    turns: Option<u32>,
    /// How many turns each task may take [default: as configured, or 20]
    #[arg(long, value_name = "N")]
    turns_per_task: Option<u32>,
    /// How long from now it expires, such as 5m or 7d [default: as configured, or 24h]
    #[arg(long, value_name = "D", value_parser = parse::positive_duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    author: Author,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let new = cx.conversation(&args.conversation).is_err();
    let open = OpenConversation {
        subjects: args.subject,
        turns: args.turns,
        turns_per_task: args.turns_per_task,
        deadline_ms: writing::millis(args.deadline),
    };
    let (view, conversation) = writing::perform(args.author.request(&args.conversation, open), cx).await?;
    let id = bold(&conversation.id);
    let mut text = Text::new();
    text.line(match (new, conversation.is_open()) {
        (true, _) => Line::from("Opened ") + id + ".",
        (false, true) => id + " is already open, and keeps its limits.",
        (false, false) => id + " has already ended as " + present::status(conversation.status) + ".",
    });
    if conversation.is_open() {
        text.line(dim(present::allowance(&conversation)));
    }
    Ok(Output::new(&view, text).masked(&cx.mask(&conversation)))
}
