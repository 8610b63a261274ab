//! What one direction writes, the other reads, in each version and binding.

use projections::{
    Artifact, Binding, Message, Protocol, TaskStatus, Timestamp,
    hosted::Role::{Agent as FromAgent, User},
};
use proptest::{collection::vec, option, prelude::*, sample::select};

use super::*;
use crate::codec::{json::Object, part, read_error, read_reply::ReplyReader};

const CHECKS: ServerChecks = ServerChecks { id_problem: |_| None, is_page_token: |_| true };
/// Ids and tokens with the characters that mean something in a URL.
const ID: &str = "[a-z/?&%+:= é]{1,6}";

/// Every version and binding. With REST, 0.3 has a dialect for each of the last two endpoints.
fn routes() -> [Route; 5] {
    let route = |path, protocol, binding| Route::new(format!("{URL}{path}"), protocol, binding, String::new());
    [
        route("", Protocol::V1, Binding::JsonRpc),
        route("", Protocol::V1, Binding::Rest),
        route("", Protocol::V03, Binding::JsonRpc),
        route("", Protocol::V03, Binding::Rest),
        route("/v1", Protocol::V03, Binding::Rest),
    ]
}

/// Writes a call and reads it, as a server at the route's endpoint does.
fn deliver(route: &Route, call: &AgentCall) -> (ReplyEnvelope, Result<AgentCall<'static>, WireError>) {
    let EncodedCall { dialect, method, url, body, .. } = EncodedCall::new(route, call);
    let body = serde_json::from_slice(&body).unwrap_or_default();
    if route.binding == Binding::JsonRpc {
        let (envelope, call) = UncheckedCall::from_json_rpc(dialect, body);
        return (envelope, call.unwrap().check(CHECKS));
    }
    let request = http::Request::builder().method(method).uri(&url[route.endpoint.len()..]).body(()).unwrap();
    (ReplyEnvelope::Rest, UncheckedCall::from_rest(dialect, &request.into_parts().0, body).check(CHECKS))
}

fn envelope(route: &Route) -> ReplyEnvelope {
    deliver(route, &AgentCall::Cancel("t1".into())).0
}

fn id<Id: From<String> + std::fmt::Debug>() -> impl Strategy<Value = Id> {
    ID.prop_map(Id::from)
}

fn fields() -> impl Strategy<Value = Object> {
    vec((select(vec!["a", "data", "text"]), any::<i64>()), 0..3)
        .prop_map(|fields| fields.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect())
}

/// Only those that 0.3 can carry: its data is an object, and only its files have names.
fn parts() -> impl Strategy<Value = Vec<Part>> {
    let file = prop_oneof![vec(any::<u8>(), 0..9).prop_map(Part::bytes), ID.prop_map(Part::url)];
    let file = (file, ID).prop_map(|(file, name)| file.with_filename(name).with_media_type("image/png"));
    vec(prop_oneof![".{0,8}".prop_map(Part::text), fields().prop_map(Part::data), file], 1..4)
}

fn state() -> impl Strategy<Value = TaskState> {
    use TaskState::*;
    select(vec![Working, InputRequired, AuthRequired, Completed, Failed, Canceled, Rejected])
}

fn time() -> impl Strategy<Value = Option<Timestamp>> {
    option::of((0..1_u64 << 42).prop_map(Timestamp::from_millis))
}

prop_compose! {
    fn send_params()(
        (id, context, task, references) in (id(), option::of(id()), option::of(id()), vec(id(), 0..3)),
        (parts, metadata, extensions, output_modes) in (parts(), fields(), vec(ID, 0..3), vec(ID, 0..3)),
        mode in select(vec![ReplyMode::Blocking, ReplyMode::Immediate, ReplyMode::Streaming]),
        (history, request_metadata) in (option::of(0..99_usize), fields()),
    ) -> SendParams<'static> {
        let message = WireMessage { id, role: User, context, task, parts, references, metadata, extensions };
        SendParams { message, mode, history, output_modes: output_modes.into(), metadata: request_metadata, push: None }
    }
}

