//! A replica's thread that renews its leases and hears of other replicas' commits.
//!
//! A lease lasts as long as its holder's row in `replicas` does, so one update renews them all.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::{
    address::DatabaseAddress,
    connection::{SqlConnection, column},
    sockets::Listener,
    source::key,
};
use crate::{
    error::{LogError, Result},
    format::Tail,
    store::{Name, advance, locked},
};

/// How often the log is asked for news, in case a notification was lost.
const POLL: Duration = Duration::from_millis(250);
/// The same behind a pooler, where no notification comes.
const POOLED_POLL: Duration = Duration::from_millis(50);
/// A busy replica sends a notification with each commit, and one look takes in any number of them.
const LEAST_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Heartbeat {
    id: i64,
    heard: AtomicU64,
    address: DatabaseAddress,
    state: Mutex<LeaseState>,
    /// Held while the replica leaves, so that whoever else asks for that waits until it has.
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct LeaseState {
    leaving: bool,
    /// Rises whenever the leases may have lapsed.
    term: u64,
    /// A time, by our own clock, before which the database cannot consider the leases lapsed.
    sure_until: Option<Instant>,
    watchers: HashMap<Name, watch::Sender<u64>>,
}

impl LeaseState {
    fn is_sure(&self) -> bool {
        self.sure_until.is_some_and(|until| Instant::now() < until)
    }
}

impl Heartbeat {
    pub fn new(address: &DatabaseAddress, id: i64) -> Arc<Self> {
        // A ledger that reopens is a new replica, so its terms must differ from the old replica's.
        let state = Mutex::new(LeaseState { term: id.cast_unsigned() >> 1, ..LeaseState::default() });
        Arc::new(Self { id, heard: 0.into(), address: address.clone(), state, thread: Mutex::default() })
    }

    /// Makes the replica known, and from then on moves `head` with the log.
    pub fn join(self: &Arc<Self>, sql: &SqlConnection, head: watch::Sender<u64>) -> Result<()> {
        sql.run(
            "DELETE FROM replicas WHERE id IN
                 (SELECT id FROM replicas WHERE expires < now() - interval '1 day' FOR UPDATE SKIP LOCKED);
             DELETE FROM commits WHERE replica IN
                 (SELECT replica FROM commits WHERE at < now() - interval '1 day' FOR UPDATE SKIP LOCKED)",
        )?;
        self.renew(sql)?;
        let this = self.clone();
        let seen = *head.borrow();
        let thread = thread::Builder::new().name("a2a-ledger-lease".to_owned()).spawn(move || this.attend(&head, seen));
        let thread = thread.map_err(|error| LogError::io("start the leases' thread", error))?;
        *locked(&self.thread) = Some(thread);
        Ok(())
    }

    pub fn leave(&self) {
        locked(&self.state).leaving = true;
        let mut running = locked(&self.thread);
        if let Some(thread) = running.take() {
            thread.thread().unpark();
            drop(thread.join());
        }
    }

    pub fn has_left(&self) -> bool {
        locked(&self.state).leaving
    }

    /// The last position that the log was seen to have.
    pub fn heard(&self) -> u64 {
        self.heard.load(Relaxed)
    }

    pub fn term(&self) -> Option<u64> {
        let state = locked(&self.state);
        (state.is_sure() && !state.leaving).then_some(state.term)
    }

    pub fn watch(&self, name: Name) -> watch::Receiver<u64> {
        locked(&self.state).watchers.entry(name).or_default().subscribe()
    }

    fn attend(&self, head: &watch::Sender<u64>, mut seen: u64) {
        let mut connection = None;
        let mut renewed = Instant::now();
        // Waiting for the server also parks this thread, and could swallow a bare wake-up.
        let (bell, rung) = std::sync::mpsc::sync_channel(1);
        let own = self.id.to_string();
        let thread = thread::current();
        let listener: Listener = Arc::new(move |sender| {
            if sender != own && bell.try_send(()).is_ok() {
                thread.unpark();
            }
        });
        while !self.has_left() {
            let round = connection.take().map_or_else(|| self.listen(&listener), Ok).and_then(|sql| {
                if renewed.elapsed() >= self.address.lease / 5 {
                    self.renew(&sql)?;
                    renewed = Instant::now();
                    locked(&self.state).watchers.retain(|_, watcher| !watcher.is_closed());
                }
                seen = self.tell_news(&sql, seen)?;
                self.heard.store(seen, Relaxed);
                advance(head, seen);
                Ok(sql)
            });
            connection = round.inspect_err(|error| tracing::debug!(%error, "the leases could not be renewed")).ok();
            thread::sleep(LEAST_PAUSE);
            if rung.try_recv().is_err() && !self.has_left() {
                let is_pooled = connection.as_ref().is_some_and(SqlConnection::is_pooled);
                thread::park_timeout(if is_pooled { POOLED_POLL } else { POLL }.saturating_sub(LEAST_PAUSE));
                let _ = rung.try_recv();
            }
        }
        // If this fails, the leases run out by themselves.
        drop(connection.map(|sql| sql.query("DELETE FROM replicas WHERE id = $1", &[&self.id])));
    }

    fn listen(&self, listener: &Listener) -> Result<SqlConnection> {
        let sql = SqlConnection::open(&self.address, Some(listener.clone()))?;
        if !sql.is_pooled() {
            sql.run(&format!("LISTEN \"{}\"", self.address.schema))?;
        }
        Ok(sql)
    }

    fn renew(&self, sql: &SqlConnection) -> Result<()> {
        let asked = Instant::now();
        let lease = self.address.lease;
        let upsert = "INSERT INTO replicas VALUES ($1, clock_timestamp() + make_interval(secs => $2))
            ON CONFLICT (id) DO UPDATE SET expires = excluded.expires";
        sql.query(upsert, &[&self.id, &lease.as_secs_f64()])?;
        let mut state = locked(&self.state);
        state.term += u64::from(!state.is_sure());
        // The margin is for clocks that run at different rates.
        state.sure_until = Some(asked + lease * 9 / 10);
        Ok(())
    }

    /// Tells the watchers of each conversation that has a record after `seen`, and gives the log's last position.
    fn tell_news(&self, sql: &SqlConnection, mut seen: u64) -> Result<u64> {
        // Bytes 11 to 18 of a record are its stream.
        let tails = "SELECT value FROM streams
            WHERE key = ANY(ARRAY(SELECT substring(value FROM 11 FOR 8) FROM records WHERE key > $1))";
        for row in sql.query(tails, &[&key(seen)])? {
            let tail = Tail::parse(&column::<Vec<u8>>(&row, 0)?)?;
            locked(&self.state).watchers.get(&tail.name).inspect(|watcher| advance(watcher, tail.position));
            seen = seen.max(tail.position);
        }
        Ok(seen)
    }
}
