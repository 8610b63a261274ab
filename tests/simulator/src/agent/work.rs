//! How each SDK runs a message: when it shows, what comes back first, and what becomes of one that comes too soon.

use std::collections::{BTreeMap, VecDeque};

use a2a_ledger::TaskState;

use super::{AgentRun, Behaviour, FakeAgent, FakeStatus, FakeTask, Finish, Payload, Responder, Sdk, SentMessage};
use crate::world::Env;

impl FakeAgent {
    pub(super) fn receive(&mut self, message: SentMessage, streams: bool, responder: Responder, env: &mut Env) {
        self.received.push(message.id.clone());
        let sdk = self.sdk;
        let recognises = sdk == Sdk::A2akit && (message.context.is_some() || message.task.is_some());
        let earlier = self.runs_of(&message.id).find_map(|run| self.find(&self.tasks[run.task?].id));
        if let Some(task) = earlier.filter(|_| recognises) {
            env.count("agent: recognises a repeat");
            return self.open_reply(task, streams, responder);
        }
        let Some(named) = &message.task else { return self.start_task(message, streams, responder, env) };
        let Some(index) = self.find(named) else { return drop(responder.send(Payload::error(-32001))) };
        let task = &self.tasks[index];
        if task.status.state.is_ended() {
            env.count("agent: gets a message for an ended task");
            return drop(responder.send(Payload::error(if sdk == Sdk::PythonV03 { -32602 } else { -32004 })));
        }
        let busy = task.running > 0;
        if busy {
            env.count("agent: gets a message for a working task");
            if sdk == Sdk::A2akit {
                return drop(responder.send(Payload::error(-32602)));
            }
        }
        let run = self.runs.len();
        self.runs.push(AgentRun { message, context: task.context.clone(), task: Some(index) });
        if sdk != Sdk::PythonV1 {
            self.show_message(index, run);
        }
        let mut waiting = None;
        match sdk {
            // Its executor sends a message in place of the task, and may leave the task as it was for a long while.
            Sdk::JsV1 if !busy && env.has_faults() && env.dice.percent(15) => {
                env.count("agent: replies directly to an answer");
                self.replied_directly_to.push(self.runs[run].message.id.clone());
                let reply = sdk.direct_reply(&self.runs[run].context, &format!("reply-{run}"), "Noted");
                drop(responder.send(Payload::result(reply, streams)));
                if env.dice.percent(40) {
                    return self.set_aside(index, run, env);
                }
            }
            Sdk::PythonV1 if busy => {
                self.tasks[index].queued.push_back(run);
                return self.open_reply(index, streams, responder);
            }
            Sdk::PythonV03 if busy => drop(responder.send(Payload::error(-32603))),
            Sdk::PythonV1 | Sdk::PythonV03 => waiting = Some((streams, responder)),
            Sdk::JsV1 => self.open_reply(index, streams, responder),
            Sdk::A2akit => {
                self.set_status(index, TaskState::Working, None, env);
                self.open_reply(index, streams, responder);
            }
        }
        let behaviour = (self.logic)(&self.runs[run].message, env);
        self.begin(index, run, behaviour, waiting, env);
    }

    /// Takes a message up after the users have finished, unless something else has moved its task by then.
    fn set_aside(&self, index: usize, run: usize, env: &mut Env) {
        let asked = self.tasks[index].status.clone();
        env.after(60_000, self.index, move |agent, env| {
            let task = &agent.tasks[index];
            if task.status == asked && task.running == 0 && !task.forgotten {
                let behaviour = (agent.logic)(&agent.runs[run].message, env);
                agent.begin(index, run, behaviour, None, env);
            }
        });
    }

    fn start_task(&mut self, message: SentMessage, streams: bool, responder: Responder, env: &mut Env) {
        let run = self.runs.len();
        let index = self.tasks.len();
        let behaviour = (self.logic)(&message, env);
        let context = message.context.clone().unwrap_or_else(|| format!("{}-context-{run}", self.name));
        if matches!(behaviour.finish, Finish::Reply) && self.sdk != Sdk::A2akit {
            let reply = self.sdk.direct_reply(&context, &format!("reply-{run}"), &format!("Noted {}", message.id));
            self.runs.push(AgentRun { message, context, task: None });
            return env.after(behaviour.silence, self.index, move |_, _| {
                drop(responder.send(Payload::result(reply, streams)))
            });
        }
        self.runs.push(AgentRun { message, context: context.clone(), task: Some(index) });
        self.tasks.push(FakeTask {
            id: format!("{}-task-{index}", self.name),
            context,
            status: FakeStatus { state: TaskState::Working, message: None, at: env.true_time() },
            history: Vec::new(),
            artifacts: BTreeMap::new(),
            said: Vec::new(),
            questions: BTreeMap::new(),
            visible: false,
            forgotten: false,
            cancels: 0,
            may_go_on_alone: false,
            earlier: None,
            statuses: 0,
            newest_notified: 0,
            running: 0,
            queued: VecDeque::new(),
            listeners: Vec::new(),
            epoch: 0,
        });
        let mut waiting = Some((streams, responder));
        if let Some((streams, responder)) = waiting.take_if(|_| self.sdk == Sdk::A2akit) {
            self.show_message(index, run);
            self.open_reply(index, streams, responder);
        }
        self.begin(index, run, behaviour, waiting, env);
    }

