//! One conversation's loop: take an input, decide, commit, act, and tell whoever waits.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::{sleep, timeout},
};

use super::{
    Engine, Lease, Sight,
    calls::{Done, Round, call_for},
    closings::Closings,
    jobs::Jobs,
    mailbox::{Letter, Mailbox, Probe},
    secrets::Secrets,
    world::Clock,
};
use crate::{
    Error, LogError, Result,
    a2a::{Located, Outgoing, Request},
    log::{Cursor, Entry, Loaded},
    projections::{
        AgentName, Command, Conversation, Event, Evidence, Failure, FailureKind, Input, Order, Part, Reply, Route,
        Timestamp, Turn, TurnNumber,
    },
    rules::{
        self, Ack, Verdict,
        plan::{Work, plan},
    },
    telemetry::{Note, Telemetry},
};

/// How long an idle conversation stays loaded, in case its caller is about to go on.
const LINGER: Duration = Duration::from_millis(100);

pub(super) async fn run(engine: Arc<Engine>, mut mailbox: Mailbox) {
    loop {
        engine.registry.retire(&mailbox);
        // A caller that has our address may give up before it posts, so retiring is tried again.
        let Ok(letter) = timeout(LINGER, mailbox.letters.recv()).await else { continue };
        let Some(letter) = letter else { return };
        let mut next = Some(letter);
        while let Some(letter) = next.take() {
            if let Letter::Lease(reply) = letter {
                let (release, released) = oneshot::channel();
                drop(reply.send(Lease { _release: release }));
                let _ = released.await;
                // Loading it again takes up whatever work the lease cut short.
                next = Some(Letter::Probe(Box::new(|_| true)));
                continue;
            }
            match Actor::load(&engine, &mailbox.id).await {
                Ok(actor) => next = actor.serve(letter, &mut mailbox).await,
                Err(error) => refuse(letter, &error),
            }
        }
    }
}

fn refuse(letter: Letter, error: &Error) {
    match letter {
        Letter::Order { reply, .. } => drop(reply.send(Err(error.clone()))),
        Letter::Probe(mut probe) => drop(probe(Err(error))),
        Letter::Lease(_) => {}
    }
}

struct Actor {
    engine: Arc<Engine>,
    cursor: Cursor,
    /// Ahead of the log only between a decision and its commit, when no one else can see it.
    state: Conversation,
    clock: Clock,
    jobs: Jobs,
    closings: Closings,
    probes: Vec<Probe>,
    secrets: Secrets,
    /// Places in agents' backlogs, held by turns that have yet to leave.
    tickets: Vec<(TurnNumber, OwnedSemaphorePermit)>,
    telemetry: Telemetry,
}

/// A record in the making, and the messages that may leave once it is durable.
struct Draft {
    entry: Entry,
    departures: Vec<(TurnNumber, Request, OwnedSemaphorePermit)>,
}

impl Actor {
    async fn load(engine: &Arc<Engine>, id: &str) -> Result<Box<Self>> {
        let Loaded { cursor, state, restored } = engine.log.load(id).await?;
        let mut actor = Box::new(Self {
            engine: engine.clone(),
            telemetry: Telemetry::new(cursor.stream()),
            cursor,
            clock: Clock::starting_at(state.updated_at),
            state,
            jobs: Jobs::default(),
            closings: Closings::default(),
            probes: Vec::new(),
            secrets: Secrets::default(),
            tickets: Vec::new(),
        });
        if actor.state.exists() {
            let mut draft = actor.draft();
            let input = if restored { Input::Restored { seed: engine.world.seed() } } else { Input::Recovered };
            actor.observe(&mut draft, input, Vec::new())?;
            actor.observe(&mut draft, Input::Tick, Vec::new())?;
            if actor.state.is_busy() {
                actor.configure(&mut draft, None)?;
            }
            actor.commit(draft).await?;
        }
        Ok(actor)
    }

