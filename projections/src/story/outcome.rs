//! What came of a turn, as the terminal, the console and the report quote it.

use super::Quote;
use crate::{Artifact, ConversationState, Part, Question, Turn, reading, spelling::Finder};

impl Quote {
    /// The turn's `text`, then the data and files that the text leaves out, then the question that it drew.
    pub fn outcome(state: &ConversationState, turn: &Turn, mask: &Finder) -> Vec<Self> {
        let results = state.results_of(turn);

        let mut quotes = Vec::new();
        if let Some(text) = state.prose_answer_to(turn) {
            // Where the text is one artifact's, its name is what the caller passes it on by.
            let mut sources = results.iter().filter(|(_, parts)| !reading::prose(parts).is_empty());
            let source = sources.next().filter(|_| sources.next().is_none());
            let label = source.and_then(|(artifact, _)| Self::artifact(&bare(artifact, Vec::new()), mask).label);
            quotes.push(Self { label, ..Self::message(&[Part::text(text)], mask) });
        }
        quotes.extend(results.iter().map(|(artifact, parts)| Self::artifact(&bare(artifact, attached(parts)), mask)));
        quotes.push(Self::message(&attached(&turn.received.reply), mask));
        quotes.extend(turn.question.and_then(|id| state.question(id)).map(|question| Self::question(question, mask)));
        quotes.retain(|quote| !quote.text.is_empty());
        quotes
    }

    /// A question as readable text, then the data and files that the text leaves out.
    pub fn question(question: &Question, mask: &Finder) -> Self {
        let is_in_text = |part: &Part| part.as_data().is_some() && reading::is_structured(&question.message.parts);
        let beside = attached(&question.message.parts).into_iter().filter(|part| !is_in_text(part));
        let text = Some(question.text()).filter(|text| !text.is_empty()).map(Part::text);
        Self::message(&text.into_iter().chain(beside).collect::<Vec<_>>(), mask)
    }
}

fn attached(parts: &[Part]) -> Vec<Part> {
    parts.iter().filter(|part| reading::is_attachment(part)).cloned().collect()
}

fn bare(artifact: &Artifact, parts: Vec<Part>) -> Artifact {
    Artifact { name: artifact.name.clone(), ..Artifact::new(&artifact.id, parts) }
}
