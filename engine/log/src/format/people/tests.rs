use projections::{Event, Release, Source};

use super::*;
use crate::{
    fixtures::{Scribe, open},
    read::Reader,
    write::Log,
};

async fn conversation(log: &Log, id: &str, subject: &str) -> Scribe {
    let mut scribe = Scribe::open(log, id, 9000).await.unwrap();
    scribe.write(vec![Event::SubjectsAdded { subjects: [subject.to_owned()].into() }]).await.unwrap();
    scribe
}

async fn record_passport(scribe: &mut Scribe, value: &str) {
    let recorded = Event::FactRecorded { name: "passport".into(), value: value.into(), source: Source::Caller };
    let released = Event::FactReleased { name: "passport".into(), release: Release::default(), sensitive: true };
    scribe.write(vec![recorded, released]).await.unwrap();
}

/// Leaves the ledger as release 0.1.0 did, with only the rows that have a subject as it was given.
fn take_rows_out(log: &Log) {
    let storage = log.reader().storage();
    let rows = storage.read(|view| view.tables.rows(Table::Subjects, &[]).collect::<Result<Vec<_>>>()).unwrap();
    let undo = storage.store.write(&mut |tables| {
        let mut later = rows.iter().filter(|(key, _)| key.len() > size_of::<Name>() + size_of::<u64>());
        later.try_for_each(|(key, _)| tables.remove(Table::Subjects, key))?;
        let (key, mut identity) = storage.identity.row();
        identity[0] = 1;
        tables.put(Table::Meta, key, &identity)
    });
    undo.unwrap();
}

fn masked(reader: &Reader, id: &str, text: &str) -> String {
    reader.mask_for(&reader.conversation(id).unwrap().unwrap()).unwrap().mask_text(text)
}

#[tokio::test]
async fn a_ledger_from_before_the_rows_gives_the_same_answers_before_and_after_a_writer_adds_them() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    record_passport(&mut conversation(&log, "one", "Bob@Example.org").await, "X1234567").await;
    conversation(&log, "two", "bob@example.org\u{200b}").await;
    conversation(&log, "three", "003Ab7").await;
    take_rows_out(&log);
    log.close().await;

    for indexed in [false, true] {
        let reader = Reader::open(dir.path()).unwrap();
        assert_eq!(reader.view(|view| view.is_upgraded()), Ok(indexed));
        assert_eq!(reader.by_subject("bob@example.org").unwrap().conversations.len(), 2);
        assert_eq!(reader.near_matches("003aB7").unwrap(), ["003Ab7"]);
        assert_eq!(
            [masked(&reader, "two", "X1234567"), masked(&reader, "three", "X1234567")],
            ["[masked]", "X1234567"]
        );
        reader.verify().unwrap();
        open(dir.path()).await.close().await;
    }
}

#[tokio::test]
async fn another_conversation_is_read_again_only_when_its_sensitive_facts_change() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    let mut one = conversation(&log, "one", "ana").await;
    record_passport(&mut one, "X1234567").await;
    conversation(&log, "two", "ana").await;
    let reader = log.reader();
    let guarding_rows = || reader.view(|view| stored(view, &[guarding(view.secrets()?, "ana")])).unwrap();
    let before = guarding_rows();
    assert_eq!((before.len(), masked(&reader, "two", "X1234567 Y7654321")), (1, "[masked] Y7654321".to_owned()));

    one.write(vec![Event::HoldSet { held: true }]).await.unwrap();
    assert_eq!(guarding_rows(), before);
    record_passport(&mut one, "Y7654321").await;
    assert_eq!(
        (guarding_rows().len(), masked(&reader, "two", "X1234567 Y7654321")),
        (1, "[masked] [masked]".to_owned())
    );
}
