//! A2A 1.0 over JSON-RPC and REST. Both bindings come down to a method and its parameters.

mod card;
mod problem;
mod read;
mod write;

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Path, Request, State},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
    routing::{MethodRouter, any, get, post},
};
use futures::stream;
use http::{HeaderMap, HeaderValue, header, request::Parts};
use rules::hosted::Denied;
use serde_json::{Map, Value, json};
use wire::parse_json;

use self::problem::Problem;
use super::{
    feed::Feed,
    service::{Fault, Gate, Mode, Service},
};
use crate::api::check;

/// How long a request's body may take to arrive.
const BODY_TIME: Duration = Duration::from_secs(60);
/// Well inside what the log can store, with the framing that goes around a message.
const DEEPEST: usize = 64;
const MOST_VALUES: usize = 200_000;
const A2A_JSON: &str = "application/a2a+json";

pub(super) fn router(service: Arc<Service>) -> Router {
    let named = |method: &'static str| {
        move |State(service): State<Arc<Service>>, request: Request| rest(service, request, Some(method), None)
    };
    let push: MethodRouter<_> = any(named("GetTaskPushNotificationConfig"));
    Router::new()
        .route("/.well-known/agent-card.json", get(card::serve))
        .route("/", post(json_rpc))
        .route("/message:send", post(named("SendMessage")))
        .route("/message:stream", post(named("SendStreamingMessage")))
        .route("/tasks", get(named("ListTasks")))
        .route("/tasks/{id}", get(task).post(task))
        .route("/tasks/{id}/pushNotificationConfigs", push.clone())
        .route("/tasks/{id}/pushNotificationConfigs/{config}", push)
        .route("/extendedAgentCard", get(named("GetExtendedAgentCard")))
        .with_state(service)
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

/// A request that has been let in and read.
struct Call {
    caller: Option<String>,
    head: Parts,
    body: Value,
    bytes: usize,
}

enum Answer {
    One(Value),
    /// With how much history its task shows.
    Stream(Feed, Option<usize>),
}

async fn json_rpc(State(service): State<Arc<Service>>, request: Request) -> Response {
    let mut id = Value::Null;
    let answer = async {
        let mut call = admit(&service, request).await?;
        let mut envelope = call.body.take();
        id = envelope.get("id").filter(|id| id.is_string() || id.is_number()).cloned().unwrap_or_default();
        let method =
            envelope.get("method").and_then(Value::as_str).filter(|_| envelope["jsonrpc"] == "2.0" && !id.is_null());
        let method = method.ok_or(Problem::NotRpc)?.to_owned();
        call.body = envelope.get_mut("params").map(Value::take).unwrap_or_default();
        perform(&service, &method, call).await
    };
    match answer.await {
        Ok(answer) => respond(answer, move |result| json!({"jsonrpc": "2.0", "id": id, "result": result})),
        Err(problem) => problem.into_json_rpc(id),
    }
}

async fn task(State(service): State<Arc<Service>>, Path(target): Path<String>, request: Request) -> Response {
    let (id, verb) = target.rsplit_once(':').unwrap_or((&target, ""));
    let method = match (request.method().as_str(), verb) {
        ("POST", "cancel") => Some((id, "CancelTask")),
        // The specification's text has POST, and its protobuf has GET.
        (_, "subscribe") => Some((id, "SubscribeToTask")),
        ("POST", _) => None,
        _ => Some((&*target, "GetTask")),
    };
    rest(service, request, method.map(|(_, method)| method), method.map(|(id, _)| id.to_owned())).await
}

async fn rest(service: Arc<Service>, request: Request, method: Option<&str>, task: Option<String>) -> Response {
    let names_a2a_json =
        |name| request.headers().get(name).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains(A2A_JSON));
    // The specification's own media type goes only to a client that has shown that it knows it.
    let knows_a2a_json = [header::ACCEPT, header::CONTENT_TYPE].into_iter().any(names_a2a_json);
    let answer = async {
        let mut call = admit(&service, request).await?;
        if call.body.is_null() {
            call.body = query(&call.head).map(|(name, value)| (name, Value::from(value))).collect::<Map<_, _>>().into();
        }
        if let Some((params, task)) = call.body.as_object_mut().zip(task) {
            params.insert("id".to_owned(), task.into());
        }
        perform(&service, method.unwrap_or_default(), call).await
    };
    let mut response = answer.await.map_or_else(Problem::into_rest, |answer| respond(answer, |result| result));
    if let Some(media_type) = response.headers_mut().get_mut(header::CONTENT_TYPE)
        && knows_a2a_json
        && *media_type == "application/json"
    {
        *media_type = HeaderValue::from_static(A2A_JSON);
    }
    response
}

