//! `told`

use a2a_ledger::{
    ArtifactRef, ConversationState, TurnNumber,
    audit::story::Quote,
    view::{AgentTold, Delivery, Mask, Source, Told, ToldTurn},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Line, Output, Text, bad, bold, csv, dim, good, warn, words},
    present, source, suggest,
};

const CSV_HEADER: &str =
    "conversation,agent,kind,turn,time,endpoint,delivery,name,version,value,source,declared,stale,partial";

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
    if args.csv && !cx.globals.json {
        let rows = told.agents.iter().flat_map(|(agent, it)| rows(&told.conversation, agent, it, &mask));
        return Ok(Output::new(&(), csv(CSV_HEADER, rows)));
    }
    let mut text = Text::new();
    for (index, (agent, told)) in told.agents.iter().enumerate() {
        if index > 0 {
            text.blank();
        }
        text.append(told_to(agent, told, &mask));
    }
    if let Some(context) = conversation.view().hosted {
        text.line(format!("This is a context of the hosted agent {}. `show` has what its caller said.", context.agent));
        let conversations = context.tasks.iter().filter_map(|task| task.conversation.as_ref());
        text.lines(conversations.map(|id| format!("What it told other agents is in conversation {id}.")));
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
            Source::Artifact(from) => artifact(from),
            _ => "caller".to_owned(),
        };
        let row = json!({
            "kind": "fact", "name": it.name, "version": it.version, "value": it.value, "source": source,
            "declared": it.declared, "stale": it.stale, "partial": it.partial,
        });
        of_turn(it.turn, row)
    });
    let artifacts = told.artifacts.iter().map(|it| {
        let source = artifact(&it.from);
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

fn told_to(name: &str, told: &AgentTold, mask: &Mask) -> Text {
    let mut text = Text::from(match told.turns.len() {
        0 => bold(name) + " was sent nothing",
        count => bold(name) + format!(" was sent {}", words::count(count, "message")),
    });
    for sent in &told.turns {
        text.blank().append(turn(told, sent, mask));
    }
    if !told.gave.is_empty() || !told.refused.is_empty() {
        text.blank();
    }
    for given in &told.gave {
        let place = given.artifact.as_ref().map_or_else(String::new, |artifact| format!(", artifact {artifact}"));
        let gave = Line::from("  Gave us ") + fact(&given.name, given.version, &given.value, mask);
        text.line(noted(
            gave + dim(format!(" (turn {}{place})", given.turn)),
            caveats(None, given.partial, given.stale),
        ));
    }
    for refused in &told.refused {
        let facts = words::list(&refused.facts);
        text.line(bad("  Kept from it: ") + facts + dim(format!(" · {}", refused.at.readable())));
    }
    text
}

fn turn(told: &AgentTold, sent: &ToldTurn, mask: &Mask) -> Text {
    let endpoints = words::list(sent.earlier_endpoints.iter().chain(&sent.endpoint));
    let details = dim(format!(" · {} · {endpoints}", sent.sent_at.readable()));
    let mut text = Text::from(bold(format!("  Turn {}", sent.turn)) + dim(" · ") + delivery(sent.delivery) + details);
    present::quote(&mut text, 2, &Quote::message(&sent.parts, mask));
    for beside in Quote::extras(&sent.extras, mask) {
        text.hanging(dim(format!("    {}: ", beside.label.unwrap_or_default())), beside.text);
    }
    for it in told.facts.iter().filter(|fact| fact.turn == sent.turn) {
        let source = match &it.source {
            Source::Artifact(from) => format!(" (from {})", artifact(from)),
            _ => String::new(),
        };
        let caveats = caveats((!it.declared).then_some("undeclared"), it.partial, it.stale);
        text.line(noted(Line::from("  Told ") + fact(&it.name, it.version, &it.value, mask) + dim(source), caveats));
    }
    let passed = told.artifacts.iter().filter(|passed| passed.turn == sent.turn);
    text.lines(passed.map(|passed| format!("  Passed on {}", artifact(&passed.from))));
    text
}

fn fact(name: &str, version: u32, value: &Value, mask: &Mask) -> Line {
    bold(name) + dim(format!(" v{version} = ")) + Line::from(Quote::value(value, mask).text).clipped(60)
}

fn noted(line: Line, caveats: Line) -> Line {
    if caveats.width() == 0 { line } else { line + dim(" · ") + caveats }
}

fn artifact(from: &ArtifactRef) -> String {
    format!("artifact {} of {}, task {}", from.artifact, from.agent, from.task)
}

pub fn delivery(delivery: Delivery) -> Line {
    match delivery {
        Delivery::Confirmed => good(delivery),
        _ => warn(delivery),
    }
}

/// What is out of the ordinary about a disclosure.
pub fn caveats(how: Option<&str>, partial: bool, stale: bool) -> Line {
    warn(words::list([how, partial.then_some("in part"), stale.then_some("stale")].into_iter().flatten()))
}
