//! `extend`

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    context::Context,
    error::{Exit, Result},
    output::{Line, Output, Text, bold},
    parse,
    present::{self, turn::Taken},
    writing::{self, Request, Signature},
};

/// Add to a conversation's budgets or its deadline, and wait for any turn that was held
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("more").required(true).multiple(true))]
#[command(override_usage = "a2a-ledger extend [OPTIONS] <CONV> <--turns <N>|--deadline <D>>")]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Turns to add, to the conversation's budget and to each task's
    #[arg(long, value_name = "N", group = "more")]
    turns: Option<u32>,
    /// Time to add to the deadline, such as 30m or 2d
    #[arg(long, value_name = "D", group = "more", value_parser = parse::duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    signature: Signature,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let body = json!({"turns": args.turns, "deadline_ms": writing::millis(args.deadline)});
    let (done, conversation) =
        Request::new("extend", &args.conversation, body).signed(&args.signature).perform(cx).await?;
    let stored = |held: &Value| Taken::of(&conversation, held);
    let turns = done["turns"].as_array().into_iter().flatten().map(stored).collect::<Result<Vec<_>>>()?;

    let allowance = format!(": {}.", present::allowance(&conversation));
    let mut text = Text::from(Line::from("Extended ") + bold(&conversation.id) + allowance);
    for held in &turns {
        text.blank().append(held.text(cx));
    }
    // As with `send`, the document is the turn that the exit code speaks of.
    let exit = if turns.is_empty() { Exit::Done } else { stored(&done)?.exit() };
    Ok(Output::new(&done, text).masked(&cx.mask(&conversation)).with_exit(exit))
}
