//! The JSON API: the command line's verbs and documents, over HTTP.

pub(super) mod commands;
mod events;
mod evidence;
pub(super) mod files;
mod keeping;
mod masked;
mod openapi;
mod progress;
pub(super) mod reads;

use std::sync::{Arc, LazyLock};

use axum::{
    Extension, Json, Router,
    routing::{MethodRouter, get},
};
use serde_json::Value;

use self::openapi::OpenApi;
use super::{Console, visit::Visit};
use crate::request::{
    AddNote, ApproveTurn, CancelTask, DenyTurn, EndConversation, ExtendLimits, OpenConversation, ReadRemote,
    RecordFact, ResolveTurn, SendTurn, SetHold, WaitForTurn, WithdrawErasure,
};

/// The routes so far, and their description. Each route is added to both at once, from its types.
#[derive(Default)]
struct Api {
    router: Router<Arc<Console>>,
    openapi: OpenApi,
}

impl Api {
    fn route(mut self, path: &str, handler: MethodRouter<Arc<Console>>) -> Self {
        self.router = self.router.route(&format!("/api/v1/{path}"), handler);
        self
    }
}

pub(super) fn routes() -> Router<Arc<Console>> {
    // Deriving the schemas takes milliseconds, and they are the same for every console.
    static ROUTES: LazyLock<Router<Arc<Console>>> = LazyLock::new(build_routes);
    ROUTES.clone()
}

fn build_routes() -> Router<Arc<Console>> {
    let api = Api::default()
        .on_conversation::<OpenConversation>()
        .on_conversation::<RecordFact>()
        .on_conversation::<AddNote>()
        .on_conversation::<SendTurn>()
        .on_conversation::<WaitForTurn>()
        .on_conversation::<ResolveTurn>()
        .on_conversation::<ApproveTurn>()
        .on_conversation::<DenyTurn>()
        .on_conversation::<ExtendLimits>()
        .on_conversation::<CancelTask>()
        .on_conversation::<EndConversation>()
        .on_conversation::<SetHold>()
        .on_conversation::<WithdrawErasure>()
        .on_conversation::<ReadRemote>()
        .on_ledger(commands::recover)
        .on_ledger(commands::erase)
        .on_ledger(commands::compact)
        .read("conversations", reads::list)
        .read("conversations/{id}", reads::show)
        .read("conversations/{id}/log", reads::log)
        .read("conversations/{id}/told", reads::told)
        .read("inbox", reads::inbox)
        .read("find", reads::find)
        .read("who-knows", reads::who_knows)
        .read("checkpoint-status", keeping::checkpoint_status)
        .read("receipts", keeping::receipts)
        .read("stats", reads::stats)
        .read("agents", reads::agents)
        .files()
        .evidence()
        .events()
        .progress();
    let document = Arc::new(api.openapi.into_document());
    let describe = async move |Extension(visit): Extension<Visit>| {
        let mut document = Value::clone(&document);
        document["servers"] = serde_json::json!([{"url": format!("{}/api/v1", visit.base)}]);
        Json(document)
    };
    api.router.route("/api/v1/openapi.json", get(describe))
}
