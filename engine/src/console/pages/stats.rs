//! The statistics as charts. They are HTML with every figure written out, so they read as well without their bars.

use std::{fmt::Display, time::Duration};

use log::Reader;
use maud::{Markup, html};
use projections::stats::{Spread, Tally};

use super::{Tab, frame, left_out, plain};
use crate::{
    audit::story::words,
    console::{problem::Handled, visit::Visit},
    report::{state_tone, status_tone},
};

/// In hours. Zero is all time.
const PERIODS: [(u64, &str); 5] = [(1, "hour"), (24, "day"), (168, "week"), (720, "30 days"), (0, "all time")];
const MOST_COLUMNS: u64 = 12;

pub(super) fn page(visit: &Visit, reader: &Reader) -> Handled {
    let hours: u64 = visit.query.get("hours")?.unwrap_or(24);
    let since = (hours > 0).then(|| visit.now() - Duration::from_secs(hours.saturating_mul(3600)));
    let (stats, unreadable) = reader.stats(since)?;
    let figures = [
        ("Conversations", stats.conversations, None),
        ("Open", stats.open, None),
        ("Turns in doubt", stats.turns_in_doubt, Some("doubt")),
        ("Open escalations", stats.escalations.total(), Some("escalation")),
        ("Refused messages", stats.refused_messages, Some("escalation")),
        ("Sent to ended tasks", stats.messages_to_ended_tasks, Some("failure")),
    ];
    let known = |tokens: Option<u64>| tokens.map_or("–".to_owned(), |tokens| tokens.to_string());
    let content = html! {
        header.title {
            h1 { "Statistics" }
            nav.filters aria-label="Conversations active in the last" {
                @for (it, name) in PERIODS {
                    a href=(visit.href(format_args!("/stats?hours={it}"))) aria-current=[(it == hours).then_some("true")] { (name) }
                }
            }
        }
        (left_out(&unreadable))
        dl.figures {
            @for (name, count, tone) in figures { div { dt { (name) } dd class=[tone.filter(|_| count > 0)] { (count) } } }
        }
        div.charts {
            (bars("How conversations ended", &stats.ended, status_tone))
            (bars("Turns", &stats.turns, state_tone))
            (bars("Open escalations", &stats.escalations, |_| "escalation"))
            (columns("Turns per finished conversation", &stats.turns_per_finished_conversation))
            (columns("Input rounds per task", &stats.input_rounds_per_task))
            (columns("Tokens per conversation", &stats.tokens_per_conversation))
        }
        @if !stats.agents.is_empty() {
            h2 { "Agents" }
            div.card.scrolls { table {
                thead { tr { @for name in ["Agent", "Turns", "Tasks", "Attempts", "Doubts", "Anomalies", "Tokens in", "Tokens out"] { th { (name) } } } }
                tbody {
                    @for (name, agent) in &stats.agents {
                        @let query = String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes()));
                        tr {
                            th scope="row" { a.name href=(visit.href(format_args!("/conversations?agent={query}"))) { (plain(name)) } }
                            @for count in [agent.turns, agent.tasks, agent.attempts, agent.doubts, agent.anomalies] { td { (count) } }
                            td { (known(agent.tokens.input_tokens)) }
                            td { (known(agent.tokens.output_tokens)) }
                        }
                    }
                }
            } }
        }
    };
    Ok(frame(visit, Tab::Stats, "Statistics", None, content))
}

fn chart(title: &str, is_empty: bool, body: Markup) -> Markup {
    html! { figure.card { figcaption { (title) } @if is_empty { p.details.none { "None in this period" } } @else { (body) } } }
}

fn bars<K: Ord + Copy + Display>(title: &str, tally: &Tally<K>, tone: fn(K) -> &'static str) -> Markup {
    let rows = html! {
        table.bars { @for (kind, count, share) in tally.iter() {
            tr class=(tone(kind)) {
                th scope="row" { (words::state(kind)) }
                td { span style={ "width:" (format!("{:.1}%", share * 100.0)) } {} }
                td { (count) " " small { (format!("{:.0}%", share * 100.0)) } }
            }
        } }
    };
    chart(title, tally.total() == 0, rows)
}

fn columns(title: &str, spread: &Spread) -> Markup {
    let [least, median, p95, most] = [0, 50, 95, 100].map(|percent| spread.percentile(percent).unwrap_or(0));
    let width = (most - least) / MOST_COLUMNS + 1;
    let mut counts = vec![0; ((most - least) / width + 1) as usize];
    spread.histogram().for_each(|(value, count)| counts[((value - least) / width) as usize] += count);
    let tallest = counts.iter().copied().max().unwrap_or(0).max(1);
    let body = html! {
        ol.columns { @for (from, count) in (0..).map(|index: u64| least.saturating_add(index.saturating_mul(width))).zip(&counts) {
            li {
                small { @if *count > 0 { (count) } }
                span style={ "--share:" (*count as f64 / tallest as f64) } {}
                b { (from) @if width > 1 { "+" } }
            }
        } }
        p.details { "mean " (format!("{:.1}", spread.mean().unwrap_or(0.0))) " · median " (median) " · p95 " (p95) " · most " (most) }
    };
    chart(title, spread.count() == 0, body)
}
