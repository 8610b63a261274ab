//! The command that adds a note.

use projections::{Note, NoteView};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{OnConversation, Verb};
use crate::{api::Ledger, check, error::Result};

/// Appends a note to the trail, also after the end. No agent is sent it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct AddNote {
    /// What sort of note it is, such as `customer` or `decision`. At most 64 bytes.
    pub kind: String,
    /// What it says. At most 256 KiB.
    #[serde(default)]
    pub text: String,
    /// Any JSON. At most 256 KiB.
    #[serde(default)]
    pub data: Value,
}

/// A note as it was recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AddedNote {
    /// The conversation's id.
    pub conversation: String,
    /// In JSON, its fields stand beside the id.
    #[serde(flatten)]
    pub note: NoteView,
}

impl Verb for AddNote {
    const NAME: &'static str = "note";
    type Scope = OnConversation;
    type Response = AddedNote;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<AddedNote> {
        let note = Note::new(self.kind, self.text).data(self.data);
        // A bad note must leave no empty conversation behind.
        check::note(&note)?;
        let conversation = scope.opening(ledger).open().await?;
        let number = scope.sign(conversation.note(note)).await?;
        let note = conversation.wait(move |live| Ok(live.state.notes().get(number - 1).cloned())).await?;
        Ok(AddedNote { conversation: conversation.id().to_owned(), note })
    }

    fn opens(&self) -> bool {
        true
    }
}
