//! Giving commands through the public API, and noting what comes back.

use std::time::Duration;

use a2a_ledger::{Conversation, End, Error, Fact, Ledger, LogError, Note, Outcome, Result, audit::Selection};
use projections::deferred::fetch_all;
use tokio::time::timeout;

use super::{Act, Addressee, Desk, Party, choose::Chooser};
use crate::{
    Promise,
    checks::DESKS,
    world::{Env, Sim, World, sleep},
};

/// One user's dealings with one process.
#[derive(Clone)]
pub struct Visit {
    pub sim: Sim,
    pub ledger: Ledger,
    pub party: usize,
    pub user: usize,
    /// The replica that gets the second copy of a command which races with itself.
    pub elsewhere: Option<Desk>,
}

impl Visit {
    /// Gives all of the user's commands.
    pub async fn run(self) {
        while let Err(error) = self.go_on(u64::MAX).await {
            self.sim.world().judge_error(&error);
            // After a halt it asks again, as it would after a crash.
            if !matches!(error, Error::Log(LogError::Halted(_))) {
                return;
            }
            sleep(500).await;
        }
    }

    /// Says whether the user has more to give, or must give this one again.
    pub async fn give_one_command(self) -> bool {
        let Err(error) = self.go_on(1).await else {
            return self.note(|party, _| !party.erased && !party.users[self.user].has_finished());
        };
        self.sim.world().judge_error(&error);
        sleep(200).await;
        error != Error::Log(LogError::Erased)
    }

    fn note<T>(&self, note: impl FnOnce(&mut Party, &mut Env) -> T) -> T {
        let World { parties, env, .. } = &mut *self.sim.world();
        note(&mut parties[self.party], env)
    }

    async fn go_on(&self, most_commands: u64) -> Result<()> {
        // One who has finished does not come back, so the engine has to take the conversation up by itself.
        if self.note(|party, _| party.users[self.user].has_finished()) {
            return Ok(());
        }
        let chat = self.note(|party, _| {
            let opening = self.ledger.conversation(&party.id).turns(party.turns).deadline(party.lifetime);
            opening.label("desk", DESKS[self.party % DESKS.len()]).subject(format!("{}@example.org", party.id))
        });
        // With a subject in common, each message is also held against the other conversations' passports.
        let chat = chat.subject("the family").open().await?;
        let mut pending = self.note(|party, env| {
            party.opened = true;
            party.users[self.user].pending.clone().inspect(|_| env.count("user: repeats after a crash"))
        });
        for _ in 0..most_commands {
            let act = match pending.take() {
                Some(act) => act,
                None if self.note(|party, _| party.users[self.user].acts_left == 0 || party.erased) => return Ok(()),
                None => self.choose(&chat).await?,
            };
            let twice = matches!(act, Act::Send(_) | Act::Resolve { .. } | Act::End(_));
            if self.note(|_, env| (twice && env.dice.percent(10)).then(|| env.count("user: races"))).is_some() {
                let (one, other) = tokio::join!(biased; self.perform(&chat, &act), self.perform_again(&chat, &act));
                one.and(other)?;
            } else {
                self.perform(&chat, &act).await?;
            }
            self.note(|party, _| party.users[self.user].pending = None);
        }
        Ok(())
    }

    async fn perform_again(&self, chat: &Conversation, act: &Act) -> Result<()> {
        let Some(Desk { runtime, ledger, .. }) = self.elsewhere.clone() else { return self.perform(chat, act).await };
        self.note(|_, env| env.count("replicas: a command goes to two at once"));
        let visit = Self { ledger, elsewhere: None, ..self.clone() };
        let id = chat.id().to_owned();
        let act = act.clone();
        let performing = runtime.spawn(async move { visit.perform(&visit.ledger.get(id).await?, &act).await });
        // The task is cancelled if that replica dies.
        performing.await.unwrap_or(Ok(()))
    }

