//! `end`

use serde::Serialize;
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Output, Text, bold, words},
    present::{self, waiting},
    writing::{Request, Signature},
};

/// End a conversation for good, and cancel its open tasks
#[derive(clap::Args)]
#[command(override_usage = "a2a-ledger end [OPTIONS] <CONV> --as <HOW>")]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// How it ends. `done` is refused while any task is open, and `escalated` hands it over to a person
    #[arg(long = "as", ignore_case = true)]
    how: How,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum How {
    Done,
    Abandoned,
    Escalated,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let request = Request::new("end", &args.conversation, json!({"as": args.how})).signed(&args.signature);
    let (done, conversation) = request.perform(cx).await?;
    let turns = format!(", after {}.", words::count(conversation.turns_used(), "turn"));
    let mut text = Text::from(bold(&conversation.id) + " has ended as " + present::status(conversation.status) + turns);
    for (agent, task) in conversation.view().tasks() {
        if let Some(result) = task.cancel {
            text.line(present::cancel(agent, &task.id, result));
        }
    }
    text.append(waiting::items(&conversation, cx));
    Ok(Output::new(&done, text).masked(&cx.mask(&conversation)))
}
