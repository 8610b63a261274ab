//! `show`

use std::collections::BTreeMap;

use a2a_ledger::{
    AgentName, ConversationState, Timestamp,
    audit::story::{Entry, EntryKind, Quote, Story},
    request::{ReadRemote, RemoteThread, RemoteView},
    view::{ConversationView, FullView, Mask},
};
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, Text, accent, bad, bold, dim, good, warn, words},
    parse,
    present::{self, waiting},
    source::{Source, unknown_record},
    writing::{Author, Holder},
};

/// The columns before a headline.
const MARGIN: usize = 17;

/// Show a conversation, with its attempts, doubts and recoveries
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Show it as it was after this record. `show` and `log` print each record's number
    #[arg(long, value_name = "SEQ", value_parser = parse::seq)]
    at: Option<usize>,
    /// Also ask each agent how it sees its tasks now. This needs a running service, or the configuration
    #[arg(long, conflicts_with_all = ["at", "bundle"])]
    remote: bool,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let records = args.source.records(&args.conversation, cx)?;
    let at = args.at.unwrap_or(records.len());
    let shown = records.get(..at).ok_or_else(|| unknown_record(&records, at))?;
    // A value marked sensitive later is masked in the past too.
    let mask = cx.mask(&ConversationState::fold(&records)?);
    let story = Story::of(shown, &mask)?;
    let conversation = &story.conversation;
    let whole = FullView::of(conversation, at);
    let view = &whole.conversation;

    let mut text = heading(view, conversation.ended_at);
    if at < records.len() {
        text.line(warn(format!("As it was after record {at} of {}.", records.len())));
    }
    text.blank().append(entries(&story.entries)).append(tasks(view));
    if at == records.len() && args.source.bundle.is_none() {
        text.append(what_next(conversation, cx));
    }
    let mut json = json!(whole);
    if args.remote {
        let remote = ask_agents(view, cx).await?.remote;
        text.append(remote_tasks(view, &remote, &mask));
        json["remote"] = json!(remote);
    }
    Ok(Output::new(&json, text).masked(&mask))
}

async fn ask_agents(conversation: &ConversationView, cx: &Context) -> Result<RemoteView> {
    let config = || {
        let config = cx.config()?;
        conversation.threads.keys().try_for_each(|agent| config.require(agent)).map(|()| config)
    };
    let request = Author::default().request(&conversation.conversation, ReadRemote {});
    Holder::find(config, cx).await?.perform(request, cx).await
}

fn heading(conversation: &ConversationView, ended_at: Option<Timestamp>) -> Text {
    let used = match &conversation.hosted {
        Some(hosted) => {
            format!(" · {}, hosted for {}", hosted.agent, hosted.caller.as_deref().unwrap_or("anyone"))
        }
        None => format!(" · {} of {}", conversation.turns_used, words::count(conversation.budget.turns, "turn")),
    };
    let held = if conversation.held { warn(" · legal hold") } else { Line::default() };
    let (end, at) = ended_at.map_or(("deadline", conversation.deadline), |at| ("ended", at));
    let mut text = Text::new();
    text.line(bold(&conversation.conversation) + ": " + present::status(conversation.status) + used + held);
    text.line(dim(format!("Opened {}, {end} {}", conversation.opened_at.readable(), at.readable())));
    if !conversation.subjects.is_empty() {
        text.line(dim("About ") + dim(words::list(&conversation.subjects)));
    }
    if let Some(until) = conversation.retained_until {
        text.line(dim(format!("Kept until {} at least", until.readable())));
    }
    if let Some(erasure) = &conversation.erasure {
        text.line(warn(format!(
            "To be erased as soon as it may be, as {} asked at {}",
            erasure.by,
            erasure.time.readable()
        )));
    }
    text.lines(present::bounds(conversation));
    text.line(dim(format!("Trace {}", conversation.trace_id)));
    text
}

