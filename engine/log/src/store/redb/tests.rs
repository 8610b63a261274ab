//! Damage to each kind of page, in a log that is too large to be checked whole when it is opened.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{Seek, SeekFrom, Write},
    path::Path,
    time::Duration,
};

use projections::{ConversationState, Event, Lookup, Source};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use tempfile::TempDir;

use super::{
    pages::{HEADER, PAGE, PageLink, Tree},
    walk,
};
use crate::{
    audit::reindex,
    error::{LogError, Result},
    fixtures::*,
    place::directory::anchor,
    read::{Page, Reader},
    store::Table,
    write::{Log, Options},
};

/// Enough for each index to have a branch.
const CONVERSATIONS: u64 = 180;
const CARDS: u64 = 60;

struct Sample {
    keys: Vec<u8>,
    /// The log's length, and those of its blocks that are not all zeros.
    length: u64,
    blocks: Vec<(u64, Vec<u8>)>,
    /// One page of each kind, and how much of it is in use.
    kinds: BTreeMap<String, (PageLink, u64)>,
    answers: Vec<Result<String>>,
}

fn digest(card: u64) -> String {
    format!("{card:064}")
}

async fn sample() -> Sample {
    let disk = Flaky::default();
    let log = disk.open(1).await.unwrap();
    for card in 0..CARDS {
        log.note_card(&"flights".into(), &digest(card), &json!(card), at(0)).await.unwrap();
    }
    let mut random = StdRng::seed_from_u64(1);
    let long: String = (0..9000).map(|_| random.random_range('a'..='z')).collect();
    let long = Event::FactRecorded { name: "story".into(), value: long.into(), source: Source::Caller };
    Scribe::open(&log, "long", 9000).await.unwrap().write(vec![long]).await.unwrap();
    for id in 0..CONVERSATIONS {
        Scribe::open(&log, &format!("c{id}"), 5000).await.unwrap();
    }
    // As the first release left it, so that no copy of it is restored.
    log.reader().storage().store.write(&mut |tables| tables.remove(Table::Meta, anchor::KEY)).unwrap();
    log.close().await;
    let dir = directory_of(&disk.files());
    let path = dir.path().join("log.redb");
    add_ballast(&path);

    let mut kinds = BTreeMap::new();
    let file = super::open(&path, false).unwrap();
    let commit = walk::read_header(&file).unwrap().primary().unwrap();
    for root in [commit.tables, commit.system] {
        let note = |link: PageLink, page: &[u8]| {
            let shape = if page[0] == 1 { "leaf" } else { "branch" };
            let kind = format!("{:?} {shape} of {} last={}", link.expected.tree, link.length, link.expected.is_last);
            if !matches!(link.expected.tree, Tree::Foreign(_)) {
                kinds.entry(kind).or_insert((link, page.iter().rposition(|byte| *byte != 0).unwrap() as u64));
            }
        };
        walk::walk(&file, root, note).unwrap();
    }
    let bytes = fs::read(&path).unwrap();
    let blocks = (0..).step_by(PAGE as usize).zip(bytes.chunks(PAGE as usize));
    let blocks = blocks.filter(|(_, block)| **block != [0; PAGE as usize]).map(|(at, block)| (at, block.to_vec()));
    let answers = answers(&Reader::open(dir.path()).unwrap());
    assert!(bytes.len() > 32 << 20 && answers.iter().all(Result::is_ok));
    let keys = fs::read(dir.path().join("keys")).unwrap();
    Sample { keys, length: bytes.len() as u64, blocks: blocks.collect(), kinds, answers }
}

/// Makes the file large with a table of zeros, since that many records would take too long to verify in each case.
fn add_ballast(log: &Path) {
    let database = redb::Database::open(log).unwrap();
    let transaction = database.begin_write().unwrap();
    let ballast = redb::TableDefinition::<u8, &[u8]>::new("ballast");
    transaction.open_table(ballast).unwrap().insert(0, &vec![0; 16 << 20][..]).unwrap();
    transaction.commit().unwrap();
}

impl Sample {
    fn flipped(&self, byte: u64, bit: u8) -> TempDir {
        let dir = directory_of(&BTreeMap::from([("keys".to_owned(), self.keys.clone())]));
        let mut log = File::create(dir.path().join("log.redb")).unwrap();
        log.set_len(self.length).unwrap();
        for (start, block) in &self.blocks {
            let mut block = block.clone();
            if (*start..start + PAGE).contains(&byte) {
                block[(byte - start) as usize] ^= 1 << bit;
            }
            log.seek(SeekFrom::Start(*start)).and_then(|_| log.write_all(&block)).unwrap();
        }
        dir
    }

