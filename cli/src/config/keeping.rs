//! The settings for how long conversations are kept.

use a2a_ledger::Builder;
use serde::Deserialize;
use std::time::Duration;
use toml::Spanned;

use super::{set, source::ConfigFile, value::PositiveTime};
use crate::error::Result;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RetentionTable {
    at_least: Option<PositiveTime>,
    erase_after: Option<Spanned<PositiveTime>>,
}

/// What every writer needs, even one that calls no agent.
#[derive(Clone, Debug, Default)]
pub struct Keeping {
    pub at_least: Duration,
    erase_after: Option<Duration>,
}

impl Keeping {
    pub(super) fn read(retention: RetentionTable, source: &ConfigFile) -> Result<Self> {
        let at_least = retention.at_least.map(|time| time.0).unwrap_or_default();
        if let Some(early) = retention.erase_after.as_ref().filter(|age| age.get_ref().0 < at_least) {
            return Err(source.invalid(early.span(), "it is shorter than at_least"));
        }
        Ok(Self { at_least, erase_after: retention.erase_after.map(|age| age.into_inner().0) })
    }

    pub(super) fn apply(&self, builder: Builder) -> Builder {
        set(builder.retain_at_least(self.at_least), self.erase_after, Builder::erase_after)
    }
}
