//! `list`

use a2a_ledger::{Filter, Status, Timestamp};
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Output, Text, dim},
    parse,
    present::{listing, unreadable},
};

/// List conversations, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Only those that are open, done, abandoned, escalated or expired; several with commas
    #[arg(long, visible_alias = "state", value_delimiter = ',', value_parser = status)]
    status: Vec<Status>,
    /// Only those that have a thread with this agent
    #[arg(long)]
    agent: Option<String>,
    /// Only those active at or after this time: 2026-03-12, 2026-03-12T18:40Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse::moment)]
    since: Option<Timestamp>,
    /// Only those opened at or before this time
    #[arg(long, value_name = "TIME", value_parser = parse::moment)]
    until: Option<Timestamp>,
    /// The most to list
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Go on from where an earlier listing stopped: its `next`
    #[arg(long, value_name = "NEXT")]
    page: Option<u64>,
}

fn status(text: &str) -> std::result::Result<Status, String> {
    let all = [Status::Open, Status::Done, Status::Abandoned, Status::Escalated, Status::Expired];
    parse::choice(text, &all.map(|status| (status.as_str(), status)))
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let mut filter = args.status.into_iter().fold(Filter::default().limit(args.limit as usize), Filter::status);
    filter = args.agent.into_iter().fold(filter, Filter::agent);
    filter = args.since.into_iter().fold(filter, Filter::since);
    filter = args.until.into_iter().fold(filter, Filter::until);
    filter = args.page.into_iter().fold(filter, Filter::page);
    let page = cx.reader()?.list(&filter)?;

    let (briefs, rows): (Vec<_>, Vec<_>) = page.conversations.iter().map(|found| listing::brief(found, cx)).unzip();
    let mut text = Text::new();
    if !rows.is_empty() {
        text.table(listing::HEADINGS, rows);
    } else if page.unreadable.is_empty() {
        text.line("No conversations match.");
    }
    if let Some(next) = page.next {
        text.line(dim(format!("There are more. Add --page {next} for the next ones.")));
    }
    Ok(unreadable::noted(Output::new(&json!({"conversations": briefs, "next": page.next}), text), &page.unreadable))
}
