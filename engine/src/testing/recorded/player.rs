//! One agent playing its recording: which recorded response a call gets, and how far each task has come.

use std::{collections::VecDeque, time::Duration};

use projections::{AgentName, CancelReply, Evidence, Failure, Part};
use serde_json::{Value, json};
use tokio::time::Instant;
use wire::{Dialect, ErrorCode, Operation, TaskPage, WireEvent};

use super::{
    Deviation,
    recording::{RecordedAttempt, RecordedResponse, Recording, TaskRead, TaskTimeline},
};

const NOT_FOUND: Played = Played::Error(ErrorCode::TASK_NOT_FOUND, "Task not found");
const BROKEN: Played = Played::Error(ErrorCode::INTERNAL, "This call failed in the recorded conversation");

/// What to give a caller.
pub(super) enum Played {
    Result(Value),
    Error(ErrorCode, &'static str),
    Failed(Failure, Option<Evidence>),
    Cut(Duration),
}

pub(super) struct Player {
    name: AgentName,
    /// The attempts and the cancels that are still to be played.
    recording: Recording,
    tasks: Vec<PlayedTask>,
    /// Set while searches are to fail: until this time, or with None for ever.
    searches_fail_until: Option<Option<Instant>>,
    deviations: Vec<Deviation>,
}

struct PlayedTask {
    id: String,
    /// The context that the caller named, which replaces the recorded one.
    context: Option<Value>,
    shown: TaskRead,
    /// The task as it was when it could last be read.
    known: Value,
    coming: VecDeque<(Instant, TaskRead)>,
    history: Vec<(Instant, Value)>,
    cancel_replies: VecDeque<CancelReply>,
}

impl Player {
    pub fn new(name: AgentName, recording: Recording) -> Self {
        Self { name, recording, tasks: Vec::new(), searches_fail_until: None, deviations: Vec::new() }
    }

    pub fn deviations(&self) -> Vec<Deviation> {
        let unsent = |attempt: &RecordedAttempt| Deviation::NotSent { agent: self.name.clone(), turn: attempt.turn };
        self.deviations.iter().cloned().chain(self.recording.attempts.iter().map(unsent)).collect()
    }

    pub fn answer(&mut self, operation: Option<Operation>, params: &Value) -> Played {
        let fails = self.searches_fail_until.is_some_and(|until| until.is_none_or(|until| Instant::now() < until));
        let is_search = params["historyLength"].as_u64().is_none_or(|length| length > 10);
        let is_blocking = params["configuration"]["returnImmediately"] != true;
        let unsupported = |why| Played::Error(ErrorCode::UNSUPPORTED_OPERATION, why);
        match operation {
            Some(Operation::Send) => self.send(&params["message"], is_blocking),
            Some(Operation::Get) if fails && is_search => BROKEN,
            Some(Operation::Get) => self.task(&params["id"]).map_or(NOT_FOUND, PlayedTask::read),
            Some(Operation::List) if self.recording.cannot_list => {
                unsupported("The recorded agent cannot list its tasks")
            }
            Some(Operation::List) if fails => BROKEN,
            Some(Operation::List) => self.list(&params["contextId"]),
            Some(Operation::Cancel) => self.cancel(&params["id"]),
            Some(Operation::Stream | Operation::Subscribe) => unsupported("A recorded agent does not stream"),
            _ => Played::Error(ErrorCode::METHOD_NOT_FOUND, "Method not found"),
        }
    }

    fn task(&mut self, id: &Value) -> Option<&mut PlayedTask> {
        self.tasks.iter_mut().rfind(|task| *id == task.id)
    }

    fn unanswered(&mut self, code: ErrorCode) -> Played {
        self.deviations.push(Deviation::Unanswered { agent: self.name.clone() });
        Played::Error(code, "The recorded conversation has no reply to this call")
    }

    /// Ids differ from run to run, so a message is known by its task and its words, or failing that by its order.
    fn match_attempt(&mut self, message: &Value) -> Option<RecordedAttempt> {
        let parts: Vec<Part> = serde_json::from_value(message["parts"].clone()).unwrap_or_default();
        let attempts = self.recording.attempts.iter().enumerate();
        let mut open = attempts.filter(|(_, attempt)| attempt.continues.as_deref() == message["taskId"].as_str());
        let same = open.clone().find(|(_, attempt)| attempt.parts.as_ref().is_none_or(|recorded| *recorded == parts));
        let (index, attempt) = same.or_else(|| open.next())?;
        if same.is_none() {
            self.deviations.push(Deviation::Changed { agent: self.name.clone(), turn: attempt.turn });
        }
        Some(self.recording.attempts.remove(index))
    }

