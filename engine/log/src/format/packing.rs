//! Makes a record's JSON small: its ids are written as the bytes that they spell, and the rest is compressed with LZ4.
//!
//! A lower-case UUID becomes the byte `ff` and its 16 bytes, and 32 lower-case hexadecimal digits become `fe` and
//! theirs. The result is one LZ4 block against `dictionary-2.txt`, after its length in 4 little-endian bytes. A record
//! of version 1 keeps its ids as text, and uses `dictionary.txt`.

use std::sync::LazyLock;

use lz4_flex::block;

use super::{
    Version,
    body::MAX_BYTES,
    phrases::{self, Phrases},
};

// Most records are too short to compress alone, so each starts from these common phrases. They are part of the
// format: one changed byte makes every stored record unreadable.
const DICTIONARY_1: &[u8] = include_bytes!("dictionary.txt");
const DICTIONARY_2: &[u8] = include_bytes!("dictionary-2.txt");

// UTF-8 has neither of these bytes. Each is followed by the 16 that its id spells.
const UUID: u8 = 0xff;
const HEX: u8 = 0xfe;
/// How many digits each of a UUID's groups has.
const UUID_GROUPS: &[usize] = &[8, 4, 4, 4, 12];
const HEX_GROUPS: &[usize] = &[32];

static PHRASES: LazyLock<Phrases> = LazyLock::new(|| Phrases::of(DICTIONARY_2));

/// It overwrites the JSON as it works.
pub fn pack(json: &mut [u8]) -> Vec<u8> {
    let length = shorten_ids(json);
    let short = &json[..length];
    if length > phrases::LONGEST_TEXT {
        return block::compress_prepend_size_with_dict(short, DICTIONARY_2);
    }
    let mut packed = Vec::with_capacity(length / 3);
    packed.extend((length as u32).to_le_bytes());
    PHRASES.compress(short, &mut packed);
    packed
}

pub fn unpack(version: Version, packed: &[u8]) -> Option<Vec<u8>> {
    let (size, block) = block::uncompressed_size(packed).ok().filter(|(size, _)| *size <= MAX_BYTES)?;
    match version {
        Version::One => block::decompress_with_dict(block, size, DICTIONARY_1).ok(),
        Version::Two => spell_ids(&block::decompress_with_dict(block, size, DICTIONARY_2).ok()?),
    }
}

/// Works in place, and gives the new length.
fn shorten_ids(json: &mut [u8]) -> usize {
    let mut kept = 0;
    let mut done = 0;
    let mut at = 0;
    while at + 32 <= json.len() {
        // An id starts with eight digits, so none starts at or before a byte among these that is no digit.
        if let Some(other) = json[at..at + 8].iter().rposition(|byte| digit(*byte).is_none()) {
            at += other + 1;
            continue;
        }
        let (mark, groups) = if json[at + 8] == b'-' { (UUID, UUID_GROUPS) } else { (HEX, HEX_GROUPS) };
        let Some((id, length)) = read_id(&json[at..], groups) else {
            at += 1;
            continue;
        };
        json.copy_within(done..at, kept);
        kept += at - done;
        json[kept] = mark;
        json[kept + 1..kept + 17].copy_from_slice(&id.to_be_bytes());
        kept += 17;
        at += length;
        done = at;
    }
    json.copy_within(done.., kept);
    kept + (json.len() - done)
}

fn digit(byte: u8) -> Option<u8> {
    match byte {
        b'0'..=b'9' => Some(byte - b'0'),
        b'a'..=b'f' => Some(byte - b'a' + 10),
        _ => None,
    }
}

/// The id that `text` starts with, and how long its spelling is.
fn read_id(text: &[u8], groups: &[usize]) -> Option<(u128, usize)> {
    let mut id = 0;
    let mut rest = text;
    for (index, digits) in groups.iter().enumerate() {
        rest = if index == 0 { rest } else { rest.strip_prefix(b"-")? };
        id = rest.split_off(..*digits)?.iter().try_fold(id, |id, byte| Some(id << 4 | u128::from(digit(*byte)?)))?;
    }
    Some((id, text.len() - rest.len()))
}

fn spell_ids(mut short: &[u8]) -> Option<Vec<u8>> {
    let mut json = Vec::with_capacity(short.len() + short.len() / 2);
    while let Some(at) = memchr::memchr2(UUID, HEX, short) {
        json.extend_from_slice(&short[..at]);
        let groups = if short[at] == UUID { UUID_GROUPS } else { HEX_GROUPS };
        let mut digits = [0; 32];
        hex::encode_to_slice(short.get(at + 1..at + 17)?, &mut digits).ok()?;
        let mut digits = &digits[..];
        for (index, count) in groups.iter().enumerate() {
            json.extend((index > 0).then_some(b'-'));
            json.extend_from_slice(digits.split_off(..*count)?);
        }
        short = &short[at + 17..];
    }
    json.extend_from_slice(short);
    Some(json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_runs_and_long_texts_come_back_as_they_were() {
        for length in [14, 15, 19, 269, 270, 274, 525, phrases::LONGEST_TEXT / 3, phrases::LONGEST_TEXT] {
            let varied: Vec<_> = crate::fixtures::noise(1, length).iter().map(|byte| b'A' + byte % 26).collect();
            let json = [&varied[..], &vec![b' '; length], &varied].concat();
            assert!(unpack(Version::Two, &pack(&mut json.clone())) == Some(json), "{length}");
        }
    }

    #[test]
    fn ids_are_shortened_and_all_that_resembles_one_comes_back_as_it_was() {
        let uuid = "0f8fad5b-d9cb-469f-a165-70867728950e";
        let hex = "fffefdfcfbfaf9f8f7f6f5f4f3f2f1f0";
        assert_eq!(shorten_ids(&mut format!("\"{uuid} {hex}{hex}\"").into_bytes()), 3 + 3 * 17);

        let text = format!("é{uuid}{uuid}abc{uuid}-{hex}0 {} {}-{hex}", uuid.to_uppercase(), &uuid[..35]);
        for (start, end) in (0..40).flat_map(|start| (start..=text.len()).map(move |end| (start, end))) {
            let json = &text.as_bytes()[start..end];
            assert_eq!(unpack(Version::Two, &pack(&mut json.to_vec())).unwrap(), json);
        }
    }
}
