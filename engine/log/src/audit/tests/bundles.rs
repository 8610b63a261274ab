use projections::{Binding, Event, Protocol, Route};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{erase, fill, only};
use crate::{
    audit::{AuditError, Bundle, Detail, Selection},
    error::LogError,
    fixtures::*,
    write::Log,
};

/// The conversations `canary` and `a` share a subject.
async fn sample() -> Log {
    let log = Flaky::default().open(1).await.unwrap();
    fill(&log).await;
    let endpoint = "http://canary.example".to_owned();
    let card = "digest".to_owned();
    let route = Route::new(endpoint, Protocol::V1, Binding::Rest, card);
    let events = vec![
        Event::SubjectsAdded { subjects: ["a@example.org".to_owned()].into() },
        Event::RouteChosen { agent: "flights".into(), route },
    ];
    Scribe::finished(&log, "canary").await.unwrap().write(events).await.unwrap();
    log
}

fn export(log: &Log, selection: &Selection, detail: Detail) -> Result<String, AuditError> {
    let mut bytes = Vec::new();
    log.reader().export(selection, detail, &mut bytes).map(|_| String::from_utf8(bytes).unwrap())
}

#[tokio::test]
async fn a_full_bundle_gives_back_the_records_and_cards() {
    let log = sample().await;
    let text = export(&log, &Selection::Subject("a@example.org".to_owned()), Detail::Full).unwrap();
    let bundle = Bundle::read(text.replace('\n', "\r\n").as_bytes()).unwrap();
    let reader = log.reader();

    assert_eq!(bundle.conversations().len(), 2);
    for (bundled, id) in bundle.conversations().iter().zip(["a", "canary"]) {
        assert_eq!(
            (&bundled.records, &bundled.state),
            (&reader.records(id).unwrap(), &reader.conversation(id).unwrap())
        );
    }
    assert_eq!(bundle.card("digest").unwrap()["name"], "Flights");
    let ours = reader.verify().unwrap().public_key;
    let theirs = "00".repeat(32).parse().unwrap();
    assert_eq!(bundle.signed_by(ours).unwrap().signed_by(theirs).err(), Some(AuditError::WrongSigner(ours)));
}

#[tokio::test]
async fn a_redacted_bundle_verifies_and_holds_no_content() {
    let text = export(&sample().await, &only("canary"), Detail::Redacted).unwrap();
    assert!(!["canary", "Lisbon", "lights"].iter().any(|content| text.contains(content)), "{text}");
    assert!(text.contains("\"turn_accepted\""));
    let bundle = Bundle::read(text.as_bytes()).unwrap();
    assert_eq!((bundle.conversations()[0].records.len(), &bundle.conversations()[0].state), (5, &None));
}

#[tokio::test]
async fn nothing_is_exported_of_what_is_not_there() {
    let log = sample().await;
    erase(&log, only("b")).await;
    assert_eq!(export(&log, &only("b"), Detail::Full), Err(LogError::Erased.into()));
    assert_eq!(export(&log, &Selection::Subject("b@example.org".to_owned()), Detail::Full), Err(AuditError::NoMatch));
}

#[tokio::test]
async fn any_change_to_a_bundle_is_caught() {
    let log = sample().await;
    for detail in [Detail::Full, Detail::Redacted] {
        let text = export(&log, &only("canary"), detail).unwrap();
        let lines: Vec<_> = text.lines().collect();
        let mut changed = Vec::new();
        for at in 0..lines.len() {
            let mut swapped = lines.clone();
            swapped.swap(at, (at + 1) % lines.len());
            let dropped = [&lines[..at], &lines[at + 1..]].concat();
            let doubled = [&lines[..=at], &lines[at..]].concat();
            changed
                .extend([swapped, dropped, doubled, lines[..at].to_vec()].map(|lines| lines.join("\n").into_bytes()));
        }
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..150 {
            // The signature's digits are read in either letter case, so that bit is left alone.
            let mut bytes = text.trim_end().as_bytes().to_vec();
            let place = random.random_range(0..bytes.len());
            bytes[place] ^= 1 << random.random_range(0..5);
            changed.push(bytes);
        }
        for bytes in changed {
            let read = Bundle::read(&bytes[..]);
            assert!(matches!(read, Err(AuditError::BadBundle { .. })), "{}", String::from_utf8_lossy(&bytes));
        }
    }
}
