//! `resolve`

use a2a_ledger::TurnNumber;
use serde_json::json;

use crate::{
    context::Context,
    error::{Exit, Result},
    output::Output,
    present::turn::Taken,
    writing::{Request, Signature},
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
    signature: Signature,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let body = json!({"turn": args.turn, "resend": args.resend, "drop": args.drop, "task": args.task});
    let (done, conversation) =
        Request::new("resolve", &args.conversation, body).signed(&args.signature).perform(cx).await?;
    let output = Taken::of(&conversation, &done)?.output(cx);
    // That a dropped turn goes nowhere is what was asked for.
    Ok(if args.drop { output.with_exit(Exit::Done) } else { output })
}
