//! Takes a caller's message as a turn, and answers with what comes of it.

use std::{collections::BTreeSet, sync::Arc};

use http::{HeaderMap, HeaderValue, request::Parts};
use log::LogError;
use projections::{ContextId, Extras, NewMessage, Phase, SendTarget, TaskId, TurnNumber, gateway::GatewayRequest};
use rules::{caller, gateway::REPEAT_WINDOW};
use wire::{Dialect, ErrorCode, ReplyMode, SendParams, WireError, WireEvent, WireMessage};

use super::{
    CALLER_LABEL,
    directory::{Anchor, Holder},
    errors,
    feed::{Feed, is_at_rest},
    naming::{self, Stated},
    render::Shown,
    service::Call,
};
use crate::{
    api::Sending,
    check,
    error::{Error, Result},
    runtime::LiveState,
    server::Served,
};

/// Where a message's ids say that it goes.
#[derive(Default)]
struct Placement {
    /// The caller's conversation that has its task or its context.
    conversation: Option<Arc<str>>,
    task: Option<TaskId>,
    context: Option<ContextId>,
}

impl Call {
    pub async fn send(self, send: SendParams<'_>, head: &Parts) -> Result<(Served, HeaderMap), WireError> {
        let SendParams { message, mode, history, output_modes, metadata, .. } = send;
        let slot = self.waiting_slot()?;
        let stated = Stated::of(&head.headers)?;
        self.require_credentials()?;
        check::parts(&message.parts).map_err(errors::of)?;
        let placement = self.place(&message, stated.conversation.as_deref()).await?;

        let WireMessage { id, parts, references, metadata: message_metadata, mut extensions, .. } = message;
        let activated = Dialect::activated_extensions(head).filter(|uri| !extensions.iter().any(|known| known == uri));
        extensions.extend(BTreeSet::from_iter(activated.map(str::to_owned)));
        let mut extras = Extras::default();
        extras.metadata = message_metadata;
        extras.request_metadata = metadata;
        extras.extensions = extensions;
        extras.accepted_output_modes = output_modes.into_owned();
        let agent = self.agent.clone();
        let target = placement.task.map_or(SendTarget::NewTask(agent.clone()), |task| SendTarget::Task(agent, task));
        let request = GatewayRequest {
            caller: self.caller.clone(),
            message_id: id,
            context: placement.context,
            references,
            seen_elsewhere: false,
        };
        let new = NewMessage { extras, ..NewMessage::new(target, parts) };
        let (conversation, turn) = match self.accept(new, request, stated, placement.conversation).await {
            Err(Error::Log(LogError::Erased)) => {
                let advice = "The conversation was erased. Nothing was sent. Go on in a new context and conversation.";
                return Err(ErrorCode::UNSUPPORTED_OPERATION.saying(advice));
            }
            accepted => accepted.map_err(errors::of)?,
        };

        let named = HeaderValue::from_bytes(conversation.as_bytes()).ok();
        let headers =
            HeaderMap::from_iter(named.map(|it| (http::HeaderName::from_static(naming::CONVERSATION_HEADER), it)));
        let answer = self.engine().follow(&conversation, move |live| answer(live, turn, mode, history));
        let (event, feed) = answer.await.map_err(errors::of)??;
        match &event {
            WireEvent::Task(task) => self.remember_ids(&conversation, Some(&task.id), task.context.as_ref()),
            WireEvent::Message(message) => self.remember_ids(&conversation, None, message.context.as_ref()),
            _ => {}
        }
        let is_streamed = mode == ReplyMode::Streaming;
        Ok((if is_streamed { self.stream(conversation, event, feed, slot) } else { Served::Event(event) }, headers))
    }

    /// Refuses a message that names what is not its caller's, since the agent would show it that.
    async fn place(&self, message: &WireMessage, named: Option<&str>) -> Result<Placement, WireError> {
        for task in &message.references {
            if let Holder::Other = self.task_holder(task).await.map_err(errors::of)? {
                return Err(errors::not_yours("task that the message refers to"));
            }
        }
        if let Some(id) = &message.task {
            let (conversation, anchor) = self.find_task(id).await?;
            if named.is_some_and(|named| projections::typed::conversation_id(named) != *conversation) {
                return Err(ErrorCode::INVALID_PARAMS.saying("The task is in another conversation than the one named."));
            }
            let task = match anchor {
                Anchor::Task(id) => id,
                Anchor::Turn(turn) => self.task_behind(&conversation, turn).await?,
            };
            let context = message.context.clone().filter(|id| naming::message_behind(id).is_none());
            return Ok(Placement { conversation: Some(conversation), task: Some(task), context });
        }
        let Some(id) = &message.context else { return Ok(Placement::default()) };
        match self.context_holder(id).await.map_err(errors::of)? {
            Holder::Caller(conversation, context) => {
                Ok(Placement { conversation: Some(conversation), task: None, context })
            }
            Holder::Nobody => Ok(Placement { context: Some(id.clone()), ..Placement::default() }),
            Holder::Other => Err(errors::not_yours("context")),
        }
    }

