//! What the pages' buttons do: each builds a [`Request`].

use std::time::Duration;

use axum::{
    Extension,
    body::Body,
    response::{IntoResponse, Redirect},
};
use futures::future::{BoxFuture, join_all};
use http::StatusCode;
use log::Reader;
use maud::{Markup, html};
use projections::{
    ConversationState, Lookup, Timestamp, TurnNumber,
    view::{Action, Waiting},
};
use serde_json::Value;

use super::{Tab, explain, frame, id_of, nonce};
use crate::{
    api::End,
    audit::story::words,
    console::{
        Problem,
        api::commands,
        fields::UrlFields,
        problem::Handled,
        visit::{Visit, read_form},
    },
    error::Error,
    report::text,
    request::{
        ApproveTurn, CancelTask, DenyTurn, EndConversation, ExtendLimits, OnConversation, Request, ResolveTurn,
        SendTurn, Verb,
    },
};

/// An agent may take hours over a turn, so the page comes back after this and shows the rest as it happens.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const MOST_AT_ONCE: usize = 1000;

/// What every form on one page has.
pub(super) struct PageForm {
    pub action: String,
    /// The conversation whose page it is on, if it is not in the inbox.
    pub of: Option<u64>,
    /// Keys the commands, so that a double click or a reload acts once.
    once: String,
}

impl PageForm {
    pub fn new(visit: &Visit, of: Option<u64>) -> Self {
        Self { action: visit.href("/act"), of, once: nonce() }
    }

    pub fn fields(&self) -> Markup {
        html! { input type="hidden" name="once" value=(self.once); input type="hidden" name="back" value=[self.of]; }
    }
}

/// One of the things that were chosen.
struct Chosen {
    stream: Option<u64>,
    label: Markup,
}

/// A command that has yet to start.
type ReadyCommand = BoxFuture<'static, Handled<Value>>;

pub(super) async fn act(Extension(visit): Extension<Visit>, body: Body) -> Handled {
    let form = read_form(body, visit.body_limit).await?;
    let back = form.get("back")?.map_or_else(|| visit.href("/"), |stream| visit.link_to(stream));
    if !(1..=MOST_AT_ONCE).contains(&form.all("item").count()) {
        return Err(Problem::invalid(format!("select from 1 to {MOST_AT_ONCE} items")));
    }
    let chosen =
        visit.read(move |visit, reader| Ok(form.all("item").map(|item| choose(visit, reader, &form, item)).unzip()));
    let (choices, commands): (Vec<_>, Vec<_>) = chosen.await?;
    let results = join_all(commands.into_iter().map(run_briefly)).await;

    let count = |wanted| results.iter().filter(|result| **result == Ok(wanted)).count();
    let done = count(true);
    let running = count(false);
    if done + running == choices.len() {
        let only = if let [only] = &choices[..] { only.stream.unwrap_or(0) } else { 0 };
        return Ok(Redirect::to(&format!("{back}?done={done}&running={running}&of={only}")).into_response());
    }
    let failures = choices.iter().zip(&results).filter_map(|(choice, result)| Some((choice, result.as_ref().err()?)));
    let content = html! {
        header.title { h1 { "Not done" } @if done + running > 0 { p.details { "The other " (done + running) " went ahead." } } }
        @for (choice, problem) in failures { p.banner.failure role="alert" { strong { (choice.label) ": " } (explain(problem)) } }
        p.pager { a.button href=(back) autofocus { "← Back" } }
    };
    Ok((StatusCode::CONFLICT, frame(&visit, Tab::Inbox, "Not done", None, content)).into_response())
}

