//! The metrics in Prometheus's text format.

use std::sync::atomic::Ordering::Acquire;

use metrics::Key;

use super::{Family, Metrics, by_name, lock};

impl Metrics {
    /// Every metric as it stands.
    pub fn to_prometheus(&self) -> String {
        let counters = render(&self.counters, "counter", |key, count| line(key, "", None, count.load(Acquire) as f64));
        let gauges = render(&self.gauges, "gauge", |key, bits| line(key, "", None, f64::from_bits(bits.load(Acquire))));
        let histograms = render(&self.histograms, "histogram", |key, buckets| {
            let (sum, counts) = lock(&buckets.seen).clone();
            let (mut text, mut total) = (String::new(), 0.0);
            for (bound, count) in buckets.bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]).zip(counts) {
                total += count as f64;
                text += &line(key, "_bucket", Some(&bound), total);
            }
            text + &line(key, "_sum", None, sum) + &line(key, "_count", None, total)
        });
        counters + &gauges + &histograms
    }
}

fn render<T>(family: &Family<T>, kind: &str, lines: impl Fn(&Key, &T) -> String) -> String {
    let mut text = String::new();
    for series in by_name(family) {
        text += &format!("# TYPE {} {kind}\n", series[0].0.name());
        text.extend(series.iter().map(|(key, value)| lines(key, value)));
    }
    text
}

fn line(key: &Key, suffix: &str, bound: Option<&str>, value: f64) -> String {
    let labels = key.labels().map(|label| (label.key(), label.value())).chain(bound.map(|bound| ("le", bound)));
    let labels = labels.map(|(name, value)| {
        format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    });
    let labels = labels.collect::<Vec<_>>().join(",");
    let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
    format!("{}{suffix}{labels} {value}\n", key.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_share_a_type_line_and_buckets_are_cumulative() {
        let recorded = Metrics::new();
        metrics::with_local_recorder(&recorded, || {
            metrics::counter!("sent_total", "agent" => "a \"b\"").increment(2);
            metrics::counter!("sent_total", "agent" => "c").increment(1);
            metrics::gauge!("open").set(1.5);
            [1.0, 4.0, 1e9].into_iter().for_each(|value| metrics::histogram!("turns").record(value));
        });
        let text = recorded.to_prometheus();
        let counters = "# TYPE sent_total counter\nsent_total{agent=\"a \\\"b\\\"\"} 2\nsent_total{agent=\"c\"} 1\n";
        assert!(text.starts_with(counters), "{text}");
        let buckets = [("0", 0), ("1", 1), ("5", 2), ("+Inf", 3)];
        let buckets = buckets.map(|(bound, count)| format!("turns_bucket{{le=\"{bound}\"}} {count}"));
        for wanted in buckets.iter().map(String::as_str).chain(["open 1.5", "turns_sum 1000000005", "turns_count 3"]) {
            assert!(text.lines().any(|line| line == wanted), "{wanted} is not in {text}");
        }
    }
}
