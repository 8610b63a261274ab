//! `resolve`

use a2a_ledger::{Ledger, Resolve, projections::TurnNumber};
use serde::{Deserialize, Serialize};

use crate::{
    context::Context,
    error::{Exit, Result},
    output::Output,
    present,
    writing::{self, Request, Signature},
};

/// Settle a turn in doubt, or any other that is escalated
///
/// First find out from the agent's side whether the message ran. `show` gives the message's id to look for.
#[derive(clap::Args, Serialize, Deserialize)]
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

impl Request for Args {
    /// The turn whose outcome follows.
    type Done = TurnNumber;

    fn conversation(&self) -> &str {
        &self.conversation
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<TurnNumber> {
        let how = match self.task {
            Some(task) => Resolve::Task(task.into()),
            None if self.resend => Resolve::Resend,
            None => Resolve::Drop,
        };
        let conversation = ledger.get(&self.conversation).await?;
        Ok(self.signature.sign(conversation.resolve(self.turn, how)).await?.turn().turn)
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let dropped = args.drop;
    let (turn, conversation) = writing::write(args, cx).await?;
    let output = present::turn::output(&conversation, turn, cx)?;
    // That a dropped turn goes nowhere is what was asked for.
    Ok(if dropped { output.with_exit(Exit::Done) } else { output })
}
