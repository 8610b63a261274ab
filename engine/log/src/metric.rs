//! The names of the metrics that the log sets.

pub const COMMIT_DURATION: &str = "a2a_ledger_commit_duration_seconds";
pub const RECORDS: &str = "a2a_ledger_records_total";
pub const HALTS: &str = "a2a_ledger_halts_total";
