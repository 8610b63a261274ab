//! One conversation's loop: take an input, decide, commit, act, and tell whoever waits.

mod departure;
mod outage;
mod replica;
mod screening;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot, watch},
    time::{sleep, timeout},
};

use self::replica::Fence;
use super::{
    Engine, Eviction, Sight,
    calls::{Departure, Done, Round, about, call_for},
    closings::Closings,
    following::Hearing,
    jobs::Jobs,
    mailbox::{Letter, Mailbox, Probe},
    push::Prompts,
    restart::{self, Backoff},
    secrets::{self, Secrets},
    world::Clock,
};
use crate::{
    Error, LogError, Result,
    a2a::Call,
    log::{
        Cursor, Entry, Loaded,
        replicas::{Claim, Role},
    },
    projections::{AgentName, Command, Conversation, Evidence, Input, Order, Reply, Timestamp, TurnNumber},
    rules::{
        self, Ack, Decision, Verdict,
        plan::{Work, plan, prompted_by},
    },
    telemetry::{Note, Telemetry},
};

/// How long an idle conversation stays loaded, in case its caller is about to go on.
const LINGER: Duration = Duration::from_millis(100);

const UNFIT: LogError = LogError::Unstorable("its events do not fit those before it");

pub(super) async fn run(engine: Arc<Engine>, mut mailbox: Mailbox) {
    let mut backoff = Backoff::default();
    loop {
        engine.registry.retire(&mailbox);
        // A caller that has our address may give up before it posts, so retiring is tried again.
        let Ok(letter) = timeout(LINGER, mailbox.letters.recv()).await else { continue };
        let Some(letter) = letter else { return };
        let mut next = Some(letter);
        while let Some(letter) = next.take() {
            if let Letter::Evict(reply) = letter {
                let (release, released) = oneshot::channel();
                drop(reply.send(Eviction { _release: release }));
                let _ = released.await;
                // Loading it again takes up whatever work the eviction cut short.
                next = Some(Letter::wake());
                continue;
            }
            next = match restart::caught(live(&engine, letter, &mut mailbox)).await {
                Ok(eviction) => eviction,
                Err(error) => {
                    // The log has reported its own halt.
                    if !error.is_halt() {
                        let conversation = engine.log.stream_of(&mailbox.id).await;
                        tracing::error!(conversation, %error, "a conversation failed, and will be loaded again");
                    }
                    restart::after(&error, &engine, &mut mailbox, &mut backoff).await
                }
            };
        }
    }
}

/// Loads the conversation and serves it. An error means that it may have work left, and must be loaded again.
async fn live(engine: &Arc<Engine>, letter: Letter, mailbox: &mut Mailbox) -> Result<Option<Letter>> {
    match Actor::load(engine, &mailbox.id).await {
        Ok(actor) => actor.serve(letter, mailbox).await,
        Err(error) => {
            letter.refuse(&error);
            if error.is_transient() { Err(error) } else { Ok(None) }
        }
    }
}

struct Actor {
    engine: Arc<Engine>,
    id: Arc<str>,
    cursor: Cursor,
    /// The position of its last record, as other replicas add to it.
    heard: Option<watch::Receiver<u64>>,
    /// Ahead of the log only between a decision and its commit, when no one else can see it.
    state: Conversation,
    clock: Clock,
    jobs: Jobs,
    closings: Closings,
    probes: Vec<Probe>,
    prompts: Prompts,
    secrets: Secrets,
    /// Places in agents' backlogs, held by turns that have yet to leave.
    tickets: Vec<(TurnNumber, OwnedSemaphorePermit)>,
    telemetry: Telemetry,
    /// What came of an attempt, until that is durable. Unlike other news, it cannot be asked for again.
    unstored: Option<(Input, Vec<Evidence>)>,
}

/// A record in the making, and the messages that may leave once it is durable.
struct Draft {
    entry: Entry,
    departures: Vec<Departure>,
}

