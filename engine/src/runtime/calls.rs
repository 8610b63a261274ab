//! One round of each kind of work: talk to the agent, and bring back an input for the rules.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::sync::OwnedSemaphorePermit;

use super::{Engine, Link, push::Prompt, world::Clock};
use crate::{
    Error,
    a2a::{Call, Feed, Located, Observed, ReadError, Request, Sought},
    projections::{
        AgentName, CancelReply, Conversation, Evidence, Finding, Input, Reply, TaskId, TaskReport, TaskStatus,
        TurnNumber, Update,
    },
    rules::{Consultation, plan::Work},
};

/// A stream that has been silent for this long may have hung, so the task is read beside it.
const SILENCE: Duration = Duration::from_secs(2);

/// What a round came back with.
#[allow(clippy::large_enum_variant, reason = "nearly every result is the large one")]
pub(super) enum Done {
    /// A turn can leave now.
    Admitted(TurnNumber, Arc<Located>, OwnedSemaphorePermit),
    Observed(Input, Vec<Evidence>, Hearing),
    Failed(Error),
}

/// How a task was last heard from, which decides how the next round listens.
#[derive(Default)]
pub(super) enum Hearing {
    #[default]
    Otherwise,
    Polled,
    Streaming(Box<Feed>),
}

/// What every round needs.
pub(super) struct Round {
    pub engine: Arc<Engine>,
    pub link: Arc<Link>,
    pub agent: AgentName,
    pub call: Call,
    pub clock: Clock,
    pub pause: Duration,
    pub trusts_stream: bool,
    pub prompt: Arc<Prompt>,
}

/// How a call made for this conversation introduces itself.
pub(crate) fn call_for(
    state: &Conversation,
    within: Option<Duration>,
    secrets: Arc<[String]>,
    traceparent: String,
) -> Call {
    Call {
        within,
        traceparent: Some(traceparent),
        conversation: state.id.as_str().into(),
        subjects: state.subjects.iter().cloned().collect(),
        secrets,
    }
}

