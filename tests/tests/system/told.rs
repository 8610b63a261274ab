//! What `told` and `who-knows` report, against what the agents themselves saw.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use a2a_ledger::{
    Agent, Conversation, End, Error, Fact, Ledger, OnDoubt, Outcome, Part, Reason, Resolve,
    audit::{Inquiry, Learned},
    testing::{Fault, Journal, Method, Received, Steps, TestAgent},
    view::{AgentTold, Delivery, Told},
};
use a2a_ledger_tests::{Sandbox, soon};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use serde_json::{Value, json};

const AGENTS: [&str; 2] = ["flights", "hotels"];
const FACTS: [&str; 3] = ["passport", "address", "booking"];

fn script(message: &Received) -> Steps {
    match message.text().split(' ').next() {
        Some("ask") => Steps::new().ask(format!("What about {}?", message.message_id)),
        Some("want") => Steps::new().ask("Your passport?"),
        Some("reply") => Steps::reply("Noted"),
        Some("fail") => Steps::new().fail("No"),
        _ => Steps::new().artifact("echo", message.parts.clone()).complete(),
    }
}

fn fault(rng: &mut ChaCha8Rng) -> Fault {
    let fault = match rng.random_range(0..5) {
        0 => return Fault::status(503).retry_after(Duration::ZERO),
        1 => Fault::status(500),
        2 => Fault::error(-32602),
        3 => Fault::body("<html>"),
        _ => Fault::disconnect(),
    };
    if rng.random() { fault.after_running() } else { fault }
}

