//! `inbox`

use a2a_ledger::view::Waiting;
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, dim, words},
    present::{unreadable, waiting},
};

/// List what waits for a person, oldest first, each with the commands that settle it
#[derive(clap::Args)]
pub struct Args {
    /// The most to list [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let inbox = cx.reader()?.inbox()?;
    let all = Waiting::across(&inbox.conversations);

    let total = all.len();
    let limit = args.limit.unwrap_or(usize::MAX);
    let items = all.iter().take(limit).map(|(waiting, conversation)| {
        Output::new(&waiting::json(waiting, cx), waiting::item(waiting, cx))
            .masked(&cx.mask(conversation))
            .then(Line::default())
    });
    let summary = match total {
        0 if inbox.unreadable.is_empty() => "Nothing waits for a person.".into(),
        _ if total > limit => dim(format!("The oldest {limit} of {total}.")),
        _ => dim(format!("{} in the inbox.", words::count(total, "item"))),
    };
    Ok(unreadable::noted(Output::json(&json!({"total": total})).list("inbox", items).then(summary), &inbox.unreadable))
}
