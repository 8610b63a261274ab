//! The engine's metrics in Prometheus's text format.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering::Relaxed},
};

use axum::{Extension, response::IntoResponse};
use http::header;
use metrics::{
    Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit, atomics::AtomicU64,
};

use super::{problem::Answer, visit::Visit};
use crate::projections::view::Waiting;

const SECONDS: &[f64] = &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0];
const COUNTS: &[f64] = &[0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0, 1e3, 1e4, 1e5, 1e6];

static REGISTRY: Registry = Registry {
    counters: Mutex::new(BTreeMap::new()),
    gauges: Mutex::new(BTreeMap::new()),
    histograms: Mutex::new(BTreeMap::new()),
};

/// Makes the console's `/metrics` the destination of this process's metrics, unless they have one already. Says
/// whether it did.
///
/// Call it before the ledger is opened. A service that has an exporter of its own gets the engine's metrics there.
pub fn record_metrics() -> bool {
    metrics::set_global_recorder(&REGISTRY).is_ok()
}

/// What was recorded, and how the inbox stands. That is read from the log, so it holds across restarts.
pub(super) async fn scrape(Extension(visit): Extension<Visit>) -> Answer {
    let gauges = visit.read(|visit, reader| {
        let inbox = reader.inbox()?;
        let waiting = Waiting::across(&inbox.conversations);
        let oldest = waiting.first().map_or(0.0, |(first, _)| visit.now().since(first.since).as_secs_f64());
        Ok([
            ("a2a_ledger_inbox_items", waiting.len() as f64),
            ("a2a_ledger_inbox_oldest_seconds", oldest),
            ("a2a_ledger_inbox_unreadable", inbox.unreadable.len() as f64),
            ("a2a_ledger_log_position", reader.head()? as f64),
        ])
    });
    let gauges = gauges.await?.map(|(name, value)| format!("# TYPE {name} gauge\n{name} {value}\n"));
    let text = gauges.concat() + &REGISTRY.render();
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

/// Ordered by name first, so each metric's series lie together.
type Family<T> = Mutex<BTreeMap<Key, Arc<T>>>;

#[derive(Default)]
struct Registry {
    counters: Family<AtomicU64>,
    /// The bits of an `f64`.
    gauges: Family<AtomicU64>,
    histograms: Family<Buckets>,
}

struct Buckets {
    bounds: &'static [f64],
    /// How many values were within each bound and then in all, and their sum.
    seen: Mutex<(Vec<u64>, f64)>,
}

impl HistogramFn for Buckets {
    fn record(&self, value: f64) {
        let mut seen = lock(&self.seen);
        seen.0[self.bounds.partition_point(|bound| *bound < value)..].iter_mut().for_each(|count| *count += 1);
        seen.1 += value;
    }
}

impl Recorder for &Registry {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(lock(&self.counters).entry(key.clone()).or_default().clone())
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(lock(&self.gauges).entry(key.clone()).or_default().clone())
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        let bounds = if key.name().ends_with("_seconds") { SECONDS } else { COUNTS };
        let empty = || Arc::new(Buckets { bounds, seen: Mutex::new((vec![0; bounds.len() + 1], 0.0)) });
        Histogram::from_arc(lock(&self.histograms).entry(key.clone()).or_insert_with(empty).clone())
    }
}

impl Registry {
    fn render(&self) -> String {
        let counters = render(&self.counters, "counter", |key, count| line(key, "", None, count.load(Relaxed) as f64));
        let gauges = render(&self.gauges, "gauge", |key, bits| line(key, "", None, f64::from_bits(bits.load(Relaxed))));
        let histograms = render(&self.histograms, "histogram", |key, buckets| {
            let (counts, sum) = lock(&buckets.seen).clone();
            let bounds = buckets.bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
            let lines = bounds.zip(&counts).map(|(bound, count)| line(key, "_bucket", Some(&bound), *count as f64));
            let total = counts[buckets.bounds.len()] as f64;
            lines.chain([line(key, "_sum", None, sum), line(key, "_count", None, total)]).collect()
        });
        counters + &gauges + &histograms
    }
}

fn render<T>(family: &Family<T>, kind: &str, lines: impl Fn(&Key, &T) -> String) -> String {
    let (mut text, mut last) = (String::new(), String::new());
    for (key, value) in lock(family).iter() {
        if last != key.name() {
            last = key.name().to_owned();
            text += &format!("# TYPE {} {kind}\n", identifier(&last));
        }
        text += &lines(key, value);
    }
    text
}

fn line(key: &Key, suffix: &str, bound: Option<&str>, value: f64) -> String {
    let labels = key.labels().map(|label| (label.key(), label.value())).chain(bound.map(|bound| ("le", bound)));
    let labels = labels.map(|(name, value)| {
        format!("{}=\"{}\"", identifier(name), value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    });
    let labels = labels.collect::<Vec<_>>().join(",");
    let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
    format!("{}{suffix}{labels} {value}\n", identifier(key.name()))
}

/// The service's own metrics come here too, and may be named with dots.
fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_share_a_type_line_and_buckets_are_cumulative() {
        let registry = Registry::default();
        metrics::with_local_recorder(&&registry, || {
            metrics::counter!("sent.total", "agent" => "a \"b\"").increment(2);
            metrics::counter!("sent.total", "agent" => "c").increment(1);
            metrics::gauge!("open").set(1.5);
            [1.0, 4.0, 1e9].into_iter().for_each(|value| metrics::histogram!("turns").record(value));
        });
        let text = registry.render();
        let counters = "# TYPE sent_total counter\nsent_total{agent=\"a \\\"b\\\"\"} 2\nsent_total{agent=\"c\"} 1\n";
        assert!(text.starts_with(counters), "{text}");
        let buckets = [("0", 0), ("1", 1), ("5", 2), ("+Inf", 3)];
        let buckets = buckets.map(|(bound, count)| format!("turns_bucket{{le=\"{bound}\"}} {count}"));
        for wanted in buckets.iter().map(String::as_str).chain(["open 1.5", "turns_sum 1000000005", "turns_count 3"]) {
            assert!(text.lines().any(|line| line == wanted), "{wanted} is not in {text}");
        }
    }
}
