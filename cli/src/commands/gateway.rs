//! `serve --gateway`

use std::net::SocketAddr;

use a2a_ledger::{Ledger, gateway::Gateway};
use tokio::net::TcpListener;

use super::serve::{listen, tokens};
use crate::{
    config::Config,
    error::{Error, Result},
};

const CALLERS: &str = "A2A_LEDGER_CLIENT_TOKEN";

#[derive(clap::Args)]
pub struct GatewayArgs {
    /// Also serve each agent to A2A clients, at http://ADDR/agents/NAME. A2A_LEDGER_CLIENT_TOKEN holds their tokens
    #[arg(long, value_name = "ADDR")]
    gateway: Option<String>,
    /// Let anyone call the gateway, which must be on a loopback address
    #[arg(long, requires = "gateway")]
    anonymous: bool,
}

/// A gateway that has its address, and waits for its ledger.
pub struct Bound {
    pub address: SocketAddr,
    listener: TcpListener,
    /// None if anyone may call.
    callers: Option<Vec<(String, String)>>,
}

impl GatewayArgs {
    pub async fn bind(&self) -> Result<Option<Bound>> {
        let Some(address) = &self.gateway else { return Ok(None) };
        let callers = (!self.anonymous).then(|| tokens(CALLERS, "client", |name| name)).transpose()?;
        if callers.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::usage("usage", "The gateway has no token for its callers").hint(format!(
                "Set {CALLERS} to one token, or to NAME:TOKEN,NAME:TOKEN. On loopback, --anonymous needs none."
            )));
        }
        let (listener, address) =
            listen(address).await.map_err(|error| error.hint("Give --gateway a free address."))?;
        if self.anonymous && !address.ip().is_loopback() {
            return Err(Error::usage("usage", "--anonymous is only for a loopback address")
                .hint(format!("Give --gateway 127.0.0.1:PORT, or set {CALLERS}.")));
        }
        Ok(Some(Bound { address, listener, callers }))
    }
}

impl Bound {
    pub fn start(self, ledger: &Ledger, config: &Config) -> Result<(Gateway, TcpListener)> {
        let gateway = config.gateway.apply(ledger.gateway());
        let gateway = match self.callers {
            Some(callers) => callers.into_iter().fold(gateway, |gateway, (token, name)| gateway.token(token, name)),
            None => gateway.anonymous(),
        };
        Ok((gateway.start().map_err(|error| Error::from(error).hint(format!("Check {CALLERS}.")))?, self.listener))
    }
}
