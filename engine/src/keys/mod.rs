//! The master key that wraps a ledger's keys, and the key that signs its evidence. With no setting, neither is needed.
//!
//! Give a [`Keyring`] to [`Builder::keyring`](crate::Builder::keyring) and to
//! [`Reader::open_with`](crate::Reader::open_with). [`rekey`] changes the master key.

#[cfg(feature = "vault")]
mod vault;

pub use log::{KeyError, KeyManager, Keyring, Signer, audit::rekey};

#[cfg(feature = "vault")]
pub use self::vault::Vault;
