use std::{
    collections::BTreeMap,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use projections::Lookup;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::Generation;
use crate::{
    error::LogError,
    fixtures::*,
    format::Entropy,
    place::directory,
    read::Reader,
    store::{Row, ScanOrder, Snapshot, Table},
};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn assert_reads_as(tables: &dyn Snapshot, model: &Model, random: &mut StdRng) {
    let keys = [[random.random_range(0..24)], [random.random_range(0..24)]];
    let [start, end] = keys.each_ref().map(|key| match random.random_range(0..3) {
        0 => Bound::Unbounded,
        1 => Bound::Included(&key[..]),
        _ => Bound::Excluded(&key[..]),
    });
    let within = |(key, _): &Row| RangeBounds::<[u8]>::contains(&(start, end), key.as_slice());
    let mut rows = Vec::from_iter(model.clone().into_iter().filter(within));
    let limit = random.random_range(1..9);
    for order in [ScanOrder::Ascending, ScanOrder::Descending] {
        assert_eq!(tables.scan(Table::Notes, (start, end), order, limit).unwrap(), rows[..limit.min(rows.len())]);
        rows.reverse();
    }
    assert_eq!(tables.get(Table::Notes, &keys[0]).unwrap().as_ref(), model.get(&keys[0][..]));
    assert_eq!(tables.count(Table::Notes).unwrap(), model.len() as u64);
}

#[test]
fn every_snapshot_reads_as_a_map_would_through_folds_and_power_losses() {
    let mut random = StdRng::seed_from_u64(1);
    let mut disk = Flaky::default();
    let mut model = Model::new();
    for life in 0..6 {
        let storage = directory::open_simulated(Arc::new(disk.clone()), 16, &mut Entropy::new(Some(life)).unwrap());
        let store = storage.unwrap().store;
        let mut snapshots = vec![(store.snapshot().unwrap(), model.clone())];
        for _ in 0..40 {
            let commit = store.append(&mut |tables| {
                for _ in 0..random.random_range(0..6) {
                    let (key, value) =
                        (vec![random.random_range(0..24)], vec![random.random(); random.random_range(0..600)]);
                    match random.random_range(0..40) {
                        0 => tables.clear(Table::Notes).map(|()| model.clear())?,
                        1..16 => tables.remove(Table::Notes, &key).map(|()| drop(model.remove(&key)))?,
                        _ => tables.put(Table::Notes, &key, &value).map(|()| drop(model.insert(key, value)))?,
                    }
                    assert_reads_as(tables, &model, &mut random);
                }
                Ok(())
            });
            commit.unwrap();
            snapshots.push((store.snapshot().unwrap(), model.clone()));
            snapshots.iter().for_each(|(tables, then)| assert_reads_as(&**tables, then, &mut random));
        }
        disk = disk.restarted(true);
    }
}

#[tokio::test]
async fn a_commit_is_one_sync() {
    let disk = Flaky::default();
    let mut trip = Scribe::open(&disk.open(1).await.unwrap(), "trip", 1).await.unwrap();
    let before = disk.syncs();
    trip.send("flights", "hello").await.unwrap();
    assert_eq!(disk.syncs(), before + 1);
}

#[tokio::test]
async fn a_commit_whose_sync_failed_is_not_served_from_the_cache() {
    let mut random = StdRng::seed_from_u64(1);
    for (starts_a_generation, length) in [(false, 1), (false, 5000), (true, 1), (true, 5000)] {
        let disk = Flaky::default();
        let log = disk.open(1).await.unwrap();
        let mut trip = Scribe::open(&log, "trip", 1).await.unwrap();
        trip.send("flights", "kept").await.unwrap();
        if starts_a_generation {
            log.reader().storage().store.write(&mut |_| Ok(())).unwrap();
        }
        disk.fail_next_sync();
        let noise: String = (0..length).map(|_| random.random_range('0'..='z')).collect();
        assert!(trip.send("flights", noise).await.is_err());

        let head = |disk: &Flaky| Reader::open(directory_of(&disk.files()).path()).and_then(|reader| reader.head());
        let cached = disk.restarted(false);
        assert_eq!((head(&cached), head(&disk.restarted(true))), (Ok(2), Ok(2)));
        let mut trip = Scribe::load(&cached.open(2).await.unwrap(), "trip").await.unwrap();
        trip.send("flights", "later").await.unwrap();
        assert_eq!((trip.state.turns().len(), head(&cached.restarted(true))), (2, Ok(3)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outside_reader_sees_all_that_was_acknowledged_as_the_journal_goes_round() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    let reader = Reader::open(dir.path()).unwrap();
    let acknowledged = log.head();
    let following = tokio::task::spawn_blocking(move || {
        let mut reached = 0;
        while reached < 150 {
            let at_least = *acknowledged.borrow();
            reached = reader.after(reached, 999).unwrap().reached;
            assert!(reached >= at_least);
        }
    });
    // Noise does not compress, so this fills the journal three times.
    let mut random = StdRng::seed_from_u64(1);
    for n in 0..75 {
        let noise: String = (0..40_000).map(|_| random.random_range('0'..='z')).collect();
        Scribe::open(&log, &format!("trip-{n}"), 1).await.unwrap().send("flights", &noise).await.unwrap();
    }
    following.await.unwrap();
    log.close().await;
    assert!(files(dir.path())["journal"].is_empty());
    assert_eq!(Reader::open(dir.path()).unwrap().head(), Ok(150));
}

/// The files that a crash leaves after four records, the last three of which are only in the journal.
async fn crashed() -> BTreeMap<String, Vec<u8>> {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    Scribe::finished(&log, "trip").await.unwrap();
    files(dir.path())
}

#[tokio::test]
async fn a_commit_that_was_cut_short_is_told_from_one_that_was_spoiled() {
    let left = crashed().await;
    let other = crashed().await;
    let whole = &left["journal"];
    let last = whole.chunks(512).rposition(|sector| sector != [0; 512]).unwrap() * 512;
    let head = |journal: Option<Vec<u8>>| {
        let mut given = left.clone();
        given.remove("journal");
        given.extend(journal.map(|bytes| ("journal".to_owned(), bytes)));
        Reader::open(directory_of(&given).path()).and_then(|reader| reader.head())
    };
    let changed = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = whole.clone();
        change(&mut bytes);
        head(Some(bytes))
    };
    let damaged = |problem: &str| Err(LogError::Damaged(format!("its journal file {problem}")));
    let spoiled = |at| damaged(&format!("fails a checksum at byte {at}, or is another ledger's"));

    assert_eq!(changed(&|_| {}), Ok(4));
    assert_eq!(changed(&|bytes| bytes[last..].fill(0)), Ok(3));
    assert_eq!(changed(&|bytes| bytes[last + 100] ^= 1), spoiled(last));
    assert_eq!(changed(&|bytes| bytes[last + 512] ^= 1), spoiled(last + 512));
    assert_eq!(changed(&|bytes| bytes[last + 1024] ^= 1), Ok(4), "no commit can be there");
    assert_eq!(changed(&|bytes| bytes.fill(0)), spoiled(0));
    assert_eq!(head(Some(other["journal"].clone())), spoiled(0));
    let gap = changed(&|bytes| bytes[512..1024].fill(0));
    assert!([0, 512].map(|at| damaged(&format!("has a gap at byte {at}"))).contains(&gap), "{gap:?}");
    assert_eq!(changed(&|bytes| bytes.truncate(last)), damaged("has the wrong length"));
    assert_eq!(head(None), damaged("is missing"));
}

#[tokio::test]
async fn a_log_that_is_older_than_its_journal_is_refused() {
    let older = crashed().await;
    let dir = directory_of(&older);
    let log = open(dir.path()).await;
    Scribe::open(&log, "later", 1).await.unwrap();
    let mut mixed = files(dir.path());
    mixed.insert("log.redb".to_owned(), older["log.redb"].clone());
    let refusal = LogError::Damaged("its journal file is newer than the log".to_owned());
    assert_eq!(Reader::open(directory_of(&mixed).path()).err(), Some(refusal));
}

#[tokio::test]
async fn damage_beside_a_running_writer_is_not_taken_for_the_end() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    Scribe::finished(&log, "trip").await.unwrap();
    let mut journal = files(dir.path()).remove("journal").unwrap();
    journal[100] ^= 1;
    std::fs::write(dir.path().join("journal"), journal).unwrap();
    let gap = LogError::Damaged("its journal file has a gap at byte 0".to_owned());
    assert_eq!(Reader::open(dir.path()).err(), Some(gap));
}

#[tokio::test]
async fn a_reader_sees_every_commit_after_a_power_loss_just_after_a_fold() {
    let disk = Flaky::default();
    let log = disk.open(1).await.unwrap();
    Scribe::finished(&log, "trip").await.unwrap();
    let head = || Reader::open(directory_of(&disk.restarted(true).files()).path()).unwrap().head();
    assert_eq!(head(), Ok(4));
    log.reader().storage().store.write(&mut |_| Ok(())).unwrap();
    Scribe::open(&log, "later", 1).await.unwrap();
    assert_eq!(head(), Ok(5));
}

#[test]
fn any_change_to_a_generations_row_shows() {
    let row = Generation { journal: [7; 16], sectors: 2048, number: 3 }.to_bytes();
    assert_eq!(Generation::parse(&row).map(|generation| generation.number), Ok(3));
    for place in 0..row.len() {
        let mut changed = row.clone();
        changed[place] ^= 4;
        assert_eq!(
            Generation::parse(&changed).unwrap_err().reason(),
            if place == 0 { "unknown_format" } else { "damaged" }
        );
    }
}

#[tokio::test]
async fn a_log_that_falls_back_to_its_commit_before_is_refused() {
    let mut left = crashed().await;
    // The bit that says which of redb's two commits is the later.
    left.get_mut("log.redb").unwrap()[9] ^= 1;
    let refusal = LogError::Damaged("its journal file is newer than the log".to_owned());
    assert_eq!(Reader::open(directory_of(&left).path()).err(), Some(refusal));
}
