//! A conversation's page and its report, on a desktop, on a phone and on paper.

use a2a_ledger::Note;
use a2a_ledger_tests::Expect;

use super::script::Script;
use crate::console::report::{CLAIM, claim};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and Node: run tests/external.sh"]
async fn seven_agents_fit_any_screen_and_a_past_state_prints_whole() {
    let (served, _agent) = claim(18).await;
    let claim = served.ledger.get(CLAIM).must().await;
    let mut script = Script::start("report", &served.url, &[]);
    script.when_asked("add a note", async { claim.note(Note::new("reminder", "Ring back.")).must().await }).await;
    script.finish().await;
}
