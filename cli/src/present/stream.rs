//! A reply, printed as it arrives.

use a2a_ledger::{
    ConversationState, Part, Progress,
    audit::story::Quote,
    view::{Mask, TurnView},
};

use crate::output::{Text, dim};

const BAR: &str = "  │ ";

#[derive(Default)]
pub struct ReplyPrinter {
    mask: Mask,
    /// The artifacts that have been printed.
    pub shown: Vec<String>,
    /// The artifact that was printed last, unless something else has been since.
    current: Option<String>,
    mid_line: bool,
}

impl ReplyPrinter {
    pub fn new(mask: Mask) -> Self {
        Self { mask, ..Self::default() }
    }

    pub fn next(&mut self, progress: Progress) -> Text {
        let mut text = Text::new();
        match progress {
            // A sensitive value can be split across chunks, so where there is one, artifacts wait until they are whole.
            Progress::Artifact { id, parts, replaces, .. } if self.mask.is_empty() => {
                if replaces || self.current.as_ref() != Some(&id) {
                    let label = format!("  ┌ {id}{}", if replaces { " (afresh)" } else { "" });
                    text.append(self.pause()).line(dim(label));
                    self.shown.push(id.clone());
                    self.current = Some(id);
                }
                let is_space = |part: &Part| part.as_text().is_some_and(|text| text.trim().is_empty());
                let shown = parts.iter().filter(|part| part.is_content() || is_space(part));
                shown.for_each(|part| self.part(part, &mut text));
            }
            Progress::Delayed(why) => {
                text.append(self.pause()).block(dim("  Still trying: "), dim(self.mask.mask_text(&why)));
            }
            Progress::Status(parts) => {
                text.append(self.pause()).block(dim("  … "), dim(Quote::status(&parts, &self.mask).text));
            }
            Progress::Continued(turn) => {
                let label = dim(format!("  Turn {}, automatic: ", turn.turn));
                text.append(self.pause()).hanging(label, dim(Quote::message(&turn.parts, &self.mask).text));
            }
            _ => {}
        }
        text
    }

    /// The question that an automatic turn answers, which progress does not carry.
    pub fn question_before(&mut self, conversation: &ConversationState, turn: &TurnView) -> Text {
        let mut text = self.pause();
        let earlier = turn.follows.and_then(|earlier| conversation.turn_view(earlier));
        if let Some(asked) = earlier.filter(|earlier| earlier.question_id.is_some()) {
            super::quote(&mut text, 2, &Quote::question(&asked.question_parts, &self.mask));
        }
        text
    }

    /// Ends any line that is under way, so that something else can be printed.
    pub fn pause(&mut self) -> Text {
        let mut text = Text::new();
        self.current = None;
        self.end_line(&mut text);
        text
    }

    fn part(&mut self, part: &Part, text: &mut Text) {
        let Some(words) = part.as_text() else {
            self.end_line(text);
            text.block(dim(BAR), Quote::message(std::slice::from_ref(part), &self.mask).text);
            return;
        };
        for line in words.split_inclusive('\n') {
            if !std::mem::replace(&mut self.mid_line, true) {
                text.fragment(dim(BAR));
            }
            text.fragment(line.trim_end_matches(['\r', '\n']).replace('\t', "    "));
            if line.ends_with('\n') {
                self.end_line(text);
            }
        }
    }

    fn end_line(&mut self, text: &mut Text) {
        if std::mem::take(&mut self.mid_line) {
            text.blank();
        }
    }
}