/// Says whether the command has finished. One that has not goes on by itself.
async fn run_briefly(command: Handled<ReadyCommand>) -> Handled<bool> {
    match tokio::time::timeout(LONGEST_WAIT, tokio::spawn(command?)).await {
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
struct ShownItem {
    turn: TurnNumber,
    since: Timestamp,
}

impl ShownItem {
    fn parse(text: &str) -> Handled<Self> {
        let seen = text.split_once('-').and_then(|(turn, since)| {
            Some(Self { turn: turn.parse().ok()?, since: Timestamp::from_millis(since.parse().ok()?) })
        });
        seen.ok_or_else(|| Problem::invalid("there is no such item"))
    }

    /// Someone else may have settled it since the page was drawn, and a selection may hold items of several kinds.
    fn check(self, state: &ConversationState, wanted: Option<Action>) -> Handled<()> {
        let waiting = Waiting::on(state, self.turn);
        let Some(waiting) = waiting.filter(|waiting| waiting.since == self.since) else {
            return Err(Problem::new(409, "settled", "it has been settled meanwhile"));
        };
        let offered = wanted.is_none_or(|wanted| waiting.remedies.iter().any(|remedy| remedy.action == wanted));
        offered.then_some(()).ok_or_else(not_offered)
    }
}

/// `item` is an [`item_name`], or a conversation's internal id alone.
fn choose(visit: &Visit, reader: &Reader, form: &UrlFields, item: &str) -> (Chosen, Handled<ReadyCommand>) {
    let (stream, seen) = item.split_once('-').map_or((item, None), |(stream, seen)| (stream, Some(seen)));
    let found = id_of(reader, stream).and_then(|(stream, id)| {
        let state = reader.conversation(&id)?.unwrap_or_default();
        let seen = seen.map(ShownItem::parse).transpose()?;
        let label =
            html! { (text(&state.id, &visit.mask(&state))) @if let Some(seen) = seen { ", turn " (seen.turn) } };
        Ok((Chosen { stream: Some(stream), label }, Click { visit, form, state: &state, seen }.command()))
    });
    found.unwrap_or_else(|problem| (Chosen { stream: None, label: html! { "An item" } }, Err(problem)))
}

/// A button that was pressed for one conversation, or for one of its items.
struct Click<'a> {
    visit: &'a Visit,
    form: &'a UrlFields,
    state: &'a ConversationState,
    seen: Option<ShownItem>,
}

impl Click<'_> {
    fn command(&self) -> Handled<ReadyCommand> {
        let form = self.form;
        let turn = || {
            self.seen.and_then(|seen| self.state.turn(seen.turn)).ok_or_else(|| Problem::invalid("no turn is named"))
        };
        let answer =
            |text, confirm| Handled::Ok(SendTurn { question: turn()?.question, text, confirm, ..SendTurn::default() });
        let typed = || Handled::Ok(Some(form.require("text")?.replace("\r\n", "\n")));
        let resolve = || Handled::Ok(ResolveTurn { turn: turn()?.number, resend: false, drop: false, task: None });
        match form.require("action")? {
            "answer" => self.request(Some(Action::Answer), answer(typed()?, None)?),
            "authorize" => self.request(Some(Action::Authorize), answer(typed()?, None)?),
            "confirm" => self.request(Some(Action::Confirm), answer(None, Some(true))?),
            "decline" => self.request(Some(Action::Decline), answer(None, Some(false))?),
            "resend" => self.request(Some(Action::Resend), ResolveTurn { resend: true, ..resolve()? }),
            "drop" => self.request(Some(Action::Drop), ResolveTurn { drop: true, ..resolve()? }),
            "approve" => {
                let draft = Some(form.require("draft")?.to_owned());
                self.request(Some(Action::Approve), ApproveTurn { turn: turn()?.number, draft })
            }
            "deny" => self.request(Some(Action::Deny), DenyTurn { turn: turn()?.number }),
            "adopt" => {
                let task = Some(form.require("task")?.trim().into());
                self.request(Some(Action::Adopt), ResolveTurn { task, ..resolve()? })
            }
            "cancel" => {
                let task = turn()?.task.clone().ok_or_else(not_offered)?;
                self.request(Some(Action::Cancel), CancelTask { agent: turn()?.agent.clone(), task })
            }
            "extend" => {
                let deadline_ms = form.get::<u64>("hours")?.map(|hours| hours.saturating_mul(3_600_000));
                self.request(None, ExtendLimits { turns: form.get("turns")?, deadline_ms })
            }
            "done" => self.request(None, EndConversation { how: End::Done }),
            "abandoned" => self.request(None, EndConversation { how: End::Abandoned }),
            "escalated" => self.request(None, EndConversation { how: End::Escalated }),
            _ => Err(Problem::invalid("there is no such action")),
        }
    }

    /// Keys the verb, and checks that the item still offers `remedy`.
    fn request(&self, remedy: Option<Action>, verb: impl Verb<Scope = OnConversation>) -> Handled<ReadyCommand> {
        let action = self.form.require("action")?;
        let once = self.form.require("once")?;
        let key = match self.seen.zip(remedy) {
            // Keyed by the doubt and not by the page, since two people can both pass the check below before either acts.
            Some((ShownItem { turn, since }, Action::Resend)) => format!("console resend {turn} {since}"),
            Some((ShownItem { turn, .. }, _)) => format!("console {once} {action} {turn}"),
            // Without the turn, so that a conversation with two items selected is extended once.
            None => format!("console {once} {action}"),
        };
        if let Some(seen) = self.seen.filter(|_| !self.state.keys().contains_key(&key)) {
            seen.check(self.state, remedy)?;
        }
        let mut request = Request::on(&self.state.id, verb);
        request.scope.key = Some(key);
        request.scope.reason = self.form.text("reason").map(str::to_owned);
        let visit = self.visit.clone();
        Ok(Box::pin(async move { commands::perform(&visit, request).await }))
    }
}

fn not_offered() -> Problem {
    Problem::new(409, "not_offered", "it cannot be settled in that way")
}

/// What came of the last action, which the address carries.
pub(super) fn notice(visit: &Visit) -> Markup {
    let number = |name| visit.query.get::<u64>(name).ok().flatten().filter(|number| *number > 0);
    let done = number("done");
    let running = number("running");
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
