//! `hold`

use a2a_ledger::request::SetHold;

use crate::{
    context::Context,
    error::Result,
    output::{Output, bold},
    writing::{self, KeyedAuthor},
};

/// Place a legal hold on a conversation, under which it cannot be erased
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Lift the hold
    #[arg(long)]
    release: bool,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let request = args.author.request(&args.conversation, SetHold { release: args.release });
    let (status, conversation) = writing::perform(request, cx).await?;
    let standing =
        if status.held { " is under a legal hold, and cannot be erased." } else { " is not under a legal hold." };
    Ok(Output::new(&status, (bold(&conversation.id) + standing).into()).masked(&cx.mask(&conversation)))
}
