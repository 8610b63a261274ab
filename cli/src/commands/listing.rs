//! `list` and `find`, which give conversations in brief.

use a2a_ledger::{
    ConversationState, Filter, Had, Label, Status, Timestamp,
    view::{Brief, IdMatch, Waiting},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Line, Output, Text, accent, bold, dim, warn, words},
    parse, present,
    source::Source,
};

/// List conversations, newest first
#[derive(clap::Args)]
pub struct ListArgs {
    /// Only those that are open, done, abandoned, escalated or expired; several with commas
    #[arg(long, visible_alias = "state", value_delimiter = ',', value_parser = status)]
    status: Vec<Status>,
    /// Only those that have a thread with this agent
    #[arg(long)]
    agent: Option<String>,
    /// Only those with this label; may be repeated, and all must match
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<Label>,
    /// Only those that hold this person's data
    #[arg(long, value_name = "S")]
    subject: Option<String>,
    /// Only those that ever had a doubt, resend, anomaly, escalation or refusal; several with commas, and all must match
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = had)]
    had: Vec<Had>,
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

fn had(text: &str) -> std::result::Result<Had, String> {
    let all = [
        ("doubt", Had::Doubt),
        ("resend", Had::Resend),
        ("anomaly", Had::Anomaly),
        ("escalation", Had::Escalation),
        ("refusal", Had::Refusal),
    ];
    parse::choice(text, &all)
}

pub async fn list(args: ListArgs, cx: &Context) -> Result<Output> {
    let mut filter = args.status.into_iter().fold(Filter::default().limit(args.limit as usize), Filter::status);
    filter = args.agent.into_iter().fold(filter, Filter::agent);
    filter = args.label.iter().fold(filter, |filter, label| filter.label(&label.key, &label.value));
    filter = args.subject.into_iter().fold(filter, Filter::subject);
    filter = args.had.into_iter().fold(filter, Filter::had);
    filter = args.since.into_iter().fold(filter, Filter::since);
    filter = args.until.into_iter().fold(filter, Filter::until);
    filter = args.page.into_iter().fold(filter, Filter::page);
    let page = cx.reader()?.list(&filter)?;

    let (briefs, rows): (Vec<_>, Vec<_>) = page.conversations.iter().map(|found| brief(found, cx)).unzip();
    let mut text = Text::new();
    if !rows.is_empty() {
        text.table(HEADINGS, rows);
    } else if page.unreadable.is_empty() {
        text.line("No conversations match.");
    }
    if let Some(next) = page.next {
        text.line(dim(format!("There are more. Add --page {next} for the next ones.")));
    }
    Ok(present::with_unreadable(
        Output::new(&json!({"conversations": briefs, "next": page.next}), text),
        &page.unreadable,
    ))
}

/// Find the conversation behind a trace, context, task or message id
#[derive(clap::Args)]
pub struct FindArgs {
    /// The whole id. The internal id that spans carry is written '#7'
    id: String,
    #[command(flatten)]
    source: Source,
}

pub async fn find(args: FindArgs, cx: &Context) -> Result<Output> {
    let bundle = args.source.open(cx)?;
    let id = args.id.as_str();
    let (found, left_out) = match &bundle {
        Some(bundle) => (bundle.find(id), Vec::new()),
        None => cx.reader()?.find(id).map(|page| (page.conversations, page.unreadable))?,
    };
    if found.is_empty() && left_out.is_empty() {
        let place = if bundle.is_some() { "bundle" } else { "ledger" };
        return Err(Error::usage("unknown_id", format!("Nothing in the {place} has the id \"{id}\""))
            .hint("Give the whole id. An erased conversation cannot be found."));
    }
    let found = found.iter().map(|conversation| describe(conversation, id, &args.source, cx));
    Ok(present::with_unreadable(Output::none().list("conversations", found), &left_out))
}

fn describe(conversation: &ConversationState, id: &str, source: &Source, cx: &Context) -> Output {
    let found = IdMatch::of(conversation, id);
    let mut text = Text::new();
    text.line(bold(&conversation.id) + " (" + present::status(conversation.status) + format!("): {found}"));
    let bundle = source.bundle.as_ref().map(|it| it.to_string_lossy());
    let mut show = vec!["show", &conversation.id];
    show.extend(bundle.iter().flat_map(|path| ["--bundle", path]));
    text.line(accent(format!("  {}", cx.command_line(&show))));
    let (mut json, _) = brief(conversation, cx);
    json["match"] = json!(found);
    Output::new(&json, text).masked(&cx.mask(conversation))
}

const HEADINGS: &[&str] = &["CONVERSATION", "STATUS", "TURNS", "AGENTS", "UPDATED", ""];

/// The conversation's JSON and its row, both masked.
fn brief(conversation: &ConversationState, cx: &Context) -> (Value, [Line; 6]) {
    let mask = cx.mask(conversation);
    let brief = Brief::from(conversation);
    let mut json = json!(brief);
    mask.mask_view(&mut json);
    let note = match Waiting::all(conversation).first() {
        Some(first) => warn(format!("in the inbox: {}", words::state(first.reason))),
        None if conversation.is_open() && conversation.deadline <= cx.now() => warn("overdue"),
        None if conversation.is_busy() => dim("under way"),
        None if conversation.held => dim("legal hold"),
        None => Line::default(),
    };
    let row = [
        bold(mask.mask_text(&conversation.id)),
        present::status(conversation.status),
        brief.turns_used.into(),
        words::list(brief.agents).into(),
        conversation.updated_at.readable().into(),
        note,
    ];
    (json, row)
}
