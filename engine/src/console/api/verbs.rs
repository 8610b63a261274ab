//! The commands. The JSON API, the pages and the command line all give them through [`perform`].

use std::{collections::BTreeMap, time::Duration};

use projections::{
    self, ArtifactRef, Lookup, Part, QuestionId, Status, Timestamp, TurnNumber, TurnState,
    told::Told,
    typed,
    view::{ConversationView, TurnView, Waiting},
};
use rules::Fact;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::reads::{inbox_item, shown};
use crate::{
    api::{Command, Conversation, End, Opening, Outcome, Resolve, Sending},
    audit::Selection,
    console::{Problem, Rights, problem::Answer, visit::Visit},
    error::Error,
};

/// Performs a command, and gives its document. `key` is one that came beside the body.
pub(in crate::console) async fn perform(visit: &Visit, verb: &str, body: &[u8], key: Option<&str>) -> Answer<Value> {
    let body = if body.trim_ascii().is_empty() { &b"{}"[..] } else { body };
    let unreadable = |error| Problem::invalid(format!("the request is not a JSON object: {error}"));
    let mut fields: Map<String, Value> = serde_json::from_slice(body).map_err(unreadable)?;
    fields.retain(|name, value| !value.is_null() || name == "value");
    let actor = visit.actor(take(&mut fields, "by")?);
    match verb {
        "recover" => return recover(visit, parse(fields)?).await,
        "erase" => return erase(visit, parse(fields)?, actor).await,
        _ => {}
    }
    let id = take(&mut fields, "conversation")?.ok_or_else(|| Problem::invalid("`conversation` is needed"))?;
    let key = match (take(&mut fields, "key")?, key) {
        (Some(own), Some(key)) if own != key => return Err(Problem::invalid("`key` and Idempotency-Key differ")),
        (own, key) => own.or(key.map(str::to_owned)),
    };
    let order = Order { visit, id: typed::conversation_id(&id), actor, key, reason: take(&mut fields, "reason")? };
    let result = order.carry_out(verb, fields).await;
    if visit.caller.rights == Rights::Own {
        return result;
    }
    // After the command, which may itself have marked a value sensitive.
    let state = match order.state().await {
        Ok(state) => state,
        Err(problem) => return result.and(Err(problem)),
    };
    let masked = visit.read(move |visit, _| {
        let mask = visit.mask(&state);
        let mut document = result.map_err(|problem| problem.masked(&mask))?;
        mask.mask_view(&mut document);
        Ok(document)
    });
    masked.await
}

fn take(fields: &mut Map<String, Value>, name: &str) -> Answer<Option<String>> {
    match fields.remove(name) {
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(Problem::invalid(format!("`{name}` must be a string"))),
        None => Ok(None),
    }
}