fn tasks(conversation: &ConversationView) -> Text {
    let rows = conversation.tasks().map(|(agent, task)| {
        let context = dim(task.context_id.as_deref().unwrap_or_default());
        [agent.into(), (&task.id).into(), present::task_state(task.state), words::list(&task.turns).into(), context]
    });
    let hosted = conversation.hosted.iter().flat_map(|hosted| {
        hosted.tasks.iter().map(|task| {
            let state = present::task_state(task.state);
            let turns = words::list(1..=task.turns());
            [(&hosted.agent).into(), (&task.id).into(), state, turns.into(), dim(&hosted.context_id)]
        })
    });
    let rows: Vec<_> = rows.chain(hosted).collect();
    let mut text = Text::new();
    if !rows.is_empty() {
        text.blank().table(&["AGENT", "TASK", "STATE", "TURNS", "CONTEXT"], rows);
    }
    text
}

fn what_next(conversation: &ConversationState, cx: &Context) -> Text {
    let mut text = waiting::items(conversation, cx);
    let overdue = conversation.is_open() && conversation.deadline <= cx.now();
    if overdue || conversation.unsettled_turns().any(|turn| turn.escalation.is_none()) {
        let why = if overdue { "The deadline has passed" } else { "Work is under way" };
        text.blank().line(format!("{why}. If no engine is running, finish it with:"));
        text.line(accent(format!("  {}", cx.command_line(&["recover"]))));
    }
    text
}

/// The story, an entry to a line with what was said below it.
fn entries(entries: &[Entry]) -> Text {
    let mut text = Text::new();
    let mut earlier: Option<&Entry> = None;
    for entry in entries {
        let new_day = earlier.is_some_and(|earlier| earlier.time.date() != entry.time.date());
        if new_day {
            text.blank().line(bold(entry.time.date()));
        } else if earlier.is_some_and(|earlier| starts_paragraph(earlier, entry)) {
            text.blank();
        }
        let stamp = dim(format!("{:>4}  {}   ", format!("#{}", entry.seq), &entry.time.time_of_day()[..8]));
        let details = entry.details.iter().map(|detail| dim(" · ") + dim(detail));
        text.line(details.fold(stamp + headline(entry), |line, detail| line + detail));
        entry.quotes.iter().for_each(|quote| present::quote(&mut text, MARGIN, quote));
        earlier = Some(entry);
    }
    text
}

fn starts_paragraph(earlier: &Entry, entry: &Entry) -> bool {
    entry.kind == EntryKind::Turn
        || (earlier.turn.is_some() && matches!(entry.kind, EntryKind::Fact | EntryKind::Note | EntryKind::Milestone))
}

fn headline(entry: &Entry) -> Line {
    let headline = &entry.headline;
    match entry.kind {
        EntryKind::Turn | EntryKind::Milestone => bold(headline),
        EntryKind::Question => accent(headline),
        EntryKind::Result | EntryKind::Recovery => good(headline),
        EntryKind::Doubt | EntryKind::Escalation => warn(headline),
        EntryKind::Failure | EntryKind::Crash => bad(headline),
        _ => headline.into(),
    }
}

/// Tasks as their agents see them now.
fn remote_tasks(conversation: &ConversationView, remote: &BTreeMap<AgentName, RemoteThread>, mask: &Mask) -> Text {
    let mut text = Text::new();
    for (agent, thread) in remote {
        text.blank().line(bold(format!("As {agent} sees it now")));
        if let Some(detail) = &thread.error {
            text.hanging(bad("  It could not be read: "), detail);
        }
        for task in thread.tasks.iter().flatten() {
            let ours = conversation.tasks().find(|(owner, ours)| *owner == agent && ours.id == task.id);
            let ours = ours.map(|(_, ours)| ours.state).filter(|ours| *ours != task.state);
            let differs =
                ours.map_or_else(Line::default, |ours| warn(format!(", but {} in our log", words::state(ours))));
            text.line(Line::from(format!("  Task {}: ", task.id)) + present::task_state(task.state) + differs);
            let history = task.history.iter().map(|said| (if said.from_agent { agent } else { "us" }, &said.message));
            let latest =
                task.message.iter().filter(|message| task.history.iter().all(|said| said.message != **message));
            for (speaker, message) in history.chain(latest.map(|message| (agent.as_str(), message))) {
                text.line(dim(format!("    {speaker}")));
                present::quote(&mut text, 4, &Quote::message(&message.parts, mask));
            }
            task.artifacts.iter().for_each(|artifact| present::quote(&mut text, 4, &Quote::artifact(artifact, mask)));
        }
    }
    text
}
