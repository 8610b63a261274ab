//! The library's events as lines on stderr, for a process that runs unattended.

use std::{
    io::{self, Write},
    sync::{
        OnceLock,
        mpsc::{self, Sender, SyncSender},
    },
    thread,
    time::Duration,
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, Registry, filter::filter_fn, fmt};

use crate::context::Context;

const LEVEL: &str = "A2A_LEDGER_LOG";
/// Lines beyond this many are dropped, so that a stderr which nobody reads never holds up the ledger.
const MOST_WAITING: usize = 10_000;
/// How long the last lines may hold up the exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<Queue> = OnceLock::new();

pub fn layer(cx: &Context) -> impl Layer<Registry> + use<> {
    let level = super::variable(LEVEL).map_or(Ok(LevelFilter::INFO), |level| level.trim().parse());
    let level = level.unwrap_or_else(|_| {
        cx.printer.warn(format!("{LEVEL} must be off, error, warn, info or debug."));
        LevelFilter::INFO
    });
    // Other crates' events may hold URLs and bodies.
    let ours = filter_fn(move |it| it.is_event() && it.target().starts_with("a2a_ledger") && *it.level() <= level);
    let queue = QUEUE.get_or_init(Queue::start);
    fmt::layer().with_target(false).with_writer(move || queue).with_filter(ours)
}

/// Waits a little for the lines that are not yet written.
pub fn flush() {
    let (done, written) = mpsc::channel();
    if QUEUE.get().is_some_and(|queue| queue.0.try_send(Job::Flush(done)).is_ok()) {
        let _ = written.recv_timeout(EXIT_TIMEOUT);
    }
}

/// Passes lines to a thread that writes them.
struct Queue(SyncSender<Job>);

enum Job {
    Write(String),
    Flush(Sender<()>),
}

impl Queue {
    fn start() -> Self {
        let (sender, jobs) = mpsc::sync_channel(MOST_WAITING);
        thread::spawn(move || {
            for job in jobs {
                match job {
                    // A failure is ignored, because stderr may be a file on the disk that is full.
                    Job::Write(line) => drop(io::stderr().write_all(line.as_bytes())),
                    Job::Flush(done) => drop(done),
                }
            }
        });
        Self(sender)
    }
}

impl Write for &Queue {
    /// The formatter writes each event in one call. An error's text may have line breaks, which must not split it.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event).trim_end().replace(char::is_control, " ") + "\n";
        let _ = self.0.try_send(Job::Write(line));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
