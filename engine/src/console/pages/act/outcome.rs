//! What came of an action. It is read from the log, so it never says more than is on record.

use axum::response::IntoResponse;
use http::StatusCode;
use log::Reader;
use maud::{Markup, html};
use projections::{
    CancelResult, ConversationState, Ending, ItemId, Lookup, Phase, Reason, Resolution, StoredCommand, Turn,
    TurnNumber,
    view::{Action, Waiting},
};
use rules::{caller, inbox::Settlement};

use super::{
    PageForm,
    choice::{Button, Chosen, grouped, item_name},
};
use crate::{
    audit::story::{Quote, words},
    console::{
        Problem,
        fields::UrlFields,
        pages::{Tab, explain, frame, inbox::ItemCard, plain},
        problem::Handled,
        visit::Visit,
    },
    report::{self, text},
};

/// A command that was given, or that could not be.
pub(super) enum Tried {
    /// Its conversation cannot be read.
    Nowhere(Problem),
    On {
        stream: u64,
        seen: Vec<ItemId>,
        key: String,
        problem: Option<Problem>,
    },
}

/// How an action stands, with what most needs attention first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Failed,
    Refused,
    Waits,
    Delayed,
    UnderWay,
    Done,
}

impl Standing {
    /// What the script knows it by, its tone, and what follows a count of them.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Failed => ("failed", "failure", "failed"),
            Self::Refused => ("refused", "failure", "not done"),
            Self::Waits => ("waits", "escalation", "waiting for a person"),
            Self::Delayed => ("open", "doubt", "not known to have arrived"),
            Self::UnderWay => ("open", "question", "under way"),
            Self::Done => ("done", "result", "done"),
        }
    }
}

/// What an action is meant to do, which says whether a turn that ends unsent is a success.
#[derive(Clone, Copy)]
enum Aim {
    Deliver,
    Cancel,
    Stop,
}

impl Aim {
    fn of_button(button: Button) -> Self {
        match button {
            Button::End(_) | Button::Remedy(Action::Drop | Action::Deny) => Self::Stop,
            Button::Remedy(Action::Cancel) => Self::Cancel,
            Button::Remedy(_) => Self::Deliver,
        }
    }

    fn of_command(command: Option<&StoredCommand>) -> Self {
        match command {
            Some(StoredCommand::Cancel { .. }) => Self::Cancel,
            Some(StoredCommand::Resolve { resolution: Resolution::Drop, .. }) => Self::Stop,
            Some(StoredCommand::Deny { .. } | StoredCommand::End(_)) => Self::Stop,
            _ => Self::Deliver,
        }
    }
}

/// How far the turn that an action set going has got.
struct Outcome {
    standing: Standing,
    headline: String,
    /// The reason, or what the agent said.
    detail: Option<String>,
}

impl Outcome {
    fn new(standing: Standing, headline: impl Into<String>) -> Self {
        Self { standing, headline: headline.into(), detail: None }
    }

    fn of(aim: Aim, state: &ConversationState, turn: TurnNumber) -> Self {
        let Some(turn) = caller::latest(state, turn) else { return Self::new(Standing::Done, "Done.") };
        let view = turn.view(state);
        let (standing, headline) = match (aim, turn.escalation.map(|open| open.reason)) {
            (Aim::Cancel, _) => return Self::of_cancel(state, turn),
            (_, Some(reason)) if reason != Reason::Failed => {
                let it = if state.is_open() { "It" } else { "The conversation has ended, but this" };
                let headline = format!("{it} waits for a person: {}.", reason.explanation());
                let detail = view.approval.map(|request| request.wanted()).or(view.error);
                return Self { detail, ..Self::new(Standing::Waits, headline) };
            }
            (Aim::Stop, _) => return Self::new(Standing::Done, Self::once_stopped(state, turn)),
            (Aim::Deliver, _) => Self::of_delivery(turn),
        };
        let said = view.question.or(view.text).filter(|_| turn.is_settled());
        Self { detail: view.error.or(said), ..Self::new(standing, headline) }
    }

