//! What a handler knows of a request that was let in.

use std::time::Duration;

use axum::body::{Body, Bytes};
use log::Reader;
use projections::{ConversationState, FactName, Record, Timestamp, finder::Mask};
use wire::Limits;

use super::{Caller, Problem, Rights, fields::UrlFields, problem::Handled, sign_ins::SignedIn};
use crate::{api::Ledger, error::Error, report::Report};

/// A body that takes longer than this to arrive is given up on.
const SLOWEST_BODY: Duration = Duration::from_secs(30);
/// A body may have one JSON value for this many bytes of its limit, since a parsed value takes about 300 of memory.
const BYTES_PER_VALUE: usize = 32;
/// More than any page's form has, with every item of a long inbox selected.
const MOST_FIELDS: usize = 100_000;

#[derive(Clone)]
pub(super) struct Visit {
    /// It is confined as the caller is.
    pub ledger: Ledger,
    pub caller: Caller,
    /// The path that the console is mounted at, with no slash at its end.
    pub base: String,
    /// Set if the caller was let in by our cookie.
    pub signed_in: Option<SignedIn>,
    pub query: UrlFields,
    pub body_limit: usize,
}

impl Visit {
    pub fn now(&self) -> Timestamp {
        self.ledger.0.engine.world.now()
    }

    /// Reads the log and shapes the result, away from the threads that serve.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Self, &Reader) -> Handled<T> + Send + 'static,
    ) -> Handled<T> {
        let visit = self.clone();
        self.ledger.read(move |reader| Ok(read(&visit, reader))).await?
    }

    /// Waits until the log has a record after this position. False if the ledger stops or the caller signs out first.
    pub async fn grown_beyond(&self, position: u64) -> bool {
        let engine = &self.ledger.0.engine;
        let mut head = engine.log.head();
        tokio::select! {
            biased;
            () = self.signed_out() => false,
            grown = async { head.wait_for(|head| *head > position).await.is_ok() } => grown,
            () = engine.stopped() => false,
        }
    }

    /// Waits until the caller signs out, which one with a token never does.
    pub async fn signed_out(&self) {
        match self.signed_in.clone() {
            Some(signed_in) => signed_in.ended().await,
            None => std::future::pending().await,
        }
    }

    /// What to mask in anything shown of this conversation. It reads the log.
    pub fn mask(&self, conversation: &ConversationState) -> Mask {
        if self.caller.rights == Rights::Own {
            Mask::default()
        } else {
            log::mask_or_blanket(&self.ledger.reader(), conversation)
        }
    }

    /// Who is recorded as acting. Only the owner can put another name in place of their own.
    pub fn actor(&self, by: Option<String>) -> String {
        match by {
            Some(by) if self.caller.rights == Rights::Own => by,
            Some(by) => format!("{} for {by}", self.caller.name),
            None => self.caller.name.clone(),
        }
    }

    /// Puts on record that the caller is shown this conversation's sensitive values. Show them only once it is.
    pub async fn reveal(&self, id: &str, reason: Option<String>) -> Handled<()> {
        self.reveal_one_or_all(id, None, reason).await
    }

    /// As [`Self::reveal`], for the values of just one fact if that is named.
    pub async fn reveal_one_or_all(&self, id: &str, fact: Option<FactName>, reason: Option<String>) -> Handled<()> {
        self.require_operator()?;
        let conversation = self.ledger.get(id).await?;
        let reveal =
            fact.map_or_else(|| conversation.reveal(), |fact| conversation.reveal_fact(fact)).by(self.actor(None));
        Ok(reason.into_iter().fold(reveal, crate::api::Command::reason).await?)
    }

    /// For the API. A link on another site is followed with the cookie, and would put a false reveal on record.
    pub fn require_right_to_reveal(&self) -> Handled<()> {
        if self.signed_in.is_some() {
            return Err(Problem::new(403, "cross_site", "revealing through the API needs a token, not the cookie"));
        }
        self.require_operator()
    }

    pub fn require_operator(&self) -> Handled<()> {
        let refusal = || Problem::new(403, "read_only", "you may only read").hint("An operator can do this.");
        self.caller.may_operate().then_some(()).ok_or_else(refusal)
    }
}

/// The records of a conversation that must exist.
pub(super) fn records(reader: &Reader, id: &str) -> Handled<Vec<Record>> {
    Some(reader.records(id)?).filter(|records| !records.is_empty()).ok_or_else(|| Error::UnknownConversation.into())
}

/// The first `at` of a conversation's records, or all of them.
pub(super) fn until(records: &[Record], at: Option<usize>) -> Handled<&[Record]> {
    let at = at.unwrap_or(records.len());
    records.get(..at).filter(|shown| !shown.is_empty()).ok_or_else(|| unknown_record(records, at))
}

/// The report on a conversation as it was after record `at`, or as it is.
pub(super) fn report(records: &[Record], at: Option<usize>, mask: Mask) -> Handled<Report> {
    let at = at.unwrap_or(records.len());
    Report::at(records, at, mask)?.ok_or_else(|| unknown_record(records, at))
}

fn unknown_record(records: &[Record], at: usize) -> Problem {
    Problem::new(404, "unknown_record", format!("the conversation has no record {at}"))
        .hint(format!("Its records are 1 to {}.", records.len()))
}

/// Reads JSON that is safe to parse. `most_values` is the most that the ledger itself would take.
pub(super) async fn read_json(body: Body, limit: usize, most_values: usize) -> Handled<Bytes> {
    let bytes = read_body(body, limit).await?;
    // A small limit still leaves room for a request's own fields.
    let values = (limit / BYTES_PER_VALUE).max(1000).min(most_values);
    Limits::new().values(values).check_json(&bytes).map_err(|_| {
        Problem::new(413, "too_large", format!("the body has more than {values} JSON keys and values"))
            .hint("Send large data as a file, or by its URL.")
    })?;
    Ok(bytes)
}

pub(super) async fn read_form(body: Body, limit: usize) -> Handled<UrlFields> {
    let bytes = read_body(body, limit).await?;
    if memchr::memchr_iter(b'&', &bytes).nth(MOST_FIELDS).is_some() {
        return Err(Problem::new(413, "too_large", format!("the form has more than {MOST_FIELDS} fields")));
    }
    Ok(UrlFields::parse(&bytes))
}

async fn read_body(body: Body, limit: usize) -> Handled<Bytes> {
    match tokio::time::timeout(SLOWEST_BODY, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => Err(Problem::new(413, "too_large", format!("the body is cut short or over {limit} bytes"))
            .hint("Send large content by its URL.")),
        Err(_) => Err(Problem::new(408, "too_slow", "the body did not arrive in time")),
    }
}
