//! The example of a claims service, killed at each of its steps.

use a2a_ledger::{
    Reason, Status,
    testing::{Gate, Steps, TestAgent},
};
use a2a_ledger_tests::{Running, Sandbox, eventually, soon};
use reqwest::Method;
use serde_json::{Value, json};

use crate::console::http;

const IBAN: &str = "DE02120300000000202051";

struct Service<'a> {
    sandbox: &'a Sandbox,
    process: Running,
    url: String,
}

impl<'a> Service<'a> {
    async fn start(sandbox: &'a Sandbox, agents: [&TestAgent; 2]) -> Self {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_claims"));
        let mut process = Running::start(command.arg(sandbox.ledger()).args(agents.map(TestAgent::url)).arg("0"));
        let url = process.line().await.strip_prefix("Listening on ").unwrap().to_owned();
        Self { sandbox, process, url }
    }

    async fn kill_and_restart(self, agents: [&TestAgent; 2]) -> Self {
        self.process.kill().await;
        Self::start(self.sandbox, agents).await
    }

    async fn ask(&self, staff: &str, method: Method, path: &str, body: String) -> (u16, String) {
        let request = http().request(method, format!("{}{path}", self.url)).header("x-staff", staff);
        let response = soon(request.header("content-type", "application/json").body(body).send()).await.unwrap();
        (response.status().as_u16(), soon(response.text()).await.unwrap())
    }

    async fn get(&self, staff: &str, path: &str) -> (u16, String) {
        self.ask(staff, Method::GET, path, String::new()).await
    }

    async fn post(&self, staff: &str, path: &str, body: Value) -> u16 {
        self.ask(staff, Method::POST, path, body.to_string()).await.0
    }

    async fn file(&self, id: &str, amount: u64) {
        let filing = json!({"customer": "customer-42", "story": "A pipe burst", "amount": amount, "iban": IBAN});
        assert_eq!(self.post("clerk@acme", &format!("/claims/{id}"), filing).await, 202);
    }

    async fn approve(&self, staff: &str) -> u16 {
        self.post(staff, "/console/api/v1/approve", json!({"conversation": "c-17", "turn": 2})).await
    }

    async fn until_held(&self) {
        let is_held = |open: &a2a_ledger::view::Escalation| open.reason == Reason::Approval;
        self.sandbox.until("c-17", |state| state.view().escalations.iter().any(is_held)).await;
    }
}

async fn agent(steps: Steps) -> TestAgent {
    TestAgent::scripted(move |_| steps.clone()).start().await.unwrap()
}

#[tokio::test]
async fn a_claim_is_checked_approved_and_paid_once_through_a_kill_at_each_step() {
    let sandbox = Sandbox::new();
    let [received, checking, paying] = [Gate::new(), Gate::new(), Gate::new()];
    let checks = Steps::new().progress("Reading the claim").wait(&checking).artifact("risk", ["low risk"]).complete();
    let fraud = agent(checks.unseen_until(&received)).await;
    let old_bank = agent(Steps::new().complete()).await;
    let bank = agent(Steps::new().wait(&paying).artifact("receipt", ["Paid"]).complete()).await;

    // The check has run, and its reply has not come.
    let service = Service::start(&sandbox, [&fraud, &old_bank]).await;
    service.file("c-17", 9000).await;
    soon(fraud.until(|journal| journal.ran.len() == 1)).await;
    let service = service.kill_and_restart([&fraud, &old_bank]).await;
    received.open();
    service.file("c-17", 9000).await;

    // The check is at work.
    sandbox.until_following("c-17", 1).await;
    let service = service.kill_and_restart([&fraud, &old_bank]).await;
    checking.open();
    assert_eq!(service.get("clerk@acme", "/claims/c-17/progress/1").await, (200, "Reading the claim\n".to_owned()));

    // The payment waits for its first approval, and then for its second.
    service.until_held().await;
    let service = service.kill_and_restart([&fraud, &old_bank]).await;
    assert_eq!(service.approve("lead@other").await, 404);
    assert_eq!(service.approve("lead@acme").await, 200);
    let service = service.kill_and_restart([&fraud, &old_bank]).await;
    service.approve("lead@acme").await;
    service.until_held().await;

    // The bank moves, so what was approved is no longer what would go.
    let moving = async |staff| service.ask(staff, Method::PUT, "/agents/payments", bank.url().to_owned()).await.0;
    assert_ne!(moving("lead@acme").await, 204);
    assert_eq!(moving("admin").await, 204);
    let service = service.kill_and_restart([&fraud, &bank]).await;
    assert_eq!(service.approve("chief@acme").await, 200);
    service.until_held().await;
    assert!(bank.journal().ran.is_empty());

    // The payment is at work.
    let approving = service.approve("lead@acme");
    tokio::select! {
        status = approving => assert_eq!(status, 200),
        _ = bank.until(|journal| journal.ran.len() == 1) => {}
    }
    sandbox.until_following("c-17", 2).await;
    let service = service.kill_and_restart([&fraud, &bank]).await;
    paying.open();

    // It is over.
    let claim = sandbox.until("c-17", |state| state.status == Status::Done).await.view();
    let service = service.kill_and_restart([&fraud, &bank]).await;
    assert_eq!([&fraud, &old_bank, &bank].map(|agent| agent.journal().ran.len()), [1, 0, 1]);
    assert!(bank.journal().ran[0].text().contains(IBAN) && !fraud.journal().ran[0].text().contains(IBAN));
    let approvers = Vec::from_iter(claim.turns[1].approvals.iter().map(|approval| approval.by.as_str()));
    assert_eq!(approvers, ["lead@acme", "chief@acme", "lead@acme"]);
    let notes = Vec::from_iter(claim.notes.iter().map(|note| (&*note.text, &*note.by)));
    assert_eq!(notes, [("A pipe burst", "clerk@acme"), ("Pay in full", "triage model")]);

    let (_, record) = service.get("clerk@acme", "/customers/customer-42").await;
    assert!(record.contains("A pipe burst") && record.contains("payments"), "{record}");
    assert!(!service.get("clerk@other", "/customers/customer-42").await.1.contains("A pipe burst"));
    assert_eq!(service.get("clerk@other", "/claims/c-17/progress/1").await.0, 404);
    service.process.kill().await;
}

