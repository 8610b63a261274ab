//! Building artifacts from chunks and snapshots, so that nothing is lost and no text is repeated.

use std::collections::HashSet;

use projections::{AgentName, AnomalyKind, Artifact, Event, Lookup, Part, TaskId};

use super::Decider;

impl Decider<'_> {
    pub(super) fn add_chunk(&mut self, agent: &AgentName, id: &TaskId, chunk: &Artifact, append: bool) -> Option<()> {
        match self.state.task(agent, id)?.artifact(&chunk.id) {
            Some(_) if append => self.extend_artifact(agent, id, &chunk.id, chunk.parts.clone()),
            Some(known) if known == chunk => {}
            _ => {
                if append {
                    self.note_anomaly(agent, Some(id), AnomalyKind::UnopenedArtifact);
                }
                self.emit(Event::ArtifactSet { agent: agent.clone(), task: id.clone(), artifact: chunk.clone() });
            }
        }
        Some(())
    }

    pub(super) fn reconcile_artifacts(&mut self, agent: &AgentName, id: &TaskId, shown: &[Artifact]) -> Option<()> {
        let shown_ids: HashSet<_> = shown.iter().map(|artifact| &artifact.id).collect();
        if self.state.task(agent, id)?.artifacts.iter().any(|known| !shown_ids.contains(&known.id)) {
            self.note_anomaly(agent, Some(id), AnomalyKind::MissingArtifact);
        }
        for artifact in shown {
            let known = self.state.task(agent, id)?.artifact(&artifact.id);
            match known.and_then(|known| continuation(known, artifact)) {
                Some(parts) => self.extend_artifact(agent, id, &artifact.id, parts),
                None => {
                    self.emit(Event::ArtifactSet { agent: agent.clone(), task: id.clone(), artifact: artifact.clone() })
                }
            }
        }
        Some(())
    }

    fn extend_artifact(&mut self, agent: &AgentName, id: &TaskId, artifact: &str, parts: Vec<Part>) {
        if parts.is_empty() {
            return;
        }
        let event =
            Event::ArtifactExtended { agent: agent.clone(), task: id.clone(), artifact: artifact.into(), parts };
        self.emit(event);
        // A batch of chunks is stored as one event, or their framing would outweigh them.
        if let [
            ..,
            Event::ArtifactExtended { agent, task, artifact, parts },
            Event::ArtifactExtended { agent: same_agent, task: same_task, artifact: same_artifact, parts: more },
        ] = &mut self.events[..]
            && (agent, task, artifact) == (same_agent, same_task, same_artifact)
        {
            parts.append(more);
            self.events.pop();
        }
    }
}

/// What `shown` adds to the end of `known`: nothing if it is the same or lags behind, and None if it replaces it.
fn continuation(known: &Artifact, shown: &Artifact) -> Option<Vec<Part>> {
    if let Some(more) = shown.parts.strip_prefix(&known.parts[..]) {
        let described_alike = shown.name == known.name && shown.extra == known.extra;
        return described_alike.then(|| more.to_vec());
    }
    // Some agents store only the last chunk of what they streamed.
    if known.parts.starts_with(&shown.parts) || known.parts.ends_with(&shown.parts) {
        return Some(Vec::new());
    }
    // Some agents join streamed text into one part when they store it.
    known.parts.iter().chain(&shown.parts).all(|part| part.as_text().is_some()).then_some(())?;
    let shown = shown.text();
    let more = shown.strip_prefix(&known.text())?;
    Some(Vec::from_iter((!more.is_empty()).then(|| Part::text(more))))
}
