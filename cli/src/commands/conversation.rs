//! `open`, `fact`, `extend`, `hold` and `end`, which change a conversation as a whole.

use std::{collections::BTreeMap, time::Duration};

use a2a_ledger::{
    AgentName, End, Label,
    request::{EndConversation, ExtendLimits, Headline, OpenConversation, RecordFact, SetHold},
};

use crate::{
    context::Context,
    error::{Error, Exit, Result},
    input,
    output::{Line, Output, Text, bold, dim, warn, words},
    parse,
    present::{self, turn::TurnReport, waiting},
    writing::{self, Author, KeyedAuthor},
};

/// Open a conversation. `send`, `fact` and `note` do so if needed
///
/// Opening it again adds any new subjects and labels, and changes nothing else. Use `extend` to raise its limits.
#[derive(clap::Args)]
pub struct OpenArgs {
    /// An id of your choosing
    #[arg(value_name = "CONV")]
    conversation: String,
    /// A person whose data it holds, for `who-knows` and `erase`; may be repeated
    #[arg(long, value_name = "S")]
    subject: Vec<String>,
    /// A label to list it by and to confine callers to; may be repeated, up to 16. It can never be changed
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<Label>,
    /// The only agents that it may send to. The list can never be changed
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    agents: Option<Vec<String>>,
    /// How many turns it may take before a person is asked [default: as configured, or 100]
    #[arg(long, value_name = "N")]
    turns: Option<u32>,
    /// How many turns each task may take [default: as configured, or 20]
    #[arg(long, value_name = "N")]
    turns_per_task: Option<u32>,
    /// How long from now it expires, such as 5m or 7d [default: as configured, or 24h]
    #[arg(long, value_name = "D", value_parser = parse::positive_duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    author: Author,
}

pub async fn open(args: OpenArgs, cx: &Context) -> Result<Output> {
    let new = cx.conversation(&args.conversation).is_err();
    let mut labels = BTreeMap::new();
    for Label { key, value, .. } in args.label {
        if labels.insert(key.clone(), value.clone()).is_some_and(|other| other != value) {
            return Err(Error::usage("invalid", format!("There are two values for the label {key}")).hint("Give one."));
        }
    }
    let open = OpenConversation {
        subjects: args.subject,
        labels,
        agents: args.agents.map(agent_names),
        turns: args.turns,
        turns_per_task: args.turns_per_task,
        deadline_ms: writing::millis(args.deadline),
    };
    let (view, conversation) = writing::perform(args.author.request(&args.conversation, open), cx).await?;
    let id = bold(&conversation.id);
    let mut text = Text::new();
    text.line(match (new, conversation.is_open()) {
        (true, _) => Line::from("Opened ") + id + ".",
        (false, true) => id + " is already open, and keeps its limits.",
        (false, false) => id + " has already ended as " + present::status(conversation.status) + ".",
    });
    if conversation.is_open() {
        text.line(dim(present::allowance(&conversation)));
    }
    text.lines(present::bounds(&view));
    Ok(Output::new(&view, text).masked(&cx.mask(&conversation)))
}

fn agent_names(typed: Vec<String>) -> Vec<AgentName> {
    typed.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).map(AgentName::from).collect()
}