    /// Runs until the conversation is idle, the engine stops or a commit fails. Returns a letter that asks for a lease.
    async fn serve(mut self: Box<Self>, first: Letter, mailbox: &mut Mailbox) -> Option<Letter> {
        let mut step = self.read(first).await;
        let (error, lease) = loop {
            if let Err(error) = step {
                tracing::error!(conversation = self.cursor.stream(), %error, "a conversation has stopped");
                break (error, None);
            }
            self.show();
            // Loading it again would take a hosted turn that is running for one that a crash cut short.
            let hosting =
                self.state.hosted.as_ref().is_some_and(|context| context.is_running()) || !self.closings.is_empty();
            let idle =
                !hosting && self.jobs.is_empty() && self.probes.is_empty() && !self.secrets.are_needed(&self.state);
            let open = self.state.exists() && self.state.is_open();
            let time_left = self.state.deadline.since(self.now());
            step = tokio::select! {
                biased;
                result = self.jobs.next() => self.take(result).await,
                order = self.closings.next() => self.obey(order, None).await.map(drop),
                letter = mailbox.letters.recv() => match letter {
                    Some(lease @ Letter::Lease(_)) => break (LogError::Conflict.into(), Some(lease)),
                    Some(letter) => self.read(letter).await,
                    None => break (self.drain().await.err().unwrap_or(Error::Stopped), None),
                },
                () = sleep(time_left), if open && (!idle || time_left <= LINGER) => self.step(Input::Tick).await,
                () = sleep(LINGER), if idle => return None,
            };
        };
        self.telemetry.working_on(&BTreeSet::new(), &self.state);
        for mut probe in self.probes.drain(..) {
            probe(Err(&error));
        }
        lease
    }

    fn show(&mut self) {
        let sight = Sight { state: &self.state, jobs: &self.jobs, engine: &self.engine };
        self.probes.retain_mut(|probe| !probe(Ok(&sight)));
    }

    /// Stores the replies to the attempts on the wire, so that stopping leaves no turn in doubt.
    async fn drain(&mut self) -> Result<()> {
        self.act();
        while !self.jobs.is_empty() {
            let result = self.jobs.next().await;
            self.take(result).await?;
            self.show();
        }
        Ok(())
    }

    async fn read(&mut self, letter: Letter) -> Result<()> {
        match letter {
            Letter::Order { order, ticket, reply } => {
                let verdict = self.obey(*order, ticket).await;
                drop(reply.send(verdict.clone().and_then(|verdict| Ok(verdict?))));
                verdict.map(drop)
            }
            Letter::Probe(probe) => {
                self.probes.push(probe);
                // The wall clock may have been set forward past a timer that is still running.
                let overdue = self.state.is_open() && self.now() >= self.state.deadline;
                if overdue { self.step(Input::Tick).await } else { Ok(()) }
            }
            Letter::Lease(_) => Ok(()),
        }
    }

    async fn obey(&mut self, mut order: Order, ticket: Option<OwnedSemaphorePermit>) -> Result<Verdict> {
        let mut draft = self.draft();
        if self.state.is_open()
            && !matches!(order.command, Command::Open { .. } | Command::Record(_) | Command::Hold(_))
        {
            self.configure(&mut draft, order.command.agent())?;
        }
        let (secret, next_turn) = (rules::conceal(&self.state, &mut order), self.state.next_turn());
        let verdict = self.decide(&mut draft, Input::Command(order), Vec::new())?;
        if verdict == Ok(Ack::Turn(next_turn)) {
            self.tickets.extend(ticket.map(|ticket| (next_turn, ticket)));
            secret.into_iter().for_each(|parts| self.secrets.keep(next_turn, parts));
        }
        self.commit(draft).await?;
        Ok(verdict)
    }

    async fn step(&mut self, input: Input) -> Result<()> {
        let mut draft = self.draft();
        self.observe(&mut draft, input, Vec::new())?;
        self.commit(draft).await
    }

