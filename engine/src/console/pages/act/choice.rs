//! What a form names: a button, and the conversations and items that it is pressed for.

use std::sync::Arc;

use log::Reader;
use maud::{Markup, html};
use projections::{
    ConversationState, ItemId, Lookup, TurnNumber,
    finder::Mask,
    view::{Action, Waiting},
};

use crate::{
    api::End,
    console::{Problem, fields::UrlFields, pages::state_at, problem::Handled, visit::Visit},
    report::text,
};

pub(super) const MOST_AT_ONCE: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::console) enum Button {
    Remedy(Action),
    End(End),
}

/// Each with its value in a form, and its label. `Recover` has none, since an engine is running.
const BUTTONS: &[(Button, &str, &str)] = &[
    (Button::Remedy(Action::Answer), "answer", "Answer"),
    (Button::Remedy(Action::Authorize), "authorize", "Authorize"),
    (Button::Remedy(Action::Confirm), "confirm", "Yes"),
    (Button::Remedy(Action::Decline), "decline", "No"),
    (Button::Remedy(Action::Resend), "resend", "Resend"),
    (Button::Remedy(Action::Adopt), "adopt", "It arrived"),
    (Button::Remedy(Action::Drop), "drop", "Drop"),
    (Button::Remedy(Action::Extend), "extend", "Add turns"),
    (Button::Remedy(Action::Cancel), "cancel", "Cancel task"),
    (Button::Remedy(Action::Approve), "approve", "Approve"),
    (Button::Remedy(Action::Deny), "deny", "Deny"),
    (Button::End(End::Done), "done", "End"),
    (Button::End(End::Abandoned), "abandoned", "End"),
    (Button::End(End::Escalated), "escalated", "End"),
];

impl Button {
    /// Those that can be pressed for several items. An approval, a secret or a tool's request is read one at a time.
    pub const FOR_SEVERAL: [Self; 5] = [
        Self::Remedy(Action::Answer),
        Self::Remedy(Action::Resend),
        Self::Remedy(Action::Extend),
        Self::Remedy(Action::Drop),
        Self::End(End::Abandoned),
    ];

    pub(super) fn named(value: &str) -> Handled<Self> {
        let found = BUTTONS.iter().find(|(_, known, _)| *known == value);
        found.map(|(button, ..)| *button).ok_or_else(|| Problem::invalid("there is no such action"))
    }

    pub fn value(self) -> &'static str {
        self.words().map_or("", |(value, _)| value)
    }

    pub fn label(self) -> &'static str {
        self.words().map_or("", |(_, label)| label)
    }

    /// Its value and its label, if it is ever drawn.
    pub fn words(self) -> Option<(&'static str, &'static str)> {
        BUTTONS.iter().find(|(button, ..)| *button == self).map(|(_, value, label)| (*value, *label))
    }

    /// Whether it is a way to settle what waits on this turn.
    pub fn applies(self, state: &ConversationState, turn: TurnNumber) -> bool {
        match self {
            Self::End(_) => state.is_open(),
            Self::Remedy(action) => {
                Waiting::on(state, turn).is_some_and(|waiting| waiting.remedies.iter().any(|it| it.action == action))
            }
        }
    }

    /// Divides a conversation's items among commands. An extension and an end are for the whole conversation.
    pub(super) fn commands(self, items: &[ItemId]) -> Vec<Vec<ItemId>> {
        if items.is_empty() || matches!(self, Self::End(_) | Self::Remedy(Action::Extend)) {
            vec![items.to_vec()]
        } else {
            items.iter().map(|item| vec![*item]).collect()
        }
    }
}

pub(super) fn not_offered() -> Problem {
    Problem::new(409, "not_offered", "it cannot be settled in that way")
}

/// Names an item in a form or an address: its conversation's internal id, and its own.
pub(in crate::console) fn item_name(stream: u64, item: ItemId) -> String {
    format!("{stream}-{item}")
}

/// A conversation that a form names, with those of its items that it names.
pub(super) struct Chosen {
    pub stream: u64,
    pub state: Arc<ConversationState>,
    pub mask: Mask,
    pub items: Vec<ItemId>,
}

impl Chosen {
    /// Reads the `item` fields. Each has [`item_name`]s with spaces between, or a conversation's internal id alone.
    pub fn named_in(visit: &Visit, reader: &Reader, fields: &UrlFields) -> Handled<Vec<Handled<Self>>> {
        let names = Vec::from_iter(fields.all("item").flat_map(str::split_whitespace));
        if names.len() > MOST_AT_ONCE {
            return Err(Problem::invalid(format!("select at most {MOST_AT_ONCE} items")));
        }
        let items = names.into_iter().map(|name| match name.split_once('-') {
            Some((stream, item)) => Ok((stream, Some(item.parse::<ItemId>().map_err(Problem::invalid)?))),
            None => Handled::Ok((name, None)),
        });
        let by_stream = grouped(items.collect::<Handled<Vec<_>>>()?);
        let read = |(stream, items): (&str, Vec<_>)| Self::read(visit, reader, stream, items.into_iter().flatten());
        Ok(by_stream.into_iter().map(read).collect())
    }

    pub fn read(
        visit: &Visit,
        reader: &Reader,
        stream: &str,
        items: impl IntoIterator<Item = ItemId>,
    ) -> Handled<Self> {
        let (stream, state) = state_at(reader, stream)?;
        Ok(Self::new(visit, stream, Arc::new(state), items))
    }

    pub fn new(
        visit: &Visit,
        stream: u64,
        state: Arc<ConversationState>,
        items: impl IntoIterator<Item = ItemId>,
    ) -> Self {
        let mut items = Vec::from_iter(items);
        items.sort();
        items.dedup();
        Self { stream, mask: visit.mask(&state), state, items }
    }

    /// Names the conversation, with a link, and one of its turns with its agent.
    pub fn label(&self, visit: &Visit, turn: Option<TurnNumber>) -> Markup {
        html! {
            a.name href=(visit.link_to(self.stream)) { (text(&self.state.id, &self.mask)) }
            @if let Some(turn) = turn.and_then(|turn| self.state.turn(turn)) {
                ", turn " (turn.number) " to " strong { (text(&turn.agent, &self.mask)) }
            }
        }
    }
}

/// The values of each key, with the keys in the order in which they first came.
pub(super) fn grouped<K: PartialEq, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups = Vec::<(K, Vec<V>)>::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}
