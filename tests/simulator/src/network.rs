//! The way to the agents and back. Any request, response or stream can be lost, delayed or cut.

use std::{collections::VecDeque, future::pending};

use a2a_ledger::Timestamp;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::{Request, Response, header};
use serde_json::Value;
use tokio::sync::mpsc;
use wire::{Body, Transport, TransportError};

use crate::{
    agent::{AgentCall, Payload, SentMessage, access::credential_in, rest},
    process::TIMEOUT,
    replicas::LEASE,
    world::{Env, Sim, World, sleep},
};

/// A message, as it was seen leaving the process.
pub struct Sent {
    pub agent: usize,
    pub message: SentMessage,
    pub credential: Option<String>,
    pub at: u64,
    /// The longest that it may have waited between its commit and leaving. No later command can hold it back.
    pub wait: u64,
    pub wall: Timestamp,
    /// It left a replica that had committed nothing since its lease lapsed.
    pub unleased: bool,
    /// It left after a backup that has since been restored.
    pub forgotten: bool,
    /// Even its turn came after that backup, so the log cannot know of it.
    pub orphaned: bool,
}

impl Sent {
    /// The earliest time at which its attempt may have been committed.
    pub fn decided_at(&self) -> u64 {
        self.at.saturating_sub(self.wait)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NetworkFault {
    Refused,
    Throttled,
    RequestLost,
    ResetBefore,
    ProxyBefore,
    Delayed,
    ReplyLost,
    ResetAfter,
    ProxyAfter,
    Cut,
    Hung,
    EndedEarly,
}

impl NetworkFault {
    pub const ALL: [(Self, &str); 12] = [
        (Self::Refused, "network: connection refused"),
        (Self::Throttled, "network: 429"),
        (Self::RequestLost, "network: request lost"),
        (Self::ResetBefore, "network: reset before the agent"),
        (Self::ProxyBefore, "network: 5xx before the agent"),
        (Self::Delayed, "network: request delayed"),
        (Self::ReplyLost, "network: reply lost"),
        (Self::ResetAfter, "network: reset after the agent"),
        (Self::ProxyAfter, "network: 5xx after the agent"),
        (Self::Cut, "network: body cut"),
        (Self::Hung, "network: body hangs"),
        (Self::EndedEarly, "network: body ends early"),
    ];

    pub fn stops_the_request(self) -> bool {
        matches!(self, Self::Refused | Self::Throttled | Self::RequestLost | Self::ResetBefore | Self::ProxyBefore)
    }
}

impl Env {
    /// What goes wrong with the next request, if anything.
    pub fn network_fault(&mut self) -> Option<NetworkFault> {
        (self.has_faults() && self.dice.percent(self.network_fault_rate)).then_some(())?;
        let fault = self.dice.pick(self.network_faults.iter().copied())?;
        NetworkFault::ALL.iter().filter(|(kind, _)| *kind == fault).for_each(|(_, name)| self.count(name));
        Some(fault)
    }
}

/// What lies ahead of a request that has left.
struct Passage {
    fault: Option<NetworkFault>,
    /// How long the reply will travel.
    latency: u64,
    /// The request's secrets that the agent will repeat in its response.
    echoes: Vec<String>,
}

type Exchanged = Result<Response<Body>, TransportError>;

impl Transport for Sim {
    fn exchange(&self, request: Request<Bytes>) -> BoxFuture<'_, Exchanged> {
        self.carry(request).boxed()
    }
}

impl Sim {
    async fn carry(&self, request: Request<Bytes>) -> Exchanged {
        let (responder, mut payloads) = mpsc::unbounded_channel();
        let Some(Passage { fault, latency, echoes }) = self.world().depart(&request, responder) else {
            return pending().await;
        };
        let broken = || Err(TransportError::Broken("connection reset".to_owned()));
        let spell = if rest::is_used_by(&request) { rest::from_json_rpc } else { std::convert::identity };
        let first = payloads.recv().await.map(spell);
        sleep(latency).await;
        self.step().await;
        match (fault, first) {
            (Some(NetworkFault::Refused), _) => Err(TransportError::NotSent("connection refused".to_owned())),
            (Some(NetworkFault::RequestLost | NetworkFault::ReplyLost), _) => pending().await,
            (Some(NetworkFault::Throttled), _) => Ok(from_proxy(429)),
            (Some(NetworkFault::ProxyBefore | NetworkFault::ProxyAfter), _) => Ok(from_proxy(502 + latency as u16 % 3)),
            (Some(NetworkFault::ResetBefore | NetworkFault::ResetAfter), _) | (_, None) => broken(),
            (_, Some(first)) => {
                let (status, media_type) = first.head();
                // A 404 that ends cleanly with no reason would pass for that of a 0.3 agent, so this one is left whole.
                let spared = status == 404 && request.method() == "POST" && fault == Some(NetworkFault::EndedEarly);
                let ending = fault.filter(|fault| *fault != NetworkFault::Delayed && !spared);
                let cut = ending.map(|ending| (self.world().env.dice.spread(11) as usize, ending));
                let mut download =
                    Download { sim: self.clone(), payloads, spell, echoes, chunks: VecDeque::new(), cut };
                download.queue(first);
                let body = stream::unfold(download, async |mut download| Some((download.next().await?, download)));
                let response = Response::builder().status(status).header(header::CONTENT_TYPE, media_type);
                Ok(response.body(body.boxed()).expect("the head is valid"))
            }
        }
    }