    /// The agent's task for a placeholder that the caller was given.
    async fn task_behind(&self, conversation: &Arc<str>, turn: TurnNumber) -> Result<TaskId, WireError> {
        let task =
            self.engine().wait(conversation, move |live| Ok(Some(rules::named_turn(live.state, turn)?.task.clone())));
        task.await.map_err(errors::of)?.ok_or_else(|| {
            let advice = "The agent has no task for that message, so nothing was sent. Get the task to see why.";
            ErrorCode::UNSUPPORTED_OPERATION.saying(advice)
        })
    }

    /// Returns once the turn is durable. `placed` is the conversation that has the message's task or context.
    async fn accept(
        &self,
        mut new: NewMessage,
        mut request: GatewayRequest,
        stated: Stated,
        placed: Option<Arc<str>>,
    ) -> Result<(Arc<str>, TurnNumber)> {
        let Stated { conversation: named, subject, key } = stated;
        let settings = &self.service.settings;
        let id = match (named, &placed, &request.context) {
            (Some(named), ..) => named,
            (None, Some(placed), _) => placed.to_string(),
            // Two callers who begin the same context at once come to one conversation, which only one can have.
            (None, None, Some(context)) => naming::conversation(&[&self.agent, context]),
            (None, None, None) => self.fresh_conversation(&new, &mut request, subject.clone(), key.as_deref()).await?,
        };
        let is_open = placed.is_some_and(|placed| *placed == *id);
        let opening = self.service.ledger.conversation(id).by(&self.caller).label(CALLER_LABEL, &self.caller);
        let opening = opening.turns(settings.turns).turns_per_task(settings.turns).deadline(settings.lifetime);
        let conversation = match subject {
            None if is_open => opening.already_open(),
            subject => subject.into_iter().fold(opening, |opening, subject| opening.subject(subject)).open().await?,
        };
        let id: Arc<str> = conversation.id().into();
        self.hold_credentials(&id);
        new.gateway = Some(Box::new(request));
        let sending = Sending::composed(conversation, new).by(&self.caller);
        let pending = key.into_iter().fold(sending, |sending, key| sending.key(key)).start().await?;
        Ok((id, pending.turn()))
    }

    /// The conversation for a message that names none, and no task or context. It is new unless the message is a repeat.
    async fn fresh_conversation(
        &self,
        new: &NewMessage,
        request: &mut GatewayRequest,
        subject: Option<String>,
        key: Option<&str>,
    ) -> Result<String> {
        let digest = rules::gateway::digest(&new.target, request, &BTreeSet::from_iter(subject), &new.parts);
        let message = request.message_id.clone();
        let now = self.engine().world.now();
        let (found, active) = (self.engine().log)
            .read(move |reader| Ok((reader.find(&message)?, log::hosted::last_active_with(reader, &digest, now)?)))
            .await?;
        let is_same =
            |turn: &projections::Turn| turn.gateway_request().is_some_and(|it| it.message_id == request.message_id);
        if let Some(earlier) =
            found.conversations.iter().find(|state| self.owns(state) && self.turns(state).any(is_same))
        {
            return Ok(earlier.id.clone());
        }
        request.seen_elsewhere = active.is_some_and(|active| now.since(active) < REPEAT_WINDOW);
        Ok(naming::conversation(&[&self.caller, &self.agent, key.unwrap_or(&request.message_id)]))
    }
}

/// The sender's answer, or the first event of its stream with what gives the rest.
type Answer = Result<(WireEvent, Option<Feed>), WireError>;

/// None until there is one.
fn answer(live: &LiveState, number: TurnNumber, mode: ReplyMode, history: Option<usize>) -> Result<Option<Answer>> {
    let first = rules::named_turn(live.state, number)?;
    let shown = Shown::turn(live.state, caller::latest(live.state, number).unwrap_or(first));
    let is_delayed = matches!(first.phase, Phase::Queued { not_before: Some(_) });
    let has_begun = first.confirmed || first.phase == Phase::Following;
    let is_ready = match mode {
        ReplyMode::Blocking => false,
        ReplyMode::Immediate => has_begun || is_delayed,
        ReplyMode::Streaming => has_begun,
    };
    if !is_ready && !is_at_rest(live, &shown)? {
        return Ok(None);
    }
    Ok(Some(match errors::of_turn(shown.turn) {
        Some(error) => Err(error),
        None if mode == ReplyMode::Streaming => Ok(Feed::for_sender(&shown, history)),
        None => Ok((shown.reply(history), None)),
    }))
}
