//! `open`

use std::time::Duration;

use a2a_ledger::{Ledger, Opening, projections::view::ConversationView};
use serde::{Deserialize, Serialize};

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, Text, bold, dim},
    parse, present,
    writing::{self, Author, Request},
};

/// Open a conversation. `send` and `fact` do so if needed
///
/// Opening it again adds any new subjects and changes nothing else. Use `extend` to raise its limits.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Args {
    /// An id of your choosing
    #[arg(value_name = "CONV")]
    conversation: String,
    /// A person whose data it holds, for `who-knows` and `erase`; may be repeated
    #[arg(long, value_name = "S")]
    subject: Vec<String>,
    /// How many turns it may take before a person is asked [default: as configured, or 100]
    #[arg(long, value_name = "N")]
    turns: Option<u32>,
    /// How many turns each task may take [default: as configured, or 20]
    #[arg(long, value_name = "N")]
    turns_per_task: Option<u32>,
    /// How long from now it expires, such as 5m or 7d [default: as configured, or 24h]
    #[arg(long, value_name = "D", value_parser = parse::positive_duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    author: Author,
}

impl Request for Args {
    /// Whether it is new.
    type Done = bool;

    fn conversation(&self) -> &str {
        &self.conversation
    }

    fn opens(&self) -> bool {
        true
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<bool> {
        let new = ledger.reader().conversation(&self.conversation)?.is_none();
        let mut opening = self.subject.into_iter().fold(ledger.conversation(self.conversation), Opening::subject);
        opening = self.turns.into_iter().fold(opening, Opening::turns);
        opening = self.turns_per_task.into_iter().fold(opening, Opening::turns_per_task);
        opening = self.deadline.into_iter().fold(opening, Opening::deadline);
        self.author.sign(opening, Opening::by, Opening::reason).open().await?;
        Ok(new)
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let (new, conversation) = writing::write(args, cx).await?;
    let id = bold(&conversation.id);
    let mut text = Text::new();
    text.line(match (new, conversation.is_open()) {
        (true, _) => Line::from("Opened ") + id + ".",
        (false, true) => id + " is already open, and keeps its limits.",
        (false, false) => id + " has already ended as " + present::status(conversation.status) + ".",
    });
    if conversation.is_open() {
        text.line(dim(present::allowance(&conversation)));
    }
    Ok(Output::new(&ConversationView::from(&conversation), text).masked(&cx.mask(&conversation)))
}
