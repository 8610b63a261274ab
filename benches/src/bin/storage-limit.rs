//! Measures the disk's fdatasync rate and redb as an event log; prints one JSON line.
//! Usage: storage-limit EMPTY_DIR

use redb::{Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const EVENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");
/// (conversation id, sequence in the conversation) -> position in EVENTS
const INDEX: TableDefinition<(u128, u32), u64> = TableDefinition::new("index");
const VALUE: [u8; 400] = [0x5a; 400];
const RUN: Duration = Duration::from_secs(2);
const BIG: u64 = 1_000_000;
/// LIVE conversations are interleaved, and each gets LENGTH events.
const LIVE: u64 = 64;
const LENGTH: u64 = 8;

/// Conversation ids are scattered like random UUIDs, or ascend like a counter.
fn conversation_id(n: u64, scattered: bool) -> u128 {
    let n = u128::from(n);
    if scattered { n.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835) } else { n }
}

#[derive(Clone, Copy)]
struct Mode {
    quick_repair: bool,
    scattered: bool,
}

/// Appends `count` events in one durable commit (Durability::Immediate is the default).
fn append(db: &Database, next: &mut u64, count: u64, mode: Mode) -> Result<()> {
    let mut txn = db.begin_write()?;
    txn.set_quick_repair(mode.quick_repair);
    {
        let mut events = txn.open_table(EVENTS)?;
        let mut index = txn.open_table(INDEX)?;
        for at in *next..*next + count {
            let conversation = conversation_id(at / (LIVE * LENGTH) * LIVE + at % LIVE, mode.scattered);
            events.insert(at, VALUE.as_slice())?;
            index.insert((conversation, (at / LIVE % LENGTH) as u32), at)?;
        }
    }
    txn.commit()?;
    *next += count;
    Ok(())
}

fn load() -> String {
    let text = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    text.split(' ').next().filter(|s| !s.is_empty()).unwrap_or("null").to_owned()
}

fn written_bytes() -> u64 {
    let text = fs::read_to_string("/proc/self/io").unwrap_or_default();
    text.lines().find_map(|l| l.strip_prefix("wchar: ")?.parse().ok()).unwrap_or(0)
}

