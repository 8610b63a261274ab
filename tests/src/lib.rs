//! Helpers for the whole-system tests: a scratch ledger, the real binary, and agents built on the real SDKs.

mod binary;
mod sandbox;
mod sdk;
mod wait;

pub use binary::{Output, Running, binary};
pub use sandbox::Sandbox;
pub use sdk::{Entry, Sdk, SdkAgent, external};
pub use wait::{eventually, soon};
