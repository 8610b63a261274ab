//! Finds the conversation that has a task or a context, and whether it is the caller's.

use std::sync::{Arc, Mutex, PoisonError};

use projections::{ContextId, ConversationState, Lookup, TaskId, Turn, TurnNumber};

use wire::Recent;

use super::{CALLER_LABEL, naming, service::Call};
use crate::error::Result;

/// What a task's id stands for.
#[derive(Clone, Debug)]
pub(super) enum Anchor {
    /// A task of the agent's.
    Task(TaskId),
    /// A turn, of which the agent had no task when the caller was last answered.
    Turn(TurnNumber),
}

/// Who has an id.
pub(super) enum Holder<T> {
    Caller(Arc<str>, T),
    /// Another caller, or a conversation that did not come through the gateway.
    Other,
    Nobody,
}

/// The conversations of the ids that callers have lately been given. The log's index has them all, but gives each
/// conversation whole.
#[derive(Default)]
pub(super) struct Directory(Mutex<Recent<Arc<str>>>);

impl Call {
    pub async fn task_holder(&self, id: &TaskId) -> Result<Holder<Anchor>> {
        if let Some(conversation) = self.recall("task", id) {
            return Ok(Holder::Caller(conversation, Anchor::Task(id.clone())));
        }
        if let Some(conversation) = self.own_conversation_with(id).await? {
            self.remember("task", id, &conversation);
            return Ok(Holder::Caller(conversation, Anchor::Task(id.clone())));
        }
        let holder = self.holder(id, |state| match state.task(&self.agent, id) {
            Some(task) => state.gateway_caller(task).map(|_| Anchor::Task(id.clone())),
            None => self.turn_behind(state, id).map(|turn| Anchor::Turn(turn.number)),
        });
        let holder = holder.await?;
        if let Holder::Caller(conversation, Anchor::Task(_)) = &holder {
            self.remember("task", id, conversation);
        }
        Ok(holder)
    }

    /// Also gives the id that the agent knows the context by, if it has one yet.
    pub async fn context_holder(&self, id: &ContextId) -> Result<Holder<Option<ContextId>>> {
        if let Some(conversation) = self.recall("context", id) {
            return Ok(Holder::Caller(conversation, Some(id.clone())));
        }
        self.latest_context_holder(id).await
    }

    /// Asks the log, since a context outlives a conversation that lapses, and another replica may have moved it on.
    pub async fn latest_context_holder(&self, id: &ContextId) -> Result<Holder<Option<ContextId>>> {
        let holder = self.holder(id, |state| match self.turn_behind(state, id) {
            Some(turn) => Some(state.context_of(turn).cloned()),
            None => self.turns(state).any(|turn| is_in(state, turn, id)).then(|| Some(id.clone())),
        });
        let holder = holder.await?;
        if let Holder::Caller(conversation, Some(known)) = &holder {
            self.remember("context", known, conversation);
        }
        Ok(holder)
    }

    /// Notes where the ids are that the caller is being given.
    pub fn remember_ids(&self, conversation: &Arc<str>, task: Option<&TaskId>, context: Option<&ContextId>) {
        let ids = [("task", task.map(|id| id.as_str())), ("context", context.map(|id| id.as_str()))];
        for (kind, id) in ids {
            if let Some(id) = id.filter(|id| naming::message_behind(id).is_none()) {
                self.remember(kind, id, conversation);
            }
        }
    }

    pub fn owns(&self, state: &ConversationState) -> bool {
        state.labels.get(CALLER_LABEL) == Some(&self.caller)
    }

    /// The turns of a conversation that this caller sent to this agent.
    pub fn turns<'a>(&'a self, state: &'a ConversationState) -> impl Iterator<Item = &'a Turn> {
        state.turns().iter().filter(|turn| turn.agent == self.agent && turn.gateway_request().is_some())
    }

    fn turn_behind<'a>(&'a self, state: &'a ConversationState, id: &str) -> Option<&'a Turn> {
        let message = naming::message_behind(id)?;
        self.turns(state).find(|turn| turn.message_id == message)
    }

    /// Finds a task that another replica gave out. The engine keeps up with a long conversation, where the log would
    /// read all of it again for each new task.
    async fn own_conversation_with(&self, id: &TaskId) -> Result<Option<Arc<str>>> {
        let sought = id.to_string();
        let found = self.engine().log.read(move |reader| log::hosted::only_stream_with(reader, &sought)).await?;
        let Some(stream) = found else { return Ok(None) };
        let conversation = match self.recall("stream", &stream.to_string()) {
            Some(known) => known,
            None => match self.engine().log.read(move |reader| reader.id_of(stream)).await? {
                Some(read) => Arc::from(read),
                None => return Ok(None),
            },
        };
        self.remember("stream", &stream.to_string(), &conversation);
        let (caller, agent, id) = (self.caller.clone(), self.agent.clone(), id.clone());
        let is_own = self.engine().wait(&conversation, move |live| {
            let starter = live.state.task(&agent, &id).and_then(|task| live.state.gateway_caller(task));
            Ok(Some(starter == Some(caller.as_str())))
        });
        Ok(is_own.await?.then_some(conversation))
    }

    /// The newest of the caller's conversations in which `look` finds the id.
    async fn holder<T>(&self, id: &str, look: impl Fn(&ConversationState) -> Option<T>) -> Result<Holder<T>> {
        let sought = naming::message_behind(id).unwrap_or(id).to_owned();
        let mut found = self.engine().log.read(move |reader| reader.find(&sought)).await?.conversations;
        found.sort_by_key(|state| std::cmp::Reverse(state.opened_at));
        let mut own = found.iter().filter(|state| self.owns(state));
        if let Some((state, seen)) = own.find_map(|state| Some((state, look(state)?))) {
            return Ok(Holder::Caller(state.id.as_str().into(), seen));
        }
        // The agent sees the same credentials from every conversation, so it cannot keep their callers apart itself.
        let url = &self.link.policy.url;
        let has_it = |state: &ConversationState| {
            let is_same_agent = |turn: &&Turn| turn.agent == self.agent || state.policy(&turn.agent).url == *url;
            let mut turns = state.turns().iter().filter(is_same_agent);
            turns.any(|turn| turn.task.as_deref() == Some(id) || is_in(state, turn, id))
        };
        Ok(if found.iter().any(has_it) { Holder::Other } else { Holder::Nobody })
    }

    fn recall(&self, kind: &str, id: &str) -> Option<Arc<str>> {
        let mut recent = self.service.directory.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.get(&[&self.caller, &self.agent, kind, id])
    }

    fn remember(&self, kind: &str, id: &str, conversation: &Arc<str>) {
        let mut recent = self.service.directory.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.insert(&[&self.caller, &self.agent, kind, id], conversation.clone());
    }
}

/// Whether a turn is in a context, or waits to go to it.
pub(super) fn is_in(state: &ConversationState, turn: &Turn, context: &str) -> bool {
    let named = turn.gateway_request().and_then(|request| request.context.as_ref());
    [state.context_of(turn), named].into_iter().flatten().any(|known| known.as_str() == context)
}
