//! What the pages' buttons do: each builds a [`Request`], and the page that follows says what came of it.

mod choice;
mod outcome;
mod review;

use std::time::Duration;

use axum::{Extension, body::Body};
use futures::future::{BoxFuture, join_all};
use maud::{Markup, html};
use projections::{ItemId, Lookup, view::Action};
use serde_json::Value;

use self::{choice::Chosen, outcome::Tried};
pub(super) use self::{
    choice::{Button, item_name},
    outcome::settled,
};
use super::{inbox, nonce};
use crate::{
    console::{
        Problem,
        api::commands,
        fields::UrlFields,
        problem::Handled,
        visit::{Visit, read_form},
    },
    error::Error,
    request::{
        ApproveTurn, CancelTask, DenyTurn, EndConversation, ExtendLimits, OnConversation, Request, ResolveTurn,
        SendTurn, Verb,
    },
};

/// An agent may take hours over a turn, so after this the page says how far it has got.
const WAIT_FOR_OUTCOME: Duration = Duration::from_secs(2);
/// How much longer to wait for a command that is neither on record nor refused.
const WAIT_FOR_DECISION: Duration = Duration::from_secs(20);

/// What every form on one page has.
pub(super) struct PageForm {
    /// It keeps the inbox's filters and page, to come back to.
    pub action: String,
    /// The conversation whose page it is on, if it is not in the inbox.
    pub of: Option<u64>,
    /// Keys the commands, so that a double click or a reload acts once.
    once: String,
}

impl PageForm {
    pub fn new(visit: &Visit, of: Option<u64>) -> Self {
        Self { action: visit.link_with("/act", inbox::VIEW, []), of, once: nonce() }
    }

    pub fn fields(&self) -> Markup {
        html! { input type="hidden" name="once" value=(self.once); input type="hidden" name="back" value=[self.of]; }
    }

    /// A link to the page that the form was first on.
    fn way_back(&self, visit: &Visit, text: &str) -> Markup {
        let back = self.of.map_or_else(|| visit.link_with("/", inbox::VIEW, []), |stream| visit.link_to(stream));
        html! { a.button.back href=(back) { (text) } }
    }
}

pub(super) async fn act(Extension(visit): Extension<Visit>, body: Body) -> Handled {
    let form = read_form(body, visit.body_limit).await?;
    if form.text("review").is_some() {
        return visit.read(move |visit, reader| review::page(visit, reader, &form)).await;
    }
    let button = Button::named(form.require("action")?)?;
    let fields = form.clone();
    let prepare = move |visit: &Visit, reader: &_| {
        let each = Chosen::named_in(visit, reader, &fields)?.into_iter().flat_map(|chosen| match chosen {
            Ok(chosen) => {
                let click = |seen| Click { visit, form: &fields, button, chosen: &chosen, seen }.prepare();
                button.commands(&chosen.items).into_iter().map(click).collect()
            }
            Err(problem) => vec![Box::pin(async { Tried::Nowhere(problem) }) as BoxFuture<'static, Tried>],
        });
        Ok(Vec::from_iter(each))
    };
    let tried = join_all(visit.read(prepare).await?).await;
    visit.read(move |visit, reader| outcome::page(visit, reader, &form, button, tried)).await
}

/// A command that has yet to start.
type ReadyCommand = BoxFuture<'static, Handled<Value>>;

/// Runs a command until it ends, or has had its time and is on record. It then goes on by itself.
async fn run_briefly(visit: &Visit, id: &str, key: String, command: ReadyCommand) -> Handled<()> {
    let on_record = async {
        tokio::time::sleep(WAIT_FOR_OUTCOME).await;
        let taken = async {
            let conversation = visit.ledger.get(id).await?;
            conversation.wait(move |live| Ok(live.state.keys().contains_key(&key).then_some(()))).await
        };
        // Either way, the outcome is read from the log.
        drop(tokio::time::timeout(WAIT_FOR_DECISION, taken).await);
    };
    tokio::select! {
        biased;
        ended = tokio::spawn(command) => ended.map_err(|_| Error::Stopped)?.map(drop),
        () = on_record => Ok(()),
    }
}

/// A button that was pressed for one conversation, and for the items of it that one command settles.
struct Click<'a> {
    visit: &'a Visit,
    form: &'a UrlFields,
    button: Button,
    chosen: &'a Chosen,
    seen: Vec<ItemId>,
}

