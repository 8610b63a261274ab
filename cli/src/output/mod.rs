//! Everything that is printed goes through here, so that it is escaped, masked and in the form asked for.

mod csv;
mod escape;
mod printer;
mod text;
pub mod words;

use a2a_ledger::view::Mask;
pub use csv::csv;
pub use escape::shell_word;
pub use printer::Printer;
use serde::Serialize;
use serde_json::Value;
pub use text::{Line, Text, accent, bad, bold, dim, good, warn};

use crate::error::{Error, Exit};

/// A command's result, in both of its forms.
pub struct Output {
    /// None when everything has been printed already.
    json: Option<Value>,
    pub text: Text,
    pub exit: Exit,
    /// Why the result is not whole.
    failure: Option<Error>,
}

impl Output {
    pub fn new(json: &impl Serialize, text: Text) -> Self {
        let json = serde_json::to_value(json).expect("every view has text for keys, so it is valid JSON");
        Self { json: Some(json), text, exit: Exit::Done, failure: None }
    }

    /// Fields for scripts, with nothing for people.
    pub fn json(json: &impl Serialize) -> Self {
        Self::new(json, Text::new())
    }

    /// Makes it a failure that still has something to show. The document gains the error's fields.
    #[must_use]
    pub fn failing(self, error: Error) -> Self {
        let merged = self.merged(Self::json(&error.to_json()));
        Self { exit: error.exit, failure: Some(error), ..merged }
    }

    /// Adds several results: their documents in a list under `key`, and their texts in order.
    #[must_use]
    pub fn list(mut self, key: &str, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut documents = Vec::new();
        for part in parts {
            documents.extend(part.json);
            self.text.append(part.text);
        }
        self.json.get_or_insert_default()[key] = documents.into();
        self
    }

    /// Adds another result's fields to this one's, and its text after this one's.
    #[must_use]
    pub fn merged(mut self, more: Self) -> Self {
        if let (Some(Value::Object(fields)), Some(Value::Object(more))) = (&mut self.json, more.json) {
            fields.extend(more);
        }
        self.then(more.text)
    }

    /// Adds to the end of the text for people.
    #[must_use]
    pub fn then(mut self, more: impl Into<Text>) -> Self {
        self.text.append(more.into());
        self
    }

    /// For a command that has printed its results as they came.
    pub fn none() -> Self {
        Self { json: None, text: Text::new(), exit: Exit::Done, failure: None }
    }

    /// Masks both forms. The mask comes from `Context::mask`.
    #[must_use]
    pub fn masked(mut self, mask: &Mask) -> Self {
        self.json.iter_mut().for_each(|json| mask.mask_view(json));
        self.text.mask(mask);
        self
    }

    #[must_use]
    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }
}
