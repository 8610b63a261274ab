//! Runs the incident that `docs/incidents.md` walks through: each command on the page, and its regression test.

use std::{fs, path::Path, time::Duration};

use a2a_ledger::{
    Agent, Ledger, Outcome,
    testing::{Fault, Method, RecordedAgents, Steps, TestAgent},
};
use a2a_ledger_tests::{Sandbox, soon};

use crate::manual::{blocks, shows, start, steps};

const PAGE: &str = include_str!("../../../docs/incidents.md");
/// Stands on the page for the trace id that each run makes.
const TRACE: &str = "7c1d52e0a94b4f6e8d03b5a1c2f49e67";

#[tokio::test]
async fn the_incident_goes_as_the_manual_says() {
    let agent = TestAgent::scripted(|_| Steps::reply("Charged 129 EUR")).start().await.unwrap();
    agent.inject(Method::Send, Fault::status(504).after_running());
    let sandbox = Sandbox::new();
    sandbox.configure(format!("[agents.payments]\nurl = '{}'\non_doubt = 'resend'", agent.url()));
    sandbox.json(0, &["send", "order-1042", "payments", "Charge 129 EUR", "--key", "charge", "--by", "shop"]).await;
    assert_eq!(agent.journal().ran.len(), 2);
    drop(agent);
    fs::remove_file(sandbox.path().join("a2a-ledger.toml")).unwrap();
    fs::write(sandbox.path().join("fixed.toml"), blocks(PAGE, "toml").next().unwrap()).unwrap();

    let page = PAGE.replace(TRACE, &sandbox.stored("order-1042").trace_id());
    let mut commands = 0;
    for (command, expected) in steps(&page) {
        let mut running = start(&sandbox, command);
        let output = if command.contains("--serve") {
            [running.line().await, running.line().await, running.line().await].join("\n")
        } else {
            running.finish().await.exits(command.contains("--with").into()).stdout
        };
        assert!(shows(&output, expected), "`{command}` printed:\n{output}");
        commands += 1;
    }
    assert_eq!(commands, PAGE.matches("\n$ ").count());

    let scratch = Sandbox::new();
    soon(a_lost_reply_charges_once(&sandbox.path().join("order-1042.bundle"), &scratch.ledger())).await.unwrap();
    assert!(include_str!("incident.rs").contains(blocks(PAGE, "rust").next().unwrap()));
}

async fn a_lost_reply_charges_once(bundle: &Path, dir: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let agents = RecordedAgents::from_bundle(bundle).await?;
    let payments = Agent::new(agents.url("payments")).settle(Duration::from_millis(200));
    let ledger = Ledger::builder(dir).agent("payments", payments).open().await?;

    let order = ledger.conversation("order-1042").open().await?;
    let outcome = order.send("payments", "Charge 129 EUR").key("charge").await?;

    assert!(matches!(outcome, Outcome::Escalated(_)));
    assert_eq!(outcome.turn().attempts, 1);
    Ok(())
}
