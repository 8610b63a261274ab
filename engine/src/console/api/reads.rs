//! What can be read. Each route has a type for its parameters, a type for its result, and one function between them.

use axum::{Extension, Json, extract::Path, routing::get};
use log::{Filter, InboxFilter, Reader, Unreadable};
use projections::{
    AgentChange, AgentName, ConversationState, Had, Label, Record, Status, Timestamp,
    finder::Mask,
    stats::Stats,
    told::Told,
    view::{Brief, FullView, IdMatch, Waiting},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Api,
    masked::{self, InboxItem, Masked},
    openapi,
};
use crate::{
    audit::{Inquiry, WhoKnows},
    console::{
        Problem,
        problem::Handled,
        visit::{self, Visit},
    },
};

const DEFAULT_LIMIT: usize = 50;
const GREATEST_LIMIT: usize = 1000;

impl Api {
    /// `read` is given the conversation's id if the path has one, and otherwise an empty text.
    pub(super) fn read<Query, Response>(
        mut self,
        path: &str,
        read: fn(&Visit, &Reader, &str, Query) -> Handled<Response>,
    ) -> Self
    where
        Query: DeserializeOwned + JsonSchema + Send + 'static,
        Response: Serialize + JsonSchema + Send + 'static,
    {
        let parameters = self.read_parameters::<Query>(path);
        let gives = self.openapi.json_of::<Response>();
        let names = self.openapi.get::<Query>(path, parameters, gives);
        let handler = move |Extension(visit): Extension<Visit>, id: Option<Path<String>>| async move {
            visit.query.allow_only(&names)?;
            let query = visit.query.parse_as()?;
            let id = id.map(|Path(id)| id).unwrap_or_default();
            reveal_if_asked(&visit, &id).await?;
            visit.read(move |visit, reader| read(visit, reader, &id, query)).await.map(Json)
        };
        self.route(path, get(handler))
    }

    pub(super) fn read_parameters<Query: JsonSchema>(&mut self, path: &str) -> Vec<serde_json::Value> {
        let mut parameters = self.openapi.query_parameters::<Query>();
        if path.contains("{id}") {
            parameters.extend(self.openapi.query_parameters::<RevealQuery>());
            parameters.push(openapi::parameter("id", "path", "The conversation's id."));
        }
        parameters
    }
}

/// Puts a reveal on record if the query asks for one, and says whether it does.
pub(super) async fn reveal_if_asked(visit: &Visit, id: &str) -> Handled<bool> {
    let RevealQuery { reveal: true, reason } = visit.query.parse_as()? else { return Ok(false) };
    visit.require_right_to_reveal()?;
    visit.reveal(id, reason).await.map(|()| true)
}

/// What every route on one conversation also takes.
#[derive(Deserialize, JsonSchema)]
struct RevealQuery {
    /// Whether to show sensitive values. It is for operators, and is recorded under their name.
    #[serde(default)]
    reveal: bool,
    /// Why they are revealed, for the record.
    reason: Option<String>,
}

/// A conversation's records, its state, and what to mask in them. [`Api::read`] has recorded any reveal.
pub(super) fn history(visit: &Visit, reader: &Reader, id: &str) -> Handled<(Vec<Record>, ConversationState, Mask)> {
    let records = visit::records(reader, id)?;
    let state = ConversationState::fold(&records)?;
    let RevealQuery { reveal, .. } = visit.query.parse_as()?;
    let mask = if reveal { Mask::default() } else { visit.mask(&state) };
    Ok((records, state, mask))
}

pub(super) fn page_length(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_LIMIT).clamp(1, GREATEST_LIMIT)
}

// It is a type of its own so that a query's labels are not split at commas or put in lower case.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(with = "Vec<String>", inline)]
struct LabelList(Vec<Label>);

/// Lists conversations, newest first.
#[derive(Deserialize, JsonSchema)]
pub(in crate::console) struct ListQuery {
    /// Only those with one of these statuses. Several may be joined with commas.
    #[serde(default)]
    status: Vec<Status>,
    /// Only those that have a thread with this agent.
    agent: Option<String>,
    /// Only those with this label, as KEY=VALUE. It may be repeated, and all must match.
    #[serde(default)]
    label: LabelList,
    /// Only those that hold this person's data.
    subject: Option<String>,
    /// Only those that ever had all of these. Several may be joined with commas.
    #[serde(default)]
    had: Vec<Had>,
    /// Only those that were active at or after this time.
    since: Option<Timestamp>,
    /// Only those that were opened at or before this time.
    until: Option<Timestamp>,
    /// The most to list: 50 by default, and at most 1000.
    limit: Option<usize>,
    /// The `next` of the page before.
    page: Option<u64>,
}

