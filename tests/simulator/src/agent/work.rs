//! How each SDK runs a message: when it shows, what comes back first, and what becomes of one that comes too soon.

use a2a_ledger::projections::TaskState;

use super::{Agent, Finish, Frame, Line, Message, Plan, Run, Sdk, Status, Task};
use crate::world::Env;

impl Agent {
    pub(super) fn receive(&mut self, message: Message, streams: bool, line: Line, env: &mut Env) {
        self.received.push(message.id.clone());
        let sdk = self.sdk;
        let recognises = sdk == Sdk::A2akit && (message.context.is_some() || message.task.is_some());
        let earlier = self.runs_of(&message.id).find_map(|run| self.find(&self.tasks[run.task?].id));
        if let Some(task) = earlier.filter(|_| recognises) {
            env.count("agent: recognises a repeat");
            return self.open_reply(task, streams, line);
        }
        let Some(named) = &message.task else { return self.start_task(message, streams, line, env) };
        let Some(index) = self.find(named) else { return drop(line.send(Frame::error(-32001))) };
        let task = &self.tasks[index];
        if task.status.state.is_ended() {
            env.count("agent: gets a message for an ended task");
            return drop(line.send(Frame::error(if sdk == Sdk::PythonV03 { -32602 } else { -32004 })));
        }
        let busy = task.running > 0;
        if busy {
            env.count("agent: gets a message for a working task");
            if sdk == Sdk::A2akit {
                return drop(line.send(Frame::error(-32602)));
            }
        }
        let run = self.runs.len();
        self.runs.push(Run { message, context: task.context.clone(), task: Some(index) });
        if sdk != Sdk::PythonV1 {
            self.show_message(index, run);
        }
        let mut waiting = None;
        match sdk {
            // Its executor sends a message in place of the task, and may leave the task as it was for a long while.
            Sdk::JsV1 if !busy && env.is_stormy() && env.dice.percent(15) => {
                env.count("agent: replies directly to an answer");
                let reply = sdk.direct_reply(&self.runs[run].context, &format!("reply-{run}"), "Noted");
                drop(line.send(Frame::result(reply, streams)));
                if env.dice.percent(40) {
                    return self.set_aside(index, run, env);
                }
            }
            Sdk::PythonV1 if busy => {
                self.tasks[index].queued.push_back(run);
                return self.open_reply(index, streams, line);
            }
            Sdk::PythonV03 if busy => drop(line.send(Frame::error(-32603))),
            Sdk::PythonV1 | Sdk::PythonV03 => waiting = Some((streams, line)),
            Sdk::JsV1 => self.open_reply(index, streams, line),
            Sdk::A2akit => {
                self.set_status(index, TaskState::Working, None, env);
                self.open_reply(index, streams, line);
            }
        }
        let plan = (self.brain)(&self.runs[run].message, env);
        self.begin(index, run, plan, waiting, env);
    }

    /// Takes a message up after the users have finished, unless something else has moved its task by then.
    fn set_aside(&self, index: usize, run: usize, env: &mut Env) {
        let asked = self.tasks[index].status.clone();
        env.after(60_000, self.index, move |agent, env| {
            let task = &agent.tasks[index];
            if task.status == asked && task.running == 0 && !task.forgotten {
                let plan = (agent.brain)(&agent.runs[run].message, env);
                agent.begin(index, run, plan, None, env);
            }
        });
    }

    fn start_task(&mut self, message: Message, streams: bool, line: Line, env: &mut Env) {
        let (run, index, plan) = (self.runs.len(), self.tasks.len(), (self.brain)(&message, env));
        let context = message.context.clone().unwrap_or_else(|| format!("{}-context-{run}", self.name));
        if matches!(plan.finish, Finish::Reply) && self.sdk != Sdk::A2akit {
            let reply = self.sdk.direct_reply(&context, &format!("reply-{run}"), &format!("Noted {}", message.id));
            self.runs.push(Run { message, context, task: None });
            return env.after(plan.silence, self.index, move |_, _| drop(line.send(Frame::result(reply, streams))));
        }
        self.runs.push(Run { message, context: context.clone(), task: Some(index) });
        let (history, artifacts, questions, queued, listeners) = Default::default();
        self.tasks.push(Task {
            id: format!("{}-task-{index}", self.name),
            context,
            status: Status { state: TaskState::Working, message: None, at: env.true_time() },
            history,
            artifacts,
            said: Vec::new(),
            questions,
            visible: false,
            forgotten: false,
            cancels: 0,
            earlier: None,
            running: 0,
            queued,
            listeners,
            epoch: 0,
        });
        let mut waiting = Some((streams, line));
        if let Some((streams, line)) = waiting.take_if(|_| self.sdk == Sdk::A2akit) {
            self.show_message(index, run);
            self.open_reply(index, streams, line);
        }
        self.begin(index, run, plan, waiting, env);
    }

    fn show_message(&mut self, task: usize, run: usize) {
        let (task, shown) = (&mut self.tasks[task], self.sdk.heard(&self.runs[run].message));
        task.visible = true;
        if self.keeps_history && !task.history.contains(&shown) {
            task.history.push(shown);
        }
    }

    /// Answers with the task as it is, and if the call streams, with whatever follows.
    fn open_reply(&mut self, task: usize, streams: bool, line: Line) {
        let task = &mut self.tasks[task];
        drop(line.send(Frame::result(self.sdk.snapshot(task), streams)));
        if streams && !task.status.state.is_ended() {
            task.listeners.push((line, false));
        }
    }

