//! Moving a ledger into PostgreSQL and back.

use std::path::Path;

use a2a_ledger::{
    Error, Ledger, LogError, Reader,
    audit::{self, AuditError, Selection},
    testing::TestAgent,
};
use a2a_ledger_tests::{CHAT, Cluster, Expect, Sandbox, soon};

use super::schema;

async fn refusal(place: impl AsRef<Path>) -> &'static str {
    match Ledger::builder(place.as_ref()).open().await {
        Err(Error::Log(error)) => error.reason(),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_ledger_moves_there_and_back_with_its_evidence() {
    let agent = TestAgent::echo().start().await.unwrap();
    let url = Cluster::shared().new_ledger();
    let home = Sandbox::new();
    let away = Sandbox::at(&url);
    let back = Sandbox::new();
    home.finish_conversations(&agent, &["kept", "erased"]).await;
    home.run(&["erase", "erased", "--yes"]).await.exits(0);
    home.reader().bookmark("billing").mark(3).unwrap();
    let checkpoint = home.reader().checkpoint().unwrap();

    home.run(&["migrate", &url]).await.exits(0);
    assert_eq!(refusal(home.ledger()).await, "moved");
    assert!(matches!(audit::migrate(home.ledger(), back.ledger()).await, Err(AuditError::Log(LogError::Moved(_)))));
    away.finish_conversations(&agent, &["later"]).await;
    let upkeep = [
        &["reindex"][..],
        &["export", "later", "--out", "bundle"],
        &["verify", "--bundle", "bundle"],
        &["backup", "copy"],
    ];
    for command in upkeep {
        away.run(command).await.exits(0);
    }
    assert_eq!(away.reader().verification().against(checkpoint.clone()).run().unwrap().conversations, 2);

    let running = away.builder().open().must().await;
    assert!(matches!(audit::migrate(&url, back.ledger()).await, Err(AuditError::Log(LogError::Locked(_)))));
    running.erase(Selection::Conversation("kept".to_owned())).must().await;
    soon(running.shutdown()).await;
    audit::migrate(&url, back.ledger()).await.unwrap();
    assert_eq!(refusal(&url).await, "moved");

    back.finish_conversations(&agent, &["last"]).await;
    let verified = back.reader().verification().against(checkpoint).run().unwrap();
    assert_eq!((verified.conversations, verified.erased), (2, 2));
    assert_eq!(back.reader().bookmark("billing").position(), Ok(3));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_migration_overwrites_nothing_and_is_finished_by_running_it_again() {
    let cluster = Cluster::shared();
    let home = Sandbox::new();
    let taken = cluster.new_ledger();
    let url = cluster.new_ledger();
    for place in [home.ledger(), taken.clone().into()] {
        soon(Sandbox::open(Ledger::builder(place)).await.0.shutdown()).await;
    }
    assert!(matches!(audit::migrate(home.ledger(), &taken).await, Err(AuditError::Taken(_))));

    audit::migrate(home.ledger(), &url).await.unwrap();
    // As if it had been cut short before its last step.
    cluster.sql(&format!("INSERT INTO {}.meta VALUES ('incoming', '')", schema(&url)));
    assert_eq!((refusal(home.ledger()).await, refusal(&url).await), ("moved", "unfinished_migration"));
    assert_eq!(audit::migrate(home.ledger(), &url).await, Ok(1));
    Ledger::builder(&url).open().must().await.get(CHAT).must().await;
    assert_eq!(Reader::open(&url).unwrap().verify().unwrap().conversations, 1);
}
