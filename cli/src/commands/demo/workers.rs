//! The two bundled agents. Each asks one question, and asks it again if the answer is `?`.

use a2a_ledger::{
    Artifact, Part,
    host::{Done, Result, Turn},
};
use serde_json::json;

/// Asks for the departure city. A task that follows an earlier one gets a later flight from the same city.
pub async fn flights(turn: Turn) -> Result<Done> {
    let earlier = turn.references().iter().flat_map(|task| task.artifacts()).find_map(Artifact::data);
    let (from, flight, arrival, price) = match (earlier, answer(&turn)) {
        (Some(itinerary), _) => (itinerary["from"].clone(), "XA105", "22:15", 99),
        (None, Some(city)) => (city.into(), "XA101", "18:40", 129),
        (None, None) => return Ok(turn.request_input("Which city are you departing from?")),
    };
    let itinerary = json!({
        "flight": flight, "from": from, "to": "Lisbon", "date": "12 March", "arrival": arrival, "priceEur": price,
    });
    turn.chunk("itinerary", format!("{flight} arrives in Lisbon at {arrival}.")).await?;
    turn.chunk("itinerary", Part::data(itinerary)).await?;
    Ok(turn.complete())
}

/// Asks for a nightly budget, then offers two hotels.
pub async fn hotels(turn: Turn) -> Result<Done> {
    let Some(budget) = answer(&turn) else { return Ok(turn.request_input("What is your nightly budget?")) };
    let options = json!([
        {"name": "Runway Inn", "nightlyEur": 95},
        {"name": "Terminal Garden Hotel", "nightlyEur": 140},
    ]);
    turn.chunk("hotels", "Two hotels near the airport.").await?;
    turn.chunk("hotels", Part::data(json!({"budget": budget, "options": options}))).await?;
    Ok(turn.complete())
}

fn answer(turn: &Turn) -> Option<String> {
    Some(turn.text()).filter(|text| !turn.history().is_empty() && text.trim() != "?")
}
