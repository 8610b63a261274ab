//! Erasure: a record ends the conversation's chain, and then its key is overwritten.

use std::time::{Duration, SystemTime};

use futures::future::join_all;
use projections::{AgentName, ConversationState, Epitaph, Lookup, Recipient, Timestamp, Turn};

use super::{AuditError, Erased, Kept, Obstacle, Receipt, Selection, scrub::Scrubber};
use crate::{
    error::{LogError, Result},
    format::{
        History, Shift, View,
        keeping::{self, Retentions},
        lists, unless_erased,
    },
    read::{Reader, Unreadable},
    write::{Erasure, Log},
};

/// How many conversations share a commit.
pub const ERASURES_PER_COMMIT: usize = 256;

/// Who erases, why, when, and under which minimum retention.
#[derive(Clone, Debug, Default)]
pub struct Order {
    pub actor: String,
    pub reason: Option<String>,
    pub now: Timestamp,
    /// The present setting, which counts beside those on record.
    pub at_least: Duration,
}

/// Why conversations are being judged.
#[derive(Clone)]
enum Cause {
    Selected(Selection),
    /// The index has them as due: an erasure waits for them, or they ended this long ago.
    Due(Option<Duration>),
}

enum Verdict {
    Erase(Box<(Erased, Erasure)>),
    Already(Erased),
    /// With the minimum retention that applies to it.
    Keep(Kept, Duration),
    Unreadable(Unreadable),
}

/// What came of the erasures that were due.
#[derive(Default)]
pub struct Swept {
    pub erased: Vec<Erased>,
    /// Those that a longer retention covers than their own records show. They stay due until it is recorded there.
    pub retained: Vec<(String, Duration)>,
    pub unreadable: Vec<Unreadable>,
}

fn obstacle(state: &ConversationState, retention: Duration, now: Timestamp) -> Option<Kept> {
    let until = state.ended_at.map(|end| end + retention).filter(|until| !retention.is_zero() && *until > now);
    let all = [
        (state.held, Obstacle::Held),
        (state.is_open(), Obstacle::Open),
        (state.is_busy(), Obstacle::Unsettled),
        (until.is_some(), Obstacle::Retention),
    ];
    let reason = all.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))?;
    Some(Kept { conversation: state.id.clone(), reason, until: until.filter(|_| reason == Obstacle::Retention) })
}

fn recipient(state: &ConversationState, agent: &AgentName) -> Option<Recipient> {
    let sent = || state.turns().iter().filter(|turn| turn.agent == *agent && turn.delivery().is_some());
    let mut recipient = Recipient::named(agent.clone(), sent().filter_map(Turn::delivery).max()?);
    for turn in sent() {
        recipient.endpoints.extend(turn.attempts.iter().filter_map(|attempt| attempt.endpoint.clone()));
        recipient.contexts.extend(state.context_of(turn).cloned());
        recipient.tasks.extend(turn.task.clone());
    }
    Some(recipient)
}

fn judge_all(view: View, cause: &Cause, order: &Order, streams: &[u64]) -> Result<Vec<Verdict>> {
    let retentions = Retentions::read(view)?;
    let verdicts = streams.iter().map(|&stream| match judge(view, cause, order, &retentions, stream) {
        // Nobody is there to be told, and one damaged conversation must not keep all the others.
        Err(error) if matches!(cause, Cause::Due(_)) && error.is_of_one_conversation() => {
            Ok(Some(Verdict::Unreadable(Unreadable { stream, error })))
        }
        verdict => verdict,
    });
    verdicts.filter_map(Result::transpose).collect()
}

