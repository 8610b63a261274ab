//! Each change here goes through the database, so its page checksums hold and only the ledger's own checks can tell.

use std::{collections::BTreeMap, path::Path};

use projections::Lookup;
use tempfile::TempDir;

use super::{erase, filled, only};
use crate::{
    audit::{AuditError, Checkpoint, PublicKey, reindex},
    error::{LogError, Result},
    fixtures::*,
    format::{Entropy, Frame, Storage, body, view},
    place::directory,
    read::Reader,
    store::{Row, Table, Transaction},
    write::{Log, Options},
};

type Files = BTreeMap<String, Vec<u8>>;

async fn sample() -> (Files, Checkpoint) {
    let (dir, log) = filled().await;
    log.close().await;
    (files(dir.path()), log.reader().checkpoint().unwrap())
}

fn tampered(files: &Files, mut change: impl FnMut(&Storage, &mut dyn Transaction) -> Result<()>) -> TempDir {
    let dir = directory_of(files);
    let storage =
        directory::open_to_write(dir.path(), &crate::Keyring::none(), &mut Entropy::new(None).unwrap()).unwrap();
    storage.store.write(&mut |tables| change(&storage, tables)).unwrap();
    dir
}

fn verdict(dir: &TempDir, checkpoint: Option<&Checkpoint>) -> Result<(), AuditError> {
    let reader = Reader::open(dir.path())?;
    let verification = checkpoint.into_iter().fold(reader.verification(), |so_far, one| so_far.against(one.clone()));
    verification.run().map(drop)
}

fn first_bad(dir: &TempDir) -> Option<u64> {
    match verdict(dir, None) {
        Err(AuditError::Log(LogError::BadRecord { position, .. })) => Some(position),
        _ => None,
    }
}

fn indexes(dir: &Path) -> Vec<Vec<Row>> {
    let tables = Reader::open(dir).unwrap().storage().store.snapshot().unwrap();
    Table::INDEXES.iter().map(|table| tables.rows(*table, &[]).map(Result::unwrap).collect()).collect()
}

#[tokio::test]
async fn a_sound_ledger_verifies_with_or_without_its_keys() {
    let (mut files, checkpoint) = sample().await;
    for unsealed in [true, false] {
        let dir = directory_of(&files);
        let mut reports = Vec::new();
        let reader = Reader::open(dir.path()).unwrap();
        let verification = reader.verification().against(checkpoint.clone()).signer(checkpoint.signer());
        let verified = verification.progress(|done, total| reports.push((done, total))).run().unwrap();
        assert_eq!((verified.records, verified.conversations, verified.erased), (13, 3, 0));
        assert_eq!((verified.unsealed, verified.checkpoint), (unsealed, Some(13)));
        assert!(reports.is_sorted() && reports.last() == Some(&(26, 26)));
        files.remove("keys");
    }
}

#[tokio::test]
async fn a_change_to_any_byte_of_a_record_is_named() {
    let log = Flaky::default().open(1).await.unwrap();
    Scribe::finished(&log, "trip").await.unwrap();
    let reader = log.reader();
    let key = 2_u64.to_be_bytes();
    let original = reader.view(|view| view.frame(2)).unwrap().bytes().to_vec();
    for place in 0..original.len() {
        let mut edited = original.clone();
        edited[place] ^= 1;
        reader.storage().store.write(&mut |tables| tables.put(Table::Records, &key, &edited)).unwrap();
        assert!(matches!(reader.verify(), Err(AuditError::Log(LogError::BadRecord { position: 2, .. }))), "{place}");
        assert!(reader.records("trip").is_err(), "{place}");
    }
}

#[tokio::test]
async fn dropping_or_swapping_any_record_is_named() {
    let (files, _) = sample().await;
    for position in 1..=13_u64 {
        let dropped = tampered(&files, |_, tables| tables.remove(Table::Records, &position.to_be_bytes()));
        assert_eq!(first_bad(&dropped), Some(position));

        let other = position % 13 + 1;
        // Whole records change places, or only their sealed bodies.
        for kept in [0, 74] {
            let swapped = tampered(&files, |storage, tables| {
                let [one, two] = [position, other].map(|at| storage.view(tables).frame(at).unwrap().bytes().to_vec());
                tables.put(Table::Records, &position.to_be_bytes(), &[&one[..kept], &two[kept..]].concat())?;
                tables.put(Table::Records, &other.to_be_bytes(), &[&two[..kept], &one[kept..]].concat())
            });
            assert_eq!(first_bad(&swapped), Some(position.min(other)));
        }
    }
}

