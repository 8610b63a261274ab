//! Commands as data, for programs that take them from elsewhere or pass them on.
//!
//! A [`Request`] is a [`Verb`] and its scope. The command line, the console's buttons and the JSON API each build one,
//! and [`Ledger::perform`] carries it out, so a command means the same whichever way it arrives. Serialized, a request
//! is the body of `POST /api/v1/{NAME}`, and its response is that route's result. Nothing in a response is masked.
//!
//! ```
//! # #[cfg(not(feature = "testing"))] fn main() {}
//! # #[cfg(feature = "testing")] #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # use a2a_ledger::testing::*;
//! # let (dir, agent) = (tempfile::tempdir()?, TestAgent::scripted(|_| Steps::new().ask("From where?")).start().await?);
//! # let ledger = a2a_ledger::Ledger::builder(dir.path()).agent("flights", agent.url()).open().await?;
//! use a2a_ledger::request::{Request, SendTurn};
//!
//! let send = SendTurn { agent: Some("flights".into()), text: Some("To Lisbon".into()), ..Default::default() };
//! let mut request = Request::on("trip-7", send);
//! request.scope.key = Some("outbound".into());
//! assert_eq!(ledger.perform(request).await?.turn.question.as_deref(), Some("From where?"));
//! # Ok(()) }
//! ```
//!
//! A verb that has a `Default` may gain fields, so end its literal with `..Default::default()`.

mod approval;
mod conversation;
mod ledger;
mod note;
mod turn;

use projections::{AgentName, ItemId};
use serde::{Serialize, de::DeserializeOwned};

pub use self::{approval::*, conversation::*, ledger::*, note::*, turn::*};
use crate::{
    api::{Command, Ledger, Opening},
    error::Result,
};

/// One kind of command. Its fields are the command's own arguments.
pub trait Verb: Serialize + DeserializeOwned + Send + 'static {
    /// Its route in the JSON API.
    const NAME: &'static str;
    /// [`OnConversation`] or [`OnLedger`].
    type Scope: Serialize + Send;
    /// What it gives when it is done.
    type Response: Serialize + DeserializeOwned + Send;

    /// Does the command. [`Ledger::perform`] calls this.
    fn carry_out(self, scope: Self::Scope, ledger: &Ledger) -> impl Future<Output = Result<Self::Response>> + Send;

    /// Whether it opens its conversation if there is none.
    fn opens(&self) -> bool {
        false
    }

    /// The agent that it calls, if it names one.
    fn addressee(&self) -> Option<&AgentName> {
        None
    }

    /// The agents that it names without calling them.
    fn mentions(&self) -> impl Iterator<Item = &AgentName> {
        std::iter::empty()
    }
}

/// A whole command. In JSON, the fields of its two halves stand side by side.
#[derive(Clone, Debug, Serialize)]
pub struct Request<V: Verb> {
    /// What it acts on, and who gives it.
    #[serde(flatten)]
    pub scope: V::Scope,
    /// What to do.
    #[serde(flatten)]
    pub verb: V,
}

impl<V: Verb<Scope = OnConversation>> Request<V> {
    /// A command on this conversation, from the ledger's [actor](crate::Builder::actor) and with no key.
    pub fn on(conversation: impl Into<String>, verb: V) -> Self {
        let conversation = conversation.into();
        Self { scope: OnConversation { conversation, key: None, reason: None, by: None, seen: Vec::new() }, verb }
    }
}

/// The scope of a command on one conversation.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct OnConversation {
    /// The conversation's id.
    pub conversation: String,
    /// Makes the command safe to repeat: with the same key it changes nothing, and gives the latest result.
    pub key: Option<String>,
    /// Why, for the record.
    pub reason: Option<String>,
    /// Who is recorded as giving the command. The JSON API records this name beside the caller's own.
    pub by: Option<String>,
    /// The inbox items that the command is based on, each by its `item`. If one has been settled or has changed since,
    /// the command is refused as `overtaken`. `extend` then releases only the turns that are named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<ItemId>,
}

/// The scope of a command on the whole ledger.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct OnLedger {
    /// Who is recorded as giving the command. The JSON API records this name beside the caller's own.
    pub by: Option<String>,
}

impl Ledger {
    /// Carries out a request. Once the ledger has accepted it, dropping the future cancels nothing.
    pub fn perform<V: Verb>(&self, request: Request<V>) -> impl Future<Output = Result<V::Response>> + Send {
        request.verb.carry_out(request.scope, self)
    }

    /// Checked before a conversation is opened, so that a mistyped name leaves no empty one behind.
    fn require_agents(&self, verb: &impl Verb) -> Result<()> {
        verb.addressee().into_iter().chain(verb.mentions()).try_for_each(|name| self.0.engine.link(name).map(drop))
    }
}

impl OnConversation {
    fn opening(&self, ledger: &Ledger) -> Opening {
        self.by.iter().fold(ledger.conversation(&self.conversation), Opening::by)
    }

    fn sign<T>(&self, mut command: Command<T>) -> Command<T> {
        command = self.key.iter().fold(command, Command::key);
        command = self.reason.iter().fold(command, Command::reason);
        command = self.seen.iter().copied().fold(command, Command::seen);
        self.by.iter().fold(command, Command::by)
    }
}
