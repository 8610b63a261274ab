//! What `docs/sdks.md` promises of each framework, with only `url` configured.

use a2a_ledger_tests::{AGENT, Framework, FrameworkAgent, Sandbox, eventually};
use serde_json::{Value, json};

const ANSWER: &str = "Booked: flight LH1166 arrives 18:40";

/// A command that is safe to repeat, whose message waits while the model is held.
fn slow(conversation: &str) -> [&str; 7] {
    ["--json", "send", conversation, AGENT, "slow", "--key", "once"]
}

struct Stage {
    framework: Framework,
    agent: FrameworkAgent,
    sandbox: Sandbox,
}

impl Stage {
    async fn send(&self, code: i32, conversation: &str, args: &[&str]) -> Value {
        self.sandbox.json(code, &[&["send", conversation, AGENT], args].concat()).await
    }

    /// What the model was shown while `act` ran.
    async fn model_calls_of(&self, act: impl Future<Output = ()>) -> Vec<String> {
        let before = self.agent.model_calls().len();
        act.await;
        self.agent.model_calls().split_off(before)
    }

    async fn answers_whole_and_is_told_a_fact(&self) {
        self.sandbox.json(0, &["fact", "booking", "seat", "14C", "--share", AGENT]).await;
        let calls = self.model_calls_of(async {
            let turn = self.send(0, "booking", &["book"]).await;
            assert_eq!((&turn["state"], &turn["text"]), (&json!("completed"), &json!(ANSWER)), "{turn:#}");
            if matches!(self.framework, Framework::Adk | Framework::Agno) {
                assert_eq!(turn["usage"], json!({"input_tokens": 11, "output_tokens": 7}));
            }
        });
        let calls = calls.await;
        assert!(matches!(&calls[..], [call] if call.contains("seat: 14C")), "{calls:?}");

        let shown = self.sandbox.run(&["send", "booking", AGENT, "and back"]).await.exits(0).stdout;
        assert_eq!(shown.matches(ANSWER).count(), 1, "{shown}");
        assert!(!shown.contains("The user wants"), "{shown}");
    }

    /// Repeats the slow message. The model is held until the new process has taken the turn up, so that it meets a
    /// task that is still working.
    async fn is_followed_to_its_end(&self, conversation: &str) {
        let again = self.sandbox.spawn(&slow(conversation));
        eventually(async || {
            self.sandbox.run(&["log", conversation]).await.exits(0).stdout.contains("turn_taken_up").then_some(())
        })
        .await;
        self.agent.release();
        let turn = again.finish().await.exits(0).json();
        assert_eq!((&turn["state"], &turn["text"]), (&json!("completed"), &json!(ANSWER)), "{turn:#}");
    }

    async fn survives_a_kill(&self) {
        let calls = self.model_calls_of(async {
            let before = self.agent.model_calls().len();
            self.agent.hold();
            let running = self.sandbox.spawn(&slow("killed"));
            self.sandbox.until_following("killed", 1).await;
            eventually(async || (self.agent.model_calls().len() > before).then_some(())).await;
            running.kill().await;

            // Agno cancels a run whose stream closes, and a kill closes it.
            if self.framework == Framework::Agno {
                let turn = self.sandbox.run(&slow("killed")).await.json();
                assert_eq!(turn["state"], "canceled", "{turn:#}");
                self.agent.release();
            } else {
                self.is_followed_to_its_end("killed").await;
            }
        });
        assert_eq!(calls.await.len(), 1);
    }

    async fn goes_on_unwatched(&self) {
        let calls = self.model_calls_of(async {
            self.agent.hold();
            self.send(0, "left", &["slow", "--key", "once", "--no-wait"]).await;
            self.is_followed_to_its_end("left").await;
        });
        assert_eq!(calls.await.len(), 1);
    }

    async fn has_its_approval_answered(&self) {
        let (granted, denied) = match self.framework {
            Framework::Adk => ("paid 129", "rejected"),
            Framework::Strands => ("paid 129", "not paid"),
            Framework::LangGraph => ("approval: yes", "approval: no"),
            _ => return,
        };
        for (verdict, sign) in [("yes", granted), ("no", denied)] {
            let asked = self.send(0, verdict, &["confirm"]).await;
            assert!(asked["question"].as_str().is_some_and(|question| question.contains("129")), "{asked:#}");
            assert_eq!((&asked["state"], &asked["text"]), (&json!("input_required"), &Value::Null), "{asked:#}");
            assert_eq!(self.sandbox.json(0, &["inbox"]).await["inbox"][0]["question"], asked["question"]);
            self.sandbox.json(0, &["fact", verdict, "seat", "14C", "--share", AGENT]).await;
            match self.framework {
                Framework::Adk => {
                    let refused = self.sandbox.run(&["--json", "send", verdict, AGENT, verdict]).await.json();
                    assert_eq!(refused["refused"]["reason"], "needs_confirm");
                }
                Framework::Strands => {
                    let refused = self.sandbox.run(&["--json", "send", verdict, AGENT, verdict]).await.json();
                    assert_eq!(refused["state"], "rejected", "{refused:#}");
                }
                _ => {}
            }

            let calls = self.model_calls_of(async {
                let turn = self.send(0, verdict, &["--confirm", verdict]).await;
                assert_eq!((&turn["state"], &turn["text"]), (&json!("completed"), &json!(ANSWER)), "{turn:#}");
            });
            let calls = calls.await;
            assert!(matches!(&calls[..], [call] if call.contains(sign) && !call.contains("Known facts")), "{calls:?}");
        }
    }
}

async fn holds(framework: Framework, options: &[&str]) {
    let stage = Stage { framework, agent: framework.start(options).await, sandbox: Sandbox::new() };
    stage.sandbox.configure_agent(stage.agent.url(), "");
    let check = &stage.sandbox.json(0, &["agents"]).await["agents"][AGENT];
    let lists = matches!(framework, Framework::Adk | Framework::Microsoft | Framework::LangGraph);
    let recovery = if lists { "by_scan" } else { "answers_only" };
    assert_eq!((&check["problem"], &check["recovery"]), (&Value::Null, &json!(recovery)));
    stage.answers_whole_and_is_told_a_fact().await;
    stage.survives_a_kill().await;
    stage.goes_on_unwatched().await;
    stage.has_its_approval_answered().await;
}

macro_rules! on {
    ($($name:ident: $framework:ident $($option:literal)*;)+) => {$(
        #[tokio::test]
        #[ignore = "needs the agents that tests/external.sh installs"]
        async fn $name() {
            holds(Framework::$framework, &[$($option),*]).await;
        }
    )+};
}

on! {
    adk: Adk;
    adk_with_tokens: Adk "--stream";
    adk_with_its_new_executor: Adk "--stream" "--new-executor";
    agno: Agno;
    langgraph: LangGraph;
    microsoft: Microsoft;
    microsoft_with_tokens_and_a_card_that_says_0_3: Microsoft "--stream" "--versionless-card";
    pydantic_ai: PydanticAi;
    strands: Strands;
    strands_with_chunks: Strands "--compliant";
}
