//! A worker as an orchestrator: its own conversation, and questions passed between its caller and other agents.

use std::{sync::atomic::Ordering, time::Duration};

use log::LogError;
use projections::{
    Lookup, Part, Reason, TaskState, Timestamp, TurnState,
    hosted::{Conclusion, Relayed, WorkerReport},
    typed,
};

use super::{Done, Turn};
use crate::{
    api::{Conversation, Outcome, Question, Sending},
    error::{Error, Result},
};

impl Turn {
    /// The conversation in which this task deals with the ledger's agents. It is the same in each of its turns.
    ///
    /// It has the context's subjects and deadline, and is ended when the task ends, which cancels its open tasks.
    pub async fn conversation(&self) -> Result<Conversation> {
        let id = typed::conversation_id(&format!("{}:{}", self.reporter.service.name, self.task.id));
        // Before the subjects are read, so that one that a parallel task names is either read here or added there.
        self.reporter.report(WorkerReport::Conversation(id.clone())).await?;
        let (conversation, deadline) = self.open_own(id).await?;
        let state = conversation.state().await?;
        let behind = deadline.since(state.deadline);
        if state.is_open() && behind >= Duration::from_secs(1) {
            let extension = conversation.extend(0, behind).reason("its task had another message");
            extension.by(&*self.reporter.service.name).await?;
        }
        Ok(conversation)
    }

    /// Names a person, besides the caller, whose data the context holds, so that their erasure finds it and the
    /// [conversations](Self::conversation) of its tasks.
    pub async fn subject(&self, subject: impl Into<String>) -> Result<()> {
        let subject = subject.into();
        let named = subject.clone();
        let known = self.reporter.read(move |state| state.subjects.contains(&named));
        // A run that was cut short may have got only part of the way.
        if known.await? && self.task.progress.tries == 1 {
            return Ok(());
        }
        self.reporter.report(WorkerReport::Subject(subject)).await?;
        let held = self.reporter.read(|state| {
            let tasks = state.hosted().into_iter().flat_map(|context| &context.tasks);
            Vec::from_iter(tasks.filter_map(|task| task.conversation.clone()))
        });
        for id in held.await? {
            match self.open_own(id).await {
                Ok(_) | Err(Error::Log(LogError::Erased)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Opens a task's conversation, or adds the context's subjects to it. Also gives the context's deadline.
    async fn open_own(&self, id: String) -> Result<(Conversation, Timestamp)> {
        let service = &self.reporter.service;
        let (subjects, deadline) = self.reporter.read(|state| (state.subjects.clone(), state.deadline)).await?;
        let opening = service.ledger.conversation(id).deadline(deadline.since(service.engine().world.now()));
        let conversation = subjects.into_iter().fold(opening, |it, subject| it.subject(subject));
        Ok((conversation.by(&*service.name).open().await?, deadline))
    }

    /// Sends a message to another agent, and gives how far its task has come with this caller's answers.
    ///
    /// Give the message a [key](Sending::key), and call this again in every turn. If this turn's message answers a
    /// question that was [passed up](Self::pass_up) from that task, it is passed down first.
    /// It waits through any approval that a message needs, and the hosted task stays working meanwhile.
    pub async fn relay(&self, message: Sending) -> Result<Outcome> {
        let mut outcome = message.start().await?.outcome_once_decided().await?;
        while let Some(question) = question_in(&outcome) {
            let asked = relayed(question);
            let conversation = self.reporter.service.ledger.get(&asked.conversation).await?;
            let answered_by = conversation.state().await?.question(asked.question).and_then(|it| it.answered_by);
            outcome = match (answered_by, self.parts().split_first()) {
                (Some(turn), _) => conversation.outcome_once_decided(turn).await?,
                (None, Some((first, rest)))
                    if self.task.progress.relayed.as_ref() == Some(&asked)
                        && !self.relayed.swap(true, Ordering::Relaxed) =>
                {
                    let answer = conversation.answer(asked.question, first.clone());
                    let answer = rest.iter().cloned().fold(answer, Sending::part);
                    match answer.by(self.caller().unwrap_or("anonymous")).start().await {
                        // A blank answer is not sent, so the question still stands.
                        Err(Error::Invalid(_)) => break,
                        answered => answered?.outcome_once_decided().await?,
                    }
                }
                (None, _) => break,
            };
        }
        Ok(outcome)
    }

    /// Makes another agent's outcome this turn's. A question or a request for authorization goes to the caller, a
    /// result completes the task with that agent's closing words, and anything else fails it.
    pub fn pass_up(self, outcome: Outcome) -> Done {
        let turn = outcome.turn();
        let failed =
            |said: String, error| Conclusion { error, ..Conclusion::new(TaskState::Failed, [Part::text(said)]) };
        Done(match (question_in(&outcome), &outcome) {
            (Some(question), _) => {
                let secret = turn.state == TurnState::AuthRequired;
                let state = if secret { TaskState::AuthRequired } else { TaskState::InputRequired };
                Conclusion { relayed: Some(relayed(question)), ..Conclusion::new(state, question.parts().to_vec()) }
            }
            (None, Outcome::Completed(_) | Outcome::Replied(_)) => {
                Conclusion::new(TaskState::Completed, turn.reply_parts.clone())
            }
            (None, Outcome::Escalated(escalation)) => {
                let said = format!("The work of {} needs a person to look at it, and may have been done.", turn.agent);
                failed(said, Some(format!("turn {} was escalated: {}", turn.turn, escalation.reason())))
            }
            (None, _) => {
                let mut failure =
                    failed(format!("The work of {} ended as {}.", turn.agent, turn.state), turn.error.clone());
                failure.parts.extend(turn.reply_parts.clone());
                failure
            }
        })
    }
}

/// A question that is asked again is escalated, and the caller is the person who can answer it.
fn question_in(outcome: &Outcome) -> Option<&Question> {
    match outcome {
        Outcome::Question(question) | Outcome::Authorization(question) => Some(question),
        Outcome::Escalated(escalation) if escalation.reason() == Reason::RepeatedQuestion => escalation.question(),
        _ => None,
    }
}

fn relayed(question: &Question) -> Relayed {
    Relayed { conversation: question.turn().conversation.clone(), question: question.id() }
}
