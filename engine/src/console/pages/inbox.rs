//! What waits for a person, each item with the buttons that settle it.

use log::Reader;
use maud::{Markup, html};
use projections::{
    ConversationState, Lookup, Part,
    finder::Mask,
    view::{Action, ApprovalRequest, Remedy, Waiting},
};

use super::{
    RedrawOn, Tab,
    act::{PageForm, item_name},
    frame, left_out, stream_of,
};
use crate::{
    audit::story::{Elapsed, Quote, words},
    console::{api::reads::InboxQuery, problem::Handled, visit::Visit},
    report::{self, text},
};

const FILTERS: &[&str] = &["agent", "reason", "label"];

pub(super) fn page(visit: &Visit, reader: &Reader) -> Handled {
    // Taken first, so that nothing committed while the page is drawn can be missed.
    let live = RedrawOn { after: reader.head()?, of: None };
    let inbox = reader.waiting(&visit.query.parse_as::<InboxQuery>()?.into_filter()?)?;
    let link = |page: Option<u64>| visit.link_with("/", FILTERS, [("page", page.map(|page| page.to_string()))]);
    let form = PageForm::new(visit, None);
    let items = inbox.items.iter().map(|(waiting, state)| {
        let stream = stream_of(reader, &state.id)?;
        Ok(ItemCard { visit, form: &form, waiting, state, stream, mask: &visit.mask(state) }.draw())
    });
    let items = items.collect::<Handled<Vec<_>>>()?;
    let content = html! {
        header.title {
            h1 { "Inbox" }
            @if let Some(oldest) = inbox.oldest {
                p.details { (words::count(inbox.total, "item")) " · the oldest has waited " (visit.age(oldest)) }
            }
        }
        (visit.filters("/", FILTERS))
        (left_out(&inbox.unreadable))
        @if inbox.total == 0 && inbox.unreadable.is_empty() {
            div.card.empty.result { p.headline { "Nothing waits for a person." } p.details { "New items appear here by themselves." } }
        } @else if items.len() > 1 && visit.caller.may_operate() {
            (several(&form))
        }
        ol.inbox { @for item in &items { (item) } }
        @if items.len() < inbox.total {
            p.pager {
                @if visit.query.text("page").is_some() { a.button href=(link(None)) { "← Oldest" } }
                @if let Some(next) = inbox.next { a.button href=(link(Some(next))) { "Newer →" } }
            }
        }
        @if !items.is_empty() {
            footer { kbd { "j" } " " kbd { "k" } " move · " kbd { "x" } " select · " kbd { "Ctrl" } " " kbd { "Enter" } " send an answer · " kbd { "/" } " search" }
        }
    };
    let title = if inbox.total == 0 { "Inbox".to_owned() } else { format!("({}) Inbox", inbox.total) };
    Ok(frame(visit, Tab::Inbox, &title, Some(live), content))
}

fn several(form: &PageForm) -> Markup {
    html! {
        form.several.card id="several" method="post" action=(form.action) {
            (form.fields())
            label { input id="all" type="checkbox"; " " span id="chosen" { "Select several" } }
            div.choices {
                span.joined {
                    input id="several-text" name="text" aria-label="One answer for all" placeholder="One answer for all" autocomplete="off";
                    button name="action" value="answer" { "Answer" }
                }
                button name="action" value="resend" data-confirm="Send each of them again? Any may run twice." { "Resend" }
                button name="action" value="drop" data-confirm="Give up on each of them?" { "Drop" }
                span.joined {
                    input id="several-turns" type="number" name="turns" value="1" min="1" aria-label="Turns to add";
                    button name="action" value="extend" { "Add turns" }
                }
                button.danger name="action" value="abandoned" data-confirm="End each of these conversations for good?" { "End" }
            }
        }
    }
}

pub(super) struct ItemCard<'a> {
    pub visit: &'a Visit,
    pub form: &'a PageForm,
    pub waiting: &'a Waiting,
    pub state: &'a ConversationState,
    pub stream: u64,
    pub mask: &'a Mask,
}