    /// The conversation can move on between the look and the command, as it can for a real user.
    async fn choose(&self, chat: &Conversation) -> Result<Act> {
        sleep(self.note(|_, env| env.dice.spread(11))).await;
        let state = chat.state().await?;
        sleep(self.note(|_, env| env.dice.one_of([0, 0, 5, 50]))).await;
        let World { parties, env, agents, .. } = &mut *self.sim.world();
        let party = &mut parties[self.party];
        party.ended = party.ended.or((!state.is_open()).then_some((env.now, state.status)));
        party.users[self.user].acts_left -= 1;
        let leads = self.user == 0;
        let acts_left = party.users[self.user].acts_left;
        let act = Chooser { party, env, agents, state: &state, leads, acts_left }.choose();
        party.users[self.user].pending = Some(act.clone());
        Ok(act)
    }

    /// A refusal is an answer like any other.
    async fn perform(&self, chat: &Conversation, act: &Act) -> Result<()> {
        self.note(|party, env| match act {
            Act::Send(index) => env.trace(format_args!("{} says {:?}", party.id, party.messages[*index])),
            _ => env.trace(format_args!("{} does {act:?}", party.id)),
        });
        match self.command(chat, act.clone()).await {
            Err(error @ (Error::Refused(_) | Error::Agent { .. })) => {
                self.sim.world().judge_error(&error);
                Ok(())
            }
            result => result,
        }
    }

    async fn command(&self, chat: &Conversation, act: Act) -> Result<()> {
        match act {
            Act::Record(name, index) => self.record(chat, name, index).await?,
            Act::Send(index) => self.send(chat, index).await?,
            Act::Resolve { turn, how, key } => self.witness(self.wait(chat.resolve(turn, how).key(key)).await?),
            Act::Approve { turn, approval, key } => {
                // A large part is read on demand, which the checker could not do.
                if !fetch_all(&approval.seen.parts) {
                    return Ok(());
                }
                let approving = chat.approve_draft(turn, &approval.seen.id).by(approval.by).key(key);
                // An approver takes a while to read, in which the draft may change.
                sleep(self.note(|_, env| env.dice.spread(10))).await;
                self.sim.world().oversight.approvals.push(*approval);
                self.witness(self.wait(approving).await?);
            }
            Act::Deny { turn, key } => {
                let outcome = self.wait(chat.deny(turn).by("ana").key(key)).await?;
                let denied = outcome.iter().flat_map(|it| &it.turn().approvals).filter(|it| !it.granted);
                let now = self.note(|_, env| env.now);
                self.sim.world().oversight.denials.extend(denied.filter_map(|it| Some((it.draft.clone()?, now))));
                self.witness(outcome);
            }
            Act::Extend { seen, key } => {
                let extending = chat.extend(3, Duration::from_secs(1)).key(key);
                let outcomes = self.wait(seen.into_iter().fold(extending, |it, item| it.seen(item))).await?;
                self.witness(outcomes.into_iter().flatten());
            }
            Act::Cancel { agent, task, key } => {
                let result = self.wait(chat.cancel(&agent, &task).key(key)).await?;
                self.note(|party, _| party.cancels.extend(result.map(|result| (agent, task, result))));
            }
            Act::End(end) => {
                let view = self.wait(chat.end(end)).await?;
                self.note(|party, env| {
                    party.ended = party.ended.or(view.map(|view| (env.now, view.status)));
                    if end == End::Abandoned {
                        env.count("user: abandons");
                    }
                });
            }
            Act::Hold(held) => {
                self.note(|party, _| party.held = None);
                chat.hold(held).await?;
                self.note(|party, _| party.held = Some(held));
            }
            Act::Note(text) => {
                self.note(|party, _| *party.notes.entry(text.clone()).or_default());
                chat.note(Note::new("customer", &text)).key(&text).await?;
                self.note(|party, _| party.notes.insert(text, true));
            }
            Act::ReplaceAgent(index) => {
                let stall_after = Duration::from_secs(self.note(|_, env| env.dice.within(900..1000)));
                let (name, settings) = {
                    let agent = &self.sim.world().agents[index];
                    (agent.name, self.sim.settings_for(agent))
                };
                self.ledger.set_agent(name, settings.stall_after(stall_after)).await?;
                self.note(|_, env| env.count("user: replaces an agent"));
            }
            Act::Erase => self.erase(chat).await?,
        }
        Ok(())
    }