    /// `waiting` is a caller that hears nothing until the agent's first event.
    fn begin(&mut self, task: usize, run: usize, plan: Plan, waiting: Option<(bool, Line)>, env: &mut Env) {
        self.tasks[task].running += 1;
        if env.is_stormy() && env.dice.percent(2) {
            let (at, downtime, forgets) =
                (plan.silence + plan.pace / 2, env.dice.one_of([500, 45_000, 200_000]), env.dice.percent(50));
            env.after(at, self.index, move |agent, env| agent.restart(downtime, forgets, env));
        }
        self.later(task, plan.silence, env, move |agent, env| {
            agent.show_message(task, run);
            let answers = agent.runs[run].message.task.is_some();
            let mut waiting = waiting;
            if let Some((_, line)) = waiting.take_if(|(streams, _)| *streams && answers) {
                agent.tasks[task].listeners.push((line, false));
            }
            agent.set_status(task, TaskState::Working, None, env);
            if let Some((streams, line)) = waiting {
                agent.open_reply(task, streams, line);
            }
            agent.proceed(task, run, plan, env);
        });
    }

    fn proceed(&mut self, index: usize, run: usize, mut plan: Plan, env: &mut Env) {
        self.later(index, plan.pace, env, move |agent, env| {
            if plan.chunks.is_empty() {
                return agent.finish(index, run, plan.finish, env);
            }
            if agent.talks {
                agent.say(index, plan.chunks.remove(0), env);
                return agent.proceed(index, run, plan, env);
            }
            let (id, text, task) = (format!("result-{run}"), plan.chunks.remove(0), &mut agent.tasks[index]);
            let event = agent.sdk.chunk(task, &id, &text, task.artifacts.contains_key(&id));
            task.artifacts.entry(id).or_default().push(text);
            task.listeners.retain(|(line, _)| line.send(Frame::result(event.clone(), true)).is_ok());
            agent.proceed(index, run, plan, env);
        });
    }

    fn say(&mut self, index: usize, text: String, env: &mut Env) {
        let task = &mut self.tasks[index];
        // Another run of the same task may have asked meanwhile.
        if task.status.state != TaskState::Working {
            return;
        }
        env.count("agent: answers in a working status");
        let id = format!("{}-said-{}", task.id, task.said.len());
        task.history.push(self.sdk.said(&id, &text));
        task.said.push(text.clone());
        task.status = Status { state: TaskState::Working, message: Some((id, text)), at: env.true_time() };
        let event = self.sdk.status_update(task);
        task.listeners.retain(|(line, _)| line.send(Frame::result(event.clone(), true)).is_ok());
    }

    fn finish(&mut self, task: usize, run: usize, finish: Finish, env: &mut Env) {
        self.tasks[task].running -= 1;
        match finish {
            Finish::Reply => self.set_status(task, TaskState::Completed, None, env),
            Finish::End(state) => self.set_status(task, state, None, env),
            Finish::Ask(question) => self.set_status(task, TaskState::InputRequired, Some(question), env),
            Finish::Authorize(granted_after) => {
                self.set_status(task, TaskState::AuthRequired, Some("Please sign in".to_owned()), env);
                let asked = self.tasks[task].status.clone();
                let go_on = move |agent: &mut Self, env: &mut Env| {
                    if agent.tasks[task].status == asked && agent.tasks[task].running == 0 {
                        env.count("agent: goes on without our answer");
                        let finish = Finish::End(TaskState::Completed);
                        agent.begin(task, run, Plan { silence: 0, pace: 40, chunks: Vec::new(), finish }, None, env);
                    }
                };
                granted_after.into_iter().for_each(|delay| self.later(task, delay, env, go_on.clone()));
            }
        }
        if let Some(next) = self.tasks[task].queued.pop_front() {
            let plan = (self.brain)(&self.runs[next].message, env);
            self.begin(task, next, plan, None, env);
        }
    }

    /// Goes on with a task, unless it has ended or the agent has restarted by then.
    fn later(&self, task: usize, delay: u64, env: &mut Env, action: impl FnOnce(&mut Self, &mut Env) + Send + 'static) {
        let epoch = self.tasks[task].epoch;
        env.after(delay, self.index, move |agent, env| {
            if agent.tasks[task].epoch == epoch && !agent.tasks[task].status.state.is_ended() {
                action(agent, env);
            }
        });
    }

    pub(super) fn set_status(&mut self, index: usize, state: TaskState, question: Option<String>, env: &mut Env) {
        let (sdk, task) = (self.sdk, &mut self.tasks[index]);
        if task.status.state.is_ended() {
            return;
        }
        env.trace(format_args!("   {} is {state}", task.id));
        task.earlier = (self.lag > 0).then(|| sdk.task(task, None));
        let message = question.map(|text| (format!("{}-question-{}", task.id, task.questions.len()), text));
        if let Some((id, text)) = &message {
            task.questions.push(id.clone());
            if self.keeps_history && matches!(sdk, Sdk::JsV1 | Sdk::A2akit) {
                task.history.push(sdk.said(id, text));
            }
        }
        task.status = Status { state, message, at: env.true_time() };
        let event = sdk.status_update(task);
        task.listeners.retain(|(line, subscribed)| {
            let stays = !state.is_ended() && (!state.is_waiting() || (*subscribed && sdk == Sdk::PythonV1));
            line.send(Frame::result(event.clone(), true)).is_ok() && stays
        });
    }
}
