//! `ListTasks`.

use futures::future::join_all;

use super::*;

fn tasks(page: &Value) -> &[Value] {
    page["tasks"].as_array().unwrap()
}

fn ids(tasks: &[Value]) -> Vec<&str> {
    let mut ids: Vec<_> = tasks.iter().map(|task| task["id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    ids
}

async fn all_pages(caller: &Caller, mut params: Value) -> Vec<Value> {
    let mut all = Vec::new();
    loop {
        let page = caller.call("ListTasks", params.clone()).await;
        all.extend_from_slice(tasks(&page));
        if page["nextPageToken"] == "" {
            assert_eq!(page["totalSize"], all.len());
            assert!(all.is_sorted_by_key(|task| std::cmp::Reverse(task["status"]["timestamp"].to_string())));
            return all;
        }
        assert_eq!(params["pageSize"], tasks(&page).len());
        params["pageToken"] = page["nextPageToken"].clone();
    }
}

#[tokio::test]
async fn pages_hold_each_task_once_latest_first_under_every_filter() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, asker).await;
    let ana = served.caller("ana");
    // More than the index is read at once.
    let mut asked = Vec::new();
    for batch in 0..6 {
        let send =
            async |n: usize| ana.send(&format!("m{batch}-{n}"), "Lisbon", json!({"contextId": format!("c{n}")})).await;
        asked.extend(join_all((0..45).map(send)).await);
    }
    served.caller("bo").send("m1", "Porto", json!({"contextId": "c0"})).await;
    let latest = asked.iter().map(|task| task["status"]["timestamp"].as_str().unwrap()).max().unwrap();
    a2a_ledger_tests::wait_out(latest.parse().unwrap()).await;
    let mut done = Vec::new();
    for (n, task) in asked.iter().take(3).enumerate() {
        done.push(ana.send(&format!("a{n}"), "Berlin", in_task(task)).await);
    }

    let all = all_pages(&ana, json!({"pageSize": 100, "historyLength": 0})).await;
    assert_eq!((ids(&all), ids(&all[..3])), (ids(&asked), ids(&done)));
    assert_eq!((all[0].get("artifacts"), all[0].get("history")), (None, None));
    let completed =
        all_pages(&ana, json!({"pageSize": 2, "status": "TASK_STATE_COMPLETED", "includeArtifacts": true})).await;
    assert_eq!((ids(&completed), &*result(&completed[0])), (ids(&done), "Lisbon from Berlin"));
    let since = json!({"pageSize": 1, "statusTimestampAfter": done[0]["status"]["timestamp"]});
    assert_eq!(ids(&all_pages(&ana, since).await), ids(&done));
    let in_context: Vec<_> = asked.iter().step_by(45).cloned().collect();
    assert_eq!(ids(&all_pages(&ana, json!({"pageSize": 4, "contextId": "c0"})).await), ids(&in_context));
    let waiting = json!({"pageSize": 5, "contextId": "c0", "status": "TASK_STATE_INPUT_REQUIRED"});
    assert_eq!(ids(&all_pages(&ana, waiting).await), ids(&in_context[1..]));

    for bad in
        [json!({"pageSize": 101}), json!({"pageToken": "x"}), json!({"status": "done"}), json!({"historyLength": -1})]
    {
        assert_eq!(ana.error("ListTasks", bad).await, -32602);
    }
}
