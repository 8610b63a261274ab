//! One agent playing its script: which recorded response a call gets, and how far each task has come.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use projections::{AgentName, CancelReply, Evidence, Failure, Part};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Deviation,
    script::{Response, Script, Sequel, Sight},
};

const NOT_FOUND: Answer = Answer::Error(-32001, "Task not found");
const BROKEN: Answer = Answer::Error(-32603, "This call failed in the recorded conversation");

/// What to give a caller.
pub(super) enum Answer {
    Result(Value),
    Error(i64, &'static str),
    Failed(Failure, Option<Evidence>),
    Cut(Duration),
}

pub(super) struct Stage {
    name: AgentName,
    script: Script,
    /// The attempts and the cancels that have been played, by index.
    sent: BTreeSet<usize>,
    canceled: BTreeSet<usize>,
    tasks: Vec<Playing>,
    /// Searches fail until then, or for good.
    blind: Option<Option<Instant>>,
    deviations: Vec<Deviation>,
}

struct Playing {
    id: String,
    /// The one that the caller named, which stands in for the recorded one.
    context: Option<Value>,
    shown: Sight,
    /// The last time that it could be read.
    known: Value,
    coming: VecDeque<(Instant, Sight)>,
    history: Vec<(Instant, Value)>,
    cancel_replies: VecDeque<CancelReply>,
}

impl Stage {
    pub fn new(name: AgentName, script: Script) -> Self {
        let (sent, canceled, tasks, deviations) = Default::default();
        Self { name, script, sent, canceled, tasks, blind: None, deviations }
    }

    pub fn deviations(&self) -> Vec<Deviation> {
        let unsent = self.script.attempts.iter().enumerate().filter(|(index, _)| !self.sent.contains(index));
        let unsent = unsent.map(|(_, attempt)| Deviation::NotSent { agent: self.name.clone(), turn: attempt.turn });
        self.deviations.iter().cloned().chain(unsent).collect()
    }

    pub fn answer(&mut self, method: &str, params: &Value) -> Answer {
        let blind = self.blind.is_some_and(|until| until.is_none_or(|until| Instant::now() < until));
        match method {
            "SendMessage" => self.send(&params["message"], params["configuration"]["returnImmediately"] != true),
            "GetTask" if blind && params["historyLength"].as_u64().is_none_or(|length| length > 10) => BROKEN,
            "GetTask" => self.task(&params["id"]).map_or(NOT_FOUND, Playing::read),
            "ListTasks" if self.script.cannot_list => Answer::Error(-32004, "The recorded agent cannot list its tasks"),
            "ListTasks" if blind => BROKEN,
            "ListTasks" => self.list(&params["contextId"]),
            "CancelTask" => self.cancel(&params["id"]),
            "SendStreamingMessage" | "SubscribeToTask" => Answer::Error(-32004, "A recorded agent does not stream"),
            _ => Answer::Error(-32601, "Method not found"),
        }
    }

    fn task(&mut self, id: &Value) -> Option<&mut Playing> {
        self.tasks.iter_mut().rfind(|task| *id == task.id)
    }

    fn unanswered(&mut self, code: i64) -> Answer {
        self.deviations.push(Deviation::Unanswered { agent: self.name.clone() });
        Answer::Error(code, "The recorded conversation has no reply to this call")
    }

    /// Ids differ from run to run, so a message is known by its task and its words, or failing that by its order.
    fn cue(&mut self, message: &Value) -> Option<usize> {
        let parts: Vec<Part> = serde_json::from_value(message["parts"].clone()).unwrap_or_default();
        let mut open = self.script.attempts.iter().enumerate().filter(|(index, attempt)| {
            !self.sent.contains(index) && attempt.continues.as_deref() == message["taskId"].as_str()
        });
        let same = open.clone().find(|(_, attempt)| attempt.parts.as_ref().is_none_or(|recorded| *recorded == parts));
        let (index, attempt) = same.or_else(|| open.next())?;
        if same.is_none() {
            self.deviations.push(Deviation::Changed { agent: self.name.clone(), turn: attempt.turn });
        }
        self.sent.insert(index);
        Some(index)
    }

