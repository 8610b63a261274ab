//! What must hold of every ledger that a test leaves.

use std::path::Path;

use a2a_ledger::Reader;

/// Checks a ledger at the end of a test. Every [`Sandbox`](crate::Sandbox) calls this when it is dropped.
pub fn audit(dir: &Path) {
    let reader = Reader::open(dir).expect("the ledger should be readable");
    let verified = reader.verify().expect("the ledger should verify");
    assert!(verified.unsealed, "its records should have been unsealed, and its indexes compared with them");
}
