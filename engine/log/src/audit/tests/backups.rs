use projections::{Event, Status};

use super::{erase, filled, only};
use crate::{
    audit::{AuditError, Keys},
    error::LogError,
    fixtures::*,
    read::Reader,
    store::Table,
    write::{Log, Options},
};

#[tokio::test]
async fn a_backup_with_keys_stands_alone_and_records_its_restore_once() {
    let (_dir, log) = filled().await;
    let target = tempfile::tempdir().unwrap();
    let sending = async |log: &Log| log.load("sending").await.unwrap().restored;
    Scribe::open(&log, "sending", 9000).await.unwrap().send("flights", "hello").await.unwrap();
    let checkpoint = log.reader().checkpoint().unwrap();
    assert_eq!(log.reader().backup(target.path(), Keys::With).unwrap().records, 15);
    let later = Scribe::open(&log, "later", 9000).await.unwrap().cursor.stream().unwrap();
    assert!(!contains(
        &files(target.path())["keys"],
        log.reader().storage().keys().unwrap().key(later).unwrap().bytes()
    ));

    let copy = Reader::open(target.path()).unwrap();
    assert_eq!(copy.after(0, 99).unwrap().records, log.reader().after(0, 14).unwrap().records);
    let restored = open(target.path()).await;
    assert!(sending(&restored).await && !sending(&log).await && !restored.load("new").await.unwrap().restored);
    restored.close().await;

    let reopened = open(target.path()).await;
    assert!(sending(&reopened).await, "a conversation hears of the restore whenever it is next loaded");
    Scribe::load(&reopened, "sending").await.unwrap().write(Vec::new()).await.unwrap();
    assert!(!sending(&reopened).await);
    assert_eq!(copy.verification().against(checkpoint).run().unwrap().records, 17);
}

#[tokio::test]
async fn an_erasure_reaches_a_backup_made_without_keys() {
    let (dir, log) = filled().await;
    let target = tempfile::tempdir().unwrap();
    let mut leaving = Scribe::open(&log, "leaving", 9000).await.unwrap();
    log.reader().backup(target.path(), Keys::Without).unwrap();
    leaving.write(vec![Event::Ended { status: Status::Done }]).await.unwrap();
    erase(&log, only("leaving")).await;

    let sealed = Reader::open(target.path()).unwrap();
    assert_eq!((sealed.verify().unwrap().conversations, sealed.records("a")), (4, Err(LogError::NoKeys)));
    assert_eq!(Log::open(target.path(), Options::default(), at(0)).await.err(), Some(LogError::NoKeys));

    std::fs::copy(dir.path().join("keys"), target.path().join("keys")).unwrap();
    let restored = open(target.path()).await;
    let verified = restored.reader().verify().unwrap();
    assert_eq!((verified.records, verified.conversations, verified.erased), (16, 3, 1));
    assert_eq!(
        (restored.load("leaving").await.err(), restored.due(at(9000), 9).await),
        (Some(LogError::Erased), Ok((vec![], None)))
    );
}

#[tokio::test]
async fn a_backup_overwrites_nothing_and_copies_no_damage() {
    let (dir, log) = filled().await;
    let target = tempfile::tempdir().unwrap();
    let reader = log.reader();
    let before = files(dir.path());
    assert_eq!(reader.backup(dir.path(), Keys::With), Err(AuditError::Occupied(dir.path().to_owned())));
    assert!(files(dir.path()) == before);

    reader.storage().store.write(&mut |tables| tables.remove(Table::Records, &7_u64.to_be_bytes())).unwrap();
    assert_eq!(reader.backup(target.path(), Keys::With), Err(LogError::record(7, "is missing").into()));
    assert!(files(target.path()).is_empty());
}

#[tokio::test]
async fn a_backup_with_keys_is_not_made_of_a_damaged_key() {
    let (dir, log) = filled().await;
    let target = tempfile::tempdir().unwrap();
    let mut keys = files(dir.path())["keys"].clone();
    // In the first conversation's slot, by the layout in `key_file.rs`.
    keys[160] ^= 1;
    std::fs::write(dir.path().join("keys"), keys).unwrap();
    assert_eq!(log.reader().backup(target.path(), Keys::With), Err(LogError::BadKey { stream: 1 }.into()));
    assert!(files(target.path()).is_empty());
}
