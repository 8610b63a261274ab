//! `cancel`

use a2a_ledger::{CancelResult, Ledger};
use serde::{Deserialize, Serialize};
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
#[derive(clap::Args, Serialize, Deserialize)]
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

impl Request for Args {
    type Done = CancelResult;

    fn conversation(&self) -> &str {
        &self.conversation
    }

    fn agent(&self) -> Option<&str> {
        Some(&self.agent)
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<CancelResult> {
        self.signature.sign(ledger.get(&self.conversation).await?.cancel(self.agent, self.task)).await
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let (agent, task) = (args.agent.clone(), args.task.clone());
    let (result, conversation) = writing::write(args, cx).await?;
    let state = conversation.task(&agent, &task).map(|task| task.state);
    let json =
        json!({"conversation": conversation.id, "agent": agent, "task_id": task, "cancel": result, "state": state});
    let exit = if result == CancelResult::Confirmed { Exit::Done } else { Exit::NeedsPerson };
    Ok(Output::new(&json, present::cancel(&agent, &task, result).into())
        .masked(&cx.mask(&conversation))
        .with_exit(exit))
}
