//! `cancel`

use a2a_ledger::CancelResult;
use serde_json::json;

use crate::{
    context::Context,
    error::{Exit, Result},
    output::Output,
    present,
    writing::{self, Request, Signature},
};

/// Cancel one task
///
/// The exit code is 3 unless the task is then seen canceled.
#[derive(clap::Args)]
#[command(override_usage = "a2a-ledger cancel [OPTIONS] <CONV> <AGENT> --task <ID>")]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The agent that has the task
    agent: String,
    /// The task's id, as `show` gives it
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    task: String,
    #[command(flatten)]
    signature: Signature,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let Args { conversation, agent, task, signature } = args;
    let request = Request::new("cancel", &conversation, json!({"agent": agent, "task": task})).signed(&signature);
    let (done, conversation) = request.perform(cx).await?;
    let result = writing::read(&done["cancel"])?;
    let exit = if result == CancelResult::Confirmed { Exit::Done } else { Exit::NeedsPerson };
    Ok(Output::new(&done, present::cancel(&agent, &task, result).into())
        .masked(&cx.mask(&conversation))
        .with_exit(exit))
}
