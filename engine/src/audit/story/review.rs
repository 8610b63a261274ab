//! The entries for a turn's review: the policy's verdict, and who approved or denied what.

use projections::{Event, Lookup, ReviewEvent, TurnNumber, Verdict};

use super::{EntryKind, Flow, Quote, narrator::Narrator};

impl Narrator<'_> {
    pub(super) fn tell_review(&mut self, number: TurnNumber, event: &ReviewEvent) -> Option<()> {
        let turn = self.state.turn(number)?;
        let review = turn.review.as_ref()?;
        match event {
            ReviewEvent::Drafted { .. } if review.drafts > 1 => {
                self.about(number, EntryKind::Step, Flow::Engine, format!("Turn {number} has a new draft"))
                    .detail("no earlier verdict or approval counts for it");
                // A wait that goes on makes no new request, which would have shown the draft.
                let is_request = |event: &Event| match event {
                    Event::Review { turn, event: ReviewEvent::ApprovalRequested { .. } } => *turn == number,
                    _ => false,
                };
                if review.expires_at.is_some() && !self.record.events.iter().any(is_request) {
                    self.tell_request(number);
                }
            }
            ReviewEvent::Judged { verdict } => {
                let (kind, verb, why) = match verdict {
                    Verdict::Deny(why) => (EntryKind::Failure, "denied", Some(why)),
                    Verdict::Hold(terms) => (EntryKind::Step, "held", Some(&terms.why)),
                    _ => (EntryKind::Step, "allowed", None),
                };
                let entry = self.about(number, kind, Flow::Engine, format!("The policy {verb} turn {number}"));
                entry.details.extend(why.cloned());
            }
            ReviewEvent::PolicyFailed { why } => {
                self.about(number, EntryKind::Failure, Flow::Engine, format!("No verdict on turn {number}"))
                    .detail(why);
            }
            ReviewEvent::ApprovalRequested { .. } => self.tell_request(number).unwrap_or_default(),
            ReviewEvent::Decided { granted, .. } => {
                let (kind, verb) =
                    if *granted { (EntryKind::Recovery, "approved") } else { (EntryKind::Failure, "denied") };
                let draft = review.decisions.last()?.draft.as_ref();
                let entry = self.about(number, kind, Flow::FromCaller, format!("Turn {number} {verb}"));
                entry.details.extend(draft.map(|id| format!("draft {id}")));
            }
            _ => {}
        }
        Some(())
    }

    fn tell_request(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.state.turn(number)?;
        let why = &turn.review.as_ref()?.terms.as_ref()?.why;
        let draft = turn.draft_view()?;
        let quotes = Quote::draft(&draft, self.mask);
        self.about(number, EntryKind::Escalation, Flow::ToCaller, format!("Turn {number} waits for approval"))
            .detail(why)
            .detail(format!("draft {}", draft.id))
            .quotes
            .extend(quotes);
        Some(())
    }
}
