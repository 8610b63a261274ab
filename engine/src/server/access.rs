//! Who is let in.

use futures::{FutureExt, future::BoxFuture};
use http::request::Parts;
use wire::{ErrorCode, WireError};

use super::UNAUTHENTICATED;
use crate::check;

pub(crate) enum Access {
    #[cfg_attr(not(feature = "host"), allow(dead_code))]
    Open,
    Hook(Box<dyn Fn(Parts) -> BoxFuture<'static, Option<String>> + Send + Sync>),
}

impl Access {
    pub fn hook<Verdict>(hook: impl Fn(Parts) -> Verdict + Send + Sync + 'static) -> Self
    where
        Verdict: Future<Output = Option<String>> + Send + 'static,
    {
        Self::Hook(Box::new(move |request| hook(request).boxed()))
    }

    /// The id of whoever makes a request. None if anyone may.
    pub(super) async fn caller(&self, request: &Parts) -> Result<Option<String>, WireError> {
        let Self::Hook(hook) = self else { return Ok(None) };
        let caller = hook(request.clone()).await.ok_or_else(|| {
            UNAUTHENTICATED
                .saying("The credentials are missing or were not accepted. The agent's card says which it takes.")
        })?;
        check::name("the id that the authentication hook gave", &caller).map_err(|error| {
            tracing::error!(%error, "a caller could not be let in");
            ErrorCode::INTERNAL.saying("The agent could not tell who is calling.")
        })?;
        Ok(Some(caller))
    }
}
