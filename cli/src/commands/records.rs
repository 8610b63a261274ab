//! `log` and `reader`, which print records as they are stored.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::Duration,
};

use a2a_ledger::{Batch, ConversationState, LogError, Reader};
use serde_json::json;

use crate::{
    context::Context,
    error::{Exit, Result},
    output::{Line, Output, accent, bold, dim, words::count},
    present::stored,
    source::Source,
};

/// How often `--follow` looks for new commits.
const POLL: Duration = Duration::from_millis(100);
/// How many records it reads at a time.
const BATCH: usize = 512;

/// Print a conversation's records: what came in, and was decided
#[derive(clap::Args)]
pub struct LogArgs {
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

pub async fn log(args: LogArgs, cx: &Context) -> Result<Output> {
    // Taken first, so that nothing committed while the records are read can be missed.
    let reader = args.follow.then(|| cx.reader()).transpose()?;
    let head = reader.as_ref().map(Reader::head).transpose()?;
    let mut records = args.source.records(&args.conversation, cx)?;
    let mut conversation = ConversationState::fold(&records)?;
    let mask = cx.mask(&conversation).across(&records);
    let wanted = records.iter().filter(|record| record.seq > args.after);
    let mut outputs = wanted.map(|record| stored::record(record, args.wire, &mask));
    let Some((reader, head)) = reader.zip(head) else {
        let json = json!({"conversation": mask.mask_text(&conversation.id)});
        return Ok(Output::json(&json).list("records", outputs));
    };
    outputs.try_for_each(|output| cx.printer.emit(&output))?;
    let Some(last) = records.last() else { return Ok(Output::none()) };
    let stream = last.stream;
    let mut position = head.max(last.position);
    let follow = async {
        loop {
            let batch = reader.after(position, BATCH)?;
            let known = records.len();
            records.extend(batch.records.iter().filter(|record| record.stream == stream).cloned());
            if records.len() > known {
                records[known..].iter().try_for_each(|record| conversation.apply_record(record))?;
                let mask = cx.mask(&conversation).across(&records);
                let mut wanted = records[known..].iter().filter(|record| record.seq > args.after);
                wanted.try_for_each(|record| cx.printer.emit(&stored::record(record, args.wire, &mask)))?;
            }
            if batch.erased.contains(&stream) {
                return Err(LogError::Erased.into());
            }
            position = batch.reached;
            tokio::time::sleep(if batch.records.len() < BATCH { POLL } else { Duration::ZERO }).await;
        }
    };
    tokio::select! {
        biased;
        () = cx.interrupted() => Ok(Output::none().with_exit(Exit::Interrupted)),
        failed = follow => failed,
    }
}

/// Keep a named position in the log, to go on from it later
#[derive(clap::Args)]
pub struct ReaderArgs {
    /// The reader's name. A new one starts at the beginning
    name: String,
    #[command(subcommand)]
    action: ReaderCommand,
    /// Read only this conversation. Each scope has a position of its own
    #[arg(long, global = true, value_name = "CONV")]
    conversation: Option<String>,
    /// Read only that conversation's thread with this agent
    #[arg(long, global = true, value_name = "AGENT", requires = "conversation")]
    agent: Option<String>,
}

#[derive(clap::Subcommand)]
enum ReaderCommand {
    /// Count the records after the saved position
    Unread,
    /// Print the records after the saved position, and leave it where it is
    Read {
        /// At most this many
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Save a position
    Mark {
        /// The last position that was dealt with [default: the end of the log]
        position: Option<u64>,
    },
    /// Remove the saved position, and nothing else
    Forget,
}

pub async fn reader(args: ReaderArgs, cx: &Context) -> Result<Output> {
    let reader = cx.reader()?;
    let name = &args.name;
    let bookmark = match (&args.conversation, &args.agent) {
        (Some(conversation), Some(agent)) => reader.bookmark(name).thread(conversation, agent),
        (Some(conversation), None) => reader.bookmark(name).conversation(conversation),
        (None, _) => reader.bookmark(name),
    };
    let (json, news) = match args.action {
        ReaderCommand::Read { limit } => return describe_batch(&reader, &bookmark.read(limit)?, name, cx),
        ReaderCommand::Unread => {
            let behind = bookmark.unread()?;
            let unread = count(behind.unread, "unread record");
            (json!(behind), format!(" has {unread}. It is at position {} of {}.", behind.position, behind.head))
        }
        ReaderCommand::Mark { position } => {
            let position = position.map_or_else(|| reader.head(), Ok)?;
            bookmark.mark(position)?;
            (json!({"position": position}), format!(" is now at position {position}."))
        }
        ReaderCommand::Forget => {
            let forgotten = bookmark.forget()?;
            (json!({"forgotten": forgotten}), if forgotten { " is forgotten." } else { " had no position." }.to_owned())
        }
    };
    Ok(Output::new(&json, (bold(name) + news).into()))
}

fn describe_batch(reader: &Reader, batch: &Batch, name: &str, cx: &Context) -> Result<Output> {
    let mut known = BTreeMap::new();
    let mut outputs = Vec::new();
    for record in &batch.records {
        if let Entry::Vacant(slot) = known.entry(record.stream) {
            let records = reader.id_of(record.stream)?.map(|id| reader.records(&id)).transpose()?.unwrap_or_default();
            let state = Some(ConversationState::fold(&records)?).filter(|_| !records.is_empty());
            slot.insert(state.map(|state| (cx.mask(&state).across(&records), state.id)));
        }
        // Otherwise it was erased a moment ago.
        if let Some((mask, id)) = &known[&record.stream] {
            let heading = accent(mask.mask_text(id)) + dim(format!("  position {}", record.position));
            let record = stored::record(record, false, mask);
            let json = json!({"conversation": mask.mask_text(id)});
            outputs.push(Output::new(&json, heading.into()).merged(record));
        }
    }
    let records = Line::from(format!("{} for ", count(outputs.len(), "record")));
    let closing = records + bold(name) + format!(", up to position {}.", batch.reached);
    let json = json!({"reached": batch.reached, "erased": batch.erased});
    Ok(Output::json(&json).list("records", outputs).then(closing))
}
