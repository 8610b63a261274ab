//! Figures over many conversations.

mod summed;

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::{
    AgentName, AnomalyKind, ConversationState, Lookup, Reason, Status, TaskState, Timestamp, Turn, TurnNumber,
    TurnState, Usage,
};

/// Figures over the conversations added so far. It keeps none of them, so it can run over a whole ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Stats {
    /// How many were added.
    pub conversations: u64,
    /// How many of them are open.
    pub open: u64,
    /// The others, by how they ended.
    pub ended: Tally<Status>,
    /// Every turn, by where it stands.
    pub turns: Tally<TurnState>,
    /// Turns used, over the conversations that have ended.
    pub turns_per_finished_conversation: Spread,
    /// How many times each task asked for input.
    pub input_rounds_per_task: Spread,
    /// Messages that reached a task after it had ended. There should be none.
    pub messages_to_ended_tasks: u64,
    /// Messages and automatic answers that were stopped because the agent may not know a fact.
    pub refused_messages: u64,
    /// The turns that are in doubt now. One that a person dropped is not.
    pub turns_in_doubt: u64,
    /// The one that has been in doubt longest.
    pub oldest_doubt: Option<TurnInDoubt>,
    /// The escalations that are open.
    pub escalations: Tally<Reason>,
    /// Over the turns for which the agent reported any.
    pub tokens_per_turn: Spread,
    /// Over the conversations in which any agent reported any.
    pub tokens_per_conversation: Spread,
    /// Each agent's part.
    pub agents: BTreeMap<AgentName, AgentStats>,
    /// The agents that the ledger hosts. Their contexts are in none of the other figures.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hosted: BTreeMap<AgentName, HostedStats>,
}

/// What callers asked of one hosted agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HostedStats {
    /// Its contexts, open or ended.
    pub contexts: u64,
    /// The messages that it took. A repeat is not one.
    pub messages: u64,
    /// Its tasks, by their present state.
    pub tasks: Tally<TaskState>,
}

/// One agent's part in the figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AgentStats {
    /// Turns addressed to it.
    pub turns: u64,
    /// Tasks that it started.
    pub tasks: u64,
    /// Tries at sending those turns.
    pub attempts: u64,
    /// The attempts that left it unknown whether the message ran.
    pub doubts: u64,
    /// Breaches of the protocol that were worked around.
    pub anomalies: u64,
    /// The tokens that it reported.
    pub tokens: Usage,
}

/// A turn in doubt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TurnInDoubt {
    /// The conversation's id.
    pub conversation: String,
    /// The turn.
    pub turn: TurnNumber,
    /// The agent that may have run it.
    pub agent: AgentName,
    /// When the doubt arose.
    pub since: Timestamp,
}

impl Stats {
    /// Counts one more conversation. A hosted context takes no turns of ours, so it is counted apart.
    pub fn add(&mut self, conversation: &ConversationState) {
        if let Some(context) = conversation.hosted() {
            let agent = self.hosted.entry(context.agent.clone()).or_default();
            agent.contexts += 1;
            for task in &context.tasks {
                agent.messages += task.received().count() as u64;
                agent.tasks.add(task.state);
            }
            return;
        }
        self.conversations += 1;
        if conversation.is_open() {
            self.open += 1;
        } else {
            self.ended.add(conversation.status);
            self.turns_per_finished_conversation.add(conversation.turns_used() as u64);
        }
        self.refused_messages += conversation.refused.len() as u64;
        conversation.turns().iter().for_each(|turn| self.add_turn(conversation, turn));
        let tokens = conversation.turns().iter().filter_map(|turn| turn.received.usage?.total());
        if let Some(tokens) = tokens.reduce(u64::saturating_add) {
            self.tokens_per_conversation.add(tokens);
        }
        for (agent, task) in conversation.tasks() {
            self.agent(agent).tasks += 1;
            let questions = task.questions.iter().filter_map(|id| conversation.question(*id));
            self.input_rounds_per_task.add(questions.filter(|question| !question.authorization).count() as u64);
        }
        for anomaly in conversation.anomalies() {
            self.agent(&anomaly.agent).anomalies += 1;
            self.messages_to_ended_tasks += u64::from(anomaly.kind == AnomalyKind::MessageToEndedTask);
        }
    }

