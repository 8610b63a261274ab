use projections::Protocol;

use super::*;

/// An agent with these methods, none of which has a task or takes a call with no message.
fn having(version: &str, methods: &'static [&str]) -> Rig {
    Rig::with(URL, card("JSONRPC", version), |seen| match seen.rpc() {
        method if !methods.contains(&method) => error(-32601),
        _ if seen.body["params"]["id"].is_string() => error(-32001),
        _ => error(-32602),
    })
}

impl Rig {
    async fn probed(&self) -> Result<Arc<Located>, Failure> {
        let located = self.client.route_to_send(&CallContext::default()).await;
        assert!(self.calls().iter().all(|seen| seen.body["params"]["message"].is_null()));
        located
    }
}

#[tokio::test(start_paused = true)]
async fn version_and_streaming_are_learned_before_any_message() {
    use Protocol::{V1, V03};
    let cases: [(_, &[&str], _, _); 8] = [
        ("1.0", &["GetTask", "SubscribeToTask"], V1, true),
        ("1.0", &["tasks/get", "tasks/resubscribe"], V03, true),
        ("0.3", &["GetTask", "SubscribeToTask"], V1, true),
        ("0.3", &["GetTask", "tasks/get", "tasks/resubscribe"], V03, true),
        ("1.0", &["GetTask", "SendMessage"], V1, false),
        ("1.0", &["GetTask", "SendStreamingMessage"], V1, true),
        ("1.0", &["message/send"], V03, false),
        ("1.0", &["SendStreamingMessage"], V1, true),
    ];
    for (version, methods, protocol, streaming) in cases {
        let rig = having(version, methods);
        let route = rig.probed().await.unwrap().route.clone();
        assert_eq!((route.protocol, route.streaming), (protocol, streaming), "{methods:?}");
        let calls = rig.calls().len();
        tokio::time::advance(Duration::from_secs(3600)).await;
        assert_eq!((&rig.probed().await.unwrap().route, rig.calls().len()), (&route, calls));
    }
}

#[tokio::test(start_paused = true)]
async fn only_an_agent_of_1_0_that_takes_subscriptions_is_known_to_outlive_its_streams() {
    let cases: [(_, &[&str], _); 3] = [
        ("1.0", &["GetTask", "SubscribeToTask"], true),
        ("1.0", &["GetTask", "SendStreamingMessage"], false),
        ("0.3", &["tasks/get", "tasks/resubscribe"], false),
    ];
    for (version, methods, outlives) in cases {
        assert_eq!(having(version, methods).probed().await.unwrap().outlives_streams, outlives);
    }
}

#[tokio::test(start_paused = true)]
async fn no_error_in_reply_to_a_message_changes_the_route() {
    for code in [-32601, -32004, -32009] {
        let rig = Rig::new(move |seen| error(if seen.body["params"]["id"].is_string() { -32001 } else { code }));
        let route = rig.probed().await.unwrap().route.clone();
        assert_eq!(rig.failure().await.kind, FailureKind::Refused);
        assert_eq!(rig.client.route_to_send(&CallContext::default()).await.unwrap().route, route);
    }
}

#[tokio::test(start_paused = true)]
async fn many_messages_share_the_calls_that_find_an_agent_away() {
    let rig = Rig::new(|_| http(502, ""));
    let routes = futures::future::join_all((0..100).map(|_| rig.probed())).await;
    assert!(routes.iter().all(|route| route.as_ref().is_err_and(|it| it.kind == FailureKind::Unreachable)));
    assert_eq!(rig.calls().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_agent_whose_reads_all_fail_still_gets_messages() {
    let reset = || Err(TransportError::Broken("reset".into()));
    let failing = Rig::new(|seen| if seen.rpc() == "GetTask" { http(503, "") } else { error(-32602) });
    for rig in [failing, Rig::new(move |_| reset())] {
        assert_eq!(rig.probed().await.unwrap().route.protocol, Protocol::V1);
    }
}
