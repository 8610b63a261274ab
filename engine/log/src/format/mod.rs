//! What the rows hold: sealed records, their keys, and the indexes over them. `docs/format.md` describes the bytes.

pub mod body;
pub mod frame;
pub mod hosted;
pub mod index;
pub mod key_file;
mod keys;
pub mod people;
mod storage;
pub mod view;

pub use self::{
    body::{Entry, EventsOnly},
    frame::{Frame, Hash, Header, Kind},
    hosted::{Rank, TaskRows},
    index::{Mark, Standing, Tail, Term},
    key_file::KeyFile,
    keys::{Entropy, Key, KeyStore, LedgerId, Secrets},
    storage::{BACKUP, INCOMING, Identity, MOVED, Storage},
    view::{History, MAX_BATCH, View, unless_erased},
};
