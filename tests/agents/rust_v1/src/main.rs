//! A scripted test agent on a2a-server-lf (A2A protocol 1.0), with the roles and options that `roles.py` describes.
//!
//! JSON-RPC is served at /rpc and HTTP+JSON under /rest.

use std::{
    collections::HashMap,
    env,
    fs::{File, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use a2a::{A2AError, AgentCard, Message, StreamResponse};
use a2a_server::{
    AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore, StaticAgentCard,
    agent_card::agent_card_router, jsonrpc::jsonrpc_router, rest::rest_router,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::{Value, json};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Role {
    name: String,
    journal: File,
    silent: Duration,
    delay: Duration,
    /// The departure city of each task.
    origins: Mutex<HashMap<String, String>>,
}

impl Role {
    fn note(&self, entry: &Value) {
        (&self.journal).write_all(format!("{entry}\n").as_bytes()).expect("the journal is writable");
    }

    /// What follows the working state.
    fn outcome(&self, call: &ExecutorContext, message: &Message, text: &str) -> Vec<Value> {
        let is_answer = continues_a_task(call);
        let earlier =
            message.reference_task_ids.iter().flatten().next().filter(|_| self.name == "flights" && !is_answer);
        let (name, summary, data) = match self.name.as_str() {
            "echo" => return vec![chunk(call, "echo", json!(message.parts), false), status(call, "COMPLETED", None)],
            role if earlier.is_none() && (!is_answer || text.trim() == "?") => {
                let question = match role {
                    "flights" => "Which city are you departing from?",
                    _ => "What is your nightly budget?",
                };
                return vec![status(call, "INPUT_REQUIRED", Some(question))];
            }
            "hotels" => {
                let options = json!([
                    {"name": "Runway Inn", "nightlyEur": 95},
                    {"name": "Terminal Garden Hotel", "nightlyEur": 140},
                ]);
                ("hotels", "Two hotels near the airport.".to_owned(), json!({"budget": text, "options": options}))
            }
            _ => {
                let mut origins = self.origins.lock().expect("no holder panics");
                let (from, flight, arrival, price) = match earlier {
                    Some(task) => {
                        (origins.get(task).map_or("unknown", String::as_str).to_owned(), "XA105", "22:15", 99)
                    }
                    None => (text.to_owned(), "XA101", "18:40", 129),
                };
                origins.insert(call.task_id.clone(), from.clone());
                let data = json!({
                    "flight": flight, "from": from, "to": "Lisbon", "date": "12 March", "arrival": arrival,
                    "priceEur": price,
                });
                ("itinerary", format!("{flight} arrives in Lisbon at {arrival}."), data)
            }
        };
        vec![
            chunk(call, name, json!([{"text": summary}]), false),
            chunk(call, name, json!([{"data": data}]), true),
            status(call, "COMPLETED", None),
        ]
    }
}

impl AgentExecutor for Role {
    fn execute(&self, call: ExecutorContext) -> Events {
        let message = call.message.as_ref().expect("a send has a message");
        let text = message.parts.iter().filter_map(|part| part.as_text()).collect::<Vec<_>>().join("\n");
        self.note(&json!({
            "event": "message", "messageId": message.message_id, "taskId": call.task_id, "contextId": call.context_id,
            "referenceTaskIds": message.reference_task_ids.clone().unwrap_or_default(), "parts": message.parts,
        }));
        let silent = held("silent", message);
        let working = held("working", message);
        if self.name == "echo" && text.starts_with("direct:") && !continues_a_task(&call) {
            return after(self.silent + self.delay, silent.or(working), vec![json!({"message": said(&call, &text)})]);
        }
        let started = after(self.silent, silent, vec![status(&call, "WORKING", None)]);
        started.chain(after(self.delay, working, self.outcome(&call, message, &text))).boxed()
    }

    fn cancel(&self, call: ExecutorContext) -> Events {
        self.note(&json!({"event": "cancel", "taskId": call.task_id, "contextId": call.context_id}));
        after(Duration::ZERO, None, vec![status(&call, "CANCELED", None)])
    }
}

fn continues_a_task(call: &ExecutorContext) -> bool {
    call.message.as_ref().is_some_and(|message| message.task_id.is_some()) && call.stored_task.is_some()
}

/// The file that releases a message, if it is to be held at this stage.
fn held(stage: &str, message: &Message) -> Option<PathBuf> {
    option("--hold").filter(|hold| hold == stage)?;
    Some(Path::new(&option("--journal")?).with_file_name(&message.message_id))
}

fn after(delay: Duration, release: Option<PathBuf>, events: Vec<Value>) -> Events {
    let events = events.into_iter().map(|event| Ok(typed(event)));
    stream::once(async move {
        tokio::time::sleep(delay).await;
        while release.as_ref().is_some_and(|file| !file.exists()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        stream::iter(events)
    })
    .flatten()
    .boxed()
}

fn said(call: &ExecutorContext, text: &str) -> Value {
    json!({"messageId": a2a::new_message_id(), "contextId": call.context_id, "role": "ROLE_AGENT", "parts": [{"text": text}]})
}

fn status(call: &ExecutorContext, state: &str, text: Option<&str>) -> Value {
    let status = json!({"state": format!("TASK_STATE_{state}"), "message": text.map(|text| said(call, text))});
    json!({"statusUpdate": {"taskId": call.task_id, "contextId": call.context_id, "status": status}})
}

fn chunk(call: &ExecutorContext, name: &str, parts: Value, append: bool) -> Value {
    let artifact = json!({"artifactId": name, "name": name, "parts": parts});
    json!({"artifactUpdate": {"taskId": call.task_id, "contextId": call.context_id, "artifact": artifact, "append": append}})
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("the script writes valid A2A")
}

fn option(name: &str) -> Option<String> {
    env::args().skip_while(|argument| argument != name).nth(1)
}

fn number<T: std::str::FromStr + Default>(name: &str) -> T {
    option(name).map_or_else(T::default, |text| text.parse().unwrap_or_else(|_| panic!("{name} takes a number")))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let usage =
        "usage: --role flights|hotels|echo --journal FILE [--port N] [--delay-ms N] [--silent-ms N] [--hold STAGE]";
    let role = Role {
        name: option("--role").ok_or(usage)?,
        journal: OpenOptions::new().create(true).append(true).open(option("--journal").ok_or(usage)?)?,
        silent: Duration::from_millis(number("--silent-ms")),
        delay: Duration::from_millis(number("--delay-ms")),
        origins: Mutex::default(),
    };
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", number::<u16>("--port"))).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let name = &role.name;
    let modes = ["text/plain", "application/json"];
    let card: AgentCard = typed(json!({
        "name": name, "description": format!("Scripted {name} agent"), "version": "1.0.0",
        "supportedInterfaces": [
            {"url": format!("{url}/rpc"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"},
            {"url": format!("{url}/rest"), "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"},
        ],
        "capabilities": {"streaming": true}, "defaultInputModes": modes, "defaultOutputModes": modes,
        "skills": [{"id": name, "name": name, "description": format!("Plays the {name} role"), "tags": ["test"]}],
    }));
    let handler =
        DefaultRequestHandler::new(role, InMemoryTaskStore::new()).with_capabilities(card.capabilities.clone());
    let handler = Arc::new(handler);
    let routes = agent_card_router(Arc::new(StaticAgentCard::new(card)))
        .nest("/rpc", jsonrpc_router(handler.clone()))
        .nest("/rest", rest_router(handler));
    println!("{url}");
    Ok(axum::serve(listener, routes).await?)
}
