//! The library's events as lines on stderr, for a process that runs unattended.

use std::{
    fmt::{self, Write as _},
    io::{self, Write as _},
    sync::{
        OnceLock,
        mpsc::{self, Sender, SyncSender},
    },
    thread,
    time::Duration,
};

use tracing::{
    Event, Metadata,
    field::{Field, Visit},
    level_filters::LevelFilter,
};

use crate::{context::Context, output::warn};

const LEVEL: &str = "A2A_LEDGER_LOG";
/// Lines beyond this many are dropped, so that a stderr which nobody reads never holds up the ledger.
const MOST_WAITING: usize = 10_000;
/// How long the last lines may hold up the exit.
const LAST_CALL: Duration = Duration::from_secs(1);

static LOG: OnceLock<(LevelFilter, SyncSender<Job>)> = OnceLock::new();

enum Job {
    Write(String),
    /// Dropped once the lines before it are written.
    Flush {
        _done: Sender<()>,
    },
}

pub fn start(cx: &Context) {
    let wanted = std::env::var(LEVEL).ok().filter(|level| !level.trim().is_empty());
    let level = wanted.map_or(Ok(LevelFilter::INFO), |level| level.trim().parse()).unwrap_or_else(|_| {
        cx.note(&(warn("Warning: ") + format!("{LEVEL} must be off, error, warn, info or debug.")).into());
        LevelFilter::INFO
    });
    let (sender, jobs) = mpsc::sync_channel(MOST_WAITING);
    LOG.get_or_init(|| (level, sender));
    thread::spawn(move || {
        for job in jobs {
            if let Job::Write(line) = job {
                // Stderr may be a file on the disk that is full.
                let _ = io::stderr().write_all(line.as_bytes());
            }
        }
    });
}

pub fn finish() {
    let (flushed, wait) = mpsc::channel();
    if LOG.get().is_some_and(|(_, jobs)| jobs.try_send(Job::Flush { _done: flushed }).is_ok()) {
        let _ = wait.recv_timeout(LAST_CALL);
    }
}

/// Other crates' events may hold URLs and bodies.
pub fn wants(event: &Metadata) -> bool {
    event.target().starts_with("a2a_ledger") && LOG.get().is_some_and(|(level, _)| event.level() <= level)
}

pub fn write(event: &Event) {
    let Some((_, jobs)) = LOG.get() else { return };
    let mut line = Line::default();
    event.record(&mut line);
    let Line { message, fields } = line;
    let line = format!("{:.3} {} {message}{fields}\n", jiff::Timestamp::now(), event.metadata().level());
    let _ = jobs.try_send(Job::Write(line));
}

#[derive(Default)]
struct Line {
    message: String,
    fields: String,
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        // Quoting keeps a value on its line.
        let _ = write!(self.fields, " {}={value:?}", field.name());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        let _ = write!(self.fields, " {}={value}", field.name());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            _ => self.record_str(field, &format!("{value:?}")),
        }
    }
}
