//! Committing in one round trip. Writers take turns under one row lock, which keeps positions gapless and in order.
//!
//! A commit is worked out from the rows that the replica [knows](super::known). Taking the lock, checking those rows,
//! writing and committing are then sent together. While other replicas are writing too, the log's head cannot be guessed,
//! so the lock is taken first, in a round trip that overlaps with the other's turn.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicI64, AtomicU8, Ordering::Relaxed},
};

use super::{
    connection::{SqlConnection, column},
    heartbeat::Heartbeat,
    params::Bindings,
    pool::{Lent, Pool},
    source::{Reads, Replica, Source, Span, key, row},
    tables::SqlTables,
};
use crate::{
    error::{LogError, Result},
    store::{CommitWork, Table, locked},
};

pub(super) const LOCK: &str = "SELECT FROM commit_lock FOR UPDATE";
/// How often a commit is worked out from known rows, before it asks the database for each one.
const GUESSES: u8 = 2;
/// How many commits in a row must find no other writer, after a long contest, before the head is guessed again.
const MOST_RIVALRY: u8 = 8;

pub(super) struct Committer {
    /// A pool of its own, so that readers cannot starve the writer.
    pub pool: Arc<Pool>,
    replica: Arc<Replica>,
    heartbeat: Arc<Heartbeat>,
    /// Numbers the commits that are sent. It rises by two, and the odd number after one stands for its failure.
    serial: AtomicI64,
    /// Rises each time that the lock shows another's commit, and otherwise falls.
    rivalry: AtomicU8,
    /// The connection, if it has taken the lock for the next append.
    turn: Mutex<Option<Lent>>,
}

/// What one try at a commit leaves for the next.
#[derive(Default)]
struct Tries {
    guesses_left: u8,
    /// What the last try believed, if that was wrong.
    mistaken: Reads,
    /// A commit that was sent and not answered.
    in_doubt: Option<i64>,
}

impl Committer {
    pub fn new(pool: Arc<Pool>, replica: Arc<Replica>, heartbeat: Arc<Heartbeat>) -> Self {
        Self { pool, replica, heartbeat, serial: 0.into(), rivalry: 0.into(), turn: Mutex::default() }
    }

    /// Commits work that reads from the database, under the lock.
    pub fn write(&self, work: CommitWork) -> Result<()> {
        self.commit(work, None, Tries::default())
    }

    /// Commits work that reads known rows.
    pub fn append(&self, work: CommitWork) -> Result<()> {
        let turn = locked(&self.turn).take();
        self.commit(work, turn, Tries { guesses_left: GUESSES, ..Tries::default() })
    }

    /// Takes the lock for the next append, if that would do so first. If this fails, the append tries again.
    pub fn wait_for_turn(&self) {
        // Keys in another database are made before the append, and that would hold up the other replicas.
        if self.replica.key_schema.is_some() && self.expects_rivals() && !self.heartbeat.has_left() {
            let turn =
                self.pool.lend().and_then(|sql| self.lock(&sql, self.always_read(Reads::default())).map(|()| sql));
            *locked(&self.turn) = turn.ok();
        }
    }

    pub fn give_up_turn(&self) {
        locked(&self.turn).take();
    }

    fn commit(&self, work: CommitWork, turn: Option<Lent>, mut tries: Tries) -> Result<()> {
        if self.heartbeat.has_left() {
            return Err(LogError::Closed);
        }
        let mut has_landed = match turn.map(|sql| self.try_once(sql, work, &mut tries)) {
            None | Some(Err(LogError::Unreachable(_))) => false,
            Some(tried) => tried?,
        };
        while !has_landed {
            has_landed = self.pool.with(|sql| self.try_once(sql, work, &mut tries))?;
        }
        Ok(())
    }

