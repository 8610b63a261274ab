//! A table of one's own that follows the ledger: who did what in each conversation, and why. It forgets a conversation
//! that is erased, even if that happens while this program is not running.
//!
//! ```sh
//! cargo run --example projection -- ./ledger who-did-what.json
//! ```
//!
//! It runs until it is killed. A service would spawn `follow` on the ledger that it already has.

use std::{collections::BTreeMap, error::Error, fs, io, path::Path};

use a2a_ledger::{
    Ledger,
    record::{Event, Record},
};
use serde::{Deserialize, Serialize};

/// The rows and the position are saved together, so after a crash no record is missed or applied twice.
#[derive(Default, Serialize, Deserialize)]
struct Projection {
    position: u64,
    /// By `stream`, since that is all that the ledger still knows of a conversation once it is erased.
    conversations: BTreeMap<u64, Row>,
}

#[derive(Default, Serialize, Deserialize)]
struct Row {
    id: String,
    actions: Vec<Action>,
}

#[derive(Serialize, Deserialize)]
struct Action {
    what: String,
    by: Option<String>,
    reason: Option<String>,
}

impl Projection {
    fn apply(&mut self, record: &Record) {
        self.position = record.position;
        for event in &record.events {
            let what = match event {
                Event::Erased { .. } => {
                    self.conversations.remove(&record.stream);
                    continue;
                }
                Event::Opened { id, .. } => {
                    self.conversations.entry(record.stream).or_default().id.clone_from(id);
                    continue;
                }
                Event::NoteAdded { note, .. } => format!("noted: {}", note.text),
                Event::TurnAccepted { agent, .. } => format!("wrote to {agent}"),
                Event::Ended { status, .. } => format!("ended it as {status}"),
                _ => continue,
            };
            let action = Action { what, by: record.actor().map(Into::into), reason: record.reason().map(Into::into) };
            self.conversations.entry(record.stream).or_default().actions.push(action);
        }
    }

    fn load(path: &Path) -> io::Result<Self> {
        match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            read => Ok(serde_json::from_slice(&read?)?),
        }
    }

    /// A database would do this in one transaction, and write only the row that changed.
    fn save(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("new");
        fs::write(&draft, serde_json::to_vec_pretty(self)?)?;
        fs::File::options().write(true).open(&draft)?.sync_all()?;
        fs::rename(draft, path)
    }
}

/// Keeps the file up to date until the ledger is shut down.
pub async fn follow(ledger: &Ledger, path: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut projection = Projection::load(path)?;
    let mut records = ledger.events(projection.position);
    while let Some(record) = records.next().await {
        projection.apply(&record?);
        projection.save(path)?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let [dir, path] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: projection LEDGER FILE".into());
    };
    follow(&Ledger::builder(dir).on_demand().open().await?, path.as_ref()).await
}
