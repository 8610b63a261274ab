//! Each rule of a hosted context as a short story.

use std::time::Duration;

use projections::{
    Input, IssuedCommand, Lookup, StoredCommand, Timestamp,
    hosted::{HostedMessage, Role, Terms},
};

use super::*;
use crate::Ack;

const HOUR: Duration = Duration::from_secs(3600);

struct Story {
    state: ConversationState,
    now: Timestamp,
    terms: Terms,
    replica: Option<u64>,
    /// Every input that would have been recorded.
    recorded: Vec<Input>,
}

impl Story {
    fn new(rerunnable: bool) -> Self {
        let terms =
            Terms { context_ttl: HOUR, context_bytes: 1000, tasks_per_context: 2, messages_per_task: 2, rerunnable };
        Self {
            state: ConversationState::default(),
            now: Timestamp::from_millis(1000),
            terms,
            replica: None,
            recorded: Vec::new(),
        }
    }

    fn feed(&mut self, input: Input) -> crate::CommandResult {
        let decision = crate::decide(&mut self.state, &input, self.now).unwrap();
        self.recorded.extend((!decision.events.is_empty()).then_some(input));
        decision.result
    }

    fn issue(&mut self, command: HostCommand) -> Ruling {
        let mut issued = IssuedCommand::new("ana", StoredCommand::Host(command));
        crate::conceal(&self.state, &mut issued, self.now, None);
        let Ok(Ack::Hosted(ruling)) = self.feed(Input::Command(issued)) else { panic!("it should be ruled on") };
        ruling
    }

    fn send(&mut self, id: &str, task: Option<&TaskId>, bytes: u64) -> Ruling {
        self.issue(HostCommand::Receive(Box::new(Arrival {
            agent: "flights".into(),
            caller: Some("ana".to_owned()),
            context: Some("trip".into()),
            task: task.cloned(),
            message: HostedMessage::new(id, Role::User, vec![format!("text of {id}").into()]),
            bytes,
            patient: false,
            terms: self.terms,
            trace: Seed(1),
            replica: self.replica,
        })))
    }

    fn report(&mut self, turn: &Granted, report: WorkerReport) -> Result<(), Denied> {
        self.issue(HostCommand::Report { task: turn.task.clone(), run: turn.run.unwrap(), report }).map(drop)
    }

    /// A task whose first turn has ended in this state.
    fn task_in(&mut self, state: TaskState) -> TaskId {
        let turn = self.send("m1", None, 1).unwrap();
        self.report(&turn, WorkerReport::Conclusion(Conclusion::new(state, ["Well?".into()]))).unwrap();
        turn.task
    }

    fn task(&self) -> &HostedTask {
        &self.state.hosted().unwrap().tasks[0]
    }
}

fn chunk(text: &str) -> WorkerReport {
    WorkerReport::Chunk { artifact: "a".to_owned(), parts: vec![text.into()] }
}

#[test]
fn each_limit_refuses_one_more_and_never_a_repeat() {
    let mut story = Story::new(false);
    assert_eq!(story.send("huge", None, 1001), Err(Denied::Over("context_bytes", 1000)));
    assert!(!story.state.exists());
    let task = story.task_in(TaskState::InputRequired);
    assert_eq!(story.send("large", Some(&task), 1000), Err(Denied::Over("context_bytes", 1000)));
    let answer = story.send("m2", Some(&task), 98).unwrap();
    story.report(&answer, WorkerReport::Conclusion(Conclusion::new(TaskState::InputRequired, []))).unwrap();
    assert_eq!(story.send("m3", Some(&task), 0), Err(Denied::Over("messages_per_task", 2)));
    story.send("m4", None, 1).unwrap();
    assert_eq!(story.send("m5", None, 0), Err(Denied::Over("tasks_per_context", 2)));
    assert_eq!(story.send("m2", Some(&task), 98), Ok(Granted { task, run: None }));
}

#[test]
fn what_a_worker_reports_fills_its_context() {
    let mut story = Story::new(false);
    let first = story.send("m1", None, 1).unwrap();
    story.report(&first, chunk(&"x".repeat(1000))).unwrap();
    assert_eq!(story.send("m2", None, 1), Err(Denied::Over("context_bytes", 1000)));
    assert_eq!(story.report(&first, WorkerReport::Conclusion(Conclusion::new(TaskState::Completed, []))), Ok(()));
}

#[test]
fn a_run_that_was_canceled_or_replaced_can_report_nothing() {
    let mut story = Story::new(true);
    let first = story.send("m1", None, 1).unwrap();
    story.feed(Input::Recovered).unwrap();
    assert_eq!(story.report(&first, chunk("late")), Err(Denied::Superseded));
    let rerun = || HostCommand::Rerun { task: first.task.clone(), replica: None };
    let second = story.issue(rerun()).unwrap();
    assert_eq!(
        (story.issue(rerun()), story.report(&first, chunk("late"))),
        (Err(Denied::Superseded), Err(Denied::Superseded))
    );
    story.issue(HostCommand::Cancel { caller: Some("ana".to_owned()), task: first.task }).unwrap();
    assert_eq!(story.report(&second, chunk("late")), Err(Denied::Superseded));
    assert_eq!((story.task().state, story.state.is_busy()), (TaskState::Canceled, false));
}