impl Draft {
    /// An input that decides nothing is not recorded, and neither are its bytes.
    fn add(&mut self, input: Input, decision: Decision, wire: Vec<Evidence>) -> Verdict {
        if !decision.events.is_empty() {
            self.entry.inputs.push(input);
            self.entry.events.extend(decision.events);
            self.entry.wire.extend(wire);
        }
        decision.verdict
    }
}

impl Actor {
    async fn load(engine: &Arc<Engine>, id: &Arc<str>) -> Result<Box<Self>> {
        let heard = engine.log.watch(id)?;
        let Loaded { cursor, state, restored } = engine.load(Claim::Take, id).await?;
        let mut actor = Box::new(Self {
            engine: engine.clone(),
            telemetry: Telemetry::new(cursor.stream()),
            id: id.clone(),
            cursor,
            heard,
            clock: Clock::starting_at(state.updated_at),
            state,
            jobs: Jobs::default(),
            closings: Closings::default(),
            probes: Vec::new(),
            prompts: Prompts::default(),
            secrets: Secrets::default(),
            tickets: Vec::new(),
            unstored: None,
        });
        let mut resumed = actor.resume(restored, true).await;
        if actor.was_overtaken(&resumed) {
            // It has recovered nothing yet, whatever lease it has.
            resumed = actor.catch_up_as(Role::Vacant, Claim::Take).await.map(drop);
        }
        if resumed.is_err() {
            actor.release().await;
        }
        resumed.map(|()| actor)
    }

    /// Goes on from a state that was just read. Whoever is `new` to driving it cannot know what came of its attempts.
    async fn resume(&mut self, restored: bool, new: bool) -> Result<()> {
        if !self.state.exists() {
            return Ok(());
        }
        self.recall_push_tokens()?;
        let (mut draft, takes_over) = (self.draft(), new && self.cursor.role.drives());
        if takes_over && !restored {
            self.take_back_unsent(&mut draft)?;
        }
        if restored || takes_over {
            let input = if restored { Input::Restored { seed: self.engine.world.seed() } } else { Input::Recovered };
            self.observe(&mut draft, input, Vec::new())?;
        }
        self.observe(&mut draft, Input::Tick, Vec::new())?;
        if takes_over && self.state.is_busy() {
            self.configure(&mut draft, None)?;
        }
        self.commit(draft).await
    }

    /// Runs until the conversation is idle, the engine stops or a step fails. Returns a letter that asks for an eviction.
    async fn serve(mut self: Box<Self>, first: Letter, mailbox: &mut Mailbox) -> Result<Option<Letter>> {
        let mut step = self.read(first).await;
        let ending = loop {
            if let Err(error) = step
                && let Err(error) = Box::pin(self.outlast(error, mailbox)).await
            {
                break Err(error);
            }
            self.show();
            // Loading it again would take a hosted turn that is running for one that a crash cut short.
            let hosting =
                self.state.hosted.as_ref().is_some_and(|context| context.is_running()) || !self.closings.is_empty();
            let idle =
                !hosting && self.jobs.is_empty() && self.probes.is_empty() && !self.secrets.are_needed(&self.state);
            let idle = idle && !self.keeps_lease();
            let open = self.state.exists() && self.state.is_open();
            let time_left = self.state.deadline.since(self.now());
            step = tokio::select! {
                biased;
                result = self.jobs.next() => self.take(result).await,
                order = self.closings.next() => self.obey(order, None).await.map(drop),
                letter = mailbox.letters.recv() => match letter {
                    Some(eviction @ Letter::Evict(_)) => break Ok(Some(eviction)),
                    Some(probe @ Letter::Probe(_)) => match self.stay_current().await {
                        Ok(()) => self.read(probe).await,
                        Err(error) => {
                            probe.refuse(&error);
                            Err(error)
                        }
                    },
                    Some(letter) => self.read(letter).await,
                    None => break self.drain().await.map(|()| None),
                },
                () = replica::news(&mut self.heard, self.cursor.position(), self.cursor.role) => {
                    self.stay_current().await
                }
                () = sleep(time_left), if open && (!idle || time_left <= LINGER) => {
                    self.step(Input::Tick, Vec::new()).await
                }
                () = sleep(LINGER), if idle => break Ok(None),
            };
        };
        self.telemetry.working_on(&BTreeSet::new(), &self.state);
        let error = match &ending {
            Ok(Some(_)) => LogError::Conflict.into(),
            Ok(None) => Error::Stopped,
            Err(error) => error.clone(),
        };
        for mut probe in self.probes.drain(..) {
            probe(Err(&error));
        }
        self.release().await;
        if ending.as_ref().is_err_and(|error| *error == Error::Stopped) { Ok(None) } else { ending }
    }

