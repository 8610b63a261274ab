//! What every command has: who gave it, why, and a key.

use futures::future::BoxFuture;
use projections::{self, IssuedCommand, ItemId, Status, TaskId, typed};

use super::Conversation;
use crate::{check, error::Result};

/// Who gives a command and why, and the key that makes it safe to repeat.
#[derive(Clone, Debug, Default)]
pub(super) struct Signature {
    pub key: Option<String>,
    pub actor: Option<String>,
    pub reason: Option<String>,
    pub seen: Vec<ItemId>,
}

impl Signature {
    pub fn sign(self, command: projections::StoredCommand, default_actor: &str) -> Result<IssuedCommand> {
        let Self { key, actor, reason, seen } = self;
        let key = key.as_deref().map(typed::composed);
        key.iter().try_for_each(|key| check::name("the key", key))?;
        actor.iter().try_for_each(|actor| check::name("the actor", actor))?;
        Ok(IssuedCommand { actor: actor.unwrap_or_else(|| default_actor.to_owned()), reason, key, seen, command })
    }
}

/// Gives a builder with a `signature` field the methods that set it.
macro_rules! signed {
    () => {
        /// Records who gives the command, in place of the ledger's [actor](crate::Builder::actor).
        pub fn by(mut self, actor: impl Into<String>) -> Self {
            self.signature.actor = Some(actor.into());
            self
        }

        /// Records why.
        pub fn reason(mut self, reason: impl Into<String>) -> Self {
            self.signature.reason = Some(reason.into());
            self
        }
    };
    (keyed) => {
        /// Makes the command safe to repeat, also after a crash. A key is unique in its conversation: the same
        /// command with it changes nothing and gives the latest result, and another command with it is refused.
        pub fn key(mut self, key: impl Into<String>) -> Self {
            self.signature.key = Some(key.into());
            self
        }

        /// Bases the command on an item of the inbox, by its [id](crate::view::Waiting::id). If the item has been
        /// settled or has changed since, the command is refused as [`Overtaken`](crate::Refusal::Overtaken), with the
        /// name of whoever did that. An extension lets only the turns that it names go. A turn that the command
        /// sets going comes back to the inbox if it fails.
        pub fn seen(mut self, item: projections::ItemId) -> Self {
            self.signature.seen.push(item);
            self
        }

        $crate::api::command::signed!();
    };
}
pub(super) use signed;

/// A command that runs when it is awaited. Once the ledger has accepted it, dropping the future cancels nothing.
#[must_use = "a command does nothing until it is awaited"]
pub struct Command<T> {
    signature: Signature,
    run: Box<dyn FnOnce(Signature) -> BoxFuture<'static, Result<T>> + Send>,
}

impl<T> Command<T> {
    pub(super) fn new<Run>(
        conversation: &Conversation,
        run: impl FnOnce(Conversation, Signature) -> Run + Send + 'static,
    ) -> Self
    where
        Run: Future<Output = Result<T>> + Send + 'static,
    {
        let conversation = conversation.clone();
        Self { signature: Signature::default(), run: Box::new(|signature| Box::pin(run(conversation, signature))) }
    }

    signed!(keyed);
}

impl<T> IntoFuture for Command<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        (self.run)(self.signature)
    }
}

opaque_debug!(Command<T>);

/// A person's decision about an escalated turn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resolve {
    /// Send it again, with the same message id.
    Resend,
    /// Give up on it. A turn that may have arrived still counts as possibly told. On a turn that has its outcome,
    /// this dismisses the escalation.
    Drop,
    /// It did arrive, and this is its task.
    Task(TaskId),
}

/// How a caller ends a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// Its work is finished. This is refused while a turn or a task is open.
    Done,
    /// The user has walked away.
    Abandoned,
    /// It is handed over to a person for good.
    Escalated,
}

impl From<End> for Status {
    fn from(end: End) -> Self {
        match end {
            End::Done => Self::Done,
            End::Abandoned => Self::Abandoned,
            End::Escalated => Self::Escalated,
        }
    }
}
