//! A2A in both directions: one model, a codec for each version and binding, and the client that calls agents.
//!
//! Imports run from `client` to `secrets` to `codec` to `model`. `agent` holds an agent's settings. Only `client`
//! waits, and only through `tokio::time`. Nothing uses a wall clock or randomness, so it all runs in virtual time too.

mod agent;
mod client;
mod codec;
mod model;
mod recent;
mod secrets;
mod sync;
#[cfg(test)]
mod tests;

pub use agent::{
    Agent, CredentialSource, Credentials, Limits, OAuth2, Principal, TooLarge, admit, check_extension, check_headers,
};
pub use client::{
    AgentCheck, Body, CallContext, Clearance, Client, Feed, Located, NO_SUCH_TASK, Observed, Outgoing, ReadError,
    Recoverability, RemoteMessage, RemoteTask, SoughtMessage, Transport, TransportError, http_url, is_over_limit,
};
pub use codec::{
    CARD_PATH, Dialect, EncodedCall, REST_ROUTES, ReplyEnvelope, ServerChecks, UncheckedCall, add_older_security,
    escape,
    history::About,
    json::{RESERVED_KEY, overflows, parse as parse_json},
    remove_older_fields,
};
pub use model::*;
pub use recent::{Recent, hash_fields};
pub use secrets::{Concealer, SentSecrets, Watchlist, fingerprint_of_whole, fingerprints, secrets_in};
