//! Keeping one job running for each piece of work in the plan, and taking in what the jobs bring back.

use std::collections::BTreeSet;

use projections::{Input, Reply};
use rules::plan::{Work, plan};
use wire::Call;

use super::{Actor, change::Change};
use crate::{
    error::Result,
    runtime::{
        calls::{Done, Round, about, call_for},
        following::Hearing,
        secrets,
    },
};

impl Actor {
    /// Stops the jobs that the plan no longer has, and starts those that it lacks.
    pub(super) fn follow_plan(&mut self) {
        let now = self.now();
        let stopping = self.engine.is_stopping();
        self.closings.begin(&self.engine, &self.state);
        let mut wanted = BTreeSet::from_iter(plan(&self.state, now));
        wanted.retain(|work| self.cursor.role.drives() && (!stopping || self.delays_stop(work)));
        self.jobs.retain(|work| wanted.contains(work));
        self.telemetry.working_on(&wanted, &self.state);
        self.tickets.retain(|(turn, _)| wanted.contains(&Work::Dispatch(*turn)));
        for work in wanted {
            if !self.jobs.is_running(&work)
                && let Some(round) = self.round(&work, self.jobs.is_first(&work))
                && let Some(running) = round.run(&work, &self.state, self.jobs.take_hearing(&work))
            {
                self.jobs.start(work, running);
            }
        }
    }

    /// A stop waits for the reply to an attempt. It also waits for a stream whose closing might cancel its task, unless
    /// the turn is escalated.
    fn delays_stop(&self, work: &Work) -> bool {
        let is_unescalated = || work.turn(&self.state).is_some_and(|turn| turn.escalation.is_none());
        matches!(work, Work::Send(_)) || (self.jobs.is_fragile(work) && is_unescalated())
    }

    /// None if the work's agent is not configured.
    pub(super) fn round(&mut self, work: &Work, first: bool) -> Option<Round> {
        let now = self.now();
        let agent = work.agent(&self.state)?.clone();
        let link = self.engine.links.get(&agent)?.clone();
        let traceparent = self.telemetry.trace(work, &self.state, || self.engine.world.seed().0 as u64);
        let secrets = self.secrets.watchlist(&agent, &self.state, self.cursor.key());
        Some(Round {
            engine: self.engine.clone(),
            link,
            agent,
            call: Call {
                about: work.turn(&self.state).map(|turn| about(&self.state, turn, now)).unwrap_or_default(),
                ..call_for(&self.state, work.time_limit(&self.state, now), secrets, traceparent)
            },
            prompt: self.prompts.of(work, &self.state),
            clock: self.clock,
            pause: work.pause(&self.state, first, now),
            trusts_stream: work.trusts_stream(&self.state),
        })
    }

    pub(super) async fn take_result(&mut self, result: Result<(Work, Done)>) -> Result<()> {
        let (work, done) = result?;
        match done {
            Done::Failed(error) => Err(error),
            Done::Admitted(turn, located, slot) => self.change(Change::Admit(turn, located, slot)).await.map(drop),
            Done::Observed(input, mut wire, hearing) => {
                secrets::withhold(&self.state, &work, &input, &mut wire);
                self.unstored_reply = matches!(work, Work::Send(_)).then(|| (input.clone(), wire.clone()));
                self.prepare_next_round(work, &input, hearing);
                self.observe(input, wire).await
            }
        }
    }

    /// Passes what a round has left, such as an open stream, to the round that goes on from it.
    fn prepare_next_round(&mut self, work: Work, input: &Input, hearing: Hearing) {
        // A reply is the first read of its task, and the task is then followed on the reply's stream.
        let next = match (input, work.agent(&self.state)) {
            (Input::Replied { reply: Reply::Task(report), .. }, Some(agent)) => {
                Work::Follow(agent.clone(), report.task.clone())
            }
            _ => work.clone(),
        };
        self.jobs.retain(|other| *other != work || *other == next);
        self.jobs.hand_on(next, hearing);
        // If the turn goes back into the queue, this round counts as its first try, so the next one pauses.
        if let Work::Send(turn) | Work::Search(turn) = work {
            self.jobs.hand_on(Work::Dispatch(turn), Hearing::Otherwise);
        }
    }
}
