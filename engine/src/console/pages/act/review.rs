//! Before a button acts on several items, this page says just what it would do. Its form names only the items shown.

use log::Reader;
use maud::{Markup, html};
use projections::{
    ItemId, Lookup,
    finder::Mask,
    view::{Action, Waiting},
};

use super::{
    PageForm,
    choice::{Button, Chosen, MOST_AT_ONCE, grouped, item_name},
};
use crate::{
    audit::story::{Quote, words},
    console::{
        api::reads::InboxQuery,
        fields::UrlFields,
        pages::{Tab, explain, frame, inbox::outgoing, plain, stream_of},
        problem::Handled,
        visit::Visit,
    },
    report,
};

/// One selected item.
#[derive(Clone, Copy)]
struct Pick<'a> {
    chosen: &'a Chosen,
    item: ItemId,
}

impl Pick<'_> {
    fn name(&self) -> String {
        item_name(self.chosen.stream, self.item)
    }

    fn agent(&self) -> String {
        let turn = self.chosen.state.turn(self.item.turn());
        turn.map(|turn| self.chosen.mask.mask_text(&turn.agent)).unwrap_or_default()
    }

    fn question(&self, mask: &Mask) -> Option<Quote> {
        let state = &self.chosen.state;
        Some(Quote::question(&state.question(state.turn(self.item.turn())?.question?)?.message.parts, mask))
    }

    /// Why the button is not for this item, if it is not.
    fn objection(&self, button: Button) -> Option<String> {
        let state = &self.chosen.state;
        let Some(waiting) = Waiting::on(state, self.item.turn()).filter(|waiting| waiting.id == self.item) else {
            return Some("it has been settled or has changed".to_owned());
        };
        (!button.applies(state, waiting.turn)).then(|| waiting.summary.to_owned())
    }
}

/// The selection as an `item` field has it.
fn names(picks: &[Pick]) -> String {
    Vec::from_iter(picks.iter().map(Pick::name)).join(" ")
}

pub(super) fn page(visit: &Visit, reader: &Reader, fields: &UrlFields) -> Handled {
    let (chosen, unlisted) = match fields.text("all") {
        Some(_) => matching(visit, reader)?,
        None => (Chosen::named_in(visit, reader, fields)?, 0),
    };
    let each = chosen.iter().flatten().flat_map(|chosen| chosen.items.iter().map(move |&item| Pick { chosen, item }));
    let review = Review { visit, form: PageForm::new(visit, None), picks: each.collect() };
    let (title, body) = match fields.text("action").map(Button::named).transpose()? {
        Some(button) if Button::FOR_SEVERAL.contains(&button) => review.confirmation(button),
        _ => review.choices(),
    };
    let content = html! {
        header.title { h1 { (title) } (review.form.way_back(visit, "Cancel")) }
        @if unlisted > 0 { p.banner.doubt { "These are the oldest. Another " (unlisted) " match, and are left for afterwards." } }
        @for problem in chosen.iter().filter_map(|chosen| chosen.as_ref().err()) {
            p.banner.failure { strong { "A conversation is left out. " } (explain(problem)) }
        }
        (body)
    };
    Ok(frame(visit, Tab::Inbox, &title, None, content))
}

/// All that pass the inbox's filters, and how many of those are too many for one action.
fn matching(visit: &Visit, reader: &Reader) -> Handled<(Vec<Handled<Chosen>>, usize)> {
    let filter = visit.query.parse_as::<InboxQuery>()?.into_filter()?;
    let mut inbox = reader.waiting(&filter.page(0).limit(MOST_AT_ONCE))?;
    inbox.items.truncate(MOST_AT_ONCE);
    let by_conversation = grouped(inbox.items.iter().map(|item| (&item.1.id, item)));
    let chosen = by_conversation.into_iter().map(|(id, items)| {
        Ok(Chosen::new(visit, stream_of(reader, id)?, items[0].1.clone(), items.iter().map(|(waiting, _)| waiting.id)))
    });
    let unreadable = inbox.unreadable.iter().map(|unreadable| Err(unreadable.error.clone().into()));
    Ok((chosen.chain(unreadable).collect(), inbox.total.saturating_sub(MOST_AT_ONCE)))
}

struct Review<'a> {
    visit: &'a Visit,
    form: PageForm,
    picks: Vec<Pick<'a>>,
}

