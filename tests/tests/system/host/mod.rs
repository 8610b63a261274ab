//! Hosted agents: the protocol, the worker's API, orchestrators, crashes and the audit.

mod audit;
mod chain;
#[cfg(unix)]
mod kills;
mod listing;
#[cfg(unix)]
pub mod process;
mod protocol;
mod workers;

use a2a_ledger::{
    Ledger,
    host::{self, Done, Host, HostBuilder, Turn, Worker},
};
use a2a_ledger_tests::{Expect, Sandbox, soon};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

/// Asks one question, and completes with both messages.
async fn asker(turn: Turn) -> host::Result<Done> {
    let Some(request) = turn.history().first() else { return Ok(turn.request_input("From where?")) };
    turn.chunk("result", format!("{} from {}", request.text(), turn.text())).await?;
    Ok(turn.complete())
}

/// A host on a loopback port. It takes `token-of-NAME` as NAME's.
pub struct Served {
    pub ledger: Ledger,
    host: Host,
    address: String,
}

impl Served {
    pub async fn start(sandbox: &Sandbox, worker: impl Worker) -> Self {
        Self::with(sandbox, worker, |host| host).await
    }

    async fn with(sandbox: &Sandbox, worker: impl Worker, set: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        Self::on(sandbox.builder().open().must().await, "agent", worker, set).await
    }

    async fn on(ledger: Ledger, name: &str, worker: impl Worker, set: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let host = ledger.host(name, worker).bearer(async |token| token.strip_prefix("token-of-").map(str::to_owned));
        let host = set(host).start().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(host.clone().serve(listener));
        Self { ledger, host, address }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn caller(&self, name: &str) -> Caller {
        Caller::new(&self.address, name)
    }

    /// The id under which the ledger has the context of a task.
    fn conversation_of(&self, task: &Value) -> String {
        self.ledger.reader().find(task["id"].as_str().unwrap()).unwrap().conversations.remove(0).id
    }
}

/// A client that shares no code with the host.
#[derive(Clone)]
pub struct Caller {
    address: String,
    /// The path that the agent is served under.
    base: String,
    headers: String,
}

/// A response whose body has yet to be read.
pub struct Reply {
    pub status: u16,
    head: String,
    body: BufReader<TcpStream>,
}

/// The parameters that send a text, with these further fields in the message.
pub fn message(id: &str, text: &str, mut fields: Value) -> Value {
    (fields["messageId"], fields["role"], fields["parts"]) = (id.into(), "ROLE_USER".into(), json!([{"text": text}]));
    json!({"message": fields})
}

pub fn in_task(task: &Value) -> Value {
    json!({"taskId": task["id"]})
}

pub fn state(task: &Value) -> &str {
    task["status"]["state"].as_str().and_then(|it| it.strip_prefix("TASK_STATE_")).unwrap_or_else(|| panic!("{task}"))
}

pub fn said(task: &Value) -> &str {
    task["status"]["message"]["parts"][0]["text"].as_str().unwrap_or_else(|| panic!("{task}"))
}

pub fn result(task: &Value) -> String {
    let parts = task["artifacts"][0]["parts"].as_array().unwrap_or_else(|| panic!("{task}"));
    parts.iter().filter_map(|part| part["text"].as_str()).collect()
}

impl Caller {
    pub fn new(address: &str, name: &str) -> Self {
        let headers = format!("A2A-Version: 1.0\r\nAuthorization: Bearer token-of-{name}\r\n");
        Self {
            address: address.to_owned(),
            base: String::new(),
            headers: headers + "Content-Type: application/json\r\n",
        }
    }

    pub fn under(&self, base: &str) -> Self {
        Self { base: base.to_owned(), ..self.clone() }
    }

    pub fn with(&self, header: &str) -> Self {
        Self { headers: format!("{}{header}\r\n", self.headers), ..self.clone() }
    }

    pub fn without(&self, header: &str) -> Self {
        let headers = self.headers.split_inclusive('\n').filter(|line| !line.starts_with(header)).collect();
        Self { headers, ..self.clone() }
    }

    /// HTTP/1.0, in which a body is simply all that follows the head.
    pub async fn http(&self, line: &str, body: &str) -> Reply {
        let Self { address, base, headers } = self;
        let line = line.replacen(" /", &format!(" {base}/"), 1);
        let request =
            format!("{line} HTTP/1.0\r\nHost: {address}\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        let mut body = BufReader::new(TcpStream::connect(address).await.unwrap());
        body.write_all(request.as_bytes()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(soon(body.read_line(&mut head)).await.unwrap(), 0, "{head}");
        }
        Reply { status: head[9..12].parse().unwrap(), head, body }
    }

    pub async fn open(&self, method: &str, params: Value) -> Reply {
        self.http("POST /", &json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}).to_string()).await
    }

    pub async fn call(&self, method: &str, params: Value) -> Value {
        let mut response = self.open(method, params).await.json().await;
        assert!(response["id"] == 7 && response.get("error").is_none(), "{response}");
        response["result"].take()
    }

    /// The code of the error that the call must draw.
    pub async fn error(&self, method: &str, params: Value) -> i64 {
        let response = self.open(method, params).await.json().await;
        response["error"]["code"].as_i64().unwrap_or_else(|| panic!("{response}"))
    }

    /// Sends a message, and gives its task once the turn is over.
    pub async fn send(&self, id: &str, text: &str, fields: Value) -> Value {
        self.call("SendMessage", message(id, text, fields)).await["task"].take()
    }

    /// Sends a message, and gives its task at once.
    pub async fn begin(&self, id: &str, text: &str, fields: Value) -> Value {
        let mut params = message(id, text, fields);
        params["configuration"] = json!({"returnImmediately": true});
        self.call("SendMessage", params).await["task"].take()
    }

    pub async fn get(&self, task: &Value) -> Value {
        self.call("GetTask", json!({"id": task["id"]})).await
    }

    pub async fn until(&self, task: &Value, wanted: &str) -> Value {
        a2a_ledger_tests::eventually(async || Some(self.get(task).await).filter(|task| state(task) == wanted)).await
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
    }

    pub async fn json(mut self) -> Value {
        let mut body = String::new();
        soon(self.body.read_to_string(&mut body)).await.unwrap();
        serde_json::from_str(&body).unwrap_or_else(|_| panic!("{}{body}", self.head))
    }

    /// The next event of a stream, out of its JSON-RPC envelope if it has one.
    pub async fn event(&mut self) -> Option<Value> {
        assert!(self.head.contains("text/event-stream"), "{}", self.head);
        loop {
            let mut line = String::new();
            if soon(self.body.read_line(&mut line)).await.unwrap() == 0 {
                return None;
            } else if let Some(data) = line.strip_prefix("data:") {
                let event: Value = serde_json::from_str(data).unwrap();
                return Some(event.get("result").cloned().unwrap_or(event));
            }
        }
    }

    /// The rest of a stream, a few words for each event.
    pub async fn outline(mut self) -> Vec<String> {
        let mut outline = Vec::new();
        while let Some(event) = self.event().await {
            let (kind, event) = event.as_object().unwrap().iter().next().unwrap();
            outline.push(match &**kind {
                "task" | "statusUpdate" => format!("{kind} {}", state(event)),
                "message" => format!("message {}", event["parts"][0]["text"]),
                _ => {
                    let how = if event["append"] == true { "append" } else { "set" };
                    let last = if event["lastChunk"] == true { " last" } else { "" };
                    format!("{how}{last} {}", event["artifact"]["parts"])
                }
            });
        }
        outline
    }
}
