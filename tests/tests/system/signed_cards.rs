//! `card_keys`, from the configuration to the record, with a card that the official Python SDK signed.

use std::fs;

use a2a_ledger::testing::{Steps, TestAgent};
use a2a_ledger_tests::{AGENT, Sandbox};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

const SIGNED: &str = include_str!("../../../engine/wire/src/tests/signed_cards.jsonl");

/// Answers every request with the card, and gives its URL.
async fn publish(card: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let mut lines = BufReader::new(socket).lines();
            while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            let response =
                format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{card}", card.len());
            lines.get_mut().write_all(response.as_bytes()).await.unwrap();
        }
    });
    url
}

#[tokio::test]
async fn a_message_leaves_only_if_a_configured_key_signed_the_card() {
    let sandbox = Sandbox::new();
    let signed = Vec::from_iter(SIGNED.lines().map(|line| line.parse::<Value>().unwrap()));
    let [signer, stranger] = [0, 2].map(|line| signed[line]["key"].as_str().unwrap());
    fs::write(sandbox.path().join("stranger.pem"), stranger).unwrap();
    fs::write(sandbox.path().join("both.pem"), [stranger, signer].concat()).unwrap();
    let agent = TestAgent::scripted(|_| Steps::new().complete()).start().await.unwrap();
    let url = publish(signed[0]["card"].to_string()).await;
    let trust = |keys| {
        sandbox
            .configure_agent(&url, &format!("endpoint = '{}/rpc'\nstreaming = false\ncard_keys = {keys}", agent.url()))
    };

    trust("'stranger.pem'");
    sandbox.json(0, &["open", "trip"]).await;
    let refused: Value = sandbox.run(&["--json", "send", "trip", AGENT, "Pay"]).await.stdout.parse().unwrap();
    assert_eq!(refused["state"], "not_sent", "{refused}");
    assert!(refused["error"].as_str().unwrap().contains("not signed by any") && agent.journal().ran.is_empty());

    trust("['stranger.pem', 'both.pem']");
    assert_eq!(sandbox.json(0, &["send", "trip", AGENT, "Pay"]).await["state"], "completed");
    assert!(sandbox.json(0, &["log", "trip"]).await.to_string().contains(r#""signed_by":"k1""#));
}
