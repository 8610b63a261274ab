//! What was said, as text.

use maud::{Markup, html};
use projections::finder::Mask;

use super::text;
use crate::audit::story::{Quote, Visible, words};

/// A screen shows only the start of a quote with more lines or bytes than these, until it is unfolded.
const MOST_LINES: usize = 14;
const MOST_BYTES: usize = 900;

pub(crate) fn quote(quote: &Quote, mask: &Mask) -> Markup {
    draw_quote(quote, false, mask)
}

/// `unfolded` shows even a long one at once, for a reader who must not miss any of it.
pub(crate) fn draw_quote(quote: &Quote, unfolded: bool, mask: &Mask) -> Markup {
    let lines: Vec<_> = quote.text.lines().map(|line| Visible(&line.replace('\t', "    ")).to_string()).collect();
    let is_data = quote.text.starts_with(['{', '[', '"']);
    let is_long = lines.len() > MOST_LINES || quote.text.len() > MOST_BYTES;
    let folds = is_long && !unfolded;
    html! {
        div.quote.long[is_long].folds[folds] {
            @if let Some(label) = &quote.label { p.label { (text(label, mask)) } }
            // The text stands beside its switch, since a browser does not print what is inside a closed one.
            @if folds { details { summary { "All " (words::count(quote.text.chars().count(), "character")) } } }
            pre.data[is_data] { (lines.join("\n")) }
        }
    }
}
