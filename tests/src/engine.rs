//! Short ways to drive the library and to read what it gives back.

use std::{fmt::Debug, panic::Location, time::Duration};

use a2a_ledger::{
    Agent, Builder, Conversation, ConversationState, End, Error, Ledger, Outcome, QuestionId, Reason, TaskId,
    TurnState, testing::TestAgent,
};

use crate::{AGENT, CHAT, Sandbox, eventually, soon};

/// A period that a test is content to see run out.
pub const BRIEF: Duration = Duration::from_millis(200);

/// Settings for an agent under which a doubt escalates quickly.
pub fn impatient(agent: &TestAgent) -> Agent {
    Agent::new(agent.url()).settle(BRIEF)
}

impl Sandbox {
    /// An engine on this sandbox's ledger, yet to be set up.
    pub fn builder(&self) -> Builder {
        Ledger::builder(self.ledger())
    }

    /// Starts an engine, and opens [`CHAT`] in it.
    pub async fn open(builder: Builder) -> (Ledger, Conversation) {
        let ledger = builder.open().must().await;
        let chat = ledger.conversation(CHAT).open().must().await;
        (ledger, chat)
    }

    /// Starts an engine that knows one [`AGENT`], and opens [`CHAT`] in it.
    pub async fn chat(&self, agent: impl Into<Agent>) -> (Ledger, Conversation) {
        Self::open(self.builder().agent(AGENT, agent)).await
    }

    /// Has a one-turn conversation under each id, about `{id}@example.org`, ends them all, and releases the ledger.
    pub async fn finish_conversations(&self, agent: &TestAgent, ids: &[&str]) {
        let ledger = self.builder().agent(AGENT, agent.url()).open().must().await;
        for id in ids {
            let chat = ledger.conversation(id).subject(format!("{id}@example.org")).open().must().await;
            chat.send(AGENT, format!("{id} goes to Lisbon")).must().await;
            chat.end(End::Done).must().await;
        }
        soon(ledger.shutdown()).await;
    }

    /// Shuts an engine down, and starts another as [`Self::chat`] does.
    pub async fn restart(&self, ledger: Ledger, agent: impl Into<Agent>) -> (Ledger, Conversation) {
        soon(ledger.shutdown()).await;
        self.chat(agent).await
    }
}

/// Runs a command with a time limit, and fails the test at the caller's line if it goes the other way.
pub trait Expect<T: Debug>: IntoFuture<Output = Result<T, Error>> + Sized {
    /// It must succeed.
    #[track_caller]
    fn must(self) -> impl Future<Output = T> {
        let caller = Location::caller();
        let result = soon(self);
        async move { result.await.unwrap_or_else(|error| panic!("{caller}: {error} ({error:?})")) }
    }

    /// A rule must refuse it, for this reason.
    #[track_caller]
    fn refused(self, reason: &str) -> impl Future<Output = ()> {
        let caller = Location::caller();
        let result = soon(self);
        async move {
            match result.await {
                Err(Error::Refused(refusal)) => assert_eq!(refusal.reason(), reason, "{caller}"),
                other => panic!("{caller}: not refused: {other:?}"),
            }
        }
    }
}

impl<T: Debug, F: IntoFuture<Output = Result<T, Error>>> Expect<T> for F {}

/// Assertions on an [`Outcome`], and the ids in it.
pub trait Judge: Sized {
    /// Its turn must be in this state, with no escalation.
    fn is(self, state: TurnState) -> Self;
    /// It must be an escalation, for this reason.
    fn escalates(self, reason: Reason) -> Self;
    /// The task of its turn.
    fn task_id(&self) -> TaskId;
    /// The question that its turn drew.
    fn question_id(&self) -> QuestionId;
}

impl Judge for Outcome {
    #[track_caller]
    fn is(self, state: TurnState) -> Self {
        assert_eq!((self.turn().state, self.turn().escalation), (state, None), "{self:#?}");
        self
    }

    #[track_caller]
    fn escalates(self, reason: Reason) -> Self {
        assert!(matches!(self, Outcome::Escalated(_)), "{self:#?}");
        assert_eq!(self.turn().escalation.map(|escalation| escalation.reason), Some(reason), "{self:#?}");
        self
    }

    #[track_caller]
    fn task_id(&self) -> TaskId {
        self.turn().task_id.clone().expect("the turn has a task")
    }

    #[track_caller]
    fn question_id(&self) -> QuestionId {
        self.turn().question_id.expect("the turn drew a question")
    }
}

/// Waits until the live state of a conversation meets a condition.
#[track_caller]
pub fn until(
    conversation: &Conversation,
    condition: impl Fn(&ConversationState) -> bool,
) -> impl Future<Output = ConversationState> {
    eventually(async move || Some(conversation.state().must().await).filter(|state| condition(state)))
}
