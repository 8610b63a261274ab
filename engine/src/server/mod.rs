//! Serves A2A 1.0 and 0.3, over JSON-RPC and REST, for a hosted agent or for the gateway.
//!
//! The wire crate reads each call and writes each reply. An [`Endpoint`] sees only the common model.

mod access;
mod body;
mod card;

use std::{convert::Infallible, io, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::{RawPathParams, Request, State},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
    routing::{MethodFilter, MethodRouter, any, get, on, post},
    serve::ListenerExt,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderMap, HeaderValue, header, request::Parts};
use projections::Binding;
use serde_json::Value;
use tokio::net::TcpListener;
use wire::{
    AgentCall, Dialect, ErrorCode, ReplyEnvelope, ServerChecks, TaskPage, UncheckedCall, WireError, WireEvent, WireTask,
};

pub(crate) use self::{
    access::Access,
    card::{bearer_scheme, interfaces},
};
use crate::check;

/// JSON-RPC leaves this code to the server, for errors that A2A has none for.
const SERVER_ERROR: i64 = -32000;
/// Nothing was done, and the caller may try again.
pub(crate) const UNAVAILABLE: ErrorCode = ErrorCode::new(SERVER_ERROR, 503, "UNAVAILABLE", "UNAVAILABLE");
pub(crate) const UNAUTHENTICATED: ErrorCode = ErrorCode { number: SERVER_ERROR, ..ErrorCode::UNAUTHENTICATED };

const A2A_JSON: &str = "application/a2a+json";
const CHECKS: ServerChecks = ServerChecks {
    id_problem: |id| check::name("", id).err().map(|error| error.to_string().trim_start().to_owned()),
    is_page_token: |token| page_start(token).is_some(),
};

/// What answers the calls.
pub(crate) trait Endpoint: Send + Sync + 'static {
    fn access(&self) -> &Access;

    /// The largest body of a request, in bytes.
    fn request_limit(&self) -> usize;

    /// The URL that callers reach the router at, if that is not to be taken from each request.
    fn url(&self) -> Option<&str>;

    /// The card, in the form of 1.0 and with the fields of 0.3. `base` is the URL of the router.
    fn card(&self, path: &RawPathParams, base: &str) -> impl Future<Output = Result<Value, WireError>> + Send;

    /// Also gives headers for the response.
    fn perform(
        self: Arc<Self>,
        call: AgentCall<'static>,
        request: Admitted,
    ) -> impl Future<Output = Result<(Served, HeaderMap), WireError>> + Send;
}

/// A request that has been let in.
pub(crate) struct Admitted {
    /// None if anyone may call.
    pub caller: Option<String>,
    pub head: Parts,
    #[cfg_attr(not(feature = "gateway"), allow(dead_code))]
    pub path: RawPathParams,
    #[cfg_attr(not(feature = "host"), allow(dead_code))]
    pub body_bytes: usize,
}

/// What a call is answered with.
pub(crate) enum Served {
    Event(WireEvent),
    Task(WireTask),
    Page { tasks: Vec<WireTask>, next: Option<[u8; 16]>, total: usize, size: usize },
    Stream(BoxStream<'static, Result<WireEvent, WireError>>),
}

/// The card, the JSON-RPC endpoint at `/`, and the REST routes of both versions.
pub(crate) fn routes<E: Endpoint>() -> Router<Arc<E>> {
    let card = get(card::serve).layer(Extension(card::FirstServed::default()));
    let mut router = Router::new().route(wire::CARD_PATH, card).route("/", json_rpc_route());
    for (path, methods) in wire::REST_ROUTES {
        let filter = methods.iter().flat_map(|method| method.clone().try_into()).reduce(MethodFilter::or);
        let route = filter.map_or_else(|| any(rest), |filter| on(filter, rest));
        router = router.route(path, route.clone()).route(&format!("/v1{path}"), route);
    }
    router
}

pub(crate) fn json_rpc_route<E: Endpoint>() -> MethodRouter<Arc<E>> {
    post(json_rpc)
}

/// Serves a router over plain HTTP, until the future is dropped.
pub(crate) async fn serve(listener: TcpListener, router: Router) -> io::Result<()> {
    // A stream's events are small, and would otherwise wait for one another.
    axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router).await
}

/// The place in an index that a page token stands for.
pub(crate) fn page_start(token: &str) -> Option<[u8; 16]> {
    u128::from_str_radix(token, 16).ok().filter(|_| token.len() == 32).map(u128::to_be_bytes)
}