    fn of_delivery(turn: &Turn) -> (Standing, &'static str) {
        match turn.phase {
            Phase::Queued { .. } if !turn.failed_attempts().is_empty() => {
                (Standing::Delayed, "Not delivered yet. It is being tried again.")
            }
            Phase::Queued { .. } => (Standing::UnderWay, "Queued, and not sent yet."),
            Phase::Sending => (Standing::UnderWay, "Sent. The agent has not replied yet."),
            Phase::Following => (Standing::UnderWay, "The agent has it, and is at work."),
            Phase::Doubt { refused: true, .. } => {
                (Standing::Delayed, "The agent replied with an error. It is being asked whether the message ran.")
            }
            Phase::Doubt { .. } | Phase::Lost => {
                (Standing::Delayed, "No reply came. The agent is being asked whether the message ran.")
            }
            Phase::Settled(Ending::Completed) => (Standing::Done, "The agent completed its task."),
            Phase::Settled(Ending::Replied) => (Standing::Done, "The agent replied."),
            Phase::Settled(Ending::InputRequired | Ending::AuthRequired) => {
                (Standing::Done, "The agent took it, and asks a further question.")
            }
            Phase::Settled(Ending::NotSent) => (Standing::Failed, "It was not sent."),
            Phase::Settled(Ending::Rejected) => (Standing::Failed, "The agent refused it."),
            Phase::Settled(Ending::Canceled) => (Standing::Failed, "Its task was canceled."),
            Phase::Settled(Ending::Dropped) => (Standing::Failed, "It was given up on, and may have run."),
            Phase::Settled(_) => (Standing::Failed, "Its task failed."),
        }
    }

    fn of_cancel(state: &ConversationState, turn: &Turn) -> Self {
        match state.task_of(turn).and_then(|task| task.cancel.as_ref()?.result) {
            None => Self::new(Standing::UnderWay, "The agent is being asked to cancel the task."),
            Some(CancelResult::Confirmed) => Self::new(Standing::Done, "The task is canceled."),
            Some(result) => Self::new(Standing::Failed, format!("Not canceled: {}.", result.explanation())),
        }
    }

    fn once_stopped(state: &ConversationState, turn: &Turn) -> String {
        match turn.phase {
            _ if !state.is_open() => format!("The conversation has ended as {}.", state.status),
            Phase::Settled(Ending::NotSent) => "It will not be sent.".to_owned(),
            Phase::Settled(Ending::Dropped) => "It is given up on. It may have run.".to_owned(),
            _ => "It is out of the inbox.".to_owned(),
        }
    }
}

/// Mask it first, since a value that is cut in two would not be found.
fn excerpt(said: &str) -> String {
    const LONGEST: usize = 500;
    match said.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &said[..end]),
        None => said.to_owned(),
    }
}

/// What is said of one item, or of one conversation.
struct Line {
    standing: Standing,
    /// The item's name, by which the script finds its card.
    item: Option<String>,
    label: Markup,
    told: Markup,
}

impl Line {
    fn of(visit: &Visit, chosen: &Chosen, item: Option<ItemId>, outcome: &Outcome) -> Self {
        let told = html! {
            strong { (outcome.headline) }
            @if let Some(detail) = &outcome.detail { " " (plain(excerpt(&chosen.mask.mask_text(detail)))) }
        };
        let label = chosen.label(visit, item.map(ItemId::turn));
        Self { standing: outcome.standing, item: item.map(|item| item_name(chosen.stream, item)), label, told }
    }

    fn refused(problem: &Problem) -> Self {
        let told = html! { strong { "Not done. " } (explain(problem)) };
        Self { standing: Standing::Refused, item: None, label: html! {}, told }
    }

    fn draw(&self) -> Markup {
        let (name, tone, _) = self.standing.words();
        html! { li { (self.label) p.banner.outcome.(tone) role="status" data-item=[&self.item] data-standing=(name) { (self.told) } } }
    }
}

/// One line for each item that a command was based on.
fn lines(visit: &Visit, chosen: &Chosen, button: Button, key: &str, problem: Option<&Problem>) -> Vec<Line> {
    let state = &chosen.state;
    let aim = Aim::of_button(button);
    let line = |item: Option<ItemId>, turn: Option<TurnNumber>| {
        let outcome = match (state.keys().get(key), problem) {
            // A command that is on record stands, even if waiting for its outcome failed.
            (Some(used), problem) if problem.is_none_or(|problem| problem.status != 409) => match used.turn.or(turn) {
                Some(turn) => Outcome::of(aim, state, turn),
                None if state.is_open() => Outcome::new(Standing::Done, "The limits are raised."),
                None => Outcome::new(Standing::Done, format!("The conversation has ended as {}.", state.status)),
            },
            (_, Some(problem)) => {
                let item = item.map(|item| item_name(chosen.stream, item));
                return Line { item, label: chosen.label(visit, turn), ..Line::refused(problem) };
            }
            (_, None) => Outcome::new(Standing::Delayed, "It is not on record yet, and may still be carried out."),
        };
        Line { label: chosen.label(visit, turn), ..Line::of(visit, chosen, item, &outcome) }
    };
    let released = state.keys().get(key).map_or(&[][..], |used| &used.held);
    match &chosen.items[..] {
        [] if button == Button::Remedy(Action::Extend) && !released.is_empty() => {
            released.iter().map(|turn| line(None, Some(*turn))).collect()
        }
        [] => vec![line(None, None)],
        items => items.iter().map(|item| line(Some(*item), Some(item.turn()))).collect(),
    }
}

