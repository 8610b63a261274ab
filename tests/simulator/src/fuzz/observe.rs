//! Calls an agent through the real client, with no driver.

use std::sync::Arc;

use projections::{Input, Part, Reply, TaskId, Timestamp, TurnNumber};
use wire::{Agent, CallContext, Client, Outgoing, ReadError, SoughtMessage, Transport};

/// Makes every kind of call for turn 1 with this agent, named `agent`, and gives what the rules would be told.
pub async fn observe(agent: &Agent, transport: Arc<dyn Transport>) -> Vec<Input> {
    let call = CallContext::default();
    let turn = TurnNumber(1);
    let message_id = "message".into();
    let part = Part::text("Hello");
    let Ok(client) = Client::new("fuzzed", agent, Some(transport)) else { return Vec::new() };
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
    let agent = || "agent".into();
    let mut inputs = vec![Input::Replied { turn, reply }];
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
