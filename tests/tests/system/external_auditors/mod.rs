//! What a stranger can check: with the verifier in Python, and with Go's packages for transparency logs.

mod alterations;

use std::fs;

use a2a_ledger::{Fact, audit::Checkpoint, testing::TestAgent};
use a2a_ledger_tests::{AGENT, Expect, Output, Running, Sandbox, external, soon};
use tokio::process::Command;

use crate::{
    manual::{blocks, shows},
    samples,
};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");

async fn run(program: &str, sandbox: &Sandbox, args: &[&str]) -> Output {
    Running::start(Command::new(external(program)).args(args).current_dir(sandbox.path())).finish().await
}

async fn python(sandbox: &Sandbox, args: &[&str]) -> Output {
    run("auditor/bin/python", sandbox, &[&[&*format!("{DOCS}/verify.py")], args].concat()).await
}

fn public_key(sandbox: &Sandbox) -> String {
    sandbox.reader().checkpoint().unwrap().signer().to_string()
}

/// Adds a turn to the conversation `trip-7`, and then other conversations' records until the log has `records`.
async fn grow(sandbox: &Sandbox, records: u64) -> Checkpoint {
    let agent = TestAgent::echo().start().await.unwrap();
    // Otherwise a sample's conversations would expire meanwhile, and add records.
    let ledger = sandbox.builder().agent(AGENT, agent.url()).on_demand().open().must().await;
    let trip = ledger.conversation("trip-7").subject("sample").open().must().await;
    trip.record(Fact::new(format!("bags-{records}"), 2).share(AGENT)).must().await;
    // It is large enough to be stored apart from its record.
    trip.send(AGENT, "To Lisbon, in Zoë's name. ".repeat(200)).must().await;
    let others = (ledger.reader().head().unwrap()..records).map(async |number| {
        ledger.conversation(format!("stranger-{number}")).open().await.unwrap();
    });
    soon(futures::future::join_all(others)).await;
    soon(ledger.shutdown()).await;
    sandbox.reader().checkpoint().unwrap()
}

fn save(sandbox: &Sandbox, name: &str, document: impl ToString) {
    fs::write(sandbox.path().join(name), document.to_string()).unwrap();
}

#[tokio::test]
#[ignore = "needs Python's cryptography; run tests/external.sh"]
async fn external_the_auditors_walk_through_needs_only_the_python_verifier() {
    let page = fs::read_to_string(format!("{DOCS}/evidence.md")).unwrap();
    let sandbox = Sandbox::new();
    save(&sandbox, "monday.json", grow(&sandbox, 20).await);
    grow(&sandbox, 40).await;
    let page = page.replace("HEX", &public_key(&sandbox));
    let [operator, auditor] = Vec::from_iter(blocks(&page, "console"))[..] else { panic!("the page has changed") };
    for line in operator.lines().filter_map(|line| line.strip_prefix("$ a2a-ledger ")) {
        sandbox.run(&Vec::from_iter(line.split(' '))).await.exits(0);
    }
    fs::remove_dir_all(sandbox.ledger()).unwrap();

    let steps = Vec::from_iter(auditor.split("$ python3 verify.py ").skip(1));
    assert_eq!(steps.len(), 3);
    for (command, expected) in steps.into_iter().map(|step| step.split_once('\n').unwrap()) {
        let output = python(&sandbox, &Vec::from_iter(command.split(' '))).await.exits(0);
        assert!(shows(&output.stdout, expected), "{output:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Python's cryptography; run tests/external.sh"]
async fn external_postgres_keeps_the_tree_that_its_proofs_come_from() {
    let sandbox = Sandbox::at(a2a_ledger_tests::Cluster::shared().new_ledger());
    save(&sandbox, "old", grow(&sandbox, 200).await);
    save(&sandbox, "new", grow(&sandbox, 530).await);
    sandbox.json(0, &["verify", "--checkpoint", "old", "--checkpoint", "new"]).await;
    sandbox.json(0, &["consistency", "old", "new", "--out", "proof"]).await;
    sandbox.json(0, &["export", "trip-7", "--checkpoint", "new", "--out", "bundle"]).await;
    let key = public_key(&sandbox);
    python(&sandbox, &["consistency", &key, "old", "new", "proof"]).await.exits(0);
    python(&sandbox, &["bundle", &key, "new", "bundle"]).await.exits(0);
}

#[tokio::test]
#[ignore = "needs Go and Python's cryptography; run tests/external.sh"]
async fn external_go_and_python_accept_the_proofs_of_a_log_that_began_in_format_1() {
    let sandbox = samples::copy_of("v1/ledger");
    let key = public_key(&sandbox);
    // The first is of a ledger that has yet to be upgraded. The sizes lie around the tree's stored subtrees.
    let mut sizes = vec![sandbox.reader().head().unwrap()];
    save(&sandbox, "0", sandbox.reader().checkpoint().unwrap());
    for (name, records) in (1..).zip([256, 300, 777]) {
        let checkpoint = grow(&sandbox, records).await;
        sizes.push(checkpoint.position());
        save(&sandbox, &name.to_string(), checkpoint);
    }
    assert_eq!(sizes[1..], [256, 300, 777]);

    for (old, new) in [("0", "0"), ("0", "1"), ("1", "2"), ("1", "3"), ("2", "3")] {
        sandbox.json(0, &["consistency", old, new, "--out", "proof"]).await;
        sandbox.json(0, &["verify", "--consistency", "proof", "--checkpoint", old, "--checkpoint", new]).await;
        python(&sandbox, &["consistency", &key, old, new, "proof"]).await.exits(0);

        let exported =
            sandbox.json(0, &["export", "--subject", "sample", "--checkpoint", new, "--out", "bundle"]).await;
        assert!(!fs::read_to_string(sandbox.path().join("bundle")).unwrap().contains("stranger"));
        let ours = sandbox.json(0, &["verify", "--bundle", "bundle", "--checkpoint", new]).await;
        let theirs = python(&sandbox, &["bundle", &key, new, "bundle"]).await.exits(0);
        let limits = ours["cannot_show"].as_array().unwrap();
        assert!(limits.len() == 3 && limits.iter().all(|limit| theirs.stdout.contains(limit.as_str().unwrap())));

        let go = run("tlog", &sandbox, &[old, new, "proof", "bundle"]).await.exits(0);
        assert_eq!(go.stdout.trim(), exported["records"].to_string());
    }
    run("tlog", &sandbox, &["1", "3", "proof", "bundle"]).await.exits(1);
}
