//! Undoes one layer of encoding. Each decoder makes one pass, and says where each byte that it gives came from.

use std::ops::Range;

use memchr::{memchr_iter, memchr2_iter, memchr3_iter};

use crate::fold::SEAM;

/// Takes decoded bytes, and the span of the input that they stand for.
pub(crate) trait Emit: FnMut(&[u8], Range<usize>) {}

impl<F: FnMut(&[u8], Range<usize>)> Emit for F {}

/// One way to read a text.
#[derive(Clone, Copy)]
pub(crate) enum Decoder {
    /// Percent, backslash, HTML and quoted-printable escapes, and bare HTML tags.
    Escapes,
    /// The `"text"` fields of serialized JSON, run together as a streamed reply is.
    TextFields,
    /// Runs of base64 in either alphabet, read from this many characters in.
    Base64(usize),
    /// Runs of hexadecimal, read from this many digits in.
    Hex(usize),
    Utf16 {
        big_endian: bool,
    },
}

impl Decoder {
    pub const UTF16: [Self; 2] = [Self::Utf16 { big_endian: false }, Self::Utf16 { big_endian: true }];

    /// Each alignment of base64 and of hexadecimal, if the text has a run of it.
    pub fn radixes(text: &[u8]) -> impl Iterator<Item = Self> {
        let base64 = if BASE64.runs(text).next().is_some() { 0..4 } else { 0..0 };
        let hex = if HEX.runs(text).next().is_some() { 0..2 } else { 0..0 };
        base64.map(Self::Base64).chain(hex.map(Self::Hex))
    }

    /// None if the text has nothing in this encoding.
    pub fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        let mut decoded = Vec::new();
        self.run(text, |bytes: &[u8], _| decoded.extend_from_slice(bytes));
        (!decoded.is_empty()).then_some(decoded)
    }

    pub fn run(self, text: &[u8], emit: impl Emit) {
        match self {
            Self::Escapes => unescape(text, emit),
            Self::TextFields => text_fields(text, emit),
            Self::Base64(skip) => BASE64.decode(text, skip, emit),
            Self::Hex(skip) => HEX.decode(text, skip, emit),
            Self::Utf16 { big_endian } => utf16(text, big_endian, emit),
        }
    }
}

/// An encoding that spends one character on a fixed number of bits.
struct Radix {
    bits: u32,
    /// Each byte's value as a digit, or [`FILLER`], or [`FOREIGN`].
    digits: [u8; 256],
    /// Four bytes' worth: anything less is too short to hold a value.
    shortest: usize,
}

/// What encoders put between digits.
const FILLER: u8 = 0xfe;
const FOREIGN: u8 = 0xff;

static BASE64: Radix = Radix {
    bits: 6,
    digits: digits(
        [
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
        ],
        &[b'\r', b'\n', SEAM],
    ),
    shortest: 6,
};
static HEX: Radix = Radix {
    bits: 4,
    digits: digits([b"0123456789abcdef", b"0123456789ABCDEF"], &[b' ', b':', b'-', b'\r', b'\n', SEAM]),
    shortest: 8,
};

const fn digits(alphabets: [&[u8]; 2], fillers: &[u8]) -> [u8; 256] {
    let mut digits = [FOREIGN; 256];
    let mut index = 0;
    while index < alphabets[0].len() {
        digits[alphabets[0][index] as usize] = index as u8;
        digits[alphabets[1][index] as usize] = index as u8;
        if index < fillers.len() {
            digits[fillers[index] as usize] = FILLER;
        }
        index += 1;
    }
    digits
}

impl Radix {
    /// The runs of digits and fillers that may be an encoder's.
    fn runs(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let is_foreign = |byte: &u8| self.digits[usize::from(*byte)] == FOREIGN;
        let mut start = 0;
        std::iter::from_fn(move || {
            loop {
                // No run that is long enough starts before the last foreign byte of this window.
                if let Some(foreign) = text.get(start..start + self.shortest)?.iter().rposition(is_foreign) {
                    start += foreign + 1;
                    continue;
                }
                let run = start..text[start..].iter().position(is_foreign).map_or(text.len(), |length| start + length);
                start = run.end;
                // A run of small letters is nearly always an ordinary word, so it is not decoded.
                if !text[run.start + 1..run.end].iter().all(u8::is_ascii_lowercase) {
                    return Some(run);
                }
            }
        })
    }

