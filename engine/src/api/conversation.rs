//! The handle to one conversation.

use std::{collections::BTreeSet, iter, sync::Arc, time::Duration};

use futures::future::try_join_all;
use projections::{
    self, AgentName, Bounds, Budget, CancelResult, ConversationState, ItemId, Label, Lookup, NewFact, Note, Part,
    QuestionId, Resolution, SendTarget, StoredCommand, TaskId, TaskReport, Thread, Turn, TurnNumber, hosted,
    view::ConversationView,
};
use rules::{Ack, Fact, Refusal, inbox::Settlement};
use wire::{CallContext, ReadError, RemoteTask, Watchlist};

use super::{
    Command, End, Ledger, Outcome, Pending, Resolve, Sending,
    builder::Settings,
    command::{Signature, signed},
};
use crate::{
    check,
    error::{Error, Result},
    runtime::{Attachment, Engine, LiveState, call_for},
    telemetry,
};

/// A conversation that is yet to be opened. Limits not set here are the ledger's.
#[derive(Debug)]
#[must_use]
pub struct Opening {
    conversation: Conversation,
    budget: Budget,
    lifetime: Duration,
    subjects: BTreeSet<String>,
    labels: Vec<Label>,
    agents: Option<BTreeSet<AgentName>>,
    idle_limit: Option<Duration>,
    signature: Signature,
}

impl Opening {
    pub(super) fn new(conversation: Conversation) -> Self {
        let Settings { budget, lifetime, .. } = conversation.ledger.0.settings;
        Self {
            conversation,
            budget,
            lifetime,
            subjects: BTreeSet::new(),
            labels: Vec::new(),
            agents: None,
            idle_limit: None,
            signature: Signature::default(),
        }
    }

    /// How many turns it may take before a person is asked.
    pub fn turns(mut self, turns: u32) -> Self {
        self.budget.turns = turns;
        self
    }

    /// How many turns each of its tasks may take before a person is asked.
    pub fn turns_per_task(mut self, turns: u32) -> Self {
        self.budget.turns_per_task = turns;
        self
    }

    /// How long from now it expires.
    pub fn deadline(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// Names a person whose data it holds, so that it is found when they ask who knows what, or to be erased.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subjects.insert(subject.into());
        self
    }

    /// Gives it a [label](Label), to list it by and to [confine](Ledger::confined) callers to. It may have 16, and none
    /// can be changed or removed.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.push(Label::new(key, value));
        self
    }

    /// Lets it send only to these agents. The list cannot be changed later.
    pub fn agents(mut self, agents: impl IntoIterator<Item: Into<AgentName>>) -> Self {
        self.agents.get_or_insert_default().extend(agents.into_iter().map(Into::into));
        self
    }

    signed!();

    /// Has it end once nothing has been open in it, and nothing has happened, for this long.
    #[cfg(feature = "gateway")]
    pub(crate) fn idle_limit(self, idle_limit: Option<Duration>) -> Self {
        Self { idle_limit, ..self }
    }

    /// The conversation, for a caller who knows that it has been opened. Its settings here count for nothing.
    #[cfg(feature = "gateway")]
    pub(crate) fn already_open(self) -> Conversation {
        self.conversation
    }

    /// Opens it. If it was opened before, its limits stay as they are, and new subjects and labels are added.
    pub async fn open(self) -> Result<Conversation> {
        let Self { conversation, budget, lifetime, subjects, labels, agents, idle_limit, signature } = self;
        check::name("the conversation's id", &conversation.id)?;
        if conversation.id.starts_with(hosted::PREFIX) {
            return Err(Error::Invalid(format!("ids that start with {:?} are kept for hosted agents", hosted::PREFIX)));
        }
        subjects.iter().try_for_each(|subject| check::subject(subject))?;
        let bounds = Bounds { idle_limit, ..conversation.ledger.bounds(&labels, agents)? };
        let id = conversation.id.to_string();
        let world = &conversation.engine().world;
        let command =
            StoredCommand::Open { id, subjects, budget, lifetime, seed: world.seed(), trace: world.seed(), bounds };
        match conversation.issue(signature, command).await {
            Err(error) if conversation.ledger.would_reveal(&error, &conversation.id).await? => {
                Err(Refusal::IdTaken.into())
            }
            opened => opened.map(|_| conversation),
        }
    }
}

