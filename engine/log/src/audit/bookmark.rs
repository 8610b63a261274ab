//! Named readers: positions in the log that outlive the process.

use projections::{ConversationState, Event, Lookup, Record, typed};
use serde::Serialize;

use super::AuditError;
use crate::{
    format::{Hash, Kind, View},
    read::{Batch, Reader},
    store::Fields,
};

/// A named reader's durable position, over the whole log, one conversation or one thread.
///
/// Read, act, then [`mark`](Self::mark): after a crash the records since the last mark come again, and none is
/// missed. Positions are kept beside the log, so marking needs no writer's lock and never holds the engine up.
#[derive(Clone, Debug)]
#[must_use]
pub struct Bookmark {
    reader: Reader,
    name: String,
    conversation: Option<String>,
    agent: Option<String>,
}

/// How far behind a named reader is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unread {
    /// Its saved position, or 0.
    pub position: u64,
    /// How many records it has yet to read.
    pub unread: u64,
    /// The position of the log's last record. Marking this leaves none unread.
    pub head: u64,
}

impl Reader {
    /// The named reader of the whole log. One that has never marked a position starts at the beginning.
    pub fn bookmark(&self, name: impl Into<String>) -> Bookmark {
        Bookmark { reader: self.clone(), name: name.into(), conversation: None, agent: None }
    }
}

impl Bookmark {
    /// The reader of this name over one conversation. It has a position of its own.
    pub fn conversation(self, id: impl Into<String>) -> Self {
        Self { conversation: Some(typed::conversation_id(&id.into())), agent: None, ..self }
    }

    /// The reader of this name over a conversation's thread with one agent. It has a position of its own.
    pub fn thread(self, conversation: impl Into<String>, agent: impl Into<String>) -> Self {
        Self { agent: Some(agent.into()), ..self.conversation(conversation) }
    }

    /// The saved position, or 0.
    pub fn position(&self) -> Result<u64, AuditError> {
        let Some(saved) = self.reader.storage().store.bookmark(&self.key()?)? else { return Ok(0) };
        let position = Fields(&saved).number().unwrap_or(0);
        // After a restore, the same position can come to hold another record.
        if self.stamp(position)? == saved { Ok(position) } else { Err(AuditError::BadPosition(position)) }
    }

    /// Up to `limit` records after the saved position, which this does not move.
    pub fn read(&self, limit: usize) -> Result<Batch, AuditError> {
        let position = self.position()?;
        let Some(id) = &self.conversation else { return Ok(self.reader.after(position, limit)?) };
        self.reader.view(|view| {
            let mut records = self.records_after(view, id, position)?;
            let first_left = records.get(limit).map(|record| record.position);
            records.truncate(limit);
            Ok(Batch { records, erased: Vec::new(), reached: first_left.map_or(view.head()?, |position| position - 1) })
        })
    }

    /// Counts the records after the saved position.
    pub fn unread(&self) -> Result<Unread, AuditError> {
        let position = self.position()?;
        self.reader.view(|view| {
            let mut behind = Unread { position, unread: 0, head: view.head()? };
            if let Some(id) = &self.conversation {
                return Ok(Unread { unread: self.records_after(view, id, position)?.len() as u64, ..behind });
            }
            for position in position + 1..=behind.head {
                let header = view.frame(position)?.header;
                behind.unread += u64::from(header.kind == Kind::Step && !view.is_key_destroyed(header.stream));
            }
            Ok(behind)
        })
    }

    /// Durably saves a position, such as [`Batch::reached`]. It may be an earlier one, to read again.
    pub fn mark(&self, position: u64) -> Result<(), AuditError> {
        if let Some(id) = &self.conversation {
            self.reader.view(|view| view.stream_of(id))?.ok_or(AuditError::NoMatch)?;
        }
        Ok(self.reader.storage().store.set_bookmark(&self.key()?, Some(&self.stamp(position)?))?)
    }

    /// Removes the saved position and nothing else. Says whether there was one.
    pub fn forget(&self) -> Result<bool, AuditError> {
        let store = &self.reader.storage().store;
        let key = self.key()?;
        let existed = store.bookmark(&key)?.is_some();
        if existed {
            store.set_bookmark(&key, None)?;
        }
        Ok(existed)
    }

    /// A keyed hash, since the conversation's id may be personal.
    fn key(&self) -> Result<String, AuditError> {
        let scope = serde_json::json!([self.name, self.conversation, self.agent]).to_string();
        Ok(hex::encode(self.reader.secrets()?.hash::<16>(b'r', &scope)))
    }

    /// What is saved for a position: the position, and the link of the record there.
    fn stamp(&self, position: u64) -> Result<Vec<u8>, AuditError> {
        self.reader.view(|view| {
            if position > view.head()? {
                return Err(AuditError::BadPosition(position));
            }
            let link = if position == 0 { Hash::default() } else { view.frame(position)?.link };
            Ok([&position.to_be_bytes()[..], &link].concat())
        })
    }

    fn records_after(&self, view: View, id: &str, position: u64) -> Result<Vec<Record>, AuditError> {
        let history = view.events(view.stream_of(id)?.ok_or(AuditError::NoMatch)?)?;
        let state = history.fold()?;
        let mut records = history.records;
        let in_scope = |record: &Record| {
            let Some(agent) = self.agent.as_deref() else { return true };
            record.events.iter().any(|event| agent_of(&state, event) == Some(agent))
        };
        records.retain(|record| record.position > position && in_scope(record));
        Ok(records)
    }
}

/// The agent whose thread an event belongs to.
fn agent_of<'a>(state: &'a ConversationState, event: &'a Event) -> Option<&'a str> {
    use Event::*;
    match event {
        PolicySet { agent, .. }
        | RouteChosen { agent, .. }
        | MessageRefused { agent, .. }
        | TurnAccepted { agent, .. }
        | ContextOpened { agent, .. }
        | ContextNamed { agent, .. }
        | TaskChanged { agent, .. }
        | ArtifactSet { agent, .. }
        | ArtifactExtended { agent, .. }
        | ContactLost { agent, .. }
        | ContactRestored { agent, .. }
        | TaskLost { agent, .. }
        | CancelRequested { agent, .. }
        | CancelAnswered { agent, .. }
        | CancelSettled { agent, .. }
        | AnomalyNoted { agent, .. } => Some(agent),
        TurnAddressed { turn, .. }
        | Review { turn, .. }
        | AttemptStarted { turn }
        | AttemptFailed { turn, .. }
        | TurnRequeued { turn, .. }
        | DoubtRaised { turn, .. }
        | NoTraceFound { turn }
        | TurnLinked { turn, .. }
        | TurnResumed { turn }
        | TurnSettled { turn, .. }
        | TokensReported { turn, .. }
        | Escalated { turn, .. }
        | EscalationClosed { turn }
        | TaskOpened { turn, .. }
        | QuestionAsked { turn, .. } => Some(&state.turn(*turn)?.agent),
        QuestionSurfaced { question, .. } => Some(&state.question(*question)?.agent),
        _ => None,
    }
}
