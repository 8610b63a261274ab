use projections::Finding;

use super::*;
use crate::agent::Limits;

const NOW: u64 = 1_800_000_000_000;

fn sought(message: &str) -> SoughtMessage {
    SoughtMessage {
        message_id: message.into(),
        task: None,
        context: None,
        first_sent: Timestamp::from_millis(NOW),
        exhaustive: true,
    }
}

fn listed(number: usize, age: u64) -> Value {
    json!({
        "id": format!("t{number}"), "contextId": "c",
        "status": {"state": "TASK_STATE_COMPLETED", "timestamp": Timestamp::from_millis(NOW - age)},
        "history": [{"messageId": format!("m{number}"), "parts": [{"text": format!("private {number}.")}]}],
    })
}

/// Serves `tasks` through GetTask and a paged ListTasks.
fn serve(tasks: &[Value], seen: &Seen) -> Answer {
    let params = &seen.body["params"];
    if seen.rpc() == "GetTask" {
        return result(tasks.iter().find(|task| task["id"] == params["id"]).unwrap().clone());
    }
    let from = params["pageToken"].as_str().map_or(0, |token| token.parse().unwrap());
    let to = tasks.len().min(from + params["pageSize"].as_u64().unwrap() as usize);
    result(
        json!({"tasks": tasks[from..to], "nextPageToken": if to < tasks.len() { to.to_string() } else { String::new() }}),
    )
}

fn holding(limits: Limits, count: usize, age: impl Fn(u64) -> u64) -> Rig {
    let tasks: Vec<_> = (0..count).map(|number| listed(number, age(number as u64))).collect();
    Rig::with(Agent::new(URL).limits(limits), card("JSONRPC", "1.0"), move |seen| serve(&tasks, seen))
}

impl Rig {
    async fn search(&self, sought: SoughtMessage) -> Observed<Finding> {
        self.client.search(&sought, &CallContext::default()).await
    }