    fn show(&mut self) {
        let sight = Sight { state: &self.state, jobs: &self.jobs, engine: &self.engine };
        self.probes.retain_mut(|probe| !probe(Ok(&sight)));
    }

    /// Stores the replies to the attempts on the wire, so that stopping leaves no turn in doubt, and hears out the
    /// streams that a task may depend on.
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
                if let Some(halt) = self.halted() {
                    drop(reply.send(Err(halt)));
                    return Ok(());
                }
                let verdict = self.obey(*order, ticket).await;
                drop(reply.send(verdict.clone().and_then(|verdict| Ok(verdict?))));
                verdict.map(drop)
            }
            Letter::Probe(probe) => {
                self.probes.push(probe);
                // The wall clock may have been set forward past a timer that is still running.
                let overdue = self.state.is_open() && self.now() >= self.state.deadline;
                if overdue { self.step(Input::Tick, Vec::new()).await } else { Ok(()) }
            }
            Letter::Notified { turn, lead } => {
                if let Some(work) = prompted_by(&self.state, turn) {
                    self.prompts.of(&work, &self.state).ring(lead);
                }
                Ok(())
            }
            Letter::Evict(_) => Ok(()),
        }
    }

    async fn obey(&mut self, mut order: Order, mut ticket: Option<OwnedSemaphorePermit>) -> Result<Verdict> {
        loop {
            let (mut draft, again) = (self.draft(), self.has_peers().then(|| order.clone()));
            if self.state.is_open()
                && !matches!(
                    order.command,
                    Command::Open { .. } | Command::Record(_) | Command::Hold(_) | Command::Reveal
                )
            {
                self.configure(&mut draft, order.command.agent())?;
            }
            let (secret, next_turn) = (self.conceal(&mut order), self.state.next_turn());
            let verdict = self.screen(&mut draft, Input::Command(order), secret.clone()).await?;
            let accepted = verdict == Ok(Ack::Turn(next_turn));
            // Only the replica that has a secret can send it, so that one takes the lease.
            let seize = accepted && secret.is_some() && !self.cursor.role.drives();
            if accepted {
                self.tickets.extend(ticket.take().map(|ticket| (next_turn, ticket)));
                secret.into_iter().for_each(|parts| self.secrets.keep(next_turn, parts));
            }
            // A verdict that writes nothing is not checked by the log.
            let stale = draft.entry.events.is_empty() && !self.engine.log.is_current(&self.cursor).await?;
            let committed = if seize || stale { Err(LogError::Conflict.into()) } else { self.commit(draft).await };
            let Some(again) = again.filter(|_| self.was_overtaken(&committed)) else {
                return committed.map(|()| verdict);
            };
            self.secrets.forget(next_turn);
            ticket = ticket.or(self.tickets.pop_if(|(turn, _)| *turn == next_turn).map(|(_, ticket)| ticket));
            self.catch_up(if seize { Claim::Seize } else { Claim::Take }).await?;
            order = again;
        }
    }

    async fn step(&mut self, mut input: Input, mut wire: Vec<Evidence>) -> Result<()> {
        loop {
            let (mut draft, again) = (self.draft(), self.has_peers().then(|| (input.clone(), wire.clone())));
            self.observe(&mut draft, input, wire)?;
            let committed = self.commit(draft).await;
            let Some(again) = again.filter(|_| self.was_overtaken(&committed)) else { return committed };
            if !self.catch_up(Claim::Take).await? {
                return Ok(());
            }
            (input, wire) = again;
        }
    }

    /// A step that a commit calls for. Its type is written out, since it is part of its own.
    fn follow_up(&mut self, input: Input) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.step(input, Vec::new()))
    }

    async fn take(&mut self, result: Result<(Work, Done)>) -> Result<()> {
        let (work, done) = result?;
        match done {
            Done::Failed(error) => Err(error),
            Done::Admitted(turn, located, slot) => {
                let mut draft = self.draft();
                if !self.engine.registry.is_closed() {
                    self.admit(&mut draft, turn, &located, slot).await?;
                }
                let committed = self.commit(draft).await;
                // The turn is then offered again, if it is still to leave.
                if self.was_overtaken(&committed) { self.catch_up(Claim::Take).await.map(drop) } else { committed }
            }
            Done::Observed(input, mut wire, hearing) => {
                secrets::withhold(&self.state, &work, &input, &mut wire);
                self.unstored = matches!(work, Work::Send(_)).then(|| (input.clone(), wire.clone()));
                // A reply is the first look at its task, and its stream goes on as the following of it.
                let next = match (&input, work.agent(&self.state)) {
                    (Input::Replied { reply: Reply::Task(report), .. }, Some(agent)) => {
                        Work::Follow(agent.clone(), report.task.clone())
                    }
                    _ => work.clone(),
                };
                self.jobs.retain(|other| *other != work || *other == next);
                self.jobs.hand_on(next, hearing);
                // A turn that goes back into the queue has just had its look at the agent.
                if let Work::Send(turn) | Work::Search(turn) = work {
                    self.jobs.hand_on(Work::Dispatch(turn), Hearing::Otherwise);
                }
                self.step(input, wire).await
            }
        }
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

    fn decide(&mut self, draft: &mut Draft, input: Input, wire: Vec<Evidence>) -> Result<Verdict> {
        let decision = rules::decide(&mut self.state, &input, draft.entry.time).map_err(|_| UNFIT)?;
        Ok(draft.add(input, decision, wire))
    }

    /// Makes the draft durable, and only then lets anything leave.
    async fn commit(&mut self, mut draft: Draft) -> Result<()> {
        self.admit_waiting(&mut draft).await?;
        if !draft.entry.events.is_empty() {
            let notes: Vec<_> = draft.entry.events.iter().filter_map(Note::of).collect();
            let fence = Fence::new(&self.engine);
            let mark =
                |departure: &Departure| self.engine.log.mark_unsent(&self.cursor, self.state.turn(departure.turn)?);
            let marks: Vec<_> = draft.departures.iter().map(mark).collect();
            let committed = self.engine.log.append(&mut self.cursor, draft.entry, &self.state).await?;
            self.unstored = None;
            self.telemetry.committed(&notes, &self.state, self.cursor.stream());
            for (departure, mark) in draft.departures.into_iter().zip(marks) {
                let turn = departure.turn;
                if let Some(mut round) = self.round(&Work::Send(turn), true) {
                    round.call.clearance = mark.map(|mark| Arc::new(move || mark.clear(committed.position)) as _);
                    self.jobs.start(Work::Send(turn), fence.clone().around(turn, round.send(departure)));
                }
            }
            for agent in committed.shared_contexts {
                self.follow_up(Input::ContextShared { agent }).await?;
            }
        }
        self.unstored = None;
        self.act();
        Ok(())
    }

    /// Brings the jobs into line with the plan.
    fn act(&mut self) {
        let (now, stopping) = (self.now(), self.engine.registry.is_closed());
        self.closings.begin(&self.engine, &self.state);
        let mut wanted = BTreeSet::from_iter(plan(&self.state, now));
        let holds_up_a_stop = |work: &Work| {
            let is_attended = || work.turn(&self.state).is_some_and(|turn| turn.escalation.is_none());
            matches!(work, Work::Send(_)) || (self.jobs.is_fragile(work) && is_attended())
        };
        wanted.retain(|work| self.cursor.role.drives() && (!stopping || holds_up_a_stop(work)));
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
}
