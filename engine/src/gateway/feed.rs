//! A task's news for one stream, taken from the conversation's state after each commit.
//!
//! The stream asks for more only when it has sent what it had. So a slow reader holds no one up, and loses nothing.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use projections::{Artifact, ContextId, Ending, Part, Phase, QuestionId, TaskId, TaskState, TurnNumber};
use rules::caller;
use serde_json::Map;
use tokio::sync::OwnedSemaphorePermit;
use wire::{WireChunk, WireError, WireEvent, WireTask};

use super::{directory::Anchor, errors, render::Shown, service::Call};
use crate::{error::Result, runtime::LiveState, server::Served};

/// How much of a task a stream has been told. It stays small however long an artifact grows.
#[derive(Clone)]
pub(super) struct Feed {
    /// They stay as the stream's first event gave them, since clients refuse an event about another task.
    task: TaskId,
    context: ContextId,
    turn: TurnNumber,
    /// Whether it follows the task, as against one message's turn.
    is_subscriber: bool,
    statuses: usize,
    artifacts: BTreeMap<String, SentArtifact>,
    state: TaskState,
    is_over: bool,
    /// The question that its last event asks.
    question: Option<QuestionId>,
}

#[derive(Clone, Default)]
struct SentArtifact {
    edition: u32,
    parts: usize,
    last_part: Option<Part>,
    is_closed: bool,
}

impl Feed {
    /// The first event for a message's sender, which shows the task as it was before the agent said anything. A turn
    /// that is over already is then told in the same events as any other.
    pub fn for_sender(shown: &Shown, history: Option<usize>) -> (WireEvent, Option<Self>) {
        if shown.turn.phase == Phase::Settled(Ending::Replied) {
            return (shown.reply(history), None);
        }
        let earlier = shown.earlier_artifacts();
        let start =
            WireTask { status: shown.working(None), artifacts: Some(earlier.to_vec()), ..shown.task(history, false) };
        (WireEvent::Task(start), Some(Self::new(shown, earlier)))
    }

    /// A task that waits is followed through its next turn.
    pub fn for_subscriber(shown: &Shown) -> (WireTask, Self) {
        let task = shown.task(None, true);
        let mut feed = Self::new(shown, &[]);
        feed.is_subscriber = true;
        feed.catch_up(shown, task.status.state.is_at_rest());
        feed.is_over = false;
        (task, feed)
    }

    fn new(shown: &Shown, known: &[Artifact]) -> Self {
        let sent = |it: &Artifact| SentArtifact::of(it, 0, true);
        Self {
            task: shown.task_id.clone(),
            context: shown.context_id.clone(),
            turn: shown.turn.number,
            is_subscriber: false,
            statuses: 0,
            artifacts: known.iter().map(|artifact| (artifact.id.clone(), sent(artifact))).collect(),
            state: TaskState::Working,
            is_over: false,
            question: None,
        }
    }

    fn look(&mut self, live: &LiveState) -> Result<Vec<WireEvent>> {
        let state = live.state;
        let turn = caller::latest(state, self.turn).map_or_else(|| rules::named_turn(state, self.turn), Ok)?;
        let current = Shown::anchored(state, &turn.agent, &Anchor::Turn(turn.number)).filter(|_| self.is_subscriber);
        let mut shown = current.unwrap_or_else(|| Shown::turn(state, turn));
        shown.task_id.clone_from(&self.task);
        shown.context_id.clone_from(&self.context);
        Ok(self.catch_up(&shown, is_at_rest(live, &shown)?))
    }

