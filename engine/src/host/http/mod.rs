//! Serves A2A 1.0 over JSON-RPC and REST. The wire crate reads each call and writes each reply.

mod card;
mod errors;

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{RawPathParams, Request, State},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
    routing::{MethodFilter, any, get, on, post},
};
use futures::stream;
use http::{HeaderMap, HeaderValue, header, request::Parts};
use projections::Protocol;
use rules::hosted::Denied;
use serde_json::Value;
use wire::{AgentCall, Dialect, ErrorCode, ReplyEnvelope, SendParams, ServerChecks, UncheckedCall, WireError};

use super::{
    convert,
    feed::TaskFeed,
    service::{Access, Service, ServiceError},
};
use crate::check;

/// How long a request's body may take to arrive.
const BODY_TIME: Duration = Duration::from_secs(60);
/// Well inside what the log can store, with the framing that goes around a message.
const DEEPEST: usize = 64;
const MOST_VALUES: usize = 200_000;
const A2A_JSON: &str = "application/a2a+json";
const CHECKS: ServerChecks = ServerChecks {
    id_problem: |id| check::name("", id).err().map(|error| error.to_string().trim_start().to_owned()),
    is_page_token: |token| convert::page_start(token).is_some(),
};

pub(super) fn router(service: Arc<Service>) -> Router {
    let mut router = Router::new().route(wire::CARD_PATH, get(card::serve)).route("/", post(json_rpc));
    for (path, methods) in wire::REST_ROUTES {
        let filter = methods.iter().flat_map(|method| method.clone().try_into()).reduce(MethodFilter::or);
        router = router.route(path, filter.map_or_else(|| any(rest), |filter| on(filter, rest)));
    }
    router.with_state(service)
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

/// A request that has been let in.
struct Admitted {
    caller: Option<String>,
    head: Parts,
    body_bytes: usize,
}

async fn json_rpc(State(service): State<Arc<Service>>, request: Request) -> Response {
    let (request, body) = match admit(&service, request).await {
        Ok(admitted) => admitted,
        Err(error) => return errors::respond(&error, &ReplyEnvelope::JsonRpc(Value::Null)),
    };
    let (envelope, call) = UncheckedCall::from_json_rpc(Dialect::V1, body);
    let served = async { perform(&service, call?, request, &envelope).await }.await;
    served.unwrap_or_else(|error| errors::respond(&error, &envelope))
}

/// `RawPathParams` turns away a path that is not UTF-8.
async fn rest(State(service): State<Arc<Service>>, _: RawPathParams, request: Request) -> Response {
    let names_a2a_json =
        |name| request.headers().get(name).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains(A2A_JSON));
    // The specification's own media type goes only to a client that has shown that it knows it.
    let knows_a2a_json = [header::ACCEPT, header::CONTENT_TYPE].into_iter().any(names_a2a_json);
    let served = async {
        let (request, body) = admit(&service, request).await?;
        let call = UncheckedCall::from_rest(Dialect::V1, &request.head, body);
        perform(&service, call, request, &ReplyEnvelope::Rest).await
    };
    let mut response = served.await.unwrap_or_else(|error| errors::respond(&error, &ReplyEnvelope::Rest));
    if let Some(media_type) = response.headers_mut().get_mut(header::CONTENT_TYPE)
        && knows_a2a_json
        && *media_type == "application/json"
    {
        *media_type = HeaderValue::from_static(A2A_JSON);
    }
    response
}

/// Finds out who is calling, and only then reads the body.
async fn admit(service: &Service, request: Request) -> Result<(Admitted, Value), WireError> {
    let (head, body) = request.into_parts();
    let caller = match &service.access {
        Access::Open => None,
        Access::Hook(hook) => {
            let caller = hook(head.clone()).await.ok_or_else(errors::unauthenticated)?;
            check::name("the id that the authentication hook gave", &caller).map_err(ServiceError::Ledger)?;
            Some(caller)
        }
    };
    let (body, body_bytes) = read_body(service.settings.limits.request, &head.headers, body).await?;
    Ok((Admitted { caller, head, body_bytes }, body))
}

async fn read_body(limit: usize, headers: &HeaderMap, body: Body) -> Result<(Value, usize), WireError> {
    let invalid = |http_status| ErrorCode { http_status, ..ErrorCode::INVALID_REQUEST };
    let bytes = tokio::time::timeout(BODY_TIME, to_bytes(body, limit))
        .await
        .map_err(|_| invalid(408).saying("The request's body took too long to arrive."))?
        .map_err(|_| invalid(413).saying(format!("The request is cut short or over {limit} bytes.")))?;
    if bytes.is_empty() {
        return Ok((Value::Null, 0));
    }
    // A web page can post plain text to another origin unasked, and cannot post JSON.
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    let media_type = media_type.unwrap_or_default().trim().to_ascii_lowercase();
    if !matches!(&*media_type, "application/json" | A2A_JSON) {
        return Err(invalid(415).saying("The Content-Type must be application/json or application/a2a+json."));
    }
    let body = wire::parse_json(&bytes, &wire::Limits::new().depth(DEEPEST).values(MOST_VALUES)).map_err(|_| {
        let limits = format!("at most {DEEPEST} levels deep, with at most {MOST_VALUES} values");
        ErrorCode::PARSE_ERROR.saying(format!("The body must be JSON, {limits}."))
    })?;
    Ok((body, bytes.len()))
}

async fn perform(
    service: &Arc<Service>,
    call: UncheckedCall,
    request: Admitted,
    envelope: &ReplyEnvelope,
) -> Result<Response, WireError> {
    let Admitted { caller, head, body_bytes } = request;
    if wire::stated_version(&head) != Some(Protocol::V1) {
        let advice = "This agent speaks A2A 1.0 only. Send the header A2A-Version: 1.0.";
        return Err(ErrorCode::VERSION_NOT_SUPPORTED.saying(advice));
    }
    let write_task = |found, history, artifacts| Dialect::V1.write_task(&convert::task(found, history, artifacts));
    let result = match call.check(CHECKS)? {
        AgentCall::Send(send @ SendParams { mode, history, .. }) => {
            let (address, feed) = service.receive(caller, head.headers, send, body_bytes).await?;
            if let Some(feed) = feed {
                return Ok(streamed(feed, envelope.clone()));
            }
            Dialect::V1.write_event(&convert::reply(service.response(&address, mode).await?, history))
        }
        AgentCall::Get { task, history, .. } => {
            write_task(service.get(&service.address_of(caller, task)?).await?, history, true)
        }
        AgentCall::Cancel(task) => match service.cancel(&service.address_of(caller, task)?).await {
            Err(ServiceError::Denied(Denied::TaskEnded)) => {
                return Err(ErrorCode::TASK_NOT_CANCELABLE.saying("The task has already ended."));
            }
            canceled => write_task(canceled?, None, true),
        },
        AgentCall::Subscribe(task) => {
            return Ok(streamed(service.subscribe(&service.address_of(caller, task)?).await?, envelope.clone()));
        }
        AgentCall::List(query) => {
            let listing = service.list(caller, &query).await?;
            convert::page(listing, |found| write_task(found, query.history, query.artifacts)).write(query.page_size)
        }
    };
    Ok(Json(envelope.result(result)).into_response())
}

fn streamed(feed: TaskFeed, envelope: ReplyEnvelope) -> Response {
    let events = stream::unfold((feed, envelope), |(mut feed, envelope)| async move {
        let event = envelope.result(Dialect::V1.write_event(&feed.next().await?));
        Some((Ok::<_, Infallible>(Event::default().data(event.to_string())), (feed, envelope)))
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}
