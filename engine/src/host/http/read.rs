//! A request's parameters, checked field by field. Protobuf's JSON is read in all the forms that it allows.

use log::hosted::Wanted;
use projections::{
    Part, TaskId, TaskState, Timestamp,
    hosted::{HostedMessage, Role},
};
use serde_json::{Map, Value};

use super::{problem::Problem, write::STATES};
use crate::{api::check, host::service::Incoming};

const MOST_PARTS: usize = 1000;
const MOST_REFERENCES: usize = 32;
const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 100;

type Result<T> = std::result::Result<T, Problem>;

/// An object in a request, and where in the request it is.
pub(super) struct Fields {
    path: String,
    fields: Map<String, Value>,
}

pub(super) struct List {
    pub context: Option<String>,
    pub wanted: Wanted,
    pub history: Option<usize>,
    pub artifacts: bool,
}

impl Fields {
    pub fn of(path: &str, value: Value) -> Result<Self> {
        let fields = match value {
            Value::Null => Map::new(),
            Value::Object(fields) => fields,
            _ => return Err(Problem::Invalid(path.to_owned(), "must be an object".to_owned())),
        };
        Ok(Self { path: if path == "params" { String::new() } else { format!("{path}.") }, fields })
    }

    /// The message, whether to answer at once, and how much history to show.
    pub fn send(mut self, bytes: usize) -> Result<(Incoming, bool, Option<usize>)> {
        let mut configuration = self.object("configuration")?;
        if configuration.take("taskPushNotificationConfig").is_some() {
            return Err(Problem::NoPush);
        }
        let (immediate, history) = (configuration.flag("returnImmediately")?, configuration.count("historyLength")?);

        let mut fields = self.object("message")?;
        let id = fields.required_id("messageId")?;
        if !fields.take("role").is_some_and(|role| role == "ROLE_USER" || role == 1) {
            return Err(fields.invalid("role", "must be ROLE_USER"));
        }
        let parts = fields.items("parts", MOST_PARTS)?.into_iter().enumerate();
        let parts = parts.map(|(index, part)| Self::of(&format!("message.parts[{index}]"), part)?.part());
        let mut message = HostedMessage::new(id, Role::User, parts.collect::<Result<_>>()?);
        if message.parts.is_empty() {
            return Err(fields.invalid("parts", "must have at least one part"));
        }
        for reference in fields.items("referenceTaskIds", MOST_REFERENCES)? {
            message.references.extend(fields.as_id("referenceTaskIds", reference)?.map(TaskId::from));
        }
        let (metadata, extensions) = (fields.object("metadata")?.fields, fields.items("extensions", MOST_PARTS)?);
        if !extensions.iter().all(Value::is_string) {
            return Err(fields.invalid("extensions", "must be a list of URIs"));
        }
        message.extra.extend((!metadata.is_empty()).then(|| ("metadata".to_owned(), metadata.into())));
        message.extra.extend((!extensions.is_empty()).then(|| ("extensions".to_owned(), extensions.into())));
        let (context, task) = (fields.id("contextId")?.map(Into::into), fields.id("taskId")?.map(Into::into));
        Ok((Incoming { context, task, message, bytes }, immediate, history))
    }

    /// A task's id, and how much history to show.
    pub fn task(mut self) -> Result<(TaskId, Option<usize>)> {
        Ok((self.required_id("id")?.into(), self.count("historyLength")?))
    }

    pub fn list(mut self) -> Result<List> {
        let limit = self.count("pageSize")?.unwrap_or(DEFAULT_PAGE);
        if !(1..=LARGEST_PAGE).contains(&limit) {
            return Err(self.invalid("pageSize", &format!("must be from 1 to {LARGEST_PAGE}")));
        }
        let after = self.parsed("pageToken", "is not one that this agent gave", |token| {
            u128::from_str_radix(token, 16).ok().filter(|_| token.len() == 32).map(u128::to_be_bytes)
        })?;
        let since =
            self.parsed("statusTimestampAfter", "must be an RFC 3339 time", |it| it.parse::<Timestamp>().ok())?;
        let wanted =
            Wanted { state: self.state()?, since: since.unwrap_or_default(), after, limit, ..Wanted::default() };
        let (history, artifacts) = (self.count("historyLength")?, self.flag("includeArtifacts")?);
        Ok(List { context: self.id("contextId")?, wanted, history, artifacts })
    }