    fn decode(&self, text: &[u8], skip: usize, mut emit: impl Emit) {
        for run in self.runs(text).filter(|run| run.len() >= self.shortest + skip) {
            let digits = text[run.clone()].iter().map(|&byte| self.digits[usize::from(byte)]).zip(run.start..);
            let mut held = 0_u32;
            let mut count = 0;
            let mut from = run.start;
            for (digit, at) in digits.filter(|(digit, _)| *digit != FILLER).skip(skip) {
                from = if count == 0 { at } else { from };
                held = held << self.bits | u32::from(digit);
                count += self.bits;
                if count >= 8 {
                    count -= 8;
                    emit(&[(held >> count).to_le_bytes()[0]], from..at + 1);
                    from = at;
                }
            }
            emit(&[SEAM], run.end..run.end);
        }
    }
}

/// The spans that may be text in UTF-16. A string in a binary file can start at an even or an odd byte.
pub(crate) fn utf16_spans(text: &[u8]) -> Vec<Range<usize>> {
    /// How far from three Latin characters their string may go on in another script.
    const REACH: usize = 4096;
    let spaced_out = |six: &[u8]| six.chunks(2).all(|pair| pair[0].is_ascii_graphic() && pair[1] == 0);
    let mut strings = Vec::<Range<usize>>::new();
    let mut zeros = 0;
    for at in memchr_iter(0, text) {
        zeros += 1;
        if at >= 5 && spaced_out(&text[at - 5..=at]) {
            let around = at.saturating_sub(REACH) & !1..text.len().min(at + REACH);
            match strings.last_mut().filter(|last| last.end >= around.start) {
                Some(last) => last.end = around.end,
                None => strings.push(around),
            }
        }
    }
    let odd: Vec<_> = strings.iter().map(|span| span.start + 1..span.end).collect();
    let is_marked = text.starts_with(&[0xff, 0xfe]) || text.starts_with(&[0xfe, 0xff]);
    if is_marked || zeros > text.len() / 32 {
        strings.splice(.., std::iter::once(0..text.len()));
    }
    strings.into_iter().chain(odd).collect()
}

fn utf16(text: &[u8], big_endian: bool, mut emit: impl Emit) {
    let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    let units = text.as_chunks().0.iter().map(|pair| unit(*pair));
    let marked = units.clone().next() == Some(0xfeff);
    let mut at = 0;
    for decoded in char::decode_utf16(units) {
        let length = decoded.as_ref().map_or(2, |c| 2 * c.len_utf16());
        // Most pairs of random bytes read as ideographs, so those are believed only after a byte order mark.
        let c = decoded.ok().filter(|&c| marked || ('\u{1}'..'\u{3000}').contains(&c)).unwrap_or('\u{1}');
        emit(c.encode_utf8(&mut [0; 4]).as_bytes(), at..at + length);
        at += length;
    }
}

fn text_fields(text: &[u8], mut emit: impl Emit) {
    const KEY: &[u8] = b"\"text\":";
    let mut at = 0;
    while let Some(found) = memchr_iter(b'"', &text[at..]).find(|quote| text[at + quote..].starts_with(KEY)) {
        at += found + KEY.len();
        let Some(rest) = text[at..].trim_ascii_start().strip_prefix(b"\"") else { continue };
        at = text.len() - rest.len();
        let mut escaped = false;
        for &byte in rest {
            if byte == b'"' && !escaped {
                break;
            }
            escaped = byte == b'\\' && !escaped;
            emit(&[byte], at..at + 1);
            at += 1;
        }
        emit(&[SEAM], at..at);
    }
}

/// What an escape stands for.
enum Unescaped {
    Byte(u8),
    Char(char),
    Nothing,
}