#[tokio::test]
async fn a_clerk_cannot_approve_their_claim_change_its_account_or_hide_an_amount() {
    let sandbox = Sandbox::new();
    let fraud = agent(Steps::new().artifact("risk", ["low risk"]).complete()).await;
    let bank = agent(Steps::new().complete()).await;
    let service = Service::start(&sandbox, [&fraud, &bank]).await;
    service.file("c-17", 9000).await;
    service.until_held().await;
    assert_eq!(service.approve("clerk@acme").await, 409);

    let filing =
        json!({"customer": "customer-42", "story": "A pipe burst", "amount": 9000, "iban": "NL91ABNA0417164300"});
    assert_eq!(service.post("clerk@acme", "/claims/c-17", filing).await, 409);

    let parts = json!([{"data": {"amount": 5}}, {"data": {"amount": 9000}}]);
    let send = json!({"conversation": "c-18", "agent": "payments", "text": "Pay", "parts": parts});
    let (_, turn) = service.ask("clerk@acme", Method::POST, "/console/api/v1/send", send.to_string()).await;
    assert!(turn.contains("exactly one amount"), "{turn}");
    assert!(bank.journal().ran.is_empty());
    service.process.kill().await;
}

#[tokio::test]
async fn small_claims_are_each_paid_once_wherever_a_kill_falls() {
    let sandbox = Sandbox::new();
    let fraud = agent(Steps::new().artifact("risk", ["low risk"]).complete()).await;
    let bank = agent(Steps::new().artifact("receipt", ["Paid"]).complete()).await;
    let mut service = Service::start(&sandbox, [&fraud, &bank]).await;
    let claims = 1..=8;
    for records in claims.clone() {
        service.file(&format!("c-{records}"), records).await;
        let filed = sandbox.reader().head().unwrap();
        let is_due = || sandbox.reader().head().unwrap() >= filed + records - 1;
        let is_over = || sandbox.stored(&format!("c-{records}")).status != Status::Open;
        eventually(async || (is_due() || is_over()).then_some(())).await;
        service = service.kill_and_restart([&fraud, &bank]).await;
    }
    for amount in claims {
        // A kill just as a message left can leave it in doubt, which is for a person to settle.
        let is_over = |state: &a2a_ledger::ConversationState| state.status == Status::Done || state.needs_attention();
        let claim = sandbox.until(&format!("c-{amount}"), is_over).await;
        let is_for_it = |paid: &&a2a_ledger::testing::Received| paid.parts[0].as_data().unwrap()["amount"] == amount;
        assert_eq!(bank.journal().ran.iter().filter(is_for_it).count(), usize::from(claim.status == Status::Done));
    }
    service.process.kill().await;
}
