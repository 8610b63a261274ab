//! A client's call to the router of the host or of the gateway, over a network that can lose or delay it.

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

/// A client with calls to make.
pub trait Calling: Sized {
    /// Makes its next call, and says whether it had one. A call that it has hung up on goes on in `stragglers`.
    async fn make_call(&self, stragglers: &mut JoinSet<()>) -> bool;

    async fn run(self) {
        let mut stragglers = JoinSet::new();
        while self.make_call(&mut stragglers).await {}
        stragglers.join_all().await;
    }

    /// Makes one call, for a client that takes each to any replica. Says whether it may have more.
    async fn visit(self) -> bool {
        let mut stragglers = JoinSet::new();
        let goes_on = self.make_call(&mut stragglers).await;
        stragglers.detach_all();
        goes_on
    }
}

pub struct RouterCall {
    pub sim: Sim,
    pub router: Router,
    pub path: String,
    pub token: String,
    pub headers: Vec<(&'static str, String)>,
    pub method: &'static str,
    pub params: Value,
}

/// A task as a response showed it, or as the events of a stream have so far.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskSeen {
    /// None for a direct reply.
    pub id: Option<String>,
    pub context: Option<String>,
    pub state: TaskState,
    /// The message in its status, or the direct reply.
    pub message: Value,
    /// The text of each artifact.
    pub artifacts: BTreeMap<String, String>,
}

impl RouterCall {
    /// Gives `hear` the response, or each event of it as it comes, and says whether the response came to its end. A
    /// request that is delayed goes into `stragglers`, and arrives after its repeats.
    pub async fn make(self, stragglers: &mut JoinSet<()>, hear: impl FnMut(Value)) -> bool {
        let fault = self.sim.world().env.network_fault();
        let time = self.sim.world().env.dice.spread(13);
        match fault {
            None => timeout(Duration::from_secs(10), self.arrive(hear)).await.is_ok(),
            Some(fault) if fault.stops_the_request() => false,
            Some(NetworkFault::Delayed) => {
                stragglers.spawn(async move {
                    sleep(time).await;
                    self.sim.world().env.count("clients: a request comes late");
                    drop(timeout(Duration::from_secs(60), self.arrive(drop)).await);
                });
                false
            }
            Some(_) => {
                self.sim.world().env.count("clients: one hangs up");
                drop(timeout(Duration::from_millis(time), self.arrive(hear)).await);
                false
            }
        }
    }

    async fn arrive(mut self, mut hear: impl FnMut(Value)) {
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": self.method, "params": self.params }).to_string();
        self.sim.world().env.trace(format_args!("=> {} {:?} {body}", self.path, self.headers));
        let request = Request::post(self.path)
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token))
            .header(header::CONTENT_TYPE, "application/json")
            .header("a2a-version", "1.0");
        let request = self.headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        self.sim.step().await;
        let Ok(response) = self.router.call(request.body(Body::from(body)).expect("it is valid")).await;
        let mut chunks = response.into_body().into_data_stream();
        while let Some(chunk) = chunks.next().await {
            self.sim.step().await;
            let chunk = chunk.expect("a body in memory is never cut");
            let text = str::from_utf8(&chunk).expect("a response is text");
            {
                let env = &mut self.sim.world().env;
                env.digest.update(&chunk);
                env.trace(format_args!("<= {}", text.trim()));
            }
            text.lines().flat_map(|line| serde_json::from_str(line.trim_start_matches("data:"))).for_each(&mut hear);
        }
    }
}

impl TaskSeen {
    pub fn nothing() -> Self {
        Self { id: None, context: None, state: TaskState::Unknown, message: Value::Null, artifacts: BTreeMap::new() }
    }

    /// Takes in the result of a response or of an event.
    pub fn take_in(&mut self, result: &Value) {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        if let Some(message) = result.get("message") {
            self.state = TaskState::Completed;
            self.context = text(&message["contextId"]);
            self.message = message.clone();
        } else if let Some(update) = result.get("artifactUpdate") {
            self.take_artifact(&update["artifact"], update["append"] == true);
        } else if let Some(update) = result.get("statusUpdate") {
            self.take_status(&update["status"]);
        } else {
            let task = result.get("task").unwrap_or(result);
            self.id = text(&task["id"]);
            self.context = text(&task["contextId"]);
            self.take_status(&task["status"]);
            task["artifacts"].as_array().into_iter().flatten().for_each(|artifact| self.take_artifact(artifact, false));
        }
    }

    /// The text of its message.
    pub fn text(&self) -> String {
        text_of(&self.message).collect()
    }

    /// What it shows, apart from its ids.
    pub fn content(&self) -> (TaskState, String, &BTreeMap<String, String>) {
        (self.state, self.text(), &self.artifacts)
    }

    fn take_status(&mut self, status: &Value) {
        let name = status["state"].as_str().and_then(|name| name.strip_prefix("TASK_STATE_"));
        self.state = serde_json::from_value(json!(name.map(str::to_lowercase))).expect("a task has a known state");
        self.message = status["message"].clone();
    }

    fn take_artifact(&mut self, artifact: &Value, append: bool) {
        let text = self.artifacts.entry(artifact["artifactId"].as_str().expect("it has an id").to_owned()).or_default();
        if !append {
            text.clear();
        }
        text.extend(text_of(artifact));
    }
}

fn text_of(holder: &Value) -> impl Iterator<Item = &str> {
    holder["parts"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str())
}
