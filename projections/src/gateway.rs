//! What is kept of a turn that came through the gateway, so that its caller can be answered as the agent would answer.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ContextId, MessageId, TaskId, Timestamp, is_default};

/// What an A2A client chose for its message, beside the content and the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GatewayRequest {
    pub caller: String,
    /// The agent gets an id of ours instead, since a search for a lost message must not find another caller's.
    pub message_id: MessageId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: Option<ContextId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: Vec<TaskId>,
    /// Whether the same request lately began another conversation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen_elsewhere: bool,
}

/// One thing that happened to a turn of the gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum GatewayEvent {
    /// The turn came from an A2A client. Identical requests share a digest, whatever their message ids.
    Received { request: GatewayRequest, digest: String },
    /// An identical request came shortly before, so the caller may have run a step twice. This one is sent too.
    MayRepeat,
    /// The turn's request came again under this message id. It was given the turn's outcome, and nothing was sent.
    Repeated { message_id: MessageId },
    /// What came with the task's latest status, or with the agent's direct message.
    StatusAnnotated { at_rest: bool, annotation: Annotation },
    /// What came with the latest chunk of an artifact.
    ChunkAnnotated { artifact: String, replaces: bool, annotation: Annotation },
}

/// What an agent sent around some parts. The engine only passes it on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Annotation {
    /// That of the task or of the stream's event.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub message_id: Option<MessageId>,
    #[serde(skip_serializing_if = "is_default")]
    pub message_metadata: Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_chunk: bool,
}

/// A turn of the gateway, or another turn in one of its tasks, such as an automatic answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GatewayTurn {
    /// With its digest. None if the turn did not itself come through the gateway.
    pub request: Option<(GatewayRequest, String)>,
    pub may_repeat: bool,
    /// The statuses that the task had while it worked, oldest first.
    pub statuses: Vec<WorkingStatus>,
    /// What came with the question, the closing message or the direct reply.
    pub closing: Annotation,
    /// The artifacts that the agent streamed, by their ids.
    pub streamed: BTreeMap<String, StreamedArtifact>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkingStatus {
    /// Where its parts are in the turn's progress.
    pub parts: Range<usize>,
    pub time: Timestamp,
    pub annotation: Annotation,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamedArtifact {
    /// How many times a chunk has opened or replaced it.
    pub edition: u32,
    pub annotation: Annotation,
}

impl GatewayTurn {
    /// `progress` is how many parts the turn's working statuses have had.
    pub(crate) fn apply(&mut self, event: GatewayEvent, progress: usize, time: Timestamp) {
        match event {
            GatewayEvent::Received { request, digest } => self.request = Some((request, digest)),
            GatewayEvent::MayRepeat => self.may_repeat = true,
            GatewayEvent::Repeated { .. } => {}
            GatewayEvent::StatusAnnotated { at_rest: true, annotation } => self.closing = annotation,
            GatewayEvent::StatusAnnotated { at_rest: false, annotation } => {
                let start = self.statuses.last().map_or(0, |status| status.parts.end);
                self.statuses.push(WorkingStatus { parts: start..progress, time, annotation });
            }
            GatewayEvent::ChunkAnnotated { artifact, replaces, annotation } => {
                let streamed = self.streamed.entry(artifact).or_default();
                streamed.edition += u32::from(replaces);
                streamed.annotation = annotation;
            }
        }
    }
}

/// Where a turn of the gateway came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct GatewayView {
    /// The name of the caller.
    pub caller: String,
    /// The caller's own id for the message.
    pub message_id: MessageId,
    /// Whether an identical request came shortly before, so that the caller may have run a step twice.
    pub possible_repeat: bool,
    /// What identical requests share. Looking it up finds the conversations that such a request began.
    pub digest: String,
}

impl GatewayTurn {
    pub(crate) fn view(&self) -> Option<GatewayView> {
        let (request, digest) = self.request.as_ref()?;
        Some(GatewayView {
            caller: request.caller.clone(),
            message_id: request.message_id.clone(),
            possible_repeat: self.may_repeat,
            digest: digest.clone(),
        })
    }
}
