//! Stages the demo: starts the agents, runs the orchestrator, kills it, and runs it again.

use std::{env, fs, path::PathBuf, process::Stdio};

use a2a_ledger::{Ledger, LogError, Reader, Status, testing::Gate};
use serde_json::{Map, Value, json};
use tokio::process::{Child, Command};

use super::{
    Role,
    narration::{self, Trip},
    scratch,
    watched::Watched,
};
use crate::{
    context::Context,
    error::{Error, Result},
    output::Output,
};

const TRIP: &str = "lisbon";

struct Stage {
    dir: PathBuf,
    trip: String,
    flights: Watched,
    hotels: Watched,
}

pub async fn run(cx: &Context) -> Result<Output> {
    let (dir, trip) = place(cx)?;
    let working = Gate::new();
    let scratch = scratch("a2a-ledger-agents-")?;
    let agents = Ledger::builder(scratch.path()).open().await?;
    let flights = Watched::start(Role::Flights, &agents, None).await?;
    // The worst moment for a crash: the agent is at work on a first message, and has not yet said in which task.
    let hotels = Watched::start(Role::Hotels, &agents, Some(working.clone())).await?;
    let stage = Stage { dir, trip, flights, hotels };
    cx.printer.say(&narration::opening(&stage.agents()))?;

    let (mut doomed, killed) = stage.orchestrator()?;
    cx.printer.say(&narration::started(killed))?;
    tokio::select! {
        () = working.reached(1) => doomed.kill().await.map_err(|error| Error::io("kill the orchestrator", &error))?,
        _ = doomed.wait() => return Err(went_wrong(doomed).await),
    }
    let at_kill = stage.read()?;
    let mask = cx.mask(&at_kill.state);
    cx.printer.say(narration::until_kill(&at_kill, killed).mask(&mask))?;

    working.open();
    let (mut successor, restarted) = stage.orchestrator()?;
    if !successor.wait().await.is_ok_and(|status| status.success()) {
        return Err(went_wrong(successor).await);
    }
    agents.shutdown().await;
    let end = stage.read()?;
    let searches = stage.hotels.journal().searches;
    stage.check(&end, searches)?;
    cx.printer.say(narration::after_restart(&at_kill, &end, restarted).mask(&mask))?;

    let journals = stage.agents().map(|(name, agent)| {
        let journal = agent.journal();
        (name.to_owned(), json!({"received": journal.received, "ran": journal.ran.len()}))
    });
    let summary = json!({
        "ledger": stage.dir.to_string_lossy(),
        "conversation": stage.trip,
        "killed": {"process": killed, "turn": at_kill.view.turns.len()},
        "searches": searches,
        "agents": Value::Object(Map::from_iter(journals)),
        "show": end.view,
        "told": end.told,
    });
    let mut text = narration::audit(&end, &stage.agents());
    text.append(narration::next_steps(&stage.dir, &stage.trip));
    Ok(Output::new(&summary, text).masked(&mask))
}

/// Finds the trip a ledger and an id. A ledger that is given may hold earlier demos, and nothing else.
fn place(cx: &Context) -> Result<(PathBuf, String)> {
    if cx.globals.ledger.is_none() {
        return Ok((scratch("a2a-demo-")?.keep(), TRIP.to_owned()));
    }
    if cx.in_database() {
        return Err(Error::usage("usage", "The demo keeps its ledger in a directory").hint("Leave out --ledger."));
    }
    let dir = cx.ledger_dir();
    if let Err(error @ LogError::BadSetting(_)) = Reader::open(dir) {
        return Err(error.into());
    }
    let mut earlier = 0;
    if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        for conversation in Reader::open(dir)?.conversations() {
            let id = conversation?.id;
            let Some(run) = (id == TRIP).then_some(1).or_else(|| run_number(&id)) else {
                return Err(Error::usage("ledger_in_use", format!("{} holds conversations of its own", dir.display()))
                    .hint("Give the demo a new directory, or leave out --ledger."));
            };
            earlier = earlier.max(run);
        }
    }
    Ok((dir.to_owned(), if earlier == 0 { TRIP.to_owned() } else { format!("{TRIP}-{}", u64::from(earlier) + 1) }))
}

fn run_number(id: &str) -> Option<u32> {
    id.strip_prefix(TRIP)?.strip_prefix('-')?.parse().ok()
}

impl Stage {
    fn agents(&self) -> [(&'static str, &Watched); 2] {
        [(Role::Flights.name(), &self.flights), (Role::Hotels.name(), &self.hotels)]
    }

    /// Starts the orchestrator, and gives its process id too.
    fn orchestrator(&self) -> Result<(Child, u32)> {
        let failed = |error| Error::io("start the orchestrator", &error);
        let child = Command::new(env::current_exe().map_err(failed)?)
            .args(["demo", "--orchestrate", &self.trip, &self.flights.url, &self.hotels.url, "--ledger"])
            .arg(&self.dir)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(failed)?;
        let id = child.id().unwrap_or_default();
        Ok((child, id))
    }

    fn read(&self) -> Result<Trip> {
        let records = Reader::open(&self.dir)?.records(&self.trip)?;
        if records.is_empty() { Err(failed("the trip is not in the ledger")) } else { Ok(Trip::of(records)?) }
    }

    /// The narration claims these things, so they are checked before it does.
    fn check(&self, end: &Trip, searches: usize) -> Result<()> {
        let ran_once = self.agents().into_iter().all(|(name, agent)| {
            let journal = agent.journal();
            let ran = journal.ran.iter().map(String::as_str);
            journal.received == journal.ran.len() && ran.eq(end.turns_to(name).map(|turn| &*turn.message_id))
        });
        let claims = [
            (end.view.status == Status::Done, "the trip did not end"),
            (searches > 0, "the lost reply was not looked for"),
            (ran_once, "the agents' journals differ from the ledger"),
            (Reader::open(&self.dir)?.verify().is_ok(), "the ledger does not verify"),
        ];
        claims.into_iter().try_for_each(|(holds, otherwise)| if holds { Ok(()) } else { Err(failed(otherwise)) })
    }
}

async fn went_wrong(orchestrator: Child) -> Error {
    let stderr = orchestrator.wait_with_output().await.map(|output| output.stderr).unwrap_or_default();
    failed("its orchestrator stopped early").hint(String::from_utf8_lossy(&stderr).trim())
}

fn failed(why: &str) -> Error {
    Error::failed("demo_failed", format!("The demo failed: {why}"))
}
