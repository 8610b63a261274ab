//! A `metrics` recorder that keeps running totals.

mod otlp;
mod prometheus;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, atomic::AtomicU64},
};

use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use super::{lock, now};

const SECONDS: &[f64] =
    &[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 3600.0];
const TOKENS: &[f64] = &[16.0, 64.0, 256.0, 1024.0, 4096.0, 16_384.0, 65_536.0, 262_144.0, 1_048_576.0];
const COUNTS: &[f64] = &[0.0, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0, 50.0, 100.0];

/// Series by their keys, which sort by name first.
type Family<T> = Mutex<BTreeMap<Key, Arc<T>>>;

#[derive(Default)]
pub struct Metrics {
    start: u64,
    counters: Family<AtomicU64>,
    /// The bits of an `f64`.
    gauges: Family<AtomicU64>,
    histograms: Family<Buckets>,
}

struct Buckets {
    bounds: &'static [f64],
    /// The sum, and a count for each bound and for what is above the last.
    seen: Mutex<(f64, Vec<u64>)>,
}

impl HistogramFn for Buckets {
    fn record(&self, value: f64) {
        let (sum, counts) = &mut *lock(&self.seen);
        *sum += value;
        counts[self.bounds.partition_point(|bound| *bound < value)] += 1;
    }
}

impl Metrics {
    pub fn new() -> Self {
        Self { start: now(), ..Self::default() }
    }
}

/// The series of a family as they stand, a list for each name.
fn by_name<T>(family: &Family<T>) -> Vec<Vec<(Key, Arc<T>)>> {
    Vec::from_iter(lock(family).clone()).chunk_by(|(a, _), (b, _)| a.name() == b.name()).map(<[_]>::to_vec).collect()
}

fn series<T>(family: &Family<T>, key: &Key, new: impl FnOnce() -> T) -> Arc<T> {
    lock(family).entry(key.clone()).or_insert_with(|| Arc::new(new())).clone()
}

impl Recorder for Metrics {
    fn register_counter(&self, key: &Key, _: &Metadata) -> Counter {
        series(&self.counters, key, AtomicU64::default).into()
    }

    fn register_gauge(&self, key: &Key, _: &Metadata) -> Gauge {
        series(&self.gauges, key, AtomicU64::default).into()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata) -> Histogram {
        let bounds = match key.name().rsplit('_').next() {
            Some("seconds") => SECONDS,
            Some("tokens") => TOKENS,
            _ => COUNTS,
        };
        let empty = || Buckets { bounds, seen: Mutex::new((0.0, vec![0; bounds.len() + 1])) };
        series(&self.histograms, key, empty).into()
    }

    // The library describes its metrics in the manual, not through the facade.
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}