impl<'a> Review<'a> {
    fn fitting(&self, button: Button) -> Vec<Pick<'a>> {
        self.picks.iter().copied().filter(|pick| pick.objection(button).is_none()).collect()
    }

    /// Offers each button that applies to any of the items.
    fn choices(&self) -> (String, Markup) {
        let offers = Button::FOR_SEVERAL.map(|button| (button, self.fitting(button).len()));
        let body = html! {
            p { "Each choice is for the items that it can settle. You see them before anything is done." }
            form.choices.decide method="post" action=(self.form.action) {
                input type="hidden" name="review" value="1";
                input type="hidden" name="item" value=(names(&self.picks));
                @for (button, count) in offers.into_iter().filter(|(_, count)| *count > 0) {
                    button name="action" value=(button.value()) { (button.label()) " " (count) "…" }
                }
            }
        };
        (words::count(self.picks.len(), "item"), body)
    }

    fn confirmation(&self, button: Button) -> (String, Markup) {
        let picks = self.fitting(button);
        let conversations =
            words::count(grouped(picks.iter().map(|pick| (pick.chosen.stream, ()))).len(), "conversation");
        let count = |noun| words::count(picks.len(), noun);
        let (deed, warning) = match button {
            _ if picks.is_empty() => {
                return (format!("{} applies to none of them", button.label()), self.left_out(button));
            }
            Button::Remedy(Action::Answer) => (format!("Answer {}", count("question")), ""),
            Button::Remedy(Action::Resend) => (format!("Resend {}", count("message")), "Any in doubt may run twice."),
            Button::Remedy(Action::Extend) => (format!("Let {} go", count("held message")), ""),
            Button::Remedy(_) => (format!("Drop {}", count("item")), "None of them is sent or followed any more."),
            Button::End(_) => (format!("End {conversations}"), "An end is final, and cancels their open tasks."),
        };
        let agents = grouped(picks.iter().map(|pick| (pick.agent(), ())));
        let agents = words::list(agents.iter().map(|(agent, all)| format!("{} to {agent}", all.len())));
        // Questions are compared unmasked, since two that look alike may differ in a sensitive value.
        let asked = |pick: &Pick| (pick.agent(), pick.question(&Mask::default()));
        let is_answer = button == Button::Remedy(Action::Answer);
        let questions = grouped(picks.iter().filter(|_| is_answer).map(|pick| (asked(pick), *pick)));
        let questions = Vec::from_iter(questions.into_iter().map(|(_, picks)| picks));
        let differ = questions.len() > 1;
        let body = html! {
            p { "In " (conversations) ": " (plain(agents)) ". " strong { (warning) } }
            (self.left_out(button))
            form method="post" action=(self.form.action) {
                (self.form.fields())
                @if differ {
                    p.banner.doubt role="alert" {
                        strong { "These are " (questions.len()) " different questions. " } "Tick each one that your answer is for."
                    }
                } @else {
                    input type="hidden" name="item" value=(names(&picks));
                }
                ol.lines {
                    @for same in &questions { (self.question(same, differ)) }
                    @for pick in picks.iter().filter(|_| !is_answer) { (self.message(pick)) }
                }
                div.decide.joined {
                    @if is_answer { textarea name="text" rows="1" required aria-label="One answer for all" placeholder="One answer for all" {} }
                    @if button == Button::Remedy(Action::Extend) {
                        input type="number" name="turns" value="1" min="1" required aria-label="Turns to add for each" title="Turns to add for each";
                    }
                    button.primary name="action" value=(button.value()) { @if differ { "Answer those ticked" } @else { (deed) } }
                }
            }
        };
        (format!("{deed}?"), body)
    }

    fn label(&self, pick: &Pick) -> Markup {
        pick.chosen.label(self.visit, Some(pick.item.turn()))
    }

    fn message(&self, pick: &Pick) -> Markup {
        let Chosen { state, mask, .. } = pick.chosen;
        let quotes = state.turn(pick.item.turn()).map(|turn| outgoing(state, turn, self.visit.now(), mask));
        html! { li { (self.label(pick)) @for quote in quotes.iter().flatten() { (report::quote(quote, mask)) } } }
    }

    /// One question, and all who were asked it.
    fn question(&self, same: &[Pick], must_tick: bool) -> Markup {
        let Some(first) = same.first() else { return html! {} };
        let mask = &first.chosen.mask;
        let who = html! { strong { (plain(first.agent())) } " asks, in " (words::count(same.len(), "item")) };
        html! { li {
            @if must_tick { label.pick { input type="checkbox" name="item" value=(names(same)); span { (who) } } } @else { (who) }
            @if let Some(question) = first.question(mask) { (report::quote(&question, mask)) }
            details { summary { "Where" } @for pick in same { p { (self.label(pick)) } } }
        } }
    }

    fn left_out(&self, button: Button) -> Markup {
        let objections = Vec::from_iter(self.picks.iter().filter_map(|pick| Some((pick, pick.objection(button)?))));
        html! {
            @if !objections.is_empty() {
                details.banner.step open[objections.len() <= 3] {
                    summary { "Left out: " (words::count(objections.len(), "item")) }
                    @for (pick, why) in objections { p { (self.label(pick)) ": " (why) "." } }
                }
            }
        }
    }
}
