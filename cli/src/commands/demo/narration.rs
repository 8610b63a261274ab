//! What the demo says. The turns and the audit are read from the ledger and from the agents' journals.

use std::{collections::BTreeMap, path::Path};

use a2a_ledger::{
    ConversationState, FactName, Part, TurnNumber,
    record::{Disclosure, Envelope, Event, Inconsistent, Record},
    view::{ConversationView, Origin, Told, TurnView},
};

use super::watched::Watched;
use crate::output::{Line, Text, accent, bad, bold, dim, good, shell_word, warn, words};

type Agents<'a> = [(&'static str, &'a Watched); 2];

const MARGIN: &str = "  ";

pub fn opening(agents: &Agents) -> Text {
    let mut text = Text::from(bold("A trip to Lisbon, with a crash in the middle"));
    text.block(MARGIN, "Two A2A agents are listening on this machine:");
    text.table(&[], agents.map(|(name, agent)| [Line::from(MARGIN) + accent(name), dim(&agent.url)]));
    text
}

pub fn started(process: u32) -> Text {
    section(bold("An orchestrator starts") + dim(format!(" (process {process})")))
}

pub fn until_kill(trip: &Trip, process: u32) -> Text {
    let mut text = Text::new();
    for turn in &trip.view.turns {
        sent(&mut text, trip, turn);
        heard(&mut text, turn);
    }
    for turn in trip.state.unsettled_turns() {
        let TurnView { turn: number, agent, .. } = turn;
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

pub fn after_restart(at_kill: &Trip, trip: &Trip, process: u32) -> Text {
    let mut text = section(bold("The same program runs again, from the top") + dim(format!(" (process {process})")));
    let (before, after) = trip.view.turns.split_at(at_kill.view.turns.len().min(trip.view.turns.len()));
    if let Some((cut, finished)) = before.split_last() {
        text.block(MARGIN, format!("Turns {} come back from the ledger. Nothing is sent.", numbers(finished)));
        text.block(MARGIN, format!("Turn {} is in doubt, so the engine asks {} what happened.", cut.turn, cut.agent));
        text.blank();
        row(&mut text, cut.turn, warn("? ") + accent(format!("{:<9}", cut.agent)), "ListTasks".into());
        let task = cut.task_id.as_deref().unwrap_or_default();
        row(&mut text, "", good("← found    "), format!("our message, in {task}").into());
        heard(&mut text, cut);
    }
    for turn in after {
        sent(&mut text, trip, turn);
        heard(&mut text, turn);
    }
    for refused in trip.told.agents.values().flat_map(|told| &told.refused) {
        let why = format!("a message to {} that spelled out the {}", refused.agent, refused.facts.join(" and "));
        row(&mut text, "", bad("× refused  "), why.into());
    }
    text.blank().block(MARGIN, format!("The trip is {}, in {} turns.", trip.view.status, trip.view.turns_used));
    text
}

pub fn audit(trip: &Trip, agents: &Agents) -> Text {
    let mut text = section(bold("Each message ran once") + dim(", by the agents' own journals"));
    let journals = agents.map(|(name, agent)| {
        let journal = agent.journal();
        let counts = format!("received {}, ran {}", journal.received, journal.ran.len());
        [Line::from(MARGIN) + accent(name), counts.into(), dim(format!("turns {}", numbers(trip.turns_to(name))))]
    });
    text.table(&[], journals);

    text.append(section(bold("What each agent was told") + dim(", by the ledger, whose hash chain verifies")));
    let facts = trip.state.facts();
    let rows = trip.told.agents.iter().flat_map(|(agent, told)| {
        let label = move |first: bool| Line::from(MARGIN) + accent(if first { agent.as_str() } else { "" });
        let known = told.facts.iter().enumerate().map(move |(index, fact)| {
            let value = fact.value.as_str().map_or_else(|| fact.value.to_string(), str::to_owned);
            vec![label(index == 0), (&fact.name).into(), value.into(), dim(format!("in turn {}", fact.turn))]
        });
        let secrets = facts.iter().filter(|(_, fact)| fact.sensitive).map(|(name, _)| name);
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

fn sent(text: &mut Text, trip: &Trip, turn: &TurnView) {
    let facts = words::list(trip.facts_in(turn));
    let aside = match (turn.origin, trip.referred_to_by(turn)) {
        (Origin::Rule(_), _) => format!(" (answered by a rule, from {facts})"),
        (_, Some(earlier)) => format!(" (a new task, which refers to turn {earlier}'s)"),
        _ if !facts.is_empty() => format!(" (with {facts})"),
        _ => String::new(),
    };
    let said = Line::from(Part::joined_text(&turn.parts)) + dim(aside);
    row(text, turn.turn, Line::from("→ ") + accent(format!("{:<9}", turn.agent)), said);
}

fn heard(text: &mut Text, turn: &TurnView) {
    match (&turn.question, turn.artifacts.first()) {
        (Some(question), _) => row(text, "", warn("← asks     "), question.into()),
        (None, Some(artifact)) => row(text, "", good("← done     "), artifact.text().into()),
        (None, None) => {}
    }
}

/// Such as "1, 2 and 5".
fn numbers<'a>(turns: impl IntoIterator<Item = &'a TurnView>) -> String {
    let numbers: Vec<_> = turns.into_iter().map(|turn| turn.turn.to_string()).collect();
    match numbers.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => numbers.concat(),
    }
}

/// The trip as the ledger has it.
pub struct Trip {
    pub state: ConversationState,
    pub view: ConversationView,
    pub told: Told,
    envelopes: BTreeMap<TurnNumber, Envelope>,
}

impl Trip {
    pub fn of(records: Vec<Record>) -> Result<Self, Inconsistent> {
        let state = ConversationState::fold(&records)?;
        let envelopes = records.into_iter().flat_map(|record| record.events).filter_map(|event| match event {
            Event::TurnAddressed { turn, envelope, .. } => Some((turn, envelope)),
            _ => None,
        });
        Ok(Self { view: state.view(), told: Told::of(&state), state, envelopes: envelopes.collect() })
    }

    pub fn turns_to(&self, agent: &str) -> impl Iterator<Item = &TurnView> {
        self.view.turns.iter().filter(move |turn| turn.agent == agent)
    }

    /// The facts in a turn's message and in its summary.
    fn facts_in<'a>(&'a self, turn: &'a TurnView) -> impl Iterator<Item = &'a FactName> {
        let summary = self.envelopes.get(&turn.turn).into_iter().flat_map(|envelope| &envelope.disclosures);
        turn.facts.iter().chain(summary.filter_map(|disclosure| match disclosure {
            Disclosure::Fact { name, .. } => Some(name),
            _ => None,
        }))
    }

    /// The turn that started the task which this one refers to.
    fn referred_to_by(&self, turn: &TurnView) -> Option<TurnNumber> {
        let task = self.envelopes.get(&turn.turn)?.references.first()?;
        self.turns_to(&turn.agent).find(|earlier| earlier.task_id.as_ref() == Some(task)).map(|earlier| earlier.turn)
    }
}
