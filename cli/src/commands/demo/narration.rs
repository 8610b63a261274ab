//! What the demo says. The turns and the audit are read from the ledger and from the agents' journals.

use std::path::Path;

use a2a_ledger::{
    Part,
    projections::{Conversation, Disclosure, Origin, Turn, told::Told, view::TurnView},
};

use super::watched::Watched;
use crate::output::{Line, Text, accent, bad, bold, dim, good, shell_word, warn};

type Agents<'a> = [(&'static str, &'a Watched); 2];

const MARGIN: &str = "  ";

pub fn opening(agents: &Agents) -> Text {
    let mut text = Text::from(bold("A trip to Lisbon, with a crash in the middle"));
    text.block(MARGIN, "Two A2A agents are listening on this machine:");
    text.table(&[], agents.map(|(name, agent)| [Line::from(MARGIN) + accent(name), dim(agent.url())]));
    text
}

pub fn started(process: u32) -> Text {
    section(bold("An orchestrator starts") + dim(format!(" (process {process})")))
}

pub fn until_kill(trip: &Conversation, process: u32) -> Text {
    let mut text = Text::new();
    for turn in &trip.turns {
        sent(&mut text, trip, turn);
        heard(&mut text, trip, turn);
    }
    for turn in trip.unsettled() {
        let (number, agent) = (turn.number, &turn.agent);
        text.append(section(
            bad(format!("kill -9 {process}")) + bold(format!(", while {agent} is at work on turn {number}")),
        ));
        text.block(
            MARGIN,
            format!(
                "The ledger has turn {number}, written before it was sent, but no reply: not even a task id.\n\
                 Send it again, and the room may be booked twice. Forget it, and it may never be booked."
            ),
        );
    }
    text
}

pub fn after_restart(at_kill: &Conversation, trip: &Conversation, process: u32) -> Text {
    let mut text = section(bold("The same program runs again, from the top") + dim(format!(" (process {process})")));
    let (before, after) = trip.turns.split_at(at_kill.turns.len().min(trip.turns.len()));
    if let Some((cut, finished)) = before.split_last() {
        text.block(MARGIN, format!("Turns {} come back from the ledger. Nothing is sent.", numbers(finished)));
        text.block(MARGIN, format!("Turn {} is in doubt, so the engine asks {} what happened.", cut.number, cut.agent));
        text.blank();
        row(&mut text, cut.number, warn("? ") + accent(format!("{:<9}", cut.agent)), "ListTasks".into());
        let task = cut.task.as_deref().unwrap_or_default();
        row(&mut text, "", good("← found    "), format!("our message, in {task}").into());
        heard(&mut text, trip, cut);
    }
    for turn in after {
        sent(&mut text, trip, turn);
        heard(&mut text, trip, turn);
    }
    for refused in &trip.refused {
        let why = format!("a message to {} that spelled out the {}", refused.agent, refused.facts.join(" and "));
        row(&mut text, "", bad("× refused  "), why.into());
    }
    text.blank().block(MARGIN, format!("The trip is {}, in {} turns.", trip.status, trip.turns_used()));
    text
}

pub fn audit(trip: &Conversation, told: &Told, agents: &Agents) -> Text {
    let mut text = section(bold("Each message ran once") + dim(", by the agents' own journals"));
    text.table(
        &[],
        agents.map(|(name, agent)| {
            let (journal, turns) = (agent.journal(), trip.turns.iter().filter(|turn| turn.agent == name));
            let counts = format!("received {}, ran {}", journal.received, journal.ran.len());
            [Line::from(MARGIN) + accent(name), counts.into(), dim(format!("turns {}", numbers(turns)))]
        }),
    );

    text.append(section(bold("What each agent was told") + dim(", by the ledger, whose hash chain verifies")));
    let rows = told.agents.iter().flat_map(|(agent, told)| {
        let label = move |first: bool| Line::from(MARGIN) + accent(if first { agent.as_str() } else { "" });
        let known = told.facts.iter().enumerate().map(move |(index, fact)| {
            let value = fact.value.as_str().map_or_else(|| fact.value.to_string(), str::to_owned);
            vec![label(index == 0), (&fact.name).into(), value.into(), dim(format!("in turn {}", fact.turn))]
        });
        let secrets = trip.facts.iter().filter(|(_, fact)| fact.sensitive).map(|(name, _)| name);
        let kept = secrets.filter(|name| told.facts.iter().all(|fact| fact.name != **name));
        known.chain(kept.map(move |name| vec![label(false), name.into(), good("never")]))
    });
    text.table(&[], rows);
    text
}

pub fn next_steps(dir: &Path, trip: &str) -> Text {
    let dir = dir.to_string_lossy();
    let program = std::env::args().next().unwrap_or_default();
    let command = |words: String| accent(format!("{MARGIN}{} {words}", shell_word(&program)));
    let read = |words: String| command(format!("--ledger {} {words}", shell_word(&dir)));
    let mut text = section(bold("Explore the ledger"));
    for (words, what) in [
        (format!("show {trip}"), "the story, crash and all"),
        (format!("told {trip} hotels"), "all that it was sent"),
        (format!("log {trip}"), "every record"),
        ("verify".to_owned(), "that nothing changed"),
    ] {
        text.line(read(format!("{words:<0$}", trip.len() + 14)) + dim(format!("# {what}")));
    }
    text.append(section(bold("Or talk to an agent yourself"))).line(command("demo --agent flights".to_owned()));
    text
}

fn section(title: Line) -> Text {
    let mut text = Text::new();
    text.blank().line(title);
    text
}

fn row(text: &mut Text, turn: impl ToString, what: Line, body: Line) {
    text.hanging(bold(format!("{MARGIN}{:<3}", turn.to_string())) + what, body);
}

fn sent(text: &mut Text, trip: &Conversation, turn: &Turn) {
    let facts = turn.all_disclosures().filter_map(|disclosure| match disclosure {
        Disclosure::Fact { name, .. } => Some(name.as_str()),
        _ => None,
    });
    let facts = facts.collect::<Vec<_>>().join(", ");
    let references = turn.envelope().into_iter().flat_map(|envelope| &envelope.references);
    let earlier = references.filter_map(|task| trip.task(&turn.agent, task)?.turns.first()).next();
    let aside = match (turn.submission.origin, earlier) {
        (Origin::Rule(_), _) => format!(" (answered by a rule, from {facts})"),
        (_, Some(earlier)) => format!(" (a new task, which refers to turn {earlier}'s)"),
        _ if !facts.is_empty() => format!(" (with {facts})"),
        _ => String::new(),
    };
    let said = Line::from(Part::joined_text(&turn.submission.parts)) + dim(aside);
    row(text, turn.number, Line::from("→ ") + accent(format!("{:<9}", turn.agent)), said);
}

fn heard(text: &mut Text, trip: &Conversation, turn: &Turn) {
    let turn = TurnView::of(trip, turn);
    match (turn.question, turn.artifacts.first()) {
        (Some(question), _) => row(text, "", warn("← asks     "), question.into()),
        (None, Some(artifact)) => row(text, "", good("← done     "), artifact.text().into()),
        (None, None) => {}
    }
}

/// Such as "1, 2 and 5".
fn numbers<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> String {
    let numbers: Vec<_> = turns.into_iter().map(|turn| turn.number.to_string()).collect();
    match numbers.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => numbers.concat(),
    }
}
