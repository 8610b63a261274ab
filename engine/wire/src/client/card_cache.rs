//! Fetches an agent's card, and keeps the route that it gives.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use projections::{Failure, FailureKind, Route};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;

use super::{
    CallContext, Client, Located,
    auth::Grant,
    exchange::{BodyError, SMALL_BODY, assemble, collect, unsendable, with_status},
    route,
};
use crate::{agent::Limits, codec::card, sync::lock};

/// How long a card is used for, unless its `Cache-Control` asks for less.
const CARD_LIFETIME: Duration = Duration::from_secs(300);
/// The least time between fetches, and how long an old card serves again after a refresh fails.
const CARD_GRACE: Duration = Duration::from_secs(5);
const MOST_REDIRECTS: usize = 3;

#[derive(Default)]
pub(super) struct CardCache {
    entry: Mutex<Option<CachedCard>>,
    /// Held while fetching, so that callers share one fetch. It keeps the last failure, to share that too.
    fetching: tokio::sync::Mutex<Option<(Instant, Failure)>>,
    /// The same, for the harmless calls that come before a message.
    pub probing: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

struct CachedCard {
    /// The route in use, which departs from the card's where the agent does.
    located: Arc<Located>,
    card_route: Route,
    refresh_at: Instant,
    /// Whether the agent has answered a harmless call since it was last seen to be away.
    probed: bool,
}

impl CardCache {
    /// Has the card fetched again before the next call, since the agent may have moved or changed.
    pub fn expire(&self) {
        if let Some(entry) = &mut *lock(&self.entry) {
            entry.refresh_at = Instant::now();
        }
    }

    /// Holds messages back until a harmless call shows that the agent is there, and what it speaks.
    pub fn require_probe(&self) {
        if let Some(entry) = &mut *lock(&self.entry) {
            entry.probed = false;
        }
    }

    /// The route that the card itself gives.
    pub fn card_route(&self) -> Option<Route> {
        lock(&self.entry).as_ref().map(|entry| entry.card_route.clone())
    }

    /// Departs from the card for as long as it stays the same.
    pub fn amend(&self, route: Route) {
        if let Some(entry) = lock(&self.entry).as_mut().filter(|entry| entry.card_route.card == route.card) {
            entry.located = Arc::new(Located { route, card: entry.located.card.clone(), ..*entry.located });
        }
    }

    /// Takes in what harmless calls have shown, and lets messages go.
    pub fn settle(&self, located: Located) -> Arc<Located> {
        let located = Arc::new(located);
        if let Some(entry) = lock(&self.entry).as_mut().filter(|entry| entry.card_route.card == located.route.card) {
            entry.located = located.clone();
            entry.probed = true;
        }
        located
    }

    fn store(&self, route: Route, card: Value, lifetime: Duration) -> Arc<Located> {
        let mut entry = lock(&self.entry);
        let refresh_at = Instant::now() + lifetime;
        let fresh = || {
            let located = Arc::new(Located { route: route.clone(), card, shows_tasks: true, outlives_streams: false });
            CachedCard { located, card_route: route.clone(), refresh_at, probed: false }
        };
        let kept = entry.take().filter(|old| old.card_route == route).unwrap_or_else(fresh);
        entry.insert(CachedCard { refresh_at, ..kept }).located.clone()
    }

    fn keep_stale(&self) -> Option<Arc<Located>> {
        let mut entry = lock(&self.entry);
        let entry = entry.as_mut()?;
        entry.refresh_at = Instant::now() + CARD_GRACE;
        Some(entry.located.clone())
    }
}

impl Client {
    /// The route, unless the card has never been fetched or is due a refresh.
    pub(crate) fn cached_route(&self) -> Option<Arc<Located>> {
        let entry = lock(&self.card_cache.entry);
        entry.as_ref().filter(|entry| Instant::now() < entry.refresh_at).map(|entry| entry.located.clone())
    }

    /// Whether the last card that it fetched sends calls to this endpoint. None if it has no card.
    pub fn calls(&self, endpoint: &str) -> Option<bool> {
        lock(&self.card_cache.entry).as_ref().map(|entry| entry.located.route.endpoint == endpoint)
    }

    /// The route, if a message may take it with no call beforehand.
    pub fn open_route(&self) -> Option<Arc<Located>> {
        let entry = lock(&self.card_cache.entry);
        entry.as_ref().filter(|it| it.probed && Instant::now() < it.refresh_at).map(|it| it.located.clone())
    }

    /// Whether the agent has been seen to be away since it last answered a harmless call.
    pub fn needs_probe(&self) -> bool {
        lock(&self.card_cache.entry).as_ref().is_some_and(|entry| !entry.probed)
    }

    /// Whether its tasks can be read, as far as is known.
    pub fn shows_tasks(&self) -> bool {
        lock(&self.card_cache.entry).as_ref().is_none_or(|entry| entry.located.shows_tasks)
    }

    /// The route, fetching the card if need be. A failure is always `Unreachable` or `Unsendable`.
    pub async fn route(&self, call: &CallContext) -> Result<Arc<Located>, Failure> {
        if let Some(located) = self.cached_route() {
            return Ok(located);
        }
        timeout(self.time_limit(call), Box::pin(self.refresh(call)))
            .await
            .unwrap_or_else(|_| self.card_cache.keep_stale().ok_or_else(|| self.late_card()))
    }