/// `RawPathParams` turns away a path that is not UTF-8.
async fn json_rpc<E: Endpoint>(State(endpoint): State<Arc<E>>, path: RawPathParams, request: Request) -> Response {
    let (request, body) = match admit(&*endpoint, path, request).await {
        Ok(admitted) => admitted,
        Err(error) => return refuse(&error, &ReplyEnvelope::JsonRpc(Value::Null)),
    };
    let dialect = Dialect::of_request(&request.head, Binding::JsonRpc);
    let (envelope, call) = UncheckedCall::from_json_rpc(dialect.clone().unwrap_or(Dialect::V1), body);
    let (dialect, call) = match dialect.and_then(|dialect| Ok((dialect, call?))) {
        Ok(read) => read,
        Err(error) => return refuse(&error, &envelope),
    };
    // A client of 0.3 that asked for a stream shows an error only if it comes as an event.
    let needs_stream = dialect == Dialect::Tagged && call.streams();
    let served = match async { endpoint.perform(call.check(CHECKS)?, request).await }.await {
        Ok(served) => served,
        Err(error) if needs_stream && envelope.error(&error).0.is_success() => {
            (Served::Stream(stream::iter([Err(error)]).boxed()), HeaderMap::new())
        }
        Err(error) => return refuse(&error, &envelope),
    };
    respond(served, dialect, envelope)
}

async fn rest<E: Endpoint>(State(endpoint): State<Arc<E>>, path: RawPathParams, request: Request) -> Response {
    let names_a2a_json =
        |name| request.headers().get(name).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains(A2A_JSON));
    // The specification's own media type goes only to a client that has shown that it knows it.
    let knows_a2a_json = [header::ACCEPT, header::CONTENT_TYPE].into_iter().any(names_a2a_json);
    let served = async {
        let (request, body) = admit(&*endpoint, path, request).await?;
        let dialect = Dialect::of_request(&request.head, Binding::Rest)?;
        let call = UncheckedCall::from_rest(dialect, &request.head, body).check(CHECKS)?;
        Ok(respond(endpoint.perform(call, request).await?, dialect, ReplyEnvelope::Rest))
    };
    let mut response = served.await.unwrap_or_else(|error| refuse(&error, &ReplyEnvelope::Rest));
    if let Some(media_type) = response.headers_mut().get_mut(header::CONTENT_TYPE)
        && knows_a2a_json
        && *media_type == "application/json"
    {
        *media_type = HeaderValue::from_static(A2A_JSON);
    }
    response
}

/// Finds out who is calling, and only then reads the body.
async fn admit(
    endpoint: &impl Endpoint,
    path: RawPathParams,
    request: Request,
) -> Result<(Admitted, Value), WireError> {
    let (head, body) = request.into_parts();
    let caller = endpoint.access().caller(&head).await?;
    let (body, body_bytes) = body::read(endpoint.request_limit(), &head.headers, body).await?;
    Ok((Admitted { caller, head, path, body_bytes }, body))
}

fn respond((served, headers): (Served, HeaderMap), dialect: Dialect, envelope: ReplyEnvelope) -> Response {
    let result = match served {
        Served::Event(event) => dialect.write_event(&event),
        Served::Task(task) => dialect.write_task(&task),
        Served::Page { tasks, next, total, size } => {
            let tasks = tasks.iter().map(|task| dialect.write_task(task)).collect();
            let next_token = next.map(|place| format!("{:032x}", u128::from_be_bytes(place)));
            TaskPage { tasks, next_token, total: Some(total as u64) }.write(size)
        }
        Served::Stream(events) => {
            let events = events.map(move |event| {
                Ok::<_, Infallible>(match event {
                    Ok(event) => Event::default().data(envelope.result(dialect.write_event(&event)).to_string()),
                    Err(error) => Event::default().event("error").data(envelope.error(&error).1.to_string()),
                })
            });
            return (headers, Sse::new(events).keep_alive(KeepAlive::default())).into_response();
        }
    };
    (headers, Json(envelope.result(result))).into_response()
}

fn refuse(error: &WireError, envelope: &ReplyEnvelope) -> Response {
    let (status, body) = envelope.error(error);
    let advice = match status.as_u16() {
        401 => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
        503 => Some([(header::RETRY_AFTER, "1")]),
        _ => None,
    };
    (status, advice, Json(body)).into_response()
}