    fn show_message(&mut self, task: usize, run: usize) {
        let task = &mut self.tasks[task];
        let shown = self.sdk.heard(&self.runs[run].message);
        task.visible = true;
        if self.keeps_history && !task.history.contains(&shown) {
            task.history.push(shown);
        }
    }

    /// Answers with the task as it is, and if the call streams, with whatever follows.
    fn open_reply(&mut self, task: usize, streams: bool, responder: Responder) {
        let task = &mut self.tasks[task];
        drop(responder.send(Payload::result(self.sdk.snapshot(task), streams)));
        if streams && !task.status.state.is_ended() {
            task.listeners.push((responder, false));
        }
    }

    /// `waiting` is a caller that hears nothing until the agent's first event.
    fn begin(
        &mut self,
        task: usize,
        run: usize,
        mut behaviour: Behaviour,
        waiting: Option<(bool, Responder)>,
        env: &mut Env,
    ) {
        self.tasks[task].running += 1;
        behaviour.chunks.splice(..0, self.lasting_echoes(&self.runs[run].message, env));
        if env.has_faults() && env.dice.percent(2) {
            let at = behaviour.silence + behaviour.pace / 2;
            let downtime = env.dice.one_of([500, 45_000, 200_000]);
            let forgets = env.dice.percent(50);
            env.after(at, self.index, move |agent, env| agent.restart(downtime, forgets, env));
        }
        self.later(task, behaviour.silence, env, move |agent, env| {
            agent.show_message(task, run);
            let answers = agent.runs[run].message.task.is_some();
            let mut waiting = waiting;
            if let Some((_, responder)) = waiting.take_if(|(streams, _)| *streams && answers) {
                agent.tasks[task].listeners.push((responder, false));
            }
            agent.set_status(task, TaskState::Working, None, env);
            if let Some((streams, responder)) = waiting {
                agent.open_reply(task, streams, responder);
            }
            agent.proceed(task, run, behaviour, env);
        });
    }

    fn proceed(&mut self, index: usize, run: usize, mut behaviour: Behaviour, env: &mut Env) {
        self.later(index, behaviour.pace, env, move |agent, env| {
            if behaviour.chunks.is_empty() {
                return agent.finish(index, run, behaviour.finish, env);
            }
            if agent.answers_in_statuses {
                agent.say(index, behaviour.chunks.remove(0), env);
                return agent.proceed(index, run, behaviour, env);
            }
            let id = format!("result-{run}");
            let text = behaviour.chunks.remove(0);
            let task = &mut agent.tasks[index];
            let event = agent.sdk.chunk(task, &id, &text, task.artifacts.contains_key(&id));
            task.artifacts.entry(id).or_default().push(text);
            task.listeners.retain(|(responder, _)| responder.send(Payload::result(event.clone(), true)).is_ok());
            agent.proceed(index, run, behaviour, env);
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
        task.status = FakeStatus { state: TaskState::Working, message: Some((id, text)), at: env.true_time() };
        let event = self.sdk.status_update(task);
        task.listeners.retain(|(responder, _)| responder.send(Payload::result(event.clone(), true)).is_ok());
    }

    fn finish(&mut self, task: usize, run: usize, finish: Finish, env: &mut Env) {
        self.tasks[task].running -= 1;
        match finish {
            Finish::Reply => self.set_status(task, TaskState::Completed, None, env),
            Finish::End(state) => self.set_status(task, state, None, env),
            Finish::Ask(question) => self.set_status(task, TaskState::InputRequired, Some(question), env),
            Finish::Authorize(granted_after) => {
                self.set_status(task, TaskState::AuthRequired, Some("Please sign in".to_owned()), env);
                self.tasks[task].may_go_on_alone |= granted_after.is_some();
                let asked = self.tasks[task].status.clone();
                let go_on = move |agent: &mut Self, env: &mut Env| {
                    if agent.tasks[task].status == asked && agent.tasks[task].running == 0 {
                        env.count("agent: goes on without our answer");
                        let finish = Finish::End(TaskState::Completed);
                        agent.begin(
                            task,
                            run,
                            Behaviour { silence: 0, pace: 40, chunks: Vec::new(), finish },
                            None,
                            env,
                        );
                    }
                };
                granted_after.into_iter().for_each(|delay| self.later(task, delay, env, go_on.clone()));
            }
        }
        if let Some(next) = self.tasks[task].queued.pop_front() {
            let behaviour = (self.logic)(&self.runs[next].message, env);
            self.begin(task, next, behaviour, None, env);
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
        let sdk = self.sdk;
        let task = &mut self.tasks[index];
        if task.status.state.is_ended() {
            return;
        }
        env.trace(format_args!("   {} is {state}", task.id));
        task.earlier = (self.lag > 0).then(|| sdk.task(task, None));
        let message = question.map(|text| (format!("{}-question-{}", task.id, task.questions.len()), text));
        if let Some((id, text)) = &message {
            task.questions.insert(id.clone(), text.clone());
            if self.keeps_history && matches!(sdk, Sdk::JsV1 | Sdk::A2akit) {
                task.history.push(sdk.said(id, text));
            }
        }
        task.status = FakeStatus { state, message, at: env.true_time() };
        let event = sdk.status_update(task);
        task.listeners.retain(|(responder, subscribed)| {
            let stays = !state.is_ended() && (!state.is_waiting() || (*subscribed && sdk == Sdk::PythonV1));
            responder.send(Payload::result(event.clone(), true)).is_ok() && stays
        });
        task.statuses += 1;
        self.notify(index, env);
    }
}
