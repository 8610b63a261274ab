//! Operators at the inbox: what they are told, what stays in place, and what reaches the agents.

use a2a_ledger::{
    Agent, Fact, Part, Reason, TurnState,
    testing::{Fault, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{Cluster, Expect, Judge, Sandbox, Sdk, impatient};
use futures::{StreamExt, stream};
use projections::Lookup;
use serde_json::json;

use super::script::Script;
use crate::console::{ACME, Served};

async fn payments() -> TestAgent {
    TestAgent::scripted(|_| Steps::reply("Paid")).listing(false).start().await.unwrap()
}

/// It asks whether to book what it is sent, and takes any answer.
async fn bookings() -> TestAgent {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        true => Steps::new().artifact("booking", ["Booked"]).complete(),
        false => Steps::new().ask(format!("Shall I book {}?", message.text())),
    });
    agent.start().await.unwrap()
}

/// It asks for leave to run a tool, as an agent on ADK does.
async fn refunds() -> TestAgent {
    let args = json!({"originalFunctionCall": {"name": "refund", "args": {"amount": 80}}});
    let call = json!({"id": "7", "name": "adk_request_confirmation", "args": args});
    let request: Part =
        serde_json::from_value(json!({"data": call, "metadata": {"adk_type": "function_call"}})).unwrap();
    let agent = TestAgent::scripted(move |message| match message.is_answer() {
        true => Steps::new().complete(),
        false => Steps::new().ask(request.clone()),
    });
    agent.start().await.unwrap()
}

/// Each of these opens a conversation of acme's, and leaves it waiting for a person.
impl Served {
    async fn acmes(&self, id: &str, turns: u32) -> a2a_ledger::Conversation {
        self.ledger.conversation(id).label("tenant", "acme").turns(turns).open().must().await
    }

    async fn question(&self, id: &str, agent: &str, text: &str) {
        self.acmes(id, 9).await.send(agent, text).must().await;
    }

    async fn held(&self, id: &str, messages: &[&str]) {
        let chat = self.acmes(id, 1).await;
        chat.send("payments", "Hello").must().await;
        for message in messages {
            chat.send("payments", *message).new_task().must().await.escalates(Reason::TurnBudget);
        }
    }

    /// The agent must be about to lose the message.
    async fn doubt(&self, id: &str) {
        let chat = self.acmes(id, 9).await;
        chat.record(Fact::new("amount", "129 EUR").share("payments")).must().await;
        chat.send("payments", "Pay the deposit").must().await.escalates(Reason::InDoubt);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and Node: run tests/external.sh"]
async fn operators_are_told_what_happened_and_nothing_moves_or_is_lost() {
    let (payments, flights, hotels, refunds) = (payments().await, bookings().await, bookings().await, refunds().await);
    let agents = [("payments", &payments), ("flights", &flights), ("hotels", &hotels), ("refunds", &refunds)];
    let served = Served::with(|_| agents.map(|(name, agent)| (name, impatient(agent))).into()).await;
    for id in ["lisbon", "porto", "faro", "braga"] {
        payments.inject(Method::Send, Fault::disconnect());
        served.doubt(id).await;
    }
    served.held("evora", &["Pay 40 EUR"]).await;
    served.held("sintra", &["Pay Ann 10 EUR", "Pay Bob 20 EUR"]).await;
    served.question("madeira", "flights", "a flight to Funchal").await;
    served.question("azores", "flights", "a flight to Horta").await;
    served.question("tavira", "hotels", "a room").await;
    served.question("refund", "refunds", "Refund the deposit").await;
    let claim = served.acmes("claim", 9).await;
    let invoice = Part::bytes("An invoice").with_filename("invoice.txt");
    claim.send("payments", "Pay 900 EUR").part(invoice).needs_approval("It is over 500 EUR").must().await;

    let mut script = Script::start("inbox", &served.url, &[ACME]);
    let both = [&payments, &flights];
    let refuse = async { both.iter().for_each(|agent| agent.inject(Method::Send, Fault::error(-32602).always())) };
    script.when_asked("refuse every message", refuse).await;
    let heal = async {
        both.iter().for_each(|agent| agent.heal());
        drop(hotels);
    };
    script.when_asked("take them again, and stop hotels", heal).await;
    script.when_asked("change the draft", claim.record(Fact::new("iban", "DE02").share("payments")).must()).await;
    script.finish().await;

    let paid = Vec::from_iter(payments.journal().ran.iter().map(|it| it.parts[0].as_text().unwrap().to_owned()));
    let count = |text| paid.iter().filter(|paid| *paid == text).count();
    assert_eq!(["Pay the deposit", "Pay Ann 10 EUR", "Pay Bob 20 EUR", "Pay 900 EUR"].map(count), [3, 0, 1, 1]);
    assert_eq!(served.sandbox.stored("braga").turns()[0].attempts.len(), 2);
    assert_eq!(refunds.journal().ran[1].parts[0].as_data().unwrap()["response"]["confirmed"], false);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and Node: run tests/external.sh"]
async fn three_hundred_items_are_filtered_paged_and_settled_together() {
    let (payments, flights) = (payments().await, bookings().await);
    let served = Served::with(|_| vec![("payments", impatient(&payments)), ("flights", impatient(&flights))]).await;
    let ask = async |number: usize| {
        let text = if number < 3 { "first class" } else { "a seat" };
        served.question(&format!("trip-{number}"), "flights", text).await;
    };
    stream::iter(0..3).for_each(ask).await;
    stream::iter(3..240).for_each_concurrent(16, ask).await;
    payments.inject(Method::Send, Fault::disconnect().times(60));
    stream::iter(0..60).for_each_concurrent(20, async |number| served.doubt(&format!("bill-{number}")).await).await;

    let mut script = Script::start("crowd", &served.url, &[]);
    script.when_asked("refuse five", async { payments.inject(Method::Send, Fault::error(-32602).times(5)) }).await;
    script.finish().await;

    assert_eq!((payments.journal().ran.len(), flights.journal().ran.len()), (55, 240 + 47 + 2));
    assert_eq!(served.sandbox.stored("trip-0").turns().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, the Python SDK and PostgreSQL: run tests/external.sh"]
async fn operators_at_two_replicas_answer_an_agent_that_streams() {
    let agent = Sdk::PythonV1.start("flights", &["--hold", "working"]).await;
    let database = Cluster::shared().new_ledger();
    let replica = || Served::on(Sandbox::at(&database), |_| vec![("flights", Agent::new(agent.url()))]);
    let (one, other) = (replica().await, replica().await);
    tokio::join!(one.question("lisbon", "flights", "To Lisbon"), async { agent.release(&agent.until_ran(1).await) });

    let mut script = Script::start("replicas", &one.url, &[&other.url, ACME]);
    script.when_asked("finish the task", async { agent.release(&agent.until_ran(2).await) }).await;
    script.finish().await;

    let state = one.sandbox.stored("lisbon");
    assert!(state.threads()["flights"].route.as_ref().unwrap().streaming);
    assert_eq!((state.turns().len(), state.turns()[1].state(), agent.ran().len()), (2, TurnState::Completed, 2));
}
