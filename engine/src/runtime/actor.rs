//! One conversation's actor. It waits for a cue, makes the [`change`] that the cue calls for, and shows the result to
//! whoever is watching.

mod change;
mod deciding;
mod departure;
mod outage;
mod replica;
mod runs;
mod work;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use log::{Claim, Cursor, Earlier, Loaded};
use projections::{ConversationState, Evidence, Input, IssuedCommand, Lookup, Timestamp, TurnNumber};
use rules::{
    Ack, CommandResult,
    hosted::Granted,
    plan::{Work, woken_by_push},
};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot, watch},
    time::sleep,
};

use self::{change::Change, replica::Fence};
use super::{
    Engine, Eviction, LiveState,
    jobs::{JobResult, Jobs},
    links::Links,
    mailbox::{Attachment, Letter, Mailbox, Waiter},
    push::PushSignals,
    recent::IdleConversation,
    secrets::HeldSecrets,
    world::Clock,
};
use crate::{
    error::{Error, Result},
    telemetry::Telemetry,
};

/// How long an idle actor stays, in case its caller is about to go on.
pub(super) const LINGER: Duration = Duration::from_millis(100);

pub(super) struct Actor {
    engine: Arc<Engine>,
    /// The agents, as they were at its last [`relink`](Self::relink).
    links: Links,
    id: Arc<str>,
    cursor: Cursor,
    /// The position of the conversation's last record, as other replicas add to it.
    last_position: Option<watch::Receiver<u64>>,
    /// Ahead of the log only between a decision and its commit, when no one else can see it.
    state: ConversationState,
    /// Whether the state was left by another actor or replica, whose attempts this one has yet to account for.
    must_recover: bool,
    /// Whether the state was read from the log after the cue in hand arrived, and so needs no check before an answer.
    is_fresh: bool,
    clock: Clock,
    jobs: Jobs,
    waiters: Vec<Waiter>,
    push_signals: PushSignals,
    secrets: HeldSecrets,
    /// Places in agents' backlogs, held by turns that have yet to leave.
    tickets: Vec<(TurnNumber, OwnedSemaphorePermit)>,
    telemetry: Telemetry,
    /// What came of an attempt, until that is durable. Unlike other news, it cannot be asked for again.
    unstored_reply: Option<(Input, Vec<Evidence>)>,
}

/// Why an actor left, when nothing had failed.
pub(super) enum ActorExit {
    /// It had nothing to do.
    Idle,
    /// The engine has stopped, or the conversation can never be loaded.
    Finished,
    /// Someone wants the conversation to itself, and waits for this. The callers' waits go on afterwards.
    Evicted(oneshot::Sender<Eviction>, Vec<Waiter>),
}

/// What an actor wakes up for.
#[allow(clippy::large_enum_variant, reason = "each is used at once, and never stored")]
enum Cue {
    JobEnded(Result<(Work, JobResult)>),
    Letter(Letter),
    /// Another replica may have changed the conversation.
    PeerNews,
    Deadline,
    Idle,
    Stop,
}

impl Actor {
    /// Reads the conversation, unless it is still in memory, and takes up whatever work it has.
    pub async fn load(engine: &Arc<Engine>, id: &Arc<str>) -> Result<Box<Self>> {
        let last_position = engine.log.watch(id)?;
        let (loaded, secrets) = match engine.recent.take(id).map(|idle| *idle) {
            Some(IdleConversation { cursor, state, secrets }) if engine.log.is_unchanged(&cursor)? => {
                (Loaded { cursor, state, restored: false }, secrets)
            }
            Some(IdleConversation { cursor, state, secrets }) => {
                let loaded = engine.load(Claim::Take, id, Earlier::of(&cursor, state)).await?;
                let is_same = loaded.cursor.position() == cursor.position();
                (loaded, if is_same { secrets } else { HeldSecrets::default() })
            }
            None => (engine.load(Claim::Take, id, None).await?, HeldSecrets::default()),
        };
        let Loaded { cursor, state, restored } = loaded;
        let mut actor = Box::new(Self {
            engine: engine.clone(),
            links: engine.links(),
            telemetry: Telemetry::new(cursor.stream()),
            id: id.clone(),
            cursor,
            last_position,
            clock: Clock::starting_at(state.last_event_at()),
            state,
            must_recover: true,
            is_fresh: true,
            jobs: Jobs::default(),
            waiters: Vec::new(),
            push_signals: PushSignals::default(),
            secrets,
            tickets: Vec::new(),
            unstored_reply: None,
        });
        if let Err(error) = actor.change(Change::Resume { restored }).await {
            actor.release_lease().await;
            return Err(error);
        }
        Ok(actor)
    }

    /// Serves the conversation, starting with `first`. An error means that it may have work left.
    pub async fn run(mut self: Box<Self>, first: Letter, mailbox: &mut Mailbox) -> Result<ActorExit> {
        let exit = self.serve(first, mailbox).await;
        self.telemetry.working_on(&BTreeSet::new(), &self.state);
        self.fail_waiters(exit.as_ref().err().unwrap_or(&Error::Stopped));
        self.release_lease().await;
        let Self { engine, id, cursor, state, secrets, .. } = *self;
        cursor.stream().and_then(|stream| engine.pushed_streams.lock().remove(&stream));
        if let Ok(ActorExit::Idle) = exit {
            engine.recent.keep(&id, IdleConversation { cursor, state, secrets: secrets.without_answers() });
        }
        exit
    }

