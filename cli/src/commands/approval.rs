//! `approve` and `deny`

use a2a_ledger::{
    TurnNumber,
    request::{ApproveTurn, DenyTurn},
};

use crate::{
    context::Context,
    error::{Exit, Result},
    output::Output,
    present::turn::TurnReport,
    writing::{self, KeyedAuthor},
};

/// Approve a held turn, and wait until its task asks or ends
///
/// `inbox` shows exactly what would go. The exit code is 3 while one more person must approve.
#[derive(clap::Args)]
pub struct ApproveArgs {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The turn's number
    turn: TurnNumber,
    /// The id of the draft that you read. The approval is refused if that is no longer what would go
    #[arg(long, value_name = "ID")]
    draft: Option<String>,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn approve(args: ApproveArgs, cx: &Context) -> Result<Output> {
    let approve = ApproveTurn { turn: args.turn, draft: args.draft };
    let (result, conversation) = writing::perform(args.author.request(&args.conversation, approve), cx).await?;
    Ok(TurnReport::of(&conversation, &result)?.output(cx))
}

/// Deny a turn that needs approval, so that it is not sent
#[derive(clap::Args)]
pub struct DenyArgs {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The turn's number
    turn: TurnNumber,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn deny(args: DenyArgs, cx: &Context) -> Result<Output> {
    let deny = DenyTurn { turn: args.turn };
    let (result, conversation) = writing::perform(args.author.request(&args.conversation, deny), cx).await?;
    let output = TurnReport::of(&conversation, &result)?.output(cx);
    // A denied turn is no failure, since denying it is what was asked for.
    Ok(if result.needs_person() { output } else { output.with_exit(Exit::Done) })
}
