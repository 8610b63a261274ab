use std::time::Duration;

use serde_json::json;

use super::*;
use crate::{
    Artifact, Ending, Event, Input, Part, Release, Source, TaskState,
    sample::{Sample, sent, started},
};

fn headlines(sample: &Sample) -> Vec<String> {
    Story::of(&sample.records, &Finder::default()).unwrap().entries.into_iter().map(|entry| entry.headline).collect()
}

fn progress(text: &str) -> Event {
    let (agent, task) = ("flights".into(), "t1".into());
    Event::TaskChanged { agent, task, state: TaskState::Working, time: None, progress: vec![text.into()] }
}

#[test]
fn a_crash_its_doubt_and_its_recovery_are_told_in_place() {
    let sample = Sample::opened("trip")
        .then(sent(1, "To Lisbon"))
        .because(Input::Recovered, [Event::DoubtRaised { turn: 1.into(), refused: false }])
        .then(started(1, "t1"))
        .settled(1, Ending::Completed);
    assert_eq!(
        headlines(&sample),
        [
            "Opened",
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
    let sample = Sample::opened("trip")
        .then(sent(1, "To Lisbon"))
        .then([Event::DoubtRaised { turn: 1.into(), refused: false }])
        .then([Event::AttemptStarted { turn: 1.into() }])
        .then(started(1, "t1"));
    assert_eq!(headlines(&sample)[3..], ["Turn 1 is in doubt", "Turn 1 sent again"]);
}

#[test]
fn a_run_of_progress_is_told_by_its_last_report() {
    let sample = Sample::opened("trip").then(sent(1, "Go")).then(started(1, "t1"));
    let sample = sample.then([progress("10%"), progress("50%")]).then([progress("90%")]);
    let story = Story::of(&sample.records, &Finder::default()).unwrap();
    assert_eq!(story.entries[3..].iter().map(|entry| &entry.quotes[0].text).collect::<Vec<_>>(), ["90%"]);
}

#[test]
fn a_sensitive_value_is_masked_before_it_was_recorded_and_across_chunks() {
    let chunks = vec![Part::text("Booked for X123"), Part::text("4567"), Part::data(json!({"id": "X1234567"}))];
    let sample = Sample::opened("trip")
        .then(sent(1, "My passport is X1234567"))
        .then(started(1, "t1"))
        .then([Event::ArtifactSet { agent: "flights".into(), task: "t1".into(), artifact: Artifact::new("a", chunks) }])
        .settled(1, Ending::Completed)
        .then([
            Event::FactRecorded { name: "passport".into(), value: json!("X1234567"), source: Source::Caller },
            Event::FactReleased { name: "passport".into(), release: Release::default(), sensitive: true },
        ]);
    let told = |mask| format!("{:?}", Story::of(&sample.records, &mask).unwrap().entries);
    assert_eq!(told(Finder::default()).matches("X1234567").count(), 4);
    assert_eq!(told(Finder::sensitive(&sample.state())).matches("[masked]").count(), 4);
    assert!(!told(Finder::sensitive(&sample.state())).contains("4567"));
}

#[test]
fn a_file_is_described_and_not_printed() {
    let file = Part::bytes(b"%PDF").with_filename("ticket.pdf").with_media_type("application/pdf");
    let quote = Quote::message(&["Here".into(), file], &Finder::default());
    assert_eq!(quote.text, "Here\n[file: ticket.pdf, application/pdf, 4 bytes]");
}

#[test]
fn a_length_of_time_keeps_its_two_largest_units() {
    let spans = [250, 4_250, 42_900, 90_000, 5_400_000, 86_400_000, 266_400_000].map(Duration::from_millis);
    assert_eq!(spans.map(words::span), ["250ms", "4.2s", "42s", "1m 30s", "1h 30m", "24h", "3d 2h"]);
}

#[test]
fn a_sensitive_fact_is_masked_however_short() {
    for (value, spelled) in [(json!(7), "7"), (json!(true), "true"), (json!("A"), "A")] {
        let sample = Sample::opened("trip").then([
            Event::FactRecorded { name: "pin".into(), value, source: Source::Caller },
            Event::FactReleased { name: "pin".into(), release: Release::default(), sensitive: true },
        ]);
        let sample = sample.then(sent(1, spelled));
        let story = Story::of(&sample.records, &Finder::sensitive(&sample.state())).unwrap();
        assert_eq!([&story.entries[1].quotes[0].text, &story.entries[2].quotes[0].text], ["\"[masked]\"", "[masked]"]);
    }
}
