//! `end`

use a2a_ledger::{End, request::EndConversation};

use crate::{
    context::Context,
    error::Result,
    output::{Output, Text, bold, words},
    present::{self, waiting},
    writing::{self, KeyedAuthor},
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
    author: KeyedAuthor,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum How {
    Done,
    Abandoned,
    Escalated,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let how = match args.how {
        How::Done => End::Done,
        How::Abandoned => End::Abandoned,
        How::Escalated => End::Escalated,
    };
    let (view, conversation) =
        writing::perform(args.author.request(&args.conversation, EndConversation { how }), cx).await?;
    let turns = format!(", after {}.", words::count(conversation.turns_used(), "turn"));
    let mut text = Text::from(bold(&conversation.id) + " has ended as " + present::status(conversation.status) + turns);
    for (agent, task) in view.tasks() {
        if let Some(result) = task.cancel {
            text.line(present::cancel(agent, &task.id, result));
        }
    }
    text.append(waiting::items(&conversation, cx));
    Ok(Output::new(&view, text).masked(&cx.mask(&conversation)))
}
