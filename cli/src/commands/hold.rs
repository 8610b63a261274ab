//! `hold`

use a2a_ledger::Ledger;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Output, bold},
    writing::{self, Request, Signature},
};

/// Place a legal hold on a conversation, under which it cannot be erased
#[derive(clap::Args, Serialize, Deserialize)]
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

impl Request for Args {
    type Done = ();

    fn conversation(&self) -> &str {
        &self.conversation
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<()> {
        self.signature.sign(ledger.get(&self.conversation).await?.hold(!self.release)).await
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let ((), conversation) = writing::write(args, cx).await?;
    let standing =
        if conversation.held { " is under a legal hold, and cannot be erased." } else { " is not under a legal hold." };
    let json = json!({"conversation": conversation.id, "held": conversation.held});
    Ok(Output::new(&json, (bold(&conversation.id) + standing).into()).masked(&cx.mask(&conversation)))
}
