//! The metrics in OTLP's form.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use metrics::Key;

use super::{Family, Metrics, by_name, lock, now};
use crate::telemetry::encoding::{Field, Message, attributes};

const CUMULATIVE: Field = Field::Small(2);

impl Metrics {
    /// Every metric as it stands.
    pub fn to_otlp(&self) -> Vec<Message> {
        let read = |value: &AtomicU64| value.load(Ordering::Acquire);
        let temporal = Message::new().with(2, "aggregationTemporality", CUMULATIVE);
        let sum = temporal.clone().with(3, "isMonotonic", Field::Bool(true));
        let mut all = self.encode(&self.counters, (7, "sum", sum), 7, |count| {
            Message::new().with(6, "asInt", Field::Fixed(read(count).min(i64::MAX.unsigned_abs())))
        });
        all.extend(self.encode(&self.gauges, (5, "gauge", Message::new()), 7, |bits| {
            Message::new().with(4, "asDouble", Field::Double(f64::from_bits(read(bits))))
        }));
        all.extend(self.encode(&self.histograms, (9, "histogram", temporal), 9, |buckets| {
            let (sum, counts) = lock(&buckets.seen).clone();
            Message::new()
                .with(4, "count", Field::Fixed(counts.iter().sum()))
                .with(5, "sum", Field::Double(sum))
                .with(6, "bucketCounts", Field::list(counts.into_iter().map(Field::Fixed)))
                .with(7, "explicitBounds", Field::list(buckets.bounds.iter().copied().map(Field::Double)))
        }));
        all
    }

    /// One `Metric` for each name. `labels` is the number of the attributes in this kind of point.
    fn encode<T>(
        &self,
        family: &Family<T>,
        (number, kind, body): (u8, &'static str, Message),
        labels: u8,
        point: impl Fn(&T) -> Message,
    ) -> Vec<Message> {
        let time = now();
        let metric = |series: Vec<(Key, Arc<T>)>| {
            let points = series.iter().map(|(key, value)| {
                point(value)
                    .with(labels, "attributes", attributes(key.labels().map(|it| (it.key(), it.value().into()))))
                    .with(2, "startTimeUnixNano", Field::Fixed(self.start))
                    .with(3, "timeUnixNano", Field::Fixed(time))
            });
            let (name, body) = (series[0].0.name(), body.clone().with(1, "dataPoints", Field::list(points)));
            let unit = if name.ends_with("_seconds") { "s" } else { "" };
            Message::new().with(1, "name", name).with(3, "unit", unit).with(number, kind, body)
        };
        by_name(family).into_iter().map(metric).collect()
    }
}
