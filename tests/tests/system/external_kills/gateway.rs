//! The gateway is killed under load, and its callers repeat each request that gets no reply.

use a2a_ledger_tests::soon;
use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    Round, TURNS, in_rounds,
    service::{Load, USERS},
};
use crate::host::{message, state};

/// An agent's name, and the parameters of a message to it.
type Request = (&'static str, Value);

/// Sends a message to one process after another, until one lives to answer it. Gives the task.
async fn insist(load: &Load<'_>, http: &reqwest::Client, (agent, params): &Request) -> Value {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}).to_string();
    loop {
        let life = *load.lives.borrow();
        let url = format!("{}/agents/{agent}", load.gateway.borrow());
        let request = http.post(url).header("Content-Type", "application/json").header("A2A-Version", "1.0");
        let Ok(reply) = soon(async { request.body(body.clone()).send().await?.bytes().await }).await else {
            soon(load.lives.subscribe().wait_for(|lives| *lives > life)).await.unwrap();
            continue;
        };
        load.answers.send_modify(|answers| *answers += 1);
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        return reply.pointer("/result/task").unwrap_or_else(|| panic!("{body}: {reply}")).clone();
    }
}

/// Gives each request that had an outcome, with the task that it was shown.
async fn converse(round: &Round, load: &Load<'_>, http: &reqwest::Client) -> Vec<(Request, Value)> {
    let mut shown = Vec::new();
    while !round.is_over() {
        let (id, agent) = round.next_conversation();
        let mut fields = json!({});
        for (key, expected) in TURNS {
            let request = (agent, message(&format!("{id}-{key}"), &format!("{key} for {id}"), fields));
            let task = insist(load, http, &request).await;
            if task["status"]["message"]["metadata"]["a2a-ledger"]["reason"] == "in_doubt" {
                break;
            }
            assert_eq!(state(&task).to_lowercase(), expected, "{task}");
            fields = match expected {
                "input_required" => json!({"taskId": task["id"]}),
                _ => json!({"contextId": task["contextId"], "referenceTaskIds": [task["id"]]}),
            };
            shown.push((request, task));
        }
    }
    shown
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python and Node"]
async fn kills_of_the_gateway_duplicate_nothing_and_lose_nothing() {
    let http = crate::console::http();
    let cut_short = in_rounds(10, async |round| {
        let load = Load::new(round);
        let first = load.serve().await;
        let (last, shown) =
            tokio::join!(load.kill_all(first), join_all((0..USERS).map(|_| converse(round, &load, &http))));
        let shown = shown.concat();
        assert!(!shown.is_empty(), "no turn had an outcome");
        for (request, task) in shown {
            let again = insist(&load, &http, &request).await;
            assert_eq!(
                (&again["id"], state(&again), &again["artifacts"]),
                (&task["id"], state(&task), &task["artifacts"])
            );
        }
        last.kill().await;
    })
    .await;
    assert!(cut_short > 1.0, "there was no load: a kill cut {cut_short} turns short");
}
