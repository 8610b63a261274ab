//! Taking the address that `--listen` names.

use std::{io, net::SocketAddr};

use tokio::net::TcpListener;

use crate::error::{Error, Result};

/// Also gives the address that was taken, which for port 0 is the system's choice.
pub async fn on(address: &str) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (taken, listener) = bound.map_err(|error| {
        match error.kind() {
            io::ErrorKind::InvalidInput => Error::usage("usage", format!("{address:?} is not an address")),
            _ => Error::io(format!("listen on {address}"), &error),
        }
        .hint("Give --listen a free address, such as 127.0.0.1:9001. Port 0 takes any free port.")
    })?;
    Ok((listener, taken))
}