    fn page(&self, tree: Tree) -> (PageLink, u64) {
        let leaves = self.kinds.iter().filter(|(kind, _)| kind.contains("leaf of 4096 last=false"));
        *leaves.map(|(_, page)| page).find(|(link, _)| link.expected.tree == tree).unwrap()
    }

    fn assert_no_wrong_answer(&self, reader: Result<Reader>, case: &str) {
        let answers = reader.iter().flat_map(answers);
        for (answer, right) in answers.zip(&self.answers) {
            let is_panic = answer.as_ref().is_err_and(|error| error.to_string().contains("makes no sense"));
            assert!(answer == *right || (answer.is_err() && !is_panic), "{case}: {answer:?} instead of {right:?}");
        }
    }
}

/// Asks for every row of every table.
fn answers(reader: &Reader) -> Vec<Result<String>> {
    let brief = |state: &ConversationState| {
        format!("{} {:?}", state.id, state.turns().first().map(|turn| &turn.submission.parts))
    };
    let page = |page: Result<Page>| match page? {
        Page { unreadable, .. } if !unreadable.is_empty() => Err(unreadable[0].error.clone()),
        page => Ok(page.conversations.iter().map(brief).collect()),
    };
    let rows = |table| reader.view(|view| view.tables.rows(table, &[]).collect::<Result<Vec<_>>>());
    let mut answers = vec![reader.head().map(|head| head.to_string()), page(reader.by_subject("long@example.org"))];
    answers.extend((0..CONVERSATIONS).map(|id| page(reader.by_subject(&format!("c{id}@example.org")))));
    let stream_of = |id| reader.view(|view| view.stream_of(&format!("c{id}")));
    answers.extend((0..CONVERSATIONS).map(|id| stream_of(id).map(|stream| format!("{stream:?}"))));
    answers.extend((0..CARDS).map(|card| reader.card(&digest(card)).map(|card| format!("{card:?}"))));
    answers.extend([Table::Ids, Table::Marks].map(|table| rows(table).map(|rows| format!("{rows:?}"))));
    answers
}

async fn writer(dir: &Path) -> Result<Log> {
    Log::open(dir, Options { lock_wait: Duration::ZERO, ..Options::default() }, at(0)).await
}

/// Commits to the journal, and then to redb.
async fn write(log: &Log) -> Result<()> {
    Scribe::open(log, "later", 5000).await?;
    log.reader().storage().store.write(&mut |_| Ok(()))
}

fn verifies(dir: &Path) -> bool {
    Reader::open(dir).is_ok_and(|reader| reader.verify().is_ok())
}

#[tokio::test]
async fn a_flipped_bit_in_any_kind_of_page_gives_an_error_or_the_right_answer() {
    let sample = sample().await;
    let has = |kind: &str| sample.kinds.keys().any(|known| known.starts_with(kind));
    // These three stay small in the sample, and their pages are like any other index's.
    let mut large = Table::INDEXES.iter().filter(|index| ![Table::Tree, Table::Hosted, Table::Rollups].contains(index));
    assert!(large.all(|index| has(&format!("Table({index:?}) branch"))), "{:#?}", sample.kinds.keys());
    assert!(
        ["Catalog", "SystemCatalog", "System(", "Table(Meta)", "Table(Records) leaf of 16384"].map(has) == [true; 5]
    );

    let mut random = StdRng::seed_from_u64(2);
    let flips = std::env::var("A2A_LEDGER_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    for (kind, (link, used)) in &sample.kinds {
        for flip in 0..flips {
            // What steers redb is at a page's start.
            let byte = random.random_range(0..if flip % 2 == 0 { *used } else { 12 });
            let bit = random.random_range(0..8);
            let dir = sample.flipped(link.offset + byte, bit);
            let case = format!("bit {bit} of byte {byte} in {kind}");
            assert!(!verifies(dir.path()), "{case}");
            sample.assert_no_wrong_answer(Reader::open(dir.path()), &case);

            if let LogError::BadIndex(_) = link.expected.tree.damage(0) {
                reindex(dir.path()).await.expect(&case);
                assert!(verifies(dir.path()), "{case}");
                assert!(answers(&Reader::open(dir.path()).unwrap()) == sample.answers, "{case}");
            } else {
                assert!(reindex(dir.path()).await.is_err() && !verifies(dir.path()), "{case}");
            }
        }
    }
}

