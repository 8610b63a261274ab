//! Exports the library's spans and metrics as OTLP over HTTP, when the standard variables ask for it.
//!
//! The library chooses its own trace and span ids, which an OpenTelemetry SDK would replace, and two message types are
//! all that is needed. So this speaks the protocol itself, over the HTTP client that the engine already has.

mod encoding;
mod log;
mod metrics;
mod settings;
mod spans;

use std::{
    sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, mpsc},
    thread,
    time::{Duration, SystemTime},
};

use tokio::{sync::Notify, time::sleep};

use self::{
    encoding::{Field, Message, attributes},
    metrics::Metrics,
    settings::{Destination, Settings},
    spans::Spans,
};
use crate::{context::Context, output::warn};

/// How long a command's exit may be held up by a collector that does not answer.
const LAST_CALL: Duration = Duration::from_secs(3);

static EXPORTER: OnceLock<Handle> = OnceLock::new();

struct Handle {
    stop: Arc<Notify>,
    /// Its sender is dropped when the last export is over.
    done: Mutex<mpsc::Receiver<()>>,
}

/// The process's metrics, which are recorded from the first call on.
pub fn metrics() -> &'static Metrics {
    static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);
    // It fails only if it was done before.
    let _ = ::metrics::set_global_recorder(&*METRICS);
    &METRICS
}

/// Starts exporting, if the environment says where to, and with `logs` writes the library's events to stderr.
pub fn start(cx: &Arc<Context>, logs: bool) {
    let spans = Arc::new(Spans::default());
    if logs {
        log::start(cx);
    }
    start_export(cx, spans.clone());
    if logs || spans.are_wanted() {
        // It fails only if it was done before.
        let _ = tracing::subscriber::set_global_default(spans);
    }
}

/// Telemetry never fails a command, so a problem is a warning.
fn start_export(cx: &Arc<Context>, spans: Arc<Spans>) {
    let complain = {
        let cx = cx.clone();
        move |problem: &str| cx.note(&(warn("Warning: ") + format!("Telemetry is not exported: {problem}.")).into())
    };
    let settings = match Settings::read(&|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty())) {
        Ok(settings) if settings.traces.is_none() && settings.metrics.is_none() => return,
        Ok(settings) => settings,
        Err(problem) => return complain(&problem),
    };
    let metrics = settings.metrics.is_some().then(metrics);
    spans.set_wanted(settings.traces.is_some());
    let (stop, (working, done)) = (Arc::new(Notify::new()), mpsc::channel());
    EXPORTER.get_or_init(|| Handle { stop: stop.clone(), done: done.into() });
    // A thread and a runtime of its own, so that it outlives the command's.
    thread::spawn(move || {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(export(&settings, &spans, metrics, &stop, &complain)),
            Err(error) => complain(&error.to_string()),
        }
        drop(working);
    });
}

/// Sends what is left. Call it before the process exits.
pub fn finish(cx: &Context) {
    log::finish();
    if let Some(Handle { stop, done }) = EXPORTER.get() {
        stop.notify_one();
        if done.lock().is_ok_and(|done| done.recv_timeout(LAST_CALL) == Err(mpsc::RecvTimeoutError::Timeout)) {
            cx.note(&(warn("Warning: ") + "The collector did not take the last telemetry in time.").into());
        }
    }
}

async fn export(settings: &Settings, spans: &Spans, metrics: Option<&Metrics>, stop: &Notify, complain: &dyn Fn(&str)) {
    let (stopping, stopped) = tokio::sync::watch::channel(false);
    let signal =
        async |destination: &Option<Destination>, names: [&'static str; 3], take: &dyn Fn(bool) -> Vec<Message>| {
            let Some(destination) = destination else { return };
            let (mut stopped, mut client, mut failing) = (stopped.clone(), None, false);
            loop {
                let last = tokio::select! {
                    _ = stopped.wait_for(|stopped| *stopped) => true,
                    () = sleep(destination.interval) => false,
                };
                let items = take(last);
                for batch in items.chunks(512) {
                    let problem = destination.post(&mut client, &request(settings, names, batch)).await.err();
                    // Once for each outage.
                    problem.iter().filter(|_| !failing).for_each(|problem| complain(problem));
                    failing = problem.is_some();
                }
                if last {
                    return;
                }
            }
        };
    let (take_spans, take_metrics) = (|last| spans.take(last), |_| metrics.map(Metrics::to_otlp).unwrap_or_default());
    tokio::join!(
        async {
            stop.notified().await;
            stopping.send_replace(true);
        },
        signal(&settings.traces, ["resourceSpans", "scopeSpans", "spans"], &take_spans),
        signal(&settings.metrics, ["resourceMetrics", "scopeMetrics", "metrics"], &take_metrics),
    );
}

/// Requests for traces and for metrics have one shape, and differ in three names.
fn request(settings: &Settings, [resources, scopes, items]: [&'static str; 3], batch: &[Message]) -> Message {
    let scope = Message::new().with(1, "name", "a2a-ledger").with(2, "version", env!("CARGO_PKG_VERSION"));
    let scoped = Message::new().with(1, "scope", scope).with(2, items, Field::list(batch.to_vec()));
    let resource = settings.resource.iter().map(|(key, value)| (key.as_str(), value.as_str().into()));
    let resource = Message::new().with(1, "attributes", attributes(resource));
    let whole = Message::new().with(1, "resource", resource).with(2, scopes, Field::list([scoped]));
    Message::new().with(1, resources, Field::list([whole]))
}

/// Nanoseconds since the Unix epoch.
fn now() -> u64 {
    u64::try_from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()).unwrap_or(u64::MAX)
}

/// What a panic left half done is still worth exporting.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
