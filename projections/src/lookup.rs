//! What the rules and the reports look up in a conversation's state.

use std::{borrow::BorrowMut, collections::BTreeMap};

use crate::{
    AgentName, Anomaly, AnomalyKind, AskedQuestion, ContextId, ConversationState, Ending, Escalation, FactName, KeyUse,
    Part, Phase, Policy, QuestionId, Reason, RefusedMessage, Seed, StoredFact, StreamBody, Task, TaskId, Thread, Turn,
    TurnGroup, TurnNumber, finder::Finder, gateway::GatewayRequest, hosted::HostedContext, memo::Memo, untold,
};

/// The inside of a [`ConversationState`]. `a2a-ledger` does not export this trait, so it may change in any release.
pub trait Lookup: BorrowMut<ConversationState> {
    /// Whether it is a conversation of ours or a hosted context. The latter has no turns, threads or questions.
    fn body(&self) -> &StreamBody {
        &self.borrow().body
    }

    /// In the order of their numbers. No step of a conversation may walk them all: see [`turns_in`](Self::turns_in).
    fn turns(&self) -> &[Turn] {
        &self.body().dialogue().turns
    }

    /// The turns of one group, in order.
    fn turns_in(&self, group: TurnGroup) -> impl DoubleEndedIterator<Item = &Turn> + ExactSizeIterator {
        self.body().dialogue().turns.in_group(group)
    }

    /// The turns that are unsettled or escalated.
    fn open_turns(&self) -> impl Iterator<Item = &Turn> {
        self.turns_in(TurnGroup::Open)
    }

    /// One for each agent that it has a turn with.
    fn threads(&self) -> &BTreeMap<AgentName, Thread> {
        &self.body().dialogue().threads
    }

    /// In the order of their ids.
    fn questions(&self) -> &[AskedQuestion] {
        &self.body().dialogue().questions
    }

    fn anomalies(&self) -> &[Anomaly] {
        &self.body().dialogue().anomalies
    }

    fn has_anomaly(&self, agent: &AgentName, task: Option<&TaskId>, kind: AnomalyKind) -> bool {
        self.body().dialogue().anomaly_keys.contains(&(agent.clone(), task.cloned(), kind.as_str()))
    }

    /// A task's questions that have any of the `wanted` keys, oldest first. Every call must give the same `keys_of`.
    fn questions_under(
        &self,
        task: &Task,
        keys_of: fn(&AskedQuestion) -> Vec<u64>,
        wanted: &[u64],
    ) -> Vec<&AskedQuestion> {
        let found = task.question_index.0.find(&task.questions, self.questions(), keys_of, wanted);
        found.into_iter().filter_map(|id| self.question(id)).collect()
    }

    /// What the secrets that these turns carried are recognised by.
    fn fingerprints(&self) -> &BTreeMap<TurnNumber, Vec<String>> {
        &self.body().dialogue().fingerprints
    }

    fn recorded_facts(&self) -> &BTreeMap<FactName, StoredFact> {
        &self.borrow().facts
    }

    fn sensitive_facts(&self) -> impl Iterator<Item = (&FactName, &StoredFact)> {
        self.borrow().sensitive.iter().filter_map(|name| self.recorded_facts().get_key_value(name))
    }

    /// How many sensitive values the next search for them has to get ready.
    fn unready_values(&self) -> usize {
        let is_ready = self.borrow().finder.0.get().is_some();
        if is_ready { 0 } else { self.sensitive_facts().map(|(_, fact)| fact.versions.len()).sum() }
    }

    /// The facts shared with `agent` that `context` has not had at their present version, by name.
    fn untold_facts(&self, agent: &str, context: Option<&ContextId>) -> Vec<(&FactName, &StoredFact)> {
        untold::facts(self.borrow(), agent, context)
    }

    /// A copy of just what a mask is made from: its id, its subjects, its labels and its sensitive facts.
    fn for_masking(&self) -> ConversationState {
        let ConversationState { id, subjects, labels, sensitive, finder, .. } = self.borrow();
        ConversationState {
            id: id.clone(),
            subjects: subjects.clone(),
            labels: labels.clone(),
            facts: self.sensitive_facts().map(|(name, fact)| (name.clone(), fact.clone())).collect(),
            sensitive: sensitive.clone(),
            finder: finder.clone(),
            ..ConversationState::default()
        }
    }

    /// About how many bytes of memory it takes.
    fn weight(&self) -> usize {
        let state = self.borrow();
        state.weight.0 + state.finder.0.get().map_or(0, Finder::weight)
    }

