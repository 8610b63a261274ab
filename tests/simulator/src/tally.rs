//! How often each fault and each way of recovering occurred. A run that never met one proves nothing about it.

use std::{collections::BTreeMap, fmt};

use a2a_ledger::{
    CancelResult, Reason, Status, Verdict,
    record::{ContextReason, Ending, Event, HostEvent, Record, ReviewEvent},
    view::Origin,
};
use projections::{Finding, Input, StoredCommand, WithInputs, gateway::GatewayEvent};

use crate::{agent::FakeAgent, network::NetworkFault};

/// What a few hundred seeds must meet, beside every [`NetworkFault`].
const EXPECTED: &[&str] = &[
    "agent: answers in a working status",
    "agent: fails a read",
    "agent: fails a task that shows no trace of the answer",
    "agent: fails after the work",
    "agent: gets a message for a working task",
    "agent: gets a message for an ended task",
    "agent: goes on without our answer",
    "agent: is too busy for an answer",
    "agent: recognises a repeat",
    "agent: replies directly to an answer",
    "agent: restarts",
    "agent: restarts and forgets",
    "agent: shows an older snapshot",
    "agent: slow",
    "agent: speaks another version than its card",
    "approval: a held turn is drafted again",
    "approval: a process lacks the policy",
    "approval: denied",
    "approval: given",
    "approval: the policy denies",
    "approval: the policy fails",
    "approval: the wait runs out",
    "clients: a request comes late",
    "clients: one hangs up",
    "clock: set back",
    "clock: set forward",
    "copy: a snapshot in another boot",
    "copy: a snapshot on another device",
    "copy: back over the original",
    "copy: into another directory",
    "credentials: a client's token is renewed",
    "credentials: a revoked token is refused",
    "credentials: an API key is presented",
    "credentials: an agent repeats a secret in an error",
    "credentials: an agent repeats an authorization",
    "credentials: an agent repeats its key in a result",
    "credentials: an expired token is refused",
    "credentials: the users' tokens cannot be read",
    "database: commit lost",
    "database: commit's reply lost",
    "database: transaction repeated",
    "disk: full",
    "disk: sync failed",
    "disk: write forgotten",
    "disk: write torn",
    "engine: answer sent on as a new task",
    "engine: answered by itself",
    "engine: cancel confirmed",
    "engine: cancel refused",
    "engine: cancel unconfirmed",
    "engine: context restarted",
    "engine: doubt after a crash",
    "engine: doubt after a restore",
    "engine: doubt escalated",
    "engine: doubt found at the agent",
    "engine: doubt inferred to have run",
    "engine: doubt resent by policy",
    "engine: expired",
    "engine: gave up sending",
    "engine: guard refused",
    "engine: held over budget",
    "engine: lost task escalated",
    "engine: outage escalated",
    "engine: retried",
    "engine: sent what a kill had kept from leaving",
    "engine: set going from the inbox",
    "engine: silent agent escalated",
    "gateway: a message is refused",
    "gateway: a message that names another caller's ids is refused",
    "gateway: a message with no ids answers",
    "gateway: a repeat gets the first outcome",
    "gateway: a request with no answer is repeated",
    "gateway: a task is canceled",
    "gateway: an id with other words is refused",
    "gateway: another caller's task is not found",
    "gateway: is given a secret",
    "gateway: lists a task",
    "gateway: shows a doubt",
    "gateway: shows a part of a result",
    "gateway: shows a question",
    "gateway: shows a wait for approval",
    "gateway: shows an outcome",
    "gateway: shows an outcome on a replica",
    "hosted: a crash fails a turn",
    "hosted: a message is refused",
    "hosted: a message's id is used again",
    "hosted: a request is repeated",
    "hosted: a task is canceled",
    "hosted: a turn runs again",
    "hosted: another caller's task is not found",
    "hosted: is given a secret",
    "hosted: passes on another agent's outcome",
    "log: journal left by a crash",
    "log: journal starts another generation",
    "log: read as it was left",
    "log: reopened after a halt",
    "network: a message goes by HTTP+JSON",
    "process: died while opening",
    "process: killed",
    "process: lost power",
    "process: shut down",
    "push: forged",
    "push: late",
    "push: lost",
    "push: names another task",
    "push: out of order",
    "push: repeated",
    "push: settles a doubt that no listing could",
    "push: taken",
    "push: tells of a result that was never made",
    "replicas: a command goes to two at once",
    "replicas: a commit meets a conflict",
    "replicas: a lapsed lease is taken over",
    "replicas: a live lease is seized for a secret",
    "replicas: one is killed",
    "replicas: one shuts down",
    "replicas: one stalls past its lease",
    "restore: forgets that a turn was sent",
    "restore: forgets a whole turn",
    "user: abandons",
    "user: an erasure has to wait",
    "user: compacts",
    "user: erases",
    "user: races",
    "user: repeats after a crash",
    "user: resends",
    "user: stops waiting",
];

