//! Compresses a short record as an LZ4 block, with the longest match at each place.
//!
//! A record is some dozens of known phrases around a few ids, and each match costs three bytes. `lz4_flex` takes the
//! first match that it meets, and so needs twice as many. It also indexes the dictionary afresh for each record.

/// The dictionary and a text must both be within reach of a 16-bit offset.
pub const LONGEST_TEXT: usize = 32 << 10;

/// A byte from this one up is followed by the 16 of an id.
const FIRST_MARK: u8 = 0xfe;
const HASH_BITS: u32 = 11;
/// How many earlier places with the same hash are tried, in the text and in the dictionary.
const TRIES: usize = 16;
// These three are rules of LZ4's block format.
const SHORTEST_MATCH: usize = 4;
const LAST_LITERALS: usize = 5;
const LAST_MATCH_START: usize = 12;

/// The places in some bytes, chained by the hash of what starts there. Each is stored plus one, so that zero is none.
pub struct Phrases<'a> {
    bytes: &'a [u8],
    latest: [u16; 1 << HASH_BITS],
    earlier: Vec<u16>,
}

fn word(bytes: &[u8], at: usize) -> Option<u64> {
    bytes.get(at..)?.first_chunk().map(|word| u64::from_le_bytes(*word))
}

/// Of a word's first five bytes.
fn hash(word: u64) -> usize {
    ((word << 24).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HASH_BITS)) as usize
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut length = 0;
    while let (Some(a), Some(b)) = (word(a, length), word(b, length)) {
        if a != b {
            return length + (a ^ b).trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + a[length..].iter().zip(&b[length..]).take_while(|(a, b)| a == b).count()
}

impl<'a> Phrases<'a> {
    pub fn of(dictionary: &'a [u8]) -> Self {
        let mut phrases = Self::none_yet(dictionary);
        (0..dictionary.len()).for_each(|at| phrases.add(at));
        phrases
    }

    fn none_yet(bytes: &'a [u8]) -> Self {
        Self { bytes, latest: [0; _], earlier: vec![0; bytes.len()] }
    }

    fn add(&mut self, at: usize) {
        if let Some(word) = word(self.bytes, at) {
            self.earlier[at] = std::mem::replace(&mut self.latest[hash(word)], at as u16 + 1);
        }
    }

    /// The length and the place of the longest match for the start of `wanted`, which has this hash.
    fn longest(&self, hash: usize, wanted: &[u8]) -> (usize, usize) {
        let mut best = (0, 0);
        let mut next = self.latest[hash];
        for _ in 0..TRIES {
            let Some(at) = usize::from(next).checked_sub(1) else { break };
            if self.bytes.get(at + best.0) == wanted.get(best.0) {
                best = best.max((common_prefix(&self.bytes[at..], wanted), at));
            }
            next = self.earlier[at];
        }
        best
    }

    /// Appends the block of a text of up to [`LONGEST_TEXT`] bytes, with these phrases as its dictionary.
    pub fn compress(&self, text: &[u8], block: &mut Vec<u8>) {
        let mut own = Phrases::none_yet(text);
        let mut done = 0;
        let mut at = 0;
        while at + LAST_MATCH_START <= text.len()
            && let Some(hash) = word(text, at).map(hash)
        {
            let wanted = &text[at..text.len() - LAST_LITERALS];
            let (known, in_dictionary) = self.longest(hash, wanted);
            let (repeated, in_text) = own.longest(hash, wanted);
            let (length, distance) = match known > repeated {
                true => (known, at + self.bytes.len() - in_dictionary),
                false => (repeated, at - in_text),
            };
            if length < SHORTEST_MATCH {
                own.add(at);
                // No match starts inside an id that is new.
                at += if text[at] >= FIRST_MARK { 17 } else { 1 };
                continue;
            }
            put_literals(block, &text[done..at], length - SHORTEST_MATCH);
            block.extend((distance as u16).to_le_bytes());
            put_rest_of_count(block, length - SHORTEST_MATCH);
            done = at + length;
            // What recurs is an id or a text, with the phrase that leads up to it. The rest is in the dictionary.
            own.add(at);
            (done - 4..done).filter(|place| *place > at).for_each(|place| own.add(place));
            at = done;
        }
        put_literals(block, &text[done..], 0);
    }
}

/// Their token also has the start of the next match's count.
fn put_literals(block: &mut Vec<u8>, literals: &[u8], match_count: usize) {
    block.push((literals.len().min(15) << 4 | match_count.min(15)) as u8);
    put_rest_of_count(block, literals.len());
    block.extend_from_slice(literals);
}

fn put_rest_of_count(block: &mut Vec<u8>, count: usize) {
    if let Some(rest) = count.checked_sub(15) {
        block.extend(std::iter::repeat_n(255, rest / 255).chain([(rest % 255) as u8]));
    }
}