#[test]
fn the_plan_follows_a_task_through_a_crash_to_the_end_of_its_conversation() {
    let mut story = Story::new(true);
    let task = story.send("m1", None, 1).unwrap().task;
    let planned = |story: &Story| crate::plan::plan(&story.state, story.now);
    let only = |work| [crate::plan::Work::Hosted(task.clone(), work)];
    assert_eq!(planned(&story), only(HostedWork::Run(1)));

    story.feed(Input::Recovered).unwrap();
    assert_eq!(planned(&story), only(HostedWork::Rerun));
    let second = story.issue(HostCommand::Rerun { task: task.clone(), replica: None }).unwrap();
    assert_eq!(planned(&story), only(HostedWork::Run(2)));

    story.report(&second, WorkerReport::Conversation("its own".to_owned())).unwrap();
    story.report(&second, WorkerReport::Conclusion(Conclusion::new(TaskState::Completed, []))).unwrap();
    assert_eq!(planned(&story), only(HostedWork::Close));
    story.issue(HostCommand::Closed { task: task.clone() }).unwrap();
    assert_eq!(planned(&story), []);
}

#[test]
fn an_interrupted_run_loses_its_own_chunks_and_not_those_of_earlier_turns() {
    let mut story = Story::new(true);
    let first = story.send("m1", None, 1).unwrap();
    story.report(&first, chunk("kept")).unwrap();
    story.report(&first, WorkerReport::Conclusion(Conclusion::new(TaskState::InputRequired, []))).unwrap();
    let second = story.send("m2", Some(&first.task), 1).unwrap();
    story.report(&second, chunk(" undone")).unwrap();
    story.feed(Input::Restored { seed: Seed(2) }).unwrap();
    assert_eq!((story.task().artifacts[0].text(), story.state.is_busy()), ("kept".to_owned(), true));
}

#[test]
fn a_turn_that_keeps_bringing_the_host_down_fails() {
    let mut story = Story::new(true);
    let task = story.send("m1", None, 1).unwrap().task;
    for _ in 1..MOST_TRIES {
        // A restart in which no worker took it up is not a try.
        story.feed(Input::Recovered).unwrap();
        story.feed(Input::Recovered).unwrap();
        story.issue(HostCommand::Rerun { task: task.clone(), replica: None }).unwrap();
    }
    story.feed(Input::Recovered).unwrap();
    assert_eq!(story.task().state, TaskState::Failed);
}

#[test]
fn a_secret_is_not_recorded_so_an_interrupted_turn_asks_for_it_again() {
    let mut story = Story::new(true);
    let task = story.task_in(TaskState::AuthRequired);
    story.send("m2", Some(&task), 1).unwrap();
    story.feed(Input::Recovered).unwrap();
    assert_eq!(
        (story.task().state, story.task().status.as_ref().unwrap().text()),
        (TaskState::AuthRequired, "Well?".into())
    );
    assert!(!story.state.is_busy());

    // This repeat is recorded, for the expiry that it comes upon.
    story.now = story.now + HOUR;
    story.send("m2", Some(&task), 1).unwrap();
    assert!(!format!("{:?}", story.recorded).contains("text of m2"));
}

#[test]
fn each_message_puts_off_the_expiry() {
    let mut story = Story::new(false);
    let task = story.task_in(TaskState::InputRequired);
    story.now = story.now + HOUR / 2;
    story.send("m2", Some(&task), 1).unwrap();
    story.now = story.now + HOUR / 2;
    story.feed(Input::Tick).unwrap();
    assert!(story.task().is_working());
    story.now = story.now + HOUR / 2;
    assert_eq!(story.send("m3", None, 1), Err(Denied::ContextEnded));
    assert_eq!((story.state.status, story.task().state), (Status::Expired, TaskState::Canceled));
}

#[test]
fn a_replicas_run_outlasts_a_takeover_and_is_interrupted_alone() {
    let mut story = Story::new(false);
    story.replica = Some(7);
    let lost = story.send("m1", None, 1).unwrap();
    story.replica = Some(8);
    let kept = story.send("m2", None, 1).unwrap();
    story.feed(Input::Recovered).unwrap();
    assert_eq!(story.task().run(), lost.run);

    let interrupt = |run| HostCommand::Interrupt { task: lost.task.clone(), run };
    assert_eq!(story.issue(interrupt(2)), Err(Denied::Superseded));
    story.issue(interrupt(1)).unwrap();
    assert_eq!(story.task().state, TaskState::Failed);
    assert_eq!(story.report(&lost, chunk("late")), Err(Denied::Superseded));
    assert_eq!(story.report(&kept, chunk("on time")), Ok(()));

    story.feed(Input::Restored { seed: Seed(2) }).unwrap();
    assert_eq!(story.report(&kept, chunk("after a restore")), Err(Denied::Superseded));
}
