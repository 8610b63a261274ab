//! What a state keeps only to save work.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Mutex, PoisonError},
};

use crate::{AskedQuestion, Part, QuestionId, deferred::Payload};

/// Something that is worked out from the rest of a state, and so plays no part in comparing two.
#[derive(Clone, Default)]
pub(crate) struct Memo<T>(pub T);

impl<T> PartialEq for Memo<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> fmt::Debug for Memo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// A task's questions, filed under the keys that the rules give them. Keys are slow to make, so a fold makes none.
#[derive(Default)]
pub(crate) struct QuestionIndex(Mutex<FiledQuestions>);

#[derive(Default)]
struct FiledQuestions {
    count: usize,
    by_key: BTreeSet<(u64, QuestionId)>,
}

/// A copy starts empty.
impl Clone for QuestionIndex {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl QuestionIndex {
    /// How many questions it has filed.
    pub fn count(&self) -> usize {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).count
    }

    /// Those of `asked` that have any of the `wanted` keys. `asked` may only have grown since the last call.
    pub fn find(
        &self,
        asked: &[QuestionId],
        questions: &[AskedQuestion],
        keys_of: fn(&AskedQuestion) -> Vec<u64>,
        wanted: &[u64],
    ) -> BTreeSet<QuestionId> {
        let mut filed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for question in asked.iter().skip(filed.count).filter_map(|id| questions.get(id.index())) {
            // Keys that were made from a part's placeholder would outlast the failure to read it.
            let mut words = question.message.parts.iter().filter(|part| Payload::of(part) != Some(Payload::Raw));
            if !words.all(Part::is_readable) {
                break;
            }
            filed.by_key.extend(keys_of(question).into_iter().map(|key| (key, question.id)));
            filed.count += 1;
        }
        let under = |key: &u64| filed.by_key.range((*key, QuestionId(0))..=(*key, QuestionId(u32::MAX)));
        wanted.iter().flat_map(under).map(|(_, id)| *id).collect()
    }
}
