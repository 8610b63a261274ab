//! `told`

use a2a_ledger::{
    ConversationState, TurnNumber,
    view::{AgentTold, Mask, Source, Told},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Output, Text, csv},
    present, source, suggest,
};

const COLUMNS: [&str; 14] = [
    "conversation",
    "agent",
    "kind",
    "turn",
    "time",
    "endpoint",
    "delivery",
    "name",
    "version",
    "value",
    "source",
    "declared",
    "stale",
    "partial",
];

/// Show what each agent was, or may have been, told
///
/// It is worked out from the messages as they were sent, so a fact counts even if nobody declared it.
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Only this agent
    agent: Option<String>,
    /// Print CSV for a spreadsheet
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    source: source::Source,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let conversation = ConversationState::fold(&args.source.records(&args.conversation, cx)?)?;
    let mut told = Told::of(&conversation);
    let mask = cx.mask(&conversation);
    if let Some(agent) = args.agent.as_deref() {
        // For an agent that has yet to hear anything, "nothing" is the answer. For a misspelt name it would mislead.
        let released = conversation.facts().values().any(|fact| fact.release().allows(agent));
        let configured = || cx.config().is_ok_and(|config| config.agents.contains_key(agent));
        if !told.agents.contains_key(agent) && !released && !configured() {
            let known: Vec<_> = told.agents.keys().map(|name| name.as_str()).collect();
            let message = format!("Conversation {} has had no dealings with an agent {agent:?}", args.conversation);
            let hint = if known.is_empty() {
                "It has sent nothing to any agent.".to_owned()
            } else {
                suggest::one_of(agent, &known)
            };
            return Err(Error::usage("unknown_agent", message).hint(hint));
        }
        told.agents.retain(|name, _| *name == agent);
        told.agents.entry(agent.into()).or_default();
    }
    if args.csv && !cx.json() {
        let rows = told.agents.iter().flat_map(|(agent, it)| rows(&told.conversation, agent, it, &mask));
        return Ok(Output::new(&(), csv(&COLUMNS, rows)));
    }
    let mut text = Text::new();
    for (index, (agent, told)) in told.agents.iter().enumerate() {
        if index > 0 {
            text.blank();
        }
        text.append(present::told::agent(agent, told, &mask));
    }
    if let Some(context) = conversation.view().hosted {
        text.line(format!("This is a context of the hosted agent {}. `show` has what its caller said.", context.agent));
        for id in context.tasks.iter().filter_map(|task| task.conversation.as_ref()) {
            text.line(format!("What it told other agents is in conversation {id}."));
        }
    } else if told.agents.is_empty() {
        text.line("No agent was told anything.");
    }
    Ok(Output::new(&told, text).masked(&mask))
}

/// A row for each message, fact, artifact, value given and refusal. Masking comes before quoting, which it could break.
fn rows(conversation: &str, agent: &str, told: &AgentTold, mask: &Mask) -> Vec<Value> {
    let of_turn = |turn: TurnNumber, mut row: Value| {
        if let Some(sent) = told.turn(turn) {
            row["turn"] = json!(turn);
            row["time"] = json!(sent.sent_at);
            row["endpoint"] = json!(sent.endpoint);
            row["delivery"] = json!(sent.delivery);
        }
        row
    };
    let messages = told.turns.iter().map(|it| of_turn(it.turn, json!({"kind": "message", "value": it.parts})));
    let facts = told.facts.iter().map(|it| {
        let source = match &it.source {
            Source::Artifact(from) => present::told::artifact(from),
            _ => "caller".to_owned(),
        };
        let row = json!({
            "kind": "fact", "name": it.name, "version": it.version, "value": it.value, "source": source,
            "declared": it.declared, "stale": it.stale, "partial": it.partial,
        });
        of_turn(it.turn, row)
    });
    let artifacts = told.artifacts.iter().map(|it| {
        let source = present::told::artifact(&it.from);
        of_turn(it.turn, json!({"kind": "artifact", "name": it.from.artifact, "source": source}))
    });
    let gave = told.gave.iter().map(|it| {
        let row = json!({
            "kind": "gave", "name": it.name, "version": it.version, "value": it.value, "source": it.artifact,
            "stale": it.stale, "partial": it.partial,
        });
        of_turn(it.turn, row)
    });
    let refused = told
        .refused
        .iter()
        .flat_map(|it| it.facts.iter().map(|fact| json!({"kind": "refused", "time": it.at, "name": fact})));
    let mut rows: Vec<_> = messages.chain(facts).chain(artifacts).chain(gave).chain(refused).collect();
    rows.sort_by_key(|row| row["turn"].as_u64().unwrap_or(u64::MAX));
    for row in &mut rows {
        row["conversation"] = json!(conversation);
        row["agent"] = json!(agent);
        mask.mask_view(row);
    }
    rows
}