    async fn take(&mut self, result: Result<(Work, Done)>) -> Result<()> {
        let (work, done) = result?;
        let mut draft = self.draft();
        match done {
            Done::Failed(error) => return Err(error),
            Done::Admitted(_, _, _) if self.engine.registry.is_closed() => {}
            Done::Admitted(turn, located, slot) => self.admit(&mut draft, turn, &located, slot)?,
            Done::Observed(input, mut wire, hearing) => {
                if let Some(task) = work.task(&self.state) {
                    self.secrets.withhold(&self.state, task, &mut wire);
                }
                // A reply is the first look at its task, and its stream goes on as the following of it.
                let next = match (&input, work.agent(&self.state)) {
                    (Input::Replied { reply: Reply::Task(report), .. }, Some(agent)) => {
                        Work::Follow(agent.clone(), report.task.clone())
                    }
                    _ => work.clone(),
                };
                self.jobs.retain(|other| *other != work || *other == next);
                self.jobs.hand_on(next, hearing);
                self.observe(&mut draft, input, wire)?;
            }
        }
        self.commit(draft).await
    }

    /// Puts the settings in force on record, where they differ from those that are.
    fn configure(&mut self, draft: &mut Draft, also: Option<&AgentName>) -> Result<()> {
        let changed = |agent: &AgentName| {
            let policy = &self.engine.links.get(agent)?.policy;
            (policy != self.state.policy(agent))
                .then(|| Input::Configured { agent: agent.clone(), policy: policy.clone() })
        };
        let inputs: Vec<_> = self.state.threads.keys().chain(also).filter_map(changed).collect();
        inputs.into_iter().try_for_each(|input| self.observe(draft, input, Vec::new()))
    }

    fn draft(&mut self) -> Draft {
        let (time, rules) = (self.now(), rules::VERSION);
        Draft {
            entry: Entry { time, rules, inputs: Vec::new(), events: Vec::new(), wire: Vec::new() },
            departures: Vec::new(),
        }
    }

    fn now(&mut self) -> Timestamp {
        self.clock.now(&self.engine.world)
    }

    fn observe(&mut self, draft: &mut Draft, input: Input, wire: Vec<Evidence>) -> Result<()> {
        self.decide(draft, input, wire).map(drop)
    }

    /// An input that decides nothing is not recorded, and neither are its bytes.
    fn decide(&mut self, draft: &mut Draft, input: Input, wire: Vec<Evidence>) -> Result<Verdict> {
        let decision = rules::decide(&mut self.state, &input, draft.entry.time)
            .map_err(|_| LogError::Unstorable("its events do not fit those before it"))?;
        if !decision.events.is_empty() {
            draft.entry.inputs.push(input);
            draft.entry.events.extend(decision.events);
            draft.entry.wire.extend(wire);
        }
        Ok(decision.verdict)
    }

    /// Offers a turn to the rules. If they start an attempt, its bytes go on record with it.
    fn admit(&mut self, draft: &mut Draft, turn: TurnNumber, to: &Located, slot: OwnedSemaphorePermit) -> Result<()> {
        let on_record = self.state.turn(turn).and_then(|turn| self.state.threads.get(&turn.agent)?.route.as_ref());
        let route = (on_record != Some(&to.route)).then(|| to.route.clone());
        let decided_before = draft.entry.events.len();
        self.observe(draft, Input::Ready { turn, route }, Vec::new())?;
        let started = draft.entry.events[decided_before..].contains(&Event::AttemptStarted { turn });
        match self.state.turn(turn).filter(|_| started).map(|turn| self.encode(turn, &to.route)) {
            Some(Ok((request, evidence))) => {
                draft.entry.wire.push(evidence);
                draft.departures.push((turn, request, slot));
                Ok(())
            }
            Some(Err(failure)) => self.observe(draft, Input::Failed { turn, failure }, Vec::new()),
            None => Ok(()),
        }
    }

