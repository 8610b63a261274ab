//! What keeps sensitive values out of whatever is shown.

use serde_json::Value;
use spelling::Matcher;

use super::{Elsewhere, Finder};
use crate::ConversationState;

/// Puts `[masked]` in place of sensitive values, however they are spelled. The default masks nothing.
///
/// `Reader::mask_for` gives the one for a conversation in a ledger.
#[derive(Clone, Debug, Default)]
pub struct Mask(pub(super) Finder);

impl Mask {
    /// Masks every version of the conversation's own sensitive facts.
    pub fn of(conversation: &ConversationState) -> Self {
        Self(Finder::sensitive(conversation))
    }

    /// Also masks the sensitive facts of any of `others` that share a subject with the conversation.
    pub fn among<'a>(
        conversation: &ConversationState,
        others: impl IntoIterator<Item = &'a ConversationState>,
    ) -> Self {
        Elsewhere::among(conversation, others).mask(conversation)
    }

    /// Masks all that a view quotes. It stands in when the values to mask cannot be read.
    pub fn blanket() -> Self {
        Self(Finder { versions: Vec::new(), matcher: Matcher::blanket() })
    }

    /// Whether it masks nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text, with `[masked]` in place of each spelling of a value.
    pub fn mask_text(&self, text: &str) -> String {
        self.0.matcher.mask_text(text)
    }

    /// Masks the strings, numbers and keys of a document. A masked number becomes a string.
    pub fn mask_json(&self, document: &mut Value) {
        self.0.matcher.mask_json(document, |_| Vec::new());
    }
}
