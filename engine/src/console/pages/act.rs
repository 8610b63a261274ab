//! What the pages' buttons do: each becomes a command of the JSON API.

use std::time::Duration;

use axum::{
    Extension,
    body::Body,
    response::{IntoResponse, Redirect},
};
use futures::future::join_all;
use http::StatusCode;
use log::Reader;
use maud::{Markup, html};
use projections::{
    Conversation, Lookup, Timestamp, TurnNumber,
    view::{Action, Waiting},
};
use serde_json::{Value, json};

use super::{Tab, explain, frame, id_of, nonce};
use crate::{
    audit::story::words,
    console::{
        Problem,
        api::verbs,
        problem::Answer,
        visit::{Fields, Visit, read_form},
    },
    error::Error,
    report::text,
};

/// An agent may take hours over a turn, so the page comes back after this and shows the rest as it happens.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_AT_ONCE: usize = 1000;

/// What every form on one page has.
pub(super) struct Form {
    pub action: String,
    /// The conversation whose page it is on, if it is not in the inbox.
    pub of: Option<u64>,
    /// Keys the commands, so that a double click or a reload acts once.
    once: String,
}

impl Form {
    pub fn new(visit: &Visit, of: Option<u64>) -> Self {
        Self { action: visit.href("/act"), of, once: nonce() }
    }

    pub fn fields(&self) -> Markup {
        html! { input type="hidden" name="once" value=(self.once); input type="hidden" name="back" value=[self.of]; }
    }
}