impl Click<'_> {
    fn prepare(self) -> BoxFuture<'static, Tried> {
        let first = self.seen.first().map(|item| format!(" {item}")).unwrap_or_default();
        let key = format!("console {} {}{first}", self.form.text("once").unwrap_or_default(), self.button.value());
        let command = self.command(&key);
        let visit = self.visit.clone();
        let id = self.chosen.state.id.clone();
        let stream = self.chosen.stream;
        let seen = self.seen;
        Box::pin(async move {
            let problem = match command {
                Ok(command) => run_briefly(&visit, &id, key.clone(), command).await.err(),
                Err(problem) => Some(problem),
            };
            Tried::On { stream, seen, key, problem }
        })
    }

    fn command(&self, key: &str) -> Handled<ReadyCommand> {
        let form = self.form;
        let state = &self.chosen.state;
        form.require("once")?;
        // An item that is no longer current is left to the rules, which tell a second click from a second person.
        if self.seen.iter().any(|item| item.is_current(state) && !self.button.applies(state, item.turn())) {
            return Err(choice::not_offered());
        }
        let turn = || {
            let turn = self.seen.first().and_then(|item| state.turn(item.turn()));
            turn.ok_or_else(|| Problem::invalid("no turn is named"))
        };
        let answer =
            |text, confirm| Handled::Ok(SendTurn { question: turn()?.question, text, confirm, ..SendTurn::default() });
        let resolve = || Handled::Ok(ResolveTurn { turn: turn()?.number, resend: false, drop: false, task: None });
        let action = match self.button {
            Button::End(how) => return Ok(self.request(key, EndConversation { how })),
            Button::Remedy(action) => action,
        };
        Ok(match action {
            Action::Answer | Action::Authorize => {
                self.request(key, answer(Some(form.require("text")?.replace("\r\n", "\n")), None)?)
            }
            Action::Confirm | Action::Decline => self.request(key, answer(None, Some(action == Action::Confirm))?),
            Action::Resend => self.request(key, ResolveTurn { resend: true, ..resolve()? }),
            Action::Drop => self.request(key, ResolveTurn { drop: true, ..resolve()? }),
            Action::Adopt => {
                self.request(key, ResolveTurn { task: Some(form.require("task")?.trim().into()), ..resolve()? })
            }
            Action::Approve => {
                self.request(key, ApproveTurn { turn: turn()?.number, draft: Some(form.require("draft")?.to_owned()) })
            }
            Action::Deny => self.request(key, DenyTurn { turn: turn()?.number }),
            Action::Cancel => {
                let task = turn()?.task.clone().ok_or_else(choice::not_offered)?;
                self.request(key, CancelTask { agent: turn()?.agent.clone(), task })
            }
            Action::Extend => {
                // The number is for each held turn, so that all that were named can go.
                let held = u32::try_from(self.seen.len().max(1)).unwrap_or(u32::MAX);
                let turns = form.get::<u32>("turns")?.map(|turns| turns.saturating_mul(held));
                let deadline_ms = form.get::<u64>("hours")?.map(|hours| hours.saturating_mul(3_600_000));
                if turns.unwrap_or(0) == 0 && deadline_ms.unwrap_or(0) == 0 {
                    return Err(Problem::invalid("give a number of turns or hours to add"));
                }
                self.request(key, ExtendLimits { turns, deadline_ms })
            }
            _ => return Err(choice::not_offered()),
        })
    }

    fn request(&self, key: &str, verb: impl Verb<Scope = OnConversation>) -> ReadyCommand {
        let mut request = Request::on(&self.chosen.state.id, verb);
        request.scope.key = Some(key.to_owned());
        request.scope.reason = self.form.text("reason").map(str::to_owned);
        request.scope.seen.clone_from(&self.seen);
        let visit = self.visit.clone();
        Box::pin(async move { commands::perform(&visit, request).await })
    }
}
