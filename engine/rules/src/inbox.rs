//! Commands that name the inbox items that their giver saw. Of two that name the same item, only the first is obeyed.

use projections::{
    ConversationState, Ending, Event, Input, IssuedCommand, ItemId, Lookup, NewMessage, Reason, Record, Resolution,
    ReviewEvent, Status, StoredCommand, TurnNumber, WithInputs,
};

use super::{Ack, Decider, Refusal, caller};

impl Decider<'_> {
    pub(super) fn require_as_seen(&self, issued: &IssuedCommand) -> Result<(), Refusal> {
        let changed = issued.seen.iter().find(|item| !item.is_current(self.state));
        changed.map_or(Ok(()), |item| Err(Refusal::Overtaken { item: *item, by: None, how: CHANGED }))
    }

    /// Marks the turns that a person has set going from the inbox, since no caller may be left to hear that they fail.
    pub(super) fn attend(&mut self, issued: &IssuedCommand, ack: &Ack) {
        let turns = match (&issued.command, ack) {
            _ if issued.seen.is_empty() => return,
            // Some frameworks end the task as failed when its tool is declined.
            (StoredCommand::Send(NewMessage { confirm: Some(false), .. }), _) => return,
            (_, Ack::Turn(turn)) => std::slice::from_ref(turn),
            (_, Ack::Held(turns)) => &turns[..],
            _ => return,
        };
        for number in turns {
            // A client of the gateway follows its own turn.
            let latest = caller::latest(self.state, *number);
            if let Some(turn) = latest.filter(|it| !it.is_settled() && !it.attended && it.gateway.is_none()) {
                self.emit(Event::TurnAttended { turn: turn.number });
            }
        }
    }

    /// Puts such a turn back in the inbox if it has just failed, unless the question that it answered is back there.
    pub(super) fn escalate_failures(&mut self) {
        let failed = self.events.iter().filter_map(|event| match event {
            Event::TurnSettled { turn, ending: Ending::NotSent | Ending::Rejected | Ending::Failed, .. } => {
                self.state.turn(*turn)
            }
            _ => None,
        });
        let untold = failed.filter(|turn| {
            turn.attended
                && turn.escalation.is_none()
                && turn.next.is_none()
                && self.state.is_open()
                && self.state.waiting_questions().all(|asked| Some(asked.id) != turn.answers())
        });
        for turn in Vec::from_iter(untold.map(|turn| turn.number)) {
            self.escalate(turn, Reason::Failed);
        }
    }
}

const CHANGED: &str = "changed";

/// The record that settled or changed an item.
#[derive(Clone, Copy, Debug)]
pub struct Settlement<'a> {
    pub record: &'a Record,
    /// None if it was an agent's news or the time that did.
    pub command: Option<&'a IssuedCommand>,
}

impl<'a> Settlement<'a> {
    /// Searches a conversation's records. None if the item still waits, or never did.
    pub fn of(item: ItemId, records: &'a [Record]) -> Option<Self> {
        let mut state = ConversationState::default();
        let mut has_waited = false;
        for record in records {
            state.apply_record(record).ok()?;
            if item.is_current(&state) {
                has_waited = true;
            } else if has_waited {
                return Some(Self { record, command: cause(record) });
            }
        }
        None
    }

    /// What was done to the item, as in "it was dropped".
    pub fn how(&self) -> &'static str {
        match self.command.map(|issued| &issued.command) {
            Some(StoredCommand::Send(_)) => "answered",
            Some(StoredCommand::Resolve { resolution: Resolution::Resend, .. }) => "resent",
            Some(StoredCommand::Resolve { resolution: Resolution::Drop, .. }) => "dropped",
            Some(StoredCommand::Resolve { resolution: Resolution::Adopt(_), .. }) => "found",
            Some(StoredCommand::Approve { .. }) => "approved",
            Some(StoredCommand::Deny { .. }) => "denied",
            Some(StoredCommand::Extend { .. }) => "given more turns",
            Some(StoredCommand::Cancel { .. }) => "canceled",
            Some(StoredCommand::End(_)) => "ended with its conversation",
            _ => CHANGED,
        }
    }

    /// The turn whose outcome tells what came of it: the one that it accepted, or else the item's own.
    pub fn turn(&self, item: ItemId) -> TurnNumber {
        let accepted = self.record.events.iter().find_map(|event| match event {
            Event::TurnAccepted { turn, .. } => Some(*turn),
            _ => None,
        });
        accepted.unwrap_or(item.turn())
    }

    /// What to tell someone who acted on the item too late.
    pub fn refusal(&self, item: ItemId) -> Refusal {
        Refusal::Overtaken { item, by: self.command.map(|issued| issued.actor.clone()), how: self.how() }
    }
}

/// A command that comes late is on record for the expiry that it set off, which is not its giver's doing.
fn cause(record: &Record) -> Option<&IssuedCommand> {
    let is_expiry = |event: &Event| {
        matches!(
            event,
            Event::Ended { status: Status::Expired } | Event::Review { event: ReviewEvent::ApprovalExpired, .. }
        )
    };
    let command = record.inputs().iter().find_map(|input| match input {
        Input::Command(issued) => Some(issued),
        _ => None,
    });
    command.filter(|_| !record.events.iter().any(is_expiry))
}