    /// What the guard stopped, oldest first.
    fn refused(&self) -> &[RefusedMessage] {
        &self.borrow().refused
    }

    /// The settings on record for each agent, where they have differed from the defaults.
    fn policies(&self) -> &BTreeMap<AgentName, Policy> {
        &self.borrow().policies
    }

    /// For a replay under other settings. Everything else changes only by an event.
    fn policies_mut(&mut self) -> &mut BTreeMap<AgentName, Policy> {
        &mut self.borrow_mut().policies
    }

    /// The keys that commands have taken.
    fn keys(&self) -> &BTreeMap<String, KeyUse> {
        &self.borrow().keys
    }

    /// Set while a turn waits for approval. That time does not count towards the deadline.
    fn clock_stopped_until(&self) -> Option<crate::Timestamp> {
        self.borrow().clock_stopped_until
    }

    /// What its message ids are derived from. No agent sees it.
    fn seed(&self) -> Seed {
        self.borrow().seed
    }

    /// The time of its last event of any kind. Its clock goes on from here.
    fn last_event_at(&self) -> crate::Timestamp {
        self.borrow().last_event_at
    }

    fn trace(&self) -> Seed {
        self.borrow().trace
    }

    /// Whether it has been opened.
    fn exists(&self) -> bool {
        !self.borrow().id.is_empty()
    }

    /// The questions that wait for the caller.
    fn waiting_questions(&self) -> impl Iterator<Item = &AskedQuestion> {
        let uncanceled = self.open_tasks().filter(|(_, task)| task.cancel.is_none());
        let open = uncanceled.filter_map(|(_, task)| self.open_question(task));
        open.filter(|question| question.surfaced && self.borrow().is_open())
    }

    /// A copy with these facts in place of its own, and with no disclosures, which would number other versions.
    fn with_facts(&self, facts: BTreeMap<FactName, StoredFact>) -> ConversationState {
        let sensitive = facts.iter().filter(|(_, fact)| fact.sensitive).map(|(name, _)| name.clone()).collect();
        let mut copy = ConversationState { facts, sensitive, finder: Memo::default(), ..self.borrow().clone() };
        if let StreamBody::Ours(dialogue) = &mut copy.body {
            dialogue.turns.change_all(Turn::clear_disclosures);
        }
        copy
    }

    fn hosted(&self) -> Option<&HostedContext> {
        match self.body() {
            StreamBody::Ours(_) => None,
            StreamBody::Hosted(context) => Some(context),
        }
    }

    fn turn(&self, number: TurnNumber) -> Option<&Turn> {
        self.turns().get(number.index())
    }

    fn question(&self, id: QuestionId) -> Option<&AskedQuestion> {
        self.questions().get(id.index())
    }

    /// Whether the turns that were last added to the budgets were for others, and not for this one.
    fn is_passed_over(&self, turn: TurnNumber) -> bool {
        self.borrow().passed_over.contains(&turn)
    }

    /// The turns that wait for more budget.
    fn held_by_budget(&self) -> Vec<TurnNumber> {
        let is_budget = |held: Escalation| matches!(held.reason, Reason::TurnBudget | Reason::TaskTurnBudget);
        self.open_turns().filter(|turn| turn.escalation.is_some_and(is_budget)).map(|turn| turn.number).collect()
    }

    fn next_turn(&self) -> TurnNumber {
        TurnNumber::after(self.turns().len())
    }

    fn next_question(&self) -> QuestionId {
        QuestionId::after(self.questions().len())
    }

    fn task(&self, agent: &str, id: &str) -> Option<&Task> {
        self.body().dialogue().task(agent, id)
    }

    fn tasks(&self) -> impl Iterator<Item = (&AgentName, &Task)> {
        self.threads().iter().flat_map(|(agent, thread)| thread.tasks.iter().map(move |task| (agent, task)))
    }

    /// The tasks that have not ended, or are being canceled.
    fn open_tasks(&self) -> impl Iterator<Item = (&AgentName, &Task)> {
        self.threads().iter().flat_map(|(agent, thread)| thread.open_tasks().map(move |task| (agent, task)))
    }

    /// The task that a turn started or continues.
    fn task_of(&self, turn: &Turn) -> Option<&Task> {
        self.task(&turn.agent, turn.task.as_ref()?)
    }

