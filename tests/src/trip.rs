//! The Lisbon trip, played through the real binary and judged by the agents' journals.

use std::collections::BTreeSet;

use projections::Lookup;
use serde_json::{Value, json};

use crate::{Entry, Sandbox};

/// The conversation's id.
pub const ID: &str = "trip";

const PASSPORT: &str = "X1234567";
const COMMANDS: &[&[&str]] = &[
    &["open", ID, "--turns", "12", "--deadline", "10m"],
    &["fact", ID, "home_airport", "Berlin", "--on-request", "flights"],
    &["fact", ID, "passport", PASSPORT, "--share", "flights", "--sensitive"],
    &["send", ID, "flights", "Book a flight to Lisbon on 12 March", "--key", "outbound"],
    &["fact", ID, "arrival", "12 March 18:40", "--share", "hotels"],
    &["send", ID, "hotels", "Three nights near the airport", "--key", "hotel"],
    &["send", ID, "hotels", "Under 150 euros a night", "--key", "budget"],
    &["send", ID, "flights", "A later flight, please", "--key", "later"],
    &["end", ID, "--as", "done"],
];

/// Configures the two agents, each with these further lines of settings.
pub fn configure(sandbox: &Sandbox, flights: &str, hotels: &str, settings: &str) {
    sandbox.configure(format!(
        "[agents.flights]\nurl = '{flights}'\n{settings}\n[agents.hotels]\nurl = '{hotels}'\n{settings}\n\
         [[answers]]\nwhen = ['departing from']\nfact = 'home_airport'\n"
    ));
}

/// Runs every command from the top. Dropping the future kills the running one, as `kill -9` does.
pub async fn play(sandbox: &Sandbox) {
    for command in COMMANDS {
        sandbox.json(0, command).await;
    }
}

/// Plays from the top, and kills the binary at `moment`, which must come while `turn` is under way.
pub async fn kill_in_turn(sandbox: &Sandbox, turn: usize, moment: impl Future<Output = ()>) {
    tokio::select! {
        () = play(sandbox) => panic!("the trip ended before the kill in turn {turn}"),
        () = moment => {}
    }
    let turns = sandbox.stored(ID).turns().to_vec();
    assert!(turns.len() == turn && !turns[turn - 1].is_settled(), "the kill missed turn {turn}: {turns:#?}");
}

/// Checks the finished trip: by what the agents say they ran, and then that the ledger says the same.
pub async fn judge(sandbox: &Sandbox, flights: &[Entry], hotels: &[Entry]) {
    let ([first, second, fifth], [third, fourth]) = (flights, hotels) else {
        panic!("flights should run three messages and hotels two: {flights:#?} {hotels:#?}");
    };
    let ran = [first, second, third, fourth, fifth];
    assert_eq!(ran.iter().map(|entry| &entry.message_id).collect::<BTreeSet<_>>().len(), 5);

    assert_eq!((&second.task_id, &second.context_id), (&first.task_id, &first.context_id));
    assert_eq!((&fourth.task_id, &fourth.context_id), (&third.task_id, &third.context_id));
    assert_ne!(third.context_id, first.context_id);
    assert_eq!(fifth.context_id, first.context_id);
    assert_ne!(fifth.task_id, first.task_id);
    let none: &[String] = &[];
    let references = ran.map(|entry| &entry.reference_task_ids[..]);
    assert_eq!(references, [none, none, none, none, std::slice::from_ref(&first.task_id)]);

    // Each message holds its own words and the facts that its context lacks: no transcript, no passport for hotels.
    assert_eq!(
        ran.map(content),
        [
            json!(["Book a flight to Lisbon on 12 March", format!("\n\nKnown facts:\n- passport: {PASSPORT}")]),
            json!(["Berlin"]),
            json!(["Three nights near the airport", "\n\nKnown facts:\n- arrival: 12 March 18:40"]),
            json!(["Under 150 euros a night"]),
            json!(["A later flight, please"]),
        ]
    );

    let shown = sandbox.json(0, &["show", ID]).await;
    assert_eq!(
        [&shown["status"], &shown["turns_used"], &shown["escalations"]],
        [&json!("done"), &json!(5), &json!([])]
    );
    let states = ["input_required", "completed", "input_required", "completed", "completed"];
    for (index, (entry, state)) in ran.into_iter().zip(states).enumerate() {
        let turn = &shown["turns"][index];
        assert_eq!(
            json!([turn["state"], turn["message_id"], turn["task_id"], turn["context_id"]]),
            json!([state, entry.message_id, entry.task_id, entry.context_id]),
        );
    }
    let later = &shown["turns"][4]["artifacts"][0]["parts"];
    assert_eq!(later[0]["text"], "XA105 arrives in Lisbon at 22:15.");
    assert_eq!(later[1]["data"]["from"], "Berlin");

    let told = sandbox.json(0, &["told", ID]).await;
    let facts = |agent: &str| -> BTreeSet<_> {
        let facts = told["agents"][agent]["facts"].as_array().into_iter().flatten();
        facts.map(|fact| format!("{} {} {}", fact["turn"], fact["name"], fact["delivery"]).replace('"', "")).collect()
    };
    assert_eq!(facts("flights"), ["1 passport confirmed", "2 home_airport confirmed"].map(String::from).into());
    assert_eq!(facts("hotels"), ["3 arrival confirmed"].map(String::from).into());
}

/// A message's texts and data, which are spelled alike in every protocol version.
fn content(entry: &Entry) -> Value {
    entry.parts.iter().map(|part| part.get("text").unwrap_or(&part["data"]).clone()).collect()
}
