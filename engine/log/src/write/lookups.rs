//! What the engine reads beside a conversation's own records.

use std::{collections::BTreeSet, time::Duration};

use projections::{Timestamp, finder::Elsewhere};

use super::Log;
use crate::{
    error::Result,
    format::{Key, hosted, keeping},
    read::{guarded::revisions, hosted::HostedIndex},
    store::Table,
};

impl Log {
    /// What these subjects' conversations guard, apart from the one in the stream `own`.
    pub async fn guarded_elsewhere(&self, subjects: &BTreeSet<String>, own: Option<u64>) -> Result<Elsewhere> {
        if subjects.is_empty() {
            return Ok(Elsewhere::default());
        }
        let subjects = subjects.clone();
        let mut others = self.look_up(move |view| revisions(view, &subjects)).await?;
        others.retain(|stream, _| Some(*stream) != own);
        if others.is_empty() { Ok(Elsewhere::default()) } else { self.read(|reader| reader.guarded_in(others)).await }
    }

    /// Up to `limit` open streams whose deadline has come, and the next deadline after theirs.
    pub async fn due(&self, now: Timestamp, limit: usize) -> Result<(Vec<u64>, Option<Timestamp>)> {
        self.look_up(move |view| view.due(now, limit)).await
    }

    /// The streams whose erasure is due: by a request that had to wait, or by being as old as `age`.
    pub async fn erasable(&self, now: Timestamp, age: Option<Duration>) -> Result<Vec<u64>> {
        self.read(move |reader| reader.view(|view| keeping::due(view, now, age))).await
    }

    /// The streams that wait for a person, and have yet to take account of the last restore.
    pub async fn waiting_from_before_restore(&self) -> Result<Vec<u64>> {
        self.read(|reader| reader.view(|view| view.waiting_from_before_restore())).await
    }

    /// The busy streams that no replica has a live lease on.
    pub async fn orphans(&self) -> Result<Vec<u64>> {
        self.read(|reader| reader.storage().store.replicas().map_or(Ok(Vec::new()), |replicas| replicas.orphans()))
            .await
    }

    /// The key that a conversation's records are sealed with.
    pub async fn key_of(&self, id: &str) -> Result<Option<Key>> {
        let id = id.to_owned();
        self.look_up(move |view| view.stream_of(&id)?.map(|stream| view.keys()?.key(stream)).transpose()).await
    }

    /// A hash of a push token's name that only this ledger can make.
    pub fn push_proof(&self, name: &str) -> Result<[u8; 16]> {
        Ok(self.reader.secrets()?.hash(b'p', name))
    }

    /// The stream of the hosted context that has taken the message with this key.
    pub async fn stream_with_message(&self, key: &str) -> Result<Option<u64>> {
        let message = hosted::message(self.reader.secrets()?, key);
        self.look_up(move |view| Ok(view.streams(Table::Hosted, &message)?.pop())).await
    }

    /// Reads the index of hosted tasks and messages, where that holds up no other task.
    pub async fn read_hosted<T: Send + 'static>(
        &self,
        read: impl FnOnce(HostedIndex) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read(move |reader| read(HostedIndex(reader))).await
    }
}
