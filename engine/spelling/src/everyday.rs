//! Values that a text may well hold by chance, as the words that they are.

/// A word in small letters that is longer than this is rare enough to mean something.
const LONGEST_WORD: usize = 13;

/// What the state of a piece of work is usually called. Capitals do not make these a name.
const STATES: &str = "\
    accepted action active appeal approval approved archived assessed assessment assigned automatic awaiting basic \
    blocked booked canceled cancelled check checked closed complete completed confirmed created critical customer \
    decided decision declined default delivered denied done draft error escalated expired failed final finished for \
    fraud full high hold in inactive initial intake investigation low manual medium needs new next no none normal not \
    of on open other paid partial payment pending planned priority processed processing progress queued ready received \
    refund refunded rejected request requested resolved review reviewed running scheduled sent settled settlement \
    shipped standard start started submitted success to triage under unknown unpaid urgent valid verified waiting yes";

/// Whether it is one plain word in small letters, or has only the words for a state.
pub(crate) fn is_everyday(text: &str) -> bool {
    let is_plain = text.chars().all(char::is_lowercase) && text.chars().count() <= LONGEST_WORD;
    let is_state = |word: &str| STATES.split(' ').any(|state| state.eq_ignore_ascii_case(word));
    is_plain || text.split([' ', '_', '-']).all(is_state)
}
