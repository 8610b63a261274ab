//! A fuzz target for each parser that we wrote. Each takes any bytes, and panics if the engine does wrong by them.
//!
//! `fuzz.sh` runs them under libFuzzer. The tests run them on seeded mutations of their samples.

mod console;
mod contents;
mod frameworks;
mod gateway;
mod hosted;
mod observe;
mod proofs;
mod script;
mod signatures;
mod spellings;

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use a2a_ledger::{
    Agent, ConversationState, LogError, OAuth2, Reader, Timestamp, TurnNumber,
    audit::{Bundle, Checkpoint, Detail, Selection},
    record::{Direction, Record, Seed},
    replay::Replay,
    view::{Budget, ConversationView, Told},
};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::{Request, Response, header};
use log::{
    Entry,
    simulation::{Frame, Version, body},
};
use projections::{Input, IssuedCommand, NewMessage, SendTarget, StoredCommand};
use wire::{Body, Transport, TransportError};

use crate::{
    agent::{Sdk, card, rest},
    process::Setup,
    scenario, trip,
};

/// A parser to fuzz.
pub struct Fuzzed {
    /// What it parses.
    pub name: &'static str,
    /// Tries one input.
    pub run: fn(&[u8]),
    /// Inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// How many mutations the tests try.
    pub rounds: usize,
}

/// Every target.
pub const TARGETS: [Fuzzed; 17] = [
    Fuzzed { name: "replies", run: |input| responses(input, false), samples: || heard(false), rounds: 600 },
    Fuzzed { name: "streams", run: |input| responses(input, true), samples: || heard(true), rounds: 600 },
    Fuzzed { name: "frameworks", run: |input| responses(input, true), samples: frameworks::samples, rounds: 300 },
    Fuzzed { name: "cards", run: cards, samples: introductions, rounds: 300 },
    Fuzzed { name: "signatures", run: signatures::run, samples: signatures::samples, rounds: 30 },
    Fuzzed { name: "gateway", run: gateway::run, samples: gateway::samples, rounds: 40 },
    Fuzzed { name: "hosted", run: hosted::run, samples: hosted::samples, rounds: 60 },
    Fuzzed { name: "console", run: console::run, samples: console::samples, rounds: 60 },
    Fuzzed { name: "pushes", run: console::pushes, samples: console::notifications, rounds: 30 },
    Fuzzed { name: "spellings", run: spellings::run, samples: spellings::samples, rounds: 300 },
    Fuzzed { name: "records", run: records, samples: histories, rounds: 600 },
    Fuzzed { name: "packing", run: contents::packing, samples: contents::packed_bodies, rounds: 300 },
    Fuzzed { name: "deltas", run: contents::deltas, samples: contents::histories, rounds: 60 },
    Fuzzed { name: "recipes", run: contents::recipes, samples: contents::stored_recipes, rounds: 60 },
    Fuzzed { name: "proofs", run: proofs::run, samples: proofs::samples, rounds: 60 },
    Fuzzed { name: "bundles", run: bundles, samples: || SAMPLE.documents.to_vec(), rounds: 600 },
    Fuzzed {
        name: "files",
        run: files,
        samples: || (0..=255).map(|page| vec![page, page, 0, page, page, 1]).collect(),
        rounds: 60,
    },
];

/// It has capitals, so that no other text turns into it when a host name is put in lower case.
const CLIENT_SECRET: &str = "The-Secret-Of-Our-Client";

/// An agent whose responses are the input, split at each zero byte. The first byte picks its card and its status.
struct ScriptedAgent {
    choice: u8,
    streams: bool,
    bodies: Mutex<VecDeque<Bytes>>,
}

impl Transport for ScriptedAgent {
    fn exchange(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Body>, TransportError>> {
        const STATUSES: [u16; 8] = [200, 200, 200, 400, 404, 429, 500, 503];
        let origin = (request.uri().scheme_str(), request.uri().authority().map(|it| it.as_str()));
        assert!(matches!(origin, (Some("http"), Some("agent" | "issuer"))), "a call went to {}", request.uri());
        let mut status = STATUSES[usize::from(self.choice >> 5)];
        let mut body = None;
        if request.uri().path().contains(".well-known") && self.choice & 2 == 0 {
            status = 200;
            body = Some(card("agent", self.choice & 1 == 0, self.streams).to_string().into());
        }
        let body: Bytes = body.or_else(|| self.bodies.lock().expect("no panic").pop_front()).unwrap_or_default();
        let size = [usize::MAX, 1, 7, 64][usize::from(self.choice >> 2 & 3)];
        let chunks: Vec<_> = body.chunks(size).map(|chunk| Ok(body.slice_ref(chunk))).collect();
        let response =
            Response::builder().status(status).header(header::CONTENT_TYPE, &request.headers()[header::ACCEPT]);
        let response = response.body(stream::iter(chunks).boxed()).expect("the head is valid");
        async { Ok(response) }.boxed()
    }
}

/// Runs a future in virtual time.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(future)
}

