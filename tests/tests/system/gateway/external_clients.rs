//! Unchanged clients, each through the gateway to an agent of the other protocol version.

use a2a_ledger::{
    Agent, Fact,
    host::{self, Done, Turn},
    testing::{Fault, Method},
};
use a2a_ledger_tests::{Expect, Running, Sandbox, Sdk, external, impatient};
use projections::Lookup;
use tokio::process::Command;

use super::{Served, asker};

const PASSPORT: &str = "X1234567";

/// `tests/agents/callers/lines.py` describes what passes between us.
struct Client(Running);

impl Client {
    fn start(mut command: Command) -> Self {
        Self(Running::start(command.args(["token-of-ana", "trip"])))
    }

    async fn say(&mut self, url: &str, text: &str, expected: &str) {
        self.0.write(format!("{url}/ {text}\n")).await;
        let shown = self.0.line().await;
        assert!(shown.contains(expected), "{url} showed {shown} for {text:?}");
    }

    /// The client shows the whole of what a hosted agent said in chunks.
    async fn hear_a_host(&mut self) {
        async fn greeter(turn: Turn) -> host::Result<Done> {
            for chunk in ["Good ", "morning, ", &*turn.text()] {
                turn.chunk("greeting", chunk.to_owned()).await?;
            }
            Ok(turn.complete())
        }
        let sandbox = Sandbox::new();
        let host = crate::host::Served::start(&sandbox, greeter).await;
        self.say(&host.url(), "Lisbon", "Good morning, Lisbon").await;
    }
}

fn python(environment: &str, script: &str) -> Command {
    let mut command = Command::new(external(&format!("{environment}/bin/python")));
    command.arg(format!("{}/{script}", env!("CARGO_MANIFEST_DIR")));
    command
}

/// Says each text to an agent in this role and expects what goes with it. Then meets a refusal, a wait and a doubt.
async fn converse(client: &mut Client, sdk: Sdk, role: &str, exchanges: &[(&str, &str)]) {
    let sandbox = Sandbox::new();
    let agent = sdk.start(role, &[]).await;
    let silent = asker().await;
    silent.inject(Method::Send, Fault::disconnect().always());
    let builder = sandbox.builder().agent("real", agent.url()).agent("silent", impatient(&silent));
    let served = Served::with(builder.agent("held", Agent::new(agent.url()).approval(true)), |gateway| gateway).await;
    let trip = served.ledger.conversation("trip").open().must().await;
    trip.record(Fact::new("passport", PASSPORT).sensitive()).must().await;
    let url = |agent: &str| format!("http://{}/agents/{agent}", served.address);

    for (text, expected) in exchanges {
        client.say(&url("real"), text, expected).await;
    }
    client.say(&url("real"), PASSPORT, "real may not know passport").await;
    client.say(&url("held"), "Pay", "waits for a person's approval").await;
    client.say(&url("silent"), "Pay", "is in doubt").await;

    let stored = sandbox.stored("trip");
    let counts = (agent.ran().len(), stored.turns().len(), stored.refused().len(), stored.anomalies().len());
    assert_eq!(counts, (exchanges.len(), exchanges.len() + 2, 1, 0), "something was tried again");
}

async fn book(client: &mut Client, sdk: Sdk) {
    converse(client, sdk, "flights", &[("To Lisbon", "Which city are you departing from?"), ("Berlin", "XA101")]).await;
}

#[tokio::test]
#[ignore = "needs Python: run tests/external.sh"]
async fn the_python_client_of_1_0() {
    book(&mut Client::start(python("python-v1", "agents/callers/sdk_v1.py")), Sdk::PythonV03).await;
}

#[tokio::test]
#[ignore = "needs Python and Node: run tests/external.sh"]
async fn the_python_client_of_0_3() {
    let mut client = Client::start(python("python-v03", "agents/callers/sdk_v03.py"));
    book(&mut client, Sdk::JsV1).await;
    client.hear_a_host().await;
}

#[tokio::test]
#[ignore = "needs Python and Node: run tests/external.sh"]
async fn the_javascript_client() {
    let mut command = Command::new("node");
    command.arg(external("node/js_caller.mjs"));
    book(&mut Client::start(command), Sdk::PythonV03).await;
}

#[tokio::test]
#[ignore = "needs Python: run tests/external.sh"]
async fn adk() {
    let mut client = Client::start(python("adk", "agents/callers/adk_remote.py"));
    book(&mut client, Sdk::PythonV03).await;
    client.hear_a_host().await;
}

/// Its client never names a task, so it answers as a sequential caller.
#[tokio::test]
#[ignore = "needs Python and Node: run tests/external.sh"]
async fn strands() {
    let mut client = Client::start(python("aws_strands", "agents/callers/strands_remote.py"));
    book(&mut client, Sdk::JsV1).await;
    client.hear_a_host().await;
}

#[tokio::test]
#[ignore = "needs Python and Node: run tests/external.sh"]
async fn the_manuals_example_stops_adk_from_forwarding_a_passport() {
    let sandbox = Sandbox::new();
    let (flights, hotels) = tokio::join!(Sdk::JsV1.start("echo", &[]), Sdk::JsV1.start("hotels", &[]));
    let builder = sandbox.builder().agent("flights", flights.url()).agent("hotels", hotels.url());
    let served = Served::with(builder, |gateway| gateway).await;
    let trip = served.ledger.conversation("trip").open().must().await;
    trip.record(Fact::new("passport", PASSPORT).sensitive().on_request("flights")).must().await;

    let mut example = python("adk", "../docs/adk_guard.py");
    example.args([&format!("http://{}", served.address), "token-of-ana"]);
    let shown = Running::start(&mut example).finish().await.exits(0).stdout;
    assert!(shown.contains("hotels may not know passport"), "{shown}");
    assert!(flights.ran()[0].parts[0]["text"].as_str().unwrap().contains(PASSPORT));
    assert_eq!(hotels.ran().len(), 0);
}