impl Round {
    /// None for an attempt, which only a commit starts.
    pub fn run(self, work: &Work, state: &Conversation, hearing: Hearing) -> Option<BoxFuture<'static, Done>> {
        Some(match work {
            Work::Send(_) => return None,
            Work::Dispatch(turn) => Box::pin(self.dispatch(*turn)),
            Work::Search(number) => {
                let turn = state.turn(*number)?;
                let sought = Sought {
                    message_id: turn.message_id.clone(),
                    task: turn.task.clone(),
                    context: turn.envelope.as_ref()?.context_id.clone(),
                    first_sent: turn.accepted_at,
                };
                Box::pin(self.search(*number, sought, turn.may_be_elsewhere && turn.task.is_none()))
            }
            Work::Follow(_, task) => Box::pin(self.follow(task.clone(), hearing)),
            Work::Cancel(agent, task) => {
                let reply = &state.task(agent, task)?.cancel.as_ref()?.reply;
                Box::pin(self.cancel(task.clone(), matches!(reply, None | Some(CancelReply::Failed(_)))))
            }
            &Work::Consult(question) => {
                let advice =
                    self.engine.advisor.clone().advise(self.call.conversation, Consultation::on(state, question)?);
                Box::pin(async move { observed(Input::Advised { question, advice: advice.await }, Vec::new()) })
            }
        })
    }

    async fn dispatch(self, turn: TurnNumber) -> Done {
        self.wait().await;
        self.link.unpaused().await;
        let located = match self.link.client.route(&self.call).await {
            Ok(located) => located,
            Err(failure) => return observed(Input::Failed { turn, failure }, Vec::new()),
        };
        if !self.link.has_noted(&located) {
            let (log, now) = (&self.engine.log, self.engine.world.now());
            if let Err(error) = log.note_card(&self.agent, &located.route.card, &located.card, now).await {
                return Done::Failed(error.into());
            }
            self.link.note(&located);
        }
        self.link.slot_to_send().await.map_or(Done::Failed(Error::Stopped), |slot| Done::Admitted(turn, located, slot))
    }

    pub async fn send(self, turn: TurnNumber, request: Request, slot: OwnedSemaphorePermit) -> Done {
        let Observed { value, wire } = self.link.client.send(request, &self.call).await;
        drop(slot);
        match value {
            // With no snapshot, even a whole stream lacks what its task made before it began.
            Ok((Reply::Task(report), feed)) if feed.is_some() || !opens_with_snapshot(&report) => {
                let (Observed { value, wire }, hearing) = self.confirm(Observed { value: report, wire }, feed).await;
                Done::Observed(Input::Replied { turn, reply: Reply::Task(value) }, wire, hearing)
            }
            Ok((reply, _)) => observed(Input::Replied { turn, reply }, wire),
            Err(failure) => observed(Input::Failed { turn, failure }, wire),
        }
    }

    async fn search(self, turn: TurnNumber, mut sought: Sought, anywhere: bool) -> Done {
        self.wait().await;
        for lead in self.prompt.leads().iter().filter(|_| sought.task.is_none()) {
            let _slot = self.link.slot().await;
            let asked_at = self.clock.read();
            if let Some(Observed { value: finding, wire }) =
                self.link.client.check_lead(lead, &sought, &self.call).await
            {
                return observed(Input::Searched { turn, asked_at, finding }, wire);
            }
        }
        // A listing is one scan shared by all who wait for it, so it takes no slot of theirs.
        let _slot = if sought.task.is_some() { self.link.slot().await } else { None };
        let asked_at = self.clock.read();
        let mut seen = self.link.client.search(&sought, &self.call).await;
        if anywhere && matches!(seen.value, Finding::Absent(_)) && sought.context.take().is_some() {
            seen = self.link.client.search(&sought, &self.call).await;
        }
        observed(Input::Searched { turn, asked_at, finding: seen.value }, seen.wire)
    }

    /// Subscribing comes only after a poll, so a stream that keeps breaking cannot outrun the pace.
    async fn follow(self, task: TaskId, hearing: Hearing) -> Done {
        let joined_late = matches!(hearing, Hearing::Polled);
        let feed = match hearing {
            Hearing::Streaming(feed) => Some(*feed),
            Hearing::Polled => self.subscribe(&task).await,
            Hearing::Otherwise => None,
        };
        if let Some(feed) = feed
            && let Some((Observed { value: report, wire }, hearing)) = self.listen(&task, feed, joined_late).await
        {
            return Done::Observed(Input::Heard { agent: self.agent, report }, wire, hearing);
        }
        self.wait().await;
        let (Observed { value, wire }, agent) = (self.read(&task).await, self.agent);
        match value {
            Ok(report) => Done::Observed(Input::Heard { agent, report }, wire, Hearing::Polled),
            Err(ReadError::Gone) => observed(Input::Gone { agent, task }, wire),
            Err(ReadError::Failed(failure)) => observed(Input::Unheard { agent, task, detail: failure.detail }, wire),
        }
    }

    async fn subscribe(&self, task: &TaskId) -> Option<Feed> {
        let _slot = self.link.slot().await;
        self.link.client.subscribe(task, &self.call).await
    }

    /// None if the stream ended with no more news, outlived its task, or cannot be trusted to be whole.
    async fn listen(
        &self,
        task: &TaskId,
        mut feed: Feed,
        joined_late: bool,
    ) -> Option<(Observed<TaskReport>, Hearing)> {
        loop {
            if let Ok(news) = tokio::time::timeout(self.pause.max(SILENCE), feed.next()).await {
                // A subscription that opens with no snapshot has missed whatever came since the last poll.
                let news = news.filter(|news| !joined_late || opens_with_snapshot(&news.value))?;
                return Some(self.confirm(news, Some(feed)).await);
            }
            let Observed { value, wire } = self.read(task).await;
            match value {
                Ok(value) if matches!(value.updates.last(), Some(Update::Snapshot { status, .. }) if rests(status)) => {
                    return Some((Observed { value, wire }, Hearing::Streaming(feed.into())));
                }
                Err(ReadError::Gone) => return None,
                // A working task's snapshot is left alone: the stream may yet deliver the chunks that it already holds.
                _ => {}
            }
        }
    }

    /// A stream is only a way to hear sooner, so when it says that the task has come to rest, `GetTask` is asked.
    async fn confirm(&self, mut news: Observed<TaskReport>, feed: Option<Feed>) -> (Observed<TaskReport>, Hearing) {
        let says_rest = |update: &Update| matches!(update, Update::Status(status) if rests(status));
        if !news.value.updates.iter().any(says_rest) {
            return (news, feed.map_or(Hearing::Otherwise, |feed| Hearing::Streaming(feed.into())));
        }
        match self.read(&news.value.task).await {
            Observed { value: Ok(read), wire } => {
                news.value.updates.retain(|update| !says_rest(update));
                news.value.updates.extend(read.updates);
                news.value.usage = read.usage.or(news.value.usage);
                news.wire.extend(wire);
            }
            Observed { value: Err(ReadError::Failed(_)), .. } if !self.trusts_stream => {
                news.value.updates.retain(|update| !says_rest(update));
            }
            _ => {}
        }
        (news, Hearing::Otherwise)
    }

    async fn cancel(self, task: TaskId, ask: bool) -> Done {
        self.wait().await;
        let (mut reply, mut wire) = (None, Vec::new());
        if ask {
            let _slot = self.link.slot().await;
            let answer = self.link.client.cancel(&task, &self.call).await;
            (reply, wire) = (Some(answer.value), answer.wire);
        }
        let (read, agent) = (self.read(&task).await, self.agent);
        wire.extend(read.wire);
        match read.value {
            Err(ReadError::Gone) => observed(Input::Gone { agent, task }, wire),
            report => observed(Input::Canceling { agent, task, reply, report: report.ok() }, wire),
        }
    }

    async fn read(&self, task: &TaskId) -> Observed<Result<TaskReport, ReadError>> {
        let _slot = self.link.slot().await;
        self.link.client.get_task(task, &self.call).await
    }

    /// Even a sleep of nothing waits for the timer's next tick.
    async fn wait(&self) {
        if !self.pause.is_zero() {
            self.prompt.pause(self.pause).await;
        }
    }
}

fn observed(input: Input, wire: Vec<Evidence>) -> Done {
    Done::Observed(input, wire, Hearing::Otherwise)
}

fn opens_with_snapshot(report: &TaskReport) -> bool {
    matches!(report.updates.first(), Some(Update::Snapshot { .. }))
}

fn rests(status: &TaskStatus) -> bool {
    status.state.is_waiting() || status.state.is_ended()
}
