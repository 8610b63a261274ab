//! A pool of connections to one schema, which tries again while the server is restarting.
//!
//! This uses `deadpool` and not `deadpool-postgres`, whose pool holds bare clients. Each of our connections must also
//! remember whether it goes through a pooler, and whether it has a transaction to roll back.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use deadpool::{
    Runtime,
    managed::{self, Manager, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult},
};
use tokio::task::coop::unconstrained;
use tokio_postgres::Row;

use super::{
    address::DatabaseAddress,
    connection::SqlConnection,
    params::SqlParams,
    sockets::{block_on, sockets},
};
use crate::{
    error::{LogError, Result},
    store::PATIENCE,
};

pub(super) struct Pool {
    pub address: DatabaseAddress,
    connections: managed::Pool<DatabaseAddress>,
    /// Whether a connection has ever been made. Until then, a server that is away is more likely a wrong URL.
    reached: AtomicBool,
}

/// A connection that goes back to its pool, with any transaction rolled back.
pub(super) struct Lent {
    pool: Arc<Pool>,
    /// None only while it is being dropped.
    connection: Option<Object<DatabaseAddress>>,
}

impl Manager for DatabaseAddress {
    type Type = Arc<SqlConnection>;
    type Error = LogError;

    async fn create(&self) -> Result<Arc<SqlConnection>> {
        SqlConnection::open(self, None).map(Arc::new)
    }

    async fn recycle(&self, connection: &mut Arc<SqlConnection>, _: &Metrics) -> RecycleResult<LogError> {
        if connection.is_usable() { Ok(()) } else { Err(RecycleError::message("the connection has failed")) }
    }
}

impl Pool {
    pub fn new(address: &DatabaseAddress, size: usize) -> Result<Arc<Self>> {
        let connections = managed::Pool::builder(address.clone())
            .max_size(size)
            .queue_mode(QueueMode::Lifo)
            .wait_timeout(Some(PATIENCE))
            .runtime(Runtime::Tokio1)
            .build()
            .map_err(|error| LogError::io("use PostgreSQL", error))?;
        Ok(Arc::new(Self { address: address.clone(), connections, reached: false.into() }))
    }

    /// Runs `work`, and runs it again on a new connection whenever its own breaks or a statement times out.
    pub fn with<T>(self: &Arc<Self>, mut work: impl FnMut(Lent) -> Result<T>) -> Result<T> {
        let mut first_failure = None;
        let mut pause = Duration::from_millis(10);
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
    pub fn read(self: &Arc<Self>, sql: &str, params: SqlParams) -> Result<Vec<Row>> {
        match self.address.borrowed.in_transaction() {
            Some(connection) => connection.query(sql, params),
            None => self.with(|connection| connection.query(sql, params)),
        }
    }

    pub fn lend(self: &Arc<Self>) -> Result<Lent> {
        // The wait is timed by the sockets' runtime, since the caller may have no runtime or be blocking its own. For
        // the same reason the wait must not yield to the caller's runtime, which `unconstrained` prevents.
        let _timer = sockets()?.enter();
        let connection = block_on(unconstrained(self.connections.get())).map_err(|error| match error {
            PoolError::Backend(error) => error,
            _ => LogError::io("use PostgreSQL", "every connection is busy"),
        })?;
        self.reached.store(true, Ordering::Relaxed);
        self.address.borrowed.add(&connection);
        Ok(Lent { pool: self.clone(), connection: Some(connection) })
    }
}

impl Deref for Lent {
    type Target = SqlConnection;

    fn deref(&self) -> &SqlConnection {
        self.connection.as_ref().expect("only `drop` takes the connection")
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        self.pool.address.borrowed.remove(&connection);
        // A failed connection is closed now, and not at its next use, because it may still hold locks.
        if connection.is_usable() { connection.reset() } else { drop(Object::take(connection)) }
    }
}
