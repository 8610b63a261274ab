//! `hold`

use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Output, bold},
    writing::{Request, Signature},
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
    signature: Signature,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let request = Request::new("hold", &args.conversation, json!({"release": args.release})).signed(&args.signature);
    let (done, conversation) = request.perform(cx).await?;
    let standing =
        if conversation.held { " is under a legal hold, and cannot be erased." } else { " is not under a legal hold." };
    Ok(Output::new(&done, (bold(&conversation.id) + standing).into()).masked(&cx.mask(&conversation)))
}