    fn add_turn(&mut self, conversation: &ConversationState, turn: &Turn) {
        self.turns.add(turn.state());
        if let Some(escalation) = turn.escalation {
            self.escalations.add(escalation.reason);
        }
        if let Some(tokens) = turn.received.usage.and_then(Usage::total) {
            self.tokens_per_turn.add(tokens);
        }
        let agent = self.agent(&turn.agent);
        agent.turns += 1;
        agent.attempts += turn.attempts.len() as u64;
        agent.doubts += turn.doubts() as u64;
        agent.tokens = agent.tokens.plus(turn.received.usage.unwrap_or_default());

        let Some(since) = turn.in_doubt_since() else { return };
        self.turns_in_doubt += 1;
        if self.oldest_doubt.as_ref().is_none_or(|oldest| since < oldest.since) {
            let conversation = conversation.id.clone();
            let agent = turn.agent.clone();
            self.oldest_doubt = Some(TurnInDoubt { conversation, turn: turn.number, agent, since });
        }
    }

    fn agent(&mut self, name: &AgentName) -> &mut AgentStats {
        self.agents.entry(name.clone()).or_default()
    }
}

/// How often each kind occurred. In JSON, each kind has its `count` and its `share` of the total.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "BTreeMap<String, Share>", inline))]
pub struct Tally<K>(BTreeMap<K, u64>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Copy> Tally<K> {
    fn add(&mut self, kind: K) {
        self.add_many(kind, 1);
    }

    fn add_many(&mut self, kind: K, count: u64) {
        if count > 0 {
            *self.0.entry(kind).or_default() += count;
        }
    }

    /// Over all kinds.
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// Each kind that occurred, in order, with its count and its share from 0 to 1.
    pub fn iter(&self) -> impl Iterator<Item = (K, u64, f64)> {
        let total = self.total() as f64;
        self.0.iter().map(move |(kind, count)| (*kind, *count, *count as f64 / total))
    }
}

impl<K: Ord + Copy + Serialize> Serialize for Tally<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(kind, count, share)| (kind, Share { count, share })))
    }
}

/// How often one kind occurred.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Share {
    /// How many times.
    count: u64,
    /// Its share of all kinds, from 0 to 1.
    share: f64,
}

/// The distribution of a whole number. In JSON: `count`, `total`, `mean`, `min`, `median`, `p95` and `max`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "SpreadFigures"))]
pub struct Spread(Tally<u64>);

impl Spread {
    fn add(&mut self, value: u64) {
        self.0.add(value);
    }

    /// Each value, from the least, with how often it occurred.
    pub fn histogram(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().map(|(value, count, _)| (value, count))
    }

    /// How many values there are.
    pub fn count(&self) -> u64 {
        self.0.total()
    }

    /// Their sum.
    pub fn total(&self) -> u64 {
        self.histogram().fold(0, |total, (value, count)| total.saturating_add(value.saturating_mul(count)))
    }

    /// Their mean, if there are any.
    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.total() as f64 / self.count() as f64)
    }

    /// The least value that this many in a hundred do not exceed.
    pub fn percentile(&self, percent: u8) -> Option<u64> {
        let rank = (self.count() * u64::from(percent.min(100))).div_ceil(100);
        let mut seen = 0;
        self.histogram().find_map(|(value, count)| {
            seen += count;
            (seen >= rank).then_some(value)
        })
    }
}

impl Serialize for Spread {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [min, median, p95, max] = [0, 50, 95, 100].map(|percent| self.percentile(percent));
        SpreadFigures { count: self.count(), total: self.total(), mean: self.mean(), min, median, p95, max }
            .serialize(serializer)
    }
}

