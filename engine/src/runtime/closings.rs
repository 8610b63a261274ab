//! Ends the conversations that were held for hosted tasks, however those tasks came to end.
//!
//! The context counts as busy until that is on record, so a crash in between leaves it to be taken up.

use std::{collections::BTreeSet, future::pending, sync::Arc};

use projections::{Command, Conversation, IssuedCommand, Lookup, Status, TaskId, hosted::HostCommand};
use rules::hosted::left_open;
use tokio::task::JoinSet;

use super::{Engine, restart::Backoff};
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Closings {
    begun: BTreeSet<TaskId>,
    running: JoinSet<Option<IssuedCommand>>,
}

impl Closings {
    /// Starts on those that have not been started on.
    pub fn begin(&mut self, engine: &Arc<Engine>, state: &Conversation) {
        let Some(context) = state.hosted() else { return };
        for (task, conversation, ends) in left_open(state).filter(|(task, ..)| self.begun.insert((*task).clone())) {
            let (engine, id, task) = (engine.clone(), Arc::from(conversation), task.clone());
            let actor = context.agent.to_string();
            self.running.spawn(async move {
                let sign = |command| IssuedCommand { actor: actor.clone(), reason: None, key: None, command };
                let mut backoff = Backoff::default();
                let ended = loop {
                    match end(&engine, &id, ends, sign).await {
                        Err(error) if error.is_transient() => tokio::time::sleep(backoff.next()).await,
                        ended => break ended,
                    }
                };
                match ended {
                    Err(Error::Stopped) => return None,
                    // One that cannot be read must not keep its context busy for good.
                    Err(error) => tracing::warn!(%error, "a hosted task's conversation could not be seen to its end"),
                    Ok(()) => {}
                }
                Some(sign(Command::Host(HostCommand::Closed { task })))
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// The order that puts the next finished one on record. It is cancel-safe.
    pub async fn next(&mut self) -> IssuedCommand {
        while let Some(finished) = self.running.join_next().await {
            if let Ok(Some(issued)) = finished {
                return issued;
            }
        }
        pending().await
    }
}

/// If every end is refused, the conversation has ended already or was never opened.
async fn end(
    engine: &Arc<Engine>,
    id: &Arc<str>,
    ends: &[Status],
    sign: impl Fn(Command) -> IssuedCommand,
) -> Result<()> {
    for status in ends {
        match engine.issue(id, sign(Command::End(*status)), None).await {
            Err(Error::Refused(_)) => {}
            Err(error) => return Err(error),
            Ok(_) => return engine.wait(id, |sight| Ok(sight.is_quiet()?.then_some(()))).await,
        }
    }
    Ok(())
}
