//! Labels, by which conversations are found and callers are confined.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::Deserialize;

use crate::{ConversationState, typed};

/// A key and its value, written `tenant=acme`. Both are kept in NFC, and letter case counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct Label {
    /// From 1 to 64 bytes, with no `=`.
    pub key: String,
    /// From 1 to 256 bytes.
    pub value: String,
}

/// Why a text cannot be a label. It does not quote the text, which may be personal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadLabel(String);

impl Label {
    /// The most that one conversation may have.
    pub const MOST: usize = 16;
    /// The key that tells organisations apart. One tenant's sensitive facts neither guard nor mask another's messages.
    pub const TENANT: &str = "tenant";

    /// It is [checked](Self::check) only where it is to be stored. One that fails the check matches no conversation.
    pub fn new(key: &str, value: &str) -> Self {
        Self { key: typed::composed(key), value: typed::composed(value) }
    }

    /// Fails if it could not be stored.
    pub fn check(&self) -> Result<(), BadLabel> {
        if self.key.contains('=') {
            return Err(BadLabel("a label's key has an = in it".to_owned()));
        }
        check("key", &self.key, 64).and_then(|()| check("value", &self.value, 256))
    }

    /// Whether it is one of these.
    pub fn is_among(&self, labels: &BTreeMap<String, String>) -> bool {
        labels.get(&self.key) == Some(&self.value)
    }
}

fn check(half: &str, text: &str, longest: usize) -> Result<(), BadLabel> {
    typed::flaw_in_name(text, longest).map_or(Ok(()), |flaw| Err(BadLabel(format!("a label's {half} {flaw}"))))
}

/// Reads `KEY=VALUE`, without any spaces around either.
impl FromStr for Label {
    type Err = BadLabel;

    fn from_str(text: &str) -> Result<Self, BadLabel> {
        let unsplit = || BadLabel("a label is written KEY=VALUE, as in tenant=acme".to_owned());
        let (key, value) = text.split_once('=').ok_or_else(unsplit)?;
        let label = Self::new(typed::trimmed(key), typed::trimmed(value));
        label.check().map(|()| label)
    }
}

impl TryFrom<String> for Label {
    type Error = BadLabel;

    fn try_from(text: String) -> Result<Self, BadLabel> {
        text.parse()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}

impl ConversationState {
    /// The value of its label [`tenant`](Label::TENANT).
    pub fn tenant(&self) -> Option<&str> {
        self.labels.get(Label::TENANT).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_read_as_people_write_it() {
        for text in ["city=Z\u{fc}rich", " city = Zu\u{308}rich\n", "\u{feff}city=Z\u{fc}rich"] {
            assert_eq!(text.parse(), Ok(Label::new("city", "Z\u{fc}rich")), "{text:?}");
        }
        assert_eq!("query=a=b, c".parse(), Ok(Label::new("query", "a=b, c")));
    }

    #[test]
    fn a_label_is_refused_just_past_each_limit() {
        let sized = |key, value| Label::new(&"k".repeat(key), &"v".repeat(value)).check().is_ok();
        assert_eq!(
            [sized(64, 256), sized(65, 1), sized(1, 257), sized(0, 1), sized(1, 0)],
            [true, false, false, false, false]
        );
        assert!(["tenant", "a=b\nc", "=", "a= "].iter().all(|text| text.parse::<Label>().is_err()));
        assert!(Label::new("a=b", "c").check().is_err());
    }
}
