//! Snapshots of stdout, stderr and the exit code together.

use a2a_ledger::testing::{Fault, Gate, Method, OnCancel, Steps, TestAgent};
use a2a_ledger_tests::soon;

use super::session::Session;

#[tokio::test]
async fn the_lisbon_trip() {
    let (mut session, _flights, _hotels) = Session::in_lisbon("").await;
    for line in [
        "open trip --turns 12 --deadline '10 min' --subject traveller@example.com",
        "fact trip home_airport Berlin --on-request flights",
        "fact trip passport X1234567 --share flights --sensitive",
        "send trip flights 'A flight to Lisbon on 12 March' --key outbound",
        "--json send trip flights 'A flight to Lisbon on 12 March' --key outbound",
        "fact trip arrival 18:40 --share hotels --source 2:itinerary",
        "send trip hotels 'Three nights. My passport is x123 4567'",
        "send trip hotels 'Three nights near the airport'",
        "inbox",
        "list",
        "end trip --as done",
        "send trip hotels 'Under 150 euros'",
        "send trip flights 'A later flight, please'",
        "fact trip arrival 22:15",
        "end trip --as Done --reason 'all booked'",
        "open trip",
        "hold trip --by legal",
        "show trip",
        "show trip --at 2",
        "stats",
        "inbox",
        "report trip --out trip.html",
        "send trip flights 'One more thing' --json",
    ] {
        session.run(line).await;
    }
    session.run(&format!("find {}", session.task("trip", 1))).await;
    session.matches("trip");
}

#[tokio::test]
async fn a_crash_and_its_recovery() {
    let (mut session, flights, _hotels) = Session::in_lisbon("").await;
    let gate = Gate::new();
    flights.inject(Method::Send, Fault::hang(&gate).after_running());
    let sender = session.sandbox.spawn(&["send", "trip", "flights", "To Lisbon", "--by", "operator"]);
    soon(gate.reached(1)).await;
    sender.kill().await;
    for line in ["list", "recover --dry-run", "recover", "show trip", "recover", "show trip --remote"] {
        session.run(line).await;
    }
    session.matches("crash");
}

#[tokio::test]
async fn a_doubt_that_only_a_person_can_settle() {
    let agent = TestAgent::scripted(|_| Steps::reply("Paid.")).start().await.unwrap();
    agent.inject(Method::Send, Fault::status(504).after_running().times(2));
    let mut session = Session::default();
    session.sandbox.configure_agent(agent.url(), "settle = 0");
    for line in [
        "send pay agent 'Pay invoice 7'",
        "send pay agent 'Did that work?'",
        "inbox --json",
        "recover",
        "resolve pay 9 --drop",
        "resolve pay 1 --resend",
        "resolve pay 1 --drop --reason 'the bank shows it paid'",
        "resolve pay 1 --drop",
        "show pay",
    ] {
        session.run(line).await;
    }
    session.matches("doubt");
}

#[tokio::test]
async fn budgets_repeats_and_cancels() {
    let (mut session, _flights, _hotels) = Session::in_lisbon("").await;
    for line in [
        "open trip --turns 1",
        "send trip hotels 'A room'",
        "send trip hotels '?'",
        "extend trip --turns 5 --deadline 1h",
        "send trip hotels 'Another room' --new",
        "send trip hotels 'Which one is this for?'",
    ] {
        session.run(line).await;
    }
    session.run(&format!("cancel trip hotels --task {}", session.task("trip", 1))).await;
    for line in ["cancel trip hotels --task nope", "end trip --as abandoned", "show trip"] {
        session.run(line).await;
    }
    session.matches("stops");
}

#[tokio::test]
async fn work_that_fails_or_will_not_stop() {
    let gate = Gate::new();
    let agent = TestAgent::scripted(move |message| match &*message.text() {
        "Work" => Steps::new().wait(&gate).complete(),
        _ => Steps::new().fail("No seats are left."),
    });
    let agent = agent.on_cancel(OnCancel::Refuse).start().await.unwrap();
    let mut session = Session::default();
    session.sandbox.configure_agent(agent.url(), "attempts = 1");
    agent.inject(Method::Card, Fault::status(404).always());
    session.run("send job agent Hello").await;
    agent.heal();
    for line in ["send job agent Hello", "send job agent Work --no-wait", "send job agent More"] {
        session.run(line).await;
    }
    session.run(&format!("cancel job agent --task {}", session.task("job", 3))).await;
    session.run("end job --as abandoned").await;
    session.matches("failures");
}

#[tokio::test]
async fn mistakes() {
    let mut session = Session::default();
    for line in ["list", "recover", "send trip flights Hello", "--config nope.toml open trip"] {
        session.run(line).await;
    }
    for config in [
        "[agents.flights]\nurl = 'http://127.0.0.1:9001'\n  timout = '5s'\n",
        "[limits]\ndeadline = 30\n",
        "[agents.flights]\nurl = http://127.0.0.1:9001\n",
        "[agents.flights]\nurl = 'http://127.0.0.1:9001'\nauth = { bearer_env = 'UNSET_IN_TESTS' }\n",
    ] {
        session.sandbox.configure(config);
        session.run("send trip flights Hello").await;
    }
    for line in [
        "send trip flight Hello",
        "fact trip city Berlin --share flihgts --json",
        "send trip flights Hello --data '{nights: 3}'",
        "send trip flights Hello --file nope.pdf",
        "send trip flights ' '",
        "end trip --as done",
    ] {
        session.run(line).await;
    }
    assert!(!session.sandbox.ledger().exists(), "a command that could not work made a ledger");
    for line in [
        "open trip",
        "show tirp",
        "show trip --at 9",
        "find nope",
        "open ''",
        "open trip --deadline 5",
        "list --status finished",
        "resolve trip 1",
        "sned --json",
        "report trip --out nope/trip.html",
    ] {
        session.run(line).await;
    }
    session.matches("mistakes");
}

#[tokio::test]
async fn a_chat_from_a_pipe() {
    let (mut session, _flights, hotels) = Session::in_lisbon("").await;
    let lines = "/help\n/fact home_airport 'Berlin Brandenburg' --on-request flights\n@flights To Lisbon\n\n\
                 @hotels\nThree nights\r\n150 euros\n/end --as done\n/quit\nNever sent\n";
    session.run_with("chat trip", lines).await;
    session.run_with("chat other", "Hello\n").await;
    session.run_with("chat other", "/shwo\n").await;
    let gate = Gate::new();
    hotels.inject(Method::Send, Fault::hang(&gate).after_running());
    let sender = session.sandbox.spawn(&["send", "later", "hotels", "A room"]);
    soon(gate.reached(1)).await;
    sender.kill().await;
    session.run_with("chat later", "/wait\n/wait\n").await;
    session.matches("chat");

    let printed = session.run_with("chat other --agent hotels --json", "A room\n90 euros\n").await.exits(0).json();
    assert_eq!([&printed["turns"][0]["state"], &printed["turns"][1]["state"]], ["input_required", "completed"]);
}
