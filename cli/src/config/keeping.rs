//! The settings for how long conversations are kept, where the keys are, and where checkpoints go.

use std::{path::Path, time::Duration};

use a2a_ledger::{
    Builder, Checkpoints, Tls,
    keys::{Keyring, Vault},
};
use serde::Deserialize;
use toml::Spanned;

use super::{
    agent::{self, TlsTable, Variables},
    set,
    source::ConfigFile,
    value::{HttpUrl, PositiveTime, TextValue},
};
use crate::error::Result;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RetentionTable {
    at_least: Option<PositiveTime>,
    erase_after: Option<Spanned<PositiveTime>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KeysTable {
    vault: HttpUrl,
    master: TextValue,
    signing: Option<TextValue>,
    mount: Option<TextValue>,
    namespace: Option<TextValue>,
    token_env: Option<TextValue>,
    tls: Option<Spanned<TlsTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckpointsTable {
    to: Spanned<TextValue>,
    every: Option<PositiveTime>,
    endpoint: Option<HttpUrl>,
    region: Option<TextValue>,
}

/// What every writer needs, even one that calls no agent.
#[derive(Clone, Debug, Default)]
pub struct Keeping {
    pub at_least: Duration,
    erase_after: Option<Duration>,
    pub keyring: Keyring,
    checkpoints: Option<Checkpoints>,
}

impl Keeping {
    pub(super) fn read(
        retention: RetentionTable,
        keys: Option<KeysTable>,
        checkpoints: Option<CheckpointsTable>,
        source: &ConfigFile,
        dir: &Path,
        variable: Variables,
    ) -> Result<Self> {
        let at_least = retention.at_least.map(|time| time.0).unwrap_or_default();
        if let Some(early) = retention.erase_after.as_ref().filter(|age| age.get_ref().0 < at_least) {
            return Err(source.invalid(early.span(), "it is shorter than at_least"));
        }
        Ok(Self {
            at_least,
            erase_after: retention.erase_after.map(|age| age.into_inner().0),
            keyring: keys.map(|table| table.build(source, dir, variable)).transpose()?.unwrap_or_default(),
            checkpoints: checkpoints.map(|table| table.build(source, dir)).transpose()?,
        })
    }

    pub(super) fn apply(&self, builder: Builder) -> Builder {
        let builder = builder.retain_at_least(self.at_least).keyring(self.keyring.clone());
        set(set(builder, self.erase_after, Builder::erase_after), self.checkpoints.clone(), Builder::checkpoints)
    }
}

impl KeysTable {
    fn build(self, source: &ConfigFile, dir: &Path, variable: Variables) -> Result<Keyring> {
        let tls = self.tls.as_ref().map_or_else(|| Ok(Tls::new()), |table| agent::tls(table, source, dir))?;
        let token = variable(self.token_env.as_ref().map_or("VAULT_TOKEN", |name| &name.0));
        let key = |name: &TextValue| {
            let key = set(Vault::new(&self.vault.0, &name.0).tls(tls.clone()), &token, Vault::token);
            let key = set(key, &self.mount, |key, mount| key.mount(&mount.0));
            set(key, &self.namespace, |key, namespace| key.namespace(&namespace.0))
        };
        Ok(set(Keyring::managed(key(&self.master)), self.signing.as_ref().map(key), Keyring::signer))
    }
}

impl CheckpointsTable {
    fn build(self, source: &ConfigFile, dir: &Path) -> Result<Checkpoints> {
        let to = &self.to.get_ref().0;
        let checkpoints = if to.contains("://") {
            let bucket = a2a_ledger::Bucket::new(to).map_err(|error| source.invalid(self.to.span(), error))?;
            let bucket = set(bucket, self.endpoint, |bucket, url| bucket.endpoint(url.0));
            Checkpoints::to_bucket(set(bucket, self.region, |bucket, region| bucket.region(region.0)))
        } else {
            Checkpoints::to_directory(dir.join(to))
        };
        Ok(set(checkpoints, self.every.map(|time| time.0), Checkpoints::every))
    }
}
