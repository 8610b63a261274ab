use a2a_ledger::{
    Ledger, LogError, Reader,
    keys::{Keyring, rekey},
};
use a2a_ledger_tests::{Cluster, Expect, soon};

fn master(digit: &str) -> Keyring {
    Keyring::master_key(&digit.repeat(64)).unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_was_thought_gone_stores_no_key_under_the_old_master_key() {
    let cluster = Cluster::shared();
    // The lease is long, so that the replica does not renew it meanwhile.
    let url = cluster.new_ledger().replace('?', "?lease=3600&");
    let schema = url.rsplit('=').next().unwrap();
    let stale = Ledger::builder(&url).keyring(master("a")).open().must().await;
    stale.conversation("before").open().must().await;
    assert!(matches!(rekey(&url, &master("a"), &master("b")).await, Err(LogError::Locked(_))));

    let file = || cluster.sql(&format!("SELECT pg_relation_filenode('{schema}_keys.keys')"));
    let old_file = file();
    cluster.sql(&format!("DELETE FROM {schema}.replicas"));
    rekey(&url, &master("a"), &master("b")).await.unwrap();
    assert_ne!(file(), old_file, "the old rows must go with their file");
    assert!(soon(stale.conversation("after").open()).await.is_err());
    soon(stale.shutdown()).await;
    assert_eq!(Reader::open_with(&url, &master("b")).unwrap().verify().unwrap().conversations, 1);
}
