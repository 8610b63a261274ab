//! A master key, from the environment or from a key manager. These run on both stores.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use a2a_ledger::{
    End, Error, LogError, Reader,
    keys::{KeyError, KeyManager, Keyring, rekey},
    testing::TestAgent,
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Running, Sandbox, ledger_files, soon};
use serde_json::Value;

/// Runs the binary with the master key and the old one, each given as the digit that fills it.
async fn run(sandbox: &Sandbox, digits: [&str; 2], code: i32, args: &[&str]) -> Value {
    let keys = ["A2A_LEDGER_MASTER_KEY", "A2A_LEDGER_OLD_MASTER_KEY"].into_iter().zip(digits);
    let keys = keys.filter(|(_, digit)| !digit.is_empty()).map(|(name, digit)| (name, digit.repeat(64)));
    Running::start(sandbox.command(&[&["--json"], args].concat()).envs(keys)).finish().await.exits(code).json()
}

#[tokio::test]
async fn a_master_key_is_added_and_changed_in_place() {
    let sandbox = Sandbox::unaudited();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.finish_conversations(&agent, &["kept", "early", "late"]).await;
    sandbox.json(0, &["erase", "early", "--yes"]).await;
    sandbox.json(0, &["checkpoint", "--out", "checkpoint.json"]).await;
    let shown = sandbox.json(0, &["show", "kept"]).await;
    let clear = sandbox.ledger().is_dir().then(|| ledger_files(&sandbox.ledger())["keys"].clone());

    assert_eq!(run(&sandbox, ["a", ""], 0, &["show", "kept"]).await, shown, "a reader leaves clear keys as they are");
    run(&sandbox, ["", ""], 2, &["rekey"]).await;
    run(&sandbox, ["a", ""], 0, &["open", "new"]).await;
    if let Some(clear) = clear {
        // The ledger's three secrets and the first conversation's key, by the layout in `key_file.rs`.
        for key in clear[32..128].chunks(32).chain([&clear[160..192]]) {
            assert!(ledger_files(&sandbox.ledger()).values().all(|file| file.windows(32).all(|bytes| bytes != key)));
        }
    }
    run(&sandbox, ["b", "c"], 2, &["rekey"]).await;
    for _ in ["changes it", "is repeated"] {
        run(&sandbox, ["b", "a"], 0, &["rekey"]).await;
    }
    for (digit, why) in [("", "is not set"), ("a", "is not the one")] {
        for command in [&["show", "kept"], &["open", "other"]] {
            assert!(run(&sandbox, [digit, ""], 2, command).await.to_string().contains(why));
        }
    }

    let new = ["b", ""];
    run(&sandbox, new, 0, &["erase", "late", "--yes"]).await;
    run(&sandbox, new, 0, &["reindex"]).await;
    assert_eq!(run(&sandbox, new, 0, &["verify", "--checkpoint", "checkpoint.json"]).await["erased"], 2);
    run(&sandbox, new, 0, &["backup", "copy", "--with-keys"]).await;
    assert_eq!(run(&sandbox, new, 0, &["show", "kept", "--ledger", "copy"]).await, shown);
    run(&sandbox, ["", ""], 2, &["show", "kept", "--ledger", "copy"]).await;
}

/// A key manager that counts its calls, and can be made to refuse them.
#[derive(Clone, Default)]
struct Manager {
    calls: Arc<AtomicUsize>,
    refuses_to_unwrap: Arc<AtomicBool>,
}

impl KeyManager for Manager {
    fn wrap(&self, key: &[u8]) -> Result<Vec<u8>, KeyError> {
        self.calls.fetch_add(1, SeqCst);
        Ok(key.iter().map(|byte| !byte).collect())
    }

    fn unwrap(&self, wrapped: &[u8]) -> Result<Vec<u8>, KeyError> {
        if self.refuses_to_unwrap.load(SeqCst) { Err("it is away".into()) } else { self.wrap(wrapped) }
    }
}

#[tokio::test]
async fn a_key_manager_is_called_for_no_turn_and_its_absence_loses_nothing() {
    let sandbox = Sandbox::unaudited();
    let agent = TestAgent::echo().start().await.unwrap();
    let manager = Manager::default();
    let keyring = || Keyring::managed(manager.clone());
    let builder = || sandbox.builder().agent(AGENT, agent.url()).keyring(keyring());
    let (ledger, chat) = Sandbox::open(builder()).await;
    manager.refuses_to_unwrap.store(true, SeqCst);
    chat.send(AGENT, "Hello").must().await;
    ledger.conversation("other").open().must().await.end(End::Done).must().await;
    assert_eq!(manager.calls.load(SeqCst), 2, "one key was wrapped, and unwrapped to be sure");
    soon(ledger.shutdown()).await;

    let away = LogError::KeyManager("it is away".to_owned());
    assert_eq!(soon(builder().open()).await.err(), Some(Error::Log(away.clone())));
    manager.refuses_to_unwrap.store(false, SeqCst);
    let half_working = Manager { refuses_to_unwrap: Arc::new(true.into()), ..Manager::default() };
    assert_eq!(rekey(sandbox.ledger(), &keyring(), &Keyring::managed(half_working)).await, Err(away));
    let reader = Reader::open_with(sandbox.ledger(), &keyring()).unwrap();
    assert_eq!(
        (reader.verify().unwrap().conversations, reader.conversation(CHAT).unwrap().unwrap().turns_used()),
        (2, 1)
    );
}