    /// False if it went by wrong rows, and so wrote nothing.
    fn try_once(&self, sql: Lent, work: CommitWork, tries: &mut Tries) -> Result<bool> {
        if let Some(serial) = tries.in_doubt {
            if self.settle(&sql, serial)? {
                return Ok(true);
            }
            tries.in_doubt = None;
        }
        let guesses = tries.guesses_left > 0;
        let mistaken = std::mem::take(&mut tries.mistaken);
        if !guesses {
            self.lock(&sql, mistaken)?;
        } else if !sql.is_in_transaction() && (!mistaken.is_empty() || self.expects_rivals()) {
            self.lock(&sql, self.always_read(mistaken))?;
        }
        let mut tables = SqlTables::to_commit(sql, &self.replica, guesses);
        let tried = work(&mut tables).and_then(|()| {
            let serial = self.serial.fetch_add(2, Relaxed) + 2;
            tries.in_doubt = Some(serial);
            tables.commit(serial).inspect(|_| tries.in_doubt = None)
        });
        match tried {
            Ok(true) | Err(LogError::Unreachable(_)) => tried,
            // Wrong rows can also make the work fail.
            _ if guesses => {
                tries.guesses_left -= 1;
                tries.mistaken = tables.into_guesses();
                Ok(false)
            }
            Ok(false) => Err(LogError::io("commit", "the database refused it")),
            Err(error) => Err(error),
        }
    }

    fn expects_rivals(&self) -> bool {
        locked(&self.replica.known).head().is_none_or(|head| head < self.heartbeat.heard())
            || self.rivalry.load(Relaxed) > 1
    }

    /// Adds the rows that every append reads, and that another replica is likely to have changed.
    fn always_read(&self, mut reads: Reads) -> Reads {
        let last_stream = self.replica.key_schema.as_ref().map(|_| Source::LastStream);
        for source in [Source::Head, Source::Table(Table::Meta)].into_iter().chain(last_stream) {
            reads.add(source, Span::all(), Vec::new());
        }
        reads
    }

    /// Begins a transaction, waits for the lock, and learns what `reads` then have.
    fn lock(&self, sql: &SqlConnection, reads: Reads) -> Result<()> {
        if reads.is_empty() {
            return sql.pipeline(LOCK, &[], false).map(drop);
        }
        let before = locked(&self.replica.known).head();
        let mut bindings = Bindings::default();
        let query = reads.query(&self.replica, &mut bindings);
        // The writer looks at another replica's last record, in case that is an erasure.
        let last = "SELECT key, value FROM records WHERE key > $1 ORDER BY key DESC LIMIT 1".to_owned();
        let calls = [bindings.call(query), (last, vec![Box::new(key(before.unwrap_or(0))) as _])];
        let (found, last): (Vec<_>, Vec<_>) =
            sql.pipeline(LOCK, &calls, false)?.into_iter().partition(|it| it.len() > 2);
        let mut known = locked(&self.replica.known);
        reads.correct(&found)?.into_iter().for_each(|(source, span, rows)| known.learn(source, &span, rows));
        if let Some(last) = last.first() {
            known.learn(Source::Table(Table::Records), &Span::all(), vec![row(last)?]);
        }
        let rivalry = self.rivalry.load(Relaxed);
        let met_rival = before.is_some() && known.head() != before;
        self.rivalry
            .store(if met_rival { (rivalry + 1).min(MOST_RIVALRY) } else { rivalry.saturating_sub(1) }, Relaxed);
        Ok(())
    }

    /// Whether a commit that was not answered has landed. If it has not, this makes sure that it never will.
    fn settle(&self, sql: &SqlConnection, serial: i64) -> Result<bool> {
        let upsert = "INSERT INTO commits VALUES ($1, $2 + 1, now()) ON CONFLICT (replica) DO UPDATE
            SET serial = CASE WHEN commits.serial < $2 THEN excluded.serial ELSE commits.serial END, at = excluded.at
            RETURNING serial = $2";
        let call = (upsert.to_owned(), vec![Box::new(self.replica.id) as _, Box::new(serial) as _]);
        sql.pipeline(LOCK, &[call], true)?.first().map_or(Ok(false), |row| column(row, 0))
    }
}
