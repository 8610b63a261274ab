//! The real binary, killed at random moments while it talks to agents on four real SDKs, with a reader beside it.
//!
//! `A2A_LEDGER_KILLS` sets how many kills there are.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    fs,
    time::{Duration, Instant},
};

use a2a_ledger::{
    Reader, TurnState,
    projections::{Event, Input, Record, view::TurnView},
};
use a2a_ledger_tests::{Output, Sandbox, Sdk, SdkAgent};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

const SDKS: [(&str, Sdk); 4] =
    [("python-v1", Sdk::PythonV1), ("js-v1", Sdk::JsV1), ("python-v03", Sdk::PythonV03), ("a2akit", Sdk::A2akit)];
/// Each has a process of its own at all times, which is either writing or waiting for the lock.
const USERS: usize = 2;

struct Loop {
    sandbox: Sandbox,
    wanted: usize,
    kills: Cell<usize>,
    conversations: Cell<usize>,
    /// How long a command holds the lock, lately. Kills are spread over that time.
    span: Cell<Duration>,
    /// Every turn that a command printed.
    acknowledged: RefCell<Vec<Value>>,
}

impl Loop {
    fn is_over(&self) -> bool {
        self.kills.get() >= self.wanted
    }

    /// Runs a command again and again, until it lives to give its answer.
    async fn insist(&self, args: &[&str]) -> Output {
        loop {
            let mut process = self.sandbox.spawn(&[&["--json"], args].concat());
            let (holder, locked_at) = (format!("process {} ", process.id()), Cell::new(None));
            let moment = async {
                while !fs::read_to_string(self.sandbox.ledger().join("lock")).is_ok_and(|it| it.starts_with(&holder)) {
                    sleep(Duration::from_millis(2)).await;
                }
                locked_at.set(Some(Instant::now()));
                sleep(self.span.get().mul_f64(rand::random_range(0.0..1.5))).await;
            };
            let killed = tokio::select! {
                () = process.exited() => false,
                () = moment, if !self.is_over() => true,
            };
            if killed {
                process.start_kill();
            }
            let output = process.finish().await;
            let Some(code) = output.code else {
                assert!(killed, "it died by itself: {output:?}");
                // It may have printed its turn, and been killed while it closed the log.
                let printed = serde_json::from_str(&output.stdout).ok();
                self.acknowledged.borrow_mut().extend(printed.filter(|turn: &Value| turn["message_id"].is_string()));
                self.kills.set(self.kills.get() + 1);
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
        while !self.is_over() {
            let number = self.conversations.replace(self.conversations.get() + 1);
            let (id, agent, mut end) = (format!("trip-{number}"), SDKS[number % SDKS.len()].0, "done");
            for (key, state) in [("book", "input_required"), ("city", "completed"), ("later", "completed")] {
                let output = self.insist(&["send", &id, agent, &format!("{key} for {id}"), "--key", key]).await;
                let turn = output.json();
                self.acknowledged.borrow_mut().push(turn.clone());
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

    /// Follows the log from this process, through one reader that stays open and new ones that verify.
    async fn read_beside(&self, seen: &mut Vec<Record>) {
        let (reader, mut position) = (self.sandbox.reader(), 0);
        for round in 0.. {
            let batch = reader.after(position, usize::MAX).expect("the log can be read at any moment");
            position = batch.reached;
            seen.extend(batch.records);
            let fresh = self.sandbox.reader();
            assert!(fresh.head().unwrap() >= position, "the log has become shorter");
            if round % 10 == 0 {
                fresh.verify().expect("the log verifies at any moment");
            }
            sleep(Duration::from_millis(200)).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs Python and Node"]
async fn kills_at_random_moments_duplicate_nothing_and_lose_nothing() {
    let agents = join_all(SDKS.map(|(_, sdk)| sdk.start("flights", &["--silent-ms", "10", "--delay-ms", "20"]))).await;
    let (kills, conversations, acknowledged) = Default::default();
    let wanted = std::env::var("A2A_LEDGER_KILLS").map_or(40, |kills| kills.parse().unwrap());
    let span = Cell::new(Duration::from_millis(200));
    let run = Loop { sandbox: Sandbox::new(), wanted, kills, conversations, span, acknowledged };
    let settings = |((name, _), agent): (&(&str, Sdk), &SdkAgent)| {
        format!("[agents.{name}]\nurl = '{}'\nsettle = '500ms'\n", agent.url())
    };
    run.sandbox.configure(SDKS.iter().zip(&agents).map(settings).collect::<String>());
    run.sandbox.json(0, &["open", "first"]).await;

    let mut seen = Vec::new();
    tokio::select! {
        _ = join_all((0..USERS).map(|_| run.converse())) => {}
        () = run.read_beside(&mut seen) => {}
    }
    let recovered = run.sandbox.run(&["recover"]).await;
    assert!(matches!(recovered.code, Some(0 | 3)), "{recovered:?}");

    let reader = run.sandbox.reader();
    reader.verify().unwrap();
    let records = reader.after(0, usize::MAX).unwrap().records;
    assert!(!seen.is_empty() && records.starts_with(&seen), "the reader saw a record that did not last");
    for shown in run.acknowledged.borrow().iter() {
        let state = run.sandbox.stored(shown["conversation"].as_str().unwrap());
        let stored = json!(TurnView::of(&state, &state.turns[shown["turn"].as_u64().unwrap() as usize - 1]));
        assert_eq!(stored["message_id"], shown["message_id"]);
        assert!(
            shown["state"] == "in_doubt"
                || (&stored["state"], &stored["artifacts"]) == (&shown["state"], &shown["artifacts"])
        );
    }
    println!("{} kills, {} conversations, {} records", run.kills.get(), run.conversations.get(), records.len());
    for ((name, _), agent) in SDKS.iter().zip(&agents) {
        judge(&reader, name, agent);
    }
}

/// Holds the log against an agent's own journal, and prints what became of the doubts.
fn judge(reader: &Reader, name: &str, agent: &SdkAgent) {
    let ran = agent.ran();
    let texts: BTreeSet<_> = ran.iter().map(|entry| entry.parts[0]["text"].to_string()).collect();
    assert_eq!(texts.len(), ran.len(), "{name} ran a message twice");
    let mut ran: BTreeMap<_, _> = ran.iter().map(|entry| (entry.message_id.as_str(), entry)).collect();
    let (mut turns, mut doubts, mut never_ran, mut ran_unseen) = (0, 0, 0, 0);
    for state in reader.conversations().map(Result::unwrap).filter(|state| state.threads.contains_key(name)) {
        let records = reader.records(&state.id).unwrap();
        let recoveries = records.iter().filter(|record| record.inputs.contains(&Input::Recovered));
        doubts += recoveries.flat_map(|it| &it.events).filter(|it| matches!(it, Event::DoubtRaised { .. })).count();
        for turn in &state.turns {
            turns += 1;
            match ran.remove(turn.message_id.as_str()) {
                Some(entry) if turn.is_settled() => assert_eq!(turn.task.as_deref(), Some(&*entry.task_id)),
                entry => {
                    // An answer in doubt is settled once the conversation's end has cancelled its task.
                    let called_off = turn.state() == TurnState::Canceled && !turn.confirmed;
                    assert!(turn.escalation.is_some() || called_off, "{}: {turn:?}", state.id);
                    *(if entry.is_some() { &mut ran_unseen } else { &mut never_ran }) += 1;
                }
            }
        }
    }
    assert!(ran.is_empty(), "{name} ran messages that are not in the log: {ran:?}");
    println!(
        "{name}: {turns} turns, {doubts} in doubt after a kill; left to a person: {never_ran} that never ran, \
         {ran_unseen} that did"
    );
}
