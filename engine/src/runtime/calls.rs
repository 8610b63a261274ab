//! One round of each kind of work: talk to the agent, and bring back an input for the rules.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use projections::{
    Advice, AgentName, CancelReply, ConversationState, Evidence, Finding, Input, Lookup, Reply, TaskId, TaskReport,
    Timestamp, Turn, TurnNumber, reading,
};
use rules::{self, Consultation, plan::Work};
use wire::{About, CallContext, Client, EncodedCall, Observed, ReadError, SoughtMessage, Watchlist};

use super::{
    Engine, Link, following::StreamState, jobs::JobResult, link::CallSlot, policy::Proposal, push::PushSignal,
    world::Clock,
};
use crate::error::Error;

/// A message that may leave once its attempt is durable.
pub(super) struct ReadyMessage {
    pub turn: TurnNumber,
    pub request: EncodedCall,
    pub slot: CallSlot,
    /// Whether closing its stream might cancel its task.
    pub fragile: bool,
}

/// What every round needs.
pub(super) struct Round {
    pub engine: Arc<Engine>,
    pub link: Arc<Link>,
    /// Where the message that the work is about last went, if it has left.
    pub sent_to: Option<String>,
    pub agent: AgentName,
    pub call: CallContext,
    pub clock: Clock,
    pub pause: Duration,
    pub trusts_stream: bool,
    pub push_signal: Arc<PushSignal>,
}

/// How a call made for this conversation introduces itself. It has no time limit of its own.
pub(crate) fn call_for(
    state: &ConversationState,
    turn: Option<&Turn>,
    now: Timestamp,
    secrets: Arc<Watchlist>,
    traceparent: String,
) -> CallContext {
    CallContext {
        within: None,
        traceparent: Some(traceparent),
        conversation: state.id.as_str().into(),
        subjects: state.subjects.iter().cloned().collect(),
        secrets,
        about: turn.map(|turn| about(state, turn, now)).unwrap_or_default(),
        clearance: None,
    }
}

/// What a call needs to know of the turn that it is about.
fn about(state: &ConversationState, turn: &Turn, now: Timestamp) -> About {
    let task = state.task_of(turn).filter(|_| turn.answers().is_some());
    let earlier = task.and_then(|task| task.turns.iter().rfind(|number| **number != turn.number));
    let shown = state.task_of(turn).filter(|task| task.turns.first() == Some(&turn.number));
    About {
        message: Some(turn.message_id.clone()),
        earlier: earlier.and_then(|number| state.turn(*number)).map(|earlier| earlier.message_id.clone()),
        context: state.context_of(turn).cloned(),
        headers: rules::extras::headers(state, turn, now),
        extensions: turn.submission.extras.extensions.clone(),
        has_result: shown.is_some_and(|task| task.artifacts.iter().any(reading::has_prose)),
        is_passed_on: rules::gateway::is_served(state, turn),
    }
}