/// By way of text, since reading a `Value` as another would respell its numbers.
fn parse<T: DeserializeOwned>(fields: Map<String, Value>) -> Answer<T> {
    serde_json::from_str(&Value::Object(fields).to_string()).map_err(|error| {
        let error = error.to_string();
        let problem = error.rsplit_once(" at line ").map_or(error.as_str(), |(problem, _)| problem);
        Problem::invalid(format!("the request cannot be read: {problem}")).hint("See /api/v1/openapi.json.")
    })
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Open {
    subjects: Vec<String>,
    turns: Option<u32>,
    turns_per_task: Option<u32>,
    deadline_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    name: String,
    value: Value,
    share: Option<Vec<String>>,
    on_request: Option<Vec<String>>,
    #[serde(default)]
    sensitive: bool,
    source: Option<ArtifactRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Message {
    agent: Option<String>,
    question: Option<QuestionId>,
    text: Option<String>,
    parts: Vec<Part>,
    artifacts: Vec<ArtifactRef>,
    task: Option<String>,
    new: bool,
    no_wait: bool,
    confirm: Option<bool>,
    metadata: Map<String, Value>,
    headers: BTreeMap<String, String>,
    extensions: Vec<String>,
    accepted_output_modes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wait {
    turn: TurnNumber,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settle {
    turn: TurnNumber,
    #[serde(default)]
    resend: bool,
    #[serde(default)]
    drop: bool,
    task: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Extend {
    turns: Option<u32>,
    deadline_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cancel {
    agent: String,
    task: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Finish {
    r#as: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Hold {
    release: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Erase {
    conversation: Option<String>,
    subject: Option<String>,
    ended_before: Option<Timestamp>,
    yes: bool,
}

/// What every command on one conversation has.
struct Order<'a> {
    visit: &'a Visit,
    id: String,
    actor: String,
    key: Option<String>,
    reason: Option<String>,
}

impl Order<'_> {
    async fn carry_out(&self, verb: &str, fields: Map<String, Value>) -> Answer<Value> {
        match verb {
            "open" => self.open(parse(fields)?).await,
            "fact" => self.record(parse(fields)?).await,
            "send" => self.send(parse(fields)?).await,
            "wait" => self.wait(parse(fields)?).await,
            "resolve" => self.resolve(parse(fields)?).await,
            "extend" => self.extend(parse(fields)?).await,
            "cancel" => self.cancel(parse(fields)?).await,
            "end" => self.end(parse(fields)?).await,
            "hold" => self.hold(parse(fields)?).await,
            "remote" => self.remote(parse(fields)?).await,
            _ => Err(Problem::new(404, "unknown_route", format!("there is no command {verb:?}"))),
        }
    }

    async fn open(&self, open: Open) -> Answer<Value> {
        let mut opening = open.subjects.into_iter().fold(self.opening(), Opening::subject);
        opening = open.turns.into_iter().fold(opening, Opening::turns);
        opening = open.turns_per_task.into_iter().fold(opening, Opening::turns_per_task);
        opening = open.deadline_ms.map(Duration::from_millis).into_iter().fold(opening, Opening::deadline);
        let conversation = self.reason.iter().fold(opening, Opening::reason).open().await?;
        Ok(json!(ConversationView::from(&conversation.state().await?)))
    }

    async fn record(&self, record: Record) -> Answer<Value> {
        let Record { name, value, share, on_request, sensitive, source } = record;
        self.require_agents(share.iter().chain(&on_request).flatten())?;
        let name = typed::composed(&name);
        let mut fact = source.into_iter().fold(Fact::new(&name, value), Fact::source);
        if share.is_some() || on_request.is_some() {
            fact = share.into_iter().flatten().fold(fact.withheld(), Fact::share);
            fact = on_request.into_iter().flatten().fold(fact, Fact::on_request);
        }
        if sensitive {
            fact = fact.sensitive();
        }
        let conversation = self.opening().open().await?;
        let version = self.sign(conversation.record(fact)).await?;

        let state = conversation.state().await?;
        let fact = state.recorded_facts().get(name.as_str()).cloned().unwrap_or_default();
        let told = Told::of(&state).agents.into_iter();
        let stale = told.filter(|(_, told)| told.facts.iter().any(|fact| fact.name == name.as_str() && fact.stale));
        Ok(json!({
            "conversation": state.id,
            "name": name,
            "version": version,
            "share": fact.release.share,
            "on_request": fact.release.on_request,
            "sensitive": fact.sensitive,
            "stale": stale.map(|(agent, _)| agent).collect::<Vec<_>>(),
        }))
    }

    async fn send(&self, message: Message) -> Answer<Value> {
        let Message { agent, question, text, parts, artifacts, task, new, no_wait, confirm, .. } = message;
        self.require_agents(&agent)?;
        let mut parts = text.map(Part::text).into_iter().chain(parts);
        let first = parts.next().or_else(|| (!artifacts.is_empty() || confirm.is_some()).then(|| Part::text("")));
        let first = first.ok_or_else(|| Problem::invalid("the message is empty").hint("Give `text` or `parts`."))?;
        let mut sending = match (agent, question, task, new) {
            (Some(agent), None, None, false) if confirm.is_some() => self.get().await?.send(agent, first),
            (Some(agent), None, None, false) => self.opening().open().await?.send(agent, first),
            (Some(agent), None, None, true) => self.opening().open().await?.send(agent, first).new_task(),
            (Some(agent), None, Some(task), false) => self.get().await?.send(agent, first).task(task),
            (None, Some(question), None, false) => self.get().await?.answer(question, first),
            _ => {
                return Err(Problem::invalid("give `question` alone, or `agent` with at most one of `task` and `new`"));
            }
        };
        sending = artifacts.into_iter().fold(parts.fold(sending, Sending::part), Sending::artifact);
        sending = confirm.into_iter().fold(sending, Sending::confirm);
        sending = message.metadata.into_iter().fold(sending, |sending, (key, value)| sending.metadata(key, value));
        sending = message.headers.into_iter().fold(sending, |sending, (name, value)| sending.header(name, value));
        sending = message.extensions.into_iter().fold(sending, Sending::extension);
        sending = message.accepted_output_modes.into_iter().fold(sending, Sending::accept);
        // A service stays to read the stream, which may hold more than the task keeps.
        if no_wait && self.visit.ledger.0.on_demand {
            sending = sending.detached();
        }
        sending = self.reason.iter().fold(self.key.iter().fold(sending, Sending::key), Sending::reason);
        let pending = sending.by(&self.actor).start().await?;
        if no_wait {
            Ok(json!(pending.delivered().await?))
        } else {
            self.report(pending.turn(), pending.outcome().await?).await
        }
    }

    async fn wait(&self, Wait { turn }: Wait) -> Answer<Value> {
        self.report(turn, self.get().await?.outcome(turn).await?).await
    }

    /// The last turn that followed from `first`. While that is queued behind an escalated turn, the outcome is that
    /// other turn's, and a caller must not take its ids for their own.
    async fn report(&self, first: TurnNumber, outcome: Outcome) -> Answer<Value> {
        let (rested, Outcome::Escalated(_)) = (outcome.turn(), &outcome) else { return Ok(json!(outcome.turn())) };
        let state = self.state().await?;
        let own: Vec<_> = std::iter::successors(state.turn(first), |turn| state.turn(turn.next?)).collect();
        let blocked = own.last().filter(|_| own.iter().all(|turn| turn.number != rested.turn));
        Ok(blocked.map_or_else(
            || json!(rested),
            |turn| {
                let mut document = json!(turn.view(&state));
                document["blocked_by"] = json!(rested.escalation);
                document
            },
        ))
    }

    async fn resolve(&self, settle: Settle) -> Answer<Value> {
        let how = match (settle.resend, settle.drop, settle.task) {
            (true, false, None) => Resolve::Resend,
            (false, true, None) => Resolve::Drop,
            (false, false, Some(task)) => Resolve::Task(task.into()),
            _ => return Err(Problem::invalid("give exactly one of `resend`, `drop` and `task`")),
        };
        let conversation = self.get().await?;
        self.report(settle.turn, self.sign(conversation.resolve(settle.turn, how)).await?).await
    }

    async fn extend(&self, Extend { turns, deadline_ms }: Extend) -> Answer<Value> {
        if turns.is_none() && deadline_ms.is_none() {
            return Err(Problem::invalid("give `turns`, `deadline_ms` or both"));
        }
        let (conversation, time) = (self.get().await?, Duration::from_millis(deadline_ms.unwrap_or(0)));
        let extension = conversation.extend_with(turns.unwrap_or(0), time, |turn, outcome| (turn, outcome));
        let (mut turns, mut decisive) = (Vec::new(), None);
        // As with `send`, the document is a turn: one that needs a person before one that failed, before any other.
        for (held, outcome) in self.sign(extension).await? {
            let TurnView { escalation, state, .. } = outcome.turn();
            let failed =
                matches!(state, TurnState::Failed | TurnState::Rejected | TurnState::Canceled | TurnState::NotSent);
            decisive = decisive.max(Some((escalation.is_some(), failed, turns.len())));
            turns.push(self.report(held, outcome).await?);
        }
        let state = conversation.state().await?;
        let mut document =
            decisive.map_or_else(|| json!({"conversation": state.id}), |(.., index)| turns[index].clone());
        document["turns"] = json!(turns);
        (document["budget"], document["deadline"]) = (json!(state.budget), json!(state.deadline));
        Ok(document)
    }

    async fn cancel(&self, Cancel { agent, task }: Cancel) -> Answer<Value> {
        let conversation = self.get().await?;
        let result = self.sign(conversation.cancel(&agent, &task)).await?;
        let state = conversation.state().await?.task(&agent, &task).map(|task| task.state);
        Ok(json!({"conversation": self.id, "agent": agent, "task_id": task, "cancel": result, "state": state}))
    }

    async fn end(&self, finish: Finish) -> Answer<Value> {
        let end = [End::Done, End::Abandoned, End::Escalated].into_iter().find(|end| finish.r#as == Status::from(*end));
        let end = end.ok_or_else(|| Problem::invalid("`as` must be done, abandoned or escalated"))?;
        let conversation = self.get().await?;
        Ok(json!(self.sign(conversation.end(end)).await?))
    }

    async fn hold(&self, Hold { release }: Hold) -> Answer<Value> {
        let conversation = self.get().await?;
        self.sign(conversation.hold(!release)).await?;
        Ok(json!({"conversation": self.id, "held": conversation.state().await?.held}))
    }

    /// One agent that cannot be read does not hide what the others say.
    async fn remote(&self, _: Nothing) -> Answer<Value> {
        let (conversation, mut remote) = (self.get().await?, Map::new());
        for agent in conversation.state().await?.threads().keys().cloned() {
            let seen = match conversation.remote(&agent).await {
                Err(Error::Agent { detail, .. }) => json!({"tasks": null, "error": detail}),
                tasks => json!({"tasks": tasks?, "error": null}),
            };
            remote.insert(agent.to_string(), seen);
        }
        Ok(json!({"conversation": self.id, "remote": remote}))
    }

    /// A mistyped name should not leave an empty conversation behind.
    fn require_agents<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Answer<()> {
        Ok(names.into_iter().try_for_each(|name| self.visit.ledger.0.engine.link(name).map(drop))?)
    }

    fn opening(&self) -> Opening {
        self.visit.ledger.conversation(&self.id).by(&self.actor)
    }

    async fn get(&self) -> Answer<Conversation> {
        Ok(self.visit.ledger.get(&self.id).await?)
    }

    /// From the log, which answers even while the engine stops.
    async fn state(&self) -> Answer<projections::Conversation> {
        let id = self.id.clone();
        self.visit.read(move |_, reader| Ok(reader.conversation(&id)?.unwrap_or_default())).await
    }

    fn sign<T>(&self, command: Command<T>) -> Command<T> {
        self.reason.iter().fold(self.key.iter().fold(command, Command::key), Command::reason).by(&self.actor)
    }
}

async fn recover(visit: &Visit, _: Nothing) -> Answer<Value> {
    let recovery = visit.ledger.recover().await?;
    let document = visit.read(move |visit, reader| {
        let (mut turns, mut expired) = (Vec::new(), Vec::new());
        for turn in &recovery.turns {
            turns.extend(reader.conversation(&turn.conversation)?.map(|state| shown(turn, &visit.mask(&state))));
        }
        for id in &recovery.expired {
            expired.extend(reader.conversation(id)?.map(|state| visit.mask(&state).mask_text(id)));
        }
        let inbox = reader.inbox()?.conversations;
        let escalated = Waiting::across(&inbox).into_iter();
        let escalated = escalated.filter(|(it, state)| state.turn(it.turn).is_some_and(|it| it.escalation.is_some()));
        let escalations: Vec<_> = escalated.map(|(waiting, state)| inbox_item(visit, &waiting, state)).collect();
        Ok(json!({"turns": turns, "expired": expired, "escalations": escalations}))
    });
    document.await
}

async fn erase(visit: &Visit, erase: Erase, actor: String) -> Answer<Value> {
    let selection = match (erase.conversation, erase.subject, erase.ended_before) {
        (Some(id), None, None) => Selection::Conversation(id),
        (None, Some(subject), None) => Selection::Subject(subject),
        (None, None, Some(time)) => Selection::EndedBefore(time),
        _ => return Err(Problem::invalid("give exactly one of `conversation`, `subject` and `ended_before`")),
    };
    let asked = selection.clone();
    let foreseen = visit.read(move |visit, reader| {
        let receipt = reader.erasure(&asked).map_err(|error| match error {
            crate::audit::AuditError::Log(error) => Error::Log(error),
            _ => Error::UnknownConversation,
        })?;
        let masks = if visit.caller.rights == Rights::Own { BTreeMap::new() } else { reader.masks(&receipt)? };
        Ok((receipt, masks))
    });
    let (dry_run, masks) = foreseen.await?;
    let mut document = json!(if erase.yes { visit.ledger.erase(selection).by(actor).await? } else { dry_run });
    for list in ["erased", "kept"] {
        for item in document[list].as_array_mut().into_iter().flatten() {
            if let Some(mask) = item["conversation"].as_str().and_then(|id| masks.get(id)) {
                mask.mask_view(item);
            }
        }
    }
    Ok(document)
}
