//! The ledger's own records, as its users are shown them.

use projections::{AgentChange, Event, LedgerEvent, Record};

use super::{Batch, Reader};
use crate::{
    error::{LogError, Result},
    format::View,
    store::Table,
};

impl Reader {
    /// Each time that an agent was added, replaced or removed while the ledger ran, oldest first.
    pub fn agent_changes(&self) -> Result<Vec<AgentChange>, LogError> {
        self.view(|view| {
            let mut all = Vec::new();
            for frame in view.tail(0)?.map_or(Ok(Vec::new()), |tail| view.chain(0, &tail))? {
                if let LedgerEvent::AgentsChanged { changes } = view.ledger_event(&frame)? {
                    all.extend(changes);
                }
            }
            Ok(all)
        })
    }
}

/// A batch's records, with one in the place of each erasure that says so.
pub fn with_erasures(reader: &Reader, batch: Batch) -> Result<Vec<Record>> {
    let Batch { mut records, erased, .. } = batch;
    for stream in erased {
        records.push(reader.unconfined().view(|view| erasure_of(view, stream))?);
    }
    records.sort_by_key(|record| record.position);
    Ok(records)
}

fn erasure_of(view: View, stream: u64) -> Result<Record> {
    let frame = view.checked_frame(view.known_tail(stream)?.position)?;
    let LedgerEvent::Erased(epitaph) = view.ledger_event(&frame)? else {
        return Err(LogError::BadIndex(Table::Streams.name()));
    };
    let mut record = Record::default();
    record.position = frame.header.position;
    record.stream = stream;
    record.seq = frame.header.seq;
    record.time = frame.header.time;
    record.events.push(Event::Erased { by: epitaph.actor, reason: epitaph.reason });
    Ok(record)
}
