//! Small logs for tests, with one agent, `flights`, and a second between records.

use crate::{
    Budget, ContextReason, ConversationState, Ending, Envelope, Event, Input, Origin, Record, Seed, Timestamp,
    TurnTarget,
};

pub struct Sample {
    pub records: Vec<Record>,
}

impl Sample {
    pub fn opened(id: &str) -> Self {
        let budget = Budget { turns: 10, turns_per_task: 5 };
        let deadline = Timestamp::from_millis(60_000);
        Self { records: Vec::new() }.then([Event::Opened {
            id: id.into(),
            budget,
            deadline,
            seed: Seed(1),
            trace: Seed(2),
        }])
    }

    pub fn then(self, events: impl IntoIterator<Item = Event>) -> Self {
        self.because(Input::Tick, events)
    }

    pub fn because(mut self, input: Input, events: impl IntoIterator<Item = Event>) -> Self {
        let seq = self.records.len() as u64 + 1;
        let time = Timestamp::from_millis(seq * 1000);
        let inputs = vec![input];
        let events = Vec::from_iter(events);
        self.records.push(Record { seq, time, inputs, events, ..Record::default() });
        self
    }

    pub fn settled(self, turn: u32, ending: Ending) -> Self {
        self.then([Event::TurnSettled { turn: turn.into(), ending, reply: Vec::new(), error: None }])
    }

    pub fn state(&self) -> ConversationState {
        ConversationState::fold(&self.records).unwrap()
    }
}

/// A turn is accepted and goes on the wire.
pub fn sent(turn: u32, text: &str) -> [Event; 4] {
    let message_id = format!("m{turn}").into();
    let turn = turn.into();
    [
        Event::TurnAccepted {
            turn,
            agent: "flights".into(),
            message_id,
            origin: Origin::Caller,
            target: TurnTarget::New,
            parts: vec![text.into()],
            disclosures: Vec::new(),
            secret: false,
            extras: Default::default(),
            detached: false,
        },
        Event::ContextOpened { agent: "flights".into(), id: None, reason: ContextReason::First },
        Event::TurnAddressed { turn, envelope: Envelope::default() },
        Event::AttemptStarted { turn },
    ]
}

/// The turn is seen to have started a task.
pub fn started(turn: u32, task: &str) -> [Event; 2] {
    [
        Event::TaskOpened { turn: turn.into(), task: task.into(), context_id: None },
        Event::TurnLinked { turn: turn.into(), task: task.into(), confirmed: true },
    ]
}
