//! `log`

use std::time::Duration;

use a2a_ledger::{ConversationState, LogError, Reader, record::Record};
use serde_json::json;

use crate::{
    context::Context,
    error::{Exit, Result},
    output::Output,
    present::stored,
    source::Source,
};

/// How often `--follow` looks for new commits.
const POLL: Duration = Duration::from_millis(100);
/// How many records it reads at a time.
const BATCH: usize = 512;

/// Print a conversation's records: what came in, and the events decided from it
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Also print the bytes sent and received
    #[arg(long)]
    wire: bool,
    /// Keep printing records as they are committed, until Ctrl-C. With --json, a line for each
    #[arg(long, short, conflicts_with = "bundle")]
    follow: bool,
    /// Start after this record
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: u64,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    // Taken first, so that nothing committed while the records are read can be missed.
    let reader = args.follow.then(|| cx.reader()).transpose()?;
    let head = reader.as_ref().map(Reader::head).transpose()?;
    let records = args.source.records(&args.conversation, cx)?;
    let conversation = ConversationState::fold(&records)?;
    let mask = cx.mask(&conversation).across(&records);
    let wanted = records.iter().filter(|record| record.seq > args.after);
    let mut outputs = wanted.map(|record| stored::record(record, args.wire, &mask));
    let Some((reader, head)) = reader.zip(head) else {
        let json = json!({"conversation": mask.mask_text(&conversation.id)});
        return Ok(Output::json(&json).list("records", outputs));
    };
    outputs.try_for_each(|output| cx.emit(&output))?;
    let Some(last) = records.last() else { return Ok(Output::none()) };
    let stream = last.stream;
    let position = head.max(last.position);
    tokio::select! {
        biased;
        () = cx.interrupted() => Ok(Output::none().with_exit(Exit::Interrupted)),
        failed = follow(&reader, conversation, records, stream, position, &args, cx) => failed,
    }
}

async fn follow(
    reader: &Reader,
    mut conversation: ConversationState,
    mut records: Vec<Record>,
    stream: u64,
    mut position: u64,
    args: &Args,
    cx: &Context,
) -> Result<Output> {
    loop {
        let batch = reader.after(position, BATCH)?;
        let ours: Vec<_> = batch.records.iter().filter(|record| record.stream == stream).collect();
        if !ours.is_empty() {
            ours.iter().try_for_each(|record| conversation.apply_record(record))?;
            records.extend(ours.iter().copied().cloned());
            let mask = cx.mask(&conversation).across(&records);
            let mut wanted = ours.iter().filter(|record| record.seq > args.after);
            wanted.try_for_each(|record| cx.emit(&stored::record(record, args.wire, &mask)))?;
        }
        if batch.erased.contains(&stream) {
            return Err(LogError::Erased.into());
        }
        position = batch.reached;
        tokio::time::sleep(if batch.records.len() < BATCH { POLL } else { Duration::ZERO }).await;
    }
}
