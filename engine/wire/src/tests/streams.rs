use proptest::prelude::*;

use super::*;
use crate::codec::frames::FrameDecoder;

fn streaming(
    agent: impl Into<Agent>,
    body: impl futures::Stream<Item = Result<Bytes, String>> + Send + 'static,
) -> Rig {
    let mut answer = Some(events(body));
    Rig::with(agent, card("JSONRPC", "1.0"), move |_| answer.take().unwrap())
}

/// One event a second.
fn slowly(results: Vec<Value>) -> impl futures::Stream<Item = Result<Bytes, String>> {
    stream::iter(results).then(|result| tokio::time::sleep(Duration::from_secs(1)).map(|()| frame(result)))
}

fn artifact(reports: &[TaskReport]) -> Vec<Part> {
    let mut parts = Vec::new();
    for update in reports.iter().flat_map(|report| &report.updates) {
        if let Update::Chunk { artifact, append, .. } = update {
            parts.truncate(if *append { usize::MAX } else { 0 });
            parts.extend(artifact.parts.iter().cloned());
        }
    }
    parts
}

#[tokio::test(start_paused = true)]
async fn what_has_arrived_comes_as_one_batch_with_appends_run_together() {
    let results = [
        json!({"task": task("SUBMITTED")}),
        chunk("x", false),
        chunk("a", false),
        chunk("b", true),
        status("COMPLETED"),
    ];
    let rig = streaming(URL, stream::iter(results.map(frame)).chain(stream::pending()));
    let sent = rig.send().await;
    let (Reply::Task(report), None) = sent.value.unwrap() else { panic!("not an ended task") };
    assert_eq!((report.updates.len(), state_of(&report)), (4, TaskState::Completed));
    assert_eq!(artifact(&[report]), ["a".into(), "b".into()]);
    assert_eq!(sent.wire[0].body.lines().count(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_chunks_arrive_whole_in_bounded_batches() {
    let [head, tail] = [
        "data: {\"artifactUpdate\":{\"taskId\":\"t1\",\"append\":true,\"artifact\":{\"artifactId\":\"a\",\"parts\":[{\"text\":\"",
        "\"}]}}}\n\n",
    ];
    let chunks = stream::iter(0..100_000).map(move |n| Ok(format!("{head}{n}{tail}").into()));
    let reports = streaming(URL, chunks).reports().await;
    assert!(artifact(&reports).into_iter().eq((0..100_000).map(|n| Part::text(n.to_string()))));
    assert!((10..100).contains(&reports.len()), "{} batches", reports.len());
}

#[tokio::test(start_paused = true)]
async fn chunks_that_come_one_at_a_time_are_batched_even_if_the_wait_is_dropped() {
    let trickle =
        stream::iter(0..200).then(|_| tokio::time::sleep(Duration::from_millis(1)).map(|()| frame(chunk("a", true))));
    let opening = stream::iter([frame(status("WORKING"))]).chain(slowly(vec![json!({})]));
    let mut feed = streaming(URL, opening.chain(trickle)).send().await.value.unwrap().1.unwrap();
    let mut reports = Vec::new();
    loop {
        match tokio::time::timeout(Duration::from_millis(7), feed.next()).await {
            Ok(Some(report)) => reports.push(report.value),
            Ok(None) => break,
            Err(_) => {}
        }
    }
    assert_eq!((artifact(&reports).len(), reports.len()), (200, 10));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_cut_garbled_or_hangs_just_ends() {
    let pings =
        stream::repeat(()).then(|()| tokio::time::sleep(Duration::from_secs(1)).map(|()| Ok(": ping\n\n".into())));
    let endings = [
        stream::empty().boxed(),
        stream::iter([Ok("data: {\"resu".into()), Err("reset".to_owned())]).boxed(),
        stream::iter([Ok("data: {\"resu\n\n".into()), frame(chunk("after a gap", true))]).boxed(),
        stream::pending().boxed(),
        pings.boxed(),
    ];
    for ending in endings {
        let reports = streaming(URL, slowly(vec![status("WORKING"), chunk("a", false)]).chain(ending)).reports().await;
        assert_eq!((state_of(&reports[0]), artifact(&reports)), (TaskState::Working, vec!["a".into()]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_may_outlast_the_timeout() {
    let rig = streaming(Agent::new(URL).timeout(Duration::from_secs(2)), slowly(vec![chunk("a", true); 10]));
    assert_eq!(rig.reports().await.len(), 10);
}

#[tokio::test(start_paused = true)]
async fn events_of_other_tasks_and_unknown_kinds_are_passed_over() {
    let mut foreign = status("COMPLETED");
    foreign["statusUpdate"]["taskId"] = "t2".into();
    let results = vec![json!({"weather": "fine"}), status("WORKING"), foreign, status("FAILED")];
    let reports = streaming(URL, slowly(results)).reports().await;
    assert_eq!(reports.iter().map(state_of).collect::<Vec<_>>(), [TaskState::Working, TaskState::Failed]);
}

#[tokio::test(start_paused = true)]
async fn an_artifact_over_the_limit_becomes_a_note_and_ends_the_stream() {
    let endless = stream::repeat(frame(chunk("0123456789", true)));
    let reports = streaming(Agent::new(URL).limits(Limits::new().artifact(1000)), endless).reports().await;
    let [note] = &artifact(&reports)[..] else { panic!("not one part") };
    assert!(note.as_data().unwrap()["omitted"].as_str().unwrap().contains("limits.artifact"));
}

fn decode(bytes: &[u8], piece: usize, limit: usize) -> Vec<Vec<u8>> {
    let mut decoder = FrameDecoder::new(limit);
    let _ = bytes.chunks(piece).try_for_each(|piece| decoder.push(piece));
    std::iter::from_fn(|| decoder.pop()).collect()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_framing_that_the_standard_allows_gives_the_same_events(
        events in prop::collection::vec(prop::collection::vec("[a-zé:]?\\{[ a-zé:]{0,6}", 1..4), 0..5),
        ending in prop::sample::select(vec!["\n", "\r", "\r\n"]),
        noise in prop::sample::select(vec![":", ": data: no", "event: message", "id: 7", "retry: 10", "database: x"]),
        (space, mark, piece) in (" ?", "\u{feff}?", 1_usize..20),
    ) {
        let mut text = mark;
        for lines in &events {
            text.extend(lines.iter().map(|line| format!("data:{space}{line}{ending}{noise}{ending}")));
            text += &ending.repeat(2);
        }
        text += "data: never finished";
        let expected: Vec<_> = events.iter().map(|lines| lines.join("\n").into_bytes()).collect();
        prop_assert_eq!(decode(text.as_bytes(), piece, 1000), expected);
    }

    #[test]
    fn json_values_are_told_apart_however_they_are_laid_out(
        texts in prop::collection::vec(r#"[a-zé{}"\\\n]{0,6}"#, 1..5),
        between in prop::sample::select(vec!["", "\n", "\r\n", ",", "\u{1e}"]),
        piece in 1_usize..20,
    ) {
        let values: Vec<_> = texts.iter().map(|text| format!("{:#}", json!({"a": [{"b": text}]}))).collect();
        let expected: Vec<_> = values.iter().map(|value| value.clone().into_bytes()).collect();
        prop_assert_eq!(decode(values.join(between).as_bytes(), piece, 1000), expected);
    }

    #[test]
    fn any_bytes_decode_alike_however_they_are_cut(text in "(data|:| |\r|\n|\u{feff}|.){0,60}", piece in 1_usize..9) {
        prop_assert_eq!(decode(text.as_bytes(), piece, 24), decode(text.as_bytes(), usize::MAX, 24));
    }
}

#[tokio::test(start_paused = true)]
async fn no_token_of_a_secret_gets_out_and_a_pause_holds_nothing_back_for_long() {
    let tokens = ["Code ", "otp", "-1a", "2b", "3c4", "d", " accepted"];
    let chunks = tokens.iter().enumerate().map(|(index, token)| chunk(token, index > 0));
    let rig = streaming(URL, slowly(chunks.collect()).chain(stream::pending()));
    let key = [7; 32];
    let fingerprints = crate::fingerprints(&["otp-1a2b3c4d".into()], &[], &key);
    let call = CallContext::default();
    let sent = crate::SentSecrets { fingerprints: vec![(&fingerprints, true)], ..Default::default() };
    call.secrets.update(sent, Some(&key), &[]);

    let started = tokio::time::Instant::now();
    let sent = rig.send_for(&call).await;
    let (Reply::Task(first), Some(mut feed)) = sent.value.unwrap() else { panic!("not a stream") };
    let mut reports = vec![first];
    let mut evidence = sent.wire[0].body.clone();
    while artifact(&reports).len() < tokens.len() {
        let news = feed.next().await.unwrap();
        evidence.push_str(&news.wire[0].body);
        reports.push(news.value);
    }
    let shown = Part::joined_text(&artifact(&reports)).replace('\n', "");
    assert_eq!(shown, format!("Code {} accepted", "[concealed]".repeat(5)));
    assert!(!evidence.contains("otp") && !evidence.contains("3c4"), "{evidence}");
    assert!(started.elapsed() < Duration::from_secs(10));
}
