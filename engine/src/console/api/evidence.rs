//! The routes for an auditor: verifying, checkpoints, bundles, reports and one person's record.

use std::collections::BTreeSet;

use axum::{
    Extension, Json,
    extract::Path,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use http::header;
use log::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Api, openapi, reads};
use crate::{
    audit::{AuditError, Checkpoint, Consistency, Detail, PersonalRecord, Selection, Verification, Verified},
    check,
    console::{
        Problem,
        problem::Handled,
        visit::{self, Visit},
    },
    report,
};

const HTML: &str = "text/html";
const JSON_LINES: &str = "application/jsonl";

impl Api {
    pub(super) fn evidence(mut self) -> Self {
        let record = self.openapi.json_of::<PersonalRecord>();
        let text = |media_type: &str| json!({media_type: {"schema": {"type": "string"}}});
        self.read("verify", verify)
            .read("checkpoint", checkpoint)
            .read("consistency", consistency)
            .document("export", text(JSON_LINES), export)
            .document("told", record, told)
            .document("report", text(HTML), personal_report)
            .document("conversations/{id}/report", text(HTML), conversation_report)
    }

    /// A route that makes its own response, and records any reveal itself.
    fn document<Query, Making>(
        mut self,
        path: &str,
        gives: serde_json::Value,
        make: fn(Visit, String, Query) -> Making,
    ) -> Self
    where
        Query: DeserializeOwned + JsonSchema + Send + 'static,
        Making: Future<Output = Handled> + Send + 'static,
    {
        let mut parameters = self.openapi.query_parameters::<Query>();
        parameters.extend(path.contains("{id}").then(|| openapi::parameter("id", "path", "The conversation's id.")));
        let names = self.openapi.get::<Query>(path, parameters, gives);
        let handler = move |Extension(visit): Extension<Visit>, id: Option<Path<String>>| async move {
            visit.query.allow_only(&names)?;
            let query = visit.query.parse_as()?;
            make(visit, id.map(|Path(id)| id).unwrap_or_default(), query).await
        };
        self.route(path, get(handler))
    }
}

/// Checks that the whole ledger is as it was written.
#[derive(Deserialize, JsonSchema)]
struct VerifyQuery {
    /// The JSON of a checkpoint that the log must still begin with. It may be repeated.
    #[expect(dead_code, reason = "each of its values is read from the query")]
    checkpoint: Option<String>,
    /// The only signer to accept, in hexadecimal.
    public_key: Option<String>,
}

impl VerifyQuery {
    fn verification<'a>(self, visit: &Visit, reader: &'a Reader) -> Result<Verification<'a>, AuditError> {
        let signer = self.public_key.map(|key| key.parse()).transpose()?;
        let verification = signer.into_iter().fold(reader.verification(), Verification::signer);
        visit.query.all("checkpoint").try_fold(verification, |it, text| Ok(it.against(text.parse()?)))
    }
}

/// A ledger that is as it was written.
#[derive(Serialize, JsonSchema)]
struct VerifyResult {
    /// Always true. A ledger that does not verify gives an error.
    verified: bool,
    #[serde(flatten)]
    found: Verified,
}

fn verify(visit: &Visit, reader: &Reader, _: &str, query: VerifyQuery) -> Handled<VerifyResult> {
    Ok(VerifyResult { verified: true, found: query.verification(visit, reader)?.run()? })
}

/// Signs a checkpoint, against which a cut or rewritten log will show.
#[derive(Deserialize, JsonSchema)]
struct CheckpointQuery {
    /// Whether to verify the whole ledger first, which takes longer on a larger log.
    #[serde(default)]
    verify: bool,
    #[serde(flatten)]
    anchors: VerifyQuery,
}

fn checkpoint(visit: &Visit, reader: &Reader, _: &str, query: CheckpointQuery) -> Handled<Checkpoint> {
    let verification = query.anchors.verification(visit, reader)?;
    Ok(if query.verify { verification.sign() } else { verification.sign_unverified() }?)
}

/// Proves that a later checkpoint's log begins with an earlier one's.
#[derive(Deserialize, JsonSchema)]
struct ConsistencyQuery {
    /// The JSON of the earlier checkpoint.
    old: String,
    /// The JSON of the later checkpoint.
    new: String,
}

fn consistency(_: &Visit, reader: &Reader, _: &str, query: ConsistencyQuery) -> Handled<Consistency> {
    let old: Checkpoint = query.old.parse()?;
    let new: Checkpoint = query.new.parse()?;
    Ok(reader.consistency(&old, &new)?)
}

