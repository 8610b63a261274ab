//! The service's policy and its approvers, and what each of them was shown.

use std::{future::pending, time::Duration};

use a2a_ledger::{Builder, PolicyError, Proposal, Verdict, simulation::Flaw, view::DraftView};

use crate::{
    agent::FakeAgent,
    dice::Dice,
    process::TIMEOUT,
    world::{Sim, World, sleep},
};

/// The agent whose turns are held. The hosted agent delegates to the other, and has nobody to approve for it.
const OVERSEEN: &str = "hotels";

/// The default has none, and takes nothing from a run's dice.
#[derive(Default)]
pub struct Oversight {
    /// Whether users ask for approval of some of their messages.
    pub users_ask: bool,
    /// How many people other than the sender the settings of [`OVERSEEN`] ask for, if they hold its turns.
    pub approvers: Option<u32>,
    pub has_policy: bool,
    /// Whether the ledger has been opened, and so must remember any policy.
    pub is_policy_known: bool,
    /// Whether the next process is started without the policy.
    pub omits_policy: bool,
    /// How long a turn waits for approval, in milliseconds.
    pub limit: Option<u64>,
    /// Breaks the engine, to show that the checker notices.
    pub flaw: Option<Flaw>,
    /// Each draft that the policy did not deny, with the verdict.
    pub verdicts: Vec<(DraftView, Verdict)>,
    pub approvals: Vec<GivenApproval>,
    /// The id of each draft that the ledger said was denied, and when it said so.
    pub denials: Vec<(String, u64)>,
}

/// An approval that a person gave, whether or not the ledger took it.
#[derive(Clone, Debug)]
pub struct GivenApproval {
    pub by: &'static str,
    pub message_id: String,
    pub seen: DraftView,
    pub at: u64,
}

impl Oversight {
    pub fn random(dice: &mut Dice) -> Self {
        Self {
            users_ask: true,
            approvers: dice.one_of([None, Some(0), Some(2)]),
            has_policy: dice.percent(60),
            limit: Some(dice.one_of([3000, 3_600_000, 3_600_000])),
            ..Self::default()
        }
    }

    /// Whether the user asks for approval of the message that begins with this word.
    pub fn is_asked_for(&self, word: &str) -> bool {
        self.users_ask && word >= "n"
    }

    pub fn approvers_of(&self, agent: &str) -> Option<u32> {
        self.approvers.filter(|_| agent == OVERSEEN)
    }

    /// Puts [`Self::approvers`] in an agent's settings.
    pub fn configure(&self, agent: &mut FakeAgent) {
        let approvers = self.approvers_of(agent.name);
        agent.policy.approval = approvers.is_some();
        agent.policy.approvers = approvers.unwrap_or_default();
    }
}

impl Sim {
    pub fn oversee(&self, mut builder: Builder) -> Builder {
        let World { oversight, env, .. } = &mut *self.world();
        if let Some(limit) = oversight.limit {
            builder = builder.approval_limit(Duration::from_millis(limit));
        }
        if std::mem::take(&mut oversight.omits_policy) {
            env.count("approval: a process lacks the policy");
        } else if oversight.has_policy {
            let sim = self.clone();
            builder = builder.policy(move |proposal| sim.clone().judge_proposal(proposal)).policy_timeout(TIMEOUT);
        }
        builder
    }

    /// A policy that is slow enough for the draft to change, or the process to die, while it thinks.
    async fn judge_proposal(self, proposal: Proposal) -> Result<Verdict, PolicyError> {
        let delay = self.world().env.dice.spread(8);
        sleep(delay).await;
        let has_faults = self.world().env.has_faults();
        let fault = self.world().env.dice.within(0..20);
        match fault {
            0 if has_faults => return Err("its database is away".into()),
            1 if has_faults => pending().await,
            _ => {}
        }
        let verdict = match proposal.draft.text().chars().next().filter(|_| proposal.agent == OVERSEEN) {
            Some('a'..='c') => return Ok(Verdict::deny("it begins badly")),
            Some('d'..='h') => Verdict::hold_for(2, "it may be costly"),
            _ => Verdict::Allow,
        };
        self.world().oversight.verdicts.push((proposal.draft, verdict.clone()));
        Ok(verdict)
    }
}
