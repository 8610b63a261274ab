//! Values as people write them, in flags and in the configuration. Each function suits clap's `value_parser`.

use std::time::{Duration, SystemTime};

use a2a_ledger::Timestamp;
use jiff::{Span, SpanRelativeTo, civil, tz::TimeZone};

/// A length of time: `5m`, `5 min`, `300s`, `1h 30m`, `7 days`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = spaced(text);
    if !text.starts_with(['P', 'p']) && text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("M means months to some and minutes to others; write days or minutes, as in 180d or 6 min".into());
    }
    let text = text.to_lowercase();
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    if text.parse::<f64>().is_ok_and(f64::is_finite) {
        return Err(format!("{text} has no unit; write {text}s, {text}m, {text}h or {text}d"));
    }
    // A comma before three digits is a thousands separator to some and a decimal mark to others.
    if text.split(',').skip(1).any(|rest| rest.bytes().take_while(u8::is_ascii_digit).count() == 3) {
        return Err("the comma is ambiguous; write the number without one, as in 1500ms or 1.5s".into());
    }
    let span: Span = text.parse().map_err(|_| "expected a length of time, such as 30s, 5m, 1h 30m or 7d")?;
    let exact = span.to_duration(SpanRelativeTo::days_are_24_hours());
    let exact = exact.map_err(|_| "months and years vary in length; give days, as in 30d or 365d")?;
    Duration::try_from(exact).map_err(|_| "a length of time cannot be negative".into())
}

/// A length of time that is more than zero.
pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|time| time.as_millis() > 0).ok_or_else(|| "it must be at least 1ms".into())
}

/// A moment: RFC 3339, a date or time in UTC, or how long ago.
pub fn moment(text: &str) -> Result<Timestamp, String> {
    let written = spaced(text);
    let text = written.to_ascii_uppercase();
    let in_utc = || {
        let time = text.trim_end_matches(" UTC").parse::<civil::DateTime>().ok()?;
        TimeZone::UTC.to_timestamp(time).ok()?.to_string().parse().ok()
    };
    let ago =
        || Some(Timestamp::from(SystemTime::now()) - duration(&written[..text.trim_end_matches(" AGO").len()]).ok()?);
    let moment = text.parse().ok().or_else(in_utc).or_else(ago);
    moment.ok_or_else(|| "expected a time such as 2026-03-12, 2026-03-12T18:40Z, or 2h for two hours ago".into())
}

/// A number of bytes: `4096`, `512 KB`, `16MiB`.
pub fn size(text: &str) -> Result<usize, String> {
    let text = spaced(text).to_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim() {
        "" | "b" | "bytes" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "kib" => Some(1 << 10),
        "mib" => Some(1 << 20),
        "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit.zip(number.parse::<usize>().ok()).and_then(|(unit, number)| number.checked_mul(unit));
    bytes.ok_or_else(|| "expected a whole number of bytes, such as 4096, 512 KB or 16 MiB".into())
}

/// A word from a fixed list, with its letter case and separators set aside: `JSON-RPC` is `jsonrpc`.
pub fn word(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// One of the names in `choices`.
pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| word(name) == word(text)).map(|(_, value)| *value);
    found.ok_or_else(|| crate::suggest::one_of(text.trim(), &choices.iter().map(|(name, _)| name).collect::<Vec<_>>()))
}

/// Trimmed, with each run of spaces of any kind made one plain space.
fn spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A record's number, with or without the `#` that is printed before it.
pub fn seq(text: &str) -> Result<usize, &'static str> {
    text.trim().trim_start_matches('#').parse().ok().filter(|seq| *seq > 0).ok_or("records are numbered from 1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_minutes_has_many_spellings() {
        for text in ["5m", "5 min", "300s", " 5 Minutes ", "5\u{a0}MIN", "4m 60s", "PT5M", "00:05:00", "300000ms"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(300)), "{text}");
        }
        assert_eq!(duration("2 weeks"), Ok(Duration::from_secs(14 * 86_400)));
        assert_eq!(duration("1,5h"), duration("90m"));
    }

    #[test]
    fn a_duration_is_never_guessed() {
        for (text, cause) in [
            ("6M", "months"),
            ("1h 6 M", "months"),
            ("30", "no unit"),
            ("1,500s", "ambiguous"),
            ("1 month", "vary"),
            ("-5m", "negative"),
            ("", "expected"),
        ] {
            assert!(duration(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_moment_without_an_offset_is_in_utc() {
        for text in ["2026-03-12", "2026-03-12 00:00", "2026-03-12 00:00:00 utc", "2026-03-12T01:00+01:00"] {
            assert_eq!(moment(text).unwrap().to_string(), "2026-03-12T00:00:00.000Z", "{text}");
        }
        assert!(moment("2 Hours Ago").unwrap() < moment("1h").unwrap());
        assert!(moment("5m ago").is_ok() && moment("5M ago").is_err() && moment("12/03/2026").is_err());
    }

    #[test]
    fn sizes_are_decimal_or_binary_as_written() {
        assert_eq!([size("4096"), size("4 KiB"), size("4kb")], [Ok(4096), Ok(4096), Ok(4000)]);
        assert!(size("1.5 MB").is_err());
        assert!(size("99999999999999999 GiB").is_err());
    }
}
