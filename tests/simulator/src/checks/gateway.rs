//! The promises of `docs/gateway.md`. The other checkers judge a caller's turns as they do any user's.

use projections::Lookup;

use super::{Checked, States, ensure, secrets_stay_secret::has_no_secret};
use crate::{
    agent::{FakeAgent, FakeTask, SentMessage},
    gateway::{Answer, Caller, Errand, REUSED, Request, TRESPASS, message_behind},
    router::TaskSeen,
    users::{Party, UserMessage},
    world::World,
};

const TASK_NOT_FOUND: i64 = -32001;

pub fn check(world: &World, states: &States) -> Checked {
    // An erasure leaves nothing to say whose a context was.
    let may_trespass = world.parties.iter().any(|party| party.erasing);
    for sent in &world.sent {
        let text = sent.message.text();
        ensure!(
            text != REUSED && (text != TRESPASS || may_trespass),
            "{text:?} was sent, and should have been refused"
        );
    }
    for caller in &world.callers {
        let account = Account { world, states, caller };
        for index in 0..caller.requests.len() {
            account.went_once_as_chosen(index).map_err(|what| format!("{}: request {index} {what}", caller.name))?;
        }
        account.each_answer(|answer| account.is_right(answer))?;
    }
    Ok(())
}

/// Whatever a caller has been shown is in the log, however the process died.
pub fn shown_is_durable(world: &World, states: &States) -> Checked {
    world.callers.iter().try_for_each(|caller| {
        let account = Account { world, states, caller };
        account.each_answer(|answer| account.is_durable(answer))
    })
}

/// One caller's side, the agents' and the log's.
struct Account<'a> {
    world: &'a World,
    states: &'a States,
    caller: &'a Caller,
}

