//! A backup or a copy, a stretch of life after it, and a restore that forgets that stretch. The agents forget nothing.

use a2a_ledger::{Ledger, audit::Keys};
use projections::Lookup;
use tokio::task::JoinSet;

use crate::{
    Promise,
    agent::AgentRun,
    copy::Copying,
    disk::SimulatedDisk,
    world::{Sim, World},
};

pub struct Backup {
    content: Saved,
    records: u64,
    /// The message id of each turn in it.
    turns: Vec<String>,
    /// How many messages had left.
    sent: usize,
}

enum Saved {
    /// What `backup` wrote.
    Log(Vec<u8>),
    Disk(SimulatedDisk, Copying),
}

impl Sim {
    /// Takes a backup beside the running writer, or copies its disk.
    pub fn back_up(&self, ledger: &Ledger) -> Option<Backup> {
        let reader = ledger.reader();
        let copies = self.world().env.dice.percent(60);
        let content = if copies {
            let World { env, disk, .. } = &mut *self.world();
            Saved::Disk(disk.clone(), env.dice.one_of(Copying::ALL))
        } else {
            let dir = tempfile::tempdir().expect("a temporary directory");
            let failed = |error: &_| self.world().breach(Promise::LogIsTheTruth, format!("a backup failed: {error}"));
            reader.backup(dir.path(), Keys::Without).inspect_err(failed).ok()?;
            Saved::Log(std::fs::read(dir.path().join("log.redb")).expect("a backup has a log"))
        };
        let states = crate::checks::read_all(self, &reader)?;
        let records = reader.head().expect("it was just read");
        let turns = states.values().flat_map(|state| state.turns()).map(|turn| turn.message_id.to_string()).collect();
        let world = self.world();
        world.env.trace(format_args!("* a backup of {records} records"));
        Some(Backup { content, records, turns, sent: world.sent.len() })
    }

    /// Sends messages that no user will miss or repeat. They use up the message ids that come next.
    pub fn use_up_message_ids(&self, ledger: &Ledger) -> JoinSet<()> {
        let World { env, parties, agents, .. } = &mut *self.world();
        let mut tasks = JoinSet::new();
        for party in parties.iter().filter(|party| party.opened) {
            let agent = env.dice.pick(agents.iter()).expect("there are agents").name;
            let ledger = ledger.clone();
            let id = party.id.clone();
            let text = env.dice.word();
            let sending = async move { ledger.get(&id).await?.send(agent, text).new_task().start().await };
            tasks.spawn(async { drop(sending.await) });
        }
        tasks
    }

    /// Restores a backup's log with the newest keys, as the manual says, or puts a copy of the disk in its place.
    pub fn restore(&self, backup: Backup) {
        let keys = self.files().remove("keys").expect("a ledger has keys");
        let World { env, disk, sent, published, .. } = &mut *self.world_as_is();
        env.trace(format_args!("* the backup is restored"));
        match backup.content {
            Saved::Log(log) => *disk = SimulatedDisk::holding([("log.redb", log), ("keys", keys)]),
            Saved::Disk(copy, copying) => copying.bring_back(copy, disk, env),
        }
        env.may_be_copy = true;
        published.retain(|record| record.position <= backup.records);
        for sent in &mut sent[backup.sent..] {
            sent.forgotten = true;
            sent.orphaned = !backup.turns.contains(&sent.message.id);
            env.count(match sent.orphaned {
                true => "restore: forgets a whole turn",
                false => "restore: forgets that a turn was sent",
            });
        }
    }
}

impl World {
    /// Puts an agent out of reach until the backup, so that it has turns that are sent only later. Pausing the agent
    /// would do too, but resuming wakes its turns in an order that no seed fixes.
    pub fn queue_up_turns(&mut self, time_to_backup: u64) {
        let agent = self.env.dice.pick(self.agents.iter_mut()).expect("there are agents");
        agent.down_until = agent.down_until.max(self.env.now + time_to_backup);
    }

    pub fn is_orphan(&self, run: &AgentRun) -> bool {
        self.sent.iter().any(|sent| sent.orphaned && sent.message.id == run.message.id)
    }
}
