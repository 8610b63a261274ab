//! The statistics, from sums of figures.

use super::{Spread, Stats};
use crate::{
    Status,
    figures::{AgentFigure, Figure, Figures, Per},
};

impl Figures {
    /// The statistics that these are the sums for, apart from the oldest doubt.
    pub fn to_stats(&self) -> Stats {
        let mut stats = Stats::default();
        for (figure, amount) in self.iter() {
            // Only a damaged row can be negative.
            let amount = u64::try_from(amount).unwrap_or(0);
            match *figure {
                Figure::Status(Status::Open) => stats.open = amount,
                Figure::Status(status) => stats.ended.add_many(status, amount),
                Figure::EndedAfter(turns) => stats.turns_per_finished_conversation.0.add_many(turns, amount),
                Figure::Turn(state) => stats.turns.add_many(state, amount),
                Figure::Escalation(reason) => stats.escalations.add_many(reason, amount),
                Figure::InDoubt => stats.turns_in_doubt = amount,
                Figure::Rounds(rounds) => stats.input_rounds_per_task.0.add_many(rounds, amount),
                Figure::Refused => stats.refused_messages = amount,
                Figure::ToEndedTask => stats.messages_to_ended_tasks = amount,
                Figure::Band(per, band) => {
                    let spread =
                        if per == Per::Turn { &mut stats.tokens_per_turn } else { &mut stats.tokens_per_conversation };
                    spread.add_band(amount, self.get(&Figure::Tokens(per, band)).unsigned_abs());
                }
                Figure::Tokens(..) => {}
                Figure::Agent(ref name, figure) => match figure {
                    AgentFigure::Turns => stats.agent(name).turns = amount,
                    AgentFigure::Tasks => stats.agent(name).tasks = amount,
                    AgentFigure::Attempts => stats.agent(name).attempts = amount,
                    AgentFigure::Doubts => stats.agent(name).doubts = amount,
                    AgentFigure::Anomalies => stats.agent(name).anomalies = amount,
                    // A count of reports sorts before its sum, which is absent if it is zero.
                    AgentFigure::InputReports => stats.agent(name).tokens.input_tokens = Some(0),
                    AgentFigure::Input => stats.agent(name).tokens.input_tokens = Some(amount),
                    AgentFigure::OutputReports => stats.agent(name).tokens.output_tokens = Some(0),
                    AgentFigure::Output => stats.agent(name).tokens.output_tokens = Some(amount),
                    AgentFigure::HostedContexts => stats.hosted.entry(name.clone()).or_default().contexts = amount,
                    AgentFigure::HostedMessages => stats.hosted.entry(name.clone()).or_default().messages = amount,
                    AgentFigure::HostedTask(state) => {
                        stats.hosted.entry(name.clone()).or_default().tasks.add_many(state, amount);
                    }
                },
            }
        }
        stats.conversations = stats.open.saturating_add(stats.ended.total());
        stats
    }
}

impl Spread {
    /// Adds `count` values that are as equal as whole numbers with this sum can be.
    fn add_band(&mut self, count: u64, sum: u64) {
        let Some(mean) = sum.checked_div(count) else { return };
        self.0.add_many(mean, count - sum % count);
        self.0.add_many(mean + 1, sum % count);
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        Ending, Event, Usage,
        figures::Figures,
        sample::{Sample, sent},
    };

    #[test]
    fn summed_tokens_have_the_exact_total_and_percentiles_within_a_sixteenth() {
        let tokens = |turn: u32| u64::from(turn * turn * 7 + turn);
        let sample = (1..=200).fold(Sample::opened("trip"), |sample, turn| {
            let usage = Usage { input_tokens: Some(tokens(turn)), output_tokens: None };
            sample
                .then(sent(turn, "Go"))
                .then([Event::TokensReported { turn: turn.into(), usage }])
                .settled(turn, Ending::Replied)
        });
        let stats = Figures::of(&sample.state()).to_stats();
        let total: u64 = (1..=200).map(tokens).sum();
        assert_eq!((stats.tokens_per_turn.count(), stats.tokens_per_turn.total()), (200, total));
        assert_eq!(stats.tokens_per_conversation.percentile(100), Some(total));
        for percent in 1..=100 {
            let exact = tokens(u32::from(percent) * 2);
            assert!(stats.tokens_per_turn.percentile(percent).unwrap().abs_diff(exact) <= exact / 16, "{percent}");
        }
    }
}
