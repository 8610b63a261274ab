//! Large parts, which are stored once and read when asked for, and the space that `compact` gives back.

use a2a_ledger::{
    ArtifactRef, End, Fact, Part, TurnState,
    audit::{self, Bundle, Detail, Selection},
    testing::{Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, soon};
use rand::{Rng, SeedableRng, rngs::StdRng};

/// Bytes that cannot be compressed.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(1).fill_bytes(&mut bytes);
    bytes
}

async fn returning_what_it_gets() -> TestAgent {
    TestAgent::scripted(|message| Steps::new().artifact("copy", message.parts.clone()).complete())
        .start()
        .await
        .unwrap()
}

#[tokio::test]
async fn the_guard_reads_a_stored_file_that_is_passed_on_after_a_restart() {
    let agent = returning_what_it_gets().await;
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let scan = Part::bytes([&noise(9000)[..], b" passport X1234567 "].concat());
    let outcome = chat.send(AGENT, scan.clone()).must().await.is(TurnState::Completed);
    let copy = ArtifactRef::new(AGENT, outcome.task_id(), &outcome.turn().artifacts[0].id);

    let (ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    chat.send(AGENT, "Again").artifact(copy.clone()).must().await;
    assert!(agent.journal().ran[1].parts[1] == scan);
    chat.record(Fact::new("passport", "X1234567").sensitive()).must().await;

    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    chat.send(AGENT, "Once more").artifact(copy).refused("sensitive").await;
}

#[tokio::test]
async fn a_file_is_exported_and_migrated_and_its_space_is_given_back_once_it_is_erased() {
    const BYTES: u64 = 600_000;
    let agent = returning_what_it_gets().await;
    let sandbox = Sandbox::new();
    sandbox.finish_conversations(&agent, &["other"]).await;
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let scan = noise(BYTES as usize);
    chat.send(AGENT, Part::bytes(&scan).with_filename("scan.pdf")).must().await.is(TurnState::Completed);
    chat.end(End::Done).must().await;
    soon(ledger.shutdown()).await;

    let reader = sandbox.reader();
    let files = sandbox.stored(CHAT).view().turns[0].files();
    assert!(files.iter().map(|file| (file.sent, file.to_bytes())).eq([true, false].map(|it| (it, Some(scan.clone())))));
    let mut bundle = Vec::new();
    reader.export(&Selection::Conversation(CHAT.into()), Detail::Full, &mut bundle).unwrap();
    assert!(Bundle::read(&bundle[..]).unwrap().conversations()[0].records == reader.records(CHAT).unwrap());

    let moved = Sandbox::new();
    audit::migrate(sandbox.ledger(), moved.ledger()).await.unwrap();
    let reader = moved.reader();
    assert!(reader.records(CHAT) == sandbox.reader().records(CHAT));
    let checkpoint = reader.checkpoint().unwrap();
    moved.json(0, &["erase", CHAT, "--yes"]).await;
    let compacted = moved.json(0, &["compact"]).await;
    assert_eq!(compacted["conversations"], 1);
    let [before, after] = ["bytes_before", "bytes_after"].map(|field| compacted[field].as_u64().unwrap());
    assert!(before < after + 2 * BYTES && after + BYTES * 9 / 10 < before, "{compacted}");
    assert_eq!(reader.verification().against(checkpoint).run().unwrap().conversations, 1);
}

#[tokio::test]
async fn compact_makes_no_ledger_and_says_who_has_one_that_it_cannot_reach() {
    let sandbox = Sandbox::new();
    let dir = sandbox.path().join("held");
    let args = ["--ledger", dir.to_str().unwrap(), "compact"];
    assert_eq!(sandbox.json(2, &args).await["error"]["reason"], "no_ledger");
    let _held = a2a_ledger::Ledger::builder(&dir).open().must().await;
    assert_eq!(sandbox.json(1, &args).await["error"]["reason"], "locked");
}
