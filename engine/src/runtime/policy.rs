//! Asking the embedder's policy about a turn.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use projections::{
    AgentName, ConversationState, FactName, Input, Lookup, Origin, TurnNumber, Verdict, view::DraftView,
};
use rules::plan::Work;
use serde_json::Value;

use super::Engine;

/// A service's own say on each turn before it leaves, whoever wrote the turn and however it came in.
///
/// The verdict is recorded, so replay needs no policy. An error, a panic or a [timeout](crate::Builder::policy_timeout)
/// sends nothing: the turn goes to the inbox, and the policy is asked again later. It is also asked again if the draft
/// changes, and may be after a crash. It must not block its thread. An async closure over a [`Proposal`] is one:
///
/// ```
/// use a2a_ledger::{Ledger, Proposal, Verdict};
///
/// let builder = Ledger::builder("./ledger").policy(|proposal: Proposal| async move {
///     let amounts = proposal.draft.parts.iter().filter_map(|part| Some(part.as_data()?.get("amount")?.as_f64()));
///     let amounts = Vec::from_iter(amounts);
///     Ok(match amounts.as_slice() {
///         _ if proposal.agent != "payments" => Verdict::Allow,
///         [Some(..=1000.0)] => Verdict::Allow,
///         [Some(_)] => Verdict::hold_for(2, "a payment over 1,000"),
///         _ => Verdict::deny("a payment needs exactly one amount"),
///     })
/// });
/// ```
pub trait SendPolicy: Send + Sync + 'static {
    /// Allows, denies or holds the turn.
    fn judge(&self, proposal: Proposal) -> impl Future<Output = Result<Verdict, PolicyError>> + Send;
}

/// Why a [`SendPolicy`] could give no verdict. Its text goes on record.
pub type PolicyError = Box<dyn std::error::Error + Send + Sync>;

impl<F, Judging> SendPolicy for F
where
    F: Fn(Proposal) -> Judging + Send + Sync + 'static,
    Judging: Future<Output = Result<Verdict, PolicyError>> + Send,
{
    fn judge(&self, proposal: Proposal) -> impl Future<Output = Result<Verdict, PolicyError>> + Send {
        self(proposal)
    }
}

/// A turn that is about to leave, as it is put to a [`SendPolicy`]. Nothing in it is masked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// The conversation's id.
    pub conversation: String,
    /// The people whose data the conversation holds.
    pub subjects: BTreeSet<String>,
    /// Its labels, such as its tenant.
    pub labels: BTreeMap<String, String>,
    /// The newest value of each of its facts, whoever may know it.
    pub facts: BTreeMap<FactName, Value>,
    /// The turn's number.
    pub turn: TurnNumber,
    /// Whom it is for.
    pub agent: AgentName,
    /// Whether a caller or the engine wrote it.
    pub origin: Origin,
    /// Who sent it, or the turn that it follows from. None if that was before the ledger had a policy.
    pub sender: Option<String>,
    /// What would go. An answer to a request for authorization is only a placeholder here.
    pub draft: DraftView,
}

impl Proposal {
    pub(super) fn of(state: &ConversationState, number: TurnNumber) -> Option<Self> {
        let turn = state.turn(number)?;
        Some(Self {
            conversation: state.id.clone(),
            subjects: state.subjects.clone(),
            labels: state.labels.clone(),
            facts: state.recorded_facts().iter().map(|(name, fact)| (name.clone(), fact.value().clone())).collect(),
            turn: number,
            agent: turn.agent.clone(),
            origin: turn.submission.origin,
            sender: turn.review.as_ref()?.sender.clone(),
            draft: turn.draft_view()?,
        })
    }
}

/// In characters. What a policy says beyond this is left out, since there is no caller to refuse.
const LONGEST_REASON: usize = 1024;

type JudgeFn = dyn Fn(Proposal) -> BoxFuture<'static, Result<Verdict, PolicyError>> + Send + Sync;

/// This process's policy, if it has one.
#[derive(Clone)]
pub(crate) struct PolicyHook {
    pub judge: Option<Arc<JudgeFn>>,
    pub timeout: Duration,
}

impl Default for PolicyHook {
    fn default() -> Self {
        Self { judge: None, timeout: Duration::from_secs(30) }
    }
}

impl PolicyHook {
    /// A draft that is not whole gets no verdict, since that would also hold for the parts that the policy never saw.
    pub(super) async fn ask(&self, proposal: Proposal, is_whole: bool) -> Input {
        let turn = proposal.turn;
        let draft = proposal.draft.id.clone();
        let mut verdict = if is_whole {
            self.verdict_on(proposal).await
        } else {
            Err("the message could not be read from the ledger".to_owned())
        };
        let reason = match &mut verdict {
            Ok(Verdict::Hold(terms)) => Some(&mut terms.why),
            Ok(Verdict::Deny(why)) | Err(why) => Some(why),
            Ok(_) => None,
        };
        if let Some(reason) = reason {
            *reason = reason.chars().take(LONGEST_REASON).collect();
        }
        Input::Judged { turn, draft, verdict }
    }

    async fn verdict_on(&self, proposal: Proposal) -> Result<Verdict, String> {
        let judge = self.judge.as_ref().ok_or("the ledger has a policy, but was opened without it")?;
        let judging = AssertUnwindSafe(async { judge(proposal).await.map_err(|error| error.to_string()) });
        match tokio::time::timeout(self.timeout, judging.catch_unwind()).await {
            Ok(Ok(verdict)) => verdict.map_err(|error| format!("the policy failed: {error}")),
            Ok(Err(_)) => Err("the policy panicked".to_owned()),
            Err(_) => Err(format!("the policy took longer than {:?}", self.timeout)),
        }
    }
}

impl Engine {
    /// A process with no policy only says so, once. The turn then waits for a process that has one.
    pub(super) fn lacks_policy_for(&self, work: &Work, state: &ConversationState) -> bool {
        matches!(work, Work::Judge(..))
            && self.advisor.policy.judge.is_none()
            && work.turn(state).is_some_and(|turn| turn.escalation.is_some())
    }
}