fn responses(input: &[u8], streams: bool) {
    let Some((&choice, bodies)) = input.split_first() else { return };
    converse(Agent::new("http://agent/"), choice, streams, bodies);
}

/// The first response is for an OAuth token, and the second for the card. Whatever they say, no call goes to another
/// origin, and the client's secret is not recorded.
fn cards(input: &[u8]) {
    let Some((&choice, bodies)) = input.split_first() else { return };
    let agent = Agent::new("http://agent/").credentials(OAuth2::new("http://issuer/token", "us", CLIENT_SECRET));
    let inputs = serde_json::to_string(&converse(agent, choice | 2, false, bodies)).expect("inputs are JSON");
    assert!(!inputs.contains(CLIENT_SECRET), "the secret is on record: {inputs}");
}

/// Whatever an agent says, the rules can decide on it, and the record of that can be stored and read back.
fn converse(agent: Agent, choice: u8, streams: bool, bodies: &[u8]) -> Vec<Input> {
    let bodies = Mutex::new(bodies.split(|byte| *byte == 0).map(Bytes::copy_from_slice).collect());
    let observed = block_on(observe::observe(&agent, Arc::new(ScriptedAgent { choice, streams, bodies })));

    let issued = |command| Input::Command(IssuedCommand::new("fuzzer", command));
    let budget = Budget::new(9, 9);
    let lifetime = Duration::from_secs(60);
    let open = StoredCommand::Open {
        id: "chat".into(),
        subjects: [].into(),
        budget,
        lifetime,
        seed: Seed(1),
        trace: Seed(1),
        bounds: Default::default(),
    };
    let target = SendTarget::Thread("agent".into());
    let confirm =
        StoredCommand::Send(NewMessage { confirm: Some(true), ..NewMessage::new(target.clone(), Vec::new()) });
    let send = StoredCommand::Send(NewMessage::new(target, vec!["Hello".into()]));
    let mut state = ConversationState::default();
    for input in [issued(open), issued(send), Input::Ready { turn: TurnNumber(1), route: None }]
        .into_iter()
        .chain(observed.clone())
        .chain([issued(confirm)])
    {
        let events = rules::decide(&mut state, &input, Timestamp::default()).expect("the rules fit their state").events;
        let entry = Entry { inputs: vec![input], events, ..Entry::default() };
        let loaded = body::encode(&entry).and_then(|stored| body::decode::<Entry>(Version::Two, 1, &stored.bytes));
        assert_eq!(loaded.map(|loaded| loaded.events), Ok(entry.events));
    }
    show(&state);
    observed
}

/// The input is tried as a stored record, and its lines as the records of a conversation.
fn records(input: &[u8]) {
    drop(Frame::parse(1, input.to_vec()));
    let records: Vec<Record> = input.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect();
    drop(Replay::of(&records));
    if let Ok(state) = ConversationState::fold(&records) {
        show(&state);
    }
}

fn show(state: &ConversationState) {
    serde_json::to_writer(std::io::sink(), &(ConversationView::from(state), Told::of(state))).expect("views are JSON");
}

/// Nothing passes as a bundle or a checkpoint unless it says what its signer said.
fn bundles(input: &[u8]) {
    if let Ok(bundle) = Bundle::read(input) {
        let [conversation] = bundle.conversations() else { panic!("the bundle has other conversations") };
        assert!(bundle.detail() == Detail::Redacted || conversation.records == SAMPLE.records);
        assert_eq!(conversation.records.len(), SAMPLE.records.len());
    }
    if let Some(checkpoint) = str::from_utf8(input).ok().and_then(|text| text.parse::<Checkpoint>().ok()) {
        assert_eq!(checkpoint.position(), SAMPLE.head);
    }
}

/// The input is a list of injuries to a ledger's files, a crashed one's if their number is odd.
/// Reading them gives an error, or the whole history.
fn files(input: &[u8]) {
    let mut files = SAMPLE.files[input.len() / 6 % 2].clone();
    for &[how, page, _, high, low, value] in input.as_chunks().0.iter().take(8) {
        let name = ["log.redb", "log.redb", "journal", "keys"][usize::from(how >> 6)];
        // Zeros in place of the journal's last commit are just what a power loss before its sync would leave.
        if name == "journal" && (how % 8 == 3 || (how % 8, value) == (1, 0)) {
            continue;
        }
        let bytes = files.get_mut(name).expect("a ledger has all three");
        let used: Vec<_> =
            bytes.chunks(4096).enumerate().filter(|(_, page)| *page != [0; 4096]).map(|it| it.0).collect();
        let Some(page) = used.get(usize::from(page) % used.len().max(1)) else { continue };
        let at = (page * 4096 + usize::from(u16::from_be_bytes([high, low])) % 4096) % bytes.len();
        let end = bytes.len().min(at + 512);
        match how % 8 {
            0 => bytes.truncate(at),
            1 => bytes[at..end].fill(value),
            2 => bytes.copy_within(..end - at, at),
            3 => bytes.resize(bytes.len() + usize::from(value) * 512, 0),
            _ => bytes[at] ^= value,
        }
    }
    let dir = tempfile::tempdir().expect("a temporary directory");
    files.iter().for_each(|(name, bytes)| fs::write(dir.path().join(name), bytes).expect("it is writable"));
    let Ok(reader) = Reader::open(dir.path()) else { return };
    let verified = reader.verify().is_ok();
    let reads: [Result<_, LogError>; 2] = [reader.records(trip::ID), reader.after(0, 999).map(|batch| batch.records)];
    for read in reads {
        assert!(read.map_or(!verified, |records| records == SAMPLE.records), "damage went unnoticed");
    }
}

