//! Going on from a conversation that was read earlier, at the cost of what is new in it.

use projections::{ConversationState, Status};

use super::{
    LeaseRole, Log,
    append::{ChainEnd, Cursor},
};
use crate::{
    error::{LogError, Result},
    format::{Frame, History, Standing, View, body::EventsOnly, index},
    store::Hint,
};

/// A conversation as of one of its records.
pub struct Earlier {
    end: ChainEnd,
    state: ConversationState,
}

impl Earlier {
    /// `state` must be the fold of the records up to `cursor`, with nothing that is not yet durable.
    pub fn of(cursor: &Cursor, state: ConversationState) -> Option<Self> {
        Some(Self { end: cursor.end.clone()?, state })
    }

    pub(super) fn stream(&self) -> u64 {
        self.end.header.stream
    }

    pub(super) fn position(&self) -> u64 {
        self.end.header.position
    }

    /// The records since. None if the whole conversation should be read instead, which also reports any fault.
    fn later_history(&self, view: View) -> Result<Option<History>> {
        let known = self.end.header;
        let tail = view.known_tail(known.stream)?;
        if tail.erased || tail.seq < known.seq {
            return Ok(None);
        }
        let mut frames = Vec::new();
        let mut position = tail.position;
        for _ in known.seq..=tail.seq {
            let frame = view.frame(position)?;
            position = frame.header.previous;
            frames.push(frame);
        }
        frames.reverse();
        let is_whole = |pair: &[Frame]| !pair[1].is_stub() && pair[1].check(view.id, Some(&pair[0])).is_ok();
        if (frames[0].header, frames[0].link) != (known, self.end.link) || !frames.windows(2).all(is_whole) {
            return Ok(None);
        }
        History::unseal::<EventsOnly>(view, frames.split_off(1), self.end.key.clone()).map(Some)
    }
}

/// A stream's state and the end of its chain, read from its start or from an `earlier` state.
pub(super) fn fold(view: View, stream: u64, earlier: Option<Earlier>) -> Result<(ConversationState, Option<ChainEnd>)> {
    let later = earlier.as_ref().map(|earlier| earlier.later_history(view)).transpose()?.flatten();
    let (history, state, end) = match earlier.zip(later) {
        Some((Earlier { end, state }, later)) => (later, state, Some(end)),
        None => (view.events(stream)?, ConversationState::default(), None),
    };
    let state = history.fold_into(state)?;
    let key = history.key;
    Ok((state, history.frames.last().map(|last| ChainEnd { header: last.header, link: last.link, key }).or(end)))
}

impl Log {
    /// Whether a conversation that was put aside at `cursor` can go on from there with nothing read.
    ///
    /// Beside replicas it never can: reading what is new takes the same one round trip that asking would.
    pub fn is_unchanged(&self, cursor: &Cursor) -> Result<bool> {
        let (LeaseRole::Alone, Some(stream)) = (cursor.role, cursor.stream()) else {
            return Ok(false);
        };
        let position = cursor.position();
        self.reader.view(|view| {
            Ok(view.known_tail(stream)?.position == position && view.note(index::RESTORED)? <= Some(position))
        })
    }

    /// Those of these streams that are no longer open conversations.
    pub async fn ended_among(&self, streams: Vec<u64>) -> Result<Vec<u64>> {
        let ended = move |view: View| {
            view.tables.expect(Hint::Tails(&streams))?;
            let mut ended = Vec::new();
            for &stream in &streams {
                let status = view.tail(stream)?.map(|tail| tail.standing.status);
                ended.extend((status != Some(Standing::code(Status::Open))).then_some(stream));
            }
            Ok::<_, LogError>(ended)
        };
        self.look_up(ended).await
    }
}
