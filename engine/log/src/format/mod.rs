//! What the rows hold: sealed records, their keys, and the indexes over them.
//!
//! `docs/format.md` describes records and evidence. Every other layout is in the module that writes it. Numbers are
//! unsigned and big-endian, times are milliseconds since 1970, and `H` is BLAKE3.

pub mod body;
pub mod contents;
pub mod derive;
pub mod footprint;
pub mod frame;
pub mod hosted;
pub mod id_filter;
pub mod index;
pub mod keeping;
pub mod key_file;
mod keyring;
mod keys;
pub mod lists;
pub mod merkle;
mod packing;
pub mod people;
mod phrases;
pub mod rebuild;
mod storage;
pub mod tree;
pub mod upgrade;
pub mod view;
mod wrapping;

pub use self::{
    body::{Entry, EventsOnly},
    footprint::{Footprint, Shift, Sums},
    frame::{Frame, Header, Kind, Version},
    hosted::{Rank, TaskRows},
    index::{Mark, Standing, Tail, Term},
    key_file::KeyFile,
    keyring::{KeyError, KeyManager, Keyring, Signer},
    keys::{Entropy, Key, KeyStore, LedgerId, Secrets},
    merkle::Hash,
    storage::{BACKUP, INCOMING, Identity, MOVED, Storage},
    view::{History, MAX_BATCH, View, unless_erased},
    wrapping::Wrapping,
};
