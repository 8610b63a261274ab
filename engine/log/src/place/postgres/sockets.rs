//! The thread that the sockets live on, so that any thread may wait for the database, async or not.

use std::{
    sync::{Arc, OnceLock, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use tokio::runtime;
use tokio_postgres::{AsyncMessage, Client};

use super::{address::DatabaseAddress, error::classify};
use crate::error::{LogError, Result};

/// Given the payload of each notification.
pub(super) type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// For a server that accepts a connection and then says nothing.
const HANDSHAKE: Duration = Duration::from_secs(20);

pub(super) fn connect(address: &DatabaseAddress, listener: Option<Listener>) -> Result<Client> {
    let config = address.config.clone();
    let tls = address.tls.clone();
    let (sender, opened) = mpsc::channel();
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
    opened.recv().map_err(|_| LogError::Unreachable("the server did not answer".to_owned()))?
}

pub(super) fn sockets() -> Result<&'static runtime::Handle> {
    static SOCKETS: OnceLock<Result<runtime::Handle>> = OnceLock::new();
    let start = || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = thread::Builder::new().name("a2a-ledger-sql".to_owned());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
    };
    let started = SOCKETS.get_or_init(|| start().map_err(|error| LogError::io("start the database's thread", error)));
    started.as_ref().map_err(LogError::clone)
}

/// Unlike tokio's, this may be called inside a runtime.
pub(super) fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let mut future = std::pin::pin!(future);
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}
