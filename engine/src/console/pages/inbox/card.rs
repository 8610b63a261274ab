//! One item that waits for a person: all that they need to know, and the buttons that settle it.

use maud::{Markup, html};
use projections::{
    AskedQuestion, ConversationState, Lookup, Phase, Timestamp, Turn, TurnGroup,
    finder::Mask,
    view::{Action, ApprovalRequest, Remedy, Waiting},
};

use crate::{
    audit::story::{Elapsed, Quote, words},
    console::{
        api::files::is_arriving,
        pages::act::{Button, PageForm, item_name},
        visit::Visit,
    },
    report::{self, text},
};

/// An outage can make hundreds of tries, and the conversation's page has them all.
const MOST_TRIES: usize = 5;

pub(in crate::console) struct ItemCard<'a> {
    pub visit: &'a Visit,
    pub form: &'a PageForm,
    pub waiting: &'a Waiting,
    pub state: &'a ConversationState,
    pub stream: u64,
    pub mask: &'a Mask,
}

/// All that a turn has sent, or would send now: its message, the summary of facts, and what goes beside them.
pub(in crate::console) fn outgoing(state: &ConversationState, turn: &Turn, now: Timestamp, mask: &Mask) -> Vec<Quote> {
    let is_queued = matches!(turn.phase, Phase::Queued { .. });
    let foreseen = is_queued.then(|| rules::envelope_if_it_left(state, turn, now)).flatten();
    let summary = foreseen.as_ref().or(turn.envelope()).and_then(|envelope| envelope.summary.clone());
    let summary = summary.map(|part| Quote::message(&[part], mask).text);
    let summary = summary.map(|text| Quote { label: Some("summary".to_owned()), text: text.trim().to_owned() });
    let message = Quote::message(&turn.submission.parts, mask);
    [message].into_iter().chain(summary).chain(Quote::extras(&turn.submission.extras, mask)).collect()
}

