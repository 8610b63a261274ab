//! The samples of format 1, read as they are and upgraded.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use crate::{
    audit::{Checkpoint, Keys},
    error::LogError,
    fixtures::*,
    read::{Filter, Reader},
    simulation,
    store::{Disk, Row, Table},
};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/samples/v1");

fn sample(name: &str) -> BTreeMap<String, Vec<u8>> {
    files(&Path::new(SAMPLES).join(name))
}

fn disk_of(files: &BTreeMap<String, Vec<u8>>) -> Flaky {
    let disk = Flaky::default();
    for (name, bytes) in files {
        let file = disk.create(name).unwrap();
        file.write(0, bytes).and_then(|()| file.sync()).unwrap();
    }
    disk.sync().unwrap();
    disk
}

fn read(disk: &Flaky) -> Reader {
    simulation::read(Arc::new(disk.clone())).unwrap().unwrap()
}

fn is_upgraded(reader: &Reader) -> bool {
    reader.view(|view| view.is_upgraded()).unwrap()
}

/// Every row but those of `meta`.
fn rows(reader: &Reader) -> Vec<Vec<Row>> {
    reader.view(|view| Table::ALL[1..].iter().map(|table| view.tables.rows(*table, &[]).collect()).collect()).unwrap()
}

#[tokio::test]
async fn a_reader_sees_the_same_rows_before_an_upgrade_and_after_a_crash_at_any_write_of_it() {
    for name in ["ledger", "crashed"] {
        let files = sample(name);
        let untouched = disk_of(&files);
        let expected = rows(&read(&untouched));
        let checkpoint = read(&untouched).verification().sign().unwrap();
        assert!(untouched.files() == files && expected[Table::Tree as usize - 1].len() > 1);

        let mut formats = Vec::new();
        for changes in 0.. {
            let disk = disk_of(&files);
            disk.fail_after(changes);
            let finished = disk.open(1).await.is_ok();
            for power_lost in [false, true] {
                let disk = disk.restarted(power_lost);
                let reader = read(&disk);
                formats.push(is_upgraded(&reader));
                assert!(rows(&reader) == expected, "{name}, after {changes} changes");
                let log = disk.open(2).await.unwrap();
                Scribe::open(&log, "later", 9000).await.unwrap();
                assert!(is_upgraded(&log.reader()));
                log.reader().extends(&checkpoint).unwrap();
            }
            if finished {
                break;
            }
        }
        assert!(formats.contains(&false) && formats.contains(&true));
    }
}

#[tokio::test]
async fn a_reader_follows_an_upgrade_and_old_checkpoints_hold() {
    let dir = directory_of(&sample("ledger"));
    let old: Checkpoint = std::fs::read_to_string(format!("{SAMPLES}/checkpoint.json")).unwrap().parse().unwrap();
    let reader = Reader::open(dir.path()).unwrap();
    let before = reader.checkpoint().unwrap();

    let backup = tempfile::tempdir().unwrap();
    reader.backup(backup.path(), Keys::With).unwrap();
    let backup = Reader::open(backup.path()).unwrap();
    assert!(!is_upgraded(&backup) && rows(&backup) == rows(&reader));

    let log = open(dir.path()).await;
    Scribe::finished(&log, "later").await.unwrap();
    assert!(reader.conversation("later").unwrap().is_some());
    reader.extends(&old).unwrap();
    reader.verification().against(old).against(before).run().unwrap();
}

#[tokio::test]
async fn a_conversation_that_cannot_be_read_is_still_found_and_hides_no_other() {
    let mut files = sample("ledger");
    let whole = read(&disk_of(&files)).list(&Filter::default()).unwrap().conversations.len();
    // The first stream's key.
    files.get_mut("keys").unwrap()[160] ^= 1;
    let disk = disk_of(&files);
    let check = |reader: Reader| {
        let page = reader.list(&Filter::default()).unwrap();
        assert_eq!((page.conversations.len(), page.unreadable.len()), (whole - 1, 1));
        assert_eq!(reader.conversation("trip"), Err(LogError::BadKey { stream: 1 }));
        assert_eq!(reader.by_subject("sample").unwrap().unreadable.len(), 1);
    };
    check(read(&disk));
    check(disk.open(1).await.unwrap().reader());
}
