//! What came of a replay.

use std::collections::BTreeMap;

use a2a_ledger::{
    record::Record,
    replay::{Difference, Replay, Stop, StopReason},
    testing::{Deviation, RecordedAgents},
    view::Mask,
};
use serde_json::{Value, json};

use super::stored;
use crate::output::{Line, Output, Text, bad, bold, dim, good, warn, words};

/// One conversation's result, masked. `what_if` says that it ran under other settings.
pub fn one(replay: &Replay, records: &[Record], what_if: bool, mask: &Mask) -> Output {
    let state = &replay.state;
    let events: usize = records.iter().map(|record| record.events.len()).sum();
    let mut json = json!({
        "conversation": state.id,
        "records": records.len(),
        "events": events,
        "same": replay.difference.is_none(),
        "difference": replay.difference,
        "stop": replay.stop,
        "status": state.status,
    });
    if let Some(difference) = &replay.difference {
        json["difference"]["other_rules"] = difference.is_under_other_rules().into();
    }
    mask.mask_view(&mut json);

    let name = bold(mask.mask_text(&state.id));
    let Some(difference) = &replay.difference else {
        let verdict = if what_if { " would have gone the same way" } else { " replays with no difference" };
        let size = format!(": {}, {}.", words::count(records.len(), "record"), words::count(events, "event"));
        return Output::new(&json, (name + good(verdict) + size).into());
    };
    let verdict = if what_if { warn(" would have gone differently") } else { bad(" differs") };
    let mut text = Text::from(name + verdict + place(difference));
    let sides = &json["difference"];
    let label = |label: &str| dim(format!("  {label:<10}"));
    let side = |event: &Value| if event.is_null() { dim("nothing") } else { stored::event(event) };
    let cause =
        if difference.inferred { "a time limit that would have passed".into() } else { stored::cause(&sides["input"]) };
    text.hanging(label("Input"), cause);
    text.hanging(label("Recorded"), side(&sides["recorded"]));
    text.hanging(label(if what_if { "Instead" } else { "Decided" }), side(&sides["decided"]));
    if difference.is_under_other_rules() {
        let Difference { recorded_rules: old, current_rules: new, .. } = difference;
        text.line(format!(
            "Version {old} of the rules wrote this record. This build has version {new}, which may decide otherwise."
        ));
    }
    if what_if {
        let to_the_end = || format!("The record answers every send after that, and leaves it {}.", state.status);
        text.line(replay.stop.as_ref().map_or_else(to_the_end, stop));
    }
    Output::new(&json, text)
}

/// The last line of a replay of many conversations.
pub fn total(replayed: usize, differing: usize, what_if: bool) -> Line {
    let verdict = match (differing, what_if) {
        (0, true) => good("none would have gone differently"),
        (0, false) => good("no difference"),
        (_, true) => warn(format!("{differing} would have gone differently")),
        (_, false) => bad(format!("{differing} with a difference")),
    };
    Line::from(format!("Replayed {}: ", words::count(replayed, "conversation"))) + verdict + "."
}

/// Where the recorded agents are.
pub fn serving(agents: &RecordedAgents) -> Output {
    let mut text = Text::new();
    text.line("Serving the recorded agents until Ctrl-C. Their replies are not masked.");
    text.table(&["AGENT", "URL"], agents.urls().map(|(name, url)| [bold(name), url.into()]));
    Output::new(&json!({"agents": BTreeMap::from_iter(agents.urls())}), text)
}

/// How a run against them differed from the record.
pub fn deviations(deviations: &[Deviation]) -> Text {
    let mut text = Text::new();
    for deviation in deviations {
        text.line(match deviation {
            Deviation::Changed { agent, turn, .. } => format!("Turn {turn} to {agent} came with other content."),
            Deviation::NotSent { agent, turn, .. } => {
                format!("A recorded attempt of turn {turn} to {agent} was not made.")
            }
            Deviation::Unanswered { agent, .. } => {
                format!("A call to {agent} has no reply on record, and was refused.")
            }
            _ => "The run left the record.".to_owned(),
        });
    }
    if deviations.is_empty() {
        text.line(good("Every recorded message was sent again, and no other."));
    }
    text
}

fn place(Difference { seq, event, time, inferred, .. }: &Difference) -> String {
    match inferred {
        true => format!(" after record #{seq}, at {time}."),
        false => format!(" in record #{seq}, event {event}, at {time}."),
    }
}

fn stop(Stop { reason, seq, turn, agent, .. }: &Stop) -> String {
    match reason {
        StopReason::NotSent => format!("Stopped at #{seq}: turn {turn} to {agent} would not have been sent."),
        _ => format!("Stopped at #{seq}: turn {turn} would now go to {agent}, and the record has no reply to that."),
    }
}
