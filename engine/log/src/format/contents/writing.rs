//! Chooses the earlier contents that a new one repeats, and packs the rest of it.

use std::sync::Arc;

use super::{ContentName, ContentReader, Summary, delta::Delta, recipe::ContentId};
use crate::error::{LogError, Result};

/// A content's bases are together at most this many times as long as it is, so a short one never reads an old file.
const BASES_PER_BYTE: usize = 4;

/// A content that is ready to be sealed.
pub struct NewContent {
    pub summary: Summary,
    pub packed: Vec<u8>,
}

/// Packs the `texts` of the record `seq`. `known` has the conversation's contents so far, which `earlier` reads.
pub fn pack(
    seq: u64,
    names: &[ContentName],
    texts: &[Arc<Vec<u8>>],
    known: &[Summary],
    mut earlier: Option<ContentReader>,
) -> Result<Vec<NewContent>> {
    let mut packed = Vec::<NewContent>::new();
    for ((name, text), index) in names.iter().zip(texts).zip(0..) {
        let role = name.of.code();
        let mut delta = Delta::of(text);
        let mut room = text.len().saturating_mul(BASES_PER_BYTE);
        // The reply before this one has all of an echoed history in one span. Any other base has it in many.
        let is_forerunner = |base: &&Summary| base.role == role && base.length as usize >= text.len() / 2;
        let newest_first = known.iter().chain(packed.iter().map(|new| &new.summary)).rev();
        let others = newest_first.clone().filter(|base| !is_forerunner(base));
        for base in newest_first.filter(is_forerunner).chain(others) {
            if base.length as usize > room || !delta.wants(&base.sketch) {
                continue;
            }
            room -= base.length as usize;
            let found = match &mut earlier {
                Some(earlier) if base.id.seq < seq => earlier.read(base.id)?,
                _ => texts.get(base.id.index as usize).cloned(),
            };
            // A damaged content is no reason to lose this one.
            found.into_iter().for_each(|found| delta.add_base(base.id, found));
        }
        let summary = Summary { id: ContentId { seq, index }, role, length: text.len() as u32, sketch: delta.sketch() };
        let recipe = delta.into_recipe().pack(summary.id);
        packed
            .push(NewContent { summary, packed: recipe.map_err(|_| LogError::Unstorable("it cannot be compressed"))? });
    }
    Ok(packed)
}