/// The ledger of one trip.
struct Sample {
    /// After a shutdown, and after a crash.
    files: [BTreeMap<String, Vec<u8>>; 2],
    records: Vec<Record>,
    head: u64,
    /// A full bundle, a redacted one and a checkpoint.
    documents: [Vec<u8>; 3],
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let sim = trip::stage(0, Sdk::PythonV1, true);
    let sample = sim.live(Setup::default(), async |ledger| {
        trip::play(&sim, ledger).await.expect("nothing is in the trip's way");
        let reader = ledger.reader();
        let export = |detail| {
            let mut bundle = Vec::new();
            reader.export(&Selection::Conversation(trip::ID.into()), detail, &mut bundle).expect("it can be exported");
            bundle
        };
        let checkpoint = reader.checkpoint().expect("it verifies");
        let documents = [export(Detail::Full), export(Detail::Redacted), checkpoint.to_string().into_bytes()];
        let records = reader.records(trip::ID).expect("it can be read");
        let head = checkpoint.position();
        let running = sim.files();
        assert!(!running["journal"].is_empty());
        ledger.shutdown().await;
        Sample { files: [sim.files(), running], records, head, documents }
    });
    sample.expect("the process lives")
});

/// The records of each conversation in a few runs.
static STORIES: LazyLock<Vec<Vec<Record>>> = LazyLock::new(|| {
    let mut stories = BTreeMap::<_, Vec<_>>::new();
    for seed in 0..12 {
        for record in std::mem::take(&mut scenario::play(seed, false).world().published) {
            stories.entry((seed, record.stream)).or_default().push(record);
        }
    }
    stories.into_values().collect()
});

fn histories() -> Vec<Vec<u8>> {
    let line = |mut record: Record| {
        record.wire.clear();
        serde_json::to_string(&record).expect("a record is JSON") + "\n"
    };
    STORIES.iter().cloned().map(|records| records.into_iter().take(12).map(line).collect::<String>().into()).collect()
}

/// A token or a refusal of one, each kind of card, and a reply that echoes the client's secret.
fn introductions() -> Vec<Vec<u8>> {
    let token = r#"{"access_token":"a-token-for-us","token_type":"Bearer","expires_in":3600}"#;
    let refusal = format!(r#"{{"error":"invalid_client","error_description":"not {CLIENT_SECRET}"}}"#);
    let reply = format!(r#"{{"error":{{"code":-32602,"message":"not {CLIENT_SECRET}"}}}}"#);
    let mixed = serde_json::json!({
        "url": "http://elsewhere/",
        "capabilities": { "extensions": [{ "uri": "urn:x", "required": false }] },
        "additionalInterfaces": [{ "url": "/v1?a=b", "transport": "HTTP+JSON", "tenant": "t" }],
    });
    let cards = [card("agent", true, true), card("agent", false, false), rest::card("agent", false), mixed];
    let cards = cards.into_iter().chain([card("elsewhere", true, false)]);
    let samples = cards.map(|card| format!("\0{token}\0{card}\0{reply}"));
    samples.chain([format!("`{refusal}\0{refusal}")]).map(String::into_bytes).collect()
}

/// What the simulated agents said, a few responses to a sample.
fn heard(streams: bool) -> Vec<Vec<u8>> {
    let wire = STORIES.iter().flatten().cloned().flat_map(|record| record.wire);
    let bodies: Vec<_> = wire.filter(|it| it.direction == Direction::Received).map(|it| it.body).collect();
    let sample = |some: &[String]| {
        let events = some.iter().flat_map(|body| body.lines()).map(|event| format!("data: {event}\n\n"));
        let first = if streams { events.collect() } else { some[0].clone() };
        format!("{}{first}\0{}", char::from(u8::from(first.contains("\"kind\""))), some.join("\0")).into_bytes()
    };
    let with_card = format!("\x02{}\0{}", card("agent", true, streams), bodies[0]).into_bytes();
    bodies.chunks(3).map(sample).chain([with_card]).collect()
}