    fn state(&mut self) -> Result<Option<TaskState>> {
        let Some(value) = self.take("status") else { return Ok(None) };
        let is = |name: &str, number: usize| value == name || as_count(&value) == Some(number);
        if is("TASK_STATE_UNSPECIFIED", 0) || value == "" {
            return Ok(None);
        }
        let known = STATES.iter().zip(1..).find(|((_, name), number)| is(name, *number));
        known.map(|((state, _), _)| Some(*state)).ok_or_else(|| self.invalid("status", "is not a task's state"))
    }

    fn part(mut self) -> Result<Part> {
        let mut known = Map::new();
        // Null is a value that data can have.
        known.extend(self.fields.remove_entry("data"));
        for name in ["text", "raw", "url"] {
            known.extend(self.text(name)?.map(|text| (name.to_owned(), text.into())));
        }
        if known.len() > 1 {
            known.retain(|_, value| !value.is_null());
        }
        if known.len() != 1 {
            let path = self.path.trim_end_matches('.').to_owned();
            return Err(Problem::Invalid(path, "must have exactly one of text, raw, url and data".to_owned()));
        }
        for name in ["filename", "mediaType"] {
            known.extend(self.text(name)?.filter(|text| !text.is_empty()).map(|text| (name.to_owned(), text.into())));
        }
        let metadata = self.object("metadata")?.fields;
        known.extend((!metadata.is_empty()).then(|| ("metadata".to_owned(), metadata.into())));
        let (has_bytes, part) = (known.contains_key("raw"), Part::from(known));
        if has_bytes && part.to_bytes().is_none() { Err(self.invalid("raw", "must be base64")) } else { Ok(part) }
    }

    /// The field with this name, or with the name that it has in protobuf.
    fn take(&mut self, name: &str) -> Option<Value> {
        let snake_case = || -> String {
            name.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect()
        };
        self.fields.remove(name).or_else(|| self.fields.remove(&snake_case())).filter(|value| !value.is_null())
    }

    fn invalid(&self, name: &str, problem: &str) -> Problem {
        Problem::Invalid(format!("{}{name}", self.path), problem.to_owned())
    }

    fn object(&mut self, name: &str) -> Result<Self> {
        Self::of(&format!("{}{name}", self.path), self.take(name).unwrap_or_default())
    }

    fn items(&mut self, name: &str, most: usize) -> Result<Vec<Value>> {
        match self.take(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) if items.len() <= most => Ok(items),
            Some(_) => Err(self.invalid(name, &format!("must be a list of at most {most}"))),
        }
    }

    fn text(&mut self, name: &str) -> Result<Option<String>> {
        match self.take(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(self.invalid(name, "must be a string")),
        }
    }

    fn parsed<T>(&mut self, name: &str, problem: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let text = self.text(name)?.filter(|text| !text.is_empty());
        text.map(|text| parse(&text).ok_or_else(|| self.invalid(name, problem))).transpose()
    }

    fn id(&mut self, name: &str) -> Result<Option<String>> {
        self.take(name).map_or(Ok(None), |value| self.as_id(name, value))
    }

    fn required_id(&mut self, name: &str) -> Result<String> {
        self.id(name)?.ok_or_else(|| self.invalid(name, "is required"))
    }

    /// An empty one is protobuf's way to leave it out.
    fn as_id(&self, name: &str, value: Value) -> Result<Option<String>> {
        match value {
            Value::String(id) if id.is_empty() => Ok(None),
            Value::String(id) => match check::name("", &id) {
                Ok(()) => Ok(Some(id)),
                Err(error) => Err(self.invalid(name, error.to_string().trim_start())),
            },
            _ => Err(self.invalid(name, "must be a string")),
        }
    }

    fn count(&mut self, name: &str) -> Result<Option<usize>> {
        let count = self.take(name).map(|value| as_count(&value));
        count.map(|count| count.ok_or_else(|| self.invalid(name, "must be a whole number, 0 or more"))).transpose()
    }

    fn flag(&mut self, name: &str) -> Result<bool> {
        match self.take(name) {
            Some(value) if value == true || value == "true" => Ok(true),
            Some(value) if value != false && value != "false" => Err(self.invalid(name, "must be true or false")),
            _ => Ok(false),
        }
    }
}

fn as_count(value: &Value) -> Option<usize> {
    value.as_u64().and_then(|count| count.try_into().ok()).or_else(|| value.as_str()?.parse().ok())
}