/// Record a fact, and say which agents may know it
///
/// A new fact goes to no agent. A new version keeps the old release, unless --share, --on-request or --withhold
/// replaces all of it. Nothing is sent until the next message.
#[derive(clap::Args)]
pub struct FactArgs {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The fact's name
    name: String,
    /// Its value, as text. `-` reads it from stdin
    #[arg(allow_negative_numbers = true)]
    value: String,
    /// Parse the value as JSON
    #[arg(long)]
    value_json: bool,
    /// Agents that get it in their summary
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    share: Option<Vec<String>>,
    /// Agents that get it only when they ask
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    on_request: Option<Vec<String>>,
    /// Release it to no one from now on
    #[arg(long, conflicts_with_all = ["share", "on_request"])]
    withhold: bool,
    /// Refuse any message that spells it out to another agent, and mask it in output. This cannot be undone
    #[arg(long)]
    sensitive: bool,
    /// The artifact that the value was taken from, such as 2:itinerary
    #[arg(long, value_name = "TURN:NAME")]
    source: Option<String>,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn fact(args: FactArgs, cx: &Context) -> Result<Output> {
    let FactArgs { conversation, name, sensitive, .. } = args;
    let agents = |list: Option<Vec<String>>| list.or(args.withhold.then(Vec::new)).map(agent_names);
    let source = args.source.map(|source| input::artifact(cx, &conversation, &source)).transpose()?;
    let is_piped = args.value == "-";
    let text = input::text_or_stdin(args.value, None, cx).await?;
    // That is what a command that failed leaves in a pipe, and it would replace the fact's value.
    if is_piped && text.trim().is_empty() {
        return Err(
            Error::usage("invalid", "Stdin is empty").hint("To record an empty value, give '' as the argument.")
        );
    }
    if args.value_json {
        input::limits(None, cx).await.check_json(text.as_bytes()).map_err(a2a_ledger::Error::from)?;
    }
    let value = if args.value_json { input::json("The value", &text)? } else { text.into() };
    let fact =
        RecordFact { name, value, share: agents(args.share), on_request: agents(args.on_request), sensitive, source };
    let (recorded, conversation) = writing::perform(args.author.request(&conversation, fact), cx).await?;

    let release = conversation.facts().get(&recorded.name).map(|fact| fact.release()).unwrap_or_default();
    let sensitive = if recorded.sensitive { "; sensitive" } else { "" };
    let details = format!(", version {}: {release}{sensitive}.", recorded.version);
    let mut text = Text::from(Line::from("Recorded ") + bold(&recorded.name) + details);
    if !recorded.stale.is_empty() {
        text.line(warn(format!("An older version is still held by {}.", words::list(&recorded.stale))));
    }
    Ok(Output::new(&recorded, text).masked(&cx.mask(&conversation)))
}

/// Add to a conversation's budgets or its deadline
///
/// It then waits for any turn that was held.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("more").required(true).multiple(true))]
#[command(override_usage = "a2a-ledger extend [OPTIONS] <CONV> <--turns <N>|--deadline <D>>")]
pub struct ExtendArgs {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Turns to add, to the conversation's budget and to each task's
    #[arg(long, value_name = "N", group = "more")]
    turns: Option<u32>,
    /// Time to add to the deadline, such as 30m or 2d
    #[arg(long, value_name = "D", group = "more", value_parser = parse::duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn extend(args: ExtendArgs, cx: &Context) -> Result<Output> {
    let extend = ExtendLimits { turns: args.turns, deadline_ms: writing::millis(args.deadline) };
    let (extended, conversation) = writing::perform(args.author.request(&args.conversation, extend), cx).await?;

    let allowance = format!(": {}.", present::allowance(&conversation));
    let mut text = Text::from(Line::from("Extended ") + bold(&conversation.id) + allowance);
    for held in &extended.turns {
        text.blank().append(TurnReport::of(&conversation, held)?.text(cx));
    }
    let exit = match &extended.headline {
        Headline::Turn(turn) => TurnReport::of(&conversation, turn)?.exit(),
        Headline::NoTurn { .. } => Exit::Done,
    };
    Ok(Output::new(&extended, text).masked(&cx.mask(&conversation)).with_exit(exit))
}

/// Place a legal hold, under which a conversation cannot be erased
#[derive(clap::Args)]
pub struct HoldArgs {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Lift the hold
    #[arg(long)]
    release: bool,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn hold(args: HoldArgs, cx: &Context) -> Result<Output> {
    let request = args.author.request(&args.conversation, SetHold { release: args.release });
    // The mask is read first, since lifting the hold may erase the conversation.
    let mask = cx.conversation(&args.conversation).map(|conversation| cx.mask(&conversation)).unwrap_or_default();
    let status = writing::Holder::for_request(&request, cx).await?.perform(request, cx).await?;
    let standing = match (status.held, status.erased) {
        (true, _) => " is under a legal hold, and cannot be erased.",
        (false, false) => " is not under a legal hold.",
        (false, true) => " is not under a legal hold, so the erasure that waited for it has been carried out.",
    };
    Ok(Output::new(&status, (bold(&status.conversation) + standing).into()).masked(&mask))
}

/// End a conversation for good, and cancel its open tasks
#[derive(clap::Args)]
#[command(override_usage = "a2a-ledger end [OPTIONS] <CONV> --as <HOW>")]
pub struct EndArgs {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// How it ends. `done` is refused while any task is open, and `escalated` hands it over to a person
    #[arg(long = "as", ignore_case = true)]
    how: How,
    #[command(flatten)]
    author: KeyedAuthor,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum How {
    Done,
    Abandoned,
    Escalated,
}

pub async fn end(args: EndArgs, cx: &Context) -> Result<Output> {
    let how = match args.how {
        How::Done => End::Done,
        How::Abandoned => End::Abandoned,
        How::Escalated => End::Escalated,
    };
    let (view, conversation) =
        writing::perform(args.author.request(&args.conversation, EndConversation { how }), cx).await?;
    let turns = format!(", after {}.", words::count(conversation.turns_used(), "turn"));
    let mut text = Text::from(bold(&conversation.id) + " has ended as " + present::status(conversation.status) + turns);
    text.lines(view.tasks().filter_map(|(agent, task)| Some(present::cancel(agent, &task.id, task.cancel?))));
    text.append(waiting::items(&conversation, cx));
    Ok(Output::new(&view, text).masked(&cx.mask(&conversation)))
}
