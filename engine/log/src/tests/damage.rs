use std::{collections::BTreeMap, path::Path};

use projections::Record;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    error::LogError,
    fixtures::*,
    read::Reader,
    write::{Log, Options},
};

const IDS: [&str; 3] = ["a", "b", "c"];

async fn sample() -> BTreeMap<String, Vec<u8>> {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    for id in IDS {
        Scribe::finished(&log, id).await.unwrap();
    }
    log.close().await;
    files(dir.path())
}

fn histories(reader: &Reader) -> Result<Vec<Vec<Record>>, LogError> {
    IDS.iter().map(|id| reader.records(id)).chain([reader.after(0, 99).map(|batch| batch.records)]).collect()
}

async fn as_writer(dir: &Path) -> Result<Vec<Vec<Record>>, LogError> {
    let log = Log::open(dir, Options::default(), at(0)).await?;
    let read = histories(&log.reader());
    log.close().await;
    read
}

#[tokio::test]
async fn damage_gives_an_error_or_the_whole_history() {
    let sample = sample().await;
    let whole = histories(&Reader::open(directory_of(&sample).path()).unwrap()).unwrap();
    let seeds = std::env::var("A2A_LEDGER_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    let mut refused = 0;
    for seed in 0..seeds {
        let mut random = StdRng::seed_from_u64(seed);
        let mut damaged = sample.clone();
        let bytes = damaged.get_mut(if seed % 5 == 0 { "keys" } else { "log.redb" }).unwrap();
        // Most of a page is padding, and what steers redb is at its start.
        let page = random.random_range(0..bytes.len().div_ceil(4096)) * 4096;
        let reach = [16, 320, 4096][random.random_range(0..3)];
        let place = random.random_range(page..bytes.len().min(page + reach));
        let end = bytes.len().min(place + 512);
        match random.random_range(0..4) {
            0 => bytes.truncate(place),
            1 => bytes[place..end].fill(0),
            2 => random.fill(&mut bytes[place..end]),
            _ => bytes[place] ^= 1 << random.random_range(0..8),
        }
        let dir = directory_of(&damaged);
        for read in [Reader::open(dir.path()).and_then(|reader| histories(&reader)), as_writer(dir.path()).await] {
            refused += u64::from(read.is_err());
            assert!(read.is_err() || read.as_ref() == Ok(&whole), "seed {seed}");
        }
    }
    assert!(refused > seeds / 2, "only {refused} were refused");
}

#[tokio::test]
async fn foreign_and_missing_files_are_refused_and_left_as_they_are() {
    let other = sample().await;
    let sample = sample().await;
    let scratch = tempfile::tempdir().unwrap();
    drop(redb::Database::create(scratch.path().join("database")).unwrap());
    let cases = [
        ("log.redb", Some(Vec::new()), "not_a_ledger"),
        ("log.redb", Some(b"a shopping list".repeat(999)), "not_a_ledger"),
        ("log.redb", files(scratch.path()).remove("database"), "not_a_ledger"),
        ("log.redb", None, "damaged"),
        ("keys", Some(other["keys"].clone()), "not_a_ledger"),
        ("keys", Some(Vec::new()), "damaged"),
        ("keys", None, "missing_key"),
    ];
    for (name, bytes, reason) in cases {
        let mut given = sample.clone();
        given.remove(name);
        given.extend(bytes.map(|bytes| (name.to_owned(), bytes)));
        let dir = directory_of(&given);
        let error = Reader::open(dir.path()).and_then(|reader| histories(&reader)).unwrap_err();
        assert_eq!((error.reason(), as_writer(dir.path()).await.unwrap_err().reason()), (reason, reason), "{error}");
        assert!(files(dir.path()) == given, "{error}");
    }
}

#[tokio::test]
async fn a_lost_key_is_an_error_and_not_an_erasure() {
    let mut sample = sample().await;
    sample.get_mut("keys").unwrap()[192..224].fill(0);
    let dir = directory_of(&sample);
    let read: Vec<_> =
        Reader::open(dir.path()).unwrap().conversations().map(|state| state.map(|state| state.id)).collect();
    assert_eq!(read, [Ok("a".to_owned()), Err(LogError::BadKey { stream: 2 }), Ok("c".to_owned())]);
}

#[tokio::test]
async fn a_new_ledger_overwrites_no_file_that_happens_to_have_one_of_its_names() {
    for name in ["journal", "keys", "lock"] {
        let given = BTreeMap::from([(name.to_owned(), b"Dear diary".to_vec())]);
        let dir = directory_of(&given);
        assert_eq!(as_writer(dir.path()).await.unwrap_err().reason(), "not_a_ledger", "{name}");
        assert_eq!(files(dir.path()), given);
    }
}