/// Gives a conversation, or all of one person's, as a signed bundle. Unless it is redacted, that is a reveal.
#[derive(Deserialize, JsonSchema)]
struct ExportQuery {
    /// The conversation's id. Give this or `subject`.
    conversation: Option<String>,
    /// Every conversation about this person.
    subject: Option<String>,
    /// Whether to keep only times, hashes and the kinds of event.
    #[serde(default)]
    redact: bool,
    /// The JSON of a checkpoint to prove the records against. Later records are left out.
    checkpoint: Option<String>,
    /// Why, for the record.
    reason: Option<String>,
}

async fn export(visit: Visit, _: String, query: ExportQuery) -> Handled {
    let selection = match (&query.conversation, &query.subject) {
        (Some(id), None) => Selection::Conversation(id.clone()),
        (None, Some(subject)) => Selection::Subject(subject.clone()),
        _ => return Err(Problem::invalid("give exactly one of `conversation` and `subject`")),
    };
    let checkpoint: Option<Checkpoint> = query.checkpoint.map(|text| text.parse()).transpose()?;
    let detail = if query.redact { Detail::Redacted } else { Detail::Full };
    if detail == Detail::Full {
        visit.require_right_to_reveal()?;
    }
    let made = visit.read(move |_, reader| {
        let mut bundle = Vec::new();
        match &checkpoint {
            Some(checkpoint) => reader.export_against(checkpoint, &selection, detail, &mut bundle)?,
            None => reader.export(&selection, detail, &mut bundle)?,
        };
        // They are listed afterwards, so that one which was opened meanwhile cannot leave unrecorded.
        let mut ids = BTreeSet::from_iter(query.conversation);
        if let Some(subject) = &query.subject {
            ids.extend(reader.by_subject(subject)?.conversations.into_iter().map(|state| state.id));
        }
        Ok((bundle, ids))
    });
    let (bundle, ids) = made.await?;
    if detail == Detail::Full {
        let reason = query.reason.map_or_else(|| "exported".to_owned(), |why| format!("exported: {why}"));
        for id in ids {
            visit.reveal(&id, Some(reason.clone())).await?;
        }
    }
    let headers = [(header::CONTENT_TYPE, JSON_LINES), (header::CONTENT_DISPOSITION, "attachment")];
    Ok((headers, bundle).into_response())
}

/// Gives all that any agent was told in one person's conversations, as a document for that person.
#[derive(Deserialize, JsonSchema)]
struct PersonalQuery {
    /// The person. Repeat it for each name that they have.
    #[expect(dead_code, reason = "each of its values is read from the query")]
    subject: String,
    /// Whether to show the person's own sensitive values. It is for operators, and is recorded in each conversation.
    #[serde(default)]
    reveal: bool,
    /// Why they are revealed, for the record.
    reason: Option<String>,
}

impl PersonalQuery {
    /// Reads the record and draws it. A reveal is recorded before anything is given.
    async fn draw(self, visit: Visit, draw: fn(&PersonalRecord) -> Handled) -> Handled {
        let Self { reveal, reason, .. } = self;
        visit.query.all("subject").try_for_each(check::subject)?;
        if reveal {
            visit.require_right_to_reveal()?;
        }
        let made = visit.read(move |visit, reader| {
            let record = reader.personal_record(visit.query.all("subject"), reveal)?;
            Ok((draw(&record)?, record.conversations))
        });
        let (response, conversations) = made.await?;
        for conversation in conversations.iter().filter(|_| reveal) {
            visit.reveal(&conversation.told.conversation, reason.clone()).await?;
        }
        Ok(response)
    }
}

async fn told(visit: Visit, _: String, query: PersonalQuery) -> Handled {
    query.draw(visit, |record| Ok(Json(record).into_response())).await
}

async fn personal_report(visit: Visit, _: String, query: PersonalQuery) -> Handled {
    let draw = |record: &PersonalRecord| match record.conversations.is_empty() && record.unreadable.is_empty() {
        true => Err(AuditError::NoMatch.into()),
        false => Ok(page(report::personal_html(record))),
    };
    query.draw(visit, draw).await
}

/// Gives a conversation as one self-contained HTML page.
#[derive(Deserialize, JsonSchema)]
struct ReportQuery {
    /// Shows it as it was after this record.
    at: Option<usize>,
    /// Whether to show sensitive values. It is for operators, and is recorded under their name.
    #[serde(default)]
    reveal: bool,
    /// Why they are revealed, for the record.
    reason: Option<String>,
}

async fn conversation_report(visit: Visit, id: String, query: ReportQuery) -> Handled {
    if query.reveal {
        visit.require_right_to_reveal()?;
        visit.reveal(&id, query.reason).await?;
    }
    let made = visit.read(move |visit, reader| {
        let (records, _, mask) = reads::history(visit, reader, &id)?;
        Ok(page(visit::report(&records, query.at, mask)?.to_html()))
    });
    made.await
}

fn page(html: String) -> Response {
    ([(header::CONTENT_SECURITY_POLICY, report::CONTENT_POLICY)], Html(html)).into_response()
}