/// Each value that a fact has had, with its name and version. No two are alike, so a plain search finds each.
type Values = Vec<(&'static str, u32, String)>;

async fn random_step(rng: &mut ChaCha8Rng, trip: &Conversation, agents: &[TestAgent], values: &mut Values) {
    let index = rng.random_range(0..AGENTS.len());
    if rng.random_bool(0.3) {
        let name = *FACTS.choose(rng).unwrap();
        let value = format!("V{}", rng.random_range(10_000_000..99_999_999));
        let fact = Fact::new(name, value.clone());
        let fact = if rng.random() { fact.share(AGENTS[index]) } else { fact.on_request(AGENTS[index]) };
        let version = trip.record(if name == "passport" { fact.sensitive() } else { fact }).await.unwrap();
        return values.push((name, version, value));
    }
    match rng.random_range(0..10) {
        0..4 => agents[index].inject(Method::Send, fault(rng)),
        4 => agents[index].forget(),
        _ => {}
    }
    let verb = ["ask", "want", "reply", "fail", "echo"].choose(rng).unwrap();
    let value = values.choose(rng).filter(|_| rng.random()).map_or("nothing", |(.., value)| value);
    let sending = match rng.random() {
        true => trip.send(AGENTS[index], format!("{verb} {value}")),
        false => trip.send(AGENTS[index], *verb).part(Part::data(json!({"note": value}))),
    };
    match soon(if rng.random_bool(0.3) { sending.new_task() } else { sending }).await {
        Ok(Outcome::Escalated(it)) if it.reason() != Reason::RepeatedQuestion => {
            let how = if rng.random() { Resolve::Resend } else { Resolve::Drop };
            // A slower search may have settled it meanwhile.
            let resolved = soon(trip.resolve(it.turn().turn, how)).await;
            assert!(matches!(resolved, Ok(_) | Err(Error::Refused(_))), "{resolved:?}");
        }
        Ok(_) | Err(Error::Refused(_)) => {}
        Err(error) => panic!("{error}"),
    }
}

/// The message ids and parts that reached an agent, whether or not it ran them.
fn arrived(journal: &Journal) -> BTreeSet<(String, String)> {
    let messages = journal.calls_of(Method::Send).map(|call| &call.params["message"]);
    messages.map(|it| (it["messageId"].as_str().unwrap().to_owned(), it["parts"].to_string())).collect()
}

fn check(seed: u64, told: &AgentTold, journal: &Journal, values: &Values) {
    let reported = told.turns.iter().map(|sent| (sent.message_id.to_string(), json!(sent.parts).to_string()));
    let arrived = arrived(journal);
    assert_eq!(reported.collect::<BTreeSet<_>>(), arrived, "seed {seed}");
    for sent in told.turns.iter().filter(|sent| sent.delivery == Delivery::Confirmed) {
        assert!(journal.ran.iter().any(|ran| ran.message_id == *sent.message_id), "seed {seed}: {sent:?}");
    }
    let seen = values.iter().filter(|(.., value)| arrived.iter().any(|(_, parts)| parts.contains(value)));
    let seen: BTreeSet<_> = seen.map(|(name, version, _)| (*name, *version)).collect();
    assert_eq!(
        told.facts.iter().map(|it| (it.name.as_str(), it.version)).collect::<BTreeSet<_>>(),
        seen,
        "seed {seed}"
    );
    for fact in &told.facts {
        let (name, newest, _) = values.iter().rfind(|(name, ..)| fact.name == *name).unwrap();
        assert_eq!(fact.stale, !seen.contains(&(*name, *newest)), "seed {seed}: {fact:?}");
    }
}

async fn random_conversation(seed: u64) -> Told {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let sandbox = Sandbox::new();
    let mut builder = Ledger::builder(sandbox.ledger()).answer(["passport"], "passport");
    let mut agents = Vec::new();
    for name in AGENTS {
        let agent = TestAgent::scripted(script).streaming(rng.random()).listing(rng.random()).start().await.unwrap();
        let on_doubt = *[OnDoubt::Escalate, OnDoubt::ResendIfAbsent, OnDoubt::Resend].choose(&mut rng).unwrap();
        builder = builder.agent(name, Agent::new(agent.url()).on_doubt(on_doubt).settle(Duration::from_millis(20)));
        agents.push(agent);
    }
    let ledger = builder.open().await.unwrap();
    let trip = ledger.conversation("trip").open().await.unwrap();
    let mut values = Values::new();
    for _ in 0..24 {
        random_step(&mut rng, &trip, &agents, &mut values).await;
    }
    soon(trip.end(End::Abandoned)).await.unwrap();
    let told = Told::of(&ledger.reader().conversation("trip").unwrap().unwrap());
    for (name, agent) in AGENTS.iter().zip(&agents) {
        check(seed, &told.agents.get(*name).cloned().unwrap_or_default(), &agent.journal(), &values);
    }
    told
}

#[tokio::test(flavor = "multi_thread")]
async fn told_equals_what_the_agents_received_in_random_conversations_with_faults() {
    let mut seen = BTreeMap::<&str, usize>::new();
    for told in futures::future::join_all((0..40).map(random_conversation)).await {
        for agent in told.agents.values() {
            let counts = [
                ("confirmed", agent.turns.iter().filter(|it| it.delivery == Delivery::Confirmed).count()),
                ("possible", agent.turns.iter().filter(|it| it.delivery == Delivery::Possible).count()),
                ("declared", agent.facts.iter().filter(|it| it.declared).count()),
                ("undeclared", agent.facts.iter().filter(|it| !it.declared).count()),
                ("stale", agent.facts.iter().filter(|it| it.stale).count()),
                ("refused", agent.refused.len()),
            ];
            counts.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
        }
    }
    assert!(seen.len() == 6 && seen.values().all(|&count| count >= 10), "too little was exercised: {seen:?}");
}

/// Two customers. Flights issues Ada's booking, which is passed on to hotels, and is told both passports.
async fn two_customers() -> Sandbox {
    let sandbox = Sandbox::new();
    let flights = TestAgent::scripted(|_| Steps::new().artifact("ticket", ["Booked as QX7P2K9"]).complete());
    let flights = flights.start().await.unwrap();
    let hotels = TestAgent::echo().start().await.unwrap();
    let builder = Ledger::builder(sandbox.ledger()).agent("flights", flights.url()).agent("hotels", hotels.url());
    let ledger = builder.agent("cars", "http://127.0.0.1:1").open().await.unwrap();

    let ada = ledger.conversation("trip-1").subject("ada").subject("ada's son").open().await.unwrap();
    ada.record(Fact::new("passport", "X1234567").share("flights").sensitive()).await.unwrap();
    ada.record(Fact::new("note", "=HYPERLINK(\"x\")").share("hotels")).await.unwrap();
    let Outcome::Completed(booked) = ada.send("flights", "To Lisbon").await.unwrap() else { panic!("not booked") };
    let ticket = booked.reference("ticket").unwrap();
    ada.record(Fact::new("booking", "QX7P2K9").source(ticket.clone())).await.unwrap();
    ada.send("hotels", "A room").artifact(ticket).await.unwrap();
    ada.send("cars", "X1234567").await.unwrap_err();
    ada.record(Fact::new("passport", "Y7654321")).await.unwrap();

    let ben = ledger.conversation("trip-2").subject("ben").open().await.unwrap();
    ben.record(Fact::new("passport", "Z5550001").on_request("flights").sensitive()).await.unwrap();
    ben.send("flights", "I hold z 555 0001").await.unwrap();
    ben.send("hotels", "A room").await.unwrap();
    ledger.shutdown().await;
    sandbox
}

fn pick(rows: &Value, fields: &[&str]) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| fields.iter().map(|field| row[field].clone()).collect::<Value>())
        .collect()
}

