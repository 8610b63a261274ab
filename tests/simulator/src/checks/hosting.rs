//! The promises of `docs/hosting.md`, judged once the hosted agent is at rest and before any context has expired.

use a2a_ledger::TaskState;
use projections::{
    Lookup,
    hosted::{HostedContext, HostedTask},
};

use super::{Checked, States, ensure};
use crate::{
    hosted::{Errand, HostClient, WorkerRun},
    router::TaskSeen,
    world::World,
};

/// The most runs that the host gives one message.
const MOST_RUNS: usize = 5;

pub fn check(world: &World, states: &States) -> Checked {
    for client in &world.hosting.clients {
        let all = states.values().filter_map(|state| state.hosted());
        let contexts = all.filter(|context| context.caller.as_deref() == Some(client.name)).collect();
        let account = Account { world, client, contexts };
        account.check(states).map_err(|what| format!("{}: {what}", client.name))?;
    }
    Ok(())
}

/// One caller's side, and the log's.
struct Account<'a> {
    world: &'a World,
    client: &'a HostClient,
    contexts: Vec<&'a HostedContext>,
}

impl Account<'_> {
    fn check(&self, states: &States) -> Checked {
        (0..self.client.messages.len()).try_for_each(|index| self.message_ran_once(&HostClient::message_id(index)))?;
        for (at, errand, answer) in &self.client.answers {
            self.answer_stands(*at, errand, answer).map_err(|what| format!("the answer to {errand:?} {what}"))?;
        }
        for task in self.tasks() {
            self.task_is_true(task).map_err(|what| format!("task {} {what}", task.id))?;
            let conversation = task.conversation.as_ref().and_then(|id| states.get(id));
            let left_open = task.state.is_ended() && conversation.is_some_and(|it| it.is_open());
            ensure!(!left_open, "task {} has ended, and its conversation has not", task.id);
        }
        self.no_update_is_lost()
    }

    fn tasks(&self) -> impl Iterator<Item = &HostedTask> {
        self.contexts.iter().flat_map(|context| &context.tasks)
    }

    fn task_with(&self, message: &str) -> Option<&HostedTask> {
        self.tasks().find(|task| task.received().any(|it| it.id == message))
    }

    fn runs_of(&self, message: &str) -> Vec<&WorkerRun> {
        self.world.hosting.runs.iter().filter(|run| run.caller == self.client.name && run.message == message).collect()
    }

    fn message_ran_once(&self, id: &str) -> Checked {
        let stored = self.tasks().flat_map(HostedTask::received).filter(|message| message.id == id).count();
        let runs = self.runs_of(id).len();
        ensure!(stored <= 1, "{id} is stored {stored} times");
        ensure!(stored == 1 || runs == 0, "{id} ran, and is not stored");
        ensure!(runs <= 1 || (self.world.hosting.rerunnable && self.may_be_cut_short(id)), "{id} ran {runs} times");
        // A restore forgets the runs that came after its backup.
        ensure!(runs <= MOST_RUNS || self.world.env.may_be_copy, "{id} ran {runs} times");
        Ok(())
    }

    /// Whether the process crashed or halted after the message was first sent.
    fn may_be_cut_short(&self, id: &str) -> bool {
        let mut messages = self.client.messages.iter();
        messages.any(|(sent_at, message)| message["messageId"] == id && *sent_at <= self.world.env.recovered_at)
    }

    /// What a client was shown is in the log. It is its own task, and one that had ended has not changed since.
    fn answer_stands(&self, at: u64, errand: &Errand, answer: &Result<TaskSeen, i64>) -> Checked {
        let task = match errand {
            Errand::Intrude(_) => {
                ensure!(matches!(answer, Err(-32001)), "is {answer:?}, for another caller's task");
                return Ok(());
            }
            Errand::Send(index) | Errand::Reuse(index) => self.task_with(&HostClient::message_id(*index)),
            Errand::Get(id) | Errand::Cancel(id) => self.tasks().find(|task| task.id == id.as_str()),
        };
        let Ok(seen) = answer else {
            let has_ended = |id: &str| self.tasks().any(|task| task.id == id && task.state.is_ended());
            let is_right = match errand {
                Errand::Send(index) => {
                    task.is_none() && self.client.messages[*index].1["taskId"].as_str().is_some_and(has_ended)
                }
                Errand::Cancel(id) => has_ended(id) && task.is_some_and(|task| task.state != TaskState::Canceled),
                _ => false,
            };
            ensure!(is_right, "is {answer:?}, for no reason");
            return Ok(());
        };
        let task = task.ok_or("showed a task that the log does not have")?;
        ensure!(
            seen.id.as_ref().is_none_or(|id| task.id == id.as_str()),
            "showed {:?} in place of {}",
            seen.id,
            task.id
        );
        if seen.state.is_ended() {
            ensure!(seen.state == task.state, "showed {} as {}, and it is {}", task.id, seen.state, task.state);
            let stored = task.artifacts.iter().map(|artifact| (artifact.id.clone(), artifact.text())).collect();
            ensure!(
                seen.id.is_none() || seen.artifacts == stored,
                "showed {:?}, and it has {stored:?}",
                seen.artifacts
            );
            let mut runs = task.received().flat_map(|message| self.runs_of(&message.id));
            // A worker on another replica stops when the news reaches that.
            let is_local = self.world.database.is_none();
            ensure!(
                runs.all(|run| run.active_at <= at || !is_local),
                "showed that {} had ended, and its worker went on",
                task.id
            );
        }
        Ok(())
    }

    /// Its state has a cause, and its artifacts are what the last run of each message reported.
    fn task_is_true(&self, task: &HostedTask) -> Checked {
        let last = task.received().next_back().ok_or("has no message")?;
        let runs = self.runs_of(&last.id);
        let by_worker = runs.iter().any(|run| run.endings.contains(&task.state));
        let was_cut_short = self.may_be_cut_short(&last.id);
        let rerunnable = self.world.hosting.rerunnable;
        let by_host = match task.state {
            TaskState::Canceled => self.client.cancels.contains(&*task.id),
            TaskState::Failed => was_cut_short && (!rerunnable || task.progress.tries as usize >= MOST_RUNS),
            TaskState::AuthRequired => was_cut_short && rerunnable && last.secret,
            _ => false,
        };
        ensure!(by_worker || by_host, "is {}, for no reason", task.state);
        for message in task.received() {
            let made = self.runs_of(&message.id).pop().map(|run| self.world.env.conceal(run.output.clone()));
            let made = made.unwrap_or_default();
            let stored =
                task.artifacts.iter().find(|it| message.id == it.id.as_str()).map(|it| it.text()).unwrap_or_default();
            let is_whole = message.id == last.id && task.state == TaskState::Completed;
            ensure!(
                if is_whole { made == stored } else { made.starts_with(&stored) },
                "has {stored:?}, and the worker made {made:?}"
            );
        }
        Ok(())
    }

    /// A restore forgets the updates that came after its backup.
    fn no_update_is_lost(&self) -> Checked {
        let runs = self.world.hosting.runs.iter().enumerate().filter(|_| !self.world.env.may_be_copy);
        for (index, run) in runs.filter(|(_, run)| run.caller == self.client.name && run.in_context) {
            let updates = self.contexts.iter().filter_map(|context| context.state.as_array()).flatten();
            ensure!(updates.filter(|it| **it == index).count() == 1, "the context lost the update of {}", run.message);
        }
        Ok(())
    }
}
