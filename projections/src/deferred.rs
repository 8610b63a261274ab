//! Large parts that stay in the log until someone asks what is in them.
//!
//! The log takes a [`Run`] of parts out of an event, and leaves their outlines: all but the text, data or bytes. It
//! later puts back either the parts, or stand-ins that fetch them on first use.
//!
//! Because a part fetches its own content, the rules, the guard and the views cannot forget to. A step that met one
//! which could not be read is never committed.

use std::{
    fmt,
    sync::{Arc, LazyLock, OnceLock},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    Event, Part,
    content::Repr,
    hosted::{self, HostEvent},
};

/// A part of this size shares its run with no other, so that reading one file does not read the next.
const ALONE_BYTES: usize = 64 << 10;

/// What a part shows while its content cannot be read. Nothing that was decided from this is ever committed.
static UNREADABLE: LazyLock<Part> =
    LazyLock::new(|| Part::data(json!({ "unreadable": "this part could not be read from the ledger" })));

/// The field that holds what a part says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Payload {
    Raw,
    Data,
    Text,
}

impl Payload {
    fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Data => "data",
            Self::Text => "text",
        }
    }

    /// It fetches nothing.
    pub fn of(part: &Part) -> Option<Self> {
        if let Repr::Deferred(deferred) = &part.0 {
            return Some(deferred.field);
        }
        let field = [Self::Raw, Self::Data].into_iter().find(|payload| part.field(payload.name()).is_some());
        field.or_else(|| part.as_text().map(|_| Self::Text))
    }
}

/// Where some neighbouring parts of one kind belong in an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// The index of the first, among the event's parts.
    first: usize,
    field: Payload,
    /// The [`Part::size`] of each, and the length of its JSON. Limits count these, so a fold needs them.
    sizes: Vec<(usize, usize)>,
}

impl Run {
    /// Takes out each run of at least `bytes`, and leaves the outlines of its parts.
    pub fn take_all(event: &mut Event, bytes: usize) -> Vec<(Self, Vec<Part>)> {
        let slots = parts_mut(event);
        let kinds: Vec<_> = slots.iter().map(|part| (Payload::of(part), part.size())).collect();
        let mut runs = Vec::new();
        let mut next = 0;
        for alike in kinds.chunk_by(|a, b| a.0 == b.0 && a.1.max(b.1) < ALONE_BYTES) {
            let first = next;
            next += alike.len();
            let sizes = alike.iter().map(|(_, size)| *size);
            if let Some(field) = alike[0].0.filter(|_| sizes.clone().sum::<usize>() >= bytes) {
                let sizes = sizes.zip(slots[first..next].iter().map(hosted::size)).collect();
                let take = |slot: &mut Part| std::mem::replace(slot, outline(slot, field));
                runs.push((Self { first, field, sizes }, slots[first..next].iter_mut().map(take).collect()));
            }
        }
        runs
    }

    /// Puts the parts back. None if they do not fit.
    pub fn put_back(&self, event: &mut Event, parts: &[Part]) -> Option<()> {
        self.slots(event).filter(|slots| slots.len() == parts.len()).map(|slots| slots.clone_from_slice(parts))
    }

    /// Puts back stand-ins, which call `fetch` when their content is asked for, until it gives the parts. None if they
    /// do not fit.
    pub fn defer(&self, event: &mut Event, fetch: Fetch) -> Option<()> {
        let run = Arc::new(Fetched { fetch, parts: OnceLock::new() });
        for (index, (slot, &(size, length))) in self.slots(event)?.iter_mut().zip(&self.sizes).enumerate() {
            let deferred =
                Deferred { outline: slot.to_fields(), field: self.field, size, length, run: run.clone(), index };
            *slot = Part(Repr::Deferred(Arc::new(deferred)));
        }
        Some(())
    }

    fn slots<'a>(&self, event: &'a mut Event) -> Option<&'a mut [Part]> {
        parts_mut(event).get_mut(self.first..)?.get_mut(..self.sizes.len())
    }
}

