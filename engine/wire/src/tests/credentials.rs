use projections::Finding;

use super::*;
use crate::agent::{CredentialSource, Credentials, OAuth2, Principal};

const SECRET: &str = "s3cr3t/+\u{e9}\"key";
const TOKEN_URL: &str = "http://login.test/token";

fn guarded(credentials: impl Into<Credentials>, script: impl FnMut(&Seen) -> Answer + Send + 'static) -> Rig {
    Rig::with(Agent::new(URL).credentials(credentials), card("JSONRPC", "1.0"), script)
}

fn shown(sent: Sent) -> String {
    format!("{:?} {:?}", sent.value.map(|(reply, _)| reply), sent.wire)
}

#[tokio::test(start_paused = true)]
async fn keys_go_where_they_are_configured_and_not_into_evidence() {
    let agent = Agent::new(URL)
        .credentials(Credentials::bearer("hunter1\n"))
        .credentials(Credentials::api_key("X-Key", "hunter2"))
        .credentials(Credentials::api_key_in_query("key", "hunter3&"))
        .credentials(Credentials::api_key_in_query("other", "hunter4"));
    assert!(!format!("{agent:?}").contains("hunter"));
    let rig = Rig::with(agent, card("JSONRPC", "1.0"), |seen| http(400, json!({"message": format!("{seen:?}")})));
    let evidence = rig.encode(&["hello".into()]).await.unwrap().evidence();
    assert!(!format!("{evidence:?} {}", shown(rig.send().await)).contains("hunter"));
    for seen in rig.seen() {
        assert_eq!((seen.header("authorization"), seen.header("x-key")), (Some("Bearer hunter1"), Some("hunter2")));
        assert!(seen.url.ends_with("?key=hunter3%26&other=hunter4"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_card_on_another_origin_than_the_endpoint_gets_no_credentials() {
    let agent = Agent::new("http://cdn.test").endpoint(URL).credentials(Credentials::bearer("hunter2"));
    let rig = Rig::with(agent, card("JSONRPC", "1.0"), |_| result(task("WORKING")));
    rig.get().await.unwrap();
    assert_eq!(rig.seen().iter().map(|seen| seen.header("authorization").is_some()).collect::<Vec<_>>(), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn an_echo_is_concealed_in_any_spelling_and_any_place() {
    let mut echo = task("COMPLETED");
    echo["artifacts"] = json!([{"name": SECRET, "parts": [
        {"text": format!("you said {SECRET}!")},
        {"data": {SECRET: 1, "id": SECRET, "nested": json!({"k": SECRET}).to_string()}},
        Part::bytes(SECRET),
        {"url": format!("https://x.test/?{}", url::form_urlencoded::byte_serialize(SECRET.as_bytes()).collect::<String>())},
    ]}]);
    let escaped = json!({"result": echo}).to_string().replace("s3cr3t", "\\u00733cr3t");
    let answers = [
        result(echo.clone()),
        http(200, escaped),
        events(stream::iter([frame(echo)])),
        http(200, json!({"error": {"code": -32602, "message": SECRET, "data": [SECRET]}})),
        http(400, json!({"error": {"reason": SECRET, "id": SECRET}})),
        http(500, format!("<html>{SECRET}</html>")),
    ];
    for answer in answers {
        let mut answer = Some(answer);
        let call = CallContext { secrets: watching(SECRET), ..CallContext::default() };
        let shown = shown(Rig::new(move |_| answer.take().unwrap()).send_for(&call).await);
        assert!(shown.contains("[concealed]") && !shown.contains("3cr3t") && !shown.contains("czNjcjN0"), "{shown}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_secret_is_concealed_without_harm_to_ids() {
    let mut echo = task("COMPLETED");
    echo["artifacts"] = json!([{"artifactId": "a1", "parts": [{"data": {"pin": 1.0, "price": 12}}]}]);
    let rig = Rig::new(move |_| result(echo.clone()));
    let secrets = watching("1");
    let report =
        rig.client.get_task(&"t1".into(), &CallContext { secrets, ..CallContext::default() }).await.value.unwrap();
    let Update::Snapshot { artifacts, .. } = &report.updates[0] else { panic!("not a snapshot") };
    assert_eq!(
        (artifacts[0].id.as_str(), artifacts[0].data()),
        ("a1", Some(&json!({"pin": "[concealed]", "price": 12})))
    );
}

#[test]
fn a_common_reply_is_concealed_as_a_word_and_a_code_wherever_it_is() {
    for (secret, said, kept) in [
        ("ok", "Booked, as you said ok.", "Booked, as you said [concealed]."),
        ("done", "done: abandoned", "[concealed]: abandoned"),
        ("1", "XA101 for 1", "XA101 for [concealed]"),
        ("4821", "pin%204821", "pin%20[concealed]"),
        ("4821", "order 148210, pin 4821", "order 148210, pin [concealed]"),
        ("secret", "key%3Dsecret", "key%3D[concealed]"),
    ] {
        assert_eq!(Concealer::of(&[secret.to_owned()]).text(said.to_owned()), kept);
    }
}

/// An authorization server that numbers its tokens, before an agent that rejects those in `revoked`.
fn oauth(revoked: &'static [&'static str]) -> Rig {
    let mut issued = 0;
    guarded(OAuth2::new(TOKEN_URL, "us", "hunter2").scope("a").scope("b"), move |seen| {
        if seen.url == TOKEN_URL {
            issued += 1;
            return http(200, json!({"access_token": format!("token-{issued}"), "expires_in": 100}));
        }
        let token = seen.header("authorization").unwrap();
        if revoked.contains(&token) { http(401, json!({"message": token})) } else { result(task("WORKING")) }
    })
}

#[tokio::test(start_paused = true)]
async fn a_token_is_shared_and_renewed_before_it_expires() {
    let rig = oauth(&[]);
    for (token, fetches) in [("Bearer token-1", 1), ("Bearer token-2", 2)] {
        futures::future::try_join_all((0..20).map(|_| rig.get())).await.unwrap();
        assert_eq!(rig.calls().last().unwrap().header("authorization"), Some(token));
        assert_eq!(rig.calls().iter().filter(|seen| seen.url == TOKEN_URL).count(), fetches);
        tokio::time::advance(Duration::from_secs(90)).await;
    }
    let asked = &rig.calls()[0];
    assert_eq!(asked.text, "grant_type=client_credentials&scope=a+b");
    assert_eq!(asked.header("authorization"), Some("Basic dXM6aHVudGVyMg=="));
}

#[tokio::test(start_paused = true)]
async fn a_revoked_token_is_replaced_once() {
    assert!(oauth(&["Bearer token-1"]).get().await.is_ok());
    let rig = oauth(&["Bearer token-1", "Bearer token-2"]);
    let failures = [rig.failure().await, rig.failure().await];
    assert_eq!(failures.each_ref().map(|failure| failure.kind), [FailureKind::Busy, FailureKind::Refused]);
    assert!(!format!("{failures:?}").contains("token-"));
}

#[tokio::test(start_paused = true)]
async fn without_a_token_nothing_is_sent() {
    for (status, kind) in [(401, FailureKind::Unsendable), (503, FailureKind::Unreachable)] {
        let rig = guarded(OAuth2::new(TOKEN_URL, "us", "hunter2"), move |_| {
            http(status, json!({"error": "invalid_client", "error_description": "hunter2 is wrong"}))
        });
        let failure = rig.route().await.unwrap_err();
        assert!(
            failure.kind == kind && failure.detail.contains("invalid_client") && !failure.detail.contains("hunter2")
        );
        assert!(rig.seen().len() <= 2 && rig.seen().iter().all(|seen| seen.url == TOKEN_URL));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_wants_the_secret_in_the_form_gets_it_there() {
    let rig =
        guarded(OAuth2::new(TOKEN_URL, "us", "hunter2"), |seen| match seen.text.ends_with("client_secret=hunter2") {
            true => http(200, json!({"access_token": "token"})),
            false => http(401, ""),
        });
    assert!(rig.route().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_wrong_scope_is_not_hidden_by_the_second_way_of_giving_the_secret() {
    let rig = guarded(OAuth2::new(TOKEN_URL, "us", "hunter2"), |seen| match seen.header("authorization") {
        Some(_) => http(400, json!({"error": "invalid_scope"})),
        None => http(401, json!({"error": "invalid_client"})),
    });
    assert!(rig.route().await.unwrap_err().detail.ends_with("invalid_scope"));
}

struct Vault;

impl CredentialSource for Vault {
    async fn credentials(&self, of: &Principal) -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Credentials::bearer(format!("key-of-{}", of.subjects().first().ok_or("nobody")?)))
    }
}

#[tokio::test(start_paused = true)]
async fn each_user_calls_and_searches_as_themselves() {
    let rig = guarded(Credentials::per_user(Vault), |_| result(json!({})));
    let call = |subjects: &[&str]| CallContext {
        conversation: "trip".into(),
        subjects: subjects.iter().map(|&subject| subject.to_owned()).collect(),
        ..CallContext::default()
    };
    let sought = SoughtMessage {
        message_id: "m".into(),
        task: None,
        context: None,
        first_sent: Timestamp::default(),
        exhaustive: true,
    };
    for found in
        futures::future::join_all([call(&["a"]), call(&["b"])].iter().map(|call| rig.client.search(&sought, call)))
            .await
    {
        assert_eq!(found.value, Finding::Absent(None));
    }
    assert_eq!(rig.send_for(&call(&[])).await.value.err().unwrap().kind, FailureKind::Unreachable);
    let calls = rig.calls();
    assert_eq!(
        calls.iter().flat_map(|seen| seen.header("authorization")).collect::<Vec<_>>(),
        ["Bearer key-of-a", "Bearer key-of-b"]
    );
}

fn watching(token: &str) -> std::sync::Arc<crate::Watchlist> {
    let watchlist = crate::Watchlist::default();
    watchlist.update(SentSecrets::default(), None, &[token.to_owned()]);
    watchlist.into()
}

#[test]
fn a_file_of_text_is_searched_as_text_and_any_other_is_not_spoiled_by_chance() {
    let mut parts = json!([Part::bytes("Your PIN: 4821"), {"raw": "////4821////"}]);
    assert!(Concealer::of(&["4821".to_owned()]).json(&mut parts));
    assert_eq!(parts, json!([Part::bytes("Your PIN: [concealed]"), {"raw": "////4821////"}]));
}

#[tokio::test(start_paused = true)]
async fn a_history_that_is_refused_for_a_bad_token_is_not_taken_for_none() {
    for (status, is_final) in [(401, false), (400, true)] {
        let mut reads = 0;
        let rig = Rig::new(move |_| {
            reads += 1;
            if reads == 1 { result(task("COMPLETED")) } else { http(status, "") }
        });
        let mut call = CallContext::default();
        call.about.message = Some("m1".into());
        let mut report = rig.client.get_whole_task(&"t1".into(), &call).await.value.unwrap();
        assert_eq!(rig.client.add_history(&mut report, &mut Vec::new(), &call).await.is_ok(), is_final);
    }
}
