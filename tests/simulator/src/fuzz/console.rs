//! Requests to the console: its JSON API, its pages and forms, and push notifications.

use a2a_ledger::{
    ConversationState, Fact, Ledger, Outcome,
    console::{Caller, Console},
    record::Event,
    view::Waiting,
};
use axum::Router;
use http::{Method, StatusCode, Uri, header};
use projections::{Input, Lookup, Phase, WithInputs};
use serde_json::json;

use super::script::{self, call, has_in_a_header, head};
use crate::{
    agent::Sdk,
    network::NetworkFault,
    process::Setup,
    trip,
    world::{Sim, sleep},
};

const OPERATOR: &str = "the-token-of-the-operator";
const READER: &str = "the-token-of-the-reader";
/// It has no spelling in common with anything else that the console shows.
const SENSITIVE: &str = "zqxjkvwpyg";
const MARKUP: &str = "<blink";

type Placeholders = [(&'static str, String)];

/// Runs `test` on a ledger in which `asked` has a sensitive fact and a question, and `lost` a turn in doubt. The
/// agent ran that turn, and cannot list its tasks.
fn with_console(test: impl AsyncFnOnce(&Sim, &Ledger, Router, &Placeholders)) {
    let sim = trip::stage(0, Sdk::PythonV03, false);
    sim.world().agents.iter_mut().for_each(|agent| agent.pushes = true);
    let lived = sim.live(Setup::default(), async |ledger| {
        let prepare = async {
            let asked = ledger.conversation("asked").subject("ada").open().await?;
            asked.record(Fact::new("passport", SENSITIVE).share("hotels").sensitive()).await?;
            asked.record(Fact::new("note", MARKUP)).await?;
            assert!(matches!(asked.send("hotels", "Three nights").await?, Outcome::Question(_)));
            {
                let env = &mut sim.world().env;
                env.healed_at = None;
                env.network_faults = vec![NetworkFault::ResetAfter];
                env.network_fault_rate = 100;
            }
            let lost = ledger.conversation("lost").open().await?;
            let pending = lost.send("hotels", MARKUP).start().await?;
            sleep(1).await;
            sim.world().heal();
            assert!(matches!(pending.outcome().await?, Outcome::Escalated(_)));
            Ok::<_, a2a_ledger::Error>([asked.state().await?, lost.state().await?])
        };
        let [asked, lost] = prepare.await.expect("nothing is in the way");
        let item = |state: &ConversationState| {
            let stream = ledger.reader().records(&state.id).expect("it is readable")[0].stream;
            format!("{stream}-{}", Waiting::all(state)[0].id)
        };
        let run = |index: usize| {
            let agent = &sim.world().agents[1];
            (agent.tasks[index].id.clone(), agent.runs[index].message.push_token.clone().expect("it came with one"))
        };
        let (waiting, _) = run(0);
        let (ran, token) = run(1);
        let names = [
            ("@token", token),
            ("@ran", ran),
            ("@waiting", waiting),
            ("@question", item(&asked)),
            ("@doubt", item(&lost)),
            ("@reader", format!("Bearer {READER}")),
        ];
        let console = Console::new(ledger).token(OPERATOR, Caller::operator("op"));
        let console = console.and_then(|it| it.token(READER, Caller::reader("guest"))).expect("the tokens are valid");
        test(&sim, ledger, console.router(), &names).await;
        script::audit(ledger);
    });
    lived.expect("the process lives");
}

/// No request is the server's fault, only an operator's gives a command, and one that is refused sends nothing. A
/// sensitive value is shown only with a reveal on record, and no page has markup that is not its own.
pub fn run(input: &[u8]) {
    with_console(async |sim, ledger, router, names| {
        let defaults = [("host", "localhost"), ("authorization", &*format!("Bearer {OPERATOR}"))];
        let mut revealed = false;
        for request in script::requests(input, names, &defaults) {
            let before = head(ledger);
            let sent = sim.world().sent.len();
            let response = call(&router, &request).await;
            let records = ledger.reader().after(before, usize::MAX).expect("the log is readable").records;
            let status = response.status();
            let body = response.body();
            // That one is an agent's refusal, passed on.
            assert!(!status.is_server_error() || status == StatusCode::BAD_GATEWAY, "{response:?}");

            let commanded = records.iter().flat_map(|it| it.inputs()).any(|it| matches!(it, Input::Command(_)));
            assert!(!commanded || has_in_a_header(&request, OPERATOR), "a command needed no operator");
            let refused = status.is_client_error();
            assert!(!refused || sim.world().sent.len() == sent, "a message left: {response:?}");

            // A page is shown under a reveal that an earlier request put on record.
            revealed |= records
                .iter()
                .flat_map(|it| &it.events)
                .any(|it| matches!(it, Event::Revealed { .. } | Event::FactRevealed { .. }));
            let quoted = || String::from_utf8_lossy(input).contains(&SENSITIVE[..4]);
            let may_see = revealed && has_in_a_header(&request, OPERATOR);
            assert!(!body.contains(SENSITIVE) || may_see || quoted(), "a sensitive value shows: {response:?}");
            let is_page =
                response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
            assert!(!is_page || !body.contains(MARKUP), "markup is not escaped: {response:?}");
        }
    });
}

/// Without its turn's token a notification does nothing. With it, it can at most lead to the task that has the turn's
/// message, and nothing else that it says is believed.
pub fn pushes(input: &[u8]) {
    with_console(async |sim, ledger, router, names| {
        let token = &names[0].1;
        let ran = &names[1].1;
        // The tasks that a notification has named are read again and again, whatever comes next.
        let mut prompted = false;
        for mut request in script::requests(input, names, &[]) {
            *request.method_mut() = Method::POST;
            *request.uri_mut() = Uri::from_static("/push");
            let traces = || (head(ledger), sim.world().agents[1].queries.len());
            let before = traces();
            match call(&router, &request).await.status() {
                StatusCode::NO_CONTENT => {
                    assert!(has_in_a_header(&request, token), "it needed no token");
                    prompted = true;
                }
                status => assert!(status == StatusCode::UNAUTHORIZED && (prompted || traces() == before), "{status}"),
            }
        }
        let lost = ledger.reader().conversation("lost").expect("it is readable").expect("it exists");
        let made = Vec::from_iter(lost.tasks().flat_map(|(_, task)| &task.artifacts).map(|it| it.text()));
        match &lost.turns()[0].task {
            Some(task) => assert!(**task == **ran && made == ["Booked for you"], "{lost:?}"),
            None => assert!(matches!(lost.turns()[0].phase, Phase::Doubt { .. }), "{lost:?}"),
        }
        assert_eq!(sim.world().sent.len(), 2, "a message left");
    });
}

pub fn samples() -> Vec<Vec<u8>> {
    let post = |verb: &str, id: &str, mut body: serde_json::Value| {
        body["conversation"] = id.into();
        format!("POST /api/v1/{verb}\nidempotency-key: \"{verb}\"\n\n{body}")
    };
    let act = |form: &str| format!("POST /act\norigin: http://localhost\n\nonce=1&back=1&reason={MARKUP}&{form}");
    let get = |path: &str| format!("GET {path}");
    let read = |path: &str| format!("GET {path}\nauthorization: @reader");
    let parts = json!([{ "data": { "n": 1.5 } }, { "raw": "aGk=", "mediaType": "text/plain" }]);
    let source = json!({ "agent": "hotels", "task": "@ran", "artifact": "result-1" });
    let samples = [
        [
            post("open", "new", json!({ "subjects": ["ada"], "turns": 1, "turns_per_task": 2, "deadline_ms": 9000 })),
            post("send", "new", json!({ "agent": "flights", "text": MARKUP, "parts": parts, "no_wait": true })),
            post("wait", "new", json!({ "turn": 1, "by": "desk", "reason": "why" })),
        ],
        [
            post("fact", "asked", json!({ "name": "a", "value": [1], "share": ["flights"], "sensitive": true })),
            post("send", "asked", json!({ "question": 1, "text": "150 euros" })),
            read("/api/v1/conversations/asked/log?wire=true&after=1&limit=9"),
        ],
        [
            post("resolve", "lost", json!({ "turn": 1, "task": "@ran" })),
            post("send", "lost", json!({ "agent": "flights", "artifacts": [source], "new": true })),
            post("remote", "lost", json!({})),
        ],
        [
            post("extend", "asked", json!({ "turns": 1, "deadline_ms": 1000 })),
            post("cancel", "asked", json!({ "agent": "hotels", "task": "@waiting" })),
            post("hold", "asked", json!({ "release": false })),
        ],
        [
            post("send", "asked", json!({ "agent": "flights", "text": MARKUP, "needs_approval": MARKUP })),
            get("/"),
            post("approve", "asked", json!({ "turn": 2, "by": "supervisor" })),
        ],
        [
            post(
                "send",
                "asked",
                json!({ "question": 1, "parts": parts, "metadata": { "a": 1 }, "headers": { "x-a": "b" } }),
            ),
            get("/api/v1/conversations/asked/file?turn=2&number=1"),
            read("/api/v1/conversations/asked/progress?turn=2"),
        ],
        [
            post("note", "asked", json!({ "kind": "decision", "text": MARKUP, "data": { "a": [1] } })),
            read("/api/v1/conversations/asked/report"),
            read("/api/v1/report?subject=ada"),
        ],
        [
            read("/api/v1/export?conversation=asked&redact=true"),
            get("/api/v1/export?subject=ada"),
            get("/api/v1/consistency?old=%7B%7D&new=%7B%7D"),
        ],
        [
            get("/api/v1/conversations?label=tenant%3Dacme&had=doubt&subject=ada"),
            get("/api/v1/inbox?agent=hotels&reason=in_doubt"),
            get("/api/v1/checkpoint?verify=true"),
        ],
        [
            post("end", "asked", json!({ "as": "abandoned" })),
            post("erase", "asked", json!({ "yes": true })),
            "POST /api/v1/recover\n\n{}".to_owned(),
        ],
        [
            "POST /api/v1/hold\nauthorization: @reader\n\n{\"conversation\":\"asked\"}".to_owned(),
            "POST /act\nauthorization: @reader\n\nonce=1&action=resend&item=@doubt".to_owned(),
            read("/api/v1/conversations/asked?reveal=true"),
        ],
        [act("action=answer&item=@question&text=150"), act("action=resend&item=@doubt"), get("/settled?item=@doubt")],
        [act("action=adopt&item=@doubt&task=@ran"), act("action=extend&item=1&hours=2&turns=3"), get("/stats")],
        [act("action=drop&item=@doubt&item=@question"), act("action=done&item=2"), get("/changes?after=1&of=1")],
        [act("review=1&all=1"), act("review=1&action=answer&item=@question+@doubt"), get("/?page=1&before=2.3")],
        [
            get("/conversations/1?at=3"),
            "POST /conversations/1/reveal\n\nreason=why".to_owned(),
            read("/conversations/2"),
        ],
        [get("/conversations?status=open,done&agent=hotels&page=2"), get("/search?q=%3Cblink"), read("/?limit=1")],
        [
            get("/api/v1/conversations/asked?reveal=true&reason=why"),
            read("/api/v1/conversations/asked/told?reveal=false"),
            read("/api/v1/events?conversation=asked\nlast-event-id: 1"),
        ],
        [
            get("/api/v1/inbox?page=1"),
            get("/api/v1/find?id=@waiting"),
            get("/api/v1/who-knows?subject=ada&fact=passport"),
        ],
        [
            format!("POST /sign-in\nsec-fetch-site: same-origin\n\ntoken={READER}&next=/stats"),
            "POST /sign-out\nhost: 127.0.0.1:80\ncookie: a2a-ledger-80=0; a=b\nauthorization: none".to_owned(),
            get("/api/v1/stats?since=2026-03-01T00:00:00Z"),
        ],
    ];
    samples.map(|requests| requests.join("\0").into_bytes()).into()
}

pub fn notifications() -> Vec<Vec<u8>> {
    let status = json!({ "state": "failed" });
    let forged = json!([{ "artifactId": "result-1", "parts": [{ "text": "Sold out" }] }]);
    let samples = [
        ("x-a2a-notification-token: @token", json!({ "id": "@ran", "status": status, "artifacts": forged })),
        ("authorization: Bearer @token", json!({ "statusUpdate": { "taskId": "@waiting", "status": status } })),
        ("authorization: Bearer @token", json!({ "task": { "id": "nobody's" } })),
        ("x-a2a-notification-token: 2.1.00000000000000000000000000000000", json!({ "taskId": "@ran" })),
    ];
    samples.map(|(header, body)| format!("POST /push\n{header}\n\n{body}").into_bytes()).into()
}
