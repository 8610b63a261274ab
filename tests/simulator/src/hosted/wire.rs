//! A client's call to the host's router, over a network that can lose or delay it.

use std::{collections::BTreeMap, time::Duration};

use a2a_ledger::TaskState;
use axum::{Router, body::Body};
use futures::StreamExt;
use http::{Request, header};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::timeout};
use tower_service::Service;

use crate::{
    network::NetworkFault,
    world::{Sim, sleep},
};

/// A task as a response showed it.
#[derive(Clone, Debug)]
pub struct TaskSeen {
    /// None for a direct reply.
    pub id: Option<String>,
    pub state: TaskState,
    /// The text of each artifact.
    pub artifacts: BTreeMap<String, String>,
}

/// A task, or the code of an error.
pub type HostAnswer = Result<TaskSeen, i64>;

#[derive(Clone)]
pub struct HostCall {
    pub sim: Sim,
    pub router: Router,
    pub token: String,
    pub method: &'static str,
    pub params: Value,
}

impl HostCall {
    /// None if no answer came. A request that is delayed goes into `stragglers`, and arrives after its repeats.
    pub async fn make(self, stragglers: &mut JoinSet<()>) -> Option<HostAnswer> {
        let fault = self.sim.world().env.network_fault();
        let time = self.sim.world().env.dice.spread(13);
        match fault {
            None => timeout(Duration::from_secs(10), self.arrive()).await.ok().flatten(),
            Some(fault) if fault.stops_the_request() => None,
            Some(NetworkFault::Delayed) => {
                stragglers.spawn(async move {
                    sleep(time).await;
                    self.sim.world().env.count("hosted: a request comes late");
                    self.arrive().await;
                });
                None
            }
            Some(_) => {
                self.sim.world().env.count("hosted: a client hangs up");
                drop(timeout(Duration::from_millis(time), self.arrive()).await);
                None
            }
        }
    }

    async fn arrive(mut self) -> Option<HostAnswer> {
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": self.method, "params": self.params }).to_string();
        self.sim.world().env.trace(format_args!("=> {body}"));
        let request = Request::post("/")
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token))
            .header(header::CONTENT_TYPE, "application/json")
            .header("a2a-version", "1.0");
        self.sim.step().await;
        let Ok(response) = self.router.call(request.body(Body::from(body)).expect("it is valid")).await;
        let mut chunks = response.into_body().into_data_stream();
        let mut text = String::new();
        while let Some(chunk) = chunks.next().await {
            self.sim.step().await;
            text += str::from_utf8(&chunk.ok()?).expect("a response is text");
        }
        let env = &mut self.sim.world().env;
        env.digest.update(text.as_bytes());
        env.trace(format_args!("<= {}", text.trim()));
        read(&text)
    }
}

/// Reads a response, or folds the events of a stream. None if the host failed or was too busy.
fn read(text: &str) -> Option<HostAnswer> {
    let mut seen = TaskSeen { id: None, state: TaskState::Unknown, artifacts: BTreeMap::new() };
    for event in text.lines().flat_map(|line| serde_json::from_str::<Value>(line.trim_start_matches("data:"))) {
        if let Some(code) = event["error"]["code"].as_i64() {
            return [-32001, -32002, -32004, -32602].contains(&code).then_some(Err(code));
        }
        seen.take_in(&event["result"]);
    }
    (seen.state != TaskState::Unknown).then_some(Ok(seen))
}

impl TaskSeen {
    fn take_in(&mut self, result: &Value) {
        if result.get("message").is_some() {
            self.state = TaskState::Completed;
        } else if let Some(update) = result.get("artifactUpdate") {
            self.take_artifact(&update["artifact"], update["append"] == true);
        } else if let Some(update) = result.get("statusUpdate") {
            self.state = state_of(update);
        } else {
            let task = result.get("task").unwrap_or(result);
            self.id = task["id"].as_str().map(str::to_owned);
            self.state = state_of(task);
            task["artifacts"].as_array().into_iter().flatten().for_each(|artifact| self.take_artifact(artifact, false));
        }
    }

    fn take_artifact(&mut self, artifact: &Value, append: bool) {
        let text = self.artifacts.entry(artifact["artifactId"].as_str().expect("it has an id").to_owned()).or_default();
        if !append {
            text.clear();
        }
        text.extend(artifact["parts"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str()));
    }
}

fn state_of(task: &Value) -> TaskState {
    let name = task["status"]["state"].as_str().and_then(|name| name.strip_prefix("TASK_STATE_"));
    serde_json::from_value(json!(name.map(str::to_lowercase))).expect("a task has a known state")
}
