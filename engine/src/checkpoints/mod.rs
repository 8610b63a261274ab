//! Checkpoints that a running ledger publishes by itself, and checks itself against.

#[cfg(feature = "s3")]
mod bucket;
mod directory;
mod publisher;

use std::{fmt::Debug, path::PathBuf, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use projections::Timestamp;
use serde::Serialize;

#[cfg(feature = "s3")]
pub use self::bucket::Bucket;
pub(crate) use self::publisher::Publisher;

/// Far more than a checkpoint takes.
const LARGEST_FILE: u64 = 64 << 10;

/// Where a ledger publishes [checkpoints](crate::audit::Checkpoint), and how often.
///
/// The place must be this ledger's alone, and is best one where its operator can add files and not remove them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Checkpoints {
    place: Arc<dyn Place>,
    every: Duration,
}

impl Checkpoints {
    fn to(place: impl Place + 'static) -> Self {
        Self { place: Arc::new(place), every: Duration::from_secs(60 * 60) }
    }

    /// As files in this directory, which is created if it is missing.
    pub fn to_directory(path: impl Into<PathBuf>) -> Self {
        Self::to(directory::Folder(path.into()))
    }

    /// As objects in S3-compatible storage.
    #[cfg(feature = "s3")]
    pub fn to_bucket(bucket: Bucket) -> Self {
        Self::to(bucket)
    }

    /// How long after one checkpoint the next is due, if the log has grown. The default is an hour.
    pub fn every(self, period: Duration) -> Self {
        Self { every: period.max(Duration::from_millis(1)), ..self }
    }
}

/// How the publishing of checkpoints is going, as this replica last saw it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CheckpointStatus {
    /// The directory or the URL.
    pub to: String,
    /// Whether the log was found to begin with the newest checkpoint there, or there is none yet.
    pub checked: bool,
    /// The position of the newest.
    pub position: Option<u64>,
    /// When that was signed.
    pub time: Option<Timestamp>,
    /// Why the last attempt failed, if it did. It is tried again.
    pub error: Option<String>,
}

/// A failure of a place, for people to read.
type Attempt<'a, T> = BoxFuture<'a, Result<T, String>>;

/// Holds one file for each position that was published.
trait Place: Debug + Send + Sync {
    fn shown(&self) -> String;
    /// The positions that have a file, in any order. Those up to `after` may be left out.
    fn positions(&self, after: u64) -> Attempt<'_, Vec<u64>>;
    /// The file, or nothing of it if it is over [`LARGEST_FILE`].
    fn read(&self, position: u64) -> Attempt<'_, Vec<u8>>;
    /// Makes the file whole and durable, unless there is one. Says whether it did.
    fn create(&self, position: u64, text: String) -> Attempt<'_, bool>;
}

/// The zeros make names sort by position.
fn file_name(position: u64) -> String {
    format!("{position:020}.json")
}

fn position_of(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok().filter(|position| file_name(*position) == name)
}
