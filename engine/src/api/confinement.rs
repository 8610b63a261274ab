//! A handle that reaches only the conversations with certain labels.

use std::collections::BTreeSet;

use log::{LogError, Reader};
use projections::{AgentName, Bounds, Label};

use super::Ledger;
use crate::error::{Error, Result};

impl Ledger {
    /// A handle to which only the conversations with this label exist. Give one to the code that serves a tenant.
    ///
    /// What it opens gets the label. Its [reader](Self::reader), events, recovery and erasures cover only those
    /// conversations, and any other is [unknown](Error::UnknownConversation). Ids are shared by the whole ledger, so
    /// opening another's is [refused](crate::Refusal::IdTaken). Confining it again narrows it. It cannot compact
    /// or change agents, but can still pause one and shut the ledger down.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let dir = tempfile::tempdir()?;
    /// use a2a_ledger::{Error, Filter, Ledger, Status};
    ///
    /// let ledger = Ledger::builder(dir.path()).open().await?;
    /// let acme = ledger.confined("tenant", "acme");
    /// acme.conversation("claim-7").open().await?;
    ///
    /// let open = acme.reader().list(&Filter::default().status(Status::Open))?;
    /// assert_eq!(open.conversations[0].labels["tenant"], "acme");
    /// let other = ledger.confined("tenant", "globex").get("claim-7").await;
    /// assert!(matches!(other, Err(Error::UnknownConversation)));
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn confined(&self, key: &str, value: &str) -> Self {
        Self(self.0.clone(), self.1.iter().cloned().chain([Label::new(key, value)]).collect())
    }

    pub(super) fn require_unconfined(&self) -> Result<()> {
        if self.1.is_empty() { Ok(()) } else { Err(LogError::Confined.into()) }
    }

    /// Runs a read of what this handle may see, where it holds up no other task.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, LogError> + Send + 'static,
    ) -> Result<T, LogError> {
        let reader = self.reader();
        self.0.engine.log.read(move |_| read(&reader)).await
    }

    /// Whether this error would show a confined caller that another's conversation is erased or damaged.
    pub(super) async fn would_reveal(&self, error: &Error, id: &str) -> Result<bool> {
        let Error::Log(error) = error else { return Ok(false) };
        let id = id.to_owned();
        Ok(!self.1.is_empty()
            && log::is_of_one_conversation(error)
            && self.read(move |reader| log::stream_of(reader, &id)).await?.is_none())
    }

    /// Checks what a conversation is to be opened with, and adds the labels that this handle is confined to.
    pub(super) fn bounds(&self, labels: &[Label], agents: Option<BTreeSet<AgentName>>) -> Result<Bounds> {
        let confining = self.1.iter().map(|label| label.key.clone()).collect();
        let mut bounds = Bounds { confining, agents, ..Bounds::default() };
        for label in self.1.iter().chain(labels) {
            label.check().map_err(|error| Error::Invalid(error.to_string()))?;
            if bounds.labels.insert(label.key.clone(), label.value.clone()).is_some_and(|other| other != label.value) {
                let problem = match bounds.confining.contains(&label.key) {
                    true => "you are confined to another value of the label",
                    false => "there are two values for the label",
                };
                return Err(Error::Invalid(format!("{problem} {}", label.key)));
            }
            if bounds.labels.len() > Label::MOST {
                return Err(Error::Invalid(format!("a conversation can have at most {} labels", Label::MOST)));
            }
        }
        if bounds.agents.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err(Error::Invalid("the list of agents is empty; leave it out to allow all".to_owned()));
        }
        bounds.agents.iter().flatten().try_for_each(|agent| self.0.engine.link(agent).map(drop))?;
        Ok(bounds)
    }
}
