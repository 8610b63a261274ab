//! `extend`

use std::time::Duration;

use a2a_ledger::request::{ExtendLimits, Headline};

use crate::{
    context::Context,
    error::{Exit, Result},
    output::{Line, Output, Text, bold},
    parse,
    present::{self, turn::TurnReport},
    writing::{self, KeyedAuthor},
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
    author: KeyedAuthor,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let extend = ExtendLimits { turns: args.turns, deadline_ms: writing::millis(args.deadline) };
    let (extended, conversation) = writing::perform(args.author.request(&args.conversation, extend), cx).await?;

    let allowance = format!(": {}.", present::allowance(&conversation));
    let mut text = Text::from(Line::from("Extended ") + bold(&conversation.id) + allowance);
    for held in &extended.turns {
        text.blank().append(TurnReport::of(&conversation, held)?.text(cx));
    }
    let exit = match &extended.headline {
        Headline::Turn(turn) => TurnReport::of(&conversation, turn)?.exit(),
        Headline::NoTurn { .. } => Exit::Done,
    };
    Ok(Output::new(&extended, text).masked(&cx.mask(&conversation)).with_exit(exit))
}