impl ItemCard<'_> {
    pub fn draw(&self) -> Markup {
        self.card(self.form.of.is_none() && self.visit.caller.may_operate(), None)
    }

    /// For the page that follows an action, with the answer that was typed.
    pub fn draw_again(&self, typed: Option<&str>) -> Markup {
        self.card(false, typed)
    }

    /// The script follows a card by `data-turn`, and never changes the buttons of one whose `data-state` is the same.
    fn card(&self, is_selectable: bool, typed: Option<&str>) -> Markup {
        let Self { visit, waiting, state, mask, .. } = self;
        let Some(turn) = state.turn(waiting.turn) else { return html! {} };
        let tone = match waiting.reason {
            "question" | "authorization" => "question",
            "in_doubt" | "task_lost" => "doubt",
            "failed" => "failure",
            _ => "escalation",
        };
        let question = turn.question.and_then(|id| state.question(id)).filter(|_| waiting.question.is_some());
        let offers = Button::FOR_SEVERAL.into_iter().filter(|button| button.applies(state, waiting.turn));
        let offers = Vec::from_iter(offers.map(Button::value)).join(" ");
        let tries = self.tries(turn, question);
        let error = waiting.error.as_ref().filter(|error| tries.last().is_none_or(|(.., last)| last != *error));
        html! {
            li.item.card.(tone) id={ "item-" (self.name()) } tabindex="-1" data-turn={ (self.stream) "-" (waiting.turn) }
                data-state={ (self.name()) " " (offers) } {
                div.shown {
                    div.what {
                        @if is_selectable {
                            label.pick { input type="checkbox" form="several" name="item" value=(self.name()) data-offers=(offers) aria-label="Select"; }
                        }
                        (self.heading(turn))
                    }
                    @if turn.escalation.is_some() { p.why.sentence { (waiting.summary) "." } }
                    @if let Some(error) = error { p.details { (text(error, mask)) } }
                    @if let Some(request) = &waiting.approval { (self.approval(request)) } @else { (self.said(turn, question)) }
                    (self.files(turn))
                    (self.draw_tries(&tries))
                    @if tone == "doubt" {
                        p.details.ids {
                            "Look in the agent's logs for message " code { (turn.message_id) }
                            @if let Some(task) = &turn.task { " in task " code { (text(task, mask)) } }
                        }
                    }
                }
                @if visit.caller.may_operate() {
                    div.choices { @for remedy in &waiting.remedies { (self.remedy(remedy, typed)) } }
                }
            }
        }
    }

    fn name(&self) -> String {
        item_name(self.stream, self.waiting.id)
    }

    fn heading(&self, turn: &Turn) -> Markup {
        let Self { visit, waiting, state, mask, .. } = self;
        html! {
            span.pill { (words::state(waiting.reason)) }
            @if self.form.of.is_none() { a.name href=(visit.link_to(self.stream)) { (text(&state.id, mask)) } }
            span { "turn " (waiting.turn) " to " strong { (text(&waiting.agent, mask)) } }
            span.details.end {
                "waiting " (visit.age(waiting.since))
                @if state.is_open() { " · expires in " (Elapsed(turn.approval_expires_at().unwrap_or(state.deadline).since(visit.now()))) }
                @else { " · ended as " (state.status) }
            }
        }
    }

    fn said(&self, turn: &Turn, question: Option<&AskedQuestion>) -> Markup {
        let mask = self.mask;
        let label = match turn.delivery() {
            Some(_) => "We sent",
            None if turn.is_settled() => "We did not send",
            None => "We would send",
        };
        html! { div.said {
            div {
                p.label { (label) }
                // Whoever lets a message go must not miss any of it.
                @for quote in &outgoing(self.state, turn, self.visit.now(), mask) { (report::draw_quote(quote, question.is_none(), mask)) }
            }
            @if let Some(question) = question {
                div { p.label { "It asks" } (report::draw_quote(&Quote::question(&question.message.parts, mask), true, mask)) }
            }
        } }
    }

    fn approval(&self, request: &ApprovalRequest) -> Markup {
        let mask = self.mask;
        html! {
            p { strong { (text(&request.why, mask)) } }
            p.details { (text(request.wanted(), mask)) }
            div.said { div {
                p.label { "Exactly this will be sent" }
                @for quote in &Quote::draft(&request.draft, mask) { (report::draw_quote(quote, true, mask)) }
            } }
        }
    }

    fn files(&self, turn: &Turn) -> Markup {
        let all = self.state.turn_view(turn.number).map(|view| view.files()).unwrap_or_default();
        let files = Vec::from_iter(all.iter().zip(1_usize..).filter(|(file, _)| !is_arriving(turn, file)));
        let folder = format!("/conversations/{}/turns/{}/files", self.stream, turn.number);
        html! {
            @if !files.is_empty() {
                p.downloads { @for (file, number) in &files {
                    a.button href=(self.visit.link_with(&format!("{folder}/{number}"), &["reveal"], [])) {
                        "Download " (text(file.name.as_deref().unwrap_or("the file"), self.mask))
                    }
                } }
            }
        }
    }

    /// The attempts at the turn that failed, or the answers that left its question open: when, what, and why.
    fn tries(&self, turn: &Turn, question: Option<&AskedQuestion>) -> Vec<(Timestamp, String, String)> {
        let Some(question) = question else {
            let attempts = turn.attempts.iter().zip(1_usize..).filter(|_| !turn.confirmed);
            return Vec::from_iter(attempts.filter_map(|(attempt, number)| {
                Some((attempt.at, format!("Attempt {number}"), attempt.failure.as_ref()?.detail.clone()))
            }));
        };
        Vec::from_iter(self.state.turns_in(TurnGroup::Answering(question.id)).map(|answer| {
            let view = answer.view(self.state);
            let given = Quote::message(&answer.submission.parts, self.mask).text;
            let what = format!("The answer “{given}” ended as {}", words::state(view.state));
            (answer.accepted_at, what, view.error.or(view.text).unwrap_or_default())
        }))
    }

    fn draw_tries(&self, tries: &[(Timestamp, String, String)]) -> Markup {
        let (older, latest) = tries.split_at(tries.len().saturating_sub(MOST_TRIES));
        html! {
            @if !latest.is_empty() {
                div.tries {
                    p.label { "Earlier tries" @if !older.is_empty() { ", the last " (latest.len()) " of " (tries.len()) } }
                    ol { @for (time, what, why) in latest {
                        li { (text(what, self.mask)) ", " (self.visit.age(*time)) " ago" @if !why.is_empty() { ": " (text(why, self.mask)) } }
                    } }
                }
            }
        }
    }

    /// What is asked before a button acts. It names the conversation, the agent and the number of messages.
    fn confirmation(&self, effect: &str, label: &str) -> String {
        let Waiting { turn, agent, question, .. } = self.waiting;
        let what = if question.is_some() { "question" } else { "message" };
        self.mask.mask_text(&format!("{label}: {effect}?\n\n1 {what} in {}: turn {turn} to {agent}.", self.state.id))
    }

    fn remedy(&self, remedy: &Remedy, typed: Option<&str>) -> Markup {
        let Remedy { action, effect, .. } = remedy;
        let Some((value, label)) = Button::Remedy(*action).words() else { return html! {} };
        let input = html! { @match action {
            Action::Answer => { textarea name="text" rows="1" required aria-label="Your answer" placeholder="Your answer" { (typed.unwrap_or_default()) } }
            Action::Authorize => { input type="password" name="text" required autocomplete="off" aria-label="The secret" placeholder="The secret"; }
            Action::Adopt => { input name="task" required autocomplete="off" aria-label="The task's id" placeholder="Task id"; }
            Action::Extend => { input type="number" name="turns" value="1" min="1" required aria-label="Turns to add"; }
            Action::Approve | Action::Deny => { input name="reason" autocomplete="off" aria-label={ "Why you " (value) " it" } placeholder="Why, for the record"; }
            _ => {}
        } };
        // No button is highlighted for a turn in doubt, where a wrong guess can pay twice.
        let primary = matches!(action, Action::Answer | Action::Authorize | Action::Extend);
        // A stray click cannot fill in a field.
        let needs_typing = matches!(action, Action::Answer | Action::Authorize | Action::Adopt);
        html! {
            form.wide[*action == Action::Answer] method="post" action=(self.form.action) {
                (self.form.fields())
                input type="hidden" name="item" value=(self.name());
                @if let Some(request) = &self.waiting.approval { input type="hidden" name="draft" value=(request.draft.id); }
                span.joined {
                    (input)
                    button.primary[primary] name="action" value=(value)
                        data-confirm=[(!needs_typing).then(|| self.confirmation(effect, label))] { (label) }
                }
                @if *action != Action::Answer { p.details { (effect) } }
            }
        }
    }
}
