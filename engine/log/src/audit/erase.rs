//! Erasure: a record ends the conversation's chain, and then its key is overwritten.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use projections::{
    AgentName, ContextId, ConversationState, Delivery, LedgerEvent, Lookup, TaskId, Timestamp, Turn, finder::Mask,
};
use serde::{Deserialize, Serialize};

use super::{AuditError, Selection};
use crate::{
    error::{LogError, Result},
    format::{View, unless_erased},
    read::{Reader, mask_or_blanket},
    write::{Erasure, Log},
};

/// How many conversations share a commit.
const PER_COMMIT: usize = 256;

const BEYOND_REACH: &[&str] = &[
    "what the agents were told: A2A has no way to make an agent forget",
    "bundles, reports and other output made earlier",
    "backups made with their keys, and any other copy of the key file",
    "old blocks of the key file that a snapshot, a copy-on-write file system or an SSD may keep",
    "each record's time and size, who erased it, the names of the agents told, and keyed hashes of ids and subjects",
];

/// What an erasure did, or would do. It names what it erased, so it is personal data itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Receipt {
    /// Whether this only says what would happen.
    pub dry_run: bool,
    /// The conversations that were erased, or would be.
    pub erased: Vec<Erased>,
    /// Those that were selected and may not be erased.
    pub kept: Vec<Kept>,
    /// Every agent that an erased conversation told anything, or may have. Each has to be asked to forget.
    pub agents: BTreeSet<AgentName>,
    /// Subjects that differ from the one asked for only in letter case. They may be other people, so they are kept.
    #[serde(default)]
    pub near_matches: Vec<String>,
    /// What erasure cannot reach, for people to read.
    #[serde(skip_deserializing, default = "beyond_reach")]
    pub beyond_reach: &'static [&'static str],
}

fn beyond_reach() -> &'static [&'static str] {
    BEYOND_REACH
}

/// A conversation on a receipt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Erased {
    /// The caller's id.
    pub conversation: String,
    /// The internal id, which is all that the log will know it by.
    pub stream: u64,
    /// How many of its records can no longer be read.
    pub records: u64,
    /// The position of the record of the erasure. None in a dry run.
    pub position: Option<u64>,
    /// When it was erased. None in a dry run.
    pub time: Option<Timestamp>,
    /// Who erased it. None in a dry run.
    pub actor: Option<String>,
    /// Whether an earlier command erased it. Then only the agents' names are still known.
    pub already: bool,
    /// Who was told anything, or may have been.
    pub told: Vec<Recipient>,
}

/// An agent that has had a conversation's data, with the ids by which it can find its own copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Recipient {
    /// The name that it is configured under.
    pub agent: AgentName,
    /// Confirmed if any message is known to have reached it.
    pub delivery: Delivery,
    /// Where they went.
    pub endpoints: BTreeSet<String>,
    /// The contexts that they were in.
    pub contexts: BTreeSet<ContextId>,
    /// The tasks that they started or continued.
    pub tasks: BTreeSet<TaskId>,
}

/// A conversation that may not be erased yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Kept {
    /// The caller's id.
    pub conversation: String,
    /// Why not.
    pub reason: Obstacle,
}

/// What keeps a conversation from being erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Obstacle {
    /// It is under a legal hold.
    Held,
    /// It has not ended.
    Open,
    /// It has ended, but a turn is in doubt or a task is still being followed or cancelled.
    Unsettled,
}

impl Obstacle {
    fn of(state: &ConversationState) -> Option<Self> {
        let all = [(state.held, Self::Held), (state.is_open(), Self::Open), (state.is_busy(), Self::Unsettled)];
        all.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
    }
}

impl Recipient {
    fn named(agent: AgentName, delivery: Delivery) -> Self {
        Self { agent, delivery, endpoints: BTreeSet::new(), contexts: BTreeSet::new(), tasks: BTreeSet::new() }
    }

    fn of(state: &ConversationState, agent: &AgentName) -> Option<Self> {
        let sent = || state.turns().iter().filter(|turn| turn.agent == *agent && turn.delivery().is_some());
        let mut recipient = Self::named(agent.clone(), sent().filter_map(Turn::delivery).max()?);
        for turn in sent() {
            recipient.endpoints.extend(turn.attempts.iter().filter_map(|attempt| attempt.endpoint.clone()));
            recipient.contexts.extend(state.context_of(turn).cloned());
            recipient.tasks.extend(turn.task.clone());
        }
        Some(recipient)
    }
}

enum Verdict {
    Erase(Erased, Erasure),
    Already(Erased),
    Keep(Kept),
}

impl Receipt {
    fn new(dry_run: bool, near_matches: Vec<String>) -> Self {
        Self {
            dry_run,
            erased: Vec::new(),
            kept: Vec::new(),
            agents: BTreeSet::new(),
            near_matches,
            beyond_reach: BEYOND_REACH,
        }
    }

    fn add(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Erase(erased, _) | Verdict::Already(erased) => {
                self.agents.extend(erased.told.iter().map(|recipient| recipient.agent.clone()));
                self.erased.push(erased);
            }
            Verdict::Keep(kept) => self.kept.push(kept),
        }
    }
}