    /// The route by the card as it is now. An older card does not stand in for one that fails to come.
    pub(super) async fn fresh_route(&self, call: &CallContext) -> Result<Arc<Located>, Failure> {
        let (card, lifetime) =
            timeout(self.time_limit(call), self.find_card(call)).await.map_err(|_| self.late_card())??;
        self.adopt_card(card, lifetime)
    }

    fn adopt_card(&self, card: Value, lifetime: Duration) -> Result<Arc<Located>, Failure> {
        let routed = self.card_keys.verify(card).map_err(str::to_owned).and_then(|(card, signed_by)| {
            let mut route = route::route(&card, &self.connection, &self.addresses)?;
            route.signed_by = signed_by;
            Ok((route, card))
        });
        match routed {
            Ok((route, card)) => Ok(self.card_cache.store(route, card, lifetime)),
            Err(why) => {
                *lock(&self.card_cache.entry) = None;
                Err(unsendable(format!("the agent cannot be used: {why}")))
            }
        }
    }

    fn late_card(&self) -> Failure {
        no_card(&self.addresses.card, FailureKind::Unreachable, "it did not come in time")
    }

    async fn refresh(&self, call: &CallContext) -> Result<Arc<Located>, Failure> {
        let asked = Instant::now();
        let mut last_failure = self.card_cache.fetching.lock().await;
        if let Some(located) = self.cached_route() {
            return Ok(located);
        }
        // One person's credentials may fail where another's do not.
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > asked && !self.auth.is_per_user()) {
            return Err(failure.clone());
        }
        let refreshed = match self.find_card(call).await {
            Ok((card, lifetime)) => self.adopt_card(card, lifetime),
            Err(failure) => self.card_cache.keep_stale().ok_or(failure),
        };
        refreshed.inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))
    }

    async fn find_card(&self, call: &CallContext) -> Result<(Value, Duration), Failure> {
        let mut first_miss = None;
        for url in self.addresses.card_urls() {
            match self.fetch_card(url, call).await {
                Err(miss) if miss.kind == FailureKind::Unsendable && miss.code.is_some() => {
                    first_miss.get_or_insert(miss);
                }
                found => return found,
            }
        }
        Err(first_miss.expect("there is always a URL to try"))
    }

    async fn fetch_card(&self, mut url: Url, call: &CallContext) -> Result<(Value, Duration), Failure> {
        // A card that is hosted elsewhere, say on a CDN, does not get the agent's credentials.
        let trusted = url.as_str().starts_with(&self.addresses.origin);
        let shared = CallContext { secrets: Arc::default(), ..call.clone() };
        let mut redirects = 0;
        let (head, body, grant) = loop {
            let grant = if trusted { self.auth.grant(&shared, &*self.transport).await? } else { Grant::default() };
            let headers = self.connection.headers.iter().chain(&call.about.headers).filter(|_| trusted);
            let mut request = assemble(Method::GET, url.as_str(), Bytes::new(), headers, &grant)?;
            request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static("application/json"));
            let response = self.transport.exchange(request).await;
            let (head, body) = response.map_err(|why| no_card(&url, FailureKind::Unreachable, why))?.into_parts();
            let location = head.headers.get(header::LOCATION).filter(|_| head.status.is_redirection());
            let moved =
                location.and_then(|to| url.join(to.to_str().ok()?).ok()).filter(|to| to.origin() == url.origin());
            let renewed = head.status == 401 && self.auth.forget(&grant);
            if redirects == MOST_REDIRECTS || !(renewed || moved.is_some()) {
                break (head, body, grant);
            }
            url = moved.unwrap_or(url);
            redirects += 1;
        };

        let miss = |kind, why: &str| with_status(no_card(&url, kind, why), &head);
        let status = format!("HTTP {}", head.status);
        match head.status.as_u16() {
            200..=299 => {}
            408 | 429 | 500.. => return Err(miss(FailureKind::Unreachable, &status)),
            300..=399 => return Err(miss(FailureKind::Unsendable, "it redirects elsewhere; set `url` to where it is")),
            401 | 403 => return Err(miss(FailureKind::Unsendable, &format!("{status}; check the credentials"))),
            _ => return Err(miss(FailureKind::Unsendable, &format!("{status}; check `url`"))),
        }
        let bytes = collect(body, SMALL_BODY).await.map_err(|cut| match cut {
            BodyError::TooLarge => miss(FailureKind::Unsendable, "it is larger than 1 MiB"),
            broken => miss(FailureKind::Unreachable, &broken.to_string()),
        })?;
        let card = grant.concealer.document(&bytes, &Limits::default()).value.ok().filter(card::is_card);
        let card =
            card.ok_or_else(|| miss(FailureKind::Unsendable, "what is there is not an agent card; check `url`"))?;
        Ok((card, lifetime(&head.headers)))
    }
}

fn no_card(url: &Url, kind: FailureKind, why: impl std::fmt::Display) -> Failure {
    Failure::new(kind, format!("cannot fetch the agent's card from {}: {why}", route::without_secrets(url)))
}

fn lifetime(headers: &HeaderMap) -> Duration {
    let directives = headers.get(header::CACHE_CONTROL).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let stated = directives.split(',').find_map(|directive| match directive.trim() {
        "no-cache" | "no-store" => Some(0),
        directive => directive.strip_prefix("max-age=")?.parse().ok(),
    });
    stated.map_or(CARD_LIFETIME, Duration::from_secs).clamp(CARD_GRACE, CARD_LIFETIME)
}
