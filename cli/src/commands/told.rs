//! `told`

use a2a_ledger::{
    ArtifactRef, ConversationState, TurnNumber,
    audit::{PersonalConversation, story::Quote},
    view::{AgentTold, Delivery, Mask, Source, Told, ToldTurn},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Line, Output, Text, accent, bad, bold, csv, dim, good, warn, words},
    personal, present, source, suggest,
};

const CSV_HEADER: &str =
    "conversation,agent,kind,turn,time,endpoint,delivery,name,version,value,source,declared,stale,partial";

/// Show what each agent was, or may have been, told
///
/// It is worked out from the messages as they were sent, so a fact counts even if nobody declared it.
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV", required_unless_present = "subject")]
    conversation: Option<String>,
    /// Only this agent
    agent: Option<String>,
    /// All of this person's conversations, as a document for them. Repeat it for each name that they have
    #[arg(long, value_name = "S", conflicts_with_all = ["conversation", "bundle"])]
    subject: Vec<String>,
    /// Print CSV for a spreadsheet
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    source: source::Source,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let Some(id) = &args.conversation else { return of_person(&args, cx) };
    let conversation = ConversationState::fold(&args.source.records(id, cx)?)?;
    let mut told = Told::of(&conversation);
    let mask = cx.mask(&conversation);
    if let Some(agent) = args.agent.as_deref() {
        // For an agent that has yet to hear anything, "nothing" is the answer. For a misspelt name it would mislead.
        let released = conversation.facts().values().any(|fact| fact.release().allows(agent));
        let configured = || cx.config().is_ok_and(|config| config.agents.contains_key(agent));
        if !told.agents.contains_key(agent) && !released && !configured() {
            let known: Vec<_> = told.agents.keys().map(|name| name.as_str()).collect();
            let message = format!("Conversation {id} has had no dealings with an agent {agent:?}");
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

fn of_person(args: &Args, cx: &Context) -> Result<Output> {
    let record = personal::read(&args.subject, cx)?;
    let mask = &record.mask;
    let text = if args.csv && !cx.globals.json {
        csv(CSV_HEADER, record.conversations.iter().flat_map(|it| personal_rows(it, mask)))
    } else {
        let mut text = Text::from(
            bold(words::list(&record.subjects))
                + format!(": {}.", words::count(record.conversations.len(), "conversation")),
        );
        for conversation in &record.conversations {
            text.blank().append(personal_text(conversation, mask));
        }
        text
    };
    Ok(present::with_unreadable(Output::new(&record, text), &record.unreadable))
}

fn personal_text(conversation: &PersonalConversation, mask: &Mask) -> Text {
    let PersonalConversation { told, opened_at, status, .. } = conversation;
    let shared = if conversation.other_subjects > 0 { warn(" · also about someone else") } else { Line::default() };
    let mut text =
        Text::from(accent(&told.conversation) + dim(format!(" · opened {} · {status}", opened_at.readable())) + shared);
    for (agent, told) in &told.agents {
        text.blank().append(told_to(agent, told, mask));
    }
    for (agent, messages) in &conversation.hosted {
        text.blank().line(bold(agent) + format!(" received {}", words::count(messages.len(), "message")));
        messages.iter().for_each(|it| present::quote(text.blank(), 2, &Quote::message(&it.parts, mask)));
    }
    text.mask(mask);
    text
}

fn personal_rows(conversation: &PersonalConversation, mask: &Mask) -> Vec<Value> {
    let id = &conversation.told.conversation;
    let mut all: Vec<_> = conversation.told.agents.iter().flat_map(|(agent, it)| rows(id, agent, it, mask)).collect();
    for (agent, messages) in &conversation.hosted {
        all.extend(messages.iter().map(|it| {
            let mut row = json!({"conversation": id, "agent": agent, "kind": "message", "value": it.parts});
            mask.mask_view(&mut row);
            row
        }));
    }
    all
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