/// Repeats `step` for RUN; returns JSON fields.
fn repeat(batch: u64, mut step: impl FnMut() -> Result<()>) -> Result<String> {
    let start = Instant::now();
    let written = written_bytes();
    let mut times = Vec::new();
    while start.elapsed() < RUN {
        let began = Instant::now();
        step()?;
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    times.sort_by(f64::total_cmp);
    Ok(format!(
        r#""batch":{batch},"commits_per_s":{rate:.0},"events_per_s":{:.0},"p50_ms":{:.3},"p99_ms":{:.3},"written_per_event":{},"load":{}"#,
        rate * batch as f64,
        times[times.len() / 2],
        times[times.len() * 99 / 100],
        (written_bytes() - written) / (times.len() as u64 * batch),
        load()
    ))
}

/// Sequential writes, each followed by fdatasync, to a growing or an already written file.
fn raw(path: &Path, batch: u64, prewritten: bool) -> Result<String> {
    const SIZE: u64 = 16 << 20;
    let mut file = File::create(path)?;
    if prewritten {
        for _ in 0..SIZE / 4096 {
            file.write_all(&[0; 4096])?;
        }
    }
    file.sync_all()?;
    let bytes = VALUE.repeat(batch as usize);
    let mut at = 0;
    let fields = repeat(batch, || {
        file.write_all_at(&bytes, if prewritten { at % SIZE } else { at })?;
        at += bytes.len() as u64;
        Ok(file.sync_data()?)
    })?;
    fs::remove_file(path)?;
    Ok(format!(r#"{{"prewritten":{prewritten},{fields}}}"#))
}

/// Child process: writes BIG events, says so, and keeps committing until it is killed.
fn fill(path: &Path, mode: Mode) -> Result<()> {
    let db = Database::create(path)?;
    let mut next = 0;
    while next < BIG {
        append(&db, &mut next, 4096, mode)?;
    }
    println!("{next}");
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(10) {
        append(&db, &mut next, 16, mode)?;
    }
    Ok(())
}

/// Reads every event; returns events per second.
fn scan(db: &Database) -> Result<f64> {
    let start = Instant::now();
    let txn = db.begin_read()?;
    let mut count = 0u64;
    for entry in txn.open_table(EVENTS)?.iter()? {
        std::hint::black_box(entry?.1.value().iter().fold(0u8, |a, b| a ^ b));
        count += 1;
    }
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

/// Drops one file from the page cache (GNU dd), as after a reboot.
fn evict(path: &Path) -> Result<()> {
    File::open(path)?.sync_all()?;
    let dd = Command::new("dd")
        .arg(format!("if={}", path.display()))
        .args(["iflag=nocache", "count=0", "status=none"])
        .status()?;
    if dd.success() { Ok(()) } else { Err("dd failed".into()) }
}

/// Kills a writer at about BIG events, then times reopening, scanning and further commits.
fn big(path: &Path, mode: Mode, cold: bool) -> Result<String> {
    let start = Instant::now();
    let mut child = Command::new(std::env::current_exe()?)
        .arg(path)
        .args([mode.quick_repair.to_string(), mode.scattered.to_string()])
        .stdout(Stdio::piped())
        .spawn()?;
    let mut line = String::new();
    BufReader::new(child.stdout.take().ok_or("no stdout")?).read_line(&mut line)?;
    let fill_s = start.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_millis(50));
    child.kill()?; // SIGKILL
    child.wait()?;
    if cold {
        evict(path)?;
    }

    let start = Instant::now();
    let db = Database::open(path)?;
    let open_ms = start.elapsed().as_secs_f64() * 1e3;
    let mut next = db.begin_read()?.open_table(EVENTS)?.len()?;
    assert!(next >= line.trim().parse()?, "committed events were lost");
    let events = next;
    let meta = fs::metadata(path)?;
    let first_scan = scan(&db)?;
    let second_scan = scan(&db)?;
    let mut commits = Vec::new();
    for batch in if cold { &[][..] } else { &[1, 16, 256, 4096][..] } {
        commits.push(format!("{{{}}}", repeat(*batch, || append(&db, &mut next, *batch, mode))?));
    }
    db.close()?;
    fs::remove_file(path)?;
    Ok(format!(
        r#"{{"quick_repair":{},"scattered_ids":{},"cold_cache":{cold},"events":{events},"fill_s":{fill_s:.1},"open_after_kill_ms":{open_ms:.1},"first_scan_per_s":{first_scan:.0},"second_scan_per_s":{second_scan:.0},"file_bytes_per_event":{},"allocated_bytes_per_event":{},"load":{},"commits":[{}]}}"#,
        mode.quick_repair,
        mode.scattered,
        meta.len() / events,
        meta.blocks() * 512 / events,
        load(),
        commits.join(",")
    ))
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let path = match args.as_slice() {
        [dir] => Path::new(dir).join("storage-limit.tmp"),
        [file, quick, scattered] => {
            return fill(Path::new(file), Mode { quick_repair: quick.parse()?, scattered: scattered.parse()? });
        }
        _ => return Err("usage: storage-limit EMPTY_DIR".into()),
    };
    let mut disk = Vec::new();
    let mut fresh = Vec::new();
    let mut large = Vec::new();
    for (batch, prewritten) in [(1, false), (1, true), (16, false), (256, false)] {
        disk.push(raw(&path, batch, prewritten)?);
    }
    for quick_repair in [false, true] {
        let mode = Mode { quick_repair, scattered: true };
        for batch in [1, 16, 256, 4096] {
            let db = Database::create(&path)?;
            let mut next = 0;
            let fields = repeat(batch, || append(&db, &mut next, batch, mode))?;
            fresh.push(format!(r#"{{"quick_repair":{quick_repair},{fields}}}"#));
            db.close()?;
            fs::remove_file(&path)?;
        }
        large.push(big(&path, mode, false)?);
        large.push(big(&path, mode, true)?);
    }
    large.push(big(&path, Mode { quick_repair: false, scattered: false }, false)?);
    println!(
        r#"{{"peer":"storage","fdatasync":[{}],"redb_fresh":[{}],"redb_1m":[{}]}}"#,
        disk.join(","),
        fresh.join(","),
        large.join(",")
    );
    Ok(())
}