    /// When it ends unless something happens first. None if it has no idle limit, or if a turn, a task or an escalation
    /// is open.
    fn goes_idle_at(&self) -> Option<crate::Timestamp> {
        let state: &ConversationState = self.borrow();
        let limit = state.idle_limit?;
        let is_in_use = self.open_turns().next().is_some() || self.open_tasks().next().is_some();
        (!is_in_use).then(|| state.updated_at + limit)
    }

    /// Whether it ended because it had been idle.
    fn went_idle(&self) -> bool {
        self.borrow().went_idle
    }

    /// Who started a task through the gateway, if anyone did.
    fn gateway_caller(&self, task: &Task) -> Option<&str> {
        Some(&self.turn(*task.turns.first()?)?.gateway_request()?.caller)
    }

    /// The ids that a caller of the gateway wrote itself, as one part to be searched for facts. The agent's own are left
    /// out, since a short value can occur in a random id by chance.
    fn chosen_ids(&self, agent: &str, request: &GatewayRequest) -> Option<Part> {
        let is_agents = |id: &ContextId| {
            let contexts = self.threads().get(agent).map_or(&[][..], |thread| &thread.contexts);
            let index = contexts.iter().rposition(|context| context.id.as_ref() == Some(id));
            let first = index.and_then(|index| self.turns_in(TurnGroup::InContext(agent.into(), index)).next());
            first.is_some_and(|turn| turn.gateway_request().is_none_or(|it| it.context.as_ref() != Some(id)))
        };
        let context = request.context.iter().filter(|id| !is_agents(id)).map(|id| id.as_str());
        let tasks = request.references.iter().filter(|id| self.task(agent, id).is_none()).map(|id| id.as_str());
        let ids = Vec::from_iter(context.chain(tasks));
        (!ids.is_empty()).then(|| Part::data(serde_json::json!(ids)))
    }

    /// All that a turn's request says beside its parts, to be searched for facts.
    fn sent_beside(&self, turn: &Turn) -> Vec<Part> {
        let ids = turn.gateway_request().and_then(|request| self.chosen_ids(&turn.agent, request));
        turn.sent_extras().as_part().into_iter().chain(ids).collect()
    }

    /// The latest turn that reached a task.
    fn last_turn_in(&self, task: &Task) -> Option<&Turn> {
        self.turn(*task.turns.last()?)
    }

    /// The context that a turn is in, once that is known.
    fn context_of<'a>(&'a self, turn: &'a Turn) -> Option<&'a ContextId> {
        let of_envelope = || self.threads().get(&turn.agent)?.contexts.get(turn.envelope()?.context)?.id.as_ref();
        self.task_of(turn).and_then(|task| task.context_id.as_ref()).or_else(of_envelope)
    }

    /// The question that a task waits on, unless an answer is on its way.
    fn open_question(&self, task: &Task) -> Option<&AskedQuestion> {
        self.body().dialogue().open_question(task)
    }

    /// The answer to a task's open question, if it got a direct message, or an error after the agent had added it to
    /// the history. Neither shows whether the task took the answer.
    fn unconfirmed_answer(&self, task: &Task) -> Option<&Turn> {
        let question = self.open_question(task).filter(|_| task.cancel.is_none())?.id;
        let ran = |turn: &&Turn| {
            task.was_reached_by(turn.number)
                || !matches!(turn.phase, Phase::Settled(Ending::NotSent | Ending::Rejected))
        };
        let last = self.turns_in(TurnGroup::Answering(question)).rfind(ran)?;
        matches!(last.phase, Phase::Settled(Ending::Replied | Ending::Rejected)).then_some(last)
    }

    /// Whether a waiting task may go on with no further message from us.
    fn may_continue_by_itself(&self, task: &Task) -> bool {
        let Some(asked) = self.open_question(task) else { return false };
        // Agents go on showing a question while they work on its answer, so a restored turn may have answered this one.
        let strayed = || self.last_turn_in(task).is_some_and(Turn::answered_unknown_question);
        asked.authorization || self.unconfirmed_answer(task).is_some() || (asked.surfaced && strayed())
    }

    fn unsettled(&self) -> impl Iterator<Item = &Turn> {
        self.open_turns().filter(|turn| !turn.is_settled())
    }

    /// The escalations that are open.
    fn escalations(&self) -> impl Iterator<Item = &Escalation> {
        self.open_turns().filter_map(|turn| turn.escalation.as_ref())
    }

    /// The settings in force for an agent.
    fn policy(&self, agent: &str) -> &Policy {
        static DEFAULT: Policy = Policy::DEFAULT;
        self.policies().get(agent).unwrap_or(&DEFAULT)
    }
}

impl Lookup for ConversationState {}
