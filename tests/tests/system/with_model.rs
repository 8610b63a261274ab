//! The model, from its download to a loop that only it can see.

use a2a_ledger::testing::{Steps, TestAgent};
use a2a_ledger_tests::{Sandbox, external};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the `semantic` build that `tests/external.sh model` makes"]
async fn a_paraphrase_escalates_and_the_verdict_is_on_record() {
    const QUESTIONS: [&str; 3] = ["What is your budget?", "When do you arrive?", "How much are you willing to spend?"];
    let agent = TestAgent::scripted(|message| Steps::new().ask(QUESTIONS[message.round])).start().await.unwrap();
    let sandbox = Sandbox::new();
    let model = external(".").join("model");
    let agents = format!("[agents.hotels]\nurl = \"{}\"\n", agent.url());

    sandbox.configure(format!("{agents}[loops]\nmodel = \"absent\""));
    assert!(sandbox.run(&["send", "trip", "hotels", "A room"]).await.exits(2).stderr.contains("fetch-model absent"));

    let other = tempfile::tempdir().unwrap();
    std::fs::write(other.path().join("config.json"), r#"{"model_type": "bert"}"#).unwrap();
    sandbox.configure(format!("{agents}[loops]\nmodel = {}", json!(other.path())));
    let said = sandbox.run(&["send", "trip", "hotels", "A room"]).await.exits(2).stderr;
    assert!(said.contains("DeBERTa-v3-base-mnli-fever-anli") && said.contains("a2a-ledger fetch-model"), "{said}");

    let fetch = ["fetch-model", model.to_str().unwrap()];
    sandbox.json(0, &fetch).await;
    assert_eq!(sandbox.json(0, &fetch).await["downloaded"], 0);

    let with_model = format!("{agents}[loops]\nmodel = {}", json!(model));
    for (id, configuration, exit) in [("without", &agents, 0), ("with", &with_model, 3)] {
        sandbox.configure(configuration);
        sandbox.json(0, &["send", id, "hotels", "A room"]).await;
        sandbox.json(0, &["send", id, "hotels", "100 euros"]).await;
        assert_eq!(sandbox.json(exit, &["send", id, "hotels", "On Monday"]).await["question"], QUESTIONS[2]);
    }

    sandbox.configure("");
    assert_eq!(sandbox.json(0, &["show", "with"]).await["escalations"][0]["reason"], "repeated_question");
    let log = sandbox.json(0, &["log", "with"]).await;
    let mut inputs = log["records"].as_array().unwrap().iter().flat_map(|record| record["inputs"].as_array().unwrap());
    assert!(inputs.any(|input| input["advised"]["advice"]["repeats"] == 1), "{log}");
}