/// One user's dealings with several agents. The handle is cheap to clone and to keep, and holds no lock.
///
/// ```
/// # #[cfg(not(feature = "testing"))] fn main() {}
/// # #[cfg(feature = "testing")] #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use a2a_ledger::testing::*;
/// # let (dir, agent) = (tempfile::tempdir()?, TestAgent::scripted(|it| match it.is_answer() {
/// #     false => Steps::new().ask("From where?"),
/// #     true => Steps::new().artifact("itinerary", ["BER-LIS"]).complete(),
/// # }).start().await?);
/// # let ledger = a2a_ledger::Ledger::builder(dir.path()).agent("flights", agent.url()).open().await?;
/// use a2a_ledger::{End, Outcome};
///
/// let trip = ledger.conversation("trip-7").open().await?;
/// let Outcome::Question(question) = trip.send("flights", "To Lisbon").key("outbound").await? else { panic!() };
/// assert_eq!(question.text(), "From where?");
///
/// // A later request needs only the two ids.
/// let trip = ledger.get("trip-7").await?;
/// let Outcome::Completed(task) = trip.answer(question.id(), "Berlin").await? else { panic!() };
/// assert_eq!(task.artifacts()[0].text(), "BER-LIS");
/// assert_eq!(trip.end(End::Done).await?.turns_used, 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Conversation {
    ledger: Ledger,
    id: Arc<str>,
}

impl Conversation {
    pub(super) fn new(ledger: &Ledger, id: &str) -> Self {
        Self { ledger: ledger.clone(), id: id.into() }
    }

    /// The id that the caller chose, in NFC.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Records a fact, and gives its version. A changed fact sends nothing. An unchanged one keeps its version, and
    /// only a new actor or reason for it is recorded.
    pub fn record(&self, fact: Fact) -> Command<u32> {
        Command::new(self, async move |this, signature| {
            let fact = NewFact::from(fact);
            check::name("the fact's name", &fact.name)?;
            check::value("the fact", &fact.value)?;
            let mut agents = fact.release.iter().flat_map(|release| release.share.union(&release.on_request));
            agents.try_for_each(|agent| this.engine().link(agent).map(drop))?;
            Ok(if let Ack::Version(version) = this.issue(signature, StoredCommand::Record(fact)).await? {
                version
            } else {
                0
            })
        })
    }

    /// Appends a note, also after the end, and gives its number. No agent is sent it.
    ///
    /// The same note twice makes two, unless it has a [`key`](Command::key).
    pub fn note(&self, note: Note) -> Command<usize> {
        Command::new(self, async move |this, signature| {
            check::note(&note)?;
            match this.issue(signature, StoredCommand::Note(note)).await? {
                Ack::Note(number) => Ok(number),
                _ => Err(rules::Refusal::KeyReused.into()),
            }
        })
    }

    /// Sends a message, and when awaited gives its outcome, once the task asks or ends.
    ///
    /// The thread decides where it goes. One waiting task is answered. With nothing open, a new task references the
    /// one that ended last. With several waiting or one still running, it is refused: say which with
    /// [`task`](Sending::task), or start another with [`new_task`](Sending::new_task).
    pub fn send(&self, agent: impl Into<AgentName>, message: impl Into<Part>) -> Sending {
        Sending::new(self, SendTarget::Thread(agent.into()), message.into())
    }

    /// Answers a question, given as a [`Question`](crate::Question) or by its id.
    ///
    /// The question is the answer's key: giving the same answer again makes no second turn, and another is refused.
    /// An answer to an authorization request is sent and not stored.
    pub fn answer(&self, question: impl Into<QuestionId>, answer: impl Into<Part>) -> Sending {
        Sending::new(self, SendTarget::Question(question.into()), answer.into())
    }

    /// Grants or denies a request to run a tool, in the form that the agent's framework needs.
    pub fn confirm(&self, question: impl Into<QuestionId>, granted: bool) -> Sending {
        self.answer(question, "").confirm(granted)
    }

    /// Waits for the outcome of a turn taken earlier, automatic answers included.
    pub async fn outcome(&self, turn: impl Into<TurnNumber>) -> Result<Outcome> {
        let turn = turn.into();
        self.wait(move |live| Ok(live.resting(turn)?.map(|turn| Outcome::of(live.state, turn)))).await
    }

    /// Watches a turn that was taken earlier, by another request or before a restart. Its progress is shown from the start.
    pub async fn attach(&self, turn: impl Into<TurnNumber>) -> Result<Pending> {
        let turn = turn.into();
        self.wait(move |live| Ok(Some(rules::named_turn(live.state, turn).map(drop)?))).await?;
        Ok(Pending::new(self.clone(), turn))
    }

