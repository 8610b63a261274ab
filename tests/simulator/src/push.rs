//! A process's receiver for push notifications, which hands each to the console's router.

use std::sync::LazyLock;

use a2a_ledger::{Ledger, console::Console};
use axum::{Router, body::Body};
use http::{Request, StatusCode, header};
use tokio::sync::mpsc;
use tower_service::Service;

use crate::{Promise, agent::notify::Notification, world::Sim};

impl Sim {
    pub async fn receive_notifications(self, ledger: Ledger) {
        let (receiver, mut notifications) = mpsc::unbounded_channel();
        self.world().env.receivers.push(receiver);
        // Most lives get no notification, and a router takes long to build.
        let router = LazyLock::new(|| Console::new(&ledger).router());
        while let Some(notification) = notifications.recv().await {
            tokio::spawn(self.clone().deliver(Router::clone(&router), notification));
        }
    }

    async fn deliver(self, mut router: Router, Notification { token, genuine, body }: Notification) {
        let in_own_header = self.world().env.dice.percent(50);
        let request = Request::post("/push").header(header::CONTENT_TYPE, "application/json");
        let request = match in_own_header {
            true => request.header("x-a2a-notification-token", token),
            false => request.header(header::AUTHORIZATION, format!("Bearer {token}")),
        };
        let Ok(response) = router.call(request.body(Body::from(body.to_string())).expect("it is valid")).await;
        let world = &mut *self.world();
        world.env.trace(format_args!("<= {body}: {}", response.status()));
        match response.status() {
            StatusCode::NO_CONTENT if genuine => world.env.count("push: taken"),
            StatusCode::UNAUTHORIZED if !genuine => {}
            status if status.is_server_error() && genuine && world.env.may_fail_calls => {}
            status => {
                let kind = if genuine { "genuine" } else { "forged" };
                world.breach(Promise::PushOnlyPrompts, format!("a {kind} notification was answered with {status}"));
            }
        }
    }
}
