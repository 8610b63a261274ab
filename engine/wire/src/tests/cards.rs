use projections::{Binding, ContextIds, Policy, Protocol};

use super::*;

async fn route(agent: impl Into<Agent>, card: Value) -> Result<Route, Failure> {
    Rig::with(agent, card, |_| http(404, "")).route().await
}

#[tokio::test(start_paused = true)]
async fn the_first_interface_that_we_speak_is_used_unless_a_binding_is_set() {
    let card = json!({"supportedInterfaces": [
        {"url": "agent.test:50051", "protocolBinding": "GRPC", "protocolVersion": "1.0"},
        {"url": format!("{URL}/next"), "protocolBinding": "JSONRPC", "protocolVersion": "2.0"},
        {"url": format!("{URL}/rest"), "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0", "tenant": "acme"},
        {"url": "/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "0.3"},
    ]});
    let first = route(URL, card.clone()).await.unwrap();
    assert_eq!((first.binding, first.protocol, first.tenant.as_deref()), (Binding::Rest, Protocol::V1, Some("acme")));
    assert!(!first.streaming);
    let chosen = route(Agent::new(URL).binding(Binding::JsonRpc), card).await.unwrap();
    assert_eq!((chosen.endpoint, chosen.protocol), (format!("{URL}/rpc"), Protocol::V03));
}

#[tokio::test(start_paused = true)]
async fn a_card_of_0_3_is_read_with_its_additional_interfaces() {
    let card = json!({
        "url": URL, "protocolVersion": "0.3.0", "additionalInterfaces": [{"url": format!("{URL}/v1"), "transport": "HTTP+JSON"}],
    });
    let plain = route(URL, card.clone()).await.unwrap();
    assert_eq!((plain.binding, plain.protocol), (Binding::JsonRpc, Protocol::V03));
    assert_eq!(route(Agent::new(URL).binding(Binding::Rest), card).await.unwrap().endpoint, format!("{URL}/v1"));
}

#[tokio::test(start_paused = true)]
async fn another_origin_is_refused_unless_configured() {
    let secure = "https://agent.test:9001";
    for named in [
        "http://agent.test:9001/a2a",
        "https://other.test:9001/a2a",
        "https://agent.test/a2a",
        "https://localhost:1/a2a",
    ] {
        let failure = route(secure, card_at(named, "JSONRPC", "1.0")).await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Unsendable);
        assert!(failure.detail.contains("`endpoint`") && failure.detail.contains(named), "{}", failure.detail);
        let configured = route(Agent::new(secure).endpoint(named), card_at(named, "JSONRPC", "1.0")).await;
        assert_eq!(configured.unwrap().endpoint, named);
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_on_record_cannot_lead_to_another_origin() {
    let rig = Rig::new(|_| error(-32603));
    let mut route = rig.route().await.unwrap();
    route.endpoint = format!("{URL}0/a2a");
    let outgoing = Outgoing {
        message_id: &"m".into(),
        context: None,
        task: None,
        references: &[],
        parts: vec![],
        extras: &Extras::default(),
        streams: true,
        push: None,
    };
    assert_eq!(rig.client.encode(&route, &outgoing).unwrap_err().kind, FailureKind::Unsendable);
}

#[tokio::test(start_paused = true)]
async fn a_wildcard_or_loopback_host_on_the_same_port_means_the_configured_host() {
    for configured in [URL, "http://127.0.0.1:9001", "http://[::1]:9001"] {
        for host in ["0.0.0.0", "[::]", "localhost", "127.0.0.1", "[::1]"] {
            let route = route(configured, card_at(&format!("http://{host}:9001/a2a"), "JSONRPC", "1.0")).await;
            assert_eq!(route.unwrap().endpoint, format!("{configured}/a2a"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_card_is_found_wherever_agents_keep_it() {
    for (configured, served) in [
        ("/cards/flights?v=2&k=a%2Fb", "/cards/flights?v=2&k=a%2Fb"),
        ("/cards/flights.json", "/cards/flights.json"),
        ("/cards/flights.json/", "/cards/flights.json"),
        ("/cards/flights", "/cards/flights"),
        ("/flights/", "/flights/.well-known/agent-card.json"),
        ("", "/.well-known/agent.json"),
    ] {
        let rig = Rig::raw(format!("{URL}{configured}"), move |seen| match seen.url == format!("{URL}{served}") {
            true => http(200, card("JSONRPC", "1.0")),
            false => http(404, ""),
        });
        assert!(rig.route().await.is_ok(), "{configured}: {:?}", rig.seen());
    }
}

#[tokio::test(start_paused = true)]
async fn a_card_is_followed_only_within_its_origin() {
    for (location, followed) in [("/moved", true), ("http://other.test/moved", false)] {
        let rig = Rig::raw(URL, move |seen| match seen.url.ends_with("/moved") {
            true => http(200, card("JSONRPC", "1.0")),
            false => with_header(http(302, ""), "location", location),
        });
        assert_eq!(rig.route().await.is_ok(), followed);
        assert!(rig.seen().iter().all(|seen| seen.url.starts_with(URL)));
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_not_a_card_gets_an_error_that_hides_the_query() {
    for body in ["<html>", "{}", "[]"] {
        let failure = Rig::raw(format!("{URL}/card?key=hunter2"), move |_| http(200, body)).route().await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Unsendable);
        assert!(failure.detail.contains("not an agent card") && !failure.detail.contains("hunter2"));
    }
}

#[test]
fn bad_settings_are_named_and_not_quoted() {
    for (agent, named) in [
        (Agent::new("agent.test:9001"), "`url`"),
        (Agent::new("http://me:hunter2@agent.test"), "password"),
        (Agent::new(URL).endpoint("ftp://agent.test"), "`endpoint`"),
        (Agent::new(URL).timeout(Duration::ZERO), "`timeout`"),
        (Agent::new(URL).credentials(crate::agent::Credentials::bearer("hunter2\r\nx")), "character"),
        (Agent::new(URL).credentials(crate::agent::Credentials::bearer(" ")), "empty"),
        (Agent::new(URL).tls(tls::Tls::new().ca("hunter2")), "PEM"),
        (Agent::new(URL).tls(tls::Tls::new().identity("", "hunter2")), "PEM"),
    ] {
        let error = Client::new("agent", &agent, None).err().unwrap();
        assert!(error.contains(named) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_required_extension_must_be_configured_and_is_then_announced() {
    for (version, header) in [("1.0", "a2a-extensions"), ("0.3", "x-a2a-extensions")] {
        let mut card = card("JSONRPC", version);
        card["capabilities"]["extensions"] = json!([{"uri": "urn:optional"}, {"uri": "urn:pay", "required": true}]);
        assert!(route(URL, card.clone()).await.unwrap_err().detail.contains("urn:pay"));
        let rig = Rig::with(Agent::new(URL).extension("urn:pay"), card, |_| result(task("WORKING")));
        rig.get().await.unwrap();
        assert_eq!(rig.calls()[0].header(header), Some("urn:pay"));
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_callers_share_one_fetch_and_one_failure() {
    for status in [200, 500] {
        let rig = Rig::raw(URL, move |_| http(status, card("JSONRPC", "1.0")));
        let routes = futures::future::join_all((0..50).map(|_| rig.route())).await;
        assert!(routes.iter().all(|route| route.is_ok() == (status == 200)));
        assert_eq!(rig.seen().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_card_is_refreshed_and_outlives_a_failed_refresh() {
    let mut answers = [(200, "1.0"), (500, "1.0"), (200, "0.3")].into_iter();
    let rig =
        Rig::raw(URL, move |_| answers.next().map(|(status, version)| http(status, card("JSONRPC", version))).unwrap());
    let first = rig.route().await.unwrap();
    assert!(rig.client.cached_route().is_some());
    tokio::time::advance(Duration::from_secs(301)).await;
    assert!(rig.client.cached_route().is_none());
    assert_eq!(rig.route().await.unwrap(), first);
    tokio::time::advance(Duration::from_secs(6)).await;
    let changed = rig.route().await.unwrap();
    assert_eq!(changed.protocol, Protocol::V03);
    assert_ne!(changed.card, first.card);
}

#[tokio::test(start_paused = true)]
async fn a_check_says_what_can_be_recovered() {
    let listing = Rig::new(|_| result(json!({})));
    let check = listing.client.check(&Policy::DEFAULT).await;
    assert_eq!((check.recovery, check.title.as_deref()), (Recoverability::ByScan, Some("flights")));
    assert!(check.advice[0].contains("context_id"));
    let by_client = Policy { context_id: ContextIds::Client, ..Policy::DEFAULT };
    assert_eq!(listing.client.check(&by_client).await.recovery, Recoverability::ByContext);

    let unlisted = Rig::new(|seen| error(if seen.rpc() == "GetTask" { -32001 } else { -32601 }));
    let check = unlisted.client.check(&Policy::DEFAULT).await;
    assert_eq!((check.recovery, check.problem), (Recoverability::AnswersOnly, None));

    let broken = Rig::new(|seen| error(if seen.rpc() == "GetTask" { -32001 } else { -32603 }));
    let check = broken.client.check(&Policy::DEFAULT).await;
    assert_eq!((check.recovery, check.problem), (Recoverability::Unknown, None));
    assert!(check.advice[0].contains("Listing its tasks failed"));

    for (status, problem) in [(404, "does not speak A2A"), (401, "credentials")] {
        let check = Rig::new(move |_| http(status, "")).client.check(&Policy::DEFAULT).await;
        assert_eq!(check.recovery, Recoverability::Unknown);
        assert!(check.problem.unwrap().contains(problem));
    }
}
