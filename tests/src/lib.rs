//! Helpers for the whole-system tests: a scratch ledger, the library, the real binary, and agents built on the real SDKs.

mod audit;
mod binary;
mod engine;
mod postgres;
mod sandbox;
mod sdk;
pub mod trip;
mod wait;

pub use audit::{audit, ledger_files, lose_second_key};
pub use binary::{Output, Running, binary};
pub use engine::{BRIEF, Expect, Judge, impatient, until};
pub use postgres::Cluster;
pub use sandbox::{AGENT, CHAT, Sandbox};
pub use sdk::{Entry, Sdk, SdkAgent, external};
pub use wait::{eventually, soon, wait_out};