#[tokio::test]
async fn a_cut_tail_shows_against_a_checkpoint() {
    let (files, checkpoint) = sample().await;
    // The last record alone, and the whole of the last conversation.
    for head in [12_u64, 9] {
        let cut = tampered(&files, |_, tables| {
            (head + 1..=13).try_for_each(|position| tables.remove(Table::Records, &position.to_be_bytes()))
        });
        reindex(cut.path()).await.unwrap();
        assert_eq!(verdict(&cut, None), Ok(()));
        assert_eq!(verdict(&cut, Some(&checkpoint)), Err(AuditError::Cut { head, checkpoint: 13 }));
    }
}

#[tokio::test]
async fn a_log_rewritten_with_its_keys_shows_against_a_checkpoint() {
    let (files, checkpoint) = sample().await;
    // Conversation `b` is taken out, and `c` is sealed and chained afresh in its place.
    let forged = tampered(&files, |storage, tables| {
        let key = storage.keys()?.key(3)?;
        let mut parent = None;
        for position in 10..=13_u64 {
            let old = storage.view(tables).frame(position)?;
            let mut header = old.header;
            header.position = position - 4;
            header.previous = header.previous.saturating_sub(4);
            let body = body::encode(&serde_json::from_str::<serde_json::Value>(&view::json(&old, &key)?).unwrap())?;
            let new = Frame::seal(header, &storage.identity.id, parent.as_ref(), &key, &body)?;
            parent = Some(new.link);
            tables.put(Table::Records, &header.position.to_be_bytes(), new.bytes())?;
            tables.remove(Table::Records, &position.to_be_bytes())?;
        }
        Ok(())
    });
    reindex(forged.path()).await.unwrap();
    Scribe::finished(&open(forged.path()).await, "padding").await.unwrap();
    assert_eq!(verdict(&forged, None), Ok(()));
    assert_eq!(verdict(&forged, Some(&checkpoint)), Err(AuditError::Rewritten(13)));
}

#[tokio::test]
async fn a_record_rechained_without_its_key_shows_alone() {
    let (files, _) = sample().await;
    let forged = tampered(&files, |storage, tables| {
        let parent = storage.view(tables).frame(12)?;
        let last = storage.view(tables).frame(13)?;
        let guess = crate::format::Key::new([7; 32]);
        let forged = Frame::seal(last.header, &storage.identity.id, Some(&parent.link), &guess, &body::encode(&0)?)?;
        tables.put(Table::Records, &13_u64.to_be_bytes(), forged.bytes())
    });
    assert_eq!(first_bad(&forged), Some(13));
}

#[tokio::test]
async fn a_commitment_to_other_text_than_was_sealed_is_named() {
    let (files, _) = sample().await;
    let forged = tampered(&files, |storage, tables| {
        let parent = storage.view(tables).frame(12)?;
        let last = storage.view(tables).frame(13)?;
        let key = storage.keys()?.key(3)?;
        let body = body::Packed { bytes: last.unseal(&key).unwrap(), digest: [0; 32] };
        let forged = Frame::seal(last.header, &storage.identity.id, Some(&parent.link), &key, &body)?;
        tables.put(Table::Records, &13_u64.to_be_bytes(), forged.bytes())
    });
    assert_eq!(first_bad(&forged), Some(13));
}

#[tokio::test]
async fn a_stub_verifies_only_in_an_erased_conversation() {
    let (dir, log) = filled().await;
    let checkpoint = log.reader().checkpoint().unwrap();
    erase(&log, only("b")).await;
    log.close().await;
    for (position, bad) in [(7_u64, None), (3, Some(3)), (14, Some(14))] {
        let cut = tampered(&files(dir.path()), |storage, tables| {
            let stub = storage.view(tables).frame(position)?.stub();
            tables.put(Table::Records, &position.to_be_bytes(), &stub)
        });
        std::fs::remove_file(cut.path().join("keys")).unwrap();
        assert_eq!((first_bad(&cut), verdict(&cut, Some(&checkpoint)).is_ok()), (bad, bad.is_none()));
    }
}

