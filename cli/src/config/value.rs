//! The kinds of value in the configuration. An error here is the problem, and may have a hint on a second line.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error};
use toml::Value;
use url::Url;

use crate::parse;

/// Text that is not empty, without the spaces around it.
pub struct TextValue(pub String);
/// An http or https URL with no credentials in it.
pub struct HttpUrl(pub String);
/// A whole number of at least 1.
pub struct Count<T>(pub T);
pub struct Flag(pub bool);
pub struct Time(pub Duration);
pub struct PositiveTime(pub Duration);
/// A number of bytes.
pub struct Size(pub usize);
pub struct Choice<T>(pub T);

/// A type whose values are chosen by name.
pub trait Choices: Copy + 'static {
    const NAMES: &[(&str, Self)];
}

impl<'de> Deserialize<'de> for TextValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) if text.trim().is_empty() => Err(Error::custom("it is empty\nGive a value.")),
            Value::String(text) => Ok(Self(text.trim().to_owned())),
            other => Err(mismatch("text in quotes", &other)),
        }
    }
}

impl<'de> Deserialize<'de> for HttpUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Url::parse(&TextValue::deserialize(deserializer)?.0) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                Err(Error::custom("a URL must not hold a user name or password\nGive credentials under auth."))
            }
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(Self(url.into())),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                Err(Error::custom("a URL must start with http:// or https://"))
            }
            Err(error) => Err(Error::custom(format!("this is not a URL: {error}"))),
        }
    }
}

impl<'de, T: TryFrom<u64>> Deserialize<'de> for Count<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = scalar(deserializer, "a whole number")?.parse().ok().filter(|number| *number > 0);
        let number = number.ok_or_else(|| Error::custom("expected a whole number of at least 1"))?;
        T::try_from(number).map(Self).map_err(|_| Error::custom("the number is too large"))
    }
}

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let words = [("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)];
        let flag = parse::choice(&scalar(deserializer, "true or false")?, &words);
        flag.map(Self).map_err(|_| Error::custom("expected true or false"))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse::duration(&scalar(deserializer, "a length of time")?).map(Self).map_err(Error::custom)
    }
}

impl<'de> Deserialize<'de> for PositiveTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse::positive_duration(&scalar(deserializer, "a length of time")?).map(Self).map_err(Error::custom)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse::size(&scalar(deserializer, "a size")?).map(Self).map_err(Error::custom)
    }
}

impl<'de, T: Choices> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let TextValue(text) = TextValue::deserialize(deserializer)?;
        let choice = parse::choice(&text, T::NAMES);
        choice.map(Self).map_err(|hint| Error::custom(format!("\"{text}\" is not a choice\n{hint}")))
    }
}

/// The value as text, whether or not it was written in quotes.
fn scalar<'de, D: Deserializer<'de>>(deserializer: D, expected: &str) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(format!("{number:?}")),
        Value::Boolean(flag) => Ok(flag.to_string()),
        other => Err(mismatch(expected, &other)),
    }
}

/// Unlike serde's own error, this does not quote the value, which may be a secret.
fn mismatch<E: Error>(expected: &str, found: &Value) -> E {
    let found = found.type_str();
    let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
    E::custom(format!("expected {expected}, found {article} {found}"))
}