/// The distribution of a whole number.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct SpreadFigures {
    /// How many values there are. With none, the figures that follow `total` are null.
    count: u64,
    /// Their sum.
    total: u64,
    /// Their mean.
    mean: Option<f64>,
    /// The least.
    min: Option<u64>,
    /// The 50th percentile.
    median: Option<u64>,
    /// The 95th percentile.
    p95: Option<u64>,
    /// The greatest.
    max: Option<u64>,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        Ending, Event, Message,
        sample::{Sample, sent, started},
    };

    fn stats(samples: impl IntoIterator<Item = Sample>) -> Value {
        let mut stats = Stats::default();
        samples.into_iter().for_each(|sample| stats.add(&sample.state()));
        serde_json::to_value(stats).unwrap()
    }

    fn finished(turns: u32, status: Status) -> Sample {
        let turn = |sample: Sample, turn| sample.then(sent(turn, "Go")).settled(turn, Ending::Replied);
        (1..=turns).fold(Sample::opened("trip"), turn).then([Event::Ended { status }])
    }

    #[test]
    fn end_states_and_their_turns_leave_out_open_conversations() {
        let ended = [(1, Status::Done), (2, Status::Done), (3, Status::Done), (10, Status::Expired)];
        let open = Sample::opened("open").then(sent(1, "Go"));
        let stats = stats(ended.map(|(turns, status)| finished(turns, status)).into_iter().chain([open]));
        assert_eq!(
            stats["ended"],
            json!({"done": {"count": 3, "share": 0.75}, "expired": {"count": 1, "share": 0.25}})
        );
        assert_eq!(
            stats["turns_per_finished_conversation"],
            json!({"count": 4, "total": 16, "mean": 4.0, "min": 1, "median": 2, "p95": 10, "max": 10})
        );
    }

    #[test]
    fn the_oldest_doubt_is_named_and_a_dropped_one_is_not_counted() {
        let doubt = |id, idle_records| {
            let waited = (0..idle_records).fold(Sample::opened(id), |sample, _| sample.then([]));
            waited.then(sent(1, "Go")).then([Event::DoubtRaised { turn: 1.into(), refused: false }])
        };
        let stats = stats([doubt("newer", 2), doubt("older", 1), doubt("dropped", 0).settled(1, Ending::Dropped)]);
        assert_eq!((&stats["turns_in_doubt"], &stats["oldest_doubt"]["conversation"]), (&json!(2), &json!("older")));
    }

    #[test]
    fn tokens_that_were_not_reported_are_unknown_and_not_zero() {
        let usage = Usage { input_tokens: Some(30), output_tokens: None };
        let reported = finished(2, Status::Done).then([Event::TokensReported { turn: 1.into(), usage }]);
        let stats = stats([reported, finished(1, Status::Done)]);
        assert_eq!(stats["agents"]["flights"]["tokens"], json!({"input_tokens": 30, "output_tokens": null}));
        assert_eq!([&stats["tokens_per_turn"]["mean"], &stats["tokens_per_conversation"]["mean"]], [&json!(30.0); 2]);
    }

    #[test]
    fn input_rounds_and_messages_to_ended_tasks_are_counted() {
        let ask = |question: u32, authorization| Event::QuestionAsked {
            question: question.into(),
            turn: 1.into(),
            message: Message::default(),
            authorization,
        };
        let anomalies = [AnomalyKind::MessageToEndedTask, AnomalyKind::StaleStatus].map(|kind| Event::AnomalyNoted {
            agent: "flights".into(),
            task: None,
            kind,
        });
        let sample = Sample::opened("trip").then(sent(1, "Go")).then(started(1, "t1"));
        let stats = stats([sample.then([ask(1, false), ask(2, true), ask(3, false)]).then(anomalies)]);
        assert_eq!((&stats["input_rounds_per_task"]["max"], &stats["messages_to_ended_tasks"]), (&json!(2), &json!(1)));
    }
}
