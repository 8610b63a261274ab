//! Takes a caller's message as a turn, and answers with what comes of it.

use std::{collections::BTreeSet, sync::Arc};

use http::{HeaderMap, HeaderValue, request::Parts};
use log::LogError;
use projections::{
    ContextId, Extras, NewMessage, Phase, QuestionId, SendTarget, TaskId, TurnNumber, gateway::GatewayRequest,
};
use rules::caller;
use wire::{Dialect, ErrorCode, ReplyMode, SendParams, WireError, WireEvent, WireMessage};

use super::{
    directory::{Anchor, Holder},
    errors,
    feed::{Feed, is_at_rest},
    filing::Draft,
    naming::{self, Stated},
    render::Shown,
    service::Call,
};
use crate::{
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
    pub async fn send(mut self, send: SendParams<'_>, head: &Parts) -> Result<(Served, HeaderMap), WireError> {
        let SendParams { message, mode, history, output_modes, metadata, .. } = send;
        let slot = self.waiting_slot()?;
        let stated = Stated::of(&head.headers)?;
        self.require_credentials()?;
        check::parts(&message.parts).map_err(errors::of)?;
        let placement = self.place(&message, stated.conversation.as_deref()).await?;

        let names_context = message.context.is_some();
        let WireMessage { id, parts, references, metadata: message_metadata, mut extensions, .. } = message;
        let activated = Dialect::activated_extensions(head).filter(|uri| !extensions.iter().any(|known| known == uri));
        extensions.extend(BTreeSet::from_iter(activated.map(str::to_owned)));
        let mut extras = Extras::default();
        extras.metadata = message_metadata;
        extras.request_metadata = metadata;
        extras.extensions = extensions;
        extras.accepted_output_modes = output_modes.into_owned();
        let agent = self.agent.clone();
        self.is_sequential = stated.is_sequential;
        let sequential = stated.is_sequential && placement.task.is_none() && !names_context;
        let target = placement.task.map_or(SendTarget::NewTask(agent.clone()), |task| SendTarget::Task(agent, task));
        let request = GatewayRequest {
            context: placement.context,
            references,
            sequential,
            ..GatewayRequest::new(&self.caller, id)
        };
        let Stated { conversation: named, subject, key, .. } = stated;
        let draft = Draft { message: NewMessage { extras, ..NewMessage::new(target, parts) }, request, subject, key };
        let (conversation, turn) = match self.file(draft, named, placement.conversation).await {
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
        let Answer { event, feed, question } = answer.await.map_err(errors::of)??;
        self.note_shown(&conversation, question).await?;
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
            if named.is_some_and(|named| !naming::goes_by(&conversation, named)) {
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
}

/// What a sender is told first.
struct Answer {
    event: WireEvent,
    /// What gives the rest of its stream.
    feed: Option<Feed>,
    /// The question that the event asks.
    question: Option<QuestionId>,
}

/// None until there is one.
fn answer(
    live: &LiveState,
    number: TurnNumber,
    mode: ReplyMode,
    history: Option<usize>,
) -> Result<Option<Result<Answer, WireError>>> {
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
    Ok(Some(match errors::of_turn(shown.outcome()) {
        Some(error) => Err(error),
        None if mode == ReplyMode::Streaming => {
            let (event, feed) = Feed::for_sender(&shown, history);
            Ok(Answer { event, feed, question: None })
        }
        None => Ok(Answer { event: shown.reply(history), feed: None, question: shown.question() }),
    }))
}