    fn encode(&self, turn: &Turn, route: &Route) -> Result<(Request, Evidence), Failure> {
        let unsendable = |why: &str| Failure::new(FailureKind::Unsendable, why);
        let link = self.engine.links.get(&turn.agent).ok_or_else(|| unsendable("the agent is not configured"))?;
        let envelope = turn.envelope.as_ref().ok_or_else(|| unsendable("the turn has no address"))?;
        let encode = |parts: &[Part]| {
            let message = Outgoing {
                message_id: &turn.message_id,
                context: envelope.context_id.as_ref(),
                task: envelope.task.as_ref(),
                references: &envelope.references,
                parts: parts.iter().chain(&envelope.summary).collect(),
            };
            link.client.encode(route, &message)
        };
        let request = encode(&turn.parts)?;
        let evidence = request.evidence();
        match self.secrets.of(turn.number) {
            Some(secret) => Ok((encode(secret)?, evidence)),
            None if turn.secret => Err(unsendable("the secret was not stored, so it must be given again")),
            None => Ok((request, evidence)),
        }
    }

    /// Makes the draft durable, and only then lets anything leave.
    async fn commit(&mut self, mut draft: Draft) -> Result<()> {
        loop {
            self.admit_waiting(&mut draft)?;
            if draft.entry.events.is_empty() {
                break;
            }
            let notes: Vec<_> = draft.entry.events.iter().filter_map(Note::of).collect();
            let committed = self.engine.log.append(&mut self.cursor, draft.entry, &self.state).await?;
            self.telemetry.committed(&notes, &self.state, self.cursor.stream());
            for (turn, request, slot) in draft.departures {
                if let Some(round) = self.round(&Work::Send(turn), true) {
                    self.jobs.start(Work::Send(turn), round.send(turn, request, slot));
                }
            }
            if committed.shared_contexts.is_empty() {
                break;
            }
            draft = self.draft();
            for agent in committed.shared_contexts {
                self.observe(&mut draft, Input::ContextShared { agent }, Vec::new())?;
            }
        }
        self.act();
        Ok(())
    }

    /// A turn that need wait for nothing shares the commit of whatever freed it.
    fn admit_waiting(&mut self, draft: &mut Draft) -> Result<()> {
        if draft.entry.events.is_empty() || self.engine.registry.is_closed() {
            return Ok(());
        }
        let now = draft.entry.time;
        for work in plan(&self.state, now) {
            if let Work::Dispatch(turn) = work
                && !self.jobs.is_running(&work)
                && work.pause(&self.state, true, now).is_zero()
                && let Some((located, slot)) =
                    work.agent(&self.state).and_then(|it| self.engine.links.get(it)?.admit_now())
            {
                self.admit(draft, turn, &located, slot)?;
            }
        }
        Ok(())
    }

    /// Brings the jobs into line with the plan.
    fn act(&mut self) {
        let (now, stopping) = (self.now(), self.engine.registry.is_closed());
        self.closings.begin(&self.engine, &self.state);
        let mut wanted = BTreeSet::from_iter(plan(&self.state, now));
        wanted.retain(|work| !stopping || matches!(work, Work::Send(_)));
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

    /// None if the work's agent is not configured.
    fn round(&mut self, work: &Work, first: bool) -> Option<Round> {
        let now = self.now();
        let agent = work.agent(&self.state)?.clone();
        let link = self.engine.links.get(&agent)?.clone();
        let traceparent = self.telemetry.trace(work, &self.state, || self.engine.world.seed().0 as u64);
        Some(Round {
            engine: self.engine.clone(),
            link,
            agent,
            call: call_for(&self.state, work.time_limit(&self.state, now), self.secrets.texts(), traceparent),
            clock: self.clock,
            pause: work.pause(&self.state, first, now),
        })
    }
}
