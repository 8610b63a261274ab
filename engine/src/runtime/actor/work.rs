//! Keeping one job running for each piece of work in the plan, and taking in what the jobs bring back.

use std::{collections::BTreeSet, mem, sync::Arc};

use futures::future::BoxFuture;
use projections::{AgentName, Input, Reply};
use rules::plan::{Work, plan};
use wire::CallContext;

use super::{Actor, change::Change};
use crate::{
    error::Result,
    runtime::{
        Attachment,
        calls::{Round, call_for},
        following::StreamState,
        hosting,
        jobs::JobResult,
        secrets,
    },
};

impl Actor {
    /// Stops the jobs that the plan no longer has, and starts those that it lacks.
    pub(super) fn follow_plan(&mut self) {
        let now = self.now();
        let stopping = self.engine.is_stopping();
        let mut wanted = BTreeSet::from_iter(plan(&self.state, now));
        self.keep_ours(&mut wanted);
        wanted.retain(|work| !stopping || self.delays_stop(work));
        wanted.retain(|work| !self.engine.lacks_policy_for(work, &self.state));
        // An attempt that is on the wire gets its reply even if its agent has been removed.
        let has_agent = |work: &Work| work.agent(&self.state).is_none_or(|agent| self.links.contains_key(agent));
        wanted.retain(|work| matches!(work, Work::Send(_)) || has_agent(work));
        self.jobs.retain(|work| wanted.contains(work));
        self.telemetry.working_on(&wanted, &self.state);
        self.tickets.retain(|(turn, _)| wanted.contains(&Work::Dispatch(*turn)));
        for work in wanted {
            if !self.jobs.is_running(&work)
                && let Some(job) = self.job_for(&work)
            {
                self.jobs.start(work, job);
            }
        }
    }

    /// Takes up the engine's links if they have changed, and starts the work for the changed agents afresh. An attempt
    /// goes on as it began, and so does a stream whose closing might cancel its task.
    pub(super) async fn relink(&mut self) -> Result<()> {
        let before = mem::replace(&mut self.links, self.engine.links());
        if Arc::ptr_eq(&before, &self.links) {
            return Ok(());
        }
        let is_same = |agent: &AgentName| before.get(agent).map(Arc::as_ptr) == self.links.get(agent).map(Arc::as_ptr);
        let mut stale = plan(&self.state, self.clock.read());
        stale.retain(|work| {
            !matches!(work, Work::Send(_))
                && !self.jobs.is_fragile(work)
                && !work.agent(&self.state).is_none_or(is_same)
        });
        self.jobs.retain(|work| !stale.contains(work));
        self.secrets.forget_recalled();
        self.recall_push_tokens()?;
        if self.state.is_busy() && self.cursor.role.drives() {
            Box::pin(self.change(Change::Reconfigure)).await.map(drop)?;
        }
        Ok(())
    }

    fn job_for(&mut self, work: &Work) -> Option<BoxFuture<'static, JobResult>> {
        match work {
            Work::Hosted(task, work) => hosting::job(&self.engine, &self.state, task, *work),
            call => self.round(call, self.jobs.is_first(call))?.run(call, &self.state, self.jobs.take_stream(call)),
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
        let link = self.links.get(&agent)?.clone();
        let traceparent = self.telemetry.trace(work, &self.state, || self.engine.world.seed().0 as u64);
        let secrets = self.secrets.watchlist(&agent, &self.state, self.cursor.key());
        let call = call_for(&self.state, work.turn(&self.state), now, secrets, traceparent);
        Some(Round {
            engine: self.engine.clone(),
            link,
            sent_to: work
                .turn(&self.state)
                .and_then(|turn| turn.attempts.iter().rev().find_map(|it| it.endpoint.clone())),
            agent,
            call: CallContext { within: work.time_limit(&self.state, now), ..call },
            push_signal: self.push_signals.of(work, &self.state),
            clock: self.clock,
            pause: work.pause(&self.state, first, now),
            trusts_stream: work.trusts_stream(&self.state),
        })
    }

    pub(super) async fn take_result(&mut self, ended: Result<(Work, JobResult)>) -> Result<()> {
        let (work, result) = ended?;
        match result {
            JobResult::Failed(error) => Err(error),
            JobResult::Nothing => {
                self.jobs.retain(|other| *other != work);
                Ok(())
            }
            JobResult::Command(issued, runner) => self.obey(issued, runner.map(Attachment::Runner)).await.map(drop),
            JobResult::Admitted(turn, located, slot) => self.change(Change::Admit(turn, located, slot)).await.map(drop),
            JobResult::Observed(input, mut wire, stream_state) => {
                secrets::withhold(&self.state, &work, &input, &mut wire);
                self.unstored_reply = matches!(work, Work::Send(_)).then(|| (input.clone(), wire.clone()));
                self.prepare_next_round(work, &input, stream_state);
                self.observe(input, wire).await
            }
        }
    }

    /// Passes what a round has left, such as an open stream, to the round that goes on from it.
    fn prepare_next_round(&mut self, work: Work, input: &Input, stream_state: StreamState) {
        // A reply is the first read of its task, and the task is then followed on the reply's stream.
        let next = match (input, work.agent(&self.state)) {
            (Input::Replied { reply: Reply::Task(report), .. }, Some(agent)) => {
                Work::Follow(agent.clone(), report.task.clone())
            }
            _ => work.clone(),
        };
        self.jobs.retain(|other| *other != work || *other == next);
        self.jobs.end_round(next, stream_state);
        // If the turn goes back into the queue, this round counts as its first try, so the next one pauses.
        if let Work::Send(turn) | Work::Search(turn) = work {
            self.jobs.end_round(Work::Dispatch(turn), StreamState::Closed);
        }
    }
}