    fn send(&mut self, message: &Value, blocking: bool) -> Answer {
        let Some(index) = self.cue(message) else { return self.unanswered(-32602) };
        let (attempt, context) = (&self.script.attempts[index], message.get("contextId").cloned());
        let shown_at = attempt.shown_after.map(|after| Instant::now() + after);
        self.blind = attempt.unsearchable.then_some(shown_at);
        let mut task = Playing::go_on(&mut self.tasks, &attempt.sequel, attempt.continues.as_deref());
        if let Some(task) = &mut task {
            task.context = task.context.take().or(context.clone());
            task.history.extend(shown_at.map(|time| (time, message.clone())));
        }
        match (attempt.response.clone(), task) {
            (Response::Task, Some(task)) => {
                task.advance();
                while blocking && task.advance() {}
                Answer::Result(json!({"task": task.to_json()}))
            }
            (Response::Task, None) => BROKEN,
            (Response::Message(mut reply), _) => {
                context.into_iter().for_each(|context| reply["contextId"] = context);
                Answer::Result(json!({"message": reply}))
            }
            (Response::Failed(failure, evidence), _) => Answer::Failed(failure, evidence),
            (Response::Cut(after), _) => Answer::Cut(after),
        }
    }

    fn list(&mut self, context: &Value) -> Answer {
        let listed = self.tasks.iter().rev().filter(|task| task.shown != Sight::Gone).map(Playing::to_json);
        let tasks: Vec<_> = listed
            .filter(|task| {
                task["history"][0]["role"] == "ROLE_USER" && (context.is_null() || task["contextId"] == *context)
            })
            .collect();
        Answer::Result(json!({"pageSize": tasks.len(), "totalSize": tasks.len(), "nextPageToken": "", "tasks": tasks}))
    }

    fn cancel(&mut self, id: &Value) -> Answer {
        let Some(between_rounds) = self.task(id).map(|task| !task.cancel_replies.is_empty()) else { return NOT_FOUND };
        if !between_rounds {
            let mut open = self.script.cancels.iter().enumerate().filter(|(index, _)| !self.canceled.contains(index));
            let Some((index, cancel)) = open.find(|(_, cancel)| cancel.sequel.task.as_deref() == id.as_str()) else {
                return self.unanswered(-32002);
            };
            self.canceled.insert(index);
            if let Some(task) = Playing::go_on(&mut self.tasks, &cancel.sequel, id.as_str()) {
                task.cancel_replies = cancel.replies.iter().cloned().collect();
            }
        }
        let Some(task) = self.task(id) else { return NOT_FOUND };
        match task.cancel_replies.pop_front() {
            Some(CancelReply::Refused(_)) => Answer::Error(-32002, "Task cannot be canceled"),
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

impl Playing {
    /// Gives a task what became of it after a call. Unless the call named it, it is a new one.
    fn go_on<'a>(tasks: &'a mut Vec<Self>, sequel: &Sequel, named: Option<&str>) -> Option<&'a mut Self> {
        let (id, now) = (sequel.task.as_deref()?, Instant::now());
        if named != Some(id)
            && let Some((_, Sight::Task(first))) = sequel.sights.first()
        {
            let (coming, history, cancel_replies) = Default::default();
            let (shown, known) = (Sight::Task(first.clone()), first.clone());
            tasks.push(Self { id: id.to_owned(), context: None, shown, known, coming, history, cancel_replies });
        }
        let task = tasks.iter_mut().rfind(|task| task.id == id)?;
        // On record, all of that came before this call.
        std::mem::take(&mut task.coming).into_iter().for_each(|(_, sight)| task.show(sight));
        task.coming = sequel.sights.iter().map(|(after, sight)| (now + *after, sight.clone())).collect();
        Some(task)
    }

    /// Takes one step, if one is due, so that a caller sees every state that was recorded.
    fn advance(&mut self) -> bool {
        let due = self.coming.front().is_some_and(|(time, _)| *time <= Instant::now());
        due && self.coming.pop_front().map(|(_, sight)| self.show(sight)).is_some()
    }

    fn show(&mut self, sight: Sight) {
        if let Sight::Task(task) = &sight {
            self.known = task.clone();
        }
        self.shown = sight;
    }

    fn read(&mut self) -> Answer {
        self.advance();
        match self.shown {
            Sight::Task(_) => Answer::Result(self.to_json()),
            Sight::Gone => NOT_FOUND,
            Sight::Unreadable => BROKEN,
        }
    }

    fn to_json(&self) -> Value {
        let (mut task, now) = (self.known.clone(), Instant::now());
        let received = self.history.iter().filter(|(time, _)| *time <= now).map(|(_, it)| it.clone());
        let said = task["history"].as_array().cloned().unwrap_or_default();
        task["history"] = received.chain(said).collect();
        self.context.iter().for_each(|context| task["contextId"] = context.clone());
        task
    }
}