impl ListQuery {
    pub fn into_filter(self) -> Filter {
        let mut filter = Filter::default().limit(page_length(self.limit));
        filter = self.status.into_iter().fold(filter, Filter::status);
        filter = self.agent.into_iter().fold(filter, Filter::agent);
        filter = self.label.0.iter().fold(filter, |filter, label| filter.label(&label.key, &label.value));
        filter = self.subject.into_iter().fold(filter, Filter::subject);
        filter = self.had.into_iter().fold(filter, Filter::had);
        filter = self.since.into_iter().fold(filter, Filter::since);
        filter = self.until.into_iter().fold(filter, Filter::until);
        self.page.into_iter().fold(filter, Filter::page)
    }
}

/// One page of conversations.
#[derive(Serialize, JsonSchema)]
pub(super) struct ConversationPage {
    /// Newest first.
    conversations: Vec<Masked<Brief>>,
    /// If there are more, what to give as `page`.
    next: Option<u64>,
    /// Conversations that are left out, since they cannot be read.
    unreadable: Vec<Unreadable>,
}

pub(super) fn list(visit: &Visit, reader: &Reader, _: &str, query: ListQuery) -> Handled<ConversationPage> {
    let page = reader.list(&query.into_filter())?;
    let briefs = page.conversations.iter().map(|state| Masked::new(&Brief::from(state), &visit.mask(state)));
    Ok(ConversationPage { conversations: briefs.collect(), next: page.next, unreadable: page.unreadable })
}

/// Shows a conversation, with its facts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ShowQuery {
    /// Shows it as it was after this record.
    at: Option<usize>,
}

pub(super) fn show(visit: &Visit, reader: &Reader, id: &str, query: ShowQuery) -> Handled<Masked<FullView>> {
    let (records, _, mask) = history(visit, reader, id)?;
    let records = visit::until(&records, query.at)?;
    Ok(Masked::new(&FullView::of(&ConversationState::fold(records)?, records.len()), &mask))
}

/// Gives a conversation's records.
#[derive(Deserialize, JsonSchema)]
pub(super) struct LogQuery {
    /// Starts after this record: the `next` of the page before.
    after: Option<usize>,
    /// Whether to also give the bytes sent and received.
    #[serde(default)]
    wire: bool,
    /// The most to list: 50 by default, and at most 1000.
    limit: Option<usize>,
}

/// One page of a conversation's records.
#[derive(Serialize, JsonSchema)]
pub(super) struct LogPage {
    /// The conversation's id.
    conversation: String,
    /// Oldest first.
    records: Vec<Masked<Record>>,
    /// If there are more, what to give as `after`.
    next: Option<u64>,
}

pub(super) fn log(visit: &Visit, reader: &Reader, id: &str, query: LogQuery) -> Handled<LogPage> {
    let (records, state, mask) = history(visit, reader, id)?;
    let mask = mask.across(&records);
    let rest = records.get(query.after.unwrap_or(0)..).unwrap_or_default();
    let (page, more) = rest.split_at(page_length(query.limit).min(rest.len()));
    Ok(LogPage {
        conversation: mask.mask_text(&state.id),
        records: page.iter().map(|record| masked::record(record, query.wire, &mask)).collect(),
        next: page.last().filter(|_| !more.is_empty()).map(|last| last.seq),
    })
}

/// Says what each agent was, or may have been, told.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ToldQuery {}

pub(super) fn told(visit: &Visit, reader: &Reader, id: &str, _: ToldQuery) -> Handled<Masked<Told>> {
    let (_, state, mask) = history(visit, reader, id)?;
    Ok(Masked::new(&Told::of(&state), &mask))
}

/// Lists what waits for a person, oldest first.
#[derive(Deserialize, JsonSchema)]
pub(in crate::console) struct InboxQuery {
    /// Only those that concern this agent.
    agent: Option<String>,
    /// Only those that wait for this: an escalation's reason, `question` or `authorization`.
    reason: Option<String>,
    /// Only those of conversations with this label, as KEY=VALUE. It may be repeated, and all must match.
    #[serde(default)]
    label: LabelList,
    /// The most to list: 50 by default, and at most 1000.
    limit: Option<usize>,
    /// The `next` of the page before.
    page: Option<u64>,
}

impl InboxQuery {
    pub fn into_filter(self) -> Handled<InboxFilter> {
        let reason = self.reason.as_deref().map(Waiting::reason_named).transpose();
        let reason = reason.map_err(|error| Problem::invalid(format!("`reason` cannot be read: {error}")))?;
        let mut filter =
            reason.into_iter().fold(InboxFilter::default().limit(page_length(self.limit)), InboxFilter::reason);
        filter = self.agent.into_iter().fold(filter, InboxFilter::agent);
        filter = self.label.0.iter().fold(filter, |filter, label| filter.label(&label.key, &label.value));
        Ok(self.page.into_iter().fold(filter, InboxFilter::page))
    }
}

