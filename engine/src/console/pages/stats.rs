//! The statistics as charts. They are HTML with every figure written out, so they read as well without their bars.

use std::{fmt::Display, time::Duration};

use log::{InboxFilter, Reader};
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

/// A count, its colour unless it is zero, and the list that it counts.
type Figure<'a> = (&'a str, u64, Option<&'a str>, String);

pub(super) fn page(visit: &Visit, reader: &Reader) -> Handled {
    let hours: u64 = visit.query.get("hours")?.unwrap_or(24);
    let since = (hours > 0).then(|| visit.now() - Duration::from_secs(hours.saturating_mul(3600)));
    let (stats, unreadable) = reader.stats(since)?;
    let list = |filters: &[(&str, &str)]| {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(filters).extend_pairs(since.map(|since| ("since", since.to_string())));
        visit.href(format_args!("/conversations?{}", query.finish()))
    };
    let in_period = [
        ("Conversations", stats.conversations, None, list(&[])),
        ("Refused messages", stats.refused_messages, Some("escalation"), list(&[("had", "refusal")])),
        ("Sent to ended tasks", stats.messages_to_ended_tasks, Some("failure"), list(&[("had", "anomaly")])),
    ];
    let known = |tokens: Option<u64>| tokens.map_or("–".to_owned(), |tokens| tokens.to_string());
    let content = html! {
        header.title { h1 { "Statistics" } }
        (left_out(&unreadable))
        (open_now(visit, reader)?)
        header.title.period {
            h2 { "Active in the period" }
            nav.filters aria-label="Conversations active in the last" {
                @for (it, name) in PERIODS {
                    a href=(visit.href(format_args!("/stats?hours={it}"))) aria-current=[(it == hours).then_some("true")] { (name) }
                }
            }
        }
        (figures(&in_period))
        div.charts {
            (bars("How conversations ended", &stats.ended, status_tone, |status| Some(list(&[("status", status.as_str()), ("only", "ended")]))))
            (bars("Turns", &stats.turns, state_tone, |_| None))
            (columns("Turns per finished conversation", &stats.turns_per_finished_conversation))
            (columns("Input rounds per task", &stats.input_rounds_per_task))
            (columns("Tokens per conversation", &stats.tokens_per_conversation))
        }
        @if !stats.agents.is_empty() {
            h2 { "Agents" }
            div.card.scrolls { table.counts {
                thead { tr { @for name in ["Agent", "Turns", "Tasks", "Attempts", "Doubts", "Anomalies", "Tokens in", "Tokens out"] { th { (name) } } } }
                tbody {
                    @for (name, agent) in &stats.agents {
                        tr {
                            th scope="row" { a.name href=(list(&[("agent", name.as_str())])) { (plain(name)) } }
                            @for count in [agent.turns, agent.tasks, agent.attempts] { td { (count) } }
                            @for (count, had) in [(agent.doubts, "doubt"), (agent.anomalies, "anomaly")] {
                                td { @if count > 0 { a href=(list(&[("agent", name.as_str()), ("had", had)])) { (count) } } @else { (count) } }
                            }
                            td { (known(agent.tokens.input_tokens)) }
                            td { (known(agent.tokens.output_tokens)) }
                        }
                    }
                }
            } }
        }
        // They cover the whole ledger.
        @if !visit.caller.is_confined() { (checkpoints(visit, reader.head()?)) }
    };
    Ok(frame(visit, Tab::Stats, "Statistics", None, content))
}

fn open_now(visit: &Visit, reader: &Reader) -> Handled<Markup> {
    let now = log::open_now(reader)?;
    let waiting = reader.waiting(&InboxFilter::default().limit(1))?.total as u64;
    let all = [
        ("Waiting for a person", waiting, Some("question"), visit.href("/")),
        ("Turns in doubt", now.turns_in_doubt, Some("doubt"), visit.href("/conversations?only=doubt")),
        ("Open escalations", now.escalations.total(), Some("escalation"), visit.href("/conversations?only=escalation")),
        ("Open conversations", now.open, None, visit.href("/conversations?status=open")),
    ];
    Ok(html! {
        h2 { "Open now, however old" }
        (figures(&all))
        @if now.escalations.total() > 0 {
            div.charts { (bars("Open escalations by reason", &now.escalations, |_| "escalation", |reason| Some(visit.href(format_args!("/?reason={reason}"))))) }
        }
    })
}

fn figures(all: &[Figure]) -> Markup {
    html! {
        dl.figures.compact { @for (name, count, tone, link) in all {
            div.linked { dt { a href=(link) { (name) } } dd class=[tone.filter(|_| *count > 0)] { (count) } }
        } }
    }
}

fn checkpoints(visit: &Visit, head: u64) -> Markup {
    html! {
        h2 id="checkpoints" { "Published checkpoints" }
        div.card.wraps {
            @if let Some(status) = visit.ledger.checkpoint_status() {
                dl.about {
                    div { dt { "State" } dd {
                        @if status.error.is_some() { span.pill.failure { "failing" } }
                        @else if status.position.is_none() { span.pill.step { "none yet" } }
                        @else if status.checked { span.pill.result { "the log matches the newest" } }
                        @else { span.pill.doubt { "not checked" } }
                    } }
                    div { dt { "Published to" } dd { code { (plain(&status.to)) } } }
                    @if let (Some(position), Some(time)) = (status.position, status.time) {
                        div { dt { "Newest" } dd { "Record " (position) ", signed " (time.readable()) } }
                    }
                    div { dt { "Not covered yet" } dd { (words::count(head.saturating_sub(status.position.unwrap_or(0)), "record")) } }
                }
                @if let Some(error) = &status.error { p.banner.failure role="alert" { "The last attempt failed, and is tried again: " (plain(error)) } }
            } @else {
                p { "This ledger publishes none. " span.details { "Set " code { "to" } " under " code { "[checkpoints]" } ", so that a cut or rewritten log will show." } }
            }
        }
    }
}

fn chart(title: &str, is_empty: bool, body: Markup) -> Markup {
    html! { figure.card { figcaption { (title) } @if is_empty { p.details.none { "None in this period" } } @else { (body) } } }
}

fn bars<K: Ord + Copy + Display>(
    title: &str,
    tally: &Tally<K>,
    tone: fn(K) -> &'static str,
    link: impl Fn(K) -> Option<String>,
) -> Markup {
    let rows = html! {
        table.bars { @for (kind, count, share) in tally.iter() {
            tr class=(tone(kind)) {
                th scope="row" { @if let Some(link) = link(kind) { a href=(link) { (words::state(kind)) } } @else { (words::state(kind)) } }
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