    fn catch_up(&mut self, shown: &Shown, at_rest: bool) -> Vec<WireEvent> {
        let (task, context) = (&shown.task_id, &shown.context_id);
        let event =
            |status, metadata| WireEvent::Status { task: task.clone(), context: context.clone(), status, metadata };
        let mut news = Vec::new();
        if self.turn != shown.turn.number {
            self.turn = shown.turn.number;
            self.statuses = 0;
            self.artifacts.values_mut().for_each(|sent| sent.edition = 0);
        }
        let statuses = shown.working_statuses().get(self.statuses..).unwrap_or_default();
        if self.state != TaskState::Working && (!statuses.is_empty() || !at_rest && !shown.turn.is_settled()) {
            self.state = TaskState::Working;
            news.extend(statuses.is_empty().then(|| event(shown.working(None), Map::new())));
        }
        self.statuses += statuses.len();
        news.extend(statuses.iter().map(|it| event(shown.working(Some(it)), it.annotation.metadata.clone())));
        for artifact in shown.artifacts() {
            let chunk = self.next_chunk(shown, artifact, at_rest);
            news.extend(chunk.map(|chunk| WireEvent::Artifact { task: task.clone(), context: context.clone(), chunk }));
        }
        let outcome = at_rest.then(|| shown.status());
        if let Some(status) = outcome.filter(|status| status.state != self.state || !news.is_empty()) {
            self.state = status.state;
            self.is_over = true;
            self.question = shown.question();
            news.push(event(status, shown.closing_metadata()));
        }
        news
    }

    /// A streamed artifact is closed when its agent says so. One that came by polling is closed with the turn, and is
    /// then sent whole, since ADK's client keeps only the chunk that closes an artifact.
    fn next_chunk(&mut self, shown: &Shown, artifact: &Artifact, at_rest: bool) -> Option<WireChunk> {
        let streamed = shown.turn.gateway.as_ref().and_then(|it| it.streamed.get(&artifact.id));
        let edition = streamed.map_or(0, |it| it.edition);
        let sent = self.artifacts.get(&artifact.id).filter(|sent| sent.edition == edition);
        let more = sent.and_then(|sent| {
            let (earlier, more) = artifact.parts.split_at_checked(sent.parts)?;
            (earlier.last() == sent.last_part.as_ref()).then_some(more)
        });
        let is_unchanged = more.is_some_and(<[Part]>::is_empty);
        let last = streamed.map_or(at_rest, |it| it.annotation.last_chunk || (at_rest && !is_unchanged));
        if is_unchanged && (!last || sent.is_some_and(|sent| sent.is_closed)) {
            return None;
        }
        let appended = more.filter(|_| streamed.is_some() || !last);
        self.artifacts.insert(artifact.id.clone(), SentArtifact::of(artifact, edition, last));
        Some(WireChunk {
            artifact: appended.map_or_else(|| artifact.clone(), |more| Artifact::new(&artifact.id, more.to_vec())),
            append: appended.is_some(),
            last,
            metadata: streamed.map(|it| it.annotation.metadata.clone()).unwrap_or_default(),
        })
    }
}

impl SentArtifact {
    fn of(artifact: &Artifact, edition: u32, is_closed: bool) -> Self {
        Self { edition, parts: artifact.parts.len(), last_part: artifact.parts.last().cloned(), is_closed }
    }
}

/// Whether nothing more comes of a turn without its caller or a person.
pub(super) fn is_at_rest(live: &LiveState, shown: &Shown) -> Result<bool> {
    Ok(live.resting(shown.turn.number)?.is_some() && (shown.turn.is_settled() || shown.wait_for_person().is_some()))
}

impl Call {
    /// `first`, and then the task's news until it next waits or ends.
    pub fn stream(
        self,
        conversation: Arc<str>,
        first: WireEvent,
        feed: Option<Feed>,
        slot: OwnedSemaphorePermit,
    ) -> Served {
        let news = stream::try_unfold((self, feed, slot), move |(call, feed, slot)| {
            let conversation = conversation.clone();
            async move {
                let Some(mut feed) = feed.filter(|feed| !feed.is_over) else { return Ok(None) };
                let looking = call.engine().follow(&conversation, move |live| {
                    let news = feed.look(live)?;
                    Ok((!news.is_empty()).then(|| (news, feed.clone())))
                });
                let (news, feed) = looking.await.map_err(errors::of)?;
                call.note_shown(&conversation, feed.question).await?;
                Ok::<_, WireError>(Some((stream::iter(news).map(Ok), (call, Some(feed), slot))))
            }
        });
        Served::Stream(stream::iter([Ok(first)]).chain(news.try_flatten()).boxed())
    }
}
