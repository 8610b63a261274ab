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

/// Words of ordinary business. With capitals they may be a name.
const COMMON: &str = "\
    accident account active annual answer auto basic billing booking business call cancel card case cash change \
    chat claim claims company cover daily damage data direct disabled document economy email enabled external \
    family finance fire first flight general good green help home hotel insurance internal invoice large later \
    legal letter local loss mail major message minor mobile money monthly motor office offline online order person \
    personal phone policy premium price private product property public question quote report return sales second \
    service simple single small summary support system task test text theft ticket today total transfer travel \
    update user water weekly work yearly";

/// The names of values that sort things into kinds, and so are chosen from ordinary words.
const KINDS: &str = "\
    action category channel class decision department format kind level method mode outcome phase plan priority \
    queue reason result risk role route severity stage state status step team tier topic type verdict workflow";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

/// Whether it has only the words for a state, or is one word in small letters that is common or that its label shows to
/// be a kind. Any other word may be a person or a place, however it is written.
pub(crate) fn is_everyday(label: &str, text: &str) -> bool {
    let is_plain = text.chars().all(char::is_lowercase) && text.chars().count() <= LONGEST_WORD;
    let is_kind = label.rsplit([' ', '_', '-', '.']).next().is_some_and(|last| is_among(KINDS, last));
    (is_plain && (is_kind || is_among(COMMON, text))) || text.split([' ', '_', '-']).all(|word| is_among(STATES, word))
}