fn query(head: &Parts) -> impl Iterator<Item = (String, String)> {
    url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned()
}

/// The caller is known before a byte of the body is read.
async fn admit(service: &Service, request: Request) -> Result<Call, Problem> {
    let (head, body) = request.into_parts();
    let caller = match &service.gate {
        Gate::Open => None,
        Gate::Hook(hook) => {
            let caller = hook(head.clone()).await.ok_or(Problem::Unauthenticated)?;
            check::name("the id that the authentication hook gave", &caller).map_err(Fault::Ledger)?;
            Some(caller)
        }
    };
    let (body, bytes) = read_body(service.settings.limits.request, &head.headers, body).await?;
    Ok(Call { caller, head, body, bytes })
}

async fn read_body(limit: usize, headers: &HeaderMap, body: Body) -> Result<(Value, usize), Problem> {
    let bytes = tokio::time::timeout(BODY_TIME, to_bytes(body, limit)).await.map_err(|_| Problem::TooSlow)?;
    let bytes = bytes.map_err(|_| Problem::TooLarge(limit))?;
    if bytes.is_empty() {
        return Ok((Value::Null, 0));
    }
    // A web page can post plain text to another origin unasked, and cannot post JSON.
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    let media_type = media_type.unwrap_or_default().trim().to_ascii_lowercase();
    if !matches!(&*media_type, "application/json" | A2A_JSON) {
        return Err(Problem::NotJsonType);
    }
    let limits = wire::Limits::new().depth(DEEPEST).values(MOST_VALUES);
    let unreadable = |_| Problem::NotJson(format!("at most {DEEPEST} levels deep, with at most {MOST_VALUES} values"));
    Ok((parse_json(&bytes, &limits).map_err(unreadable)?, bytes.len()))
}

fn speaks_our_version(head: &Parts) -> bool {
    let header = head.headers.get("a2a-version").and_then(|value| value.to_str().ok()).map(str::to_owned);
    let version = header.or_else(|| query(head).find(|(name, _)| name == "A2A-Version").map(|(_, value)| value));
    version.is_some_and(|version| version.trim().split('.').take(2).eq(["1", "0"]))
}

async fn perform(service: &Arc<Service>, method: &str, call: Call) -> Result<Answer, Problem> {
    let Call { caller, head, body, bytes } = call;
    if !speaks_our_version(&head) {
        return Err(Problem::Version);
    }
    let params = read::Fields::of("params", body)?;
    Ok(Answer::One(match method {
        "SendMessage" | "SendStreamingMessage" => {
            let (incoming, immediate, history) = params.send(bytes)?;
            let unary = if immediate { Mode::Immediate } else { Mode::Blocking };
            let mode = if method == "SendMessage" { unary } else { Mode::Streaming };
            match service.receive(caller, head.headers, incoming, mode).await? {
                (_, Some(feed)) => return Ok(Answer::Stream(feed, history)),
                (place, None) => write::response(&service.response(&place, mode).await?, history),
            }
        }
        "GetTask" => {
            let (task, history) = params.task()?;
            write::task(&service.get(&service.place(caller, task)?).await?, history, true)
        }
        "CancelTask" => match service.cancel(&service.place(caller, params.task()?.0)?).await {
            Err(Fault::Denied(Denied::TaskEnded)) => return Err(Problem::NotCancelable),
            canceled => write::task(&canceled?, None, true),
        },
        "SubscribeToTask" => {
            return Ok(Answer::Stream(service.subscribe(&service.place(caller, params.task()?.0)?).await?, None));
        }
        "ListTasks" => {
            let read::List { context, wanted, history, artifacts } = params.list()?;
            let size = wanted.limit;
            write::listing(&service.list(caller, context.as_deref(), wanted).await?, size, history, artifacts)
        }
        "CreateTaskPushNotificationConfig"
        | "GetTaskPushNotificationConfig"
        | "ListTaskPushNotificationConfigs"
        | "DeleteTaskPushNotificationConfig" => return Err(Problem::NoPush),
        "GetExtendedAgentCard" => return Err(Problem::NoExtendedCard),
        _ => return Err(Problem::NoMethod),
    }))
}

fn respond(answer: Answer, wrap: impl Fn(Value) -> Value + Send + 'static) -> Response {
    match answer {
        Answer::One(result) => Json(wrap(result)).into_response(),
        Answer::Stream(feed, history) => {
            let events = stream::unfold((feed, wrap), move |(mut feed, wrap)| async move {
                let news = write::news(&feed.next().await?, history);
                Some((Ok::<_, Infallible>(Event::default().data(wrap(news).to_string())), (feed, wrap)))
            });
            Sse::new(events).keep_alive(KeepAlive::default()).into_response()
        }
    }
}
