//! Where the library's spans, events and metrics go: to an OTLP collector, to stderr and to Prometheus.

mod collector;
mod log;
mod metrics;
mod settings;
mod spans;

use std::{
    sync::{Arc, Once, OnceLock, mpsc},
    thread,
    time::Duration,
};

use opentelemetry::{InstrumentationScope, metrics::MeterProvider};
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::metrics::{SdkMeterProvider, Temporality};
use tracing_subscriber::{Layer, layer::SubscriberExt};

pub use self::metrics::prometheus_text;
use self::{collector::Collector, settings::Destination, spans::Spans};
use crate::context::Context;

/// How long a collector that does not answer may hold up a command's exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

static EXPORT: OnceLock<Export> = OnceLock::new();

/// The signals that are sent to a collector.
#[derive(Default)]
struct Export {
    spans: Option<Spans>,
    metrics: Option<SdkMeterProvider>,
}

impl Export {
    fn start(cx: &Arc<Context>) -> Result<Self, String> {
        let traces = Destination::read(&variable, "TRACES")?;
        let metrics = Destination::read(&variable, "METRICS")?;
        let resource = settings::resource(&variable);
        let traces = traces.map(|to| Collector::new(to, cx).configure(SpanExporter::builder().with_http()).build());
        let cumulative = MetricExporter::builder().with_temporality(Temporality::Cumulative).with_http();
        let metrics = metrics.map(|to| Collector::new(to, cx).configure(cumulative).build());
        // The exporter's own error quotes the endpoint, which may hold a key.
        let refused = |_| "an OTEL_EXPORTER_OTLP_ variable has a value that cannot be used";
        let traces = traces.transpose().map_err(refused)?;
        let metrics = metrics.transpose().map_err(refused)?;
        Ok(Self {
            spans: traces.map(|exporter| Spans::new(exporter, &resource)),
            metrics: metrics.map(|exporter| {
                SdkMeterProvider::builder().with_resource(resource).with_periodic_exporter(exporter).build()
            }),
        })
    }

    /// Sends what is left of both signals at once. Returns whether that ended in time.
    fn flush(&'static self) -> bool {
        let (running, ended) = mpsc::channel::<()>();
        if let Some(spans) = &self.spans {
            let running = running.clone();
            thread::spawn(move || {
                spans.shutdown();
                drop(running);
            });
        }
        if let Some(metrics) = &self.metrics {
            let running = running.clone();
            thread::spawn(move || {
                // `Collector` has already reported a failure.
                let _ = metrics.shutdown();
                drop(running);
            });
        }
        drop(running);
        ended.recv_timeout(EXIT_TIMEOUT) != Err(mpsc::RecvTimeoutError::Timeout)
    }
}

/// Starts exporting, if the environment names a collector. A service also logs to stderr and keeps metrics for
/// Prometheus.
pub fn start(cx: &Arc<Context>, is_service: bool) {
    let export = EXPORT.get_or_init(|| Export::start(cx).inspect_err(|why| not_exported(cx, why)).unwrap_or_default());
    metrics::install(export.metrics.as_ref().map(|provider| provider.meter_with_scope(scope())), is_service);
    let spans = export.spans.as_ref().map(|spans| spans.layer().boxed());
    let log = is_service.then(|| log::layer(cx).boxed());
    let layers = Vec::from_iter(spans.into_iter().chain(log));
    if !layers.is_empty() {
        // This fails only if a subscriber is already set.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layers));
    }
}

/// Sends what is left. Call it before the process exits.
pub fn finish(cx: &Context) {
    // Ctrl-C can call this just as the command ends, and then the second caller waits for the first.
    static FINISHED: Once = Once::new();
    FINISHED.call_once(|| {
        log::flush();
        if EXPORT.get().is_some_and(|export| !export.flush()) {
            cx.printer.warn("The collector did not take the last telemetry in time.");
        }
    });
}

/// Telemetry never fails a command, so a problem is a warning.
fn not_exported(cx: &Context, why: &str) {
    cx.printer.warn(format!("Telemetry is not exported: {why}."));
}

fn scope() -> InstrumentationScope {
    InstrumentationScope::builder("a2a-ledger").with_version(env!("CARGO_PKG_VERSION")).build()
}

/// An environment variable. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