    fn listings(&self) -> usize {
        self.calls().iter().filter(|seen| seen.rpc() == "ListTasks").count()
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_is_found_on_a_later_page_and_only_its_task_is_kept() {
    let found = holding(Limits::new(), 350, |n| n).search(sought("m250")).await;
    assert!(matches!(&found.value, Finding::Found(report) if report.task == "t250"));
    let kept: String = found.wire.iter().map(|evidence| evidence.body.as_str()).collect();
    assert_eq!(kept.matches("private").count(), kept.matches("private 250.").count());
    assert_eq!(found.wire.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn many_doubts_share_one_scan() {
    let rig = holding(Limits::new(), 250, |n| n);
    let findings = futures::future::join_all((200..300).map(|n| rig.search(sought(&format!("m{n}"))))).await;
    assert!(findings[..50].iter().all(|found| matches!(found.value, Finding::Found(_))));
    assert!(findings[50..].iter().all(|found| found.value == Finding::Absent(None) && found.wire.is_empty()));
    assert_eq!(rig.listings(), 3 + 1);
}

#[tokio::test(start_paused = true)]
async fn a_scan_that_began_earlier_does_not_answer_a_later_doubt() {
    let mut tasks = Vec::new();
    let rig = Rig::new(move |seen| {
        let answer = serve(&tasks, seen);
        tasks = vec![listed(1, 0)];
        answer
    });
    rig.route().await.unwrap();
    let later = tokio::time::sleep(LATENCY / 2).then(|()| rig.search(sought("m1")));
    let (_, later) = tokio::join!(rig.search(sought("m0")), later);
    assert!(matches!(later.value, Finding::Found(_)));
}

#[tokio::test(start_paused = true)]
async fn a_scan_survives_the_caller_that_began_it() {
    let rig = holding(Limits::new(), 250, |n| n);
    let hasty = CallContext { within: Some(LATENCY * 2), ..CallContext::default() };
    let first = sought("m249");
    let (hasty, ignores_silence) = tokio::join!(biased; rig.client.search(&first, &hasty), rig.search(sought("m248")));
    assert!(matches!((hasty.value, ignores_silence.value), (Finding::Inconclusive(_), Finding::Found(_))));
}

#[tokio::test(start_paused = true)]
async fn a_scan_stops_at_old_tasks_but_allows_for_a_slow_clock_and_for_disorder() {
    let rig = holding(Limits::new(), 1000, |n| n * 2000);
    let quick = rig.search(SoughtMessage { exhaustive: false, ..sought("none") }).await.value;
    assert_eq!((quick, rig.listings()), (Finding::NotRecent, 2 + 1));
    assert_eq!(rig.search(sought("none")).await.value, Finding::Absent(None));
    let behind = holding(Limits::new(), 300, |n| 7_200_000 + n);
    let oldest_first = holding(Limits::new(), 300, |n| (300 - n) * 60_000);
    for rig in [behind, oldest_first] {
        assert!(matches!(rig.search(sought("m299")).await.value, Finding::Found(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_moves_to_the_front_while_we_page_is_found() {
    let mut tasks: Vec<_> = (0..150).map(|n| listed(n, 0)).collect();
    let rig = Rig::new(move |seen| {
        let answer = serve(&tasks, seen);
        tasks.sort_by_key(|task| task["id"] != "t120");
        answer
    });
    assert!(matches!(rig.search(sought("m120")).await.value, Finding::Found(_)));
}

#[tokio::test(start_paused = true)]
async fn a_search_that_is_cut_short_shows_nothing() {
    let rigs = [
        holding(Limits::new().pages(2), 250, |n| n),
        Rig::new(|_| result(json!({"tasks": [], "nextPageToken": "again"}))),
        Rig::new(|_| result(json!({"items": [], "nextPageToken": ""}))),
        Rig::new(|_| result(json!({"tasks": Vec::from_iter((0..100).map(|n| listed(n, 0)))}))),
        Rig::new(|seen| match seen.body["params"].get("pageToken") {
            Some(_) => result(json!({"tasks": []})),
            None => result(json!({"tasks": [listed(1, 0)], "nextPageToken": "2"})),
        }),
        Rig::new(|_| result(json!({"tasks": [{"id": "t", "history": [{"role": "ROLE_USER"}]}]}))),
        Rig::new(|_| http(500, "")),
        Rig::new(|_| http(401, "")),
    ];
    for rig in rigs {
        assert!(matches!(rig.search(sought("none")).await.value, Finding::Inconclusive(_)));
        assert!(rig.listings() <= 3, "two pages, and the first again");
    }
    assert_eq!(Rig::new(|_| error(-32601)).search(sought("none")).await.value, Finding::Unsupported);
    let protobuf = Rig::with(URL, card("HTTP+JSON", "0.3"), |_| http(500, ""));
    assert_eq!(protobuf.search(sought("none")).await.value, Finding::Unsupported);
}

#[tokio::test(start_paused = true)]
async fn pages_shrink_until_they_can_be_read() {
    let rig = holding(Limits::new().reply(5000), 100, |n| n);
    assert!(matches!(rig.search(sought("m99")).await.value, Finding::Found(_)));
}

#[tokio::test(start_paused = true)]
async fn a_listed_task_that_cannot_be_read_is_adopted_but_not_taken_as_finished() {
    let rig = Rig::new(|seen| if seen.rpc() == "GetTask" { http(500, "") } else { serve(&[listed(1, 0)], seen) });
    let Finding::Found(report) = rig.search(SoughtMessage { context: Some("c".into()), ..sought("m1") }).await.value
    else {
        panic!("not found")
    };
    assert_eq!((state_of(&report), &rig.calls()[0].body["params"]["contextId"]), (TaskState::Working, &json!("c")));
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_sought_in_the_whole_history_of_its_task() {
    let answer = |message| SoughtMessage { task: Some("t1".into()), ..sought(message) };
    let rig = holding(Limits::new(), 2, |n| n);
    assert!(matches!(rig.search(answer("m1")).await.value, Finding::Found(_)));
    assert!(matches!(rig.search(answer("m0")).await.value, Finding::Absent(Some(_))));
    assert_eq!(rig.calls()[0].body["params"], json!({"id": "t1", "historyLength": 100_000}));
    assert_eq!(Rig::new(|_| error(-32001)).search(answer("m1")).await.value, Finding::TaskGone);
}

#[tokio::test(start_paused = true)]
async fn a_task_with_no_time_is_found_behind_the_old_ones() {
    let mut tasks: Vec<_> = (0..500).map(|n| listed(n, n as u64 * 60_000)).collect();
    tasks[499]["status"]["timestamp"].take();
    let rig = Rig::new(move |seen| serve(&tasks, seen));
    assert!(matches!(rig.search(sought("m499")).await.value, Finding::Found(_)));
}

#[tokio::test(start_paused = true)]
async fn tasks_that_are_listed_without_history_are_read() {
    let tasks: Vec<_> = (0..5).map(|n| listed(n, 0)).collect();
    let mut bare = tasks.clone();
    bare.iter_mut().for_each(|task| drop(task["history"].take()));
    let rig = Rig::new(move |seen| serve(if seen.rpc() == "GetTask" { &tasks } else { &bare }, seen));
    assert!(matches!(rig.search(sought("m3")).await.value, Finding::Found(_)));
    assert_eq!(rig.search(sought("none")).await.value, Finding::Absent(None));
}