impl Account<'_> {
    fn each_answer(&self, check: impl Fn(&Answer) -> Checked) -> Checked {
        self.caller.answers.iter().try_for_each(|answer| {
            let Answer { errand, at, .. } = answer;
            check(answer).map_err(|what| format!("{}: the answer at {at} to {errand:?} {what}", self.caller.name))
        })
    }

    fn request(&self, index: usize) -> (&Request, &Party, &UserMessage) {
        let request = &self.caller.requests[index];
        let party = &self.world.parties[request.party];
        (request, party, &party.messages[request.message])
    }

    fn agents_task(&self, id: &str) -> Option<(&FakeAgent, &FakeTask)> {
        self.world.agents.iter().find_map(|agent| Some((agent, agent.task(id)?)))
    }

    fn first_message_of(&self, task: &str) -> Option<&SentMessage> {
        let (agent, _) = self.agents_task(task)?;
        agent.runs.iter().find(|run| run.task.is_some_and(|it| agent.tasks[it].id == task)).map(|run| &run.message)
    }

    fn starter_of(&self, task: &str) -> Option<&UserMessage> {
        self.world.author(self.first_message_of(task)?).map(|(_, said)| said)
    }

    /// Whether this caller started the task by naming ids whose owner was erased.
    fn took_over(&self, task: &str) -> bool {
        let opened = self.states.values().filter(|state| state.tasks().any(|(_, it)| it.id == task));
        let mut first_turns = opened.filter_map(|state| state.turns().first()?.gateway_request());
        self.first_message_of(task).is_some_and(|message| message.text() == TRESPASS)
            && first_turns.any(|request| request.caller == self.caller.name)
    }

    fn went_once_as_chosen(&self, index: usize) -> Checked {
        let (request, party, said) = self.request(index);
        let turns = Vec::from_iter(self.caller.turns_of(index, self.states));
        ensure!(turns.len() <= 1, "made {} turns", turns.len());
        ensure!(turns.iter().all(|(state, _)| state.id == party.id), "is in another conversation than {}", party.id);
        let is_kept = |chosen: &Option<String>, sent: &Option<String>| match chosen.as_deref().map(message_behind) {
            Some(None) => chosen == sent,
            Some(Some(_)) | None => true,
        };
        for message in self.world.sent.iter().map(|it| &it.message).filter(|it| it.text().starts_with(&said.word)) {
            let is_answer =
                request.is_sequential && message.task.as_ref().is_some_and(|task| self.was_sequential(task));
            let is_as_chosen = (is_answer || request.task.is_some() == message.task.is_some())
                && is_kept(&request.task, &message.task)
                && is_kept(&request.context, &message.context);
            ensure!(is_as_chosen, "was moved to the task {:?} in {:?}", message.task, message.context);
        }
        Ok(())
    }

    /// Whether a sequential request of this caller started the task.
    fn was_sequential(&self, task: &str) -> bool {
        let requests = (0..self.caller.requests.len()).map(|index| self.request(index));
        let mut sequential = requests.filter(|(request, ..)| request.is_sequential);
        self.starter_of(task).is_some_and(|starter| sequential.any(|(.., said)| said.word == starter.word))
    }

    fn is_durable(&self, answer: &Answer) -> Checked {
        let Ok(seen) = &answer.shown else { return Ok(()) };
        let may_be_erased = |party: &Party| party.erasing && !self.states.contains_key(&party.id);
        let is_erased = match &answer.errand {
            Errand::Send(index) | Errand::Reuse(index) => may_be_erased(self.request(*index).1),
            Errand::Ask(_, task) => may_be_erased(&self.world.parties[task.party]),
            _ => self.world.parties.iter().any(may_be_erased),
        };
        if is_erased {
            return Ok(());
        }
        if let Errand::Send(index) = answer.errand {
            let is_stored = self.caller.turns_of(index, self.states).next().is_some();
            ensure!(is_stored, "showed a turn that the log has lost");
        }
        let Some(id) = seen.id.as_deref().filter(|id| message_behind(id).is_none()) else { return Ok(()) };
        let stored = self.states.values().flat_map(|state| state.tasks()).find(|(_, task)| task.id == id);
        let (_, task) = stored.ok_or(format!("showed {id}, which the log has lost"))?;
        ensure!(
            !seen.is_outcome() || seen.state == task.state,
            "showed {}, and the log has {}",
            seen.state,
            task.state
        );
        for (artifact, text) in &seen.artifacts {
            let is_stored = task.artifact(artifact).is_some_and(|it| it.text().starts_with(text));
            ensure!(is_stored, "showed {text:?}, which the log has lost");
        }
        Ok(())
    }

    fn is_right(&self, answer: &Answer) -> Checked {
        has_no_secret(self.world, &format!("{:?}", answer.shown))?;
        match (&answer.errand, &answer.shown) {
            (Errand::Pry(..), shown) => {
                ensure!(matches!(shown, Err((TASK_NOT_FOUND, _))), "is {shown:?}, for another caller's task");
            }
            (Errand::Trespass(_, task), shown) => {
                let is_gone = self.world.parties[task.party].erasing;
                ensure!(shown.is_err() || is_gone, "is {shown:?}, for another caller's ids");
            }
            (Errand::Reuse(index), Ok(_)) => {
                // The words of a secret are not kept, so there is nothing to compare with.
                let is_secret = self.caller.turns_of(*index, self.states).all(|(_, turn)| turn.submission.secret);
                ensure!(is_secret, "took other words for a repeat");
            }
            (Errand::Ask(_, task), Err((code, _))) => {
                ensure!(*code != TASK_NOT_FOUND || self.world.parties[task.party].erasing, "denies its own task");
            }
            (Errand::Reuse(_) | Errand::List(_), Err(_)) => {}
            (Errand::Ask(..) | Errand::List(_), Ok(seen)) => self.is_own_and_true(seen)?,
            (Errand::Send(index), shown) => {
                self.gives_the_first_outcome(*index, answer)?;
                match shown {
                    Ok(seen) => self.is_own_and_true(seen).and_then(|()| self.is_about(*index, seen))?,
                    Err((_, why)) => self.is_true_refusal(*index, answer.asked_at, why)?,
                }
            }
        }
        Ok(())
    }

    /// A stream tells a finished turn from its start, so only its last event is held against the first outcome.
    fn gives_the_first_outcome(&self, index: usize, answer: &Answer) -> Checked {
        let earlier = self.caller.answers.iter().filter(|it| it.errand == answer.errand && it.at < answer.asked_at);
        // After a direct reply to an answer, the task may still take that answer and go on.
        let is_final = |seen: &&TaskSeen| seen.is_outcome() && (seen.id.is_some() || seen.message["taskId"].is_null());
        let Some(first) = earlier.filter_map(|it| it.shown.as_ref().ok()).find(is_final) else {
            return Ok(());
        };
        // A stream that began before the agent's task was known keeps its placeholder to the end.
        let had_placeholder = first.id.as_deref().and_then(message_behind).is_some();
        let is_same = match &answer.shown {
            Ok(seen) if had_placeholder && seen.id != first.id => {
                !seen.state.is_at_rest() || seen.content() == first.content()
            }
            Ok(seen) if seen.state.is_at_rest() => seen == first,
            Ok(seen) => seen.id == first.id,
            Err(_) => self.request(index).1.erasing,
        };
        ensure!(is_same, "is {:?}, and the first outcome was {first:?}", answer.shown);
        Ok(())
    }

    /// A caller who is told that nothing was sent may well send it again under another id.
    fn is_true_refusal(&self, index: usize, asked_at: u64, why: &str) -> Checked {
        let (_, party, said) = self.request(index);
        let has_run = self.world.agent_named(said.agent).runs.iter().any(|run| {
            let had_left = || self.world.sent.iter().any(|it| it.message.id == run.message.id && it.at < asked_at);
            run.message.text().starts_with(&said.word) && had_left()
        });
        ensure!(!has_run || why.starts_with("The agent refused") || party.erasing, "is {why:?}, and the agent ran it");
        Ok(())
    }

    /// The agent's own word comes only from the task, or the direct reply, that this message got.
    fn is_about(&self, index: usize, seen: &TaskSeen) -> Checked {
        let (request, _, said) = self.request(index);
        let agent = self.world.agent_named(said.agent);
        let mut runs = agent.runs.iter().filter(|run| run.message.text().starts_with(&said.word));
        match seen.id.as_deref() {
            Some(id) if request.task.is_some() || message_behind(id).is_some() => {
                let named = request.task.as_deref().filter(|task| message_behind(task).is_none());
                ensure!(named.is_none_or(|task| task == id) || message_behind(id).is_some(), "showed the task {id}");
            }
            Some(id) => {
                let is_its_own = runs.any(|run| run.task.is_some_and(|task| agent.tasks[task].id == id));
                let is_answer = request.is_sequential && self.was_sequential(id);
                ensure!(is_its_own || is_answer, "showed the task {id}, which another message started");
            }
            None => {
                let text = seen.text();
                let was_said = runs.any(|run| text == "Noted" || text == format!("Noted {}", run.message.id));
                ensure!(was_said, "showed the reply {text:?}, which the agent never gave");
            }
        }
        Ok(())
    }

    fn is_own_and_true(&self, seen: &TaskSeen) -> Checked {
        let Some(id) = seen.id.as_deref().filter(|id| message_behind(id).is_none()) else { return Ok(()) };
        let (agent, task) = self.agents_task(id).ok_or(format!("showed {id}, which no agent has"))?;
        let starter = self.starter_of(id).and_then(|said| said.caller);
        ensure!(starter == Some(self.caller.name) || self.took_over(id), "showed {id}, which is not this caller's");

        let made =
            |artifact| self.world.env.conceal(task.artifacts.get(artifact).map(|it| it.concat()).unwrap_or_default());
        for (artifact, text) in &seen.artifacts {
            ensure!(made(artifact).starts_with(text), "showed {text:?}, and the agent made {:?}", made(artifact));
        }
        if seen.is_outcome() {
            ensure!(seen.state == task.status.state, "showed {}, and the agent has {}", seen.state, task.status.state);
            let is_whole = task.artifacts.keys().all(|artifact| seen.artifacts.get(artifact) == Some(&made(artifact)));
            ensure!(
                is_whole || self.world.may_have_unheard_part(agent, task),
                "showed only {:?} of {:?}",
                seen.artifacts,
                task.artifacts
            );
        } else if seen.state.is_waiting() && !seen.is_notice() {
            let text = seen.text();
            ensure!(task.questions.values().any(|asked| *asked == text), "showed {text:?}, which was never asked");
        }
        Ok(())
    }
}
