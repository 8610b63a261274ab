//! Reads TOML tables key by key, so that every error can point at its place and every stray key is noticed.

use std::{fmt::Display, ops::Range, time::Duration};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::source::Source;
use crate::{
    error::{Error, Result},
    parse, suggest,
};

/// Parses the file as TOML.
pub fn document(source: &Source) -> Result<Spanned<DeValue<'_>>> {
    let table = DeTable::parse(source.text()).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let line = source.line_at(span.start);
        let hint = if line.contains(['“', '”', '‘', '’', '„']) {
            "Use straight quotes (\"), not curly ones."
        } else if line.chars().any(|c| c.is_whitespace() && !c.is_ascii() || c == '\u{feff}' || c == '\u{200b}') {
            "This line has a non-breaking or invisible space. Type it again."
        } else if line.contains('\\') {
            "Put a value that has backslashes in single quotes: 'C:\\certs\\ca.pem'."
        } else {
            "The file is TOML: each line is key = value, with text in quotes, as in timeout = \"30s\"."
        };
        source.error(span, error.message()).hint(hint)
    })?;
    Ok(Spanned::new(0..0, DeValue::Table(table.into_inner())))
}

/// A value, with its key and its place.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    source: &'a Source,
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

/// A table whose keys are all known.
pub struct Table<'a> {
    item: Item<'a>,
    entries: Vec<(&'static str, Item<'a>)>,
}

impl<'a> Item<'a> {
    pub fn root(source: &'a Source, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source, key: "the file", value }
    }

    pub fn error(&self, problem: impl Display) -> Error {
        self.source.error(self.value.span(), format!("{}: {problem}", self.key))
    }

    /// The value as a table that may have only these keys, in any letter case.
    pub fn table(self, known: &[&'static str]) -> Result<Table<'a>> {
        let mut entries: Vec<(&str, Item)> = Vec::new();
        for (span, item) in self.entries()? {
            let Some(name) = known.iter().find(|name| parse::word(name) == parse::word(item.key)) else {
                let error = self.source.error(span, format!("unknown key \"{}\"", item.key));
                return Err(error.hint(suggest::one_of(item.key, known)));
            };
            if entries.iter().any(|(seen, _)| seen == name) {
                return Err(self.source.error(span, format!("\"{name}\" is given twice")).hint("Keep one of them."));
            }
            entries.push((name, item));
        }
        Ok(Table { item: self, entries })
    }

    /// The value as a table whose keys are the user's own names.
    pub fn named(self) -> Result<Vec<(&'a str, Self)>> {
        Ok(self.entries()?.into_iter().map(|(_, item)| (item.key, item)).collect())
    }

    /// The items of a list. A lone value is a list of one.
    pub fn list(self) -> Vec<Self> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    /// Text that is not empty, without the spaces around it.
    pub fn text(self) -> Result<&'a str> {
        match self.value.get_ref() {
            DeValue::String(text) if text.trim().is_empty() => Err(self.error("it is empty").hint("Give a value.")),
            DeValue::String(text) => Ok(text.trim()),
            _ => Err(self.mismatch("text in quotes")),
        }
    }

    pub fn texts(self) -> Result<Vec<&'a str>> {
        self.list().into_iter().map(Self::text).collect()
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    /// A whole number of at least 1.
    pub fn count<T: TryFrom<u64>>(self) -> Result<T> {
        let number = self.scalar("a whole number")?.parse().ok().filter(|number| *number > 0);
        let number = number.ok_or_else(|| self.error("expected a whole number of at least 1"))?;
        T::try_from(number).map_err(|_| self.error("the number is too large"))
    }

    pub fn flag(self) -> Result<bool> {
        let words = [("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)];
        parse::choice(&self.scalar("true or false")?, &words).map_err(|_| self.error("expected true or false"))
    }

    pub fn duration(self) -> Result<Duration> {
        self.parsed("a length of time", parse::duration)
    }

    pub fn positive_duration(self) -> Result<Duration> {
        self.parsed("a length of time", parse::positive_duration)
    }

    pub fn size(self) -> Result<usize> {
        self.parsed("a size", parse::size)
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        parse::choice(text, choices).map_err(|hint| self.error(format!("\"{text}\" is not a choice")).hint(hint))
    }

    fn parsed<T>(self, expected: &str, parser: fn(&str) -> std::result::Result<T, String>) -> Result<T> {
        parser(&self.scalar(expected)?).map_err(|problem| self.error(problem))
    }

    /// The value as text, whether or not it was written in quotes.
    fn scalar(self, expected: &str) -> Result<String> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(text.trim().to_owned()),
            DeValue::Integer(number) if number.radix() == 10 => Ok(number.as_str().to_owned()),
            DeValue::Float(number) => Ok(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            _ => Err(self.mismatch(expected)),
        }
    }

    /// In the order of the file, each with the place of its key.
    fn entries(self) -> Result<Vec<(Range<usize>, Self)>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.mismatch("a table of keys and values"))?;
        let entry = |(key, value): (&'a Spanned<toml::de::DeString>, _)| {
            (key.span(), Self { source: self.source, key: key.get_ref(), value })
        };
        let mut entries: Vec<_> = table.iter().map(entry).collect();
        entries.sort_by_key(|(span, _)| span.start);
        Ok(entries)
    }

    fn mismatch(&self, expected: &str) -> Error {
        let found = self.value.get_ref().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.error(format!("expected {expected}, found {article} {found}"))
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Item<'a>> {
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, item)| *item)
    }

    /// Reads the value of `key` if it is there.
    pub fn read<T>(&self, key: &str, read: impl FnOnce(Item<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Applies the value of `key` to a builder, if it is there.
    pub fn set<B, T>(
        &self,
        builder: B,
        key: &str,
        read: impl FnOnce(Item<'a>) -> Result<T>,
        apply: impl FnOnce(B, T) -> B,
    ) -> Result<B> {
        Ok(match self.read(key, read)? {
            Some(value) => apply(builder, value),
            None => builder,
        })
    }

    pub fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.get(key).is_some())
    }

    pub fn require(&self, key: &str, example: &str) -> Result<Item<'a>> {
        let missing = || self.item.error(format!("\"{key}\" is missing")).hint(format!("Add {key} = {example}."));
        self.get(key).ok_or_else(missing)
    }
}
