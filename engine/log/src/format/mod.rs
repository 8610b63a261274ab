//! What the rows hold: sealed records, their keys, and the indexes over them. `docs/format.md` describes the bytes.

pub(crate) mod body;
pub(crate) mod frame;
pub(crate) mod hosted;
pub(crate) mod index;
pub(crate) mod key_file;
pub(crate) mod keys;
pub(crate) mod people;
pub(crate) mod storage;
pub(crate) mod view;
