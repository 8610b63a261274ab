//! Undoes one layer of encoding. Each decoder makes one pass, and says where each byte that it gives came from.

use std::ops::Range;

use super::fold::SEAM;

/// Takes decoded bytes, and the span of the input that they stand for.
pub(super) type Emit<'a> = &'a mut dyn FnMut(&[u8], Range<usize>);

/// One way to read a text.
#[derive(Clone, Copy)]
pub(super) enum Decoder {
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
    /// Those that turn a text into another one altogether.
    pub const ENCODINGS: [Self; 8] = [
        Self::Base64(0),
        Self::Base64(1),
        Self::Base64(2),
        Self::Base64(3),
        Self::Hex(0),
        Self::Hex(1),
        Self::Utf16 { big_endian: false },
        Self::Utf16 { big_endian: true },
    ];

    /// None if the text has nothing in this encoding.
    pub fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        let mut decoded = Vec::new();
        self.run(text, &mut |bytes, _| decoded.extend_from_slice(bytes));
        (!decoded.is_empty()).then_some(decoded)
    }

    pub fn run(self, text: &[u8], emit: Emit<'_>) {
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
    digit: fn(u8) -> Option<u32>,
    /// What encoders put between digits.
    fillers: &'static [u8],
    /// Four bytes' worth: anything less is too short to hold a value.
    shortest: usize,
}

const BASE64: Radix = Radix { bits: 6, digit: base64_digit, fillers: &[b'\r', b'\n', SEAM], shortest: 6 };
const HEX: Radix = Radix { bits: 4, digit: hex_digit, fillers: &[b' ', b':', b'-', b'\r', b'\n', SEAM], shortest: 8 };

impl Radix {
    fn decode(&self, text: &[u8], skip: usize, emit: Emit<'_>) {
        let mut start = 0;
        for run in text.split(|byte| (self.digit)(*byte).is_none() && !self.fillers.contains(byte)) {
            // Most runs are ordinary words, and an encoder hardly ever writes one.
            let is_word = || run.iter().skip(1).all(u8::is_ascii_lowercase);
            if run.len() >= self.shortest + skip && !is_word() {
                let digits = run.iter().zip(start..).filter_map(|(&byte, at)| Some(((self.digit)(byte)?, at)));
                let (mut held, mut count, mut from) = (0_u32, 0, start);
                for (digit, at) in digits.skip(skip) {
                    from = if count == 0 { at } else { from };
                    (held, count) = (held << self.bits | digit, count + self.bits);
                    if count >= 8 {
                        count -= 8;
                        emit(&[(held >> count).to_le_bytes()[0]], from..at + 1);
                        from = at;
                    }
                }
                emit(&[SEAM], start + run.len()..start + run.len());
            }
            start += run.len() + 1;
        }
    }
}

fn base64_digit(byte: u8) -> Option<u32> {
    Some(u32::from(match byte {
        b'A'..=b'Z' => byte - b'A',
        b'a'..=b'z' => byte - b'a' + 26,
        b'0'..=b'9' => byte - b'0' + 52,
        b'+' | b'-' => 62,
        b'/' | b'_' => 63,
        _ => return None,
    }))
}

fn hex_digit(byte: u8) -> Option<u32> {
    char::from(byte).to_digit(16)
}

fn utf16(text: &[u8], big_endian: bool, emit: Emit<'_>) {
    let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    let units = text.as_chunks().0.iter().map(|pair| unit(*pair));
    let marked = units.clone().next() == Some(0xfeff);
    let spaced_out = |six: &[u8]| six.chunks(2).all(|pair| pair[0].is_ascii_graphic() && pair[1] == 0);
    let many_zeros = || text.iter().filter(|&&byte| byte == 0).count() > text.len() / 32;
    if !(marked || (text.contains(&0) && (many_zeros() || text.windows(6).any(spaced_out)))) {
        return;
    }
    let mut at = 0;
    for decoded in char::decode_utf16(units) {
        let length = decoded.as_ref().map_or(2, |c| 2 * c.len_utf16());
        // Most pairs of random bytes read as ideographs, so those are believed only after a byte order mark.
        let c = decoded.ok().filter(|&c| marked || c < '\u{3000}').unwrap_or('\0');
        emit(c.encode_utf8(&mut [0; 4]).as_bytes(), at..at + length);
        at += length;
    }
}

fn text_fields(text: &[u8], emit: Emit<'_>) {
    const KEY: &[u8] = b"\"text\":";
    let mut at = 0;
    while let Some(found) = text[at..].windows(KEY.len()).position(|window| window == KEY) {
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

fn unescape(text: &[u8], emit: Emit<'_>) {
    if !(0..text.len()).any(|at| escape(&text[at..]).is_some()) {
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
        [b'=', ..] => (Byte(byte_at(1).filter(|&byte| byte == b'=' || byte >= 0x80).filter(|_| is_quoted(text))?), 3),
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
fn is_quoted(escape: &[u8]) -> bool {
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
