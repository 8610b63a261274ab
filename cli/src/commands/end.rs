//! `end`

use a2a_ledger::{
    End, Ledger,
    projections::{story::words, view::ConversationView},
};
use serde::{Deserialize, Serialize};

use crate::{
    context::Context,
    error::Result,
    output::{Output, Text, bold},
    present::{self, waiting},
    writing::{self, Request, Signature},
};

/// End a conversation for good, and cancel its open tasks
#[derive(clap::Args, Serialize, Deserialize)]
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

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum How {
    Done,
    Abandoned,
    Escalated,
}

impl Request for Args {
    type Done = ();

    fn conversation(&self) -> &str {
        &self.conversation
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<()> {
        let end = match self.how {
            How::Done => End::Done,
            How::Abandoned => End::Abandoned,
            How::Escalated => End::Escalated,
        };
        self.signature.sign(ledger.get(&self.conversation).await?.end(end)).await.map(drop)
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let ((), conversation) = writing::write(args, cx).await?;
    let turns = format!(", after {}.", words::count(conversation.turns_used(), "turn"));
    let mut text = Text::from(bold(&conversation.id) + " has ended as " + present::status(conversation.status) + turns);
    for (agent, task) in conversation.tasks() {
        if let Some(result) = task.cancel.as_ref().and_then(|cancel| cancel.result) {
            text.line(present::cancel(agent, &task.id, result));
        }
    }
    text.append(waiting::items(&conversation, cx));
    Ok(Output::new(&ConversationView::from(&conversation), text).masked(&cx.mask(&conversation)))
}
