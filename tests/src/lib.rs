//! Helpers for the whole-system tests: a scratch ledger, the library, the real binary, and agents built on the real SDKs.

mod audit;
mod binary;
mod engine;
mod frameworks;
mod postgres;
mod raw;
mod sandbox;
mod sdk;
pub mod trip;
mod wait;

pub use audit::{audit, ledger_files, lose_second_key};
pub use binary::{Output, Running, binary};
pub use engine::{BRIEF, Expect, Judge, impatient, until};
pub use frameworks::{Framework, FrameworkAgent, free_port};
pub use postgres::Cluster;
pub use raw::{RawAgent, RawCall, RawReply};
pub use sandbox::{AGENT, CHAT, Sandbox};
pub use sdk::{Entry, Sdk, SdkAgent, external};
pub use wait::{eventually, soon, wait_out};

/// Compiles and runs the code in the manual. It is here because a published crate does not have these files.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../../docs/approvals.md")]
    struct Approvals;
    #[doc = include_str!("../../docs/hosting.md")]
    struct Hosting;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/agents.md")]
    struct Agents;
    #[doc = include_str!("../../docs/postgres.md")]
    struct Postgres;
    #[cfg(unix)]
    #[doc = include_str!("../../docs/console.md")]
    struct Console;
}
