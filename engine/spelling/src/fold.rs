//! Reduces text to its letters and digits, and remembers what stood between them.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Joins pieces of text that may or may not be one word, such as the chunks of a stream.
pub(crate) const SEAM: u8 = 0x1f;

/// Stands in a key for a byte that no text holds. It is not UTF-8, so no value matches across it.
pub(crate) const NOISE: u8 = 0xff;

/// What stood before a letter or digit, from the weakest break to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    None,
    /// Nothing, but letters turn to digits or back, or a capital follows a small letter.
    Transition,
    /// Nothing, but a word may end here: a seam, or a script that is written without spaces.
    Open,
    /// One mark between two digits, as in `3.14`, `12:30` and `2026-03-12`.
    Numeric,
    Hyphen,
    Space,
    /// A quotation mark, or either end of the text.
    Edge,
}

/// A text's letters and digits in their plainest form. The three lists run in step, byte for byte.
#[derive(Clone, Default)]
pub(crate) struct Folded {
    pub key: Vec<u8>,
    gaps: Vec<Gap>,
    pub capitals: Vec<bool>,
}

impl Folded {
    pub fn new(text: &[u8]) -> Self {
        let mut folded = Self::default();
        let mut gap = Gap::Edge;
        let mut last = ' ';
        let mut was_capital = false;
        for_each_plain(text, |plain, capital, _| {
            let Some(c) = plain else {
                folded.push(&[NOISE], gap.max(Gap::Transition), false);
                gap = Gap::Transition;
                last = ' ';
                return;
            };
            if !is_kept(c) {
                gap = gap.max(match c {
                    '"' => Gap::Edge,
                    _ if c == char::from(SEAM) => Gap::Open,
                    _ if gap > Gap::Open => Gap::Space,
                    '.' | ',' | ':' | '/' | '-' if last.is_ascii_digit() => Gap::Numeric,
                    '-' => Gap::Hyphen,
                    _ => Gap::Space,
                });
                return;
            }
            let before = match gap {
                Gap::Numeric if !c.is_ascii_digit() => Gap::Hyphen,
                Gap::None if continues_syllable(c) => Gap::None,
                Gap::None if is_unspaced(c) || is_unspaced(last) => Gap::Open,
                Gap::None if c.is_ascii_digit() != last.is_ascii_digit() || (capital && !was_capital) => {
                    Gap::Transition
                }
                other => other,
            };
            folded.push(c.encode_utf8(&mut [0; 4]).as_bytes(), before, capital);
            gap = Gap::None;
            last = c;
            was_capital = capital;
        });
        folded
    }

    /// What stood before the key's byte at `index`.
    pub fn gap(&self, index: usize) -> Gap {
        self.gaps.get(index).copied().unwrap_or(Gap::Edge)
    }

    /// Where a span of the key was broken up, counted from its start.
    pub fn breaks(&self, span: Range<usize>) -> impl Iterator<Item = usize> {
        (1..span.len()).filter(move |offset| self.gap(span.start + offset) > Gap::Open)
    }

    /// The key's length in letters. An ideograph counts as two, since it is about as distinctive.
    pub fn weight(&self) -> usize {
        let weigh = |c| if matches!(c, '\u{3400}'..='\u{9fff}') { 2 } else { 1 };
        String::from_utf8_lossy(&self.key).chars().map(weigh).sum()
    }

    fn push(&mut self, bytes: &[u8], mut gap: Gap, capital: bool) {
        for &byte in bytes {
            self.key.push(byte);
            self.gaps.push(std::mem::replace(&mut gap, Gap::None));
            self.capitals.push(capital);
        }
    }
}

/// `Folded::key` alone, which is several times quicker to make.
pub fn key(text: &[u8]) -> Vec<u8> {
    /// Each ASCII byte as it stands in a key, or zero if it is left out.
    const FOLDED: [u8; 128] = {
        let mut folded = [0; 128];
        let mut byte = 0_u8;
        while byte < 128 {
            folded[byte as usize] = match byte {
                0..=0x08 | 0x0e..SEAM | 0x7f => NOISE,
                _ if byte.is_ascii_alphanumeric() => byte.to_ascii_lowercase(),
                _ => 0,
            };
            byte += 1;
        }
        folded
    };
    let mut key = Vec::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_empty() {
        let (ascii, after) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii()).unwrap_or(rest.len()));
        let mut length = key.len();
        key.resize(length + ascii.len(), 0);
        for &byte in ascii {
            let folded = FOLDED[usize::from(byte & 0x7f)];
            key[length] = folded;
            length += usize::from(folded != 0);
        }
        key.truncate(length);
        let (other, after) = after.split_at(after.iter().position(u8::is_ascii).unwrap_or(after.len()));
        key_sources(other, |bytes, _| key.extend_from_slice(bytes));
        rest = after;
    }
    key
}