#[tokio::test]
async fn a_checkpoint_holds_as_the_log_grows_and_only_for_its_ledger() {
    let (dir, log) = filled().await;
    let checkpoint = log.reader().checkpoint().unwrap();
    Scribe::finished(&log, "later").await.unwrap();
    erase(&log, only("a")).await;
    let text = checkpoint.to_string();
    assert_eq!(verdict(&dir, Some(&text.parse().unwrap())), Ok(()));

    let edited = text.replace("\"position\":13", "\"position\":12").parse::<Checkpoint>();
    assert_eq!(edited, Err(AuditError::BadCheckpoint("does not match its signature")));
    let (_, foreign) = sample().await;
    assert_eq!(verdict(&dir, Some(&foreign)), Err(AuditError::BadCheckpoint("was made for another ledger")));
    let pinned: PublicKey = foreign.signer().to_string().parse().unwrap();
    let wrong = log.reader().verification().against(checkpoint.clone()).signer(pinned).run();
    assert_eq!(wrong, Err(AuditError::WrongSigner(checkpoint.signer())));
}

#[tokio::test]
async fn every_index_is_checked_and_can_be_rebuilt() {
    let (dir, log) = filled().await;
    Scribe::open(&log, "open", 5000).await.unwrap().send("hotels", "a room").await.unwrap();
    erase(&log, only("b")).await;
    log.close().await;
    let files = files(dir.path());
    let sound = indexes(dir.path());

    for (table, rows) in Table::INDEXES.into_iter().zip(&sound) {
        // This log is too short for a row of the tree, and hosts no agent.
        if [Table::Tree, Table::Hosted].contains(&table) {
            continue;
        }
        let (key, value) = rows.last().unwrap();
        let extra = [&key[..key.len() - 1], &[99]].concat();
        for broken in [
            tampered(&files, |_, tables| tables.remove(table, key)),
            tampered(&files, |_, tables| tables.put(table, &extra, value)),
            tampered(&files, |_, tables| tables.clear(table)),
        ] {
            assert_eq!(verdict(&broken, None), Err(LogError::BadIndex(table.name()).into()));
            assert_eq!(reindex(broken.path()).await, Ok(16));
            assert!(indexes(broken.path()) == sound, "{table:?}");
        }
    }
}

#[tokio::test]
async fn a_ledger_with_an_index_deleted_takes_no_writes_until_it_is_rebuilt() {
    let (files, _) = sample().await;
    for table in Table::INDEXES {
        let dir = directory_of(&files);
        let database = redb::Database::open(dir.path().join("log.redb")).unwrap();
        let transaction = database.begin_write().unwrap();
        assert!(transaction.delete_table(redb::TableDefinition::<u8, u8>::new(table.name())).unwrap());
        transaction.commit().unwrap();
        drop(database);

        let refused = Log::open(dir.path(), Options::default(), at(0)).await.err();
        assert_eq!(refused, Some(LogError::BadIndex(table.name())));
        reindex(dir.path()).await.unwrap();
        assert!(open(dir.path()).await.load("a").await.unwrap().state.exists());
    }
}

#[tokio::test]
async fn one_conversation_cannot_be_verified_in_place_of_another() {
    let log = Flaky::default().open(1).await.unwrap();
    for id in ["a", "b"] {
        Scribe::finished(&log, id).await.unwrap();
    }
    let reader = log.reader();
    let checkpoint = log.reader().checkpoint().unwrap();
    let forged = reader.storage().store.write(&mut |tables| {
        let first = 1_u64.to_be_bytes();
        let edited = 6_u64.to_be_bytes();
        let tail = tables.get(Table::Streams, &first)?.unwrap();
        tables.put(Table::Streams, &[&[0], &first[..]].concat(), &tail)?;
        tables.remove(Table::Streams, &2_u64.to_be_bytes())?;
        let mut record = tables.get(Table::Records, &edited)?.unwrap();
        *record.last_mut().unwrap() ^= 1;
        tables.put(Table::Records, &edited, &record)
    });
    forged.unwrap();
    let verdict = reader.verification().against(checkpoint).run();
    assert!(matches!(verdict, Err(AuditError::Log(LogError::BadRecord { position: 6, .. }))), "{verdict:?}");
}