impl ItemCard<'_> {
    pub fn draw(&self) -> Markup {
        let Self { visit, waiting, state, mask, .. } = self;
        let Some(turn) = state.turn(waiting.turn) else { return html! {} };
        let tone = match waiting.reason {
            "question" | "authorization" => "question",
            "in_doubt" | "task_lost" => "doubt",
            _ => "escalation",
        };
        let quote = |label: &str, parts: &[Part]| html! { div { p.label { (label) } (report::quote(&Quote::message(parts, mask), mask)) } };
        let question = turn.question.and_then(|id| state.question(id)).filter(|_| waiting.question.is_some());
        let failure = turn.last_failure().filter(|_| !turn.confirmed);
        let in_inbox = self.form.of.is_none();
        html! {
            li.item.card.(tone) id={ "item-" (self.name()) } tabindex="-1" {
                div.what {
                    @if in_inbox && visit.caller.may_operate() {
                        input id={ "pick-" (self.name()) } type="checkbox" form="several" name="item" value=(self.name()) aria-label="Select";
                    }
                    span.pill { (words::state(waiting.reason)) }
                    @if in_inbox { a.name href=(visit.link_to(self.stream)) { (text(&state.id, mask)) } }
                    span { "turn " (waiting.turn) " to " strong { (text(&waiting.agent, mask)) } }
                    span.details.end {
                        "waiting " (visit.age(waiting.since))
                        @if state.is_open() { " · expires in " (Elapsed(turn.approval_expires_at().unwrap_or(state.deadline).since(visit.now()))) }
                        @else { " · ended as " (state.status) }
                    }
                }
                @if turn.escalation.is_some() { p.why.sentence { (waiting.summary) "." } }
                @if let Some(error) = waiting.error.as_ref().filter(|_| tone != "doubt") { p.details { (text(error, mask)) } }
                @if let Some(request) = &waiting.approval { (self.approval(request)) }
                @else { div.said {
                    (quote(if turn.delivery().is_some() { "We sent" } else { "We would send" }, &turn.submission.parts))
                    @if let Some(question) = question { div { p.label { "It asks" } (report::quote(&Quote::question(&question.message.parts, mask), mask)) } }
                } }
                @if tone == "doubt" {
                    p.details.ids {
                        "Look in the agent's logs for message " code { (turn.message_id) }
                        @if let Some(task) = &turn.task { " in task " code { (text(task, mask)) } }
                        @if let Some(failure) = failure { br; "Last attempt: " (text(&failure.detail, mask)) }
                    }
                }
                @if visit.caller.may_operate() {
                    div.choices { @for remedy in &waiting.remedies { (self.remedy(remedy)) } }
                }
            }
        }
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

    fn name(&self) -> String {
        item_name(self.stream, self.waiting)
    }

    fn remedy(&self, Remedy { action, effect, .. }: &Remedy) -> Markup {
        let id = format!("{}-{action:?}", self.name());
        let (value, label) = match action {
            Action::Answer => ("answer", "Answer"),
            Action::Authorize => ("authorize", "Authorize"),
            Action::Adopt => ("adopt", "It arrived"),
            Action::Extend => ("extend", "Add turns"),
            Action::Confirm => ("confirm", "Yes"),
            Action::Decline => ("decline", "No"),
            Action::Resend => ("resend", "Resend"),
            Action::Drop => ("drop", "Drop"),
            Action::Cancel => ("cancel", "Cancel task"),
            Action::Approve => ("approve", "Approve"),
            Action::Deny => ("deny", "Deny"),
            // An engine is running, so there is nothing to recover.
            _ => return html! {},
        };
        let input = html! { @match action {
            Action::Answer => { textarea id=(id) name="text" rows="1" required aria-label="Your answer" placeholder="Your answer" {} }
            Action::Authorize => { input id=(id) type="password" name="text" required autocomplete="off" aria-label="The secret" placeholder="The secret"; }
            Action::Adopt => { input id=(id) name="task" required autocomplete="off" aria-label="The task's id" placeholder="Task id"; }
            Action::Extend => { input id=(id) type="number" name="turns" value="1" min="1" required aria-label="Turns to add"; }
            Action::Approve | Action::Deny => { input id=(id) name="reason" autocomplete="off" aria-label={ "Why you " (value) " it" } placeholder="Why, for the record"; }
            _ => {}
        } };
        // No button is highlighted for a turn in doubt, where a wrong guess can pay twice.
        let primary = matches!(action, Action::Answer | Action::Authorize | Action::Extend);
        let is_final = input.0.is_empty();
        html! {
            form.wide[*action == Action::Answer] method="post" action=(self.form.action) {
                (self.form.fields())
                input type="hidden" name="item" value=(self.name());
                // A redraw keeps the value of a field with an id, so a draft that changes under the reader is refused.
                @if let Some(request) = &self.waiting.approval { input id={ (id) "-draft" } type="hidden" name="draft" value=(request.draft.id); }
                span.joined {
                    (input)
                    button.primary[primary] id={ (id) "-go" } name="action" value=(value)
                        data-confirm=[is_final.then(|| format!("{label}: {effect}?"))] { (label) }
                }
                @if *action != Action::Answer { p.details { (effect) } }
            }
        }
    }
}