fn unescape(text: &[u8], mut emit: impl Emit) {
    let mut openers = memchr3_iter(b'\\', b'%', b'=', text).chain(memchr2_iter(b'&', b'<', text));
    if !openers.any(|at| escape(&text[at..]).is_some()) {
        return;
    }
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let (unescaped, length) = escape(&text[at..]).unwrap_or((Unescaped::Byte(byte), 1));
        match unescaped {
            Unescaped::Byte(byte) => emit(&[byte], at..at + length),
            Unescaped::Char(c) => emit(c.encode_utf8(&mut [0; 4]).as_bytes(), at..at + length),
            Unescaped::Nothing => {}
        }
        at += length;
    }
}

/// The escape that `text` starts with, and its length.
fn escape(text: &[u8]) -> Option<(Unescaped, usize)> {
    use Unescaped::{Byte, Char, Nothing};
    let byte_at = |at: usize| u8::try_from(number(text.get(at..at + 2)?, 16)?).ok();
    let unit_at = |at: usize| u16::try_from(number(text.get(at..at + 4)?, 16)?).ok();
    Some(match text {
        [b'\\' | b'%', b'u', ..] => {
            let low = text.get(6..8).filter(|next| *next == &text[..2]).and_then(|_| unit_at(8));
            let c = char::decode_utf16([unit_at(2)?].into_iter().chain(low)).next()?.ok()?;
            (Char(c), 6 * c.len_utf16())
        }
        [b'%', ..] => (Byte(byte_at(1)?), 3),
        [b'\\', b'x', ..] => (Byte(byte_at(2)?), 4),
        [b'\\', b'n' | b'r', ..] => (Byte(b'\n'), 2),
        [b'\\', b't' | b'b' | b'f', ..] => (Byte(b' '), 2),
        [b'\\', byte @ (b'\\' | b'"' | b'/' | b'\''), ..] => (Byte(*byte), 2),
        [b'=', b'\n', ..] => (Nothing, 2),
        [b'=', b'\r', b'\n', ..] => (Nothing, 3),
        // Quoted-printable escapes only `=` and what is not ASCII. Taking more would eat the start of `id=58...`.
        [b'=', ..] if is_quoted_printable(text) => (Byte(byte_at(1).filter(|&byte| byte == b'=' || byte >= 0x80)?), 3),
        [b'&', rest @ ..] => {
            let name = name_before(b';', rest)?;
            (Char(entity(name)?), name.len() + 2)
        }
        [b'<', rest @ ..] => {
            let name = name_before(b'>', rest)?;
            (name.len() <= "/strong".len()).then_some((Byte(SEAM), name.len() + 2))?
        }
        _ => return None,
    })
}

/// Quoted-printable writes its digits in capitals.
fn is_quoted_printable(escape: &[u8]) -> bool {
    !escape.iter().take(3).any(u8::is_ascii_lowercase)
}

/// A short name that ends at `end`. The bound keeps a text full of `&` linear.
fn name_before(end: u8, text: &[u8]) -> Option<&[u8]> {
    let length = text.iter().take(12).position(|&byte| !byte.is_ascii_alphanumeric() && !b"#/".contains(&byte))?;
    (length > 0 && text[length] == end).then(|| &text[..length])
}

fn entity(name: &[u8]) -> Option<char> {
    const ACCENTS: [&[u8]; 9] = [b"acute", b"grave", b"circ", b"uml", b"tilde", b"ring", b"cedil", b"slash", b"caron"];
    match name {
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?),
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?),
        [letter, accent @ ..] if ACCENTS.contains(&accent) => Some(char::from(*letter)),
        b"amp" => Some('&'),
        b"lt" => Some('<'),
        b"gt" => Some('>'),
        b"quot" => Some('"'),
        b"szlig" => Some('ß'),
        b"aelig" | b"AElig" => Some('æ'),
        b"shy" | b"zwj" | b"zwnj" => Some('\u{ad}'),
        // The rest are nearly all spaces and punctuation, and which one does not matter.
        _ => Some(' '),
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let push = |number: u32, digit: &u8| number.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?);
    digits.iter().try_fold(0, push)
}
