//! Writes a text as spans of earlier texts, and the bytes that are new.
//!
//! Texts are compared at *anchors*: places chosen by the 16 bytes before them, so that the same bytes have the same
//! anchors wherever they stand. An anchor only suggests a span. Its bytes are then compared.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::recipe::{ContentId, Recipe};

/// The smallest hashes among a text's anchors. A text that repeats it has them too.
pub type Sketch = [u64; 4];

/// A shorter span costs more than its bytes do.
const SHORTEST_SPAN: usize = 24;
/// How far a span can reach back over those before it, which keeps the work linear.
const LONGEST_OVERLAP: usize = 1024;
const CLOSEST_ANCHORS: usize = 8;
/// About how many anchors a long text has, until they are 128 bytes apart.
const ANCHORS: usize = 1 << 15;

/// A number for each byte, from SplitMix64. Stored sketches depend on these.
static GEARS: [u64; 256] = {
    let mut gears = [0; 256];
    let mut byte = 0;
    while byte < gears.len() {
        let mut mixed = (byte as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        gears[byte] = mixed ^ (mixed >> 31);
        byte += 1;
    }
    gears
};

/// Calls `found` with the hash and the end of each run of 16 bytes whose hash is under `ceiling`.
fn anchors(text: &[u8], ceiling: u64, mut found: impl FnMut(u64, usize)) {
    let mut hash = 0_u64;
    let mut last = 0;
    let mut end = 0;
    while end < text.len() {
        hash = (hash << 4).wrapping_add(GEARS[text[end] as usize]);
        end += 1;
        if hash < ceiling && end - last >= CLOSEST_ANCHORS {
            found(hash, end);
            last = end;
        }
    }
}

/// A text that is being compared with earlier ones, its bases.
pub struct Delta<'a> {
    text: &'a [u8],
    ceiling: u64,
    anchors: Vec<(u64, usize)>,
    /// For each anchor's hash, the first base that has it and where, once one does.
    found: HashMap<u64, Option<(usize, usize)>>,
    bases: Vec<(ContentId, Arc<Vec<u8>>)>,
}

/// The text from `start` to `end` is in a base, at `from`.
struct Match {
    start: usize,
    end: usize,
    base: usize,
    from: usize,
}

impl<'a> Delta<'a> {
    pub fn of(text: &'a [u8]) -> Self {
        let ceiling = u64::MAX / (text.len() / ANCHORS).clamp(16, 128) as u64;
        let mut all = Vec::new();
        anchors(text, ceiling, |hash, end| all.push((hash, end)));
        let found = all.iter().map(|(hash, _)| (*hash, None)).collect();
        Self { text, ceiling, anchors: all, found, bases: Vec::new() }
    }

    pub fn sketch(&self) -> Sketch {
        let mut sketch = [u64::MAX; _];
        let mut smallest = BTreeSet::new();
        for (hash, _) in &self.anchors {
            if smallest.len() < sketch.len() || smallest.last() > Some(hash) {
                smallest.insert(*hash);
            }
            if smallest.len() > sketch.len() {
                smallest.pop_last();
            }
        }
        sketch.iter_mut().zip(smallest).for_each(|(slot, hash)| *slot = hash);
        sketch
    }

    /// Whether the text with this sketch seems to have some of ours that the bases so far lack.
    pub fn wants(&self, sketch: &Sketch) -> bool {
        sketch.iter().any(|hash| self.found.get(hash) == Some(&None))
    }

    /// Earlier bases are preferred.
    pub fn add_base(&mut self, id: ContentId, base: Arc<Vec<u8>>) {
        anchors(&base, self.ceiling, |hash, end| {
            if let Some(place @ None) = self.found.get_mut(&hash) {
                *place = Some((self.bases.len(), end));
            }
        });
        self.bases.push((id, base));
    }

    pub fn into_recipe(self) -> Recipe {
        let mut recipe = Recipe::default();
        for Match { start, end, base, from } in self.matches() {
            recipe.add_new(&self.text[recipe.length()..start]);
            recipe.add_copy(self.bases[base].0, from, end - start);
        }
        recipe.add_new(&self.text[recipe.length()..]);
        recipe
    }

    fn matches(&self) -> Vec<Match> {
        let mut matches = Vec::<Match>::new();
        for &(hash, here) in &self.anchors {
            let covered = matches.last().map_or(0, |last| last.end);
            if here <= covered {
                continue;
            }
            let Some(&Some((base, there))) = self.found.get(&hash) else { continue };
            let (before, after) = self.bases[base].1.split_at(there);
            let behind = self.text[covered.saturating_sub(LONGEST_OVERLAP)..here].iter().rev();
            let mut start = here - behind.zip(before.iter().rev()).take_while(|(ours, its)| ours == its).count();
            let end = here + common_prefix(&self.text[here..], after);
            if end - start < SHORTEST_SPAN {
                continue;
            }
            // A common phrase can lead to the wrong place in a base. The next rare one leads to the right place.
            while matches.pop_if(|last| last.start >= start).is_some() {}
            start = start.max(matches.last().map_or(0, |last| last.end));
            matches.push(Match { start, end, base, from: there - (here - start) });
        }
        matches
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    const BLOCK: usize = 256;
    let blocks = a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(|(a, b)| a == b).count() * BLOCK;
    blocks + a[blocks..].iter().zip(&b[blocks..]).take_while(|(a, b)| a == b).count()
}
