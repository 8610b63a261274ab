//! `[callers.NAME]`: a token for `serve` that is confined to a label.
//!
//! The token is named in the same table as its label. So a file that is missing or misread lets nobody in unconfined.

use a2a_ledger::{Label, console::Caller};
use serde::Deserialize;
use toml::Spanned;

use super::{
    agent::{Secrets, Variables},
    source::ConfigFile,
    value::{Choice, Choices, TextValue},
};
use crate::error::Result;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallerTable {
    token_env: Spanned<TextValue>,
    label: Spanned<TextValue>,
    rights: Option<Choice<Rights>>,
}

#[derive(Clone, Copy)]
enum Rights {
    Reader,
    Operator,
}

impl Choices for Rights {
    const NAMES: &[(&str, Self)] = &[("reader", Self::Reader), ("operator", Self::Operator)];
}

#[derive(Clone)]
pub struct ConfinedCaller {
    pub caller: Caller,
    /// A variable that is not set stops only `serve`.
    pub token: Result<String>,
}

/// It leaves out the token.
impl std::fmt::Debug for ConfinedCaller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.caller.fmt(f)
    }
}

impl CallerTable {
    pub fn build(self, name: String, source: &ConfigFile, variable: Variables) -> Result<ConfinedCaller> {
        let label: Label = self.label.get_ref().0.parse().map_err(|error| source.invalid(self.label.span(), error))?;
        let caller = match self.rights {
            Some(Choice(Rights::Operator)) => Caller::operator(name),
            Some(Choice(Rights::Reader)) | None => Caller::reader(name),
        };
        let mut secrets = Secrets { source, variable, missing: None };
        let token = secrets.secret(&self.token_env);
        Ok(ConfinedCaller {
            caller: caller.confined(&label.key, &label.value),
            token: secrets.missing.map_or(Ok(token), Err),
        })
    }
}
