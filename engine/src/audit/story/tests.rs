use std::time::Duration;

use projections::{Artifact, Ending, Event, Part, TaskState};
use serde_json::{Value, json};

use super::*;
use crate::fixtures::{command, open, recorded, replied, report, searched, send};

/// The entries after those of the opening.
fn entries(records: &[Record], mask: &Mask) -> Vec<Entry> {
    Story::of(records, mask).unwrap().entries.into_iter().filter(|entry| entry.seq != 1).collect()
}

fn headlines(records: &[Record]) -> Vec<String> {
    entries(records, &Mask::default()).into_iter().map(|entry| entry.headline).collect()
}

fn followed_by(mut records: Vec<Record>, events: impl IntoIterator<Item = Event>) -> Vec<Record> {
    for event in events {
        let mut record = Record::default();
        record.events.push(event);
        records.push(record);
    }
    records
}

fn sensitive(name: &str, value: Value) -> Vec<Value> {
    vec![command(json!({"record": {"name": name, "value": value, "sensitive": true}}))]
}

fn own_mask(records: &[Record]) -> Mask {
    Mask::of(&ConversationState::fold(records).unwrap())
}

#[test]
fn a_crash_its_doubt_and_its_recovery_are_told_in_place() {
    let found = searched(3, json!({"found": report("completed", "Booked")}));
    let records = recorded([(0, open()), (1, send(1, "To Lisbon")), (2, vec![json!("recovered")]), found]);
    assert_eq!(
        headlines(&records),
        [
            "Turn 1 to flights",
            "Turn 1 sent",
            "Restarted with work under way",
            "Turn 1 is in doubt",
            "Turn 1 did arrive",
            "flights completed",
        ]
    );
}

#[test]
fn a_resend_is_not_told_as_a_recovery() {
    let turn = 1.into();
    let in_doubt = recorded([(0, open()), (1, send(1, "To Lisbon")), (2, vec![json!("recovered")])]);
    let resent = [
        Event::AttemptStarted { turn },
        Event::TaskOpened { turn, task: "t".into(), context_id: None },
        Event::TurnLinked { turn, task: "t".into(), confirmed: true },
    ];
    assert_eq!(headlines(&followed_by(in_doubt, resent))[3..], ["Turn 1 is in doubt", "Turn 1 sent again"]);
}

#[test]
fn a_run_of_progress_is_told_by_its_last_report() {
    let progress = |text: &str| Event::TaskChanged {
        agent: "flights".into(),
        task: "t".into(),
        state: TaskState::Working,
        time: None,
        progress: vec![text.into()],
    };
    let working = recorded([(0, open()), (1, send(1, "Go")), (2, replied(1, "working", "10%"))]);
    let entries = entries(&followed_by(working, ["50%", "90%"].map(progress)), &Mask::default());
    assert_eq!(entries[2..].iter().map(|entry| &entry.quotes[0].text).collect::<Vec<_>>(), ["90%"]);
}

#[test]
fn a_sensitive_value_is_masked_before_it_was_recorded_and_across_chunks() {
    let working = recorded([
        (0, open()),
        (1, send(1, "My passport is X1234567")),
        (2, replied(1, "working", "One moment")),
        (3, sensitive("passport", json!("X1234567"))),
    ]);
    let chunks = vec![Part::text("Booked for X123"), Part::text("4567"), Part::data(json!({"id": "X1234567"}))];
    let answer = [
        Event::ArtifactSet { agent: "flights".into(), task: "t".into(), artifact: Artifact::new("a", chunks) },
        Event::TurnSettled { turn: 1.into(), ending: Ending::Completed, reply: Vec::new(), error: None },
    ];
    let records = followed_by(working, answer);
    let told = |mask| format!("{:?}", entries(&records, &mask));
    assert_eq!(told(Mask::default()).matches("X1234567").count(), 4);
    assert_eq!(told(own_mask(&records)).matches("[masked]").count(), 4);
    assert!(!told(own_mask(&records)).contains("4567"));
}

#[test]
fn a_sensitive_fact_is_masked_however_short() {
    for (value, spelled) in [(json!(7), "7"), (json!(true), "true"), (json!("A"), "A")] {
        let records = recorded([(0, open()), (1, send(1, spelled)), (2, sensitive("pin", value))]);
        let quotes = entries(&records, &own_mask(&records)).into_iter().flat_map(|entry| entry.quotes);
        assert_eq!(quotes.map(|quote| quote.text).collect::<Vec<_>>(), ["[masked]", "\"[masked]\""]);
    }
}

#[test]
fn a_file_is_described_and_not_printed() {
    let file = Part::bytes(b"%PDF").with_filename("ticket.pdf").with_media_type("application/pdf");
    let quote = Quote::message(&["Here".into(), file], &Mask::default());
    assert_eq!(quote.text, "Here\n[file: ticket.pdf, application/pdf, 4 bytes]");
}

#[test]
fn a_length_of_time_keeps_its_two_largest_units() {
    let lengths = [250, 4_250, 42_900, 90_000, 5_400_000, 86_400_000, 266_400_000].map(Duration::from_millis);
    let shown = lengths.map(|length| Elapsed(length).to_string());
    assert_eq!(shown, ["250ms", "4.2s", "42s", "1m 30s", "1h 30m", "24h", "3d 2h"]);
}