#[tokio::test]
async fn who_knows_looks_across_conversations_by_fact_and_by_subject() {
    let sandbox = two_customers().await;
    let ask = async |args: &[&str]| sandbox.json(0, &[&["who-knows"], args].concat()).await;
    let fields = ["conversation", "agent", "value", "how", "stale"];

    let passports = ask(&["--fact", "passport"]).await;
    assert_eq!(passports["agents"], json!(["flights"]));
    let expected = json!([
        ["trip-1", "flights", "[masked]", "declared", true],
        ["trip-2", "flights", "[masked]", "undeclared", false]
    ]);
    assert_eq!(pick(&passports["disclosures"], &fields), expected);

    let bens = ask(&["--fact", "passport", "--subject", "ben", "--reveal"]).await;
    assert_eq!(pick(&bens["disclosures"], &["value"]), json!([["Z5550001"]]));
    assert_eq!(ask(&["--subject", "ben"]).await["agents"], json!(["flights", "hotels"]));
    assert_eq!(
        ask(&["--fact", "pasport"]).await,
        json!({"agents": [], "disclosures": [], "unreadable": [], "near_matches": [], "conversations": 0})
    );
    sandbox.json(2, &["who-knows"]).await;

    let inquiry = Inquiry::default().fact("booking").subject("ada's son");
    let booking = a2a_ledger::Reader::open(sandbox.ledger()).unwrap().who_knows(&inquiry).unwrap();
    let how: Vec<_> = booking.disclosures.iter().map(|it| (it.agent.as_str(), it.how)).collect();
    assert_eq!(how, [("flights", Learned::Gave), ("hotels", Learned::Undeclared)]);
}

#[tokio::test]
async fn told_shows_sources_artifacts_and_refusals() {
    let sandbox = two_customers().await;
    let told = sandbox.json(0, &["told", "trip-1"]).await;
    let [cars, flights, hotels] = ["cars", "flights", "hotels"].map(|agent| &told["agents"][agent]);
    let parts = json!([{"text": "To Lisbon"}, {"text": "\n\nKnown facts:\n- passport: [masked]"}]);
    assert_eq!(pick(&flights["turns"], &["turn", "delivery", "parts"]), json!([[1, "confirmed", parts]]));
    assert!(flights["turns"][0]["endpoint"].as_str().unwrap().starts_with("http://127.0.0.1:"));
    assert_eq!(pick(&hotels["facts"], &["name", "declared"]), json!([["booking", false], ["note", true]]));
    assert_eq!(hotels["facts"][0]["source"]["artifact"], hotels["artifacts"][0]["from"]);
    assert_eq!(hotels["artifacts"][0]["from"]["agent"], "flights");
    assert_eq!((&cars["turns"], pick(&cars["refused"], &["facts"])), (&json!([]), json!([[["passport"]]])));

    let one = sandbox.json(0, &["told", "trip-1", "hotels"]).await;
    assert_eq!(one["agents"], json!({"hotels": hotels}));
    assert!(sandbox.run(&["told", "trip-1", "hotel"]).await.exits(2).stderr.contains("hotels"));
    sandbox.json(2, &["told", "trip-3"]).await;
    let text = sandbox.run(&["told", "trip-1"]).await.exits(0).stdout;
    for expected in ["cars was sent nothing", "Kept from it: passport", "Passed on artifact ticket", "stale"] {
        assert!(text.contains(expected), "{text}");
    }
}

#[tokio::test]
async fn csv_holds_no_formula() {
    let sandbox = two_customers().await;
    for (command, lines) in [(&["told", "trip-1", "--csv"][..], 9), (&["who-knows", "--subject", "ada", "--csv"], 5)] {
        let csv = sandbox.run(command).await.exits(0).stdout;
        assert!(csv.starts_with("conversation,agent,") && csv.contains(r#","'=HYPERLINK(""x"")","#), "{csv}");
        assert_eq!(csv.lines().count(), lines, "{csv}");
    }
}

#[tokio::test]
async fn who_knows_finds_a_subjects_value_in_a_conversation_that_never_recorded_it() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.configure(format!("[agents.flights]\nurl = '{0}'\n[agents.hotels]\nurl = '{0}'", agent.url()));
    for line in [
        "open march --subject ada",
        "open june --subject ada",
        "send june hotels x-123-4567",
        "fact march passport X1234567 --sensitive --share flights",
        "send march flights Seat",
        "fact june passport Y7654321 --share flights",
        "send june flights Seat",
    ] {
        sandbox.json(0, &Vec::from_iter(line.split(' '))).await;
    }
    let answer = sandbox.json(0, &["who-knows", "--fact", "passport", "--subject", "ada"]).await;
    assert_eq!(answer["agents"], json!(["flights", "hotels"]));
    let fields = ["conversation", "agent", "how", "recorded_in", "value"];
    let expected = json!([
        ["march", "flights", "declared", null, "[masked]"],
        ["june", "flights", "declared", null, "[masked]"],
        ["june", "hotels", "undeclared", "march", "[masked]"],
    ]);
    assert_eq!(pick(&answer["disclosures"], &fields), expected);
}

#[tokio::test]
async fn a_configured_agent_that_was_never_written_to_was_told_nothing_and_any_other_name_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.configure("[agents.hotels]\nurl = 'http://127.0.0.1:9001'");
    sandbox.json(0, &["open", "trip"]).await;

    let told = &sandbox.json(0, &["told", "trip", "hotels"]).await["agents"]["hotels"];

    assert_eq!([&told["turns"], &told["facts"]], [&serde_json::Value::Array(Vec::new()); 2]);
    assert_eq!(sandbox.json(2, &["told", "trip", "hotles"]).await["error"]["reason"], "unknown_agent");
}
