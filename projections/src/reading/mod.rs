//! What an agent said, as a person would read it.
//!
//! Agents answer in artifacts, closing messages, working statuses or their history, whole or a token at a time, and
//! often in several of these at once. The log keeps all of it as it came. The reading is worked out here, from what
//! arrived and never from who sent it.

mod answer;
mod marks;
mod question;
mod stitch;
#[cfg(test)]
mod tests;

pub use self::{
    answer::{has_prose, is_answer, is_result, new_artifacts},
    marks::{Omission, is_attachment, is_marked_as_reasoning},
    question::{Approval, is_structured, question_text},
    stitch::{is_only_progress, is_running_text, last_utterance, prose},
};
