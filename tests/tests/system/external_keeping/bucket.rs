use std::fs;

use a2a_ledger::{Bucket, Checkpoints, Error, Ledger};
use a2a_ledger_tests::{Cluster, Expect, Running, Sandbox, external, free_port, soon};
use futures::future::join_all;
use tokio::process::{Child, Command};

use crate::checkpoints::{OFTEN, grow_and_publish, status_when};

const USER: &str = "test-user";
const PASSWORD: &str = "test-password";

/// Serves the bucket `evidence`, whose objects are folders under the sandbox's `s3/evidence`.
async fn minio(sandbox: &Sandbox, port: u16) -> Child {
    let data = sandbox.path().join("s3");
    fs::create_dir_all(data.join("evidence")).unwrap();
    let mut command = Command::new(external("servers/bin/minio"));
    command.args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}")]).arg(data);
    command
        .env_clear()
        .env("HOME", sandbox.path())
        .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
    // It then looks for no update, and serves nothing but S3.
    command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
    super::start(&mut command, &format!("http://127.0.0.1:{port}/minio/health/cluster")).await
}

fn checkpoints(port: u16, folder: &str) -> Checkpoints {
    let bucket = Bucket::new(&format!("s3://evidence/{folder}")).unwrap().endpoint(format!("http://127.0.0.1:{port}"));
    Checkpoints::to_bucket(bucket.region("us-east-1").credentials(USER, PASSWORD)).every(OFTEN)
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn publishing_outlasts_an_outage_and_catches_a_rollback() {
    let sandbox = Sandbox::new();
    let port = free_port();
    let mut server = minio(&sandbox, port).await;
    let ledger = sandbox.builder().checkpoints(checkpoints(port, "ledger")).open().must().await;
    grow_and_publish(&ledger, "first").await;
    sandbox.json(0, &["backup", "old", "--with-keys"]).await;

    server.kill().await.unwrap();
    ledger.conversation("second").open().must().await;
    status_when(&ledger, |status| status.error.is_some()).await;
    let _server = minio(&sandbox, port).await;
    grow_and_publish(&ledger, "third").await;
    soon(ledger.shutdown()).await;

    let open_old = async |folder: &str, password: &str| {
        sandbox
            .configure(format!("[checkpoints]\nto = 's3://evidence/{folder}'\nendpoint = 'http://127.0.0.1:{port}'"));
        let mut command = sandbox.command(&["open", "fourth", "--ledger", "old", "--json"]);
        command.env("AWS_ACCESS_KEY_ID", USER).env("AWS_SECRET_ACCESS_KEY", password).env_remove("AWS_SESSION_TOKEN");
        Running::start(&mut command).finish().await
    };
    assert_eq!(open_old("ledger", PASSWORD).await.exits(1).json()["error"]["reason"], "rolled_back");
    let refused = open_old("ledger/restored", "wrong-password").await.exits(0).stderr;
    assert!(refused.contains("403") && !refused.contains("wrong-password"), "{refused}");
    assert_eq!(open_old("ledger/restored", PASSWORD).await.exits(0).stderr, "");
    assert_eq!(fs::read_dir(sandbox.path().join("s3/evidence/ledger/restored")).unwrap().count(), 1);
    // The folder within is no part of the original's place.
    let ledger = sandbox.builder().checkpoints(checkpoints(port, "ledger")).open().must().await;
    assert_eq!(ledger.checkpoint_status().unwrap().position, Some(3));
    soon(ledger.shutdown()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO and PostgreSQL"]
async fn replicas_that_publish_together_overwrite_nothing() {
    let sandbox = Sandbox::at(Cluster::shared().new_ledger());
    let port = free_port();
    let _server = minio(&sandbox, port).await;
    let open = || sandbox.builder().checkpoints(checkpoints(port, "shared")).open().must();
    let replicas = join_all([open(), open(), open()]).await;
    for (number, replica) in replicas.iter().cycle().take(6).enumerate() {
        replica.conversation(format!("chat-{number}")).open().must().await;
        let head = Some(replica.reader().head().unwrap());
        let seen =
            join_all(replicas.iter().map(|replica| status_when(replica, |status| status.position == head))).await;
        // A checkpoint that took another's place would have its own time.
        assert!(seen.iter().all(|status| status.time == seen[0].time), "{seen:?}");
    }
    soon(join_all(replicas.iter().map(Ledger::shutdown))).await;

    let stranger = Ledger::builder(sandbox.path().join("other")).checkpoints(checkpoints(port, "shared"));
    assert!(matches!(soon(stranger.open()).await, Err(Error::RolledBack(_))));
}