/// Counts, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub(crate) fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    /// Adds another's counts.
    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }

    /// What should have occurred, and has not.
    pub fn never(&self) -> Vec<&'static str> {
        let expected = EXPECTED.iter().copied().chain(NetworkFault::ALL.map(|(_, name)| name));
        expected.filter(|what| !self.0.contains_key(what)).collect()
    }

    pub(crate) fn count_paths(&mut self, record: &Record, agents: &[FakeAgent]) {
        self.count("total: records");
        let is_unlisted = |task: &str| agents.iter().any(|agent| !agent.lists() && agent.task(task).is_some());
        let opens_unlisted = |event: &Event| matches!(event, Event::TaskOpened { task, .. } if is_unlisted(task));
        if matches!(record.inputs()[0], Input::Searched { .. }) && record.events.iter().any(opens_unlisted) {
            self.count("push: settles a doubt that no listing could");
        }
        record.events.iter().filter_map(|event| path(&record.inputs()[0], event)).for_each(|path| self.count(path));
    }
}

fn path(cause: &Input, event: &Event) -> Option<&'static str> {
    Some(match (cause, event) {
        (Input::NeverLeft { .. }, Event::TurnRequeued { .. }) => "engine: sent what a kill had kept from leaving",
        (Input::Recovered, Event::Hosted(HostEvent::Concluded { conclusion, .. })) if conclusion.state.is_ended() => {
            "hosted: a crash fails a turn"
        }
        (Input::Recovered, Event::DoubtRaised { .. }) => "engine: doubt after a crash",
        (Input::Restored { .. }, Event::DoubtRaised { .. }) => "engine: doubt after a restore",
        (Input::Searched { finding: Finding::Found(_), .. }, Event::TurnLinked { .. }) => {
            "engine: doubt found at the agent"
        }
        (Input::Searched { .. }, Event::TurnLinked { .. }) => "engine: doubt inferred to have run",
        (Input::Searched { .. }, Event::TurnRequeued { .. }) => "engine: doubt resent by policy",
        (Input::Failed { .. }, Event::TurnRequeued { .. }) => "engine: retried",
        (Input::Failed { .. }, Event::TurnSettled { ending: Ending::NotSent, .. }) => "engine: gave up sending",
        (_, Event::TurnAccepted { origin: Origin::Caller, .. }) => "total: callers' turns",
        (_, Event::TurnAccepted { origin: Origin::Redirected(_), .. }) => "engine: answer sent on as a new task",
        (_, Event::TurnAccepted { .. }) => "engine: answered by itself",
        (_, Event::ContextOpened { reason: ContextReason::TaskLost, .. }) => "engine: context restarted",
        (_, Event::Escalated { reason: Reason::InDoubt, .. }) => "engine: doubt escalated",
        (_, Event::Escalated { reason: Reason::TaskLost, .. }) => "engine: lost task escalated",
        (Input::Failed { .. }, Event::Escalated { reason: Reason::Unreachable, .. }) => "engine: outage escalated",
        (_, Event::Escalated { reason: Reason::Unreachable, .. }) => "engine: silent agent escalated",
        (_, Event::Escalated { reason: Reason::TurnBudget, .. }) => "engine: held over budget",
        (_, Event::TurnsPassedOver { .. }) => "engine: more turns passed a held one over",
        (_, Event::TurnAttended { .. }) => "engine: set going from the inbox",
        (_, Event::CancelSettled { result: CancelResult::Confirmed, .. }) => "engine: cancel confirmed",
        (_, Event::CancelSettled { result: CancelResult::Refused, .. }) => "engine: cancel refused",
        (_, Event::CancelSettled { .. }) => "engine: cancel unconfirmed",
        (_, Event::Ended { status: Status::Expired }) => "engine: expired",
        (_, Event::Review { event, .. }) => match event {
            ReviewEvent::Drafted { .. } if is_fact(cause) => "approval: a held turn is drafted again",
            ReviewEvent::Decided { granted: false, .. } => "approval: denied",
            ReviewEvent::Approved => "approval: given",
            ReviewEvent::Judged { verdict: Verdict::Deny(_) } => "approval: the policy denies",
            ReviewEvent::PolicyFailed { .. } => "approval: the policy fails",
            ReviewEvent::ApprovalExpired => "approval: the wait runs out",
            _ => return None,
        },
        (_, Event::Gateway { event: GatewayEvent::Received { .. }, .. }) => "total: turns through the gateway",
        (_, Event::Gateway { event: GatewayEvent::TakenAsAnswer { .. }, .. }) => {
            "gateway: a message with no ids answers"
        }
        (_, Event::MessageRefused { .. }) => "engine: guard refused",
        _ => return None,
    })
}

fn is_fact(input: &Input) -> bool {
    matches!(input, Input::Command(issued) if matches!(issued.command, StoredCommand::Record(_)))
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>10}  {what}"))
    }
}