#[tokio::test]
async fn a_writer_neither_trusts_a_damaged_page_nor_gives_it_a_new_checksum() {
    let sample = sample().await;
    for (kind, (link, used)) in &sample.kinds {
        let dir = sample.flipped(link.offset + used * 2 / 3, 0);
        for writes in [false, true] {
            let Ok(log) = writer(dir.path()).await else { continue };
            if writes {
                drop(write(&log).await);
            } else {
                sample.assert_no_wrong_answer(Ok(log.reader()), kind);
            }
            log.close().await;
        }
        // A page of redb's own may have been given up unread.
        let is_ours = !matches!(link.expected.tree, Tree::System(_));
        let pages = Reader::open(dir.path()).and_then(|reader| reader.storage().store.check());
        assert!(pages.is_err() || (!is_ours && verifies(dir.path())), "{kind}");
    }
}

#[tokio::test]
async fn verify_fails_wherever_a_flipped_bit_in_the_header_stops_a_writer() {
    let sample = sample().await;
    // Every bit that steers, and one in each field of the two commits.
    let steering = (9 * 8..10 * 8).chain((10 * 8..32 * 8).step_by(3));
    let mut stopped = 0;
    for bit in steering.chain((0..HEADER as u64 * 8).step_by(64)) {
        let dir = sample.flipped(bit / 8, bit as u8 % 8);
        let checked = Reader::open(dir.path()).and_then(|reader| reader.storage().store.check());
        let written = async {
            let log = writer(dir.path()).await?;
            let written = write(&log).await;
            log.close().await;
            written
        };
        match written.await {
            Ok(()) => {
                let reader = Reader::open(dir.path()).unwrap();
                assert_eq!(reader.head(), Ok(CARDS + CONVERSATIONS + 3), "bit {bit}");
                assert_eq!(reader.storage().store.check(), Ok(()), "bit {bit}");
            }
            Err(error) => {
                assert!(checked.is_err() && !error.to_string().contains("makes no sense"), "bit {bit}: {error}");
                stopped += 1;
            }
        }
    }
    assert!(stopped > 40, "only {stopped}");
}

#[tokio::test]
async fn a_file_of_the_wrong_length_fails_verification_and_is_mended() {
    let sample = sample().await;
    let dir = sample.flipped(u64::MAX, 0);
    File::options().append(true).open(dir.path().join("log.redb")).unwrap().write_all(b"\n").unwrap();
    assert!(writer(dir.path()).await.is_err() && !verifies(dir.path()));
    reindex(dir.path()).await.unwrap();
    write(&writer(dir.path()).await.unwrap()).await.unwrap();
}

#[tokio::test]
async fn a_damaged_record_costs_only_its_conversation() {
    let sample = sample().await;
    let (link, used) = sample.kinds["Table(Records) leaf of 16384 last=false"];
    let dir = sample.flipped(link.offset + used / 2, 0);
    let log = writer(dir.path()).await.unwrap();
    assert!(matches!(log.load("long").await, Err(LogError::BadRecord { .. })));
    assert_eq!(answers(&log.reader()).iter().filter(|answer| answer.is_err()).count(), 1);
    write(&log).await.unwrap();
}

#[tokio::test]
async fn mending_keeps_what_a_crash_left_in_the_journal_and_earlier_readers_go_on() {
    let sample = sample().await;
    let (link, used) = sample.page(Tree::Table(Table::Notes));
    let dir = sample.flipped(link.offset + used / 2, 0);
    let log = writer(dir.path()).await.unwrap();
    Scribe::finished(&log, "later").await.unwrap();
    let crashed = directory_of(&files(dir.path()));

    let before = Reader::open(crashed.path()).unwrap();
    assert_eq!(before.verify(), Err(LogError::BadIndex("notes").into()));
    reindex(crashed.path()).await.unwrap();
    assert_eq!(before.head(), log.reader().head());
    assert!(verifies(crashed.path()));
    assert_eq!(Reader::open(crashed.path()).unwrap().records("later"), log.reader().records("later"));
}
