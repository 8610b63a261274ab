//! The real binary, killed at random moments while it talks to agents on four real SDKs, with a reader beside it.
//!
//! `A2A_LEDGER_KILLS` sets how many kills each test makes.

mod commands;
#[cfg(unix)]
mod gateway;
#[cfg(unix)]
mod service;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use a2a_ledger::{
    Reader, TurnState,
    record::{Ending, Event, Record},
};
use a2a_ledger_tests::{Sandbox, Sdk, SdkAgent};
use futures::future::join_all;
use projections::{Input, Lookup, Phase, WithInputs};
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::timeout};

const SDKS: [(&str, Sdk); 4] =
    [("python-v1", Sdk::PythonV1), ("js-v1", Sdk::JsV1), ("python-v03", Sdk::PythonV03), ("a2akit", Sdk::A2akit)];
/// The key of each turn in a conversation, and the state that it should come to.
const TURNS: [(&str, &str); 3] = [("book", "input_required"), ("city", "completed"), ("later", "completed")];
/// The agents keep every task in memory, and list them ever more slowly.
const KILLS_IN_A_ROUND: usize = 100;

/// Some of the kills, with a ledger and agents of their own.
struct Round {
    sandbox: Sandbox,
    wanted: usize,
    kills: Cell<usize>,
    conversations: Cell<usize>,
    /// Every turn that a caller was shown.
    acknowledged: RefCell<Vec<Value>>,
}

/// What became of one agent's turns.
#[derive(Debug, Default)]
struct Figures {
    turns: usize,
    in_doubt_after_a_kill: usize,
    followed_after_a_kill: usize,
    unsent_after_a_kill: usize,
    left_in_doubt_and_never_ran: usize,
    left_in_doubt_and_ran: usize,
}

impl Round {
    fn is_over(&self) -> bool {
        self.kills.get() >= self.wanted
    }

    /// Its id and its agent.
    fn next_conversation(&self) -> (String, &'static str) {
        let number = self.conversations.replace(self.conversations.get() + 1);
        (format!("trip-{number}"), SDKS[number % SDKS.len()].0)
    }

    /// All that the callers were shown, and all that was `seen` by the reader, is in the log.
    fn check_all_lasted(&self, reader: &Reader, seen: &[Record]) {
        let records = reader.after(0, usize::MAX).unwrap().records;
        assert!(!seen.is_empty() && records.starts_with(seen), "the reader saw a record that did not last");
        for shown in self.acknowledged.borrow().iter() {
            let state = reader.conversation(shown["conversation"].as_str().unwrap()).unwrap().unwrap();
            let stored = json!(state.turns()[shown["turn"].as_u64().unwrap() as usize - 1].view(&state));
            assert_eq!(stored["message_id"], shown["message_id"]);
            assert!(
                shown["state"] == "in_doubt"
                    || (&stored["state"], &stored["artifacts"]) == (&shown["state"], &shown["artifacts"])
            );
        }
    }
}

