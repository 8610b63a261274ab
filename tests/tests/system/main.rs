//! The whole-system tests: one binary, a module per topic.
//!
//! Modules named `external_*` need more than Rust. Their tests are ignored, and `tests/external.sh` runs them.

mod test_agent;