    async fn record(&self, chat: &Conversation, name: &'static str, index: usize) -> Result<()> {
        let version = self.note(|party, _| party.facts[name][index].clone());
        let fact = version.share.into_iter().fold(Fact::new(name, version.value).withheld(), Fact::share);
        let fact = version.on_request.into_iter().fold(fact, Fact::on_request);
        let recorded = chat.record(if name == "passport" { fact.sensitive() } else { fact }).await;
        if matches!(recorded, Ok(_) | Err(Error::Refused(_))) {
            self.note(|party, env| {
                let version = &mut party.facts.entry(name).or_default()[index];
                version.answered_at = Some(env.now);
                version.refused = recorded.is_err();
            });
        }
        recorded.map(drop)
    }

    async fn send(&self, chat: &Conversation, index: usize) -> Result<()> {
        let said = self.note(|party, _| party.messages[index].clone());
        let mut sending = match said.to {
            Addressee::Thread => chat.send(said.agent, said.text),
            Addressee::NewTask => chat.send(said.agent, said.text).new_task(),
            Addressee::Task { id, .. } => chat.send(said.agent, said.text).task(id),
            Addressee::Question { id, .. } => chat.answer(id, said.text),
        };
        sending = said.artifact.into_iter().fold(sending, |sending, artifact| sending.artifact(artifact));
        if self.sim.world().oversight.is_asked_for(&said.word) {
            sending = sending.needs_approval("its sender is unsure");
        }
        if said.keyed {
            sending = sending.key(format!("message-{index}"));
        }
        let pending = sending.start().await?;
        self.note(|party, _| party.messages[index].turns.push(pending.turn()));
        self.witness(self.wait(pending.outcome()).await?);
        Ok(())
    }

    async fn erase(&self, chat: &Conversation) -> Result<()> {
        self.note(|party, _| party.erasing = true);
        let receipt = self.ledger.erase(Selection::Subject(format!("{}@example.org", chat.id()))).await?;
        if receipt.deferred {
            self.sim.world().env.count("user: an erasure has to wait");
        }
        if receipt.erased.is_empty() {
            return Ok(());
        }
        let held = self.note(|party, env| {
            env.count("user: erases");
            party.erased = true;
            party.held == Some(true)
        });
        // Replicas do not lose power, and one that is killed can leave another key unsynced.
        let durable = self.elsewhere.is_some() || self.sim.world().disk.is_synced("keys");
        match chat.state().await {
            _ if !durable => {
                self.sim.world().breach(Promise::ChangesShow, "a power loss could bring an erased key back")
            }
            _ if held => self.sim.world().breach(Promise::ChangesShow, "a conversation under a hold was erased"),
            Ok(_) => self.sim.world().breach(Promise::ChangesShow, "an erased conversation is still in memory"),
            Err(Error::Log(LogError::Erased)) => {}
            Err(error) => return Err(error),
        }
        if self.note(|_, env| env.dice.percent(70)) && self.ledger.compact().await?.conversations > 0 {
            self.note(|_, env| env.count("user: compacts"));
        }
        Ok(())
    }

    /// Some users stop waiting, and drop the future. The others must have their answer in the end.
    async fn wait<T>(&self, call: impl IntoFuture<Output = Result<T>>) -> Result<Option<T>> {
        let Some(patience) = self.note(|_, env| env.dice.percent(35).then(|| env.dice.spread(12))) else {
            return call.await.map(Some);
        };
        let result = timeout(Duration::from_millis(patience), call).await;
        result.inspect_err(|_| self.sim.world().env.count("user: stops waiting")).ok().transpose()
    }

    fn witness(&self, outcomes: impl IntoIterator<Item = Outcome>) {
        // A large part is read from the disk on demand, which a checker that has the world could not do.
        let is_read = |outcome: &Outcome| {
            let turn = outcome.turn();
            let artifacts = turn.artifacts.iter().map(|artifact| &artifact.parts);
            artifacts.chain([&turn.parts, &turn.question_parts, &turn.reply_parts]).all(|parts| fetch_all(parts))
        };
        let outcomes = Vec::from_iter(outcomes.into_iter().filter(is_read));
        self.note(|party, env| {
            for outcome in outcomes {
                env.trace(format_args!("{} sees turn {} {}", party.id, outcome.turn().turn, outcome.turn().state));
                party.outcomes.push((env.now, outcome));
            }
        });
    }
}