fn judge(view: View, selection: &Selection, stream: u64) -> Result<Option<Verdict>> {
    let Some(history) = unless_erased(view.history(stream))? else {
        let Selection::Conversation(id) = selection else { return Ok(None) };
        return earlier_erasure(view, id, stream).map(|erased| Some(Verdict::Already(erased)));
    };
    let state = history.fold()?;
    if let Some(reason) = Obstacle::of(&state) {
        return Ok(Some(Verdict::Keep(Kept { conversation: state.id, reason })));
    }
    let told: Vec<_> = state.threads().keys().filter_map(|agent| Recipient::of(&state, agent)).collect();
    let records = history.records.len() as u64;
    let agents = told.iter().map(|recipient| recipient.agent.clone()).collect();
    let rows = history.rows(view.secrets()?, &state);
    let erasure = Erasure { stream, seq: records, told: agents, rows };
    let erased = Erased {
        conversation: state.id,
        stream,
        records,
        position: None,
        time: None,
        actor: None,
        already: false,
        told,
    };
    Ok(Some(Verdict::Erase(erased, erasure)))
}

/// What is still known of an earlier erasure, for a caller who crashed before seeing its receipt.
fn earlier_erasure(view: View, id: &str, stream: u64) -> Result<Erased> {
    let tail = view.known_tail(stream)?;
    let frame = tail.erased.then(|| view.checked_frame(tail.position)).transpose()?;
    let (actor, agents) = match frame.as_ref().map(|frame| view.ledger_event(frame)).transpose()? {
        Some(LedgerEvent::Erased { actor, told, .. }) => (Some(actor), told),
        _ => (None, Vec::new()),
    };
    Ok(Erased {
        conversation: id.to_owned(),
        stream,
        records: tail.seq.saturating_sub(tail.erased.into()),
        position: tail.erased.then_some(tail.position),
        time: frame.map(|frame| frame.header.time),
        actor,
        already: true,
        told: agents.into_iter().map(|agent| Recipient::named(agent, Delivery::Possible)).collect(),
    })
}

impl Reader {
    /// What erasing the selected conversations would do. Nothing is changed.
    pub fn erasure(&self, selection: &Selection) -> Result<Receipt, AuditError> {
        self.view(|view| {
            let mut receipt = Receipt::new(true, selection.near_matches(view)?);
            for stream in selection.streams(view)? {
                judge(view, selection, stream)?.into_iter().for_each(|verdict| receipt.add(verdict));
            }
            Ok(receipt)
        })
    }

    /// What to mask in each item of a dry run's receipt, by its conversation's id. Ask before erasing, since the
    /// sensitive values go with the conversation.
    pub fn masks(&self, receipt: &Receipt) -> Result<BTreeMap<String, Mask>, LogError> {
        let fresh = receipt.erased.iter().filter(|erased| !erased.already).map(|erased| &erased.conversation);
        let mut masks = BTreeMap::new();
        for id in fresh.chain(receipt.kept.iter().map(|kept| &kept.conversation)) {
            let mask =
                self.conversation(id)?.map(|state| mask_or_blanket(self, &state)).filter(|mask| !mask.is_empty());
            masks.extend(mask.map(|mask| (id.clone(), mask)));
        }
        Ok(masks)
    }
}

/// Erases those of the selected conversations that may be. What `evict` gives for each is held while it is erased.
///
/// The log takes an erasure only if its conversation has no record beyond those that it was judged by. So a hold
/// either commits first and is honoured, or finds the conversation erased.
pub async fn erase<Eviction: Future>(
    log: &Log,
    selection: &Selection,
    actor: &str,
    now: Timestamp,
    evict: &impl Fn(&str) -> Eviction,
) -> Result<Receipt, AuditError> {
    let chosen = selection.clone();
    let mut streams = log.read(move |reader| Ok(reader.view(|view| chosen.streams(view)))).await??;
    let chosen = selection.clone();
    let mut receipt = Receipt::new(false, log.read(move |reader| reader.view(|view| chosen.near_matches(view))).await?);
    while !streams.is_empty() {
        let some = streams.split_off(streams.len().saturating_sub(PER_COMMIT));
        let selection = selection.clone();
        let judge_all = move |view: View| some.iter().map(|stream| judge(view, &selection, *stream)).collect();
        let verdicts: Vec<Option<Verdict>> = log.read(move |reader| reader.view(judge_all)).await?;
        let done = verdicts.into_iter().flatten().map(|verdict| async move {
            let Verdict::Erase(erased, erasure) = verdict else { return Ok(Ok(verdict)) };
            let _eviction = evict(&erased.conversation).await;
            match log.erase(erasure.clone(), actor, now).await {
                Ok(position) => {
                    let done =
                        Erased { position: Some(position), time: Some(now), actor: Some(actor.to_owned()), ..erased };
                    Ok(Ok(Verdict::Erase(done, erasure)))
                }
                Err(LogError::Conflict | LogError::Erased) => Ok(Err(erased.stream)),
                Err(error) => Err(error),
            }
        });
        for done in join_all(done).await {
            match done? {
                Ok(verdict) => receipt.add(verdict),
                Err(changed) => streams.push(changed),
            }
        }
    }
    log.finish_erasures().await?;
    receipt.erased.sort_by_key(|erased| erased.stream);
    Ok(receipt)
}
