use a2a_ledger::testing::TestAgent;
use a2a_ledger_tests::{AGENT, CHAT, Cluster, Running, Sandbox, external, free_port};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

const TOKEN: &str = "test-root-token";

struct Server {
    process: Child,
    url: String,
}

impl Server {
    /// With the keys `master` and `signing`. Its cluster port is the one after its own.
    async fn start(sandbox: &Sandbox) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let url = format!("http://{address}");
        let mut command = Command::new(external("servers/bin/vault"));
        command.args([
            "server",
            "-dev",
            "-dev-no-store-token",
            "-dev-root-token-id",
            TOKEN,
            "-dev-listen-address",
            &address,
        ]);
        command.env_clear().env("HOME", sandbox.path());
        let server = Self { process: super::start(&mut command, &format!("{url}/v1/sys/health")).await, url };
        a2a_ledger_tests::eventually(async || server.try_post("sys/mounts/transit", json!({"type": "transit"})).await)
            .await;
        server.post("transit/keys/master", json!({})).await;
        server.post("transit/keys/signing", json!({"type": "ed25519"})).await;
        server
    }

    async fn try_post(&self, path: &str, body: Value) -> Option<()> {
        let request = super::http().post(format!("{}/v1/{path}", self.url)).header("X-Vault-Token", TOKEN);
        request.body(body.to_string()).send().await.unwrap().status().is_success().then_some(())
    }

    async fn post(&self, path: &str, body: Value) {
        assert!(self.try_post(path, body).await.is_some(), "{path}");
    }

    fn settings(&self) -> String {
        format!("[keys]\nvault = '{}'\nmaster = 'master'\n", self.url)
    }
}

async fn run(sandbox: &Sandbox, variables: &[(&str, &str)], code: i32, args: &[&str]) -> Value {
    let mut command = sandbox.command(&[&["--json"], args].concat());
    Running::start(command.env("VAULT_TOKEN", TOKEN).envs(variables.iter().copied())).finish().await.exits(code).json()
}

#[tokio::test]
#[ignore = "needs Vault"]
async fn vault_holds_the_master_key_and_the_signing_key() {
    let sandbox = Sandbox::unaudited();
    let agent = TestAgent::echo().start().await.unwrap();
    let mut vault = Server::start(&sandbox).await;
    sandbox.configure_agent(agent.url(), &(vault.settings() + "signing = 'signing'"));
    run(&sandbox, &[], 0, &["send", CHAT, AGENT, "Hello"]).await;
    let public_key = run(&sandbox, &[], 0, &["checkpoint", "--out", "first.json"]).await["public_key"].take();

    vault.post("transit/keys/signing/rotate", json!({})).await;
    assert_eq!(run(&sandbox, &[], 0, &["checkpoint", "--out", "second.json"]).await["public_key"], public_key);
    run(&sandbox, &[], 0, &["export", CHAT, "--out", "bundle"]).await;
    sandbox.json(0, &["verify", "--bundle", "bundle", "--public-key", public_key.as_str().unwrap()]).await;
    sandbox.configure(vault.settings());
    let unsigned = run(&sandbox, &[], 2, &["checkpoint", "--out", "third.json"]).await;
    assert!(unsigned.to_string().contains("a signer holds"), "{unsigned}");

    let refused = run(&sandbox, &[("VAULT_TOKEN", "wrong-token")], 1, &["show", CHAT]).await.to_string();
    assert!(refused.contains("403") && !refused.contains("wrong-token"), "{refused}");
    run(&sandbox, &[], 0, &["verify", "--checkpoint", "first.json"]).await;
    vault.process.kill().await.unwrap();
    let away = run(&sandbox, &[], 1, &["open", "other"]).await["error"].take();
    assert!(away["reason"] == "key_manager" && away.to_string().contains("cannot be reached"), "{away}");
}

#[tokio::test]
#[ignore = "needs Vault and PostgreSQL"]
async fn a_master_key_moves_into_vault_is_rotated_there_and_moves_out() {
    let directory = Sandbox::unaudited();
    let vault = Server::start(&directory).await;
    let digits = "ab".repeat(32);
    let own_key = [("A2A_LEDGER_MASTER_KEY", &*digits)];
    for (sandbox, version) in [(&directory, 2), (&Sandbox::at(Cluster::shared().new_ledger()).without_audit(), 3)] {
        run(sandbox, &own_key, 0, &["fact", CHAT, "city", "Lisbon"]).await;
        let shown = run(sandbox, &own_key, 0, &["show", CHAT]).await;
        sandbox.configure(vault.settings());
        run(sandbox, &own_key, 0, &["rekey"]).await;

        vault.post("transit/keys/master/rotate", json!({})).await;
        run(sandbox, &[], 0, &["rekey"]).await;
        vault.post("transit/keys/master/config", json!({"min_decryption_version": version})).await;
        assert_eq!(run(sandbox, &[], 0, &["show", CHAT]).await, shown);

        std::fs::rename(sandbox.path().join("a2a-ledger.toml"), sandbox.path().join("old.toml")).unwrap();
        run(sandbox, &own_key, 2, &["show", CHAT]).await;
        run(sandbox, &own_key, 0, &["rekey", "--old-config", "old.toml"]).await;
        assert_eq!(run(sandbox, &own_key, 0, &["show", CHAT]).await, shown);
    }
}
