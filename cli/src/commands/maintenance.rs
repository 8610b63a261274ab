//! `backup`, `compact`, `migrate`, `rekey` and `reindex`, which work on the ledger's storage.

use std::path::PathBuf;

use a2a_ledger::{
    audit::{self, Keys},
    keys::{self, Keyring},
    request::CompactLedger,
};
use serde_json::json;

use crate::{
    config::Config,
    context::Context,
    error::Result,
    output::{Line, Output, Text, bold, warn, words::count},
    writing::{self, Holder},
};

/// Copy the ledger, also while it is running
///
/// The copy is a ledger: to restore it, use it as one.
#[derive(clap::Args)]
pub struct BackupArgs {
    /// A new or empty directory
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    /// Copy the keys too. The backup then stands alone, and later erasures do not reach it
    #[arg(long)]
    with_keys: bool,
}

pub async fn backup(args: BackupArgs, cx: &Context) -> Result<Output> {
    let backup = cx.reader()?.backup(&args.dir, if args.with_keys { Keys::With } else { Keys::Without })?;
    let dir = args.dir.to_string_lossy();
    let keys = cx.ledger_dir().join("keys");
    let mut text = Text::from(Line::from(format!("Copied {} to ", count(backup.records, "record"))) + bold(&dir) + ".");
    text.line(match backup.with_keys {
        true => warn("It has the keys, so a later erasure will not reach it."),
        false if cx.in_database() => warn("It has no keys, so it can be verified but not read or restored."),
        false => warn(format!("It has no keys. It cannot be read or restored without {}.", keys.display())),
    });
    Ok(Output::new(&json!({"dir": dir, "records": backup.records, "with_keys": backup.with_keys}), text))
}

/// Give back the space of erased conversations
///
/// It also works while the ledger is running.
#[derive(clap::Args)]
pub struct CompactArgs {}

pub async fn compact(_: CompactArgs, cx: &Context) -> Result<Output> {
    // Opening a mistyped path for writing would make a ledger there.
    drop(cx.reader()?);
    let holder = Holder::find(|| cx.config().map(Config::without_agents), cx).await?;
    let compacted = holder.perform(writing::ledger_request(CompactLedger {}, None), cx).await?;
    let mut text = Text::from(Line::from(match compacted.conversations {
        0 => "No erased conversation was taking space.".to_owned(),
        erased => format!("Gave back the space of {}.", count(erased, "erased conversation")),
    }));
    let [before, after] = [compacted.bytes_before, compacted.bytes_after].map(|bytes| bytes as f64 / 1e6);
    text.line(Line::from(format!("The log took {before:.1} MB, and now takes {after:.1} MB.")));
    Ok(Output::new(&compacted, text))
}

/// Copy the ledger into PostgreSQL or back
///
/// The ledger must not be running. The original is then closed to writers.
#[derive(clap::Args)]
pub struct MigrateArgs {
    /// A postgres:// URL with no ledger yet, or a new or empty directory
    #[arg(value_name = "TO")]
    to: PathBuf,
}

pub async fn migrate(args: MigrateArgs, cx: &Context) -> Result<Output> {
    let records = audit::migrate_with(cx.ledger_dir(), &args.to, &cx.keyring()).await?;
    let mut text = Text::new();
    text.line(Line::from(format!("Copied and verified {}. Use the copy from now on.", count(records, "record"))));
    text.line(warn("The original can only be read. It still has its keys, so delete it once the copy is in use."));
    Ok(Output::new(&json!({"records": records}), text))
}

/// Wrap every key afresh, under the master key that is now set
///
/// The ledger must not be running.
/// The new master key is the one under `[keys]`, or else A2A_LEDGER_MASTER_KEY. If the keys are under another, give that
/// in A2A_LEDGER_OLD_MASTER_KEY, or with --old-config. If it is cut short, run it again.
#[derive(clap::Args)]
pub struct RekeyArgs {
    /// A configuration that names the key manager which the keys are under now
    #[arg(long, value_name = "FILE")]
    old_config: Option<PathBuf>,
}

pub async fn rekey(args: RekeyArgs, cx: &Context) -> Result<Output> {
    let old = match (args.old_config, std::env::var_os("A2A_LEDGER_OLD_MASTER_KEY")) {
        (Some(path), _) => Config::load(&path)?.keeping.keyring,
        (None, Some(digits)) => Keyring::master_key(&digits.to_string_lossy())?,
        (None, None) => Keyring::default(),
    };
    keys::rekey(cx.ledger_dir(), &old, &cx.config()?.keeping.keyring).await?;
    let mut text = Text::from(Line::from("Wrapped every key afresh. Only the new master key opens this ledger now."));
    text.line(warn("Earlier copies of the keys, such as backups, are still as they were."));
    Ok(Output::new(&json!({"rekeyed": true}), text))
}

/// Rebuild the indexes from the records
///
/// The ledger must not be running.
#[derive(clap::Args)]
pub struct ReindexArgs {}

pub async fn reindex(_: ReindexArgs, cx: &Context) -> Result<Output> {
    let records = audit::reindex_with(cx.ledger_dir(), &cx.keyring()).await?;
    let text = Line::from(format!("Rebuilt the indexes from {}.", count(records, "record")));
    Ok(Output::new(&json!({"records": records}), text.into()))
}
