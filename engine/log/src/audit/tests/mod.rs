mod backups;
mod bookmarks;
mod bundles;
mod compacting;
mod erasing;
mod proofs;
mod tampering;

use serde_json::json;

use super::{Order, Receipt, Selection};
use crate::{fixtures::*, write::Log};

/// Fills a log with a card and then the finished conversations `a`, `b` and `c`, in streams 1 to 3 and at positions
/// 2 to 13.
async fn fill(log: &Log) {
    log.note_card(&"flights".into(), "digest", &json!({"name": "Flights"}), at(0)).await.unwrap();
    for id in ["a", "b", "c"] {
        Scribe::finished(log, id).await.unwrap();
    }
}

async fn filled() -> (tempfile::TempDir, Log) {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    fill(&log).await;
    (dir, log)
}

fn only(id: &str) -> Selection {
    Selection::Conversation(id.to_owned())
}

pub(crate) async fn erase(log: &Log, selection: Selection) -> Receipt {
    super::erase(log, &selection, &mut order(), &|_| async {}).await.unwrap()
}

fn order() -> Order {
    Order { actor: "officer".to_owned(), now: at(2000), ..Order::default() }
}
