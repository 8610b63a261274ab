//! Blocking calls on a connection, to the server itself or to a pooler.
//!
//! A pooler may run each transaction in another session, and give that session to another client next. Behind one we
//! leave nothing in a session: settings last for a transaction, statements have no names, and nothing listens.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, ThreadId},
};

use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, join, join_all},
};
use tokio_postgres::{Client, Error, Row, SimpleQueryMessage, Statement, types::FromSql};

use super::{
    address::DatabaseAddress,
    error::classify,
    params::{SqlCall, SqlParams, typed},
    sockets::{self, Listener, block_on},
};
use crate::{
    error::{LogError, Result},
    store::locked,
};

/// A commit's statement names the tables that it uses, so there are many. The server keeps a plan for each.
const MOST_PREPARED: usize = 128;

pub(super) struct SqlConnection {
    client: Arc<Client>,
    session: Session,
    failed: AtomicBool,
    in_transaction: AtomicBool,
    /// The answer to a rollback that nobody has waited for yet.
    rollback: Mutex<Option<BoxFuture<'static, Result<(), Error>>>>,
}

enum Session {
    /// Ours for as long as the connection lasts, with the statements that are prepared in it.
    Own(Mutex<HashMap<String, Statement>>),
    /// With the statements that give a transaction our settings.
    Pooled(String),
}

/// Every lookup is by key, so one plan serves for all values, and a plan made while a table was small must not go on
/// scanning it. The timeouts free the locks of a process that has frozen, before its leases run out.
fn settings(address: &DatabaseAddress, local: bool) -> String {
    let schema = &address.schema;
    let stall = address.lease.as_millis() / 2;
    let set = if local { "SET LOCAL" } else { "SET" };
    format!(
        "{set} search_path = \"{schema}\"; {set} enable_seqscan = off; {set} enable_bitmapscan = off;
         {set} plan_cache_mode = force_generic_plan; {set} jit = off;
         {set} idle_in_transaction_session_timeout = {stall}; {set} tcp_user_timeout = {stall};
         SELECT set_config('synchronous_commit', 'on', {local}) WHERE current_setting('synchronous_commit') = 'off'"
    )
}

/// Whether the session began with our own startup message. A pooler starts sessions itself, and sets the name later.
fn is_direct(client: &Client, address: &DatabaseAddress) -> Result<bool> {
    let select = "SELECT setting FROM pg_settings WHERE name = 'application_name' AND source = 'client'";
    let messages = block_on(client.simple_query(select)).map_err(|error| classify(&error))?;
    let ours = address.config.get_application_name();
    Ok(messages.iter().any(|message| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == ours)))
}

impl SqlConnection {
    pub fn open(address: &DatabaseAddress, listener: Option<Listener>) -> Result<Self> {
        let client = sockets::connect(address, listener)?;
        let session = if is_direct(&client, address)? {
            let settings =
                format!("SET default_transaction_isolation = 'read committed'; {}", settings(address, false));
            block_on(client.batch_execute(&settings)).map_err(|error| classify(&error))?;
            Session::Own(Mutex::default())
        } else {
            Session::Pooled(settings(address, true))
        };
        let client = Arc::new(client);
        Ok(Self { client, session, failed: false.into(), in_transaction: false.into(), rollback: Mutex::default() })
    }

    pub fn is_pooled(&self) -> bool {
        matches!(self.session, Session::Pooled(_))
    }

    /// Runs statements that have no parameters.
    pub fn run(&self, sql: &str) -> Result<()> {
        self.wait(vec![self.batch(sql)]).map(drop)
    }

    /// Runs a statement that can be in no transaction. Behind a pooler it has none of our settings.
    pub fn run_alone(&self, sql: &str) -> Result<()> {
        locked(&self.rollback).take().map_or(Ok(()), |rollback| self.checked(block_on(rollback)))?;
        self.checked(block_on(self.client.batch_execute(sql)))
    }

    pub fn query(&self, sql: &str, params: SqlParams) -> Result<Vec<Row>> {
        self.wait(vec![self.call(sql, params)])
    }

    /// The first column of the first row.
    pub fn value<T: for<'a> FromSql<'a>>(&self, sql: &str, params: SqlParams) -> Result<Option<T>> {
        self.query(sql, params)?.first().map(|row| column(row, 0)).transpose()
    }

    /// Sends several statements in one round trip, and gives all their rows. If no transaction is open, it begins one
    /// with `first`.
    pub fn pipeline(&self, first: &str, calls: &[SqlCall], then_commit: bool) -> Result<Vec<Row>> {
        // After a failed statement the server answers COMMIT by rolling back, and calls that a success.
        if self.failed.load(Relaxed) {
            return Err(LogError::Unreachable("a statement of the transaction failed".to_owned()));
        }
        let opening = (!self.in_transaction.swap(true, Relaxed)).then(|| self.opening("READ COMMITTED", first));
        let params: Vec<Vec<_>> = calls.iter().map(|(_, params)| params.iter().map(Box::as_ref).collect()).collect();
        let mut sent = Vec::from_iter(opening.as_deref().map(|opening| self.batch(opening)));
        sent.extend(calls.iter().zip(&params).map(|((sql, _), params)| self.call(sql, params)));
        sent.extend(then_commit.then(|| self.batch("COMMIT")));
        let rows = self.wait(sent);
        self.in_transaction.store(!then_commit, Relaxed);
        rows
    }

