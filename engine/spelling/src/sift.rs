//! Picks the stretches of text out of binary data.
//!
//! No value matches across a byte that no text holds, and no escape or run of base64 goes on past one. In a compressed
//! file every third byte is of that kind, so nearly all of it can be passed over after one look.

use std::ops::Range;

use crate::{
    fold::SEAM,
    needle::{Fit, Needle},
};

/// The shortest stretch that can hold a find. A shorter value counts amid noise only between two seams or as base64,
/// and either of those makes its stretch at least this long.
const LEAST: usize = 6;

/// What one byte is to the sieve.
#[derive(Clone, Copy)]
struct Class {
    /// The most letters and digits that it can stand for.
    letters: u8,
    /// How many more bytes it calls for in UTF-8.
    opens: u8,
    continues: bool,
    is_control: bool,
}

const CLASSES: [Class; 256] = {
    let mut classes = [Class { letters: 0, opens: 0, continues: false, is_control: false }; 256];
    let mut index = 0;
    while index < classes.len() {
        let byte = index as u8;
        classes[index] = Class {
            letters: match byte {
                // Latin-1's Æ, Þ, ß, æ and þ are spelled with two letters.
                SEAM | 0xc6 | 0xde | 0xdf | 0xe6 | 0xfe => 2,
                b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'+' | b'-' | b'/' | b'_' | 0x80.. => 1,
                _ => 0,
            },
            opens: match byte {
                0xc2..=0xdf => 1,
                0xe0..=0xef => 2,
                0xf0..=0xf4 => 3,
                _ => 0,
            },
            continues: matches!(byte, 0x80..=0xbf),
            is_control: matches!(byte, 0..=0x08 | 0x0e..SEAM | 0x7f),
        };
        index += 1;
    }
    classes
};

/// Lets through every stretch that is long enough to hold one of some needles.
#[derive(Clone, Copy)]
pub(crate) struct Sieve {
    least: usize,
    /// What each byte counts for at least. It is 1 if a value is made of punctuation.
    floor: u8,
}

impl Sieve {
    pub fn of(needles: &[Needle]) -> Self {
        let letters = needles.iter().map(|needle| String::from_utf8_lossy(&needle.key).chars().count());
        Self {
            least: letters.min().unwrap_or(0).max(LEAST),
            floor: needles.iter().any(|needle| needle.fit == Fit::Literal).into(),
        }
    }

    /// Each stretch comes with the noise on either side of it, since short values do not count beside noise.
    pub fn stretches(self, text: &[u8]) -> Vec<Range<usize>> {
        let mut stretches = Vec::new();
        let mut start = 0;
        // The text's own ends are no noise, so a stretch at either is let through at any length.
        let mut letters = self.least;
        let mut awaited = 0_u8;
        for (at, &byte) in text.iter().enumerate() {
            let class = CLASSES[usize::from(byte)];
            let is_noise = class.is_control | (class.continues & (awaited == 0));
            if letters >= self.least && is_noise {
                stretches.push(start..at + 1);
            }
            // Random bytes defeat the branch predictor, so these choices are made with arithmetic.
            let goes_on = usize::from(is_noise).wrapping_sub(1);
            awaited = class.opens | (awaited.saturating_sub(1) * u8::from(class.continues));
            letters = (letters + usize::from(class.letters | self.floor)) & goes_on;
            start = (start & goes_on) | (at & !goes_on);
        }
        stretches.push(start..text.len());
        stretches
    }
}
