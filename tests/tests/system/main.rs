//! The whole-system tests: one binary, a module per topic.
//!
//! Modules named `external_*` and `with_model` need more than Rust. Their tests are ignored, and `tests/external.sh` runs
//! them.

mod agent_changes;
mod answerer;
mod answers;
mod approvals;
mod authorization;
mod cancel;
mod checkpoints;
mod claims;
mod cli;
mod console;
mod copies;
mod demo;
mod doubt;
mod erasure;
mod evidence;
mod expiry;
#[cfg(unix)]
mod external_auditors;
#[cfg(unix)]
mod external_clients;
mod external_console;
mod external_frameworks;
mod external_keeping;
mod external_kills;
#[cfg(unix)]
mod external_nginx;
#[cfg(unix)]
mod external_postgres;
mod external_sdks;
mod external_trip;
mod external_tutorial;
mod extras;
mod facts;
#[cfg(unix)]
mod files;
mod full_disk;
mod gateway;
mod guard;
mod host;
mod https;
mod incident;
mod keys;
mod labels;
mod layout;
mod library;
mod manual;
mod notes;
mod outages;
mod parallel;
mod personal;
mod projection;
mod rebuild;
mod recorded;
mod refusals;
mod replay;
mod resolve;
mod rude;
mod samples;
mod secrecy;
mod signed_cards;
mod stops;
mod streams;
mod telemetry;
mod test_agent;
mod told;
mod trip;
mod wire;
mod with_model;