fn judge(view: View, cause: &Cause, order: &Order, retentions: &Retentions, stream: u64) -> Result<Option<Verdict>> {
    let Some(history) = unless_erased(view.events(stream))? else {
        let Cause::Selected(selection) = cause else { return Ok(None) };
        let (Selection::Conversation(id), _) = selection.split() else { return Ok(None) };
        return Erased::stored(view, stream, Some(id)).map(|erased| Some(Verdict::Already(erased)));
    };
    let state = history.fold()?;
    let opened_at = history.records.first().map_or(0, |first| first.position);
    let retention = state.retention.max(order.at_least).max(retentions.since(opened_at));
    if let Some(kept) = obstacle(&state, retention, order.now) {
        return Ok(Some(Verdict::Keep(kept, retention)));
    }
    let is_as_old_as = |age: Duration| state.ended_at.is_some_and(|end| end + age <= order.now);
    let (actor, reason) = match (cause, &state.erasure) {
        (Cause::Due(_), Some(waiting)) => (&waiting.by, waiting.reason.as_ref()),
        // The request has been withdrawn since the index was read.
        (Cause::Due(age), None) if !age.is_some_and(is_as_old_as) => return Ok(None),
        (_, waiting) => (&order.actor, order.reason.as_ref().or(waiting.as_ref().and_then(|it| it.reason.as_ref()))),
    };
    sentence(view, stream, &history, &state, actor, reason).map(|sentence| Some(Verdict::Erase(Box::new(sentence))))
}

/// The caller's receipt for a conversation that may be erased, and what the log is to keep in its place.
fn sentence(
    view: View,
    stream: u64,
    history: &History,
    state: &ConversationState,
    actor: &str,
    reason: Option<&String>,
) -> Result<(Erased, Erasure)> {
    let secrets = view.secrets()?;
    let scrubber = Scrubber::of(state);
    let told: Vec<_> = state.threads().keys().filter_map(|agent| recipient(state, agent)).collect();
    let epitaph = Epitaph {
        name: String::new(),
        actor: scrubber.actor(actor),
        told: told.iter().map(|recipient| recipient.agent.clone()).collect(),
        reason: reason.map(|reason| scrubber.text(reason)),
        asked_at: state.erasure.as_ref().map(|waiting| waiting.time),
        subjects: state.subjects.iter().map(|subject| hex::encode(keeping::receipts_of(secrets, subject))).collect(),
        labels: state.labels.iter().map(|(key, value)| hex::encode(lists::label_hash(secrets, key, value))).collect(),
        recipients: told.iter().map(|recipient| scrubber.recipient(recipient)).collect(),
    };
    let records = history.records.len() as u64;
    let erased = Erased {
        conversation: state.id.clone(),
        stream,
        records,
        position: None,
        time: None,
        actor: None,
        reason: epitaph.reason.clone(),
        asked_at: epitaph.asked_at,
        already: false,
        told,
    };
    let rows = history.rows(secrets, state);
    Ok((erased, Erasure { stream, seq: records, epitaph, rows, shift: Shift::leaving(secrets, state) }))
}

impl Receipt {
    fn add(&mut self, verdict: Verdict, selection: &Selection) {
        let erased = match verdict {
            Verdict::Erase(sentence) => sentence.0,
            Verdict::Already(erased) => erased,
            Verdict::Keep(kept, _) => {
                self.deferred = !selection.is_by_age();
                return self.kept.push(kept);
            }
            Verdict::Unreadable(_) => return,
        };
        self.agents.extend(erased.agents());
        self.erased.push(erased);
    }
}

impl Reader {
    /// What erasing the selected conversations would do, by the retentions on record. Nothing is changed.
    pub fn erasure(&self, selection: &Selection) -> Result<Receipt, AuditError> {
        self.erasure_under(selection, Duration::ZERO, SystemTime::now().into())
    }

    /// As [`Self::erasure`], at this time, and with a minimum retention that may not be on record yet.
    pub fn erasure_under(
        &self,
        selection: &Selection,
        at_least: Duration,
        now: Timestamp,
    ) -> Result<Receipt, AuditError> {
        let selection = &selection.clone().within(self.1.labels());
        self.unconfined().view(|view| {
            let mut receipt = Receipt::begin(view, selection, true)?;
            let cause = Cause::Selected(selection.clone());
            let order = Order { at_least, now, ..Order::default() };
            for streams in selection.streams(view)?.chunks(ERASURES_PER_COMMIT) {
                judge_all(view, &cause, &order, streams)?
                    .into_iter()
                    .for_each(|verdict| receipt.add(verdict, selection));
            }
            Ok(receipt)
        })
    }
}

