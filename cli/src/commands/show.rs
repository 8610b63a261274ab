//! `show`

use a2a_ledger::projections::{
    Conversation,
    story::{Story, words},
    view::Shown,
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Line, Output, Text, accent, bold, dim, warn},
    present::{self, waiting},
    source::Source,
    writing,
};

/// Show a conversation as it went, with its attempts, doubts and recoveries in place
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Show it as it was after this record. `show` and `log` print each record's number
    #[arg(long, value_name = "SEQ", value_parser = seq)]
    at: Option<usize>,
    /// Also ask each agent how it sees its tasks now. This needs a running service, or the configuration
    #[arg(long, conflicts_with_all = ["at", "bundle"])]
    remote: bool,
    #[command(flatten)]
    source: Source,
}

fn seq(text: &str) -> std::result::Result<usize, &'static str> {
    text.trim().trim_start_matches('#').parse().ok().filter(|seq| *seq > 0).ok_or("records are numbered from 1")
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let records = args.source.records(&args.conversation, cx)?;
    let at = args.at.unwrap_or(records.len());
    let shown = records.get(..at).ok_or_else(|| {
        Error::usage("unknown_record", format!("The conversation has no record {at}"))
            .hint(format!("Its records are 1 to {}.", records.len()))
    })?;
    // A value marked sensitive later is masked in the past too.
    let mask = cx.mask(&Conversation::fold(&records)?);
    let story = Story::of(shown, &mask)?;
    let conversation = &story.conversation;

    let mut text = heading(conversation);
    if at < records.len() {
        text.line(warn(format!("As it was after record {at} of {}.", records.len())));
    }
    text.blank().append(present::story::entries(&story.entries)).append(tasks(conversation));
    if at == records.len() && args.source.bundle.is_none() {
        text.append(what_next(conversation, cx));
    }
    let mut json = json!(Shown::of(conversation, at));
    if args.remote {
        json["remote"] = ask_agents(conversation, cx).await?;
        text.append(present::remote::text(conversation, &writing::read(&json["remote"])?, &mask));
    }
    Ok(Output::new(&json, text).masked(&mask))
}

async fn ask_agents(conversation: &Conversation, cx: &Context) -> Result<Value> {
    let config = || {
        let config = cx.config()?;
        conversation.threads.keys().try_for_each(|agent| config.require(agent)).map(|()| config)
    };
    Ok(writing::call("remote", json!({"conversation": conversation.id}), config, cx).await?["remote"].take())
}

fn heading(conversation: &Conversation) -> Text {
    let used = match &conversation.hosted {
        Some(hosted) => {
            format!(" · {}, hosted for {}", hosted.agent, hosted.caller.as_deref().unwrap_or("anyone"))
        }
        None => format!(" · {} of {}", conversation.turns_used(), words::count(conversation.budget.turns, "turn")),
    };
    let held = if conversation.held { warn(" · legal hold") } else { Line::default() };
    let (end, at) = conversation.ended_at.map_or(("deadline", conversation.deadline), |at| ("ended", at));
    let mut text = Text::new();
    text.line(bold(&conversation.id) + ": " + present::status(conversation.status) + used + held);
    text.line(dim(format!("Opened {}, {end} {}", words::moment(conversation.opened_at), words::moment(at))));
    if !conversation.subjects.is_empty() {
        text.line(dim("About ") + dim(words::list(&conversation.subjects)));
    }
    text.line(dim(format!("Trace {}", conversation.trace_id())));
    text
}

fn tasks(conversation: &Conversation) -> Text {
    let rows = conversation.tasks().map(|(agent, task)| {
        let context = task.context_id.as_deref().unwrap_or_default();
        [
            agent.into(),
            (&task.id).into(),
            present::task_state(task.state),
            words::list(&task.turns).into(),
            dim(context),
        ]
    });
    let hosted = conversation.hosted.iter().flat_map(|hosted| {
        hosted.tasks.iter().map(|task| {
            let (state, turns) = (present::task_state(task.state), words::list(1..=task.received().count()));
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

fn what_next(conversation: &Conversation, cx: &Context) -> Text {
    let mut text = waiting::items(conversation, cx);
    let overdue = conversation.is_open() && conversation.deadline <= cx.now();
    if overdue || conversation.unsettled().any(|turn| turn.escalation.is_none()) {
        let why = if overdue { "The deadline has passed" } else { "Work is under way" };
        text.blank().line(format!("{why}. If no engine is running, finish it with:"));
        text.line(accent(format!("  {}", cx.command_line(&["recover"]))));
    }
    text
}
