//! Python writes JSON with a space after each comma and colon, and with escapes for all that is not ASCII. Such a text
//! has little in common with our own spelling of the same values, so it is stored without either.
//!
//! Each step is taken only where it can be undone exactly, and adds a mark at the end that UTF-8 cannot have.

use std::sync::Arc;

const ESCAPED: u8 = 0xfe;
const SPACED: u8 = 0xff;

/// The text as it is stored.
pub fn plain(text: Vec<u8>) -> Vec<u8> {
    let text = without_escapes(&text).unwrap_or(text);
    without_spaces(&text).unwrap_or(text)
}

/// The text as it was given.
pub fn original(mut text: Arc<Vec<u8>>) -> Option<Arc<Vec<u8>>> {
    if let Some(plain) = text.strip_suffix(&[SPACED]) {
        text = Arc::new(with_spaces(plain));
    }
    if let Some(plain) = text.strip_suffix(&[ESCAPED]) {
        text = Arc::new(with_escapes(str::from_utf8(plain).ok()?));
    }
    Some(text)
}

fn without_escapes(text: &[u8]) -> Option<Vec<u8>> {
    (memchr::memmem::find(text, b"\\u").is_some() && text.is_ascii()).then_some(())?;
    let mut plain = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = memchr::memchr(b'\\', rest) {
        plain.extend_from_slice(rest.split_off(..at)?);
        let units = rest.chunks(6).map_while(unit);
        match char::decode_utf16(units).next().and_then(Result::ok).filter(|letter| !letter.is_ascii()) {
            Some(letter) => {
                plain.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
                rest = &rest[6 * letter.len_utf16()..];
            }
            None => plain.extend_from_slice(rest.split_off(..rest.len().min(2))?),
        }
    }
    Some([&plain, rest, &[ESCAPED]].concat())
}

/// The UTF-16 unit that an escape in lower case spells.
fn unit(escape: &[u8]) -> Option<u16> {
    let digits = escape.strip_prefix(b"\\u").filter(|digits| !digits.iter().any(u8::is_ascii_uppercase))?;
    hex::FromHex::from_hex(digits).ok().map(u16::from_be_bytes)
}

fn with_escapes(plain: &str) -> Vec<u8> {
    let mut text = Vec::with_capacity(plain.len());
    for letter in plain.chars() {
        if letter.is_ascii() {
            text.push(letter as u8);
            continue;
        }
        for unit in letter.encode_utf16(&mut [0; 2]) {
            let digit = |shift: u16| b"0123456789abcdef"[usize::from(*unit >> shift & 15)];
            text.extend([b'\\', b'u', digit(12), digit(8), digit(4), digit(0)]);
        }
    }
    text
}

/// Takes off all up to and including the next comma or colon that is in no string.
fn through_separator<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut at = 0;
    loop {
        at += memchr::memchr3(b'"', b',', b':', rest.get(at..)?)? + 1;
        if rest[at - 1] != b'"' {
            return rest.split_off(..at);
        }
        loop {
            at += memchr::memchr2(b'"', b'\\', rest.get(at..)?)? + 1;
            if rest[at - 1] == b'"' {
                break;
            }
            at += 1;
        }
    }
}

fn without_spaces(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    while let Some(piece) = through_separator(&mut rest) {
        rest = rest.strip_prefix(b" ")?;
        plain.extend_from_slice(piece);
    }
    (!plain.is_empty()).then(|| [&plain, rest, &[SPACED]].concat())
}

fn with_spaces(mut rest: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(rest.len());
    while let Some(piece) = through_separator(&mut rest) {
        text.extend_from_slice(piece);
        text.push(b' ');
    }
    text.extend_from_slice(rest);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pythons_spelling_is_stored_as_ours_and_any_other_comes_back_too() {
        let python = r#"{"a, b": ["\u00e9\ud83d\ude00", "\"\\u00e9:"]}"#;
        let ours = r#"{"a, b":["é😀","\"\\u00e9:"]}"#;
        assert_eq!(plain(python.into()), [ours.as_bytes(), &[ESCAPED, SPACED]].concat());

        let pieces = ["\"", "\\", ", ", ":", " ", "é", "\\u00e9", "\\u00E9", "\\u0041", "\\ud83d", "\\ude00", "\\u0"];
        for choice in 0..pieces.len().pow(4) {
            let text: String = (0..4).map(|place| pieces[choice / pieces.len().pow(place) % pieces.len()]).collect();
            assert_eq!(original(Arc::new(plain(text.clone().into()))).as_deref(), Some(&text.into_bytes()));
        }
    }
}
