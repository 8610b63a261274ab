//! The configuration file's text, read into a type by serde, and errors that point into it.

use std::{fmt::Display, ops::Range};

use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use crate::{
    error::{Error, Location, Result},
    input::{self, NotText},
    suggest,
};

/// The tables whose keys are names that the user chose, and so keep their letter case.
const TABLES_OF_NAMES: &[&str] = &["agents", "callers", "headers"];
/// The keys that take a list, or a lone value in place of a list of one.
const LISTS: &[&str] = &["answers", "when", "extensions", "scopes", "ca", "card_keys"];

pub struct ConfigFile {
    name: String,
    text: String,
    /// The span of each value, with its key, so that an error about a value can name the key.
    keys: Vec<(Range<usize>, String)>,
}

impl ConfigFile {
    pub fn read<T: DeserializeOwned>(name: String, bytes: &[u8]) -> Result<(Self, T)> {
        let new = |text: String| Self { name, text: text.replace("\r\n", "\n").replace('\r', "\n"), keys: Vec::new() };
        let mut source = match input::decode(bytes) {
            Ok(text) => new(text),
            Err(NotText { before }) => {
                let source = new(before);
                let end = source.text.len();
                let error = source.error(end..end, format!("the text here {}", NotText::PROBLEM));
                return Err(error.hint("Save the file as UTF-8."));
            }
        };
        let mut keys = Vec::new();
        let mut table = DeTable::parse(&source.text).map_err(|error| source.syntax_error(&error))?;
        source.fold_keys(table.get_mut(), false, &mut keys)?;
        let file = T::deserialize(Deserializer::from(table));
        source.keys = keys;
        let file = file.map_err(|error| source.serde_error(&error))?;
        Ok((source, file))
    }

    /// An error about the value at `span`, which names its key.
    pub fn invalid(&self, span: Range<usize>, problem: impl Display) -> Error {
        let key = self.keys.iter().rfind(|(value, _)| *value == span).map_or("the file", |(_, key)| key);
        self.error(span, format!("{key}: {problem}"))
    }

    /// An error about a key that the table at `span` lacks.
    pub fn missing(&self, span: Range<usize>, key: &str) -> Error {
        self.invalid(span, format!("\"{key}\" is missing")).hint(format!("Add {key} = {}.", super::example(key)))
    }

    /// Rewrites keys in the form that the types spell them, so that `On-Doubt` is `on_doubt`, and wraps lone values.
    fn fold_keys(&self, table: &mut DeTable, are_names: bool, keys: &mut Vec<(Range<usize>, String)>) -> Result<()> {
        let mut entries = Vec::from_iter(std::mem::take(table));
        entries.sort_by_key(|(key, _)| key.span().start);
        for (mut key, mut value) in entries {
            let written = key.get_ref().to_string();
            if !are_names {
                *key.get_mut() = written.trim().to_lowercase().replace(['-', ' '], "_").into();
            }
            if table.contains_key(&key) {
                return Err(self.error(key.span(), format!("\"{key}\" is given twice")).hint("Keep one of them."));
            }
            let is_one_of = |these: &[&str]| !are_names && these.contains(&key.get_ref().as_ref());
            if is_one_of(LISTS) && !value.get_ref().is_array() {
                value = Spanned::new(value.span(), DeValue::Array([value].into_iter().collect()));
            }
            let span = value.span();
            keys.push((span.clone(), written.clone()));
            match value.get_mut() {
                DeValue::Table(inner) => self.fold_keys(inner, is_one_of(TABLES_OF_NAMES), keys)?,
                DeValue::Array(items) => {
                    // Serde would read a list as a struct's fields in order, so a list is refused anywhere else.
                    if !is_one_of(LISTS) || items.iter().any(|item| item.get_ref().is_array()) {
                        return Err(self.error(span, format!("{written}: expected one value, found a list")));
                    }
                    for item in items.iter_mut() {
                        keys.push((item.span(), written.clone()));
                        if let DeValue::Table(inner) = item.get_mut() {
                            self.fold_keys(inner, false, keys)?;
                        }
                    }
                }
                _ => {}
            }
            table.insert(key, value);
        }
        Ok(())
    }

    fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let span = error.span().unwrap_or_default();
        let line = self.text[self.line_start(span.start)..].lines().next().unwrap_or_default();
        let hint = if line.contains(['“', '”', '‘', '’', '„']) {
            "Use straight quotes (\"), not curly ones."
        } else if line.chars().any(|c| c.is_whitespace() && !c.is_ascii() || c == '\u{feff}' || c == '\u{200b}') {
            "This line has a non-breaking or invisible space. Type it again."
        } else if line.contains('\\') {
            "Put a value that has backslashes in single quotes: 'C:\\certs\\ca.pem'."
        } else {
            "The file is TOML: each line is key = value, with text in quotes, as in timeout = \"30s\"."
        };
        self.error(span, error.message()).hint(hint)
    }

    /// Rewords serde's errors, which `toml` gives only as text.
    fn serde_error(&self, error: &toml::de::Error) -> Error {
        let span = error.span().unwrap_or_default();
        let message = error.message();
        let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
        if let Some(key) = found.strip_prefix("unknown field ").map(|key| key.trim_matches('`')) {
            let known = Vec::from_iter(expected.split('`').skip(1).step_by(2));
            self.error(span, format!("unknown key \"{key}\"")).hint(suggest::one_of(key, &known))
        } else if let Some(key) = found.strip_prefix("missing field ") {
            self.missing(span, key.trim_matches('`'))
        } else if found.starts_with("invalid type") {
            // Serde quotes the value, which may be a secret. Only a table can get here: see `value.rs` for the rest.
            let error = self.invalid(span, "expected a table of keys and values");
            error.hint("Settings go under a heading, such as [agents.NAME] or [agents.NAME.auth].")
        } else {
            let (problem, hint) = message.rsplit_once('\n').unwrap_or((message, ""));
            self.invalid(span, problem).hint(hint)
        }
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        let start = self.line_start(span.start);
        let before = self.text.get(start..span.start).unwrap_or_default();
        let spot = self.text.get(span).and_then(|spot| spot.lines().next()).unwrap_or_default();
        let line = self.text[..start].matches('\n').count() + 1;
        let column = before.chars().count() + 1;
        // A secret written into the file by mistake must not go on into a CI log.
        let shown = format!("{before}{spot}").to_lowercase();
        let may_be_secret = shown.rsplit_once('=').is_some_and(|(key, value)| {
            let words = ["auth", "bearer", "token", "secret", "password", "key", "?"];
            words.iter().any(|word| key.contains(word)) || value.contains(['@', '?'])
        });
        let excerpt = (!may_be_secret).then(|| (before.replace('\t', " "), spot.replace('\t', " ")));
        Error::usage("config", format!("{}:{line}:{column}: {message}", self.name)).at(Location {
            line,
            column,
            excerpt,
        })
    }

    fn line_start(&self, offset: usize) -> usize {
        let before = &self.text.as_bytes()[..offset.min(self.text.len())];
        before.iter().rposition(|byte| *byte == b'\n').map_or(0, |index| index + 1)
    }
}
