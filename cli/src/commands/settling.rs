//! `inbox` lists what waits for a person, and `resolve` and `cancel` settle it.

use a2a_ledger::{
    CancelResult, InboxFilter, Label, TurnNumber,
    request::{CancelTask, ResolveTurn},
    view::Waiting,
};
use serde_json::json;

use crate::{
    context::Context,
    error::{Exit, Result},
    output::{Line, Output, dim, words},
    present::{self, turn::TurnReport, waiting},
    writing::{self, KeyedAuthor},
};

/// List what waits for a person, and the commands that settle it
#[derive(clap::Args)]
pub struct InboxArgs {
    /// Only those that concern this agent
    #[arg(long, value_name = "A")]
    agent: Option<String>,
    /// Only those that wait for this, such as question or in_doubt
    #[arg(long, value_name = "R", value_parser = Waiting::reason_named)]
    reason: Option<&'static str>,
    /// Only those of conversations with this label; may be repeated, and all must match
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<Label>,
    /// The most to list [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go on from where an earlier listing stopped: its `next`
    #[arg(long, value_name = "NEXT")]
    page: Option<u64>,
}

pub async fn inbox(args: InboxArgs, cx: &Context) -> Result<Output> {
    let is_filtered = args.agent.is_some() || args.reason.is_some() || !args.label.is_empty();
    let limit = args.limit.unwrap_or(usize::MAX);
    let mut filter = args.agent.into_iter().fold(InboxFilter::default().limit(limit), InboxFilter::agent);
    filter = args.reason.into_iter().fold(filter, InboxFilter::reason);
    filter = args.label.iter().fold(filter, |filter, label| filter.label(&label.key, &label.value));
    let inbox = cx.reader()?.waiting(&args.page.into_iter().fold(filter, InboxFilter::page))?;

    let total = inbox.total;
    let (shown, next) = match limit {
        0 => (&[][..], None),
        _ => (&inbox.items[..], inbox.next),
    };
    let items = shown.iter().map(|(waiting, conversation)| {
        let mask = cx.mask(conversation);
        Output::new(&waiting::json(waiting, cx), waiting::item(waiting, &mask, cx)).masked(&mask).then(Line::default())
    });
    let summary = match (total, next) {
        (0, _) if is_filtered => "Nothing in the inbox matches.".into(),
        (0, _) => "Nothing waits for a person.".into(),
        (_, Some(next)) => dim(format!("{} of {total}. Add --page {next} for the next ones.", shown.len())),
        _ => dim(format!("{} in the inbox.", words::count(total, "item"))),
    };
    Ok(present::with_unreadable(
        Output::json(&json!({"total": total, "next": next})).list("inbox", items).then(summary),
        &inbox.unreadable,
    ))
}

/// Settle a turn in doubt, or any other that is escalated
///
/// First find out from the agent's side whether the message ran. `show` gives the message's id to look for.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("how").required(true))]
#[command(override_usage = "a2a-ledger resolve [OPTIONS] <CONV> <TURN> <--resend|--drop|--task <ID>>")]
pub struct ResolveArgs {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The turn's number
    turn: TurnNumber,
    /// Send it again, with the same message id. An agent that did run it may run it twice
    #[arg(long, group = "how")]
    resend: bool,
    /// Give up on it. If it may have arrived, it still counts as possibly told
    #[arg(long, group = "how")]
    drop: bool,
    /// It did arrive, and this is its task
    #[arg(long, value_name = "ID", group = "how", allow_hyphen_values = true)]
    task: Option<String>,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn resolve(args: ResolveArgs, cx: &Context) -> Result<Output> {
    let resolve =
        ResolveTurn { turn: args.turn, resend: args.resend, drop: args.drop, task: args.task.map(Into::into) };
    let (result, conversation) = writing::perform(args.author.request(&args.conversation, resolve), cx).await?;
    let output = TurnReport::of(&conversation, &result)?.output(cx);
    // A dropped turn is no failure, since dropping it is what was asked for.
    Ok(if args.drop { output.with_exit(Exit::Done) } else { output })
}

/// Cancel one task
///
/// The exit code is 3 unless the task is then seen canceled.
#[derive(clap::Args)]
#[command(override_usage = "a2a-ledger cancel [OPTIONS] <CONV> <AGENT> --task <ID>")]
pub struct CancelArgs {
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

pub async fn cancel(args: CancelArgs, cx: &Context) -> Result<Output> {
    let cancel = CancelTask { agent: args.agent.into(), task: args.task.into() };
    let (result, conversation) = writing::perform(args.author.request(&args.conversation, cancel), cx).await?;
    let exit = if result.cancel == CancelResult::Confirmed { Exit::Done } else { Exit::NeedsPerson };
    let line = present::cancel(&result.agent, &result.task_id, result.cancel);
    Ok(Output::new(&result, line.into()).masked(&cx.mask(&conversation)).with_exit(exit))
}