/// Gives the bytes of [`Folded::key`] again, each with the span of `text` that it came from.
pub fn key_sources(text: &[u8], mut emit: impl FnMut(&[u8], Range<usize>)) {
    for_each_plain(text, |plain, _, source| match plain {
        None => emit(&[NOISE], source),
        Some(c) if is_kept(c) => emit(c.encode_utf8(&mut [0; 4]).as_bytes(), source),
        Some(_) => {}
    });
}

/// The text in small letters and ASCII digits, without accents, invisible characters or presentation forms.
pub fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    text.chars().for_each(|c| simplify(c, &mut |c, _| plain.push(c)));
    plain
}

/// Whether a word can begin or end at this character with no space to show it, as in Chinese, Japanese and Thai.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{11ff}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}' | '\u{20000}'..='\u{323af}')
}

fn continues_syllable(c: char) -> bool {
    !c.is_ascii() && (matches!(c, '\u{1160}'..='\u{11ff}') || is_combining_mark(c))
}

/// The marks that [`simplify`] leaves are vowels and the like, without which different words would be one.
fn is_kept(c: char) -> bool {
    c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c))
}

/// Visits each plain character, or None for noise, with whether it was a capital and where it was.
fn for_each_plain(text: &[u8], mut visit: impl FnMut(Option<char>, bool, Range<usize>)) {
    let mut at = 0;
    for chunk in text.utf8_chunks() {
        let valid = chunk.valid().chars().map(|c| (c, c.len_utf8()));
        // What is not UTF-8 may be Latin-1, whose letters start at 0xC0.
        let invalid = chunk.invalid().iter().map(|&byte| (if byte >= 0xc0 { char::from(byte) } else { '\0' }, 1));
        for (c, length) in valid.chain(invalid) {
            let source = at..at + length;
            at += length;
            if c.is_control() && !c.is_whitespace() && c != char::from(SEAM) {
                visit(None, false, source);
            } else {
                simplify(c, &mut |c, capital| visit(Some(c), capital, source.clone()));
            }
        }
    }
}

fn simplify(c: char, emit: &mut impl FnMut(char, bool)) {
    if c.is_ascii() {
        return emit(c.to_ascii_lowercase(), c.is_ascii_uppercase());
    }
    decompose_compatible(c, |part| {
        let capital = part.is_uppercase();
        for small in part.to_lowercase().filter(|&c| !is_ignored(c)) {
            match respelled(small) {
                Some(letters) => letters.chars().for_each(|c| emit(c, capital)),
                None => emit(ascii_digit(small).unwrap_or(small), capital),
            }
        }
    });
}

fn is_ignored(c: char) -> bool {
    let accent = matches!(c, '\u{300}'..='\u{36f}' | '\u{1ab0}'..='\u{1aff}' | '\u{1dc0}'..='\u{1dff}');
    let pointing = matches!(c, '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{65f}' | '\u{670}') && is_combining_mark(c);
    let invisible = matches!(c,
        '\u{ad}' | '\u{61c}' | '\u{640}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{20d0}'..='\u{20ff}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
        | '\u{e0000}'..='\u{e01ef}');
    accent || pointing || invisible
}

/// Characters that Unicode does not decompose, though people type them more simply.
fn respelled(c: char) -> Option<&'static str> {
    Some(match c {
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'þ' => "th",
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ς' => "σ",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "-",
        '\u{2018}' | '\u{2019}' | '\u{2bc}' => "'",
        _ => return None,
    })
}

fn ascii_digit(c: char) -> Option<char> {
    const ZEROS: [u32; 20] = [
        0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xde6, 0xe50, 0xed0, 0xf20,
        0x1040, 0x1090, 0x17e0, 0x1810,
    ];
    let zero = ZEROS[..ZEROS.partition_point(|&zero| zero <= u32::from(c))].last()?;
    char::from_digit(u32::from(c) - zero, 10)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quick_key_is_the_folded_one() {
        let every_pair = (0..=u16::MAX).flat_map(u16::to_be_bytes);
        let text: Vec<u8> = "Ｘ-1 ß\u{301}\u{85}é 王\u{1f}".bytes().chain(every_pair).collect();
        assert!(super::key(&text) == super::Folded::new(&text).key);
    }
}
