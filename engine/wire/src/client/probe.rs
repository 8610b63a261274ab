//! Harmless calls that show whether an agent is there, which version it speaks and whether it streams.
//!
//! Cards are often wrong about these. An error in reply to a message cannot put them right, since it may have come after
//! the work, so they are learned before any message goes.

use std::{sync::Arc, time::Duration};

use projections::{Failure, FailureKind, Protocol, Route};
use tokio::time::{Instant, timeout};

use super::{
    CallContext, Client, Feed, Located,
    exchange::{at_address, is_broken, timed_out},
    history_length::HistoryLength,
};
use crate::{
    codec::{EncodedCall, read_error},
    model::{AgentCall, ErrorCode},
};

pub const NO_SUCH_TASK: &str = "00000000-0000-4000-8000-000000000000";
/// However many messages wait for an agent that is away, it is tried no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A stream that has given no error by now has been accepted.
const FIRST_EVENT: Duration = Duration::from_secs(1);

/// What a harmless call showed.
enum Probed {
    /// The agent said that there is no such task, or showed one.
    Understood,
    /// It lacks the method.
    Unsupported(Failure),
    /// It gave another error.
    Other(Failure),
    /// Nothing answered, or a proxy did in its place.
    Unavailable(Failure),
}

impl Client {
    /// The route for a message. A failure is always `Unreachable` or `Unsendable`.
    pub async fn route_to_send(&self, call: &CallContext) -> Result<Arc<Located>, Failure> {
        if let Some(located) = self.open_route() {
            return Ok(located);
        }
        let asked = Instant::now();
        let located = self.route(call).await?;
        // Credentials can be one person's, so their failure is not shared with the others who wait.
        if let Ok(grant) = timeout(self.time_limit(call), self.auth.grant(call, &*self.transport)).await {
            grant?;
        }
        let mut last_failure = self.card_cache.probing.lock().await;
        if let Some(located) = self.open_route() {
            return Ok(located);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at + SHORTEST_PAUSE > asked) {
            return Err(failure.clone());
        }
        let probed = Box::pin(self.probe(&located, call)).await;
        let (located, _) = probed.inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))?;
        Ok(located)
    }

    /// Also gives the error with which the agent refused to read a task, unless that only said that there is none.
    pub(super) async fn probe(
        &self,
        located: &Located,
        call: &CallContext,
    ) -> Result<(Arc<Located>, Option<Failure>), Failure> {
        let mut route = self.card_cache.card_route().unwrap_or_else(|| located.route.clone());
        let read = self.learn_version(&mut route, call).await?;
        let mut outlives_streams = false;
        if route.streaming {
            let subscribe = EncodedCall::new(&route, &AgentCall::Subscribe(NO_SUCH_TASK.into()));
            match self.try_call(subscribe, call).await {
                Probed::Understood => outlives_streams = route.protocol == Protocol::V1,
                // That is what A2A has a server say when it does not stream.
                Probed::Unsupported(it)
                    if ErrorCode::UNSUPPORTED_OPERATION.caused(&it) && matches!(read, Probed::Understood) =>
                {
                    route.streaming = false;
                }
                // Some agents stream the reply to a message, and take no subscriptions.
                _ => route.streaming = !matches!(self.try_send(&route, true, call).await, Probed::Unsupported(_)),
            }
        }
        let shows_tasks = !matches!(read, Probed::Unsupported(_));
        let located = Located { route, card: located.card.clone(), shows_tasks, outlives_streams };
        let read_failure = match read {
            Probed::Understood => None,
            Probed::Unsupported(failure) | Probed::Other(failure) | Probed::Unavailable(failure) => Some(failure),
        };
        Ok((self.card_cache.settle(located), read_failure))
    }

    /// Puts the version right in `route`, and gives what reading a task in that version showed.
    async fn learn_version(&self, route: &mut Route, call: &CallContext) -> Result<Probed, Failure> {
        let get = |route: &Route| {
            let context = Some(NO_SUCH_TASK.into());
            let history = Some(HistoryLength::Least.on(route));
            EncodedCall::new(route, &AgentCall::Get { task: NO_SUCH_TASK.into(), context, history })
        };
        let other = in_other_version(route);
        let stated = self.try_call(get(route), call).await;
        match &stated {
            Probed::Understood => return Ok(stated),
            Probed::Unavailable(_) => return self.confirm_presence(route, call).await.map(|()| stated),
            Probed::Unsupported(_) | Probed::Other(_) => {}
        }
        let is_unsupported = matches!(stated, Probed::Unsupported(_));
        let retried = self.try_call(get(&other), call).await;
        let speaks_other = match &retried {
            Probed::Understood => true,
            Probed::Unavailable(failure) if is_unsupported => return Err(as_unreachable(failure.clone())),
            // It reads no tasks in either version, or finds fault with our made-up id.
            _ if is_unsupported => {
                matches!(self.try_send(route, false, call).await, Probed::Unsupported(_))
                    && matches!(self.try_send(&other, false, call).await, Probed::Other(_) | Probed::Understood)
            }
            _ => false,
        };
        if speaks_other {
            *route = other;
        }
        Ok(if speaks_other { retried } else { stated })
    }

    /// An agent whose reads fail may still take messages, so an empty send decides whether it is there.
    async fn confirm_presence(&self, route: &Route, call: &CallContext) -> Result<(), Failure> {
        match self.try_send(route, false, call).await {
            // An agent may drop so odd a request. A proxy with nothing behind it would fail on the card too.
            Probed::Unavailable(failure) if is_broken(&failure) => self.fresh_route(call).await.map(drop),
            Probed::Unavailable(failure) => Err(as_unreachable(failure)),
            _ => Ok(()),
        }
    }

    async fn try_send(&self, route: &Route, streams: bool, call: &CallContext) -> Probed {
        self.try_call(EncodedCall::empty_send(route, streams), call).await
    }

    async fn try_call(&self, request: EncodedCall, call: &CallContext) -> Probed {
        let mut result = self.first_response(&request, call).await;
        if result.as_ref().is_err_and(|failure| failure.retry_after == Some(Duration::ZERO)) {
            result = self.first_response(&request, call).await;
        }
        let Err(failure) = result else { return Probed::Understood };
        let is_unavailable = match (failure.kind, failure.code) {
            (FailureKind::Unknown, Some(status)) => read_error::is_from_gateway(status),
            (FailureKind::Unknown, None) => is_broken(&failure) || failure == timed_out(),
            (kind, _) => kind != FailureKind::Refused,
        };
        let result = match &failure {
            _ if is_unavailable => Probed::Unavailable,
            failure if ErrorCode::TASK_NOT_FOUND.caused(failure) => return Probed::Understood,
            failure if read_error::is_unsupported(failure) => Probed::Unsupported,
            _ => Probed::Other,
        };
        result(at_address(failure, &request))
    }

    async fn first_response(&self, request: &EncodedCall, call: &CallContext) -> Result<(), Failure> {
        let opened = self.open(request, call).await?;
        if !opened.is_stream(request) {
            return self.finish(request, opened).await.value.map(drop);
        }
        let first = Feed::new(opened, request, &self.connection, call, false).first();
        timeout(FIRST_EVENT, first).await.map_or(Ok(()), |first| first.value.map(drop))
    }
}

pub(super) fn in_other_version(route: &Route) -> Route {
    let mut other = route.clone();
    other.protocol = if route.protocol == Protocol::V1 { Protocol::V03 } else { Protocol::V1 };
    other
}

fn as_unreachable(failure: Failure) -> Failure {
    Failure { kind: FailureKind::Unreachable, ..failure }
}
