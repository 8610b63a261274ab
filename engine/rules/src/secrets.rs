//! Keeps an answer to an authorization request off the record, and recognises it when it comes again.

use projections::{
    ConversationState, Disclosure, IssuedCommand, Lookup, NewMessage, Part, SendTarget, StoredCommand, Task, TaskState,
    Timestamp, Turn, TurnNumber, finder::Finder,
};

use super::{commands, destination::needs_nothing_more, gateway, sequential};

/// Stands in the log for an answer to an authorization request.
pub(super) const PLACEHOLDER: &str = "[secret]";

/// Takes the fingerprints by which an answer to an authorization request is recognised, since its parts are not stored.
pub trait Fingerprinter {
    /// Those of the secrets in it, leaving out what `on_record` has in clear. An everyday answer, such as "approve", has
    /// none.
    fn of_secrets(&self, answer: &[Part], on_record: &[Part]) -> Vec<String>;

    /// That of all its parts, which tells a repeat from another answer. It is stored last.
    fn of_whole(&self, answer: &[Part]) -> String;
}

/// If the command answers an authorization request, replaces its parts by a placeholder before anything can record
/// them, and returns the real parts.
pub fn conceal(
    state: &ConversationState,
    issued: &mut IssuedCommand,
    now: Timestamp,
    fingerprinter: Option<&dyn Fingerprinter>,
) -> Option<Vec<Part>> {
    if let StoredCommand::Host(command) = &mut issued.command {
        super::hosted::conceal(state, command);
    }
    let was_secret = was_secret_before(state, issued);
    let StoredCommand::Send(new) = &mut issued.command else { return None };
    let wants_secret = |task: &Task| task.state == TaskState::AuthRequired;
    let secret = match (was_secret, &new.target) {
        (Some(was_secret), _) => was_secret,
        (None, _) if fingerprinter.is_some_and(|it| repeats_an_answer(state, new, now, it)) => true,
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
        new.fingerprints = fingerprinter
            .map(|it| [it.of_secrets(&new.parts, &words_on_record(state)), vec![it.of_whole(&new.parts)]].concat());
        std::mem::replace(&mut new.parts, vec![Part::text(PLACEHOLDER)])
    })
}

/// Whether a message was a secret when its key or its id came before, if either did.
///
/// A repeat of the plain request that began a task may have been given the outcome of a secret answer. It stays plain.
fn was_secret_before(state: &ConversationState, issued: &IssuedCommand) -> Option<bool> {
    let StoredCommand::Send(new) = &issued.command else { return None };
    let by_key = issued.key.as_ref().and_then(|key| state.keys().get(key)).and_then(|used| {
        Some(state.turn(used.turn?)?.submission.secret && used.digest != commands::digest(&issued.command))
    });
    let is_first_request = |first: &Turn| !first.submission.secret && first.submission.parts == new.parts;
    let is_secret = |turn: &Turn| {
        turn.submission.secret && !gateway::first_if_repeat(state, turn, new).is_some_and(is_first_request)
    };
    by_key.or_else(|| gateway::with_same_id(state, new).map(is_secret))
}

/// Whether a message is an earlier answer to an authorization request again, as when a person retries one that failed,
/// or a framework runs its step again.
fn repeats_an_answer(
    state: &ConversationState,
    new: &NewMessage,
    now: Timestamp,
    fingerprinter: &dyn Fingerprinter,
) -> bool {
    const LONGEST_SEARCHED: usize = 16 << 10;
    if state.fingerprints().is_empty() {
        return false;
    }
    let whole = fingerprinter.of_whole(&new.parts);
    let was_given = state.fingerprints().values().any(|known| known.last() == Some(&whole));
    // The gateway compares a request with what is stored, so it can know a repeat only once that is concealed too.
    let parts = vec![Part::text(PLACEHOLDER)];
    let concealed = NewMessage { parts, concealed: Some(Vec::new()), fingerprints: Some(vec![whole]), ..new.clone() };
    let last_with = |message| gateway::identical(state, message).map(|turn| turn.number);
    if last_with(&concealed) > last_with(new) && gateway::is_repeat(state, &concealed, now) {
        return true;
    }
    // Something so long, such as a file of credentials, is no everyday answer, and is known by its whole alone.
    if new.parts.iter().map(Part::size).sum::<usize>() > LONGEST_SEARCHED {
        return was_given && state.turns().iter().all(|turn| turn.submission.parts != new.parts);
    }
    // What is on record only takes fingerprints away, so it need be read only if one of them is known.
    let possible = fingerprinter.of_secrets(&new.parts, &[]);
    if !state.fingerprints().values().flatten().any(|known| possible.contains(known)) {
        return false;
    }
    let prints = fingerprinter.of_secrets(&new.parts, &words_on_record(state));
    !prints.is_empty() && state.fingerprints().values().any(|known| prints.iter().all(|print| known.contains(print)))
}

/// Every secret has the same placeholder for its parts, so only their fingerprints tell two apart.
pub(super) fn has_other_secret(state: &ConversationState, turn: TurnNumber, new: &NewMessage) -> bool {
    let both = state.fingerprints().get(&turn).zip(new.fingerprints.as_ref());
    both.is_some_and(|(known, new)| known.last() != new.last())
}

/// Whether a message under this turn's key gives another answer, such as "deny" for "approve". One secret in place of
/// another is still a repeat, since a program that runs again may have fetched a new one-time code.
pub(super) fn has_other_words(state: &ConversationState, turn: TurnNumber, new: &NewMessage) -> bool {
    let is_everyday = |prints: Option<&Vec<String>>| matches!(prints.map(Vec::as_slice), Some([_whole]));
    let either_is_everyday = is_everyday(state.fingerprints().get(&turn)) || is_everyday(new.fingerprints.as_ref());
    either_is_everyday && has_other_secret(state, turn, new)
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