impl Round {
    /// None for an attempt, which only a commit starts, and for work that calls no agent.
    pub fn run(
        self,
        work: &Work,
        state: &ConversationState,
        stream_state: StreamState,
    ) -> Option<BoxFuture<'static, JobResult>> {
        Some(match work {
            Work::Send(_) | Work::Hosted(..) => return None,
            Work::Judge(turn, _) => {
                let proposal = Proposal::of(state, *turn)?;
                Box::pin(async move {
                    self.wait().await;
                    let is_whole = self.engine.fetch(&proposal.draft.parts).await;
                    observed(self.engine.advisor.policy.ask(proposal, is_whole).await, Vec::new())
                })
            }
            Work::Dispatch(turn) => Box::pin(self.dispatch(*turn)),
            Work::Search(number) => {
                let turn = state.turn(*number)?;
                let sought = SoughtMessage {
                    message_id: turn.message_id.clone(),
                    task: turn.task.clone(),
                    context: turn.envelope()?.context_id.clone(),
                    first_sent: turn.accepted_at,
                    exhaustive: work.is_decisive(state, self.clock.read() + self.pause),
                };
                Box::pin(self.search(*number, sought, turn.may_be_in_any_context() && turn.task.is_none()))
            }
            Work::Follow(_, task) => {
                let stream_state = if work.wants_stream(state) { stream_state } else { StreamState::Closed };
                Box::pin(self.follow(task.clone(), stream_state))
            }
            Work::Cancel(agent, task) => {
                let reply = &state.task(agent, task)?.cancel.as_ref()?.reply;
                Box::pin(self.cancel(task.clone(), matches!(reply, None | Some(CancelReply::Failed(_)))))
            }
            &Work::Consult(question) => {
                let advisor = self.engine.advisor.clone();
                let consultation = Consultation::on(state, question, advisor.matcher.is_some())?;
                let engine = self.engine;
                let conversation = self.call.conversation;
                Box::pin(async move {
                    let is_whole = engine.fetch(&consultation.question.message.parts).await;
                    let advice =
                        if is_whole { advisor.advise(conversation, consultation).await } else { Advice::default() };
                    observed(Input::Advised { question, advice }, Vec::new())
                })
            }
        })
    }

    async fn dispatch(self, turn: TurnNumber) -> JobResult {
        self.wait().await;
        loop {
            self.link.until_unpaused().await;
            let located = match self.link.client.route_to_send(&self.call).await {
                Ok(located) => located,
                Err(failure) => return observed(Input::Failed { turn, failure }, Vec::new()),
            };
            if !self.link.has_noted(&located) {
                let now = self.engine.world.now();
                if let Err(error) =
                    self.engine.log.note_card(&self.agent, &located.route.card, &located.card, now).await
                {
                    return JobResult::Failed(error.into());
                }
                self.link.note(&located);
            }
            let Some(slot) = self.link.slot_to_send(&located).await else { return JobResult::Failed(Error::Stopped) };
            // The slot may have been freed by a message that found the agent away. If so, the agent is checked again.
            if !self.link.client.needs_probe() {
                return JobResult::Admitted(turn, located, slot);
            }
        }
    }

    pub async fn send(mut self, message: ReadyMessage) -> JobResult {
        let ReadyMessage { turn, request, slot, fragile } = message;
        let Observed { value, wire } = self.link.client.send(request, &self.call, fragile).await;
        match value {
            Ok((Reply::Task(report), feed)) => {
                self.call.about.context = report.context.clone().or(self.call.about.context.take());
                let stream = self.keep(feed, slot, fragile);
                let (Observed { value, wire }, stream_state) =
                    self.confirm(Observed { value: report, wire }, stream).await;
                JobResult::Observed(Input::Replied { turn, reply: Reply::Task(value) }, wire, stream_state)
            }
            Ok((reply, _)) => observed(Input::Replied { turn, reply }, wire),
            Err(failure) => observed(Input::Failed { turn, failure }, wire),
        }
    }

    /// The agent's earlier address, if the message went there. Its task is looked for there first.
    fn former(&self) -> Option<Arc<Client>> {
        self.link.former_at(self.sent_to.as_deref()?)
    }

    async fn search(self, turn: TurnNumber, sought: SoughtMessage, anywhere: bool) -> JobResult {
        self.wait().await;
        for lead in self.push_signal.leads().iter().filter(|_| sought.task.is_none()) {
            let _slot = self.link.slot().await;
            let asked_at = self.clock.read();
            let Observed { value: finding, wire } = self.link.client.search_task(lead, &sought, &self.call).await;
            // If the message is not in the task that a notification named, it may still be in another.
            if matches!(finding, Finding::Found(_)) {
                return observed(Input::Searched { turn, asked_at, finding }, wire);
            }
        }
        // A listing is one scan shared by all who wait for it, so it takes no slot of theirs.
        let _slot = if sought.task.is_some() { self.link.slot().await } else { None };
        let asked_at = self.clock.read();
        let mut seen = None;
        if let Some(former) = self.former() {
            seen = Some(Box::pin(self.search_at(&former, sought.clone(), anywhere)).await);
        }
        let seen = match seen.filter(|seen| !matches!(seen.value, Finding::Inconclusive(_))) {
            Some(seen) => seen,
            None => self.search_at(&self.link.client, sought, anywhere).await,
        };
        observed(Input::Searched { turn, asked_at, finding: seen.value }, seen.wire)
    }

    async fn search_at(&self, client: &Client, mut sought: SoughtMessage, anywhere: bool) -> Observed<Finding> {
        let mut seen = client.search(&sought, &self.call).await;
        if anywhere && matches!(seen.value, Finding::Absent(_)) && sought.context.take().is_some() {
            seen = client.search(&sought, &self.call).await;
        }
        // Another server has no trace of a message even if it ran.
        let has_moved = self.sent_to.as_deref().and_then(|endpoint| client.calls(endpoint)) == Some(false);
        if has_moved && matches!(seen.value, Finding::Absent(_)) {
            seen.value = Finding::Inconclusive("the agent has moved since the message was sent".to_owned());
        }
        seen
    }

    async fn cancel(self, task: TaskId, ask: bool) -> JobResult {
        self.wait().await;
        let mut reply = None;
        let mut wire = Vec::new();
        if ask {
            let _slot = self.link.slot().await;
            let holder = match self.former() {
                Some(former) => Box::pin(self.read_where_held(former, &task, false)).await.0,
                None => self.link.client.clone(),
            };
            let answer = holder.cancel(&task, &self.call).await;
            reply = Some(answer.value);
            wire = answer.wire;
        }
        let read = self.read(&task, true).await;
        let agent = self.agent;
        wire.extend(read.wire);
        match read.value {
            Err(ReadError::Gone) => observed(Input::Gone { agent, task }, wire),
            report => observed(Input::Canceling { agent, task, reply, report: report.ok() }, wire),
        }
    }

    pub async fn read(&self, task: &TaskId, polled: bool) -> Observed<Result<TaskReport, ReadError>> {
        let _slot = self.link.slot().await;
        match self.former() {
            Some(former) => Box::pin(self.read_where_held(former, task, polled)).await.1,
            None => self.link.client.read_task(task, polled, &self.call).await,
        }
    }

    /// Reads a task at the address that took it. If that fails, the agent may have moved with its tasks, so the new
    /// address is asked. Only finding the task there counts, since another server would not know of it.
    async fn read_where_held(
        &self,
        former: Arc<Client>,
        task: &TaskId,
        polled: bool,
    ) -> (Arc<Client>, Observed<Result<TaskReport, ReadError>>) {
        let read = former.read_task(task, polled, &self.call).await;
        if read.value.is_err() {
            let moved = self.link.client.read_task(task, polled, &self.call).await;
            if moved.value.as_ref().is_ok_and(|report| report.context == self.call.about.context) {
                return (self.link.client.clone(), moved);
            }
        }
        (former, read)
    }

    /// Pauses before the round. A pause of zero is skipped, since even that would wait for the timer's next tick.
    pub async fn wait(&self) {
        if !self.pause.is_zero() {
            self.push_signal.pause(self.pause).await;
        }
    }
}

pub(super) fn observed(input: Input, wire: Vec<Evidence>) -> JobResult {
    JobResult::Observed(input, wire, StreamState::Closed)
}