    async fn serve(&mut self, first: Letter, mailbox: &mut Mailbox) -> Result<ActorExit> {
        let mut handled = self.read(first).await;
        loop {
            if let Err(error) = handled {
                Box::pin(self.outlast_halt(error, mailbox)).await?;
            }
            self.show();
            self.is_fresh = false;
            handled = match self.next_cue(mailbox).await {
                Cue::JobEnded(result) => match self.take_result(result).await {
                    Ok(()) => self.relink().await,
                    failed => failed,
                },
                Cue::Letter(Letter::Evict(reply)) => {
                    return Ok(ActorExit::Evicted(reply, std::mem::take(&mut self.waiters)));
                }
                Cue::Letter(waiter @ Letter::Waiter(_)) => match self.stay_current().await {
                    Ok(()) => self.read(waiter).await,
                    Err(error) => {
                        waiter.refuse(&error);
                        Err(error)
                    }
                },
                Cue::Letter(letter) => self.read(letter).await,
                Cue::PeerNews => self.stay_current().await,
                Cue::Deadline => self.tick().await,
                Cue::Idle => return Ok(ActorExit::Idle),
                Cue::Stop => return self.drain().await.map(|()| ActorExit::Finished),
            };
        }
    }

    async fn next_cue(&mut self, mailbox: &mut Mailbox) -> Cue {
        let idle = self.is_idle();
        let time_left = self.state.wakes_at().since(self.now());
        let awaits_deadline = self.state.exists() && self.state.is_open() && (!idle || time_left <= LINGER);
        tokio::select! {
            biased;
            result = self.jobs.next() => Cue::JobEnded(result),
            letter = mailbox.letters.recv() => letter.map_or(Cue::Stop, Cue::Letter),
            () = replica::peer_news(&mut self.last_position, &self.cursor) => Cue::PeerNews,
            () = sleep(time_left), if awaits_deadline => Cue::Deadline,
            () = sleep(LINGER), if idle => Cue::Idle,
        }
    }

    /// Whether unloading the conversation would lose nothing.
    fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.waiters.is_empty() && !self.secrets.are_needed(&self.state) && !self.keeps_lease()
    }

    async fn read(&mut self, letter: Letter) -> Result<()> {
        if let Err(error) = self.relink().await {
            letter.refuse(&error);
            return Err(error);
        }
        match letter {
            Letter::Command { issued, attachment, reply } => {
                if let Some(halt) = self.halted() {
                    drop(reply.send(Err(halt)));
                    return Ok(());
                }
                let result = self.obey(*issued, attachment).await;
                drop(reply.send(result.clone().and_then(|result| Ok(result?))));
                result.map(drop)
            }
            Letter::Waiter(waiter) | Letter::Follower(waiter) => {
                self.waiters.push(waiter);
                // The wall clock may have been set forward past a timer that is still running.
                let overdue = self.state.is_open() && self.now() >= self.state.wakes_at();
                if overdue { self.tick().await } else { Ok(()) }
            }
            Letter::Notified { turn, lead } => {
                if let Some(work) = woken_by_push(&self.state, turn) {
                    self.push_signals.of(&work, &self.state).raise(lead);
                }
                Ok(())
            }
            Letter::Wake => {
                self.follow_plan();
                Ok(())
            }
            Letter::Evict(_) => Ok(()),
        }
    }

    async fn obey(&mut self, issued: IssuedCommand, attachment: Option<Attachment>) -> Result<CommandResult> {
        let first_new = self.state.next_turn();
        let fence = Fence::new(&self.engine);
        let result = self.change(Change::Obey(issued)).await?;
        match (&result, attachment) {
            (&Ok(Ack::Turn(turn)), Some(Attachment::Ticket(ticket)))
                if turn >= first_new && self.jobs.is_running(&Work::Dispatch(turn)) =>
            {
                self.tickets.push((turn, ticket));
            }
            (Ok(Ack::Hosted(Ok(Granted { task, run: Some(run) }))), Some(Attachment::Runner(runner))) => {
                self.start_run(task, *run, runner, fence);
            }
            _ => {}
        }
        Ok(result)
    }

    async fn observe(&mut self, input: Input, wire: Vec<Evidence>) -> Result<()> {
        self.change(Change::Observe(input, wire)).await.map(drop)
    }

    async fn tick(&mut self) -> Result<()> {
        self.observe(Input::Tick, Vec::new()).await
    }

    /// Stores the replies to the attempts on the wire, so that stopping leaves no turn in doubt. It also reads to their
    /// end the streams that a task may depend on.
    async fn drain(&mut self) -> Result<()> {
        self.follow_plan();
        while !self.jobs.is_empty() {
            let result = self.jobs.next().await;
            self.take_result(result).await?;
            self.show();
        }
        Ok(())
    }

    fn show(&mut self) {
        let live =
            LiveState { state: &self.state, stream: self.cursor.stream(), jobs: &self.jobs, engine: &self.engine };
        self.waiters.retain_mut(|waiter| !waiter(Ok(&live)));
    }

    fn fail_waiters(&mut self, error: &Error) {
        for mut waiter in self.waiters.drain(..) {
            waiter(Err(error));
        }
    }

    fn now(&mut self) -> Timestamp {
        self.clock.advance_to(self.engine.world.now())
    }
}
