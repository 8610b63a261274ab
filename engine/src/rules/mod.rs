//! Pure decisions.

pub(crate) mod repeats;