prop_compose! {
    fn task_query()(
        (context, state, since, artifacts) in (option::of(id()), option::of(state()), time(), any::<bool>()),
        (page_size, page_token, history) in (1..=100_usize, option::of(ID), option::of(0..99_usize)),
    ) -> TaskQuery {
        TaskQuery { context, state, since, page_size, page_token, history, artifacts }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_server_reads_the_call_that_a_client_wrote(
        send in send_params(), query in task_query(), task in id::<TaskId>(),
    ) {
        let get = AgentCall::Get { task: task.clone(), context: None, history: query.history };
        let on_task = [get, AgentCall::Cancel(task.clone()), AgentCall::Subscribe(task)];
        for call in [AgentCall::Send(send), AgentCall::List(query)].into_iter().chain(on_task) {
            for route in routes() {
                assert_eq!(deliver(&route, &call).1.unwrap(), call, "{route:?}");
            }
        }
    }

    #[test]
    fn a_server_sees_that_a_client_asks_for_push(send in send_params()) {
        let push = Push { url: URL.into(), token: "t".into() };
        let call = AgentCall::Send(SendParams { push: Some(&push), ..send });
        for route in routes() {
            assert_eq!(deliver(&route, &call).1.unwrap_err().code, ErrorCode::NO_PUSH);
        }
    }

    #[test]
    fn a_client_reads_the_event_that_a_server_wrote(
        (task, context, message_id) in (id::<TaskId>(), id::<ContextId>(), id::<MessageId>()),
        (state, time, said) in (state(), time(), parts()),
        (artifact_id, name, made, append) in (ID, option::of(ID), parts(), any::<bool>()),
    ) {
        let mut artifact = Artifact::new(artifact_id, made);
        artifact.name = name;
        artifact.extra.insert("description".into(), "A plan".into());
        let message = WireMessage { context: Some(context.clone()), ..WireMessage::new(&message_id, FromAgent, said) };
        let stored = Message::new(Some(message_id), message.parts.clone());
        let status = WireStatus { state, message: Some(message.clone()), time };
        let stored_status = TaskStatus { state, message: Some(stored.clone()), time, annotation: None };
        let report = |update| Reply::Task(TaskReport::new(task.clone(), Some(context.clone()), vec![update]));
        let whole = WireTask {
            id: task.clone(),
            context: Some(context.clone()),
            status: status.clone(),
            history: None,
            artifacts: Some(vec![artifact.clone()]),
            metadata: Object::new(),
        };
        let direct = Reply::Message { context: Some(context.clone()), message: stored, usage: None, cut: None, annotation: None };
        let snapshot = Update::Snapshot { status: stored_status.clone(), artifacts: vec![artifact.clone()] };
        let chunk = Update::Chunk { artifact: artifact.clone(), append, annotation: None };
        let written = WireChunk { artifact, append, last: true, metadata: Object::new() };
        let cases = [
            (WireEvent::Message(message), direct),
            (WireEvent::Task(whole), report(snapshot)),
            (
                WireEvent::Status { task: task.clone(), context: context.clone(), status, metadata: Object::new() },
                report(Update::Status(stored_status)),
            ),
            (WireEvent::Artifact { task: task.clone(), context: context.clone(), chunk: written }, report(chunk)),
        ];
        for (route, (event, expected)) in routes().iter().flat_map(|route| cases.iter().map(move |it| (route, it))) {
            let dialect = Dialect::of(route);
            let body = envelope(route).result(dialect.write_event(event));
            let mut result = read_error::result_of(http::StatusCode::OK, &Default::default(), body).unwrap();
            part::unwrap_proto(&mut result, dialect);
            let read = ReplyReader::new(Limits::new(), &About::default()).reply(result);
            assert_eq!(read.as_ref(), Some(expected), "{route:?}");
        }
    }

    #[test]
    fn a_client_reads_the_page_that_a_server_wrote(next_token in option::of(ID), total in any::<Option<u64>>()) {
        let page = TaskPage { tasks: vec![task("WORKING")], next_token, total };
        assert_eq!(TaskPage::read(page.clone().write(50)), Some(page));
    }
}

#[test]
fn a_client_reads_each_refusal_that_a_server_writes() {
    for route in routes() {
        for code in ErrorCode::REFUSALS {
            let (status, body) = envelope(&route).error(&code.saying("No."));
            let failure = read_error::result_of(status, &Default::default(), body).unwrap_err();
            // A client goes by the HTTP status alone when it is turned away for its credentials.
            let expected = if matches!(code.http_status, 401 | 403) { code.http_status.into() } else { code.number };
            assert_eq!((failure.kind, failure.code), (FailureKind::Refused, Some(expected)), "{route:?}");
            assert!(failure.detail.contains(": No."), "{}", failure.detail);
        }
    }
}

#[test]
fn a_client_reads_the_card_that_a_server_writes() {
    let routes = routes();
    for first in 0..routes.len() {
        let interfaces = routes[first..].iter().map(|it| Interface::new(&it.endpoint, it.binding, it.protocol));
        let card = AgentCard {
            name: "flights",
            description: "Books flights",
            version: "2.1.0",
            interfaces: interfaces.collect(),
            streaming: first % 2 == 0,
            push: first % 2 == 1,
            skills: vec![Skill { id: "book", name: "Book", description: "One way", tags: vec!["travel"] }],
        };
        assert_eq!(AgentCard::read(&card.write()), card);
    }
}