/// One of the things that were chosen.
struct Target {
    stream: Option<u64>,
    label: Markup,
    command: Answer<(&'static str, Value)>,
}

pub(super) async fn act(Extension(visit): Extension<Visit>, body: Body) -> Answer {
    let form = read_form(body, visit.body_limit).await?;
    let back = form.get("back")?.map_or_else(|| visit.href("/"), |stream| visit.link_to(stream));
    if !(1..=MOST_AT_ONCE).contains(&form.all("item").count()) {
        return Err(Problem::invalid(format!("select from 1 to {MOST_AT_ONCE} items")));
    }
    let targets = visit.read(move |visit, reader| {
        Ok(form.all("item").map(|item| target(visit, reader, &form, item)).collect::<Vec<_>>())
    });
    let targets = targets.await?;
    let results = join_all(targets.iter().map(|target| give(visit.clone(), target.command.clone()))).await;

    let count = |wanted| results.iter().filter(|result| **result == Ok(wanted)).count();
    let (done, running) = (count(true), count(false));
    if done + running == targets.len() {
        let only = if let [only] = &targets[..] { only.stream.unwrap_or(0) } else { 0 };
        return Ok(Redirect::to(&format!("{back}?done={done}&running={running}&of={only}")).into_response());
    }
    let failures = targets.iter().zip(&results).filter_map(|(target, result)| Some((target, result.as_ref().err()?)));
    let content = html! {
        header.title { h1 { "Not done" } @if done + running > 0 { p.details { "The other " (done + running) " went ahead." } } }
        @for (target, problem) in failures { p.banner.failure role="alert" { strong { (target.label) ": " } (explain(problem)) } }
        p.pager { a.button href=(back) autofocus { "← Back" } }
    };
    Ok((StatusCode::CONFLICT, frame(&visit, Tab::Inbox, "Not done", None, content)).into_response())
}

/// Says whether the command has finished. One that has not goes on by itself.
async fn give(visit: Visit, command: Answer<(&'static str, Value)>) -> Answer<bool> {
    let (verb, request) = command?;
    let running = tokio::spawn(async move { verbs::perform(&visit, verb, request.to_string().as_bytes(), None).await });
    match tokio::time::timeout(PATIENCE, running).await {
        Ok(result) => result.map_err(|_| Error::Stopped)?.map(|_| true),
        Err(_) => Ok(false),
    }
}

/// Names an item in a form: its conversation's internal id, its turn, and when it began to wait. The time tells one
/// doubt from the next on the same turn.
pub(super) fn item_name(stream: u64, waiting: &Waiting) -> String {
    format!("{stream}-{}-{}", waiting.turn, waiting.since.as_millis())
}

/// What a page showed to be waiting.
#[derive(Clone, Copy)]
struct Seen {
    turn: TurnNumber,
    since: Timestamp,
}

impl Seen {
    fn parse(text: &str) -> Answer<Self> {
        let seen = text.split_once('-').and_then(|(turn, since)| {
            Some(Self { turn: turn.parse().ok()?, since: Timestamp::from_millis(since.parse().ok()?) })
        });
        seen.ok_or_else(|| Problem::invalid("there is no such item"))
    }

    /// The page may be older than another person's word, and a selection may hold items of several kinds.
    fn check(self, state: &Conversation, wanted: Option<Action>) -> Answer<()> {
        let waiting = Waiting::on(state, self.turn);
        let Some(waiting) = waiting.filter(|waiting| waiting.since == self.since) else {
            return Err(Problem::new(409, "settled", "it has been settled meanwhile"));
        };
        let offered = wanted.is_none_or(|wanted| waiting.remedies.iter().any(|remedy| remedy.action == wanted));
        offered.then_some(()).ok_or_else(|| Problem::new(409, "not_offered", "it cannot be settled in that way"))
    }
}

/// `item` is an [`item_name`], or a conversation's internal id alone.
fn target(visit: &Visit, reader: &Reader, form: &Fields, item: &str) -> Target {
    let (stream, seen) = item.split_once('-').map_or((item, None), |(stream, seen)| (stream, Some(seen)));
    let found = id_of(reader, stream).and_then(|(stream, id)| {
        let (state, seen) = (reader.conversation(&id)?.unwrap_or_default(), seen.map(Seen::parse).transpose()?);
        Ok(Target {
            stream: Some(stream),
            label: html! { (text(&state.id, &visit.mask(&state))) @if let Some(seen) = seen { ", turn " (seen.turn) } },
            command: command(form, &state, seen),
        })
    });
    found.unwrap_or_else(|problem| Target { stream: None, label: html! { "An item" }, command: Err(problem) })
}

fn command(form: &Fields, state: &Conversation, seen: Option<Seen>) -> Answer<(&'static str, Value)> {
    let (action, once) = (form.require("action")?, form.require("once")?);
    let turn = || seen.and_then(|seen| state.turn(seen.turn)).ok_or_else(|| Problem::invalid("no turn is named"));
    let (verb, remedy, mut request) = match action {
        "answer" | "authorize" => {
            let remedy = if action == "answer" { Action::Answer } else { Action::Authorize };
            let text = form.require("text")?.replace("\r\n", "\n");
            ("send", Some(remedy), json!({"question": turn()?.question, "text": text}))
        }
        "confirm" | "decline" => {
            let remedy = if action == "confirm" { Action::Confirm } else { Action::Decline };
            ("send", Some(remedy), json!({"question": turn()?.question, "confirm": remedy == Action::Confirm}))
        }
        "resend" => ("resolve", Some(Action::Resend), json!({"turn": turn()?.number, "resend": true})),
        "drop" => ("resolve", Some(Action::Drop), json!({"turn": turn()?.number, "drop": true})),
        "adopt" => {
            ("resolve", Some(Action::Adopt), json!({"turn": turn()?.number, "task": form.require("task")?.trim()}))
        }
        "cancel" => ("cancel", Some(Action::Cancel), json!({"agent": turn()?.agent, "task": turn()?.task})),
        "extend" => {
            let time = form.get::<u64>("hours")?.map(|hours| hours.saturating_mul(3_600_000));
            ("extend", None, json!({"turns": form.get::<u32>("turns")?, "deadline_ms": time}))
        }
        "done" | "abandoned" | "escalated" => ("end", None, json!({ "as": action })),
        _ => return Err(Problem::invalid("there is no such action")),
    };
    let key = match seen.zip(remedy) {
        // Keyed by the doubt and not by the page, since two people can both pass the check below before either acts.
        Some((Seen { turn, since }, Action::Resend)) => format!("console resend {turn} {since}"),
        Some((Seen { turn, .. }, _)) => format!("console {once} {action} {turn}"),
        // Without the turn, so that a conversation with two items selected is extended once.
        None => format!("console {once} {action}"),
    };
    if let Some(seen) = seen.filter(|_| !state.keys().contains_key(&key)) {
        seen.check(state, remedy)?;
    }
    (request["conversation"], request["key"]) = (state.id.as_str().into(), key.into());
    request["reason"] = form.text("reason").into();
    Ok((verb, request))
}

/// What came of the last action, which the address carries.
pub(super) fn notice(visit: &Visit) -> Markup {
    let number = |name| visit.query.get::<u64>(name).ok().flatten().filter(|number| *number > 0);
    let (done, running) = (number("done"), number("running"));
    html! {
        @if done.or(running).is_some() {
            p.banner.notice.result role="status" {
                @if let Some(done) = done { strong { (words::count(done, "action")) " done. " } }
                @if let Some(running) = running { strong { (words::count(running, "action")) " under way. " } }
                @if let Some(stream) = number("of") { a href=(visit.link_to(stream)) { "See the conversation" } }
            }
        }
    }
}