/// One page of the inbox.
#[derive(Serialize, JsonSchema)]
pub(super) struct InboxPage {
    /// How many items pass the filters, on all pages.
    total: usize,
    /// Oldest first.
    inbox: Vec<Masked<InboxItem>>,
    /// If there are more, what to give as `page`.
    next: Option<u64>,
    /// Conversations that are left out, since they cannot be read.
    unreadable: Vec<Unreadable>,
}

pub(super) fn inbox(visit: &Visit, reader: &Reader, _: &str, query: InboxQuery) -> Handled<InboxPage> {
    let inbox = reader.waiting(&query.into_filter()?)?;
    let items = inbox.items.iter().map(|(waiting, state)| masked::inbox_item(waiting, state, &visit.mask(state)));
    Ok(InboxPage { total: inbox.total, inbox: items.collect(), next: inbox.next, unreadable: inbox.unreadable })
}

/// Finds the conversations behind an id.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FindQuery {
    /// The id of a conversation, trace, context, task or message.
    id: String,
}

/// The conversations that have an id.
#[derive(Serialize, JsonSchema)]
pub(super) struct FindResult {
    /// Each in brief.
    conversations: Vec<Masked<MatchedBrief>>,
    /// Conversations that are left out, since they cannot be read.
    unreadable: Vec<Unreadable>,
}

/// A conversation in brief, with what the id names in it.
#[derive(Serialize, JsonSchema)]
struct MatchedBrief {
    #[serde(flatten)]
    brief: Brief,
    /// What the id names.
    r#match: IdMatch,
}

pub(super) fn find(visit: &Visit, reader: &Reader, _: &str, FindQuery { id }: FindQuery) -> Handled<FindResult> {
    let page = reader.find(&id)?;
    let found = page.conversations.iter().map(|state| {
        Masked::new(&MatchedBrief { brief: state.into(), r#match: IdMatch::of(state, &id) }, &visit.mask(state))
    });
    Ok(FindResult { conversations: found.collect(), unreadable: page.unreadable })
}

/// Lists the agents that know a fact, or anything about a person.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WhoKnowsQuery {
    /// The fact's name. Give this, `subject` or both.
    fact: Option<String>,
    /// The person.
    subject: Option<String>,
}

pub(super) fn who_knows(_: &Visit, reader: &Reader, _: &str, query: WhoKnowsQuery) -> Handled<WhoKnows> {
    if query.fact.is_none() && query.subject.is_none() {
        return Err(Problem::invalid("give `fact`, `subject` or both"));
    }
    let inquiry = query.fact.into_iter().fold(Inquiry::default(), Inquiry::fact);
    Ok(reader.who_knows(&query.subject.into_iter().fold(inquiry, Inquiry::subject))?)
}

/// Says how conversations end, and counts their turns, doubts and tokens.
#[derive(Deserialize, JsonSchema)]
pub(super) struct StatsQuery {
    /// Only conversations that were active at or after this time.
    since: Option<Timestamp>,
}

/// Figures over the conversations that could be read.
#[derive(Serialize, JsonSchema)]
pub(super) struct StatsResult {
    #[serde(flatten)]
    stats: Stats,
    /// Conversations that are left out, since they cannot be read.
    unreadable: Vec<Unreadable>,
}

pub(super) fn stats(visit: &Visit, reader: &Reader, _: &str, query: StatsQuery) -> Handled<StatsResult> {
    let (mut stats, unreadable) = reader.stats(query.since)?;
    // This id is the only content among the figures.
    if let Some(doubt) = &mut stats.oldest_doubt
        && let Some(state) = reader.conversation(&doubt.conversation)?
    {
        doubt.conversation = visit.mask(&state).mask_text(&doubt.conversation);
    }
    Ok(StatsResult { stats, unreadable })
}

/// Lists the agents that can be called, and how they have changed while the ledger ran.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AgentsQuery {}

/// The agents of this process.
#[derive(Serialize, JsonSchema)]
pub(super) struct AgentList {
    /// Their names.
    agents: Vec<AgentName>,
    /// Oldest first.
    changes: Vec<AgentChange>,
}

pub(super) fn agents(visit: &Visit, reader: &Reader, _: &str, _: AgentsQuery) -> Handled<AgentList> {
    Ok(AgentList { agents: visit.ledger.agents(), changes: reader.agent_changes()? })
}
