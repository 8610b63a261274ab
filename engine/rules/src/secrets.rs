//! Keeps an answer to an authorization request off the record, and recognises it when it comes again.

use projections::{
    ConversationState, Disclosure, IssuedCommand, Lookup, NewMessage, Part, SendTarget, StoredCommand, Task, TaskState,
    Timestamp, TurnNumber, finder::Finder,
};

use super::{destination::needs_nothing_more, gateway, sequential};

/// Stands in the log for an answer to an authorization request.
pub(super) const PLACEHOLDER: &str = "[secret]";

/// What an answer to an authorization request is recognised by, since its parts are not stored.
pub struct Fingerprints {
    /// Those of the secrets in it. An everyday answer, such as "approve", has none.
    pub secrets: Vec<String>,
    /// That of all its parts, which tells a repeat from another answer. It is stored last.
    pub whole: String,
}

/// If the command answers an authorization request, replaces its parts by a placeholder before anything can record
/// them, and returns the real parts. `fingerprint` takes the fingerprints of some parts, and counts nothing as a secret
/// that the other parts have in clear.
pub fn conceal(
    state: &ConversationState,
    issued: &mut IssuedCommand,
    now: Timestamp,
    fingerprint: impl Fn(&[Part], &[Part]) -> Option<Fingerprints>,
) -> Option<Vec<Part>> {
    if let StoredCommand::Host(command) = &mut issued.command {
        super::hosted::conceal(state, command);
    }
    let StoredCommand::Send(new) = &mut issued.command else { return None };
    let wants_secret = |task: &Task| task.state == TaskState::AuthRequired;
    let earlier = issued.key.as_ref().and_then(|key| state.turn(state.keys().get(key)?.turn?));
    let earlier = earlier.or(gateway::with_same_id(state, new));
    let secret = match (earlier, &new.target) {
        (Some(turn), _) => turn.submission.secret,
        (None, _) if repeats_an_answer(state, new, now, &fingerprint) => true,
        (None, SendTarget::NewTask(_)) => sequential::is_secret(state, new, now),
        (None, SendTarget::Question(id)) => state.question(*id).is_some_and(|question| question.authorization),
        (None, SendTarget::Task(agent, task)) => {
            state.task(agent, task).is_some_and(|task| wants_secret(task) || ended_awaiting_secret(state, task))
        }
        (None, SendTarget::Thread(agent)) => {
            let mut tasks = state.threads().get(agent)?.open_tasks();
            tasks.any(|task| wants_secret(task) && !needs_nothing_more(state, agent, task))
        }
    };
    secret.then(|| {
        let found = Finder::new(state).found_in(&new.parts).into_iter();
        new.concealed = Some(found.map(|(name, version)| Disclosure::Fact { name, version }).collect());
        let prints = fingerprint(&new.parts, &words_on_record(state));
        new.fingerprints = prints.map(|prints| prints.secrets.into_iter().chain([prints.whole]).collect());
        std::mem::replace(&mut new.parts, vec![Part::text(PLACEHOLDER)])
    })
}

/// Whether a message is an earlier answer to an authorization request again, as when a person retries one that failed,
/// or a framework runs its step again.
fn repeats_an_answer(
    state: &ConversationState,
    new: &NewMessage,
    now: Timestamp,
    fingerprint: impl Fn(&[Part], &[Part]) -> Option<Fingerprints>,
) -> bool {
    const LONGEST_SECRET: usize = 16 << 10;
    if state.fingerprints().is_empty() || new.parts.iter().map(Part::size).sum::<usize>() > LONGEST_SECRET {
        return false;
    }
    let Some(Fingerprints { secrets: possible, whole }) = fingerprint(&new.parts, &[]) else { return false };
    // The gateway compares a request with what is stored, so it can know a repeat only once that is concealed too.
    let parts = vec![Part::text(PLACEHOLDER)];
    let concealed = NewMessage { parts, concealed: Some(Vec::new()), fingerprints: Some(vec![whole]), ..new.clone() };
    let last_with = |message| gateway::identical(state, message).map(|turn| turn.number);
    if last_with(&concealed) > last_with(new) && gateway::is_repeat(state, &concealed, now) {
        return true;
    }
    // What is on record only takes fingerprints away, so it need be read only if one of them is known.
    if !state.fingerprints().values().flatten().any(|known| possible.contains(known)) {
        return false;
    }
    let prints = fingerprint(&new.parts, &words_on_record(state)).map(|it| it.secrets).unwrap_or_default();
    !prints.is_empty() && state.fingerprints().values().any(|known| prints.iter().all(|print| known.contains(print)))
}

/// Every secret has the same placeholder for its parts, so only their fingerprints tell two apart.
pub(super) fn has_other_secret(state: &ConversationState, turn: TurnNumber, new: &NewMessage) -> bool {
    let both = state.fingerprints().get(&turn).zip(new.fingerprints.as_ref());
    both.is_some_and(|(known, new)| known.last() != new.last())
}

/// Whether a message under this turn's key gives another everyday answer, such as "deny" for "approve". Another secret
/// is still a repeat, since a program that runs again may have fetched a new one-time code.
pub(super) fn has_other_words(state: &ConversationState, turn: TurnNumber, new: &NewMessage) -> bool {
    matches!(new.fingerprints.as_deref(), Some([_whole])) && has_other_secret(state, turn, new)
}

/// The text and the data of every question and every turn.
fn words_on_record(state: &ConversationState) -> Vec<Part> {
    let asked = state.questions().iter().flat_map(|question| &question.message.parts);
    let sent = state.turns().iter().flat_map(|turn| &turn.submission.parts);
    asked.chain(sent).filter(|part| part.as_text().is_some() || part.as_data().is_some()).cloned().collect()
}

/// A request for authorization can time out while a person fetches the secret. The late secret must still be concealed,
/// and not sent as an ordinary follow-up.
fn ended_awaiting_secret(state: &ConversationState, task: &Task) -> bool {
    let last = task.questions.last().and_then(|id| state.question(*id));
    let unanswered = last.is_some_and(|asked| asked.authorization && asked.answered_by.is_none());
    unanswered && task.state.is_ended() && task.state != TaskState::Completed
}
