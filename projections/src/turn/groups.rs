//! A conversation's turns, indexed so that no step has to walk them all.

use std::{collections::BTreeMap, mem, ops::Deref};

use crate::{
    AgentName, Disclosure, Ending, FactName, MessageId, Phase, QuestionId, TaskId, Turn, TurnNumber, TurnState,
    figures::TurnFigures,
};

/// Turns that have something in common. Whether a turn belongs follows from that turn alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TurnGroup {
    /// Those that are unsettled or escalated.
    Open,
    /// Those that count against the budgets.
    Counted,
    /// Those that count against the budget of this task.
    CountedIn(AgentName, TaskId),
    /// Those of this task that were ever in doubt.
    DoubtedIn(AgentName, TaskId),
    /// Those that answer this question, whether or not they ran.
    Answering(QuestionId),
    /// Those whose envelope names the context with this index.
    InContext(AgentName, usize),
    /// Those that carry this version of a fact on purpose.
    Carrying(FactName, u32),
    /// Those that carry anything on purpose, and that the agent remembers, by their task and their context's index.
    Remembered(Option<TaskId>, Option<usize>),
    /// Those that ended with a question which has yet to be folded in.
    AwaitingQuestion,
    /// Those that answer a request for authorization.
    Secret,
    /// Those to this agent that were in a backup which was restored.
    RestoredTo(AgentName),
    /// The restored ones of this task. With None, those that were in doubt and whose task is unknown.
    RestoredIn(Option<TaskId>),
    /// The one whose outcome a caller of the gateway gets for this message id to this agent.
    FromGateway(AgentName, MessageId),
    /// Those of the gateway whose requests have this digest.
    Requesting(String),
}

impl Turn {
    /// Whether its agent can be taken to remember it. Frameworks forget a turn that failed, was rejected or was canceled.
    pub(crate) fn is_remembered(&self) -> bool {
        self.confirmed && !matches!(self.state(), TurnState::Failed | TurnState::Rejected | TurnState::Canceled)
    }

    /// Sorted.
    fn groups(&self) -> Vec<TurnGroup> {
        let agent = || self.agent.clone();
        let task = || self.task.clone();
        let was_doubted = self.doubts() > 0;
        let asks = matches!(self.phase, Phase::Settled(Ending::InputRequired | Ending::AuthRequired));
        let mut groups = Vec::with_capacity(8);
        groups.extend((!self.is_settled() || self.escalation.is_some()).then_some(TurnGroup::Open));
        if self.is_counted() {
            groups.push(TurnGroup::Counted);
            groups.extend(task().map(|task| TurnGroup::CountedIn(agent(), task)));
        }
        if was_doubted {
            groups.extend(task().map(|task| TurnGroup::DoubtedIn(agent(), task)));
        }
        groups.extend(self.answers().map(TurnGroup::Answering));
        groups.extend(self.envelope().map(|envelope| TurnGroup::InContext(agent(), envelope.context)));
        groups.extend(self.all_disclosures().filter_map(|disclosure| match disclosure {
            Disclosure::Fact { name, version } => Some(TurnGroup::Carrying(name.clone(), *version)),
            Disclosure::Artifact(_) => None,
        }));
        if self.is_remembered() && self.all_disclosures().next().is_some() {
            groups.push(TurnGroup::Remembered(task(), self.envelope().map(|envelope| envelope.context)));
        }
        groups.extend((asks && self.question.is_none()).then_some(TurnGroup::AwaitingQuestion));
        groups.extend(self.submission.secret.then_some(TurnGroup::Secret));
        if self.restore_doubt.is_some() {
            groups.push(TurnGroup::RestoredTo(agent()));
            groups.extend((self.task.is_some() || was_doubted).then(|| TurnGroup::RestoredIn(task())));
        }
        if let Some((request, digest)) = self.gateway.as_ref().and_then(|gateway| gateway.request.as_ref()) {
            groups.push(TurnGroup::FromGateway(agent(), request.message_id.clone()));
            groups.push(TurnGroup::Requesting(digest.clone()));
        }
        let repeats = self.gateway.iter().flat_map(|gateway| &gateway.repeats);
        groups.extend(repeats.map(|id| TurnGroup::FromGateway(agent(), id.clone())));
        groups.sort_unstable();
        groups.dedup();
        groups
    }
}

/// The turns in the order of their numbers. It notes each that is changed, and [`Self::regroup`] catches up with those.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Turns {
    all: Vec<Turn>,
    /// Each list is in order, and none is empty.
    groups: BTreeMap<TurnGroup, Vec<TurnNumber>>,
    /// The places of the turns that may have changed, with their groups and figures from before.
    changed: Vec<(usize, Vec<TurnGroup>, TurnFigures)>,
    /// How often a turn has ceased to carry a fact, or to be remembered where it was.
    pub setbacks: usize,
}

impl Deref for Turns {
    type Target = [Turn];

    fn deref(&self) -> &[Turn] {
        &self.all
    }
}

impl Turns {
    pub fn in_group(&self, group: TurnGroup) -> impl DoubleEndedIterator<Item = &Turn> + ExactSizeIterator {
        let numbers = self.groups.get(&group).map_or(&[][..], Vec::as_slice);
        numbers.iter().map(|number| &self.all[number.index()])
    }

    pub fn push(&mut self, turn: Turn) {
        self.changed.push((self.all.len(), Vec::new(), TurnFigures::default()));
        self.all.push(turn);
    }

    pub fn get_mut(&mut self, index: usize) -> Option<&mut Turn> {
        let turn = self.all.get_mut(index)?;
        if self.changed.iter().all(|(noted, ..)| *noted != index) {
            self.changed.push((index, turn.groups(), TurnFigures::of(turn)));
        }
        Some(turn)
    }

    pub fn change_all(&mut self, change: impl Fn(&mut Turn)) {
        for index in 0..self.all.len() {
            self.get_mut(index).map(&change);
            self.regroup();
        }
    }

    /// The turns that may have changed since they were last regrouped, with the figures that they had then.
    pub fn changes(&self) -> impl Iterator<Item = (&Turn, TurnFigures)> {
        self.changed.iter().map(|(index, _, figures)| (&self.all[*index], *figures))
    }

    /// Moves the turns that have changed into the groups that they now belong to.
    pub fn regroup(&mut self) {
        for (index, before, _) in mem::take(&mut self.changed) {
            let number = self.all[index].number;
            let after = self.all[index].groups();
            if after == before {
                continue;
            }
            for left in before.iter().filter(|group| after.binary_search(group).is_err()) {
                self.setbacks += usize::from(matches!(left, TurnGroup::Carrying(..) | TurnGroup::Remembered(..)));
                self.remove(left, number);
            }
            for joined in after.into_iter().filter(|group| before.binary_search(group).is_err()) {
                let members = self.groups.entry(joined).or_default();
                members.insert(members.partition_point(|member| *member < number), number);
            }
        }
    }

    fn remove(&mut self, group: &TurnGroup, number: TurnNumber) -> Option<()> {
        let members = self.groups.get_mut(group)?;
        members.remove(members.binary_search(&number).ok()?);
        members.is_empty().then(|| drop(self.groups.remove(group)))
    }
}