/// Says what came of each command, under a heading that counts them.
pub(super) fn page(visit: &Visit, reader: &Reader, fields: &UrlFields, button: Button, tried: Vec<Tried>) -> Handled {
    let form = PageForm::new(visit, fields.get("back")?);
    let typed = fields.text("text").filter(|_| button == Button::Remedy(Action::Answer));
    let is_single = tried.len() == 1;
    let mut all = Vec::new();
    let mut again = html! {};
    for tried in tried {
        match tried {
            Tried::Nowhere(problem) => all.push(Line::refused(&problem)),
            Tried::On { stream, seen, key, problem } => match Chosen::read(visit, reader, &stream.to_string(), seen) {
                Ok(chosen) => {
                    all.extend(lines(visit, &chosen, button, &key, problem.as_ref()));
                    if is_single {
                        again = cards_again(visit, &form, &chosen, typed);
                    }
                }
                Err(unreadable) => all.push(unknown(&unreadable)),
            },
        }
    }
    if all.is_empty() {
        all.push(Line::refused(&Problem::invalid("nothing was selected")));
    }
    all.sort_by_key(|line| line.standing);
    let counts = grouped(all.iter().map(|line| (line.standing, ())));
    let counts = counts.iter().rev().map(|(standing, all)| format!("{} {}", all.len(), standing.words().2));
    let title = format!("{}: {}", button.label(), words::list(counts));
    let is_done = all.iter().all(|line| line.standing == Standing::Done);
    let content = html! {
        header.title { h1 { (title) } (form.way_back(visit, "Go back")) }
        @if let Some(typed) = typed.filter(|_| !is_done && again.0.is_empty()) {
            (report::quote(&Quote { label: Some("What you typed".to_owned()), text: typed.to_owned() }, &Default::default()))
        }
        ol.lines { @for line in &all { (line.draw()) } }
        @if !again.0.is_empty() { ol.inbox { (again) } }
    };
    let is_refused = all.iter().all(|line| line.standing == Standing::Refused);
    let status = if is_refused { StatusCode::CONFLICT } else { StatusCode::OK };
    Ok((status, frame(visit, Tab::Inbox, &title, None, content)).into_response())
}

/// An end can set off an erasure that waited, after which nothing of the conversation can be read.
fn unknown(problem: &Problem) -> Line {
    let told = html! { strong { "What came of it cannot be read. " } (explain(problem)) };
    Line { standing: Standing::Delayed, item: None, label: html! {}, told }
}

/// The cards of the turns that still wait, with the answer that was typed, for a browser with no script.
fn cards_again(visit: &Visit, form: &PageForm, chosen: &Chosen, typed: Option<&str>) -> Markup {
    let Chosen { stream, state, mask, items } = chosen;
    let waiting = Vec::from_iter(items.iter().filter_map(|item| Waiting::on(state, item.turn())));
    html! { @for waiting in &waiting { (ItemCard { visit, form, waiting, state, stream: *stream, mask }.draw_again(typed)) } }
}

/// Says who settled each of the items named, and what has come of that so far. The script asks about cards that it keeps.
pub(in crate::console) fn settled(visit: &Visit, reader: &Reader) -> Handled {
    let mut all = Vec::new();
    for chosen in Chosen::named_in(visit, reader, &visit.query)?.into_iter().flatten() {
        let records = reader.records(&chosen.state.id)?;
        for item in &chosen.items {
            let Some(settlement) = Settlement::of(*item, &records) else { continue };
            let aim = Aim::of_command(settlement.command.map(|issued| &issued.command));
            let line = Line::of(visit, &chosen, Some(*item), &Outcome::of(aim, &chosen.state, settlement.turn(*item)));
            let told = html! {
                "It was " (settlement.how())
                @if let Some(issued) = settlement.command { " by " (text(&issued.actor, &chosen.mask)) }
                " at " (settlement.record.time.readable()) ". " (line.told)
            };
            all.push(Line { told, ..line });
        }
    }
    let content = html! { header.title { h1 { "Settled" } } ol.lines { @for line in &all { (line.draw()) } } };
    Ok(frame(visit, Tab::Inbox, "Settled", None, content))
}
