//! The two agents of the Lisbon trip, as scripts.
//!
//! Each asks one question and then completes. Answering `?` makes it ask again.

use std::collections::HashMap;

use projections::Part;
use serde_json::json;

use super::{Received, Steps};

/// A script that asks for the departure city, then completes with an `itinerary`.
///
/// A new task that references an earlier one completes at once, with a later flight from the same city.
pub fn flights() -> impl FnMut(&Received) -> Steps + Send + 'static {
    let mut origins = HashMap::<String, String>::new();
    move |message| {
        let (origin, flight, arrival, price) = match message.references.first() {
            Some(earlier) if !message.is_answer() => {
                (origins.get(earlier).map_or("unknown", String::as_str).to_owned(), "XA105", "22:15", 99)
            }
            _ if answers(message) => (message.text(), "XA101", "18:40", 129),
            _ => return Steps::new().ask("Which city are you departing from?"),
        };
        let itinerary = json!({
            "flight": flight, "from": origin, "to": "Lisbon", "date": "12 March", "arrival": arrival, "priceEur": price,
        });
        origins.insert(message.task_id.clone(), origin);
        Steps::new()
            .chunk("itinerary", format!("{flight} arrives in Lisbon at {arrival}."))
            .chunk("itinerary", Part::data(itinerary))
            .complete()
    }
}

/// A script that asks for a nightly budget, then completes with two `hotels`.
pub fn hotels() -> impl FnMut(&Received) -> Steps + Send + 'static {
    |message| {
        if !answers(message) {
            return Steps::new().ask("What is your nightly budget?");
        }
        let options = json!([
            {"name": "Runway Inn", "nightlyEur": 95},
            {"name": "Terminal Garden Hotel", "nightlyEur": 140},
        ]);
        Steps::new()
            .chunk("hotels", "Two hotels near the airport.")
            .chunk("hotels", Part::data(json!({"budget": message.text(), "options": options})))
            .complete()
    }
}

fn answers(message: &Received) -> bool {
    message.is_answer() && message.text().trim() != "?"
}
