//! `cancel`

use a2a_ledger::{CancelResult, request::CancelTask};

use crate::{
    context::Context,
    error::{Exit, Result},
    output::Output,
    present,
    writing::{self, KeyedAuthor},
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
    author: KeyedAuthor,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let cancel = CancelTask { agent: args.agent.into(), task: args.task.into() };
    let (result, conversation) = writing::perform(args.author.request(&args.conversation, cancel), cx).await?;
    let exit = if result.cancel == CancelResult::Confirmed { Exit::Done } else { Exit::NeedsPerson };
    let line = present::cancel(&result.agent, &result.task_id, result.cancel);
    Ok(Output::new(&result, line.into()).masked(&cx.mask(&conversation)).with_exit(exit))
}