/// Erases those of the selected conversations that may be. What `evict` gives for each is held while it is erased.
///
/// The order's reason is left as it may be stored with any of them.
pub async fn erase<Eviction: Future>(
    log: &Log,
    selection: &Selection,
    order: &mut Order,
    evict: &impl Fn(&str) -> Eviction,
) -> Result<Receipt, AuditError> {
    let chosen = selection.clone();
    let reason = order.reason.clone();
    let survey = move |view: View| {
        let streams = chosen.streams(view)?;
        // One reason goes into the record of each of a person's conversations, and may speak of any other.
        let related = if chosen.is_by_age() { &[] } else { &streams[..] };
        let reason = reason.map(|reason| scrubbed_by_all(view, related, reason)).transpose()?;
        Ok::<_, AuditError>((Receipt::begin(view, &chosen, false)?, streams, reason))
    };
    let (mut receipt, streams, reason) = log.read(move |reader| Ok(reader.view(survey))).await??;
    order.reason = reason;
    for verdict in carry_out(log, Cause::Selected(selection.clone()), order, streams, evict).await? {
        receipt.add(verdict, selection);
    }
    log.finish_erasures().await?;
    receipt.erased.sort_by_key(|erased| erased.stream);
    Ok(receipt)
}

fn scrubbed_by_all(view: View, streams: &[u64], reason: String) -> Result<String> {
    streams.iter().try_fold(reason, |reason, stream| {
        Ok(unless_erased(view.state(*stream))?.map(|state| Scrubber::of(&state).text(&reason)).unwrap_or(reason))
    })
}

/// Erases those of `streams` that an erasure waits for, and under `order` those that ended as long ago as `age`.
pub async fn erase_due<Eviction: Future>(
    log: &Log,
    streams: Vec<u64>,
    age: Option<Duration>,
    order: &Order,
    evict: &impl Fn(&str) -> Eviction,
) -> Result<Swept> {
    let mut swept = Swept::default();
    for verdict in carry_out(log, Cause::Due(age), order, streams, evict).await? {
        match verdict {
            Verdict::Erase(sentence) => swept.erased.push(sentence.0),
            Verdict::Keep(Kept { conversation, reason: Obstacle::Retention, .. }, retention) => {
                swept.retained.push((conversation, retention));
            }
            Verdict::Unreadable(unreadable) => swept.unreadable.push(unreadable),
            Verdict::Keep(..) | Verdict::Already(_) => {}
        }
    }
    Ok(swept)
}

/// The log takes an erasure only if its conversation has no record beyond those that it was judged by. So a hold
/// either commits first and is honoured, or finds the conversation erased.
async fn carry_out<Eviction: Future>(
    log: &Log,
    cause: Cause,
    order: &Order,
    mut streams: Vec<u64>,
    evict: &impl Fn(&str) -> Eviction,
) -> Result<Vec<Verdict>> {
    let mut all = Vec::new();
    while !streams.is_empty() {
        let some = streams.split_off(streams.len().saturating_sub(ERASURES_PER_COMMIT));
        let cause = cause.clone();
        let judged_under = order.clone();
        let verdicts =
            log.read(move |reader| reader.view(|view| judge_all(view, &cause, &judged_under, &some))).await?;
        let done = verdicts.into_iter().map(|mut verdict| async move {
            let Verdict::Erase(sentence) = &mut verdict else { return Ok(Ok(verdict)) };
            let (erased, erasure) = &mut **sentence;
            let _eviction = evict(&erased.conversation).await;
            erased.position = match log.erase(erasure.clone(), order.now).await {
                Ok(position) => Some(position),
                Err(LogError::Conflict | LogError::Erased) => return Ok(Err(erased.stream)),
                Err(error) => return Err(error),
            };
            erased.time = Some(order.now);
            erased.actor = Some(erasure.epitaph.actor.clone());
            Ok(Ok(verdict))
        });
        for done in join_all(done).await {
            match done? {
                Ok(verdict) => all.push(verdict),
                Err(changed) => streams.push(changed),
            }
        }
    }
    Ok(all)
}
