//! `log`

use std::time::Duration;

use a2a_ledger::{
    LogError, Reader,
    projections::{Conversation, Direction, Record, spelling::Finder, story::words},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    error::{Exit, Result},
    output::{Line, Output, Text, bold, dim},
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
    let conversation = Conversation::fold(&records)?;
    let mask = cx.mask(&conversation).across(&records);
    let wanted = records.iter().filter(|record| record.seq > args.after);
    let mut outputs = wanted.map(|record| present(record, args.wire, &mask));
    let Some((reader, head)) = reader.zip(head) else {
        let json = json!({"conversation": mask.mask_text(&conversation.id)});
        return Ok(Output::new(&json, Text::new()).list("records", outputs));
    };
    outputs.try_for_each(|output| cx.emit(&output))?;
    let Some(last) = records.last() else { return Ok(Output::none()) };
    tokio::select! {
        biased;
        () = cx.interrupted() => Ok(Output::none().with_exit(Exit::Interrupted)),
        failed = follow(&reader, conversation, last.stream, head.max(last.position), &args, cx) => failed,
    }
}

async fn follow(
    reader: &Reader,
    mut conversation: Conversation,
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
            let mask = cx.mask(&conversation);
            let mut wanted = ours.iter().filter(|record| record.seq > args.after);
            wanted.try_for_each(|record| cx.emit(&present(record, args.wire, &mask)))?;
        }
        if batch.erased.contains(&stream) {
            return Err(LogError::Erased.into());
        }
        position = batch.reached;
        tokio::time::sleep(if batch.records.len() < BATCH { POLL } else { Duration::ZERO }).await;
    }
}

pub fn present(record: &Record, wire: bool, mask: &Finder) -> Output {
    let mut json = json!(record);
    if let (Value::Object(fields), false) = (&mut json, wire) {
        fields.remove("wire");
    }
    mask.mask_view(&mut json);

    let each = |key: &str| json[key].as_array().into_iter().flatten();
    let mut text = Text::new();
    let inputs = words::list(each("inputs").map(stored::cause));
    text.line(bold(format!("#{}", record.seq)) + dim(format!("  {}  ", record.time)) + bold(inputs));
    for event in each("events") {
        text.line(Line::from("  ") + stored::event(event));
    }
    for (evidence, masked) in record.wire.iter().zip(each("wire")) {
        let arrow = if evidence.direction == Direction::Sent { "  → " } else { "  ← " };
        let field = |name: &str| masked[name].as_str().unwrap_or_default();
        text.line(dim(arrow) + field("head")).block(dim("  │ "), field("body"));
    }
    Output::new(&json, text)
}
