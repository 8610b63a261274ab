//! A few connections to one schema, and patience with a server that is restarting.

use std::{
    ops::Deref,
    sync::{
        Arc, Condvar, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use tokio_postgres::Row;

use super::{address::Address, connection::Connection, params::Params};
use crate::{
    error::{LogError, Result},
    store::PATIENCE,
};

pub(super) struct Pool {
    pub address: Address,
    /// A place for each connection that is not lent. Connections are made when first needed.
    places: Mutex<Vec<Option<Arc<Connection>>>>,
    returned: Condvar,
    reached: AtomicBool,
}

/// A connection that goes back to its pool, with any transaction rolled back.
pub(super) struct Lent {
    pool: Arc<Pool>,
    connection: Option<Arc<Connection>>,
}

impl Pool {
    pub fn new(address: &Address, size: usize) -> Arc<Self> {
        let places = Mutex::new((0..size).map(|_| None).collect());
        Arc::new(Self { address: address.clone(), places, returned: Condvar::new(), reached: false.into() })
    }

    /// Runs `work`, and runs it again on a new connection whenever its own breaks or a statement times out.
    pub fn with<T>(self: &Arc<Self>, mut work: impl FnMut(Lent) -> Result<T>) -> Result<T> {
        let (mut first_failure, mut pause) = (None, Duration::from_millis(10));
        loop {
            match self.lend().and_then(&mut work) {
                Err(error @ LogError::Unreachable(_)) if self.reached.load(Ordering::Relaxed) => {
                    if first_failure.is_none() {
                        tracing::warn!(%error, "PostgreSQL is away or busy, and is being tried again");
                    }
                    if first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                        return Err(error);
                    }
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_millis(500));
                }
                done => return done,
            }
        }
    }

    /// Runs a statement that only reads and names its tables in full. It may share this thread's transaction.
    pub fn read(self: &Arc<Self>, sql: &str, params: Params) -> Result<Vec<Row>> {
        match self.address.borrowed.in_transaction() {
            Some(connection) => connection.query(sql, params),
            None => self.with(|connection| connection.query(sql, params)),
        }
    }

    fn lend(self: &Arc<Self>) -> Result<Lent> {
        let places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.returned.wait_timeout_while(places, PATIENCE, |places| places.is_empty());
        let place = waited.unwrap_or_else(PoisonError::into_inner).0.pop();
        let place = place.ok_or_else(|| LogError::io("use PostgreSQL", "every connection is busy"))?;
        let mut lent = Lent { pool: self.clone(), connection: place.filter(|it| it.is_usable()) };
        if lent.connection.is_none() {
            lent.connection = Some(Arc::new(Connection::open(&self.address, None)?));
            self.reached.store(true, Ordering::Relaxed);
        }
        lent.connection.iter().for_each(|connection| self.address.borrowed.add(connection));
        Ok(lent)
    }
}

impl Deref for Lent {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("it is lent only once it is connected")
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let connection = self.connection.take().inspect(|it| self.pool.address.borrowed.remove(it));
        let connection = connection.filter(|it| it.is_usable()).inspect(|it| it.reset());
        self.pool.places.lock().unwrap_or_else(PoisonError::into_inner).push(connection);
        self.pool.returned.notify_one();
    }
}
