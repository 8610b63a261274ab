//! Each rule as a short story: what has happened, one input, and what is decided.

mod approvals;
mod bounds;
mod continuity;
mod doubts;
mod facts;
mod frameworks;
mod gateway;
mod inbox;
mod keeping;
mod length;
mod news;
mod people;
mod refusals;
mod restores;
mod stops;

use std::time::Duration;

use projections::{Lookup, *};

use super::{Ack, CommandResult, Fingerprinter, Refusal, conceal, decide, plan::Work};

const FLIGHTS: &str = "flights";
const HOTELS: &str = "hotels";

struct DigitsAreSecret;

impl Fingerprinter for DigitsAreSecret {
    fn of_secrets(&self, answer: &[Part], _: &[Part]) -> Vec<String> {
        let secrets = answer.iter().filter_map(Part::as_text).filter(|text| text.contains(char::is_numeric));
        secrets.map(|text| crate::commands::hash(text.into())).collect()
    }

    fn of_whole(&self, answer: &[Part]) -> String {
        crate::commands::hash(format!("{answer:?}").into())
    }
}

/// A conversation, played against the rules alone.
struct Story {
    state: ConversationState,
    /// Folded from the events as a reader would, and compared after every decider.
    rebuilt: ConversationState,
    now: Timestamp,
    /// What the last step decided.
    events: Vec<Event>,
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn status(state: TaskState, said: Option<(&str, &str)>) -> TaskStatus {
    let message = said.map(|(id, text)| Message::new(Some(id.into()), vec![text.into()]));
    TaskStatus::new(state, message)
}

fn working() -> TaskStatus {
    status(TaskState::Working, None)
}

fn completed() -> TaskStatus {
    status(TaskState::Completed, None)
}

fn asking(id: &str, text: &str) -> TaskStatus {
    status(TaskState::InputRequired, Some((id, text)))
}

fn at(status: TaskStatus, millis: u64) -> TaskStatus {
    TaskStatus { time: Some(Timestamp::from_millis(millis)), ..status }
}

fn report(task: &str, updates: impl IntoIterator<Item = Update>) -> TaskReport {
    TaskReport::new(task.into(), Some("c1".into()), Vec::from_iter(updates))
}

fn snapshot(task: &str, status: TaskStatus) -> TaskReport {
    report(task, [Update::Snapshot { status, artifacts: Vec::new() }])
}

fn message(target: SendTarget, text: &str) -> StoredCommand {
    StoredCommand::Send(NewMessage::new(target, vec![text.into()]))
}

fn turn(number: u32) -> CommandResult {
    Ok(Ack::Turn(number.into()))
}

fn refusal(result: CommandResult) -> &'static str {
    result.expect_err("it should be refused").reason()
}

impl Story {
    fn new() -> Self {
        Self::with_budget(100, 20)
    }

    /// Its deadline is an hour away.
    fn with_budget(turns: u32, turns_per_task: u32) -> Self {
        let now = Timestamp::from_millis(1_000_000);
        let mut story =
            Self { state: ConversationState::default(), rebuilt: ConversationState::default(), now, events: vec![] };
        story.open(Budget::new(turns, turns_per_task));
        story
    }

    fn with_summaries_as_data(mut self) -> Self {
        self.configure(|policy| policy.summary = SummaryForm::Data);
        self
    }

    /// Turn 1 has drawn question 1 from task t1.
    fn asked() -> Self {
        let mut story = Self::new();
        story.exchange(FLIGHTS, "To Lisbon", "t1", asking("q1", "Which city are you departing from?"));
        story
    }

    fn open(&mut self, budget: Budget) {
        let id = "trip".to_owned();
        let subjects = Default::default();
        let lifetime = secs(3600);
        self.command(StoredCommand::Open {
            id,
            subjects,
            budget,
            lifetime,
            seed: Seed(1),
            trace: Seed(2),
            bounds: Default::default(),
        })
        .unwrap();
    }

    fn feed(&mut self, input: Input) -> CommandResult {
        let decision = decide(&mut self.state, &input, self.now).expect("the events should fit");
        decision.events.iter().for_each(|event| self.rebuilt.apply(event, self.now).unwrap());
        assert_eq!(self.rebuilt, self.state);
        length::assert_indexes_agree(&self.state);
        self.events = decision.events;
        decision.result
    }

    fn observe(&mut self, input: Input) {
        self.feed(input).unwrap();
    }

    fn keyed(&mut self, key: Option<&str>, command: StoredCommand) -> CommandResult {
        let mut issued = IssuedCommand { key: key.map(Into::into), ..IssuedCommand::new("test", command) };
        conceal(&self.state, &mut issued, self.now, None);
        self.feed(Input::Command(issued))
    }

