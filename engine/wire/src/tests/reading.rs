use projections::{Artifact, Usage};
use proptest::prelude::*;

use super::*;
use crate::{
    client::route,
    codec::{json, part, read_error, read_reply::ReplyReader},
};

fn read(result: Value) -> Option<Reply> {
    ReplyReader::new(Limits::new(), &About::default()).reply(result)
}

fn report(result: Value) -> TaskReport {
    match read(result) {
        Some(Reply::Task(report)) => report,
        other => panic!("not a task: {other:?}"),
    }
}

fn artifacts(result: Value) -> Vec<Artifact> {
    match report(result).updates.remove(0) {
        Update::Snapshot { artifacts, .. } => artifacts,
        other => panic!("not a snapshot: {other:?}"),
    }
}

#[test]
fn every_spelling_of_a_task_reads_the_same() {
    let v1 = json!({"task": {
        "id": "7", "contextId": "c",
        "status": {
            "state": "TASK_STATE_INPUT_REQUIRED", "timestamp": "2026-03-12T18:40:00Z",
            "message": {"messageId": "q", "role": "ROLE_AGENT", "parts": [{"text": "From?"}]},
        },
        "artifacts": [{"artifactId": "a", "parts": [{"url": "u", "mediaType": "image/png", "filename": "f"}]}],
    }});
    let v03 = json!({
        "kind": "task", "id": "7", "contextId": "c",
        "status": {
            "state": "input-required", "timestamp": "2026-03-12T19:40:00.000000+01:00",
            "message": {"kind": "message", "messageId": "q", "parts": [{"kind": "text", "text": "From?", "metadata": null}]},
        },
        "artifacts": [{"artifactId": "a", "parts": [{"kind": "file", "file": {"uri": "u", "mimeType": "image/png", "name": "f"}}]}],
    });
    let bent = json!({
        "id": 7, "context_id": "c", "history": null,
        "status": {"state": 6, "timestamp": "2026-03-12T18:40:00", "update": {"message_id": "q", "content": "From?"}},
        "artifacts": {"artifact_id": "a", "name": "", "parts": [{"url": "u", "media_type": "image/png", "filename": "f", "data": null}]},
    });
    let expected = report(v1);
    assert_eq!(state_of(&expected), TaskState::InputRequired);
    assert_eq!([report(v03), report(bent)], [expected.clone(), expected]);
}

#[test]
fn what_protobuf_leaves_out_has_its_default() {
    let bare = report(json!({"artifactUpdate": {"taskId": "t1", "contextId": "", "artifact": {"artifactId": "a"}}}));
    assert_eq!(
        (bare.context, bare.updates),
        (None, vec![Update::Chunk { artifact: Artifact::new("a", vec![]), append: false, annotation: None }])
    );
    assert_eq!(state_of(&report(json!({"task": {"id": "t1", "status": {}}}))), TaskState::Unknown);
}

#[test]
fn what_we_do_not_know_is_kept_and_never_taken_for_success() {
    let part = json!({"kind": "hologram", "depth": 3});
    let task = json!({
        "id": "t1", "status": {"state": "TASK_STATE_ALMOST_COMPLETED"},
        "artifacts": [{"artifactId": "a", "mood": "sunny", "parts": [part]}],
    });
    assert_eq!(state_of(&report(task.clone())), TaskState::Unknown);
    let artifact = &artifacts(task)[0];
    assert_eq!((json!(artifact.parts), &artifact.extra["mood"]), (json!([part]), &json!("sunny")));
}

#[test]
fn broken_characters_cost_only_themselves() {
    let parsed = json::parse(b"[\"a\\ud83d\", \"\\ude00b \\ud83d\\ude00 \\\\ud83d\", \"\xff\"]", &Limits::new());
    assert_eq!(parsed.unwrap(), json!(["a\u{fffd}", "\u{fffd}b \u{1f600} \\ud83d", "\u{fffd}"]));
    assert_eq!(json::printable(b"a\xffb"), "a\\xFFb");
}

