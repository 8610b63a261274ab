//! A sensitive value reaches only the agents that may know it.

mod people;

use a2a_ledger::{
    Conversation, Error, Fact, Ledger, Outcome, Part, Result,
    testing::{Method, Steps, TestAgent},
    view::Told,
};
use a2a_ledger_tests::Sandbox;
use projections::Lookup;
use serde_json::json;

const PASSPORT: &str = "X1234567";

struct Trip {
    trip: Conversation,
    hotels: TestAgent,
    _rest: (Ledger, TestAgent, Sandbox),
}

/// Flights may know the passport and echoes what it hears. Hotels may not, and asks for it when told to.
async fn trip() -> Trip {
    let sandbox = Sandbox::new();
    let flights = TestAgent::echo().start().await.unwrap();
    let hotels = TestAgent::scripted(|message| match &*message.text() {
        "ask" => Steps::new().ask("Your passport?"),
        "authorize" => Steps::new().authorize("Sign in"),
        _ => Steps::new().complete(),
    });
    let hotels = hotels.start().await.unwrap();
    let builder = Ledger::builder(sandbox.ledger()).agent("flights", flights.url()).agent("hotels", hotels.url());
    let ledger = builder.answer(["passport"], "passport").open().await.unwrap();
    let trip = ledger.conversation("trip").open().await.unwrap();
    trip.record(Fact::new("passport", PASSPORT).share("flights").sensitive()).await.unwrap();
    Trip { trip, hotels, _rest: (ledger, flights, sandbox) }
}

#[track_caller]
fn assert_refused(result: Result<Outcome>) {
    let Err(error @ Error::Refused(_)) = result else { panic!("not refused: {result:?}") };
    let said = format!("{error} {error:?}");
    assert!(said.contains("passport") && !said.contains("4567"), "{said}");
}

#[tokio::test]
async fn a_message_that_spells_it_out_is_refused_before_any_call_and_the_refusal_is_recorded() {
    let Trip { trip, hotels, _rest } = trip().await;
    let parts = [
        Part::text("Passport x-123 4567"),
        Part::text("WDEyMzQ1Njc="),
        Part::data(json!({"guests": [{"document": "Ｘ１２３４５６７"}]})),
        Part::url("https://example.com/?id=X123%204567"),
        Part::bytes(PASSPORT.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        Part::bytes("a scan").with_filename("X1234567.png"),
    ];
    for part in &parts {
        assert_refused(trip.send("hotels", "A room").part(part.clone()).await);
    }
    assert_refused(trip.send("hotels", "X123").part("4567").await);
    let state = trip.state().await.unwrap();
    assert_eq!((hotels.journal().count(Method::Send), state.turns().len()), (0, 0));
    assert_eq!(Told::of(&state).agents["hotels"].refused.len(), parts.len() + 1);

    assert!(matches!(trip.send("hotels", "Room 1234, for 5, 6 or 7 nights").await, Ok(Outcome::Completed(_))));
    assert!(matches!(trip.send("flights", PASSPORT).await, Ok(Outcome::Completed(_))));
}

#[tokio::test]
async fn it_does_not_travel_in_an_artifact_a_summary_or_an_older_version() {
    let Trip { trip, hotels, _rest } = trip().await;
    let Outcome::Completed(echoed) = trip.send("flights", "Hello").await.unwrap() else { panic!("no echo") };
    assert_refused(trip.send("hotels", "See this").artifact(echoed.reference("echo").unwrap()).await);

    trip.record(Fact::new("passport", "Y7654321")).await.unwrap();
    assert_refused(trip.send("hotels", PASSPORT).await);

    trip.record(Fact::new("notes", "Holds passport Y 765 4321").share("hotels")).await.unwrap();
    assert_refused(trip.send("hotels", "A room").await);
    assert_eq!(hotels.journal().count(Method::Send), 0);
}

#[tokio::test]
async fn it_is_not_given_in_answer_by_a_rule_by_the_caller_or_as_a_secret() {
    let Trip { trip, hotels, _rest } = trip().await;
    let Outcome::Question(question) = trip.send("hotels", "ask").await.unwrap() else { panic!("it was answered") };
    assert_refused(trip.answer(&question, PASSPORT).await);

    let outcome = trip.send("hotels", "authorize").new_task().await.unwrap();
    let Outcome::Authorization(request) = outcome else { panic!("{outcome:?}") };
    assert_refused(trip.answer(&request, PASSPORT).await);
    assert_eq!(hotels.journal().count(Method::Send), 2);
}

#[tokio::test]
async fn a_queued_message_is_checked_again_as_it_leaves() {
    let Trip { trip, hotels, _rest: (ledger, ..) } = &trip().await;
    ledger.pause("hotels").unwrap();
    let queued = trip.send("hotels", "Card 4111 1111 1111 1111").start().await.unwrap();
    trip.record(Fact::new("card", "4111111111111111").sensitive()).await.unwrap();
    ledger.resume("hotels").unwrap();
    assert_eq!(queued.outcome().await.unwrap().turn().state.as_str(), "not_sent");
    assert_eq!(hotels.journal().count(Method::Send), 0);
}
