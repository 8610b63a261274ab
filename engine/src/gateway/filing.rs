//! Chooses a message's conversation, opens it if need be, and has the message accepted there.
//!
//! Retention counts from a conversation's end, and no A2A client ever ends one. So under `erase_after`, a conversation
//! that the gateway opens lapses: it ends when it has been idle for that long. Its name and its contexts then go on in a
//! successor, whose id every replica works out alike.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use log::LogError;
use projections::{ContextId, Lookup, NewMessage, SendTarget, Turn, TurnNumber, gateway::GatewayRequest};
use rules::{Refusal, gateway::REPEAT_WINDOW};

use super::{
    CALLER_LABEL,
    directory::{Holder, is_in},
    naming,
    service::Call,
};
use crate::{
    api::Sending,
    error::{Error, Result},
};

/// A conversation must not lapse between its opening and its first message.
const SHORTEST_IDLE_LIMIT: Duration = Duration::from_secs(1);

/// A message that has yet to be given a conversation.
#[derive(Clone)]
pub(super) struct Draft {
    pub message: NewMessage,
    pub request: GatewayRequest,
    pub subject: Option<String>,
    pub key: Option<String>,
}

/// The conversation and the turn.
type Filed = (Arc<str>, TurnNumber);

impl Call {
    /// Returns once the turn is durable. `placed` is the conversation that has the message's task or context.
    pub async fn file(&self, mut draft: Draft, named: Option<String>, placed: Option<Arc<str>>) -> Result<Filed> {
        let placed = placed.filter(|id| named.as_ref().is_none_or(|name| naming::goes_by(id, name)));
        let context = draft.request.context.clone();
        if let Some(placed) = placed {
            let has_task = matches!(draft.message.target, SendTarget::Task(..));
            let Some(context) = context.as_ref().filter(|_| !has_task) else {
                return self.accept_in(&placed, true, draft).await;
            };
            let filed = match named.as_deref().map(projections::typed::conversation_id) {
                None => self.accept_by_context(&placed, context, &draft).await?,
                Some(name) if name.as_str() == &*placed => self.accept_unless_lapsed(&placed, true, &draft).await?,
                // The conversations before a successor come first: they may know the key, or may not have lapsed.
                Some(_) => None,
            };
            if let Some(filed) = filed {
                return Ok(filed);
            }
        }
        // Two callers who begin the same context at once come to one conversation, which only one can have.
        let Some(first) = named.or_else(|| Some(naming::conversation(&[&self.agent, context.as_ref()?]))) else {
            let id = self.fresh_conversation(&mut draft).await?;
            return self.accept_in(&id, false, draft).await;
        };
        let mut id = first.clone();
        let mut number = 1;
        loop {
            if let Some(filed) = self.accept_unless_lapsed(&id, false, &draft).await? {
                return Ok(filed);
            }
            number += 1;
            id = naming::successor(&first, number);
        }
    }

    /// For a message that names no conversation. None if its context is only in conversations that have lapsed.
    async fn accept_by_context(&self, placed: &str, context: &ContextId, draft: &Draft) -> Result<Option<Filed>> {
        if let Some(earlier) = self.lapsed_with(context, &draft.request).await? {
            return self.accept_in(&earlier, true, draft.clone()).await.map(Some);
        }
        if let Some(filed) = self.accept_unless_lapsed(placed, true, draft).await? {
            return Ok(Some(filed));
        }
        match self.latest_context_holder(context).await? {
            Holder::Caller(latest, _) => self.accept_unless_lapsed(&latest, true, draft).await,
            Holder::Other | Holder::Nobody => Ok(None),
        }
    }

    /// The lapsed conversation that has had this message, which its successor would run again.
    async fn lapsed_with(&self, context: &ContextId, request: &GatewayRequest) -> Result<Option<String>> {
        if self.engine().retention.erase_after.is_none() {
            return Ok(None);
        }
        let sought = request.message_id.clone();
        let found = self.engine().log.read(move |reader| reader.find(&sought)).await?.conversations;
        let is_same = |turn: &Turn| turn.gateway_request().is_some_and(|it| it.message_id == request.message_id);
        let mut lapsed = found.iter().filter(|state| state.went_idle() && self.owns(state));
        let earlier = lapsed.find(|state| self.turns(state).any(|turn| is_same(turn) && is_in(state, turn, context)));
        Ok(earlier.map(|state| state.id.clone()))
    }

    /// A conversation that a person ended or erased has not lapsed, and goes on refusing messages.
    async fn accept_unless_lapsed(&self, id: &str, exists: bool, draft: &Draft) -> Result<Option<Filed>> {
        let filed = self.accept_in(id, exists, draft.clone()).await;
        let went_idle = match &filed {
            Err(Error::Refused(Refusal::Ended { .. })) => {
                let id = Arc::from(projections::typed::conversation_id(id));
                self.engine().wait(&id, |live| Ok(Some(live.state.went_idle()))).await
            }
            Err(error) => Err(error.clone()),
            Ok(_) => Ok(false),
        };
        let has_lapsed = match went_idle {
            Err(Error::Log(LogError::Erased)) => self.engine().was_erased_for_age(id).await?,
            other => other?,
        };
        if has_lapsed { Ok(None) } else { filed.map(Some) }
    }

    async fn accept_in(&self, id: &str, exists: bool, draft: Draft) -> Result<Filed> {
        let Draft { mut message, request, subject, key } = draft;
        let settings = &self.service.settings;
        let idle_limit = self.engine().retention.erase_after.map(|age| age.max(SHORTEST_IDLE_LIMIT));
        let opening = self.service.ledger.conversation(id).by(&self.caller).label(CALLER_LABEL, &self.caller);
        let opening = opening.turns(settings.turns).turns_per_task(settings.turns);
        let opening = opening.deadline(settings.lifetime).idle_limit(idle_limit);
        let conversation = match subject {
            None if exists => opening.already_open(),
            subject => subject.into_iter().fold(opening, |opening, subject| opening.subject(subject)).open().await?,
        };
        let id: Arc<str> = conversation.id().into();
        self.hold_credentials(&id);
        message.gateway = Some(Box::new(request));
        let sending = Sending::composed(conversation, message).by(&self.caller);
        let pending = key.into_iter().fold(sending, |sending, key| sending.key(key)).start().await?;
        Ok((id, pending.turn()))
    }

    /// The conversation for a message that names none, and no task or context. It is new unless the message is a repeat.
    async fn fresh_conversation(&self, draft: &mut Draft) -> Result<String> {
        let Draft { message, request, subject, key } = draft;
        let subjects = BTreeSet::from_iter(subject.clone());
        let digest = rules::gateway::digest(&message.target, request, &subjects, &message.parts);
        request.digest = Some(digest.clone());
        let sought = request.message_id.clone();
        let now = self.engine().world.now();
        let (found, active) = (self.engine().log)
            .read(move |reader| Ok((reader.find(&sought)?, log::hosted::last_active_with(reader, &digest, now)?)))
            .await?;
        let is_same = |turn: &Turn| turn.gateway_request().is_some_and(|it| it.message_id == request.message_id);
        if let Some(earlier) =
            found.conversations.iter().find(|state| self.owns(state) && self.turns(state).any(is_same))
        {
            // The earlier message may have been a secret, whose digest must stay off the record.
            request.digest = None;
            return Ok(earlier.id.clone());
        }
        request.seen_elsewhere = active.is_some_and(|active| now.since(active) < REPEAT_WINDOW);
        Ok(naming::conversation(&[&self.caller, &self.agent, key.as_deref().unwrap_or(&request.message_id)]))
    }
}
