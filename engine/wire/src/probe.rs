//! Harmless calls that show whether an agent is there, which version it speaks and whether it streams.
//!
//! Cards are often wrong about these. An error in reply to a message cannot put them right, since it may have come after
//! the work, so they are learned before any message goes.

use std::{sync::Arc, time::Duration};

use projections::{Failure, FailureKind, Protocol, Route};
use tokio::time::{Instant, timeout};

use super::{
    Call, Client, Feed, Located, Manners, Request,
    exchange::{at_address, is_broken, timed_out},
    fault::{self, is_unspoken},
    request::History,
};

pub const NO_SUCH_TASK: &str = "00000000-0000-4000-8000-000000000000";
/// However many messages wait for an agent that is away, it is tried no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A stream that has given no error by now has been accepted.
const FIRST_EVENT: Duration = Duration::from_secs(1);

/// What a harmless call showed.
enum Sign {
    /// The agent said that there is no such task, or showed one.
    Understood,
    /// It lacks the method.
    Lacking(Failure),
    /// It gave another error.
    Other(Failure),
    /// Nothing answered, or a proxy did in its place.
    Away(Failure),
}

impl Client {
    /// The route for a message. A failure is always `Unreachable` or `Unsendable`.
    pub async fn route_to_send(&self, call: &Call) -> Result<Arc<Located>, Failure> {
        if let Some(located) = self.open_route() {
            return Ok(located);
        }
        let asked = Instant::now();
        let located = self.route(call).await?;
        // Credentials can be one person's, so their failure is not shared with the others who wait.
        if let Ok(grant) = timeout(self.patience(call), self.auth.grant(call, &*self.transport)).await {
            grant?;
        }
        let mut last_failure = self.directory.probing.lock().await;
        if let Some(located) = self.open_route() {
            return Ok(located);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at + SHORTEST_PAUSE > asked) {
            return Err(failure.clone());
        }
        let probed = Box::pin(self.probe(&located, call)).await;
        probed
            .map(|(located, _)| located)
            .inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))
    }

    /// Also gives the error with which the agent refused to read a task, unless that only said that there is none.
    pub(super) async fn probe(
        &self,
        located: &Located,
        call: &Call,
    ) -> Result<(Arc<Located>, Option<Failure>), Failure> {
        let mut route = self.directory.stated().unwrap_or_else(|| located.route.clone());
        let read = self.learn_version(&mut route, call).await?;
        let mut outlives_streams = false;
        if route.streaming {
            match self.try_call(Request::subscribe(&route, NO_SUCH_TASK), call).await {
                Sign::Understood => outlives_streams = route.protocol == Protocol::V1,
                // That is what A2A has a server say when it does not stream.
                Sign::Lacking(it)
                    if it.code == Some(fault::UNSUPPORTED_OPERATION) && matches!(read, Sign::Understood) =>
                {
                    route.streaming = false;
                }
                // Some agents stream the reply to a message, and take no subscriptions.
                _ => {
                    route.streaming =
                        !matches!(self.try_call(Request::blank(&route, true), call).await, Sign::Lacking(_))
                }
            }
        }
        let manners = Manners { shows_tasks: !matches!(read, Sign::Lacking(_)), outlives_streams };
        let objection = match read {
            Sign::Understood => None,
            Sign::Lacking(failure) | Sign::Other(failure) | Sign::Away(failure) => Some(failure),
        };
        Ok((self.directory.settle(Located { route, card: located.card.clone(), manners }), objection))
    }

    /// Puts the version right in `route`, and gives what reading a task in that version showed.
    async fn learn_version(&self, route: &mut Route, call: &Call) -> Result<Sign, Failure> {
        let get = |route: &Route| Request::get(route, NO_SUCH_TASK, Some(NO_SUCH_TASK), History::Least);
        let other = in_other_version(route);
        let stated = self.try_call(get(route), call).await;
        match &stated {
            Sign::Understood => return Ok(stated),
            Sign::Away(_) => return self.confirm_presence(route, call).await.map(|()| stated),
            Sign::Lacking(_) | Sign::Other(_) => {}
        }
        let is_lacking = matches!(stated, Sign::Lacking(_));
        let retried = self.try_call(get(&other), call).await;
        let speaks_other = match &retried {
            Sign::Understood => true,
            Sign::Away(failure) if is_lacking => return Err(as_unreachable(failure.clone())),
            // It reads no tasks in either version, or finds fault with our made-up id.
            _ if is_lacking => {
                matches!(self.try_call(Request::blank(route, false), call).await, Sign::Lacking(_))
                    && matches!(
                        self.try_call(Request::blank(&other, false), call).await,
                        Sign::Other(_) | Sign::Understood
                    )
            }
            _ => false,
        };
        if speaks_other {
            *route = other;
        }
        Ok(if speaks_other { retried } else { stated })
    }

    /// An agent whose reads fail may still take messages, so the method that takes them has the last word.
    async fn confirm_presence(&self, route: &Route, call: &Call) -> Result<(), Failure> {
        match self.try_call(Request::blank(route, false), call).await {
            // Its own code may break on so odd a request. A proxy with nothing behind it breaks on the card too.
            Sign::Away(failure) if is_broken(&failure) => self.fresh_route(call).await.map(drop),
            Sign::Away(failure) => Err(as_unreachable(failure)),
            _ => Ok(()),
        }
    }

    async fn try_call(&self, request: Request, call: &Call) -> Sign {
        let mut result = self.first_word(&request, call).await;
        if result.as_ref().is_err_and(|failure| failure.retry_after == Some(Duration::ZERO)) {
            result = self.first_word(&request, call).await;
        }
        let Err(failure) = result else { return Sign::Understood };
        let is_away = match (failure.kind, failure.code) {
            (FailureKind::Unknown, Some(status)) => fault::is_from_gateway(status),
            (FailureKind::Unknown, None) => is_broken(&failure) || failure == timed_out(),
            (kind, _) => kind != FailureKind::Refused,
        };
        match failure.code {
            _ if is_away => Sign::Away(at_address(failure, &request)),
            Some(fault::TASK_NOT_FOUND) => Sign::Understood,
            code if is_unspoken(&failure) || code == Some(fault::UNSUPPORTED_OPERATION) => {
                Sign::Lacking(at_address(failure, &request))
            }
            _ => Sign::Other(at_address(failure, &request)),
        }
    }

    async fn first_word(&self, request: &Request, call: &Call) -> Result<(), Failure> {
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
