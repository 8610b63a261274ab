//! Finds a value in text and bytes, however it is spelled, and masks it. Internal to `a2a-ledger`: depend on that.
//!
//! Value and text are both reduced to their letters and digits (`fold`), after the text's encodings have been peeled
//! off (`decode`) and what cannot be text is left out (`sift`). One automaton then looks for every usual spelling of
//! every value (`variants`). The shorter a value is, the more exactly it must stand in the text (`needle`).

mod decode;
mod everyday;
mod fold;
mod matcher;
mod needle;
mod pieces;
mod search;
mod sift;
mod variants;

pub use self::{
    fold::{is_unspaced, key, plain},
    matcher::{Sighting, Sought, ValueMatcher, for_each_leaf},
    pieces::{MASK, Pieces, from_base64},
    search::respelled,
};