    /// Never ends if the process dies here.
    pub async fn step(&self) {
        if !self.world().env.step() {
            pending().await
        }
    }
}

impl World {
    /// Puts a request on its way. None if the process dies.
    fn depart(&mut self, request: &Request<Bytes>, responder: mpsc::UnboundedSender<Payload>) -> Option<Passage> {
        let env = &mut self.env;
        env.step().then_some(())?;
        let agent = self.agents.iter().position(|agent| request.uri().host() == Some(agent.name));
        let agent = agent.expect("nothing goes to a host that was not configured");
        env.digest.update(request.body());
        env.trace(format_args!("-> {} {}", request.uri(), String::from_utf8_lossy(request.body())));

        let mut fault = env.network_fault();
        if self.agents[agent].is_down(env) {
            fault = Some(if self.agents[agent].proxied { NetworkFault::ProxyBefore } else { NetworkFault::Refused });
        }
        let call = AgentCall::read(request);
        let credential = credential_in(request);
        let mut echoes = Vec::from_iter(credential.clone());
        if let AgentCall::Send { message: SentMessage { push_token: Some(token), .. }, .. } = &call {
            env.secrets.insert(token.clone(), None);
            echoes.push(token.clone());
        }
        echoes.retain(|_| self.agents[agent].access.echoes);
        if let (AgentCall::Send { message, .. }, false) = (&call, fault == Some(NetworkFault::Refused)) {
            let lease = if self.database.is_some() { LEASE } else { 0 };
            let token_time = if self.agents[agent].access.needs_token() { TIMEOUT.as_millis() as u64 } else { 0 };
            self.sent.push(Sent {
                agent,
                message: message.clone(),
                credential: credential.clone(),
                at: env.now,
                wait: lease + token_time,
                wall: env.wall(),
                unleased: env.connection.has_lapsed,
                forgotten: false,
                orphaned: false,
            });
            if rest::is_used_by(request) {
                env.count("network: a message goes by HTTP+JSON");
            }
        }
        let delay = match fault {
            Some(fault) if fault.stops_the_request() => None,
            Some(NetworkFault::Delayed) => Some(env.dice.within(200..8000)),
            _ => Some(env.dice.spread(5)),
        };
        if let Some(delay) = delay {
            env.after(delay, agent, move |agent, env| agent.serve(call, credential.as_deref(), responder, env));
        }
        let latency = env.dice.spread(5);
        env.step().then_some(Passage { fault, latency, echoes })
    }
}

fn from_proxy(status: u16) -> Response<Body> {
    let page = stream::iter([Ok(Bytes::from_static(b"<html>Try again later</html>"))]);
    let mut response = Response::builder().status(status).header(header::CONTENT_TYPE, "text/html");
    if status == 429 {
        response = response.header(header::RETRY_AFTER, "1");
    }
    response.body(page.boxed()).expect("the head is valid")
}

/// A body on its way back.
struct Download {
    sim: Sim,
    payloads: mpsc::UnboundedReceiver<Payload>,
    /// Puts a payload in the form of the request's binding.
    spell: fn(Payload) -> Payload,
    echoes: Vec<String>,
    chunks: VecDeque<Bytes>,
    /// After how many more bytes it goes wrong, and how.
    cut: Option<(usize, NetworkFault)>,
}

impl Download {
    fn queue(&mut self, mut payload: Payload) {
        let env = &mut self.sim.world().env;
        payload.echo(&self.echoes, env);
        let text = match &payload {
            Payload::Whole(_, body) => body.to_string(),
            Payload::Event(event) => framed(event, env.dice.one_of(["\n", "\r\n", "\r"])),
        };
        env.trace(format_args!("<- {}", text.trim()));
        let mut bytes = Bytes::from(text);
        let head = bytes.split_to(env.dice.within(0..bytes.len() as u64) as usize);
        self.chunks.extend([head, bytes]);
    }

    async fn next(&mut self) -> Option<Result<Bytes, String>> {
        match self.cut {
            Some((0, NetworkFault::Cut)) => return Some(Err("connection reset".to_owned())),
            Some((0, NetworkFault::Hung)) => pending().await,
            Some((0, _)) => return None,
            _ => {}
        }
        if self.chunks.is_empty() {
            let payload = (self.spell)(self.payloads.recv().await?);
            self.sim.step().await;
            self.queue(payload);
        }
        let mut chunk = self.chunks.pop_front()?;
        if let Some((left, _)) = &mut self.cut {
            chunk.truncate(*left);
            *left -= chunk.len();
        }
        Some(Ok(chunk))
    }
}

fn framed(event: &Value, newline: &str) -> String {
    format!(": ping{newline}data: {event}{newline}{newline}")
}
