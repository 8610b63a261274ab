//! URLs as providers hand them out.

use a2a_ledger::Reader;
use a2a_ledger_tests::{Cluster, Sandbox};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_providers_url_works_or_the_error_says_what_to_change() {
    let cluster = Cluster::shared();
    let open = cluster.new_ledger();
    let guarded = open.replace("postgres@127.0.0.1", "guarded:open%20sesame@localhost");
    let authority = format!("sslrootcert={}", cluster.path().join("ca.pem").display());
    let trusting = format!("{guarded}&{authority}");
    let sandbox = Sandbox::at(&trusting);
    Sandbox::open(sandbox.builder()).await;

    for parameters in [
        "sslmode=require&channel_binding=require",
        "channel_binding=prefer&sslmode=prefer",
        "gssencmode=disable&sslsni=1&client_encoding=UTF8",
        "keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5",
        "ssl=true&target_session_attrs=primary&connect_timeout=10",
        "pgbouncer=true&connection_limit=1&supa=base-pooler.x",
        "sslmode=verify-ca&hostaddr=127.0.0.1",
    ] {
        assert_eq!(Reader::open(format!("{trusting}&{parameters}")).and_then(|it| it.head()), Ok(1), "{parameters}");
    }
    for (url, remedy) in [
        (format!("{guarded}&sslmode=require"), "add `sslrootcert=FILE`"),
        (format!("{}&sslmode=verify-ca", trusting.replace("localhost", "127.0.0.1")), "`hostaddr=ADDRESS`"),
        // This role is let in with no password, so nothing binds the channel.
        (format!("{}&{authority}&channel_binding=require", open.replace("127.0.0.1", "localhost")), "SCRAM"),
        (format!("{trusting}&gssencmode=require"), "remove `gssencmode`"),
        (format!("{trusting}&sslcrl=revoked.pem"), "`sslcrl`. Remove that parameter"),
        (format!("{}&sslmode=require", cluster.new_pooled_ledger("postgres")), "`sslmode=disable`"),
    ] {
        let refusal = Reader::open(url).unwrap_err().to_string();
        assert!(refusal.contains(remedy) && !refusal.contains("sesame"), "{refusal}");
    }
}
