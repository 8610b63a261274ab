//! Ways in for this project's own simulator and fuzz targets. No part of the API: any release may change them.

use std::sync::{Arc, Mutex, PoisonError};

pub use log::simulation::*;
use projections::{ConversationState, Event, Inconsistent, Input, Part, Reply, TaskId, Timestamp, TurnNumber};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use wire::{Agent, CallContext, Client, Outgoing, ReadError, SoughtMessage};
pub use wire::{Body, Transport, TransportError};

use crate::{api::Builder, runtime::World};

/// Puts a ledger on this storage, network and clock. It then starts no thread, and has no randomness but `seed`.
pub fn simulate(
    mut builder: Builder,
    storage: Simulated,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    seed: u64,
) -> Builder {
    let random = Mutex::new(ChaCha8Rng::seed_from_u64(!seed));
    let entropy = Arc::new(move || random.lock().unwrap_or_else(PoisonError::into_inner).random());
    builder.log.simulated = Some(storage);
    builder.log.entropy = Some(seed);
    builder.log.inline = true;
    builder.world = World { clock, entropy };
    builder.transport = Some(transport);
    builder
}

/// Makes every kind of call for turn 1 with this agent, named `agent`, and gives what the rules would be told.
pub async fn observe(agent: &Agent, transport: Arc<dyn Transport>) -> Vec<Input> {
    let (call, turn, message_id, part) = (CallContext::default(), TurnNumber(1), "message".into(), Part::text("Hello"));
    let Ok(client) = Client::new(agent, Some(transport)) else { return Vec::new() };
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
            let sought = SoughtMessage {
                message_id,
                task: None,
                context: None,
                first_sent: Timestamp::default(),
                exhaustive: true,
            };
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
pub fn decide(state: &mut ConversationState, input: &Input, now: Timestamp) -> Result<Vec<Event>, Inconsistent> {
    rules::decide(state, input, now).map(|decision| decision.events)
}
