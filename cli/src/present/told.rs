//! What an agent was told, for people.

use a2a_ledger::{
    ArtifactRef,
    audit::story::Quote,
    view::{AgentTold, Delivery, Mask, Source, ToldTurn},
};
use serde_json::Value;

use super::quote;
use crate::output::{Line, Text, bad, bold, dim, good, warn, words};

pub fn agent(name: &str, told: &AgentTold, mask: &Mask) -> Text {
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
    quote(&mut text, 2, &Quote::message(&sent.parts, mask));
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
    for passed in told.artifacts.iter().filter(|passed| passed.turn == sent.turn) {
        text.line(format!("  Passed on {}", artifact(&passed.from)));
    }
    text
}

fn fact(name: &str, version: u32, value: &Value, mask: &Mask) -> Line {
    bold(name) + dim(format!(" v{version} = ")) + Line::from(Quote::value(value, mask).text).clipped(60)
}

fn noted(line: Line, caveats: Line) -> Line {
    if caveats.width() == 0 { line } else { line + dim(" · ") + caveats }
}

pub fn artifact(from: &ArtifactRef) -> String {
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
