//! The tables: facts against agents, and turns with the ids to search an agent's logs for.

use std::collections::BTreeSet;

use maud::{Markup, html};
use projections::{
    AgentName, Delivery, FactName, Lookup, StoredFact, TurnState,
    told::{AgentTold, Told},
};

use super::Report;
use crate::audit::story::{Quote, words};

pub(super) fn facts(report: &Report) -> Markup {
    let conversation = &report.story.conversation;
    let told = Told::of(conversation);
    let released =
        conversation.recorded_facts().values().flat_map(|fact| fact.release.share.union(&fact.release.on_request));
    let agents: BTreeSet<&AgentName> = told.agents.keys().chain(released).collect();
    let nothing = AgentTold::default();
    html! {
        div.card.scrolls { table {
            thead { tr { th { "Fact" } th { "Newest value" } @for agent in &agents { th scope="col" { (report.text(agent)) } } } }
            tbody {
                @for (name, fact) in conversation.recorded_facts() {
                    tr {
                        th scope="row" {
                            (report.text(name))
                            p.details { "version " (fact.version()) @if fact.sensitive { " · sensitive" } }
                        }
                        td { code { (report.text(Quote::value(fact.value(), &report.mask).text.replace('\n', " "))) } }
                        @for agent in &agents { td { (knowledge(name, fact, agent, told.agents.get(*agent).unwrap_or(&nothing))) } }
                    }
                }
            }
        } }
    }
}

fn knowledge(name: &FactName, fact: &StoredFact, agent: &str, told: &AgentTold) -> Markup {
    let tellings: Vec<_> = told.facts.iter().filter(|telling| telling.name == *name).collect();
    let given: Vec<_> = told.gave.iter().filter(|given| given.name == *name).collect();
    let refusals = told.refused.iter().filter(|refused| refused.facts.contains(name)).count();
    html! {
        @for telling in &tellings {
            p {
                @if telling.delivery == Delivery::Confirmed { span.pill.result { "told" } }
                @else { span.pill.doubt { "possibly told" } }
                span.details {
                    " v" (telling.version) " in turn " (telling.turn)
                    @if telling.partial { ", in part" }
                    @if !telling.declared { ", within the message" }
                }
                @if telling.stale { " " span.pill.doubt { "stale" } }
            }
        }
        @for given in &given {
            p { span.pill.question { "gave it" } span.details { " v" (given.version) " in turn " (given.turn) } }
        }
        @if refusals > 0 { p { span.pill.escalation { "kept back" } span.details { " " (words::count(refusals, "time")) } } }
        @if tellings.is_empty() && given.is_empty() {
            p.details { @if fact.release.allows(agent) { "released, not told" } @else { "not told" } }
        }
    }
}

pub(super) fn turns(report: &Report) -> Markup {
    let conversation = &report.story.conversation;
    let id = |id: Option<&str>| html! { td { @if let Some(id) = id { code { (report.text(id)) } } } };
    html! {
        div.card.scrolls { table {
            thead { tr { @for name in ["Turn", "Agent", "State", "Attempts", "Message", "Task", "Context"] { th { (name) } } } }
            tbody {
                @for turn in conversation.turns() {
                    tr {
                        th scope="row" { (turn.number) }
                        td { (report.text(&turn.agent)) }
                        td { span.pill.(state_tone(turn.state())) { (words::state(turn.state())) } }
                        td { (turn.attempts.len()) }
                        (id(Some(&turn.message_id)))
                        (id(turn.task.as_deref()))
                        (id(conversation.context_of(turn).map(|context| context.as_str())))
                    }
                }
            }
        } }
    }
}

pub(crate) fn state_tone(state: TurnState) -> &'static str {
    match state {
        TurnState::Completed | TurnState::Replied => "result",
        TurnState::InputRequired | TurnState::AuthRequired => "question",
        TurnState::Failed | TurnState::Canceled | TurnState::Rejected | TurnState::NotSent => "failure",
        TurnState::InDoubt => "doubt",
        _ => "step",
    }
}
