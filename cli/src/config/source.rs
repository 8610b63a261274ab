//! The configuration file's text, whatever editor saved it, and errors that point into it.

use std::{fmt::Display, ops::Range};

use crate::{
    error::{Error, Place, Result},
    input::decode,
};

pub struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn new(name: String, bytes: &[u8]) -> Result<Self> {
        let (text, whole) = decode(bytes);
        let source = Self { name, text: text.replace("\r\n", "\n").replace('\r', "\n") };
        if whole {
            return Ok(source);
        }
        // Which legacy encoding it is cannot be known, and a wrong guess would quietly change a name or a phrase.
        let end = source.text.len();
        Err(source.error(end..end, "the text here is neither UTF-8 nor UTF-16").hint("Save the file as UTF-8."))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The whole of the line that `offset` is in.
    pub fn line_at(&self, offset: usize) -> &str {
        self.text[self.line_start(offset)..].lines().next().unwrap_or_default()
    }

    pub fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        let start = self.line_start(span.start);
        let before = self.text.get(start..span.start).unwrap_or_default();
        let spot = self.text.get(span.clone()).and_then(|spot| spot.lines().next()).unwrap_or_default();
        let (line, column) = (self.text[..start].matches('\n').count() + 1, before.chars().count() + 1);
        // A secret written into the file by mistake must not go on into a CI log.
        let shown = format!("{before}{spot}").to_lowercase();
        let secret = shown.rsplit_once('=').is_some_and(|(key, value)| {
            let named =
                ["auth", "bearer", "token", "secret", "password", "key", "?"].iter().any(|word| key.contains(word));
            named || value.contains(['@', '?'])
        });
        let excerpt = (!secret).then(|| (before.replace('\t', " "), spot.replace('\t', " ")));
        Error::usage("config", format!("{}:{line}:{column}: {message}", self.name)).at(Place { line, column, excerpt })
    }

    fn line_start(&self, offset: usize) -> usize {
        let before = &self.text.as_bytes()[..offset.min(self.text.len())];
        before.iter().rposition(|byte| *byte == b'\n').map_or(0, |index| index + 1)
    }
}
