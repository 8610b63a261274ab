//! `resolve`

use a2a_ledger::{TurnNumber, request::ResolveTurn};

use crate::{
    context::Context,
    error::{Exit, Result},
    output::Output,
    present::turn::TurnReport,
    writing::{self, KeyedAuthor},
};

/// Settle a turn in doubt, or any other that is escalated
///
/// First find out from the agent's side whether the message ran. `show` gives the message's id to look for.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("how").required(true))]
#[command(override_usage = "a2a-ledger resolve [OPTIONS] <CONV> <TURN> <--resend|--drop|--task <ID>>")]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The turn's number
    turn: TurnNumber,
    /// Send it again, with the same message id. An agent that did run it may run it twice
    #[arg(long, group = "how")]
    resend: bool,
    /// Give up on it. If it may have arrived, it still counts as possibly told
    #[arg(long, group = "how")]
    drop: bool,
    /// It did arrive, and this is its task
    #[arg(long, value_name = "ID", group = "how", allow_hyphen_values = true)]
    task: Option<String>,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let resolve =
        ResolveTurn { turn: args.turn, resend: args.resend, drop: args.drop, task: args.task.map(Into::into) };
    let (result, conversation) = writing::perform(args.author.request(&args.conversation, resolve), cx).await?;
    let output = TurnReport::of(&conversation, &result)?.output(cx);
    // A dropped turn is no failure, since dropping it is what was asked for.
    Ok(if args.drop { output.with_exit(Exit::Done) } else { output })
}
