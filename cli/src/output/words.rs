//! Counts, lists and names as they stand in a sentence.

use std::fmt::Display;

/// "1 turn", "2 turns".
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The items with commas between.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A state's name with spaces: "input required".
pub fn state(state: impl Display) -> String {
    state.to_string().replace('_', " ")
}
