//! The files that a turn carried, in either direction.

use super::TurnView;
use crate::{Artifact, Part, deferred::Payload};

/// A file in a message, or an artifact with its chunks joined.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TurnFile {
    /// Its file name, or failing that its artifact's name or id.
    pub name: Option<String>,
    /// Its media type, if that was stated.
    pub media_type: Option<String>,
    /// Whether it went to the agent.
    pub sent: bool,
    /// Its pieces, in order.
    pub parts: Vec<Part>,
}

impl TurnFile {
    /// Its bytes, its text in UTF-8, or its data as JSON. None if a piece is not base64 or cannot be read.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        let piece = |part: &Part| match Payload::of(part)? {
            Payload::Raw => part.to_bytes(),
            Payload::Text => part.as_text().map(Vec::from),
            Payload::Data => part.is_readable().then(|| serde_json::to_vec(part.as_data()?).ok())?,
        };
        self.parts.iter().map(piece).collect::<Option<Vec<_>>>().map(|pieces| pieces.concat())
    }

    fn of(parts: &[Part], artifact: Option<&Artifact>, sent: bool) -> Self {
        let name = parts.iter().find_map(Part::filename);
        let name = name.or(artifact.map(|artifact| artifact.name.as_deref().unwrap_or(&artifact.id)));
        let media_type = parts.iter().find_map(Part::media_type);
        Self { name: name.map(Into::into), media_type: media_type.map(Into::into), sent, parts: parts.to_vec() }
    }
}

impl TurnView {
    /// The files that it sent, those in the agent's question and reply, and then its artifacts. None is read until its
    /// bytes are asked for. A file that is given by its URL is not among them.
    pub fn files(&self) -> Vec<TurnFile> {
        let mut files = Vec::new();
        for (parts, sent) in [(&self.parts, true), (&self.question_parts, false), (&self.reply_parts, false)] {
            let is_file =
                |part: &&Part| Payload::of(part).is_some_and(|it| it == Payload::Raw || part.filename().is_some());
            files.extend(parts.iter().filter(is_file).map(|part| TurnFile::of(std::slice::from_ref(part), None, sent)));
        }
        for artifact in &self.artifacts {
            let mut rest = &artifact.parts[..];
            while let Some((first, others)) = rest.split_first() {
                let (parts, after) = rest.split_at(1 + others.iter().take_while(|it| continues(first, it)).count());
                files.extend(Payload::of(first).map(|_| TurnFile::of(parts, Some(artifact), false)));
                rest = after;
            }
        }
        files
    }
}

/// Agents name a streamed file in each of its chunks, or only in the first.
fn continues(first: &Part, next: &Part) -> bool {
    let payload = Payload::of(first);
    payload != Some(Payload::Data)
        && payload == Payload::of(next)
        && next.filename().is_none_or(|name| first.filename() == Some(name))
}