    fn send(&mut self, message: &Value, blocking: bool) -> Played {
        let Some(attempt) = self.match_attempt(message) else { return self.unanswered(ErrorCode::INVALID_PARAMS) };
        let context = message.get("contextId").cloned();
        let shown_at = attempt.shown_after.map(|after| Instant::now() + after);
        self.searches_fail_until = attempt.unsearchable.then_some(shown_at);
        let mut task = PlayedTask::follow_timeline(&mut self.tasks, &attempt.timeline, attempt.continues.as_deref());
        if let Some(task) = &mut task {
            task.context = task.context.take().or(context);
            task.history.extend(shown_at.map(|time| (time, message.clone())));
        }
        match (attempt.response, task) {
            (RecordedResponse::Task, Some(task)) => {
                task.advance();
                while blocking && task.advance() {}
                Played::Result(json!({"task": task.to_json()}))
            }
            (RecordedResponse::Task, None) => BROKEN,
            (RecordedResponse::Message(mut reply), _) => {
                reply.context = message["contextId"].as_str().map(Into::into).or(reply.context);
                Played::Result(Dialect::V1.write_event(&WireEvent::Message(reply)))
            }
            (RecordedResponse::Failed(failure, evidence), _) => Played::Failed(failure, evidence),
            (RecordedResponse::Cut(after), _) => Played::Cut(after),
        }
    }

    fn list(&mut self, context: &Value) -> Played {
        let listed = self.tasks.iter().rev().filter(|task| task.shown != TaskRead::Gone).map(PlayedTask::to_json);
        let is_in_context = |task: &Value| context.is_null() || task["contextId"] == *context;
        let tasks: Vec<_> =
            listed.filter(is_in_context).filter(|task| task["history"][0]["role"] == "ROLE_USER").collect();
        let size = tasks.len();
        Played::Result(TaskPage { tasks, next_token: None, total: Some(size as u64) }.write(size))
    }

    fn cancel(&mut self, id: &Value) -> Played {
        let Some(between_rounds) = self.task(id).map(|task| !task.cancel_replies.is_empty()) else { return NOT_FOUND };
        if !between_rounds {
            let cancels = &mut self.recording.cancels;
            let Some(index) = cancels.iter().position(|cancel| cancel.timeline.task.as_deref() == id.as_str()) else {
                return self.unanswered(ErrorCode::TASK_NOT_CANCELABLE);
            };
            let cancel = cancels.remove(index);
            if let Some(task) = PlayedTask::follow_timeline(&mut self.tasks, &cancel.timeline, id.as_str()) {
                task.cancel_replies = cancel.replies.into();
            }
        }
        let Some(task) = self.task(id) else { return NOT_FOUND };
        match task.cancel_replies.pop_front() {
            Some(CancelReply::Refused(_)) => Played::Error(ErrorCode::TASK_NOT_CANCELABLE, "Task cannot be canceled"),
            Some(failed @ CancelReply::Failed(_)) => {
                // Only a change of reply is recorded, so the last one stood for every later round.
                let last = task.cancel_replies.is_empty();
                task.cancel_replies.extend(last.then_some(failed));
                BROKEN
            }
            _ => task.read(),
        }
    }
}

impl PlayedTask {
    /// Gives a task what became of it after a call. Unless the call named it, it is a new one.
    fn follow_timeline<'a>(
        tasks: &'a mut Vec<Self>,
        timeline: &TaskTimeline,
        named: Option<&str>,
    ) -> Option<&'a mut Self> {
        let id = timeline.task.as_deref()?;
        let now = Instant::now();
        if named != Some(id)
            && let Some((_, TaskRead::Task(first))) = timeline.reads.first()
        {
            let (coming, history, cancel_replies) = Default::default();
            let shown = TaskRead::Task(first.clone());
            let known = first.clone();
            tasks.push(Self { id: id.to_owned(), context: None, shown, known, coming, history, cancel_replies });
        }
        let task = tasks.iter_mut().rfind(|task| task.id == id)?;
        // On record, the reads that are still to come happened before this call.
        std::mem::take(&mut task.coming).into_iter().for_each(|(_, read)| task.show(read));
        task.coming = timeline.reads.iter().map(|(after, read)| (now + *after, read.clone())).collect();
        Some(task)
    }

    /// Takes one step, if one is due, so that a caller sees every state that was recorded.
    fn advance(&mut self) -> bool {
        let due = self.coming.front().is_some_and(|(time, _)| *time <= Instant::now());
        due && self.coming.pop_front().map(|(_, read)| self.show(read)).is_some()
    }

    fn show(&mut self, read: TaskRead) {
        if let TaskRead::Task(task) = &read {
            self.known = task.clone();
        }
        self.shown = read;
    }

    fn read(&mut self) -> Played {
        self.advance();
        match self.shown {
            TaskRead::Task(_) => Played::Result(self.to_json()),
            TaskRead::Gone => NOT_FOUND,
            TaskRead::Unreadable => BROKEN,
        }
    }

    fn to_json(&self) -> Value {
        let mut task = self.known.clone();
        let now = Instant::now();
        let received = self.history.iter().filter(|(time, _)| *time <= now).map(|(_, it)| it.clone());
        let said = task["history"].as_array().cloned().unwrap_or_default();
        task["history"] = received.chain(said).collect();
        self.context.iter().for_each(|context| task["contextId"] = context.clone());
        task
    }
}