    /// Begins a transaction that may write, and runs `first` in it.
    pub fn begin(&self, first: &str) -> Result<()> {
        self.in_transaction.store(true, Relaxed);
        self.run(&self.opening("READ COMMITTED", first))
    }

    /// Begins a snapshot. It holds no lock that a writer needs, so it may rest for as long as its reader likes.
    pub fn begin_snapshot(&self) -> Result<()> {
        self.in_transaction.store(true, Relaxed);
        self.run(&self.opening("REPEATABLE READ READ ONLY", "SET LOCAL idle_in_transaction_session_timeout = 0"))
    }

    pub fn commit(&self) -> Result<()> {
        self.pipeline("", &[], true).map(drop)
    }

    /// Ends any transaction that was left open, without waiting for the server's answer.
    pub fn reset(&self) {
        if self.in_transaction.swap(false, Relaxed) {
            let client = self.client.clone();
            let mut rollback = async move { client.batch_execute("ROLLBACK").await }.boxed();
            let is_pending = (&mut rollback).now_or_never().is_none();
            *locked(&self.rollback) = (is_pending && self.is_pooled()).then_some(rollback);
        }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.in_transaction.load(Relaxed)
    }

    pub fn is_usable(&self) -> bool {
        !self.failed.load(Relaxed) && !self.client.is_closed()
    }

    fn opening(&self, isolation: &str, first: &str) -> String {
        let settings = if let Session::Pooled(settings) = &self.session { settings } else { "" };
        format!("BEGIN ISOLATION LEVEL {isolation}; {settings}; {first}")
    }

    fn batch<'a>(&'a self, sql: &'a str) -> PendingRows<'a> {
        self.client.batch_execute(sql).map_ok(|()| Vec::new()).boxed()
    }

    fn call<'a>(&'a self, sql: &'a str, params: SqlParams<'a>) -> PendingRows<'a> {
        let params = typed(params);
        let Session::Own(statements) = &self.session else {
            return async move { self.client.query_typed(sql, &params).await }.boxed();
        };
        let (values, types): (Vec<_>, Vec<_>) = params.iter().cloned().unzip();
        if let Some(statement) = locked(statements).get(sql).cloned() {
            return async move { self.client.query(&statement, &values).await }.boxed();
        }
        // It is prepared for the next time in the same round trip.
        Box::pin(async move {
            let (rows, statement) =
                join(self.client.query_typed(sql, &params), self.client.prepare_typed(sql, &types)).await;
            let rows = rows?;
            let mut statements = locked(statements);
            if statements.len() == MOST_PREPARED {
                statements.clear();
            }
            statements.insert(sql.to_owned(), statement?);
            Ok(rows)
        })
    }

    /// Sends the calls together, and gives their rows or the first error.
    fn wait(&self, calls: Vec<PendingRows<'_>>) -> Result<Vec<Row>> {
        // A pooler gives the session away when a transaction ends, so nothing may be sent behind that end.
        if let Some(rollback) = locked(&self.rollback).take() {
            self.checked(block_on(rollback))?;
        }
        let needs_settings = self.is_pooled() && !self.in_transaction.load(Relaxed);
        let opening = needs_settings.then(|| self.opening("READ COMMITTED", ""));
        let begin = opening.as_deref().map(|opening| self.batch(opening));
        let commit = needs_settings.then(|| self.batch("COMMIT"));
        let calls = calls.into_iter().map(|call| call as PendingRows<'_>);
        let results = block_on(join_all(begin.into_iter().chain(calls).chain(commit)));
        let rows = self.checked(results.into_iter().collect::<Result<Vec<_>, _>>())?;
        Ok(rows.into_iter().flatten().collect())
    }

    fn checked<T>(&self, result: Result<T, Error>) -> Result<T> {
        result.map_err(|error| classify(&error)).inspect_err(|_| self.failed.store(true, Relaxed))
    }
}

/// A call that is sent when it is first polled.
type PendingRows<'a> = BoxFuture<'a, Result<Vec<Row>, Error>>;

/// The pooled connections to one database that each thread has borrowed.
///
/// A pooler has few sessions. If every one is in a transaction whose thread waits for another session, none moves. So
/// a thread that is in a transaction reads through that.
#[derive(Clone, Default)]
pub(super) struct Borrowed(Arc<Mutex<Vec<Loan>>>);

type Loan = (ThreadId, Arc<SqlConnection>);

impl Borrowed {
    pub fn add(&self, connection: &Arc<SqlConnection>) {
        if connection.is_pooled() {
            locked(&self.0).push((thread::current().id(), connection.clone()));
        }
    }

    pub fn remove(&self, connection: &Arc<SqlConnection>) {
        locked(&self.0).retain(|(_, other)| !Arc::ptr_eq(other, connection));
    }

    pub fn in_transaction(&self) -> Option<Arc<SqlConnection>> {
        let this = thread::current().id();
        let borrowed = locked(&self.0);
        let found = borrowed.iter().rfind(|(thread, it)| *thread == this && it.in_transaction.load(Relaxed));
        found.map(|(_, connection)| connection.clone())
    }
}

pub(super) fn column<T: for<'a> FromSql<'a>>(row: &Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|_| LogError::Foreign("a table has columns that a2a-ledger did not make".to_owned()))
}
