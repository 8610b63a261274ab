//! What must hold of every ledger that a test leaves.

use std::{collections::BTreeMap, fs, path::Path};

use a2a_ledger::{
    Reader,
    record::Record,
    replay::{Replay, WhatIf},
};

/// Checks a ledger at the end of a test. Every [`Sandbox`](crate::Sandbox) calls this when it is dropped.
pub fn audit(dir: &Path) {
    let reader = Reader::open(dir).expect("the ledger should be readable");
    let verified = reader.verify().expect("the ledger should verify");
    assert!(verified.unsealed, "its records should have been unsealed, and its indexes compared with them");
    for conversation in reader.conversations() {
        let records = reader.records(&conversation.expect("every conversation should fold").id);
        replays(&records.expect("its records should be readable"));
    }
}

/// The rules decide the same again, and so does a what-if that changes nothing.
fn replays(records: &[Record]) {
    for replay in [Replay::of(records), WhatIf::new().replay(records)] {
        let replay = replay.expect("every conversation should replay");
        assert_eq!((replay.difference, replay.stop), (None, None), "in {:?}", replay.state.id);
    }
}

/// The bytes of each file in a ledger's directory.
pub fn ledger_files(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(dir).expect("the ledger should exist").flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, fs::read(entry.path()).ok()?))).collect()
}

/// Damages the key of the second conversation that was opened, and no other.
pub fn lose_second_key(dir: &Path) {
    let mut keys = fs::read(dir.join("keys")).expect("the ledger should have its keys");
    keys[192..224].fill(0);
    fs::write(dir.join("keys"), keys).expect("the key file is writable");
}
