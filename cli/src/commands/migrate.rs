//! `migrate`

use std::path::PathBuf;

use a2a_ledger::audit;
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, Text, warn, words::count},
};

/// Copy the ledger into PostgreSQL or back, and close the original to writers. The ledger must not be running
#[derive(clap::Args)]
pub struct Args {
    /// A postgres:// URL with no ledger yet, or a new or empty directory
    #[arg(value_name = "TO")]
    to: PathBuf,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let records = audit::migrate(cx.ledger_dir(), &args.to).await?;
    let mut text = Text::new();
    text.line(Line::from(format!("Copied and verified {}. Use the copy from now on.", count(records, "record"))));
    text.line(warn("The original can only be read. It still has its keys, so delete it once the copy is in use."));
    Ok(Output::new(&json!({"records": records}), text))
}
