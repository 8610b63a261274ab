//! Push notifications as agents and the network send them: lost, late, repeated, out of order or wrong.

use a2a_ledger::TaskState;
use serde_json::Value;

use super::FakeAgent;
use crate::world::Env;

/// Only a notification that lies has this text.
pub const LIE: &str = "What no task ever made";

#[derive(Clone)]
pub struct Notification {
    pub token: String,
    /// Whether the token is one that the ledger made.
    pub genuine: bool,
    pub body: Value,
}

impl FakeAgent {
    /// Tells the ledger of a task's new status, if the task's latest message asked for that.
    pub(super) fn notify(&self, index: usize, env: &mut Env) {
        let run = self.runs.iter().rfind(|run| run.task == Some(index)).filter(|_| self.notifies);
        let Some(token) = run.and_then(|run| run.message.push_token.clone()) else { return };
        let mut notification = Notification { token, genuine: true, body: self.sdk.snapshot(&self.tasks[index]) };
        let mut delay = env.dice.spread(5);
        // These faults never stop, since the engine must not depend on a notification.
        match env.dice.within(0..14) {
            0 | 1 => return env.count("push: lost"),
            2 | 3 => {
                env.count("push: late");
                delay = env.dice.within(200..8000);
            }
            4 => {
                env.count("push: repeated");
                (0..3).for_each(|_| self.post(index, notification.clone(), env.dice.spread(11), env));
            }
            5 => {
                env.count("push: tells of a result that was never made");
                notification.body = self.lie_about(index);
            }
            6 => {
                env.count("push: names another task");
                notification.body = self.lie_about(env.dice.within(0..self.tasks.len() as u64) as usize);
            }
            7 => {
                env.count("push: forged");
                let last = if notification.token.pop() == Some('0') { '1' } else { '0' };
                notification.token.push(last);
                notification.genuine = false;
                notification.body = self.lie_about(index);
            }
            _ => {}
        }
        self.post(index, notification, delay, env);
    }

    fn lie_about(&self, index: usize) -> Value {
        let mut task = self.tasks[index].clone();
        task.status.state = TaskState::Completed;
        task.artifacts.insert("result".to_owned(), vec![LIE.to_owned()]);
        self.sdk.snapshot(&task)
    }

    /// It reaches any one of the processes that then live.
    fn post(&self, index: usize, notification: Notification, delay: u64, env: &mut Env) {
        let number = self.tasks[index].statuses;
        env.after(delay, self.index, move |agent, env| {
            let newest = &mut agent.tasks[index].newest_notified;
            if number < *newest {
                env.count("push: out of order");
            }
            *newest = number.max(*newest);
            env.receivers.retain(|receiver| !receiver.is_closed());
            drop(env.dice.pick(&env.receivers).map(|receiver| receiver.send(notification)));
        });
    }
}
