//! `find`

use a2a_ledger::projections::{AgentName, Conversation, Turn, TurnNumber, story::words};
use serde::Serialize;
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Output, Text, accent, bold},
    present::{self, listing},
    source::Source,
};

/// Find the conversation behind any id: its own, or a trace, context, task or message id
#[derive(clap::Args)]
pub struct Args {
    /// The whole id. The internal id that spans carry is written '#7'
    id: String,
    #[command(flatten)]
    source: Source,
}

/// What the id names in a conversation.
#[derive(Serialize)]
struct Match<'a> {
    kind: &'static str,
    agent: Option<&'a AgentName>,
    turns: Vec<TurnNumber>,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let (bundle, mut id) = (args.source.open()?, args.id.as_str());
    let find = |id| -> Result<_> { bundle.as_ref().map_or_else(|| Ok(cx.reader()?.find(id)?), |it| Ok(it.find(id))) };
    let mut found = find(id)?;
    if found.is_empty() {
        // An id copied from an alert often brings spaces or quotes with it.
        id = id.trim().trim_matches(['"', '\'']);
        found = find(id)?;
    }
    if found.is_empty() {
        let place = if bundle.is_some() { "bundle" } else { "ledger" };
        return Err(Error::usage("unknown_id", format!("Nothing in the {place} has the id \"{id}\""))
            .hint("Give the whole id. An erased conversation cannot be found."));
    }
    Ok(Output::none()
        .list("conversations", found.iter().map(|conversation| present(conversation, id, &args.source, cx))))
}

fn present(conversation: &Conversation, id: &str, source: &Source, cx: &Context) -> Output {
    let found = locate(conversation, id);
    let mut what = format!("a {} id", found.kind);
    if let Some(agent) = found.agent {
        what += &format!(" at {agent}");
    }
    if !found.turns.is_empty() {
        what += &format!(", in turn{} {}", if found.turns.len() > 1 { "s" } else { "" }, words::list(&found.turns));
    }
    let mut text = Text::new();
    text.line(bold(&conversation.id) + " (" + present::status(conversation.status) + "): " + what);
    let (mut show, bundle) = (vec!["show", &conversation.id], source.bundle.as_ref().map(|it| it.to_string_lossy()));
    show.extend(bundle.iter().flat_map(|path| ["--bundle", path]));
    text.line(accent(format!("  {}", cx.command_line(&show))));
    let (mut json, _) = listing::brief(conversation, cx);
    json["match"] = json!(found);
    Output::new(&json, text).masked(&cx.mask(conversation))
}

fn locate<'a>(conversation: &'a Conversation, id: &str) -> Match<'a> {
    let among_turns = |kind, has: &dyn Fn(&Turn) -> bool| {
        let turns: Vec<_> = conversation.turns.iter().filter(|turn| has(turn)).collect();
        Some(Match { kind, agent: Some(&turns.first()?.agent), turns: turns.iter().map(|turn| turn.number).collect() })
    };
    let asked_with = |turn: &Turn| {
        conversation.questions.iter().any(|asked| asked.turn == turn.number && asked.message.id.as_deref() == Some(id))
    };
    let whole = |kind| Match { kind, agent: None, turns: Vec::new() };
    (conversation.id == id)
        .then(|| whole("conversation"))
        .or_else(|| conversation.trace_id().eq_ignore_ascii_case(id).then(|| whole("trace")))
        .or_else(|| among_turns("task", &|turn| turn.task.as_deref() == Some(id)))
        .or_else(|| among_turns("context", &|turn| conversation.context_of(turn).is_some_and(|known| *known == id)))
        .or_else(|| among_turns("message", &|turn| turn.message_id == id || asked_with(turn)))
        .unwrap_or_else(|| whole(if id.starts_with('#') { "conversation" } else { "recorded" }))
}
