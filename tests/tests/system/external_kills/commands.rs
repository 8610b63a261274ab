//! Each process gives one command, so kills also fall while the ledger is opened, closed and handed on.

use std::{
    cell::Cell,
    fs,
    time::{Duration, Instant},
};

use a2a_ledger_tests::Output;
use futures::future::join_all;
use serde_json::Value;
use tokio::time::sleep;

use super::{Round, TURNS, in_rounds};

/// Each has a process of its own at all times, which is either writing or waiting for the lock.
const USERS: usize = 2;

struct Loop<'a> {
    round: &'a Round,
    /// How long a command holds the lock, lately. Kills are spread over that time.
    span: Cell<Duration>,
}

impl Loop<'_> {
    /// Runs a command again and again, until it lives to give its answer.
    async fn insist(&self, args: &[&str]) -> Output {
        loop {
            let mut process = self.round.sandbox.spawn(&[&["--json"], args].concat());
            let holder = format!("process {} ", process.id());
            let locked_at = Cell::new(None);
            let moment = async {
                while !fs::read_to_string(self.round.sandbox.ledger().join("lock"))
                    .is_ok_and(|it| it.starts_with(&holder))
                {
                    sleep(Duration::from_millis(2)).await;
                }
                locked_at.set(Some(Instant::now()));
                sleep(self.span.get().mul_f64(rand::random_range(0.0..1.5))).await;
            };
            let killed = tokio::select! {
                () = process.exited() => false,
                () = moment, if !self.round.is_over() => true,
            };
            if killed {
                process.start_kill();
            }
            let output = process.finish().await;
            let Some(code) = output.code else {
                assert!(killed, "it died by itself: {output:?}");
                // It may have printed its turn, and been killed while it closed the log.
                let printed = serde_json::from_str(&output.stdout).ok();
                self.round
                    .acknowledged
                    .borrow_mut()
                    .extend(printed.filter(|turn: &Value| turn["message_id"].is_string()));
                self.round.kills.update(|kills| kills + 1);
                // Slow commands are seldom seen to end, so each kill stretches the span a little.
                self.span.set(self.span.get().mul_f64(1.03));
                continue;
            };
            if let Some(locked_at) = locked_at.get() {
                self.span.set((self.span.get() * 7 + locked_at.elapsed()) / 8);
            }
            if code != 1 || output.json()["error"]["reason"] != "locked" {
                return output;
            }
        }
    }

    async fn converse(&self) {
        while !self.round.is_over() {
            let (id, agent) = self.round.next_conversation();
            let mut end = "done";
            for (key, state) in TURNS {
                let output = self.insist(&["send", &id, agent, &format!("{key} for {id}"), "--key", key]).await;
                let turn = output.json();
                self.round.acknowledged.borrow_mut().push(turn.clone());
                if turn["escalation"]["reason"] == "in_doubt" {
                    end = "escalated";
                    break;
                }
                assert_eq!(turn["state"], state, "{output:?}");
            }
            let output = self.insist(&["end", &id, "--as", end]).await;
            assert_eq!(output.json()["status"], end, "{output:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python and Node"]
async fn kills_at_random_moments_duplicate_nothing_and_lose_nothing() {
    in_rounds(20, async |round| {
        let run = Loop { round, span: Cell::new(Duration::from_millis(200)) };
        join_all((0..USERS).map(|_| run.converse())).await;
    })
    .await;
}
