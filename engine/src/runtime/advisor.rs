//! Asking the model and the answerer about a question. Their verdict is recorded, so replay needs neither.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use projections::{Advice, Part};
use rules::Consultation;

use super::answerer::Ask;

/// An answerer that takes longer than this leaves the question to the caller.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

type AnswerFn = dyn Fn(Ask) -> BoxFuture<'static, Option<Part>> + Send + Sync;
/// Given a question and earlier ones, the index of one that means the same. It may block.
type MatchFn = dyn Fn(&str, &[String]) -> Option<usize> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Advisor {
    pub answerer: Option<Arc<AnswerFn>>,
    pub matcher: Option<Arc<MatchFn>>,
}

impl Advisor {
    pub fn is_present(&self) -> bool {
        self.answerer.is_some() || self.matcher.is_some()
    }

    /// Both run the embedder's code, so a panic in either counts as having nothing to say.
    pub(super) async fn advise(self, conversation: Arc<str>, consultation: Consultation) -> Advice {
        let Consultation { question, earlier, facts } = consultation;
        let mut advice = Advice::default();
        if let Some(matcher) = self.matcher.filter(|_| !earlier.is_empty()) {
            let text = question.text();
            let (ids, texts): (Vec<_>, Vec<_>) = earlier.into_iter().unzip();
            let index = tokio::task::spawn_blocking(move || matcher(&text, &texts)).await.ok().flatten();
            advice.repeats = index.and_then(|index| ids.get(index).copied());
        }
        if advice.repeats.is_none()
            && let Some(answerer) = self.answerer
            && let Some(facts) = facts
        {
            let answering = AssertUnwindSafe(async { answerer(Ask { conversation, question, facts }).await });
            if let Ok(Ok(answer)) = tokio::time::timeout(ANSWER_TIMEOUT, answering.catch_unwind()).await {
                advice.answer = answer.map(|part| vec![part]).filter(|parts| crate::check::parts(parts).is_ok());
            }
        }
        advice
    }
}
