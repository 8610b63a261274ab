//! Blocking calls on a connection. The sockets live on a thread of their own, so any thread may call, async or not.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    error::Error as _,
    sync::{Arc, OnceLock, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use futures::{FutureExt, future::try_join_all};
use tokio::runtime;
use tokio_postgres::{AsyncMessage, Client, Error, Row, Statement, types::FromSql, types::ToSql};

use super::address::Address;
use crate::log::{LogError, Result};

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];
/// Given the payload of each notification.
pub(super) type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// For a server that accepts a connection and then says nothing.
const HANDSHAKE: Duration = Duration::from_secs(20);

pub(super) struct Connection {
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    failed: Cell<bool>,
    in_transaction: Cell<bool>,
}

fn sockets() -> Result<&'static runtime::Handle> {
    static SOCKETS: OnceLock<Result<runtime::Handle>> = OnceLock::new();
    let start = || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, thread) = (runtime.handle().clone(), thread::Builder::new().name("a2a-ledger-sql".to_owned()));
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
    };
    let started = SOCKETS.get_or_init(|| start().map_err(|error| LogError::io("start the database's thread", error)));
    started.as_ref().map_err(LogError::clone)
}

/// Unlike tokio's, this may be called inside a runtime.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (std::pin::pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

/// The server's detail is left out, since it can quote a row.
pub(super) fn explain(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn classify(error: &Error) -> LogError {
    // A broken connection, a deadlock, a session ended by the server, too many clients, or a demoted primary.
    const PASSING: [&str; 6] = ["08", "40", "57P", "25P03", "53300", "25006"];
    match error.code() {
        Some(code) if !PASSING.iter().any(|start| code.code().starts_with(start)) => {
            LogError::io("use PostgreSQL", explain(error))
        }
        _ => LogError::Unreachable(explain(error)),
    }
}

impl Connection {
    pub fn open(address: &Address, listener: Option<Listener>) -> Result<Self> {
        let (config, tls, (sender, opened)) = (address.config.clone(), address.tls.clone(), mpsc::channel());
        sockets()?.spawn(async move {
            let (client, mut socket) = match tokio::time::timeout(HANDSHAKE, config.connect(tls)).await {
                Ok(Ok(connected)) => connected,
                Ok(Err(error)) => return drop(sender.send(Err(classify(&error)))),
                Err(_) => return,
            };
            drop(sender.send(Ok(client)));
            while let Some(Ok(message)) = std::future::poll_fn(|cx| socket.poll_message(cx)).await {
                if let (AsyncMessage::Notification(notification), Some(listener)) = (message, &listener) {
                    listener(notification.payload());
                }
            }
        });
        let client = opened.recv().map_err(|_| LogError::Unreachable("the server did not answer".to_owned()))??;
        let connection =
            Self { client, statements: RefCell::default(), failed: false.into(), in_transaction: false.into() };
        // Every lookup is by key, and a plan made while a table was small would go on scanning it. The timeouts free
        // the locks of a process that has frozen, before its leases run out.
        let (schema, stall) = (&address.schema, address.lease.as_millis() / 2);
        connection.run(&format!(
            "SET search_path = \"{schema}\"; SET enable_seqscan = off; SET jit = off;
             SET default_transaction_isolation = 'read committed';
             SET idle_in_transaction_session_timeout = {stall}; SET tcp_user_timeout = {stall};
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        ))?;
        Ok(connection)
    }

    /// Runs statements that have no parameters.
    pub fn run(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    pub fn query(&self, sql: &str, params: Params) -> Result<Vec<Row>> {
        self.wait(self.client.query(&self.prepare(sql)?, params))
    }

    /// The first column of the first row.
    pub fn value<T: for<'a> FromSql<'a>>(&self, sql: &str, params: Params) -> Result<Option<T>> {
        self.query(sql, params)?.first().map(|row| column(row, 0)).transpose()
    }

    /// Sends several statements before it waits for any.
    pub fn pipeline(&self, calls: &[(String, Vec<Box<dyn ToSql + Sync>>)]) -> Result<()> {
        let statements = calls.iter().map(|(sql, _)| self.prepare(sql)).collect::<Result<Vec<_>>>()?;
        let params: Vec<Vec<_>> = calls.iter().map(|(_, params)| params.iter().map(Box::as_ref).collect()).collect();
        let calls = statements.iter().zip(&params).map(|(statement, params)| self.client.execute(statement, params));
        self.wait(try_join_all(calls)).map(drop)
    }

    /// Runs `sql`, which begins a transaction.
    pub fn begin(&self, sql: &str) -> Result<()> {
        self.in_transaction.set(true);
        self.run(sql)
    }

    pub fn commit(&self) -> Result<()> {
        // After a failed statement the server answers COMMIT by rolling back, and calls that a success.
        if self.failed.get() {
            return Err(LogError::Unreachable("a statement of the transaction failed".to_owned()));
        }
        self.in_transaction.set(false);
        self.run("COMMIT")
    }

    /// Ends any transaction that was left open, without waiting for the server's answer.
    pub fn reset(&self) {
        if self.in_transaction.take() {
            drop(self.client.batch_execute("ROLLBACK").now_or_never());
        }
    }

    pub fn is_usable(&self) -> bool {
        !self.failed.get() && !self.client.is_closed()
    }

    fn prepare(&self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(sql))?;
        self.statements.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
        block_on(call).map_err(|error| classify(&error)).inspect_err(|_| self.failed.set(true))
    }
}

pub(super) fn column<T: for<'a> FromSql<'a>>(row: &Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|_| LogError::Foreign("a table has columns that a2a-ledger did not make".to_owned()))
}
