//! An insurer's claims service, which can be killed at any point and started again.
//!
//! A claim is checked for fraud and then paid. A payment over 1,000 waits for two people. Each insurer is a tenant, whose
//! staff see only its own claims. All that the customer, the model and the staff said is on record.
//!
//! ```sh
//! cargo run --example claims --features console -- ./ledger FRAUD_URL PAYMENTS_URL &
//!
//! curl localhost:8080/claims/c-17 -H 'X-Staff: clerk@acme' \
//!     --json '{"customer": "customer-42", "story": "A pipe burst", "amount": 9000, "iban": "DE02120300000000202051"}'
//! curl localhost:8080/claims/c-17/progress/1 -H 'X-Staff: clerk@acme'
//! curl localhost:8080/console/api/v1/inbox -H 'X-Staff: lead@acme'
//! curl localhost:8080/console/api/v1/approve -H 'X-Staff: lead@acme' --json '{"conversation": "c-17", "turn": 2}'
//! curl localhost:8080/customers/customer-42 -H 'X-Staff: clerk@acme'
//! curl -X PUT localhost:8080/agents/payments -H 'X-Staff: admin' -d http://127.0.0.1:9003
//! ```
//!
//! `X-Staff` stands for what a real service's sign-in would establish, so this one listens on loopback only.

use std::{convert::Infallible, env, time::Duration};

use a2a_ledger::{
    Conversation, End, Error, Fact, Filter, Ledger, Note, Outcome, Part, Progress, Proposal, Status, Verdict,
    console::{Caller, Console},
    report,
};
use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Path, Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::{get, post, put},
};
use futures::stream;
use serde::Deserialize;
use serde_json::json;
use tokio::{net::TcpListener, task::spawn_blocking};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (Some(dir), Some(fraud), Some(payments)) = (env::args().nth(1), env::args().nth(2), env::args().nth(3)) else {
        return Err("usage: claims LEDGER_DIR FRAUD_URL PAYMENTS_URL [PORT]".into());
    };
    let port: u16 = env::args().nth(4).map_or(Ok(8080), |port| port.parse())?;
    let ledger = Ledger::builder(dir)
        .agent("fraud", fraud)
        .agent("payments", payments)
        .policy(|proposal: Proposal| async move { Ok(judge(&proposal)) })
        .approval_limit(Duration::from_secs(5 * 24 * 60 * 60))
        .open()
        .await?;
    resume(&ledger).await?;

    let service = Router::new()
        .route("/claims/{id}", post(file))
        .route("/claims/{id}/progress/{turn}", get(progress))
        .route("/customers/{subject}", get(personal_record))
        .route("/agents/{name}", put(move_agent))
        .nest("/console", Console::new(&ledger).router())
        .layer(middleware::from_fn_with_state(ledger, sign_in));
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, service).await?)
}

/// The ledger asks this about every turn, so the console and the command line cannot get round it either.
fn judge(proposal: &Proposal) -> Verdict {
    // Every part is read, or a small amount could carry a large one past the check.
    let amounts = proposal.draft.parts.iter().filter_map(|part| Some(part.as_data()?.get("amount")?.as_u64()));
    let amounts = Vec::from_iter(amounts);
    match amounts.as_slice() {
        _ if proposal.agent != "payments" => Verdict::Allow,
        [Some(..=1000)] => Verdict::Allow,
        [Some(_)] => Verdict::hold_for(2, "a payment over 1,000"),
        _ => Verdict::deny("a payment needs exactly one amount"),
    }
}

/// Whoever makes a request, with the part of the ledger that they may see.
#[derive(Clone)]
struct Staff {
    name: String,
    ledger: Ledger,
}

async fn sign_in(State(ledger): State<Ledger>, mut request: Request, next: Next) -> Response {
    let name = request.headers().get("x-staff").and_then(|name| name.to_str().ok()).unwrap_or_default().to_owned();
    let caller = Caller::operator(&name);
    let (caller, ledger) = match name.split_once('@') {
        Some((_, insurer)) => (caller.confined("tenant", insurer), ledger.confined("tenant", insurer)),
        None if name == "admin" => (caller, ledger),
        None => return StatusCode::UNAUTHORIZED.into_response(),
    };
    request.extensions_mut().insert(caller);
    request.extensions_mut().insert(Staff { name, ledger });
    next.run(request).await
}

#[derive(Deserialize)]
struct Filing {
    customer: String,
    story: String,
    amount: u64,
    iban: String,
}