    fn send_with_fingerprint(&mut self, new: NewMessage) -> CommandResult {
        self.keyed_with_fingerprint(None, new)
    }

    /// Sends a message that has fingerprints if it answers an authorization request.
    fn keyed_with_fingerprint(&mut self, key: Option<&str>, new: NewMessage) -> CommandResult {
        let mut issued =
            IssuedCommand { key: key.map(Into::into), ..IssuedCommand::new("test", StoredCommand::Send(new)) };
        conceal(&self.state, &mut issued, self.now, Some(&DigitsAreSecret));
        self.feed(Input::Command(issued))
    }

    fn command(&mut self, command: StoredCommand) -> CommandResult {
        self.keyed(None, command)
    }

    fn configure(&mut self, change: impl FnOnce(&mut Policy)) {
        let mut policy = self.state.policy(FLIGHTS).clone();
        change(&mut policy);
        self.observe(Input::Configured { agent: FLIGHTS.into(), policy });
    }

    fn answer_rule(&mut self, when: &str, fact: &str) {
        self.configure(|policy| policy.answers.push(AnswerRule { when: vec![when.into()], fact: fact.into() }));
    }

    fn record(&mut self, fact: crate::Fact) -> CommandResult {
        self.command(StoredCommand::Record(fact.into()))
    }

    fn send(&mut self, agent: &str, text: &str) -> CommandResult {
        self.command(message(SendTarget::Thread(agent.into()), text))
    }

    fn send_new(&mut self, text: &str) -> CommandResult {
        self.command(message(SendTarget::NewTask(FLIGHTS.into()), text))
    }

    fn answer(&mut self, question: u32, text: &str) -> CommandResult {
        self.command(message(SendTarget::Question(question.into()), text))
    }

    fn resolve(&mut self, turn: u32, resolution: Resolution) -> CommandResult {
        self.command(StoredCommand::Resolve { turn: turn.into(), resolution })
    }

    /// Whether an attempt started.
    fn leave(&mut self, turn: u32) -> bool {
        self.observe(Input::Ready { turn: turn.into(), route: None });
        self.events.contains(&Event::AttemptStarted { turn: turn.into() })
    }

    /// The turn leaves, and the agent replies with this task.
    fn deliver(&mut self, turn: u32, task: &str, status: TaskStatus) {
        assert!(self.leave(turn));
        self.observe(Input::Replied { turn: turn.into(), reply: Reply::Task(snapshot(task, status)) });
    }

    fn exchange(&mut self, agent: &str, text: &str, task: &str, status: TaskStatus) {
        let Ok(Ack::Turn(turn)) = self.send(agent, text) else { panic!("it should be accepted") };
        self.deliver(turn.0, task, status);
    }

    /// The turn leaves, and fails.
    fn fail(&mut self, turn: u32, kind: FailureKind) {
        self.fail_with(turn, Failure::new(kind, "it broke"));
    }

    fn fail_with(&mut self, turn: u32, failure: Failure) {
        assert!(self.leave(turn));
        self.observe(Input::Failed { turn: turn.into(), failure });
    }

    fn find(&mut self, turn: u32, finding: Finding) {
        self.observe(Input::Searched { turn: turn.into(), asked_at: self.now, finding });
    }

    fn hear(&mut self, report: TaskReport) {
        self.observe(Input::Heard { agent: FLIGHTS.into(), report });
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + secs(seconds);
    }

    fn turn(&self, number: u32) -> &Turn {
        self.state.turn(number.into()).expect("the turn should exist")
    }

    fn standing(&self, number: u32) -> (TurnState, Option<Reason>) {
        (self.turn(number).state(), self.turn(number).escalation.map(|escalation| escalation.reason))
    }

    fn envelope(&self, number: u32) -> &Envelope {
        self.turn(number).envelope().expect("the turn should be addressed")
    }

    /// The summary, which needs `with_summaries_as_data`.
    fn summary(&self, number: u32) -> Option<serde_json::Value> {
        self.envelope(number).summary.as_ref().map(|part| part.as_data().expect("it should be data").clone())
    }

    fn task(&self, id: &str) -> &Task {
        self.state.task(FLIGHTS, id).expect("the task should exist")
    }

    fn anomalies(&self) -> Vec<AnomalyKind> {
        self.state.anomalies().iter().map(|anomaly| anomaly.kind).collect()
    }

    fn plan(&self) -> Vec<Work> {
        super::plan::plan(&self.state, self.now)
    }

    /// The turn that a caller waiting on this one would be given.
    fn resting(&self, number: u32) -> Option<u32> {
        super::caller::turn_to_report(&self.state, number.into()).map(|turn| turn.number.0)
    }
}
