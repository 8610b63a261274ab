//! The program that the demo kills. It has no code for recovery: its sends have keys, so it just runs again.

use std::{path::Path, time::Duration};

use a2a_ledger::{End, Error, Fact, Ledger, Outcome};

const PASSPORT: &str = "X1234567";

pub async fn run(dir: &Path, trip: &str, flights: &str, hotels: &str) -> Result<(), Error> {
    let agents = Ledger::builder(dir).agent("flights", flights).agent("hotels", hotels);
    let ledger = agents.answer(["departing from"], "home_airport").actor("demo").on_demand().open().await?;
    let trip = ledger.conversation(trip).turns(12).deadline(Duration::from_secs(5 * 60)).open().await?;

    trip.record(Fact::new("passport", PASSPORT).share("flights").sensitive()).await?;
    trip.record(Fact::new("home_airport", "Berlin").on_request("flights")).await?;
    let flight = trip.send("flights", "Book a flight to Lisbon on 12 March").key("outbound").await?;

    let itinerary = flight.turn().artifacts.iter().find_map(|artifact| artifact.data());
    let arrival = itinerary.map(|itinerary| itinerary["arrival"].clone()).unwrap_or_default();
    trip.record(Fact::new("arrival", arrival).share("hotels")).await?;
    trip.record(Fact::new("nights", 3).share("hotels")).await?;
    if let Outcome::Question(budget) = trip.send("hotels", "A hotel near Lisbon airport").key("hotel").await? {
        trip.answer(&budget, "Under 150 euros a night").await?;
    }

    trip.send("flights", "Is there a later flight?").key("later").await?;

    // A slip, for the engine to catch.
    match trip.send("hotels", format!("The guest's passport is {PASSPORT}")).await {
        Ok(_) | Err(Error::Refused(_)) => {}
        Err(error) => return Err(error),
    }

    trip.end(End::Done).await?;
    ledger.shutdown().await;
    Ok(())
}
