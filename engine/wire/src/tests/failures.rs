use FailureKind::{Busy, Refused, Unknown, Unreachable, Unsendable};
use projections::{CancelReply, Protocol};

use super::*;
use crate::agent::Limits;

async fn failure_from(answer: Answer) -> Failure {
    let mut answer = Some(answer);
    Rig::new(move |_| answer.take().expect("a message is sent once")).failure().await
}

#[tokio::test(start_paused = true)]
async fn a_failure_claims_no_more_than_it_proves() {
    let cut = stream::iter([Ok("{\"resu".into()), Err("reset".to_owned())]);
    let cases = [
        (Err(TransportError::NotSent("refused".into())), Unreachable),
        (Err(TransportError::Broken("reset".into())), Unknown),
        (response(200, "application/json", cut), Unknown),
        (response(200, "application/json", stream::pending()), Unknown),
        (events(stream::pending()), Unknown),
        (events(stream::empty()), Unknown),
        (http(200, "<html>"), Unknown),
        (http(202, ""), Unknown),
        (result(json!({"unheard": "of"})), Unknown),
        (result(Value::Null), Unknown),
        (error(-32603), Unknown),
        (error(-32006), Unknown),
        (error(-32000), Unknown),
        (error(-32602), Refused),
        (error(-32005), Refused),
        (http(303, ""), Unknown),
        (http(307, ""), Refused),
        (http(400, json!({"code": -32603, "message": "oops"})), Unknown),
        (http(401, json!({"code": -32603, "message": "who?"})), Refused),
        (error(-31401), Refused),
        (error(-31403), Refused),
        (http(408, ""), Unknown),
        (http(409, ""), Busy),
        (http(409, json!({"detail": "duplicate key"})), Refused),
        (http(200, json!({"error": {"code": -32603, "message": "bank: operation in progress"}})), Unknown),
        (http(409, json!({"code": -32002, "message": "no"})), Refused),
        (http(413, "<html>Payload Too Large"), Refused),
        (http(429, ""), Busy),
        (http(500, ""), Unknown),
        (http(502, ""), Unknown),
        (http(503, ""), Unknown),
        (with_header(http(503, ""), "retry-after", "1"), Busy),
        (with_header(http(504, ""), "retry-after", "1"), Unknown),
    ];
    for (index, (answer, kind)) in cases.into_iter().enumerate() {
        let failure = failure_from(answer).await;
        assert_eq!(failure.kind, kind, "case {index}: {failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_read_as_seconds_or_against_the_agents_date() {
    for (value, seconds) in
        [("7", Some(7)), ("Thu, 12 Mar 2026 18:40:30 GMT", Some(30)), ("1e30", Some(3600)), ("-1", None)]
    {
        let answer =
            with_header(with_header(http(429, ""), "retry-after", value), "date", "Thu, 12 Mar 2026 18:40:00 GMT");
        assert_eq!(failure_from(answer).await.retry_after, seconds.map(Duration::from_secs), "{value}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_streaming_call_may_be_answered_by_an_error_in_any_frame() {
    let body = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "no"}});
    let framed = events(stream::iter([Ok(format!("event: error\ndata: {body}\n\n").into())]));
    let mislabelled = events(stream::iter([Ok(body.to_string().into())]));
    for answer in [error(-32602), framed, mislabelled] {
        let failure = failure_from(answer).await;
        assert_eq!((failure.kind, failure.code), (Refused, Some(-32602)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_with_no_time_left_is_not_made() {
    let rig = Rig::new(|_| result(task("WORKING")));
    let sent = rig.send_for(&CallContext { within: Some(Duration::ZERO), ..CallContext::default() }).await;
    assert_eq!(sent.value.err().unwrap().kind, Unreachable);
    assert!(rig.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn only_the_agent_itself_can_say_that_a_task_is_gone() {
    let reason = json!({"error": {"code": 404, "details": [{"reason": "TASK_NOT_FOUND"}]}});
    let cases = [
        (404, reason, true),
        (404, json!({"code": -32001, "message": "?"}), true),
        (404, json!({"message": "Task not found"}), true),
        (404, json!({"type": "https://a2a-protocol.org/errors/task-not-found"}), true),
        (404, json!({"detail": "Not Found"}), false),
        (404, json!("nginx"), false),
        (403, json!({"code": -32001, "message": "not yours"}), false),
        (200, json!({"id": "another", "status": {"state": "TASK_STATE_COMPLETED"}}), false),
    ];
    for (status, body, gone) in cases {
        let sent = body.clone();
        let read = Rig::with(URL, card("HTTP+JSON", "1.0"), move |_| http(status, &sent)).get().await;
        assert_eq!(read.unwrap_err() == ReadError::Gone, gone, "{body}");
    }
}

fn speaks_0_3(seen: &Seen) -> Answer {
    if seen.rpc().contains('/') {
        result(json!({"kind": "task", "id": "t1", "status": {"state": "working"}}))
    } else {
        error(-32601)
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_falls_back_too_as_it_must_after_a_restart() {
    let rig = Rig::new(speaks_0_3);
    assert_eq!(state_of(&rig.get().await.unwrap()), TaskState::Working);
    assert_eq!(rig.route().await.unwrap().protocol, Protocol::V03);
}

#[tokio::test(start_paused = true)]
async fn there_is_no_fallback_after_a_timeout() {
    let rig = Rig::new(|_| events(stream::pending()));
    assert_eq!(rig.failure().await.kind, Unknown);
    assert_eq!(rig.route().await.unwrap().protocol, Protocol::V1);
}

#[tokio::test(start_paused = true)]
async fn there_is_no_fallback_and_no_repeat_after_an_error_whose_reason_was_lost() {
    let bodies: [fn() -> Body; 2] = [|| stream::iter([Err("reset".to_owned())]).boxed(), || stream::pending().boxed()];
    for (status, body) in [404, 405, 501].into_iter().flat_map(|status| bodies.map(|body| (status, body))) {
        let rig = Rig::with(URL, card("HTTP+JSON", "1.0"), move |_| response(status, "application/json", body()));
        assert_eq!(rig.failure().await.kind, Unknown);
        assert_eq!(rig.route().await.unwrap().protocol, Protocol::V1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_is_accepted_refused_or_unknown() {
    let mut answers = [result(task("WORKING")), error(-32002), http(502, "")].into_iter();
    let rig = Rig::new(move |_| answers.next().unwrap());
    let cancel = async || rig.client.cancel(&"t1".into(), &CallContext::default()).await.value;
    assert!(matches!(
        [cancel().await, cancel().await, cancel().await],
        [CancelReply::Accepted, CancelReply::Refused(_), CancelReply::Failed(_)]
    ));
}

#[tokio::test(start_paused = true)]
async fn a_message_over_a_limit_is_never_sent() {
    let rig =
        Rig::with(Agent::new(URL).limits(Limits::new().message(1000).depth(10)), card("JSONRPC", "1.0"), |_| error(0));
    let deep = (0..10).fold(json!(1), |inner, _| json!([inner]));
    for (part, limit) in [(Part::text("x".repeat(1000)), "limits.message"), (Part::data(deep), "limits.depth")] {
        let failure = rig.encode(&[part]).await.unwrap_err();
        assert!(failure.kind == Unsendable && failure.detail.contains(limit), "{failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_over_a_limit_is_cut_off_and_leaves_the_message_in_doubt() {
    let endless = || stream::repeat(Ok(Bytes::from_static(&[b'1'; 1024])));
    let cases = [
        (response(200, "application/json", endless()), "limits.reply"),
        (events(endless()), "limits.frame"),
        (http(200, "[".repeat(50_000)), "limits.depth"),
        (http(200, json!(vec![0; 2000])), "limits.values"),
    ];
    for (answer, limit) in cases {
        let (agent, mut answer) =
            (Agent::new(URL).limits(Limits::new().reply(100_000).frame(100_000).values(1000)), Some(answer));
        let sent =
            Rig::with(agent.streaming(false), card("JSONRPC", "1.0"), move |_| answer.take().unwrap()).send().await;
        let failure = sent.value.err().unwrap();
        assert!(failure.kind == Unknown && failure.detail.contains(limit), "{failure:?}");
        assert!(sent.wire[0].body.len() <= 4096);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_keep_away_for_as_long_as_the_agent_asks_but_a_cancel_does_not() {
    let mut busy = Some(with_header(http(429, ""), "retry-after", "100"));
    let rig = Rig::new(move |_| busy.take().unwrap_or_else(|| result(task("WORKING"))));
    let start = tokio::time::Instant::now();
    assert!(rig.get().await.is_err() && rig.get().await.is_err());
    assert_eq!(rig.client.cancel(&"t1".into(), &CallContext::default()).await.value, CancelReply::Accepted);
    tokio::time::advance(Duration::from_secs(80)).await;
    assert!(rig.get().await.is_ok());
    assert!(start.elapsed() >= Duration::from_secs(100));
    assert_eq!(rig.calls().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_long_explanation_is_quoted_whole_or_not_at_all() {
    for (length, quoted) in [(4000, true), (5000, false)] {
        let said = format!("{} DE89370400440532013000", "x".repeat(length));
        let failure = failure_from(http(400, json!({ "message": said }))).await;
        assert_eq!((failure.detail.contains(&said), failure.detail.contains("xx")), (quoted, quoted));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_forgotten_before_its_history_is_read_does_not_pass_for_whole() {
    let last_words = json!([{"messageId": "s2", "role": "ROLE_AGENT", "parts": [{"text": "but not paid"}]}]);
    for (state, history, history_lost) in [
        ("COMPLETED", last_words, Some(true)),
        ("COMPLETED", json!([]), Some(true)),
        ("INPUT_REQUIRED", json!([]), None),
    ] {
        let mut shown = task(state);
        shown["history"] = history;
        let mut first = Some(shown);
        let gone = r#"{"jsonrpc": "2.0", "id": 1, "error": {"code": -32001, "message": "No"}}"#;
        let rig = Rig::new(move |_| first.take().map_or_else(|| http(200, gone), result));
        let mut call = CallContext::default();
        call.about.message = Some("m1".into());
        let read = rig.client.get_task(&"t1".into(), &call).await.value;
        assert!(matches!(read, Ok(_) | Err(ReadError::Gone)));
        assert_eq!(read.ok().map(|report| report.history_lost), history_lost, "{state}");
    }
}
