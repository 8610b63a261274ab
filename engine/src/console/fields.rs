//! The fields of a query or a form.

use std::{collections::BTreeSet, fmt::Display, str::FromStr};

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, IntoDeserializer, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer},
    },
};

use super::problem::{Handled, Problem};

/// An empty field counts as absent, since that is how a form leaves one out.
#[derive(Clone)]
pub(super) struct UrlFields(Vec<(String, String)>);

impl UrlFields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Handled<Option<T>> {
        let parsed = self.text(name).map(|text| text.trim().parse()).transpose();
        parsed.map_err(|error| unreadable(name, error))
    }

    pub fn require(&self, name: &str) -> Handled<&str> {
        self.text(name).ok_or_else(|| Problem::invalid(format!("`{name}` is needed")))
    }

    /// Reads them into a struct of texts, times, flags, 64-bit counts and lists of words. Others are ignored.
    pub fn parse_as<T: DeserializeOwned>(&self) -> Handled<T> {
        let names: BTreeSet<_> = self.0.iter().map(|(name, _)| name.as_str()).collect();
        let fields = names.into_iter().map(|name| (name, FieldValues(self.all(name).collect())));
        serde_path_to_error::deserialize(MapDeserializer::new(fields)).map_err(|error| {
            match error.path().iter().next() {
                Some(name) => unreadable(name, error.inner()),
                None => Problem::invalid(error.inner()),
            }
        })
    }

    /// A misspelled filter would otherwise give the wrong answer in silence.
    pub fn allow_only(&self, names: &[String]) -> Handled<()> {
        match self.0.iter().find(|(name, _)| !names.contains(name)) {
            Some((name, _)) => {
                Err(Problem::invalid(format!("there is no parameter {name:?}")).hint(format!("There are: {names:?}.")))
            }
            None => Ok(()),
        }
    }
}

fn unreadable(name: impl Display, error: impl Display) -> Problem {
    Problem::invalid(format!("`{name}` cannot be read: {error}"))
}

/// The values given for one name, as serde reads them. It stands in for `serde_urlencoded`, which has no lists.
struct FieldValues<'a>(Vec<&'a str>);

impl FieldValues<'_> {
    fn first(&self) -> &str {
        self.0.first().unwrap_or(&"")
    }
}

impl<'de> Deserializer<'de> for FieldValues<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.first())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.first().trim().parse().map_err(de::Error::custom)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.first().trim().parse().map_err(de::Error::custom)?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let words = self.0.iter().flat_map(|list| list.split(',')).map(|word| word.trim().to_lowercase());
        visitor.visit_seq(SeqDeserializer::new(words))
    }

    /// A list whose items are taken as they are, since they may hold commas and capitals.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(SeqDeserializer::new(self.0.into_iter()))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str string bytes byte_buf unit unit_struct tuple
        tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for FieldValues<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
