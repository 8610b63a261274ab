//! `reindex`

use a2a_ledger::audit;
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, words::count},
};

/// Throw away the indexes and rebuild them from the records. The ledger must not be running
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, cx: &Context) -> Result<Output> {
    let records = audit::reindex(cx.ledger_dir()).await?;
    let text = Line::from(format!("Rebuilt the indexes from {}.", count(records, "record")));
    Ok(Output::new(&json!({"records": records}), text.into()))
}
