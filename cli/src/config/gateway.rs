//! `[gateway]`: the limits and the address of `serve --gateway`.

use std::time::Duration;

use a2a_ledger::gateway::GatewayBuilder;
use serde::Deserialize;

use super::{
    set,
    value::{Count, HttpUrl, PositiveTime, Size},
};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GatewayTable {
    url: Option<HttpUrl>,
    request: Option<Size>,
    waiting_calls: Option<Count<u32>>,
    turns: Option<Count<u32>>,
    deadline: Option<PositiveTime>,
}

#[derive(Clone, Debug, Default)]
pub struct GatewayConfig {
    url: Option<String>,
    request: Option<usize>,
    waiting_calls: Option<u32>,
    turns: Option<u32>,
    deadline: Option<Duration>,
}

impl From<GatewayTable> for GatewayConfig {
    fn from(table: GatewayTable) -> Self {
        Self {
            url: table.url.map(|it| it.0),
            request: table.request.map(|it| it.0),
            waiting_calls: table.waiting_calls.map(|it| it.0),
            turns: table.turns.map(|it| it.0),
            deadline: table.deadline.map(|it| it.0),
        }
    }
}

impl GatewayConfig {
    pub fn apply(&self, mut gateway: GatewayBuilder) -> GatewayBuilder {
        gateway = set(gateway, &self.url, GatewayBuilder::url);
        gateway = set(gateway, self.request, GatewayBuilder::request_limit);
        gateway = set(gateway, self.waiting_calls, GatewayBuilder::waiting_calls);
        gateway = set(gateway, self.turns, GatewayBuilder::turns);
        set(gateway, self.deadline, GatewayBuilder::deadline)
    }
}