fn outline(part: &Part, without: Payload) -> Part {
    let others = part.fields().into_iter().flatten().filter(|(name, _)| *name != without.name());
    others.map(|(name, value)| (name.clone(), value.clone())).collect::<Map<_, _>>().into()
}

/// An event's one list of parts. Which list that is belongs to the stored format.
pub fn parts_mut(event: &mut Event) -> &mut [Part] {
    match event {
        Event::TurnAccepted { parts, .. }
        | Event::TurnSettled { reply: parts, .. }
        | Event::HistoryRead { parts, .. }
        | Event::TaskChanged { progress: parts, .. }
        | Event::ArtifactExtended { parts, .. } => parts,
        Event::ArtifactSet { artifact, .. } | Event::ArtifactFetched { artifact, .. } => &mut artifact.parts,
        Event::QuestionAsked { message, .. } => &mut message.parts,
        Event::Hosted(event) => hosted_parts_mut(event),
        _ => &mut [],
    }
}

fn hosted_parts_mut(event: &mut HostEvent) -> &mut [Part] {
    match event {
        HostEvent::Progressed { parts, .. } | HostEvent::ArtifactExtended { parts, .. } => parts,
        HostEvent::ArtifactSet { artifact, .. } => &mut artifact.parts,
        HostEvent::MessageReceived { message, .. } => &mut message.parts,
        HostEvent::Concluded { conclusion, .. } => &mut conclusion.parts,
        _ => &mut [],
    }
}

/// The [`hosted::size`] of an event, with none of its parts fetched.
pub(crate) fn size_of_event(event: &HostEvent) -> usize {
    let mut outline = event.clone();
    let mut left_out = 0;
    for part in hosted_parts_mut(&mut outline) {
        if let Repr::Deferred(deferred) = &part.0 {
            left_out += deferred.length.saturating_sub("{}".len());
            *part = Map::new().into();
        }
    }
    hosted::size(&outline) + left_out
}

/// Reads a run's parts, or gives None if they cannot be read now.
pub type Fetch = Box<dyn Fn() -> Option<Vec<Part>> + Send + Sync>;

struct Fetched {
    fetch: Fetch,
    parts: OnceLock<Vec<Part>>,
}

/// The stand-in for one part.
pub(crate) struct Deferred {
    outline: Map<String, Value>,
    field: Payload,
    pub size: usize,
    length: usize,
    run: Arc<Fetched>,
    index: usize,
}

impl Deferred {
    pub fn whole(&self) -> &Part {
        let Fetched { fetch, parts } = &*self.run;
        let parts = parts.get().or_else(|| fetch().map(|fetched| parts.get_or_init(|| fetched)));
        parts.and_then(|parts| parts.get(self.index)).unwrap_or(&UNREADABLE)
    }

    pub fn text(&self) -> Option<&str> {
        if self.field == Payload::Text { self.whole().as_text() } else { self.outline.get("text")?.as_str() }
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        if name == self.field.name() { self.whole().field(name) } else { self.outline.get(name) }
    }
}

/// Whether any of them is a stand-in, which may have to read the log.
pub fn any_deferred(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part.0, Repr::Deferred(_)))
}

/// Fetches what each stand-in stands for, which its copies then have too. False if one cannot be read.
pub fn fetch_all(parts: &[Part]) -> bool {
    parts.iter().all(Part::is_readable)
}

impl Part {
    /// Whether it is not a stand-in whose content cannot be read.
    pub(crate) fn is_readable(&self) -> bool {
        !matches!(&self.0, Repr::Deferred(deferred) if std::ptr::eq(deferred.whole(), &*UNREADABLE))
    }
}

// A fetch that panics has changed nothing here, and `Part` must keep the traits that it has always had.
impl std::panic::RefUnwindSafe for Deferred {}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deferred").field("outline", &self.outline).field("size", &self.size).finish_non_exhaustive()
    }
}