/// Has `play` make the kills, and judges what they left. Gives how many turns a kill cut short, on average.
async fn in_rounds(by_default: usize, play: impl AsyncFn(&Round)) -> f64 {
    let all = std::env::var("A2A_LEDGER_KILLS").map_or(by_default, |kills| kills.parse::<usize>().unwrap());
    let mut killed = 0;
    let mut figures = SDKS.map(|_| Figures::default());
    while killed < all {
        let options = ["--silent-ms", "10", "--delay-ms", "20"];
        let agents = join_all(SDKS.map(|(_, sdk)| sdk.start("flights", &options))).await;
        let (kills, conversations, acknowledged) = Default::default();
        let wanted = KILLS_IN_A_ROUND.min(all - killed);
        let round = Round { sandbox: Sandbox::new(), wanted, kills, conversations, acknowledged };
        let settings = |((name, _), agent): (&(&str, Sdk), &SdkAgent)| {
            format!("[agents.{name}]\nurl = '{}'\nsettle = '500ms'\ncancel_timeout = '1s'\n", agent.url())
        };
        round.sandbox.configure(SDKS.iter().zip(&agents).map(settings).collect::<String>());
        round.sandbox.json(0, &["open", "first"]).await;

        let (reading, stop) = oneshot::channel();
        let beside = tokio::spawn(read_beside(round.sandbox.ledger(), stop));
        play(&round).await;
        drop(reading);
        let seen = beside.await.unwrap();
        let recovered = round.sandbox.run(&["recover"]).await;
        assert!(matches!(recovered.code, Some(0 | 3)), "{recovered:?}");

        let reader = round.sandbox.reader();
        round.check_all_lasted(&reader, &seen);
        for (((name, _), agent), figures) in SDKS.iter().zip(&agents).zip(&mut figures) {
            judge(&reader, name, agent, figures);
        }
        killed += round.kills.get();
    }
    let cut_short: usize =
        figures.iter().map(|it| it.in_doubt_after_a_kill + it.followed_after_a_kill + it.unsent_after_a_kill).sum();
    println!("{killed} kills cut {cut_short} turns short");
    SDKS.iter().zip(&figures).for_each(|((name, _), figures)| println!("{name}: {figures:?}"));
    cut_short as f64 / killed as f64
}

/// Follows the log from this process, through one reader that stays open and new ones that verify.
async fn read_beside(ledger: PathBuf, mut stop: oneshot::Receiver<()>) -> Vec<Record> {
    let open = || Reader::open(&ledger).expect("the log can be opened at any moment");
    let reader = open();
    let mut position = 0;
    let mut seen = Vec::new();
    for look in 0.. {
        let batch = reader.after(position, usize::MAX).expect("the log can be read at any moment");
        position = batch.reached;
        seen.extend(batch.records);
        let fresh = open();
        assert!(fresh.head().unwrap() >= position, "the log has become shorter");
        if look % 10 == 0 {
            fresh.verify().expect("the log verifies at any moment");
        }
        drop(fresh);
        if timeout(Duration::from_millis(200), &mut stop).await.is_ok() {
            break;
        }
    }
    seen
}

/// Holds the log against an agent's own journal.
fn judge(reader: &Reader, name: &str, agent: &SdkAgent, figures: &mut Figures) {
    let ran = agent.ran();
    let texts: BTreeSet<_> = ran.iter().map(|entry| entry.parts[0]["text"].to_string()).collect();
    assert_eq!(texts.len(), ran.len(), "{name} ran a message twice");
    let mut ran: BTreeMap<_, _> = ran.iter().map(|entry| (entry.message_id.as_str(), entry)).collect();
    for state in reader.conversations().map(Result::unwrap).filter(|state| state.threads().contains_key(name)) {
        let records = reader.records(&state.id).unwrap();
        for event in records.iter().filter(|it| it.inputs().contains(&Input::Recovered)).flat_map(|it| &it.events) {
            figures.in_doubt_after_a_kill += usize::from(matches!(event, Event::DoubtRaised { .. }));
            figures.followed_after_a_kill += usize::from(matches!(event, Event::TurnTakenUp { .. }));
        }
        let inputs = records.iter().flat_map(|record| record.inputs());
        figures.unsent_after_a_kill += inputs.filter(|input| matches!(input, Input::NeverLeft { .. })).count();
        for turn in state.turns() {
            figures.turns += 1;
            let dropped = turn.phase == Phase::Settled(Ending::Dropped);
            match ran.remove(turn.message_id.as_str()) {
                Some(entry) if turn.is_settled() && !dropped => assert_eq!(turn.task.as_deref(), Some(&*entry.task_id)),
                entry => {
                    // An answer in doubt is settled once the conversation's end has cancelled its task.
                    let called_off = turn.state() == TurnState::Canceled && !turn.confirmed;
                    assert!(turn.escalation.is_some() || dropped || called_off, "{}: {turn:?}", state.id);
                    figures.left_in_doubt_and_ran += usize::from(entry.is_some());
                    figures.left_in_doubt_and_never_ran += usize::from(entry.is_none());
                }
            }
        }
    }
    assert!(ran.is_empty(), "{name} ran messages that are not in the log: {ran:?}");
}
