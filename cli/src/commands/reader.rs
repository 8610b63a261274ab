//! `reader`

use std::collections::{BTreeMap, btree_map::Entry};

use a2a_ledger::{Batch, ConversationState, Reader};
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, Text, accent, bold, dim, words::count},
    present::stored,
};

/// Keep a named position in the log, to go on later from where you stopped
#[derive(clap::Args)]
pub struct Args {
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

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let reader = cx.reader()?;
    let name = &args.name;
    let bookmark = match (&args.conversation, &args.agent) {
        (Some(conversation), Some(agent)) => reader.bookmark(name).thread(conversation, agent),
        (Some(conversation), None) => reader.bookmark(name).conversation(conversation),
        (None, _) => reader.bookmark(name),
    };
    let (json, news) = match args.action {
        ReaderCommand::Read { limit } => return present(&reader, &bookmark.read(limit)?, name, cx),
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

fn present(reader: &Reader, batch: &Batch, name: &str, cx: &Context) -> Result<Output> {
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
    let mut closing = Text::new();
    closing.line(
        Line::from(format!("{} for ", count(outputs.len(), "record")))
            + bold(name)
            + format!(", up to position {}.", batch.reached),
    );
    let json = json!({"reached": batch.reached, "erased": batch.erased});
    Ok(Output::json(&json).list("records", outputs).then(closing))
}
