//! The command line's wording and wiring. The rules behind it have tests of their own.
//!
//! To write the snapshots afresh, run the tests with `UPDATE_EXPECT=1`, and read the difference.

mod content;
#[cfg(target_os = "linux")]
mod limits;
mod process;
mod reading;
mod session;
mod wording;
