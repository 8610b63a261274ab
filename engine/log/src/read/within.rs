//! Confining a reader to the conversations that have certain labels.
//!
//! A confined reader has no view of the whole log. So a read that forgets about labels fails, and shows no other
//! tenant.

use std::{collections::BTreeMap, sync::Arc};

use projections::Label;

use super::Reader;
use crate::{
    error::{LogError, Result},
    format::{View, keeping, lists, people},
    store::Table,
};

/// The labels that a conversation must have in order to be seen. With none, all are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Within(Option<Arc<[Label]>>);

impl Within {
    pub fn of(labels: &[Label]) -> Self {
        Self(Some(labels.into()))
    }

    pub fn labels(&self) -> &[Label] {
        self.0.as_deref().unwrap_or_default()
    }

    /// The index alone decides, so nothing shows that a conversation outside is damaged.
    pub fn admits(&self, view: View, stream: u64) -> Result<bool> {
        for label in self.labels() {
            let hash = lists::label_hash(view.secrets()?, &label.key, &label.value);
            if !view.is_listed(&lists::label(&hash), stream)? && !view.is_listed(&lists::erased_label(&hash), stream)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn keep(&self, view: View, streams: impl IntoIterator<Item = u64>) -> Result<Vec<u64>> {
        let admitted = |stream| self.admits(view, stream).map(|admits| admits.then_some(stream)).transpose();
        streams.into_iter().filter_map(admitted).collect()
    }

    pub fn stream_of(&self, view: View, id: &str) -> Result<Option<u64>> {
        Ok(self.keep(view, view.stream_of(id)?)?.pop())
    }

    /// Up to `limit` erased streams, the latest first, from those that were erased before the position `before`.
    pub fn erased(&self, view: View, before: u64, limit: usize) -> Result<Vec<u64>> {
        let Some(label) = lists::label_hashes(view.secrets()?, self.labels()).pop() else {
            return keeping::erased(view, before, limit);
        };
        let streams = self.keep(view, view.streams(Table::Lists, &lists::erased_label(&label))?)?;
        let erased = streams.into_iter().map(|stream| Ok((view.known_tail(stream)?.position, stream)));
        let erased = erased.collect::<Result<BTreeMap<_, _>>>()?;
        Ok(erased.range(..before).rev().take(limit).map(|(_, stream)| *stream).collect())
    }

    pub fn near_matches(&self, view: View, subject: &str) -> Result<Vec<String>> {
        let mut matches = people::find(view, subject)?;
        matches.near = self.keep(view, matches.near)?.into_iter().collect();
        matches.near_matches(view)
    }
}

impl View<'_> {
    pub(crate) fn is_listed(self, list: &[u8], stream: u64) -> Result<bool> {
        Ok(self.tables.get(Table::Lists, &[list, &stream.to_be_bytes()].concat())?.is_some())
    }
}

impl Reader {
    /// A reader to which only the conversations with this label exist, in every listing, search and count.
    ///
    /// What concerns the whole ledger, such as verifying it, gives [`LogError::Confined`]. Confining it again narrows it.
    #[must_use]
    pub fn confined(&self, key: &str, value: &str) -> Self {
        Self(self.0.clone(), Within::of(&[self.1.labels(), &[Label::new(key, value)]].concat()))
    }

    pub(crate) fn unconfined(&self) -> Self {
        Self(self.0.clone(), Within::default())
    }

    /// A view for a read that shows only the conversations which it has had admitted.
    pub(crate) fn confined_view<T, E: From<LogError>>(
        &self,
        read: impl FnOnce(View, &Within) -> Result<T, E>,
    ) -> Result<T, E> {
        self.unconfined().view(|view| read(view, &self.1))
    }
}