/// A client that gets no response files the claim again, which changes nothing. Another account or amount is refused.
async fn file(
    Extension(staff): Extension<Staff>,
    Path(id): Path<String>,
    Json(filing): Json<Filing>,
) -> Handled<StatusCode> {
    let opening = staff.ledger.conversation(id).label("kind", "claim").agents(["fraud", "payments"]);
    let claim = opening.subject(filing.customer).by(&staff.name).open().await?;
    claim.record(Fact::new("iban", filing.iban).share("payments").sensitive()).by(&staff.name).key("iban").await?;
    let filed = Note::new("filing", filing.story).data(json!({"amount": filing.amount}));
    claim.note(filed).by(&staff.name).reason("as the customer told it").key("filing").await?;
    tokio::spawn(settle_or_report(claim));
    Ok(StatusCode::ACCEPTED)
}

/// Takes up the claims that were open when the service last stopped.
async fn resume(ledger: &Ledger) -> Result<(), Box<dyn std::error::Error>> {
    let mut filter = Some(Filter::default().label("kind", "claim").status(Status::Open));
    while let Some(wanted) = filter.take() {
        let reader = ledger.reader();
        let (page, wanted) = spawn_blocking(move || (reader.list(&wanted), wanted)).await?;
        let page = page?;
        for open in &page.conversations {
            tokio::spawn(settle_or_report(ledger.get(&open.id).await?));
        }
        filter = page.next.map(|next| wanted.page(next));
    }
    Ok(())
}

async fn settle_or_report(claim: Conversation) {
    if let Err(error) = settle(&claim).await {
        eprintln!("A claim could not be settled: {error}");
    }
}

/// Every command has a key, so running this again from the top does only what is left.
async fn settle(claim: &Conversation) -> Result<(), Error> {
    let state = claim.state().await?;
    let Some(filing) = state.notes().iter().find(|note| note.kind == "filing") else { return Ok(()) };
    let amount = &filing.data["amount"];

    let check = claim.send("fraud", &*filing.text).key("check").await?;
    // Any other outcome waits in the inbox, or has failed for a person to see.
    let Outcome::Completed(checked) = &check else { return Ok(()) };
    let finding = checked.text().unwrap_or_default();
    let is_sound = finding == "low risk";
    let decision = Note::new("decision", if is_sound { "Pay in full" } else { "Refer to an investigator" });
    claim.note(decision).by("triage model").reason(finding).key("decision").await?;
    if !is_sound {
        return claim.end(End::Escalated).await.map(drop);
    }

    // It goes in the name of whoever filed the claim, who therefore cannot approve it.
    let payment = claim.send("payments", Part::data(json!({"amount": amount}))).by(&*filing.by);
    let payment = payment.key("pay").start().await?;
    match claim.outcome_once_decided(payment.turn()).await? {
        Outcome::Completed(_) => claim.end(End::Done).reason("paid").await.map(drop),
        Outcome::Failed(_) => claim.end(End::Escalated).reason("not paid").await.map(drop),
        _ => Ok(()),
    }
}

/// What an agent says while it works on a turn, a line at a time, whichever request or process began the turn.
async fn progress(Extension(staff): Extension<Staff>, Path((id, turn)): Path<(String, u32)>) -> Handled<Body> {
    let pending = staff.ledger.get(id).await?.attach(turn).await?;
    Ok(Body::from_stream(stream::unfold(pending, async |mut pending| {
        let line = match pending.progress().await.ok()?? {
            Progress::Status(parts) => parts.iter().filter_map(Part::as_text).chain(["\n"]).collect(),
            _ => String::new(),
        };
        Some((Ok::<_, Infallible>(line), pending))
    })))
}

/// All that any agent was told about a customer, as a page to hand to them.
async fn personal_record(Extension(staff): Extension<Staff>, Path(subject): Path<String>) -> Handled<Html<String>> {
    let reader = staff.ledger.reader();
    let record = spawn_blocking(move || reader.personal_record([subject], false)).await.map_err(|_| Error::Stopped)?;
    Ok(Html(report::personal_html(&record.map_err(Error::from)?)))
}

/// The ledger refuses this to a tenant's staff. A payment that was approved for the old address needs approving again.
async fn move_agent(Extension(staff): Extension<Staff>, Path(name): Path<String>, url: String) -> Handled<StatusCode> {
    staff.ledger.set_agent(name, url).by(&staff.name).reason("it has moved").await?;
    Ok(StatusCode::NO_CONTENT)
}

type Handled<T> = Result<T, Problem>;

struct Problem(Error);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match &self.0 {
            Error::UnknownConversation => StatusCode::NOT_FOUND,
            Error::Refused(_) => StatusCode::CONFLICT,
            Error::Invalid(_) | Error::TooLarge(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, self.0.to_string()).into_response()
    }
}
