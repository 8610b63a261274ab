//! Records the library's metrics for Prometheus and for the OpenTelemetry SDK, in the same buckets.
//!
//! The ready-made bridges from `metrics` to OpenTelemetry need an older version of the latter.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Acquire},
    },
    thread,
    time::Duration,
};

use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle, PrometheusRecorder};
use metrics_util::{
    layers::FanoutBuilder,
    registry::{Registry, Storage},
};
use opentelemetry::{KeyValue, metrics::Meter};

const SECONDS: &[f64] =
    &[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 3600.0];
const TOKENS: &[f64] = &[16.0, 64.0, 256.0, 1024.0, 4096.0, 16_384.0, 65_536.0, 262_144.0, 1_048_576.0];
const COUNTS: &[f64] = &[0.0, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0, 50.0, 100.0];
/// A histogram's bounds, by the end of its name. Any other histogram has `COUNTS`.
const BUCKETS: [(&str, &[f64]); 2] = [("_seconds", SECONDS), ("_tokens", TOKENS)];

static PROMETHEUS: OnceLock<PrometheusHandle> = OnceLock::new();

pub fn install(meter: Option<Meter>, with_prometheus: bool) {
    if meter.is_none() && !with_prometheus {
        return;
    }
    let mut recorders = FanoutBuilder::default();
    if let Some(meter) = meter {
        recorders = recorders.add_recorder(OtlpRecorder(Registry::new(Instruments(meter))));
    }
    if with_prometheus {
        let recorder = prometheus_recorder();
        let handle = PROMETHEUS.get_or_init(|| recorder.handle());
        // The recorder keeps every sample until its upkeep or a scrape, and a scrape may never come.
        thread::spawn(move || {
            loop {
                thread::sleep(Duration::from_secs(5));
                handle.run_upkeep();
            }
        });
        recorders = recorders.add_recorder(recorder);
    }
    // This fails only if a recorder is already set.
    let _ = metrics::set_global_recorder(recorders.build());
}

/// A service's metrics, in Prometheus's text format.
pub fn prometheus_text() -> String {
    PROMETHEUS.get().map(PrometheusHandle::render).unwrap_or_default()
}

fn prometheus_recorder() -> PrometheusRecorder {
    let mut builder = PrometheusBuilder::new().set_buckets(COUNTS);
    for (suffix, bounds) in BUCKETS {
        builder = builder.and_then(|it| it.set_buckets_for_metric(Matcher::Suffix(suffix.to_owned()), bounds));
    }
    builder.expect("no list of bounds is empty").build_recorder()
}

/// Connects the `metrics` facade to the SDK. The crates that do this are for an older version of the facade.
struct OtlpRecorder(Registry<Key, Instruments>);

impl Recorder for OtlpRecorder {
    fn register_counter(&self, key: &Key, _: &Metadata) -> Counter {
        self.0.get_or_create_counter(key, |counter| counter.clone().into())
    }

    fn register_gauge(&self, key: &Key, _: &Metadata) -> Gauge {
        self.0.get_or_create_gauge(key, |gauge| gauge.clone().into())
    }

    fn register_histogram(&self, key: &Key, _: &Metadata) -> Histogram {
        self.0.get_or_create_histogram(key, |histogram| histogram.clone().into())
    }

    // The library describes its metrics in the manual, not through the facade.
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}

/// Makes the SDK's instrument for a series, the first time that the series is used.
struct Instruments(Meter);

impl Storage<Key> for Instruments {
    type Counter = Arc<AtomicU64>;
    /// The bits of an `f64`.
    type Gauge = Arc<AtomicU64>;
    type Histogram = Arc<LabelledHistogram>;

    fn counter(&self, key: &Key) -> Self::Counter {
        let count = Self::Counter::default();
        let observed = count.clone();
        let labels = labels(key);
        let counter = self.0.u64_observable_counter(key.name().to_owned());
        counter.with_callback(move |observer| observer.observe(observed.load(Acquire), &labels)).build();
        count
    }

    fn gauge(&self, key: &Key) -> Self::Gauge {
        let bits = Self::Gauge::default();
        let observed = bits.clone();
        let labels = labels(key);
        let gauge = self.0.f64_observable_gauge(key.name().to_owned()).with_unit(unit(key));
        gauge.with_callback(move |observer| observer.observe(f64::from_bits(observed.load(Acquire)), &labels)).build();
        bits
    }

    fn histogram(&self, key: &Key) -> Self::Histogram {
        let bounds = BUCKETS.iter().find(|(suffix, _)| key.name().ends_with(suffix)).map_or(COUNTS, |(_, it)| it);
        let histogram = self.0.f64_histogram(key.name().to_owned()).with_unit(unit(key));
        Arc::new(LabelledHistogram(histogram.with_boundaries(bounds.to_vec()).build(), labels(key)))
    }
}

struct LabelledHistogram(opentelemetry::metrics::Histogram<f64>, Vec<KeyValue>);

impl HistogramFn for LabelledHistogram {
    fn record(&self, value: f64) {
        self.0.record(value, &self.1);
    }
}

fn labels(key: &Key) -> Vec<KeyValue> {
    key.labels().map(|label| KeyValue::new(label.key().to_owned(), label.value().to_owned())).collect()
}

fn unit(key: &Key) -> &'static str {
    if key.name().ends_with("_seconds") { "s" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_histogram_has_the_buckets_that_suit_its_name() {
        let recorder = prometheus_recorder();
        metrics::with_local_recorder(&recorder, || {
            ["a_seconds", "a_tokens", "a_turns"].into_iter().for_each(|name| metrics::histogram!(name).record(2.0));
        });
        let text = recorder.handle().render();
        for bucket in ["a_seconds_bucket{le=\"2.5\"} 1", "a_tokens_bucket{le=\"16\"} 1", "a_turns_bucket{le=\"2\"} 1"] {
            assert!(text.lines().any(|line| line == bucket), "{bucket} is not in {text}");
        }
    }
}
