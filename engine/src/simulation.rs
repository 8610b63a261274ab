//! Ways in for this project's own simulator and fuzz targets. No part of the API: any release may change them.

use std::sync::{Arc, Mutex, PoisonError};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::{
    Agent, Builder, LogError, Reader,
    a2a::{Call, Client, Outgoing, ReadError, Sought},
    audit,
    log::{
        Entry, body, directory,
        frame::{Frame, Kind},
        store::Table,
    },
    projections::{Conversation, Event, Inconsistent, Input, Part, Reply, TaskId, Timestamp, TurnNumber},
    rules,
    runtime::World,
};
pub use crate::{
    a2a::{Body, Transport, TransportError},
    log::disk::{Disk, DiskFile, Host, Status},
};

/// Puts a ledger on this disk, network and clock. It then starts no thread, and has no randomness but `seed`.
pub fn simulate(
    mut builder: Builder,
    disk: Arc<dyn Disk>,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    seed: u64,
) -> Builder {
    let random = Mutex::new(ChaCha8Rng::seed_from_u64(!seed));
    let entropy = Arc::new(move || random.lock().unwrap_or_else(PoisonError::into_inner).random());
    (builder.log.disk, builder.log.entropy, builder.log.inline) = (Some(disk), Some(seed), true);
    builder.log.journal_sectors = 8 << (seed % 6);
    (builder.world, builder.transport) = (World { clock, entropy }, Some(transport));
    builder
}

/// Reads the ledger on this disk, if it has one, as another process would.
pub fn read(disk: Arc<dyn Disk>) -> Result<Option<Reader>, LogError> {
    Ok(directory::read_simulated(disk)?.map(|storage| Reader(storage.into())))
}

/// A table's keys and values.
pub type Rows = Vec<(Vec<u8>, Vec<u8>)>;

/// The rows of each index.
pub fn indexes(reader: &Reader) -> Result<Vec<Rows>, LogError> {
    reader.view(|view| Table::INDEXES.iter().map(|table| view.tables.rows(*table, &[]).collect()).collect())
}

/// Rebuilds the indexes of a running ledger, which must be idle.
pub fn reindex(reader: &Reader) -> Result<u64, LogError> {
    audit::rebuild(&reader.0)
}

/// The streams that the log says are erased, and whose keys are not destroyed.
pub fn keys_that_outlived_erasure(reader: &Reader) -> Result<Vec<u64>, LogError> {
    reader.view(|view| {
        let headers: Vec<_> =
            (1..=view.head()?).map(|at| Ok(view.frame(at)?.header)).collect::<Result<_, LogError>>()?;
        let erased = headers.into_iter().filter(|header| header.kind == Kind::Erasure).map(|header| header.stream);
        Ok(erased.filter(|stream| !view.is_key_destroyed(*stream)).collect())
    })
}

/// Changes the stored records of a running ledger through its database, so that every page's checksum stays right.
pub fn tamper(reader: &Reader, change: impl FnOnce(&mut Vec<Vec<u8>>)) -> Result<(), LogError> {
    let stored = reader.view(|view| view.tables.rows(Table::Records, &[]).collect::<Result<Rows, _>>())?;
    let mut records = stored.into_iter().map(|(_, record)| record).collect();
    change(&mut records);
    reader.0.store.write(&mut |tables| {
        tables.clear(Table::Records)?;
        (1_u64..).zip(&records).try_for_each(|(at, record)| tables.put(Table::Records, &at.to_be_bytes(), record))
    })
}

/// Makes every kind of call for turn 1 with this agent, named `agent`, and gives what the rules would be told.
pub async fn observe(agent: &Agent, transport: Arc<dyn Transport>) -> Vec<Input> {
    let (call, turn, message_id, part) = (Call::default(), TurnNumber(1), "message".into(), Part::text("Hello"));
    let Ok(client) = Client::new(&agent.connection, Some(transport)) else { return Vec::new() };
    let message = Outgoing {
        message_id: &message_id,
        context: None,
        task: None,
        references: &[],
        parts: vec![&part],
        extras: &Default::default(),
        streams: true,
        push: None,
    };
    let request = match client.route(&call).await.and_then(|located| client.encode(&located.route, &message)) {
        Ok(request) => request,
        Err(failure) => return vec![Input::Failed { turn, failure }],
    };
    let (reply, mut feed) = match client.send(request, &call, false).await.value {
        Ok(replied) => replied,
        Err(failure) => {
            let sought =
                Sought { message_id, task: None, context: None, first_sent: Timestamp::default(), exhaustive: true };
            let finding = client.search(&sought, &call).await.value;
            return vec![
                Input::Failed { turn, failure },
                Input::Searched { turn, asked_at: Timestamp::default(), finding },
            ];
        }
    };
    let task = if let Reply::Task(report) = &reply { report.task.clone() } else { TaskId::from("task") };
    let (mut inputs, agent) = (vec![Input::Replied { turn, reply }], || "agent".into());
    while let Some(open) = &mut feed
        && let Some(news) = open.next().await
    {
        inputs.push(Input::Heard { agent: agent(), report: news.value });
    }
    for _ in 0..2 {
        inputs.push(match client.get_task(&task, &call).await.value {
            Ok(report) => Input::Heard { agent: agent(), report },
            Err(ReadError::Gone) => Input::Gone { agent: agent(), task: task.clone() },
            Err(ReadError::Failed(failure)) => {
                Input::Unheard { agent: agent(), task: task.clone(), detail: failure.detail }
            }
        });
    }
    let reply = Some(client.cancel(&task, &call).await.value);
    inputs.push(Input::Canceling { agent: agent(), task, reply, report: None });
    inputs
}

/// Has the rules decide one input.
pub fn decide(state: &mut Conversation, input: &Input, now: Timestamp) -> Result<Vec<Event>, Inconsistent> {
    rules::decide(state, input, now).map(|decision| decision.events)
}

/// Writes a record's body, and reads its events back.
pub fn store_and_load(inputs: Vec<Input>, events: Vec<Event>) -> Result<Vec<Event>, LogError> {
    let stored = body::encode(&Entry { inputs, events, ..Entry::default() })?;
    Ok(body::decode::<Entry>(1, &stored)?.events)
}

/// Whether these bytes can be read as the first record, and as a record's body.
pub fn parse_record(bytes: &[u8]) -> (bool, bool) {
    (Frame::parse(1, bytes.to_vec()).is_ok(), body::decode::<Entry>(1, bytes).is_ok())
}
