//! What an erasure says that it did, and reading that again from the record that ends each erased chain.

use std::collections::{BTreeMap, BTreeSet};

use projections::{AgentName, Delivery, Epitaph, LedgerEvent, Recipient, Timestamp, WaitingErasure, finder::Mask};
use serde::{Deserialize, Serialize};

use super::{AuditError, Selection};
use crate::{
    error::{LogError, Result},
    format::{Mark, View, keeping, unless_erased},
    read::{Reader, Within, mask_or_blanket},
    store::Table,
};

const BEYOND_REACH: &[&str] = &[
    "what the agents were told: A2A has no way to make an agent forget",
    "bundles, reports and other output made earlier",
    "backups made with their keys, and any other copy of the key file",
    "old blocks of the key file that a snapshot, a copy-on-write file system or an SSD may keep",
    "each record's time and size, the stored receipt, and keyed hashes of ids, subjects and labels",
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
    /// Those that were selected and may not be erased yet.
    pub kept: Vec<Kept>,
    /// Whether those that are kept will be erased as soon as they may be. An erasure by age does not wait for them.
    #[serde(default)]
    pub deferred: bool,
    /// The subject's conversations that earlier erasures took.
    #[serde(default)]
    pub earlier: Vec<Erased>,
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
    /// The caller's id. The ledger does not keep it, so it is `#` and the internal id if a later reader did not give it.
    pub conversation: String,
    /// The internal id, which is all that the log will know it by.
    pub stream: u64,
    /// How many of its records can no longer be read.
    pub records: u64,
    /// The position of the record of the erasure. None in a dry run.
    pub position: Option<u64>,
    /// When it was erased. None in a dry run.
    pub time: Option<Timestamp>,
    /// Who erased it, or asked for that. None in a dry run.
    pub actor: Option<String>,
    /// Why, as the ledger keeps it: with whatever names the person masked.
    pub reason: Option<String>,
    /// When the erasure was asked for, if it had to wait.
    pub asked_at: Option<Timestamp>,
    /// Whether this is read again from the ledger. Then any id that named the person is masked.
    pub already: bool,
    /// Who was told anything, or may have been.
    pub told: Vec<Recipient>,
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
    /// When its minimum retention runs out, if that is the reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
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
    /// Its minimum retention has not run out.
    Retention,
}

/// The erasures that a ledger has carried out, and those that still wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Receipts {
    /// The stored receipts, the latest first.
    pub erased: Vec<Erased>,
    /// The erasures that wait, by their conversation's id, which is masked where it has a sensitive value.
    pub waiting: Vec<Deferred>,
    /// If there are earlier receipts, the position to give as `before`.
    pub next: Option<u64>,
}

/// A conversation that an erasure waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Deferred {
    /// The caller's id.
    pub conversation: String,
    /// Who asked, when and why.
    #[serde(flatten)]
    pub erasure: WaitingErasure,
}

impl Receipt {
    /// What can be said before any conversation is judged.
    pub(super) fn begin(view: View, selection: &Selection, dry_run: bool) -> Result<Self> {
        let earlier = match selection.split() {
            (Selection::Subject(subject), within) => stored_of(view, subject, &within)?,
            _ => Vec::new(),
        };
        Ok(Self {
            dry_run,
            erased: Vec::new(),
            kept: Vec::new(),
            deferred: false,
            agents: earlier.iter().flat_map(Erased::agents).collect(),
            earlier,
            near_matches: selection.near_matches(view)?,
            beyond_reach: BEYOND_REACH,
        })
    }
}

impl Erased {
    pub(super) fn agents(&self) -> impl Iterator<Item = AgentName> {
        self.told.iter().map(|recipient| recipient.agent.clone())
    }

    /// What the log has of an earlier erasure. A copy of the log that is older than the erasure has only the chain.
    pub(super) fn stored(view: View, stream: u64, id: Option<&str>) -> Result<Self> {
        let tail = view.known_tail(stream)?;
        let frame = tail.erased.then(|| view.checked_frame(tail.position)).transpose()?;
        let Epitaph { actor, reason, asked_at, told, recipients, .. } =
            match frame.as_ref().map(|frame| view.ledger_event(frame)).transpose()? {
                Some(LedgerEvent::Erased(epitaph)) => epitaph,
                _ => Epitaph::default(),
            };
        let names_alone = || told.into_iter().map(|agent| Recipient::named(agent, Delivery::Possible)).collect();
        Ok(Self {
            conversation: id.map_or_else(|| format!("#{stream}"), str::to_owned),
            stream,
            records: tail.seq.saturating_sub(tail.erased.into()),
            position: tail.erased.then_some(tail.position),
            time: frame.map(|frame| frame.header.time),
            actor: tail.erased.then_some(actor),
            reason,
            asked_at,
            already: true,
            told: if recipients.is_empty() { names_alone() } else { recipients },
        })
    }
}

fn stored_of(view: View, subject: &str, within: &Within) -> Result<Vec<Erased>> {
    let streams = view.streams(Table::Subjects, &keeping::receipts_of(view.secrets()?, subject))?;
    within.keep(view, streams)?.into_iter().map(|stream| Erased::stored(view, stream, None)).collect()
}

impl Reader {
    /// Up to `limit` stored receipts of erasures before this position, and on the first page every erasure that waits.
    pub fn receipts(&self, before: Option<u64>, limit: usize) -> Result<Receipts, LogError> {
        self.confined_view(|view, within| {
            let streams = within.erased(view, before.unwrap_or(u64::MAX), limit.saturating_add(1))?;
            let page = streams.iter().take(limit).map(|stream| Erased::stored(view, *stream, None));
            let erased = page.collect::<Result<Vec<_>>>()?;
            let next = erased.last().filter(|_| streams.len() > limit).and_then(|last| last.position);
            let condemned =
                if before.is_none() { within.keep(view, view.marked(Mark::Condemned)?)? } else { Vec::new() };
            Ok(Receipts { erased, waiting: self.waiting_among(view, condemned)?, next })
        })
    }

    /// The stored receipts of a conversation or a subject, and the erasures that wait for them.
    pub fn receipts_of(&self, selection: &Selection) -> Result<Receipts, AuditError> {
        let selection = selection.clone().within(self.1.labels());
        self.unconfined().view(|view| {
            let streams = selection.streams(view)?;
            let (selection, within) = selection.split();
            let mut erased = match (selection, &streams[..]) {
                (Selection::Subject(subject), _) => stored_of(view, subject, &within)?,
                (Selection::Conversation(id), &[stream]) if view.known_tail(stream)?.erased => {
                    vec![Erased::stored(view, stream, Some(id))?]
                }
                _ => Vec::new(),
            };
            erased.sort_by_key(|erased| std::cmp::Reverse(erased.position));
            Ok(Receipts { erased, waiting: self.waiting_among(view, streams)?, next: None })
        })
    }

    fn waiting_among(&self, view: View, streams: Vec<u64>) -> Result<Vec<Deferred>> {
        let mut waiting = Vec::new();
        for stream in streams {
            let Some(state) = unless_erased(view.state(stream))? else { continue };
            let Some(mut erasure) = state.erasure.clone() else { continue };
            let mask = mask_or_blanket(self, &state);
            erasure.reason = erasure.reason.map(|reason| mask.mask_text(&reason));
            waiting.push(Deferred { conversation: mask.mask_text(&state.id), erasure });
        }
        Ok(waiting)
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
