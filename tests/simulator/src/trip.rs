//! The five-turn trip to Lisbon.

use a2a_ledger::{End, Fact, Ledger, Outcome, Resolve, Result, Sending, Status, TaskState};

use crate::{
    agent::{Behaviour, FakeAgent, Finish, RULED_QUESTIONS, Sdk, SentMessage},
    users::{Addressee, Party, UserMessage},
    world::{Env, Sim, World},
};

pub const ID: &str = "trip";
pub const PASSPORT: &str = "X1234567";

fn book(message: &SentMessage, _: &mut Env) -> Behaviour {
    let finish = match message.text() {
        "To Lisbon" => Finish::Ask(RULED_QUESTIONS[0].0.to_owned()),
        "Three nights" => Finish::Ask("What is your budget?".to_owned()),
        _ => Finish::End(TaskState::Completed),
    };
    let chunks = if matches!(finish, Finish::End(_)) { vec!["Booked ".into(), "for you".into()] } else { Vec::new() };
    Behaviour { silence: 5, pace: 20, chunks, finish }
}

/// The program, with a person beside it who asks the agent's owner about each message in doubt.
pub async fn play(sim: &Sim, ledger: &Ledger) -> Result<()> {
    let trip = ledger.conversation(ID).open().await?;
    let turn = async |sending: Sending| -> Result<Outcome> {
        let mut outcome = sending.await?;
        while let Outcome::Escalated(escalation) = &outcome {
            let turn = escalation.turn();
            let how = {
                let World { env, agents, .. } = &mut *sim.world();
                let mut runs = agents.iter().flat_map(|it| it.runs_of(&turn.message_id).map(move |run| (it, run)));
                let task = runs.find_map(|(agent, run)| Some(agent.tasks[run.task?].id.as_str().into()));
                env.count(if task.is_some() { "trip: ran, and a person named its task" } else { "trip: never left" });
                task.map_or(Resolve::Resend, Resolve::Task)
            };
            outcome = trip.resolve(turn.turn, how).await?;
        }
        Ok(outcome)
    };
    trip.record(Fact::new("home", "Berlin").on_request("flights")).await?;
    trip.record(Fact::new("passport", PASSPORT).share("flights").sensitive()).await?;
    let flight = turn(trip.send("flights", "To Lisbon").key("outbound")).await?;
    trip.record(Fact::new("arrival", "18:40").share("hotels")).await?;
    let asked = turn(trip.send("hotels", "Three nights").key("hotel")).await?;
    let Outcome::Question(budget) = asked else { panic!("hotels should ask: {asked:?}") };
    let hotel = turn(trip.answer(&budget, "150 euros")).await?;
    let later = turn(trip.send("flights", "A later flight").key("later")).await?;
    for outcome in [flight, hotel, later] {
        assert!(
            matches!(&outcome, Outcome::Completed(task) if task.artifacts()[0].text() == "Booked for you"),
            "{outcome:?}"
        );
    }
    assert_eq!(trip.end(End::Done).await?.status, Status::Done);
    Ok(())
}

/// Its two agents, in a world with no faults.
pub fn stage(seed: u64, sdk: Sdk, streams: bool) -> Sim {
    let agents =
        ["flights", "hotels"].into_iter().enumerate().map(|(index, name)| FakeAgent::new(index, name, sdk, book));
    let mut party = Party::new(ID);
    // The checkers tell a caller's message from the engine's own by its words.
    for (agent, text) in
        [("flights", "To Lisbon"), ("hotels", "Three nights"), ("hotels", "150 euros"), ("flights", "A later flight")]
    {
        party.messages.push(UserMessage {
            word: text.to_owned(),
            text: text.to_owned(),
            agent,
            to: Addressee::Thread,
            artifact: None,
            keyed: true,
            asked_at: 0,
            turns: Vec::new(),
            caller: None,
        });
    }
    let mut world = World::new(Env::new(seed, false), agents.collect(), vec![party]);
    world.agents.iter_mut().for_each(|agent| agent.streams = streams);
    world.heal();
    Sim::new(world)
}