#[test]
fn a_key_that_our_json_library_reserves_cannot_make_a_record_unreadable() {
    for key in
        ["$serde_json::private::RawValue", "$serde_json::private::Number", "\\u0024serde\\u005fjson::private::RawValue"]
    {
        let parsed = json::parse(format!(r#"{{"a": 1, "{key}": "["}}"#).as_bytes(), &Limits::new()).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&parsed.to_string()).unwrap(), parsed);
    }
}

#[test]
fn large_integers_are_unchanged() {
    let wide = "123456789012345678901234567890";
    let data = format!("[9007199254740993,{},{},{wide}]", u64::MAX, i64::MIN);
    let text = format!(r#"{{"id": "t", "status": {{}}, "artifacts": [{{"parts": [{{"data": {data}}}]}}]}}"#);
    let artifacts = artifacts(json::parse(text.as_bytes(), &Limits::new()).unwrap());
    assert_eq!(artifacts[0].data().unwrap().to_string(), data);
}

#[test]
fn no_build_reads_a_number_that_another_could_not() {
    for number in ["1e999", "-1e999", &"9".repeat(400)] {
        let parsed = json::parse(format!(r#"{{"a": [{number}]}}"#).as_bytes(), &Limits::new());
        assert_eq!(parsed, Err(json::BadJson::NotJson));
    }
}

#[test]
fn a_stated_total_of_tokens_is_not_added_to_its_parts() {
    let said = |id, input| json!({"messageId": id, "metadata": {"usage": {"input_tokens": input}}});
    let mut task = json!({"id": "t", "status": {"message": said("b", 5)}, "history": [said("a", 10), said("b", 5)]});
    assert_eq!(report(task.clone()).usage, Some(Usage::new(Some(15), None)));
    task["metadata"] = json!({"usage": {"promptTokenCount": 15.0, "candidatesTokenCount": "4"}});
    assert_eq!(report(task.clone()).usage, Some(Usage::new(Some(15), Some(4))));
    // These count one call of the model, so they are not the task's total.
    for place in ["adk_usage_metadata", "kagent_usage_metadata"] {
        let read = report(json!({"id": "t", "status": {}, "metadata": {place: {"promptTokenCount": 7}}}));
        assert_eq!((read.usage, read.turn_usage), (None, Some(Usage::new(Some(7), None))));
    }
    assert_eq!(report(super::task("COMPLETED")).usage, None);
}

#[tokio::test(start_paused = true)]
async fn a_remote_task_has_a_short_history_and_a_lost_one_says_so() {
    let mut long = task("WORKING");
    long["history"] =
        (0..30).map(|n| json!({"messageId": n, "role": if n % 2 == 0 { "user" } else { "ROLE_AGENT" }})).collect();
    let mut answers = [result(long), error(-32001)].into_iter();
    let rig = Rig::new(move |_| answers.next().unwrap());
    let remote = async || rig.client.remote(&"t1".into(), &CallContext::default()).await.unwrap();
    let shown = remote().await;
    assert_eq!((shown.state, shown.history.len(), shown.history[9].from_agent), (TaskState::Working, 10, true));
    assert_eq!(remote().await.state, TaskState::Lost);
}

/// JSON made of A2A's own words, so that it gets deep into the readers.
fn almost_a2a() -> impl Strategy<Value = Value> {
    let words: Vec<_> =
        "task id taskId status state message parts content artifact artifacts artifactUpdate statusUpdate \
        kind text data file bytes metadata usage input_tokens history append result error code details reason role \
        timestamp completed url supportedInterfaces capabilities extensions"
            .split_whitespace()
            .collect();
    let word = prop::sample::select(words);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        word.clone().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 200, 12, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            4 => prop::collection::vec((word.clone(), inner), 0..12).prop_map(Value::from_iter),
        ]
    })
}

fn read_everything(bytes: &[u8]) {
    let limits = Limits::new().artifact(40);
    let Ok(mut value) = Concealer::of(&["t".into(), "1".into()]).document(bytes, &limits).value else { return };
    let connection = Agent::new(URL).connection;
    let _ = route::route(&value, &connection, &route::Addresses::new(&connection).unwrap());
    let _ = read_error::result_of(http::StatusCode::OK, &http::HeaderMap::new(), value.clone());
    part::unwrap_proto(&mut value, Dialect::Proto);
    let task =
        json!({"kind": "task", "id": "t", "status": value, "artifacts": [value, {"parts": value}], "history": [value]});
    let mut reader = ReplyReader::new(limits, &About::default());
    for reply in [value.clone(), task, value].into_iter().filter_map(|result| reader.reply(result)) {
        let stored = serde_json::to_string(&reply).unwrap();
        assert_eq!(serde_json::from_str::<Reply>(&stored).unwrap(), reply);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_json_is_read_without_panic_into_something_that_can_be_stored(value in almost_a2a()) {
        read_everything(value.to_string().as_bytes());
    }

    #[test]
    fn damaged_json_is_read_without_panic(
        value in almost_a2a(),
        at in any::<prop::sample::Index>(),
        junk in prop_oneof![prop::collection::vec(any::<u8>(), 0..6), r#"(\\u|\\|"|d8|dc|00|é|\$|\[){0,8}"#.prop_map(String::into_bytes)],
    ) {
        let mut bytes = value.to_string().into_bytes();
        let at = at.index(bytes.len());
        bytes.splice(at..at, junk);
        read_everything(&bytes);
    }
}