    /// Settles an escalated turn, and gives the outcome that follows.
    pub fn resolve(&self, turn: impl Into<TurnNumber>, how: Resolve) -> Command<Outcome> {
        let turn = turn.into();
        Command::new(self, async move |this, signature| {
            let resolution = match how {
                Resolve::Resend => Resolution::Resend,
                Resolve::Drop => Resolution::Drop,
                Resolve::Task(task) if this.has_adopted(&signature, turn, &task).await? => {
                    return this.outcome(turn).await;
                }
                Resolve::Task(task) => Resolution::Adopt(this.read_task(turn, &task).await?.into()),
            };
            this.issue(signature, StoredCommand::Resolve { turn, resolution }).await?;
            this.outcome(turn).await
        })
    }

    /// Adds turns to both budgets and time to the deadline, and gives the outcomes of the turns that were held.
    ///
    /// As with `send`, one that is then queued behind an escalated turn gives that turn's escalation.
    pub fn extend(&self, turns: u32, time: Duration) -> Command<Vec<Outcome>> {
        self.extend_with(turns, time, |_, outcome| outcome)
    }

    /// As `extend`, with each held turn's number beside its outcome, which may be that of a turn ahead of it.
    pub(crate) fn extend_with<T: Send + 'static>(
        &self,
        turns: u32,
        time: Duration,
        pair: fn(TurnNumber, Outcome) -> T,
    ) -> Command<Vec<T>> {
        Command::new(self, async move |this, signature| {
            let Ack::Held(held) = this.issue(signature, StoredCommand::Extend { turns, time }).await? else {
                return Ok(Vec::new());
            };
            let outcomes = try_join_all(held.iter().map(|turn| this.outcome(*turn))).await?;
            Ok(held.into_iter().zip(outcomes).map(|(turn, outcome)| pair(turn, outcome)).collect())
        })
    }

    /// Cancels one task, and gives what came of it.
    pub fn cancel(&self, agent: impl Into<AgentName>, task: impl Into<TaskId>) -> Command<CancelResult> {
        let agent = agent.into();
        let task = task.into();
        Command::new(self, async move |this, signature| {
            this.issue(signature, StoredCommand::Cancel { agent: agent.clone(), task: task.clone() }).await?;
            this.wait(move |live| Ok(live.state.task(&agent, &task).and_then(|it| it.cancel.as_ref()?.result))).await
        })
    }

    /// Ends it for good. Queued turns are not sent, open tasks are canceled, and the view has each cancel's result.
    pub fn end(&self, end: End) -> Command<ConversationView> {
        Command::new(self, async move |this, signature| {
            if end == End::Done {
                // A task that was at work when the ledger was last open has probably finished since.
                this.follow(|live| Ok(live.is_fresh().then_some(()))).await?;
            }
            this.issue(signature, StoredCommand::End(end.into())).await?;
            this.follow(|live| Ok(live.is_quiet()?.then(|| live.state.into()))).await
        })
    }

    /// Places or lifts a legal hold, under which it cannot be erased. Lifting it carries out an erasure that waited.
    pub fn hold(&self, held: bool) -> Command<()> {
        Command::new(self, async move |this, signature| {
            this.issue(signature, StoredCommand::Hold(held)).await?;
            if held { Ok(()) } else { this.erase_if_due().await }
        })
    }

    /// Puts on record that someone is shown its sensitive values. Name them with [`by`](Command::by), and show the
    /// values only once this has succeeded.
    pub fn reveal(&self) -> Command<()> {
        Command::new(self, async move |this, signature| this.issue(signature, StoredCommand::Reveal).await.map(drop))
    }

    /// As [`reveal`](Self::reveal), for someone who is shown the values of this one fact.
    pub fn reveal_fact(&self, name: impl Into<projections::FactName>) -> Command<()> {
        let name = name.into();
        Command::new(self, async move |this, signature| {
            check::name("the fact's name", &name)?;
            this.issue(signature, StoredCommand::RevealFact(name)).await.map(drop)
        })
    }

    /// Everything that is known of it, as of its last commit.
    pub async fn state(&self) -> Result<ConversationState> {
        self.wait(|live| Ok(Some(live.state.clone()))).await
    }

    /// Asks an agent how it sees each task of its thread. Nothing is recorded.
    pub async fn remote(&self, agent: &str) -> Result<Vec<RemoteTask>> {
        let link = self.engine().link(agent)?;
        let state = self.state().await?;
        let secrets = self.engine().watchlist(&state, agent).await?;
        let tasks = state.threads().get(agent).into_iter().flat_map(|thread| &thread.tasks);
        let reads = tasks.map(async |task| {
            let _slot = link.slot().await;
            link.client.remote(&task.id, &call_about(&state, state.last_turn_in(task), secrets.clone())).await
        });
        try_join_all(reads).await.map_err(|failure| Error::Agent { name: agent.to_owned(), detail: failure.detail })
    }

    /// Whether this key has already adopted the task. A repeat then succeeds even if the agent is down or has forgotten it.
    async fn has_adopted(&self, signature: &Signature, turn: TurnNumber, task: &TaskId) -> Result<bool> {
        let Some(key) = signature.key.as_deref().map(projections::typed::composed) else { return Ok(false) };
        let task = task.clone();
        self.wait(move |live| Ok(Some(Ack::of_adoption(live.state, &key, turn, &task).transpose()?.is_some()))).await
    }

    async fn read_task(&self, turn: TurnNumber, task: &TaskId) -> Result<TaskReport> {
        let state = self.state().await?;
        let sought = rules::named_turn(&state, turn)?;
        let agent = &sought.agent;
        let secrets = self.engine().watchlist(&state, agent).await?;
        let call = call_about(&state, Some(sought), secrets);
        match self.engine().link(agent)?.client.get_whole_task(task, &call).await.value {
            Ok(report) if sought.task.is_none() && self.belongs_elsewhere(&state, agent, &report).await? => {
                Err(rules::foreign_task(turn, task.clone()).into())
            }
            Ok(report) => Ok(report),
            Err(ReadError::Gone) => Err(rules::unknown_task(agent.clone(), task.clone()).into()),
            Err(ReadError::Failed(failure)) => Err(Error::Agent { name: agent.to_string(), detail: failure.detail }),
        }
    }

    /// Whether another conversation has this task or its context. A task whose history holds our message is ours anyway.
    async fn belongs_elsewhere(
        &self,
        state: &ConversationState,
        agent: &AgentName,
        report: &TaskReport,
    ) -> Result<bool> {
        if report.history_match() == projections::HistoryMatch::Shown {
            return Ok(false);
        }
        // The other conversation may know the same agent by another name.
        let endpoint = |thread: &Thread| thread.route.as_ref().map(|route| route.endpoint.clone());
        let ours = state.threads().get(agent).and_then(endpoint);
        let is_same_agent =
            |(name, thread): (&AgentName, &Thread)| name == agent || (ours.is_some() && endpoint(thread) == ours);
        for id in iter::once(report.task.to_string()).chain(report.context.as_ref().map(ToString::to_string)) {
            let found = self.engine().log.read(move |reader| reader.find(&id)).await?.conversations;
            if found.iter().any(|other| *other.id != *self.id && other.threads().iter().any(is_same_agent)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn issue(&self, signature: Signature, command: StoredCommand) -> Result<Ack> {
        let link = command.agent().map(|agent| self.engine().link(agent)).transpose()?;
        let ticket = match (&command, link) {
            (StoredCommand::Send(_), Some(link)) => link.ticket().await.map(Attachment::Ticket),
            _ => None,
        };
        let verdict =
            self.engine().issue(&self.id, signature.sign(command, &self.ledger.0.settings.actor)?, ticket).await;
        if self.ledger.0.settings.on_demand {
            // This command may have found the deadline passed. A short-lived program exits when it is refused, so the
            // open tasks have to be canceled first. A failure of that wait does not change the command's result.
            let _ = self.follow(|live| Ok((live.state.is_open() || !live.is_moving()).then_some(()))).await;
        }
        match verdict {
            Err(Error::Refused(refusal @ Refusal::Overtaken { item, .. })) => {
                Err(self.who_settled(item).await.unwrap_or(refusal).into())
            }
            verdict => verdict,
        }
    }

    /// The rules decide who came first from the state, but only the records have that person's name.
    async fn who_settled(&self, item: ItemId) -> Option<Refusal> {
        let id = self.id.clone();
        let found = self.engine().log.read(move |reader| {
            Ok(Settlement::of(item, &reader.records(&id)?).map(|settlement| settlement.refusal(item)))
        });
        found.await.ok()?
    }

    pub(crate) async fn wait<T: Send + 'static>(
        &self,
        look: impl FnMut(&LiveState) -> Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        self.engine().wait(&self.id, look).await
    }

    /// As `wait`, beside a command of the caller's own, whose commit finds out whether the state is current.
    pub(super) async fn follow<T: Send + 'static>(
        &self,
        look: impl FnMut(&LiveState) -> Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        self.engine().follow(&self.id, look).await
    }

    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.ledger.0.engine
    }
}

opaque_debug!(Conversation);

fn call_about(state: &ConversationState, turn: Option<&Turn>, secrets: Arc<Watchlist>) -> CallContext {
    call_for(state, turn, state.last_event_at(), secrets, telemetry::root_traceparent(state))
}
