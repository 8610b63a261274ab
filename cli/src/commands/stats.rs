//! `stats`

use std::fmt::Display;

use a2a_ledger::{
    Timestamp,
    audit::story::Elapsed,
    stats::{Spread, Stats, Tally},
};

use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, Text, bad, bold, dim, words},
    parse, present,
};

/// Sum up the ledger's conversations, turns, doubts and tokens
#[derive(clap::Args)]
pub struct Args {
    /// Only conversations active at or after this time: 2026-03-12, 2026-03-12T18:40Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse::moment)]
    since: Option<Timestamp>,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let reader = cx.reader()?;
    let (mut stats, unreadable) = reader.stats(args.since)?;
    // The one piece of content among the figures.
    if let Some(doubt) = &mut stats.oldest_doubt
        && let Some(conversation) = reader.conversation(&doubt.conversation)?
    {
        doubt.conversation = cx.mask(&conversation).mask_text(&doubt.conversation);
    }
    if stats.messages_to_ended_tasks > 0 {
        let messages = words::count(stats.messages_to_ended_tasks, "message");
        let warning = format!("{messages} reached a task that had already ended. There should be none.");
        cx.printer.warn(warning);
    }
    Ok(present::with_unreadable(Output::new(&stats, text(&stats, cx)), &unreadable))
}

fn text(stats: &Stats, cx: &Context) -> Text {
    let alarm = |count: u64| if count > 0 { bad(count) } else { count.into() };
    let oldest = stats.oldest_doubt.as_ref().map_or_else(Line::default, |doubt| {
        let age = Elapsed(cx.now().since(doubt.since));
        format!("the oldest for {age}: {}, turn {} to {}", doubt.conversation, doubt.turn, doubt.agent).into()
    });
    let totals = [
        [bold("Conversations"), stats.conversations.into(), format!("{} open", stats.open).into()],
        [bold("Ended"), stats.ended.total().into(), shares(&stats.ended)],
        [bold("Turns"), stats.turns.total().into(), shares(&stats.turns)],
        [bold("Turns in doubt"), alarm(stats.turns_in_doubt), oldest],
        [bold("Open escalations"), alarm(stats.escalations.total()), shares(&stats.escalations)],
        [bold("Refused messages"), stats.refused_messages.into(), Line::default()],
        [bold("Messages to ended tasks"), alarm(stats.messages_to_ended_tasks), Line::default()],
    ];
    let spreads = [
        spread("Turns per finished conversation", &stats.turns_per_finished_conversation),
        spread("Input rounds per task", &stats.input_rounds_per_task),
        spread("Tokens per turn", &stats.tokens_per_turn),
        spread("Tokens per conversation", &stats.tokens_per_conversation),
    ];
    let mut text = Text::new();
    text.table(&[], totals).blank().table(&["", "MEAN", "MIN", "MEDIAN", "P95", "MAX"], spreads);
    if !stats.agents.is_empty() {
        let rows = stats.agents.iter().map(|(name, agent)| {
            let counts = [agent.turns, agent.tasks, agent.attempts, agent.doubts, agent.anomalies].map(Line::from);
            let tokens = [agent.tokens.input_tokens, agent.tokens.output_tokens].map(known);
            [bold(name)].into_iter().chain(counts).chain(tokens)
        });
        let headings = ["AGENT", "TURNS", "TASKS", "ATTEMPTS", "DOUBTS", "ANOMALIES", "TOKENS IN", "TOKENS OUT"];
        text.blank().table(&headings, rows);
    }
    if !stats.hosted.is_empty() {
        let rows = stats.hosted.iter().map(|(name, it)| {
            [bold(name), it.contexts.into(), it.messages.into(), it.tasks.total().into(), shares(&it.tasks)]
        });
        text.blank().table(&["HOSTED AGENT", "CONTEXTS", "MESSAGES", "TASKS", "STATES"], rows);
    }
    text
}

fn shares<K: Ord + Copy + Display>(tally: &Tally<K>) -> Line {
    let each =
        tally.iter().map(|(kind, count, share)| format!("{count} {} ({:.0}%)", words::state(kind), share * 100.0));
    words::list(each).into()
}

fn spread(name: &str, spread: &Spread) -> impl Iterator<Item = Line> + use<> {
    let percentiles = [0, 50, 95, 100].map(|percent| known(spread.percentile(percent)));
    [bold(name), known(spread.mean().map(|mean| format!("{mean:.1}")))].into_iter().chain(percentiles)
}

/// What nobody reported is not zero.
fn known(figure: Option<impl Display>) -> Line {
    figure.map_or_else(|| dim("-"), Line::from)
}
