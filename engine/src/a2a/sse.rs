//! Server-sent events, as the HTML standard frames them.
//!
//! It is our own because an event must be refused while it is still arriving, to keep memory bounded.

use std::collections::VecDeque;

/// An event was larger than the limit.
#[derive(Debug, PartialEq)]
pub(super) struct Oversized;

/// Turns bytes, cut anywhere, into the data of each event. No byte is scanned twice.
#[derive(Default)]
pub(super) struct Decoder {
    limit: usize,
    line: Vec<u8>,
    data: Vec<u8>,
    after_return: bool,
    past_first_line: bool,
    events: VecDeque<Vec<u8>>,
}

impl Decoder {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes more bytes. After an error, the events that came before it can still be popped.
    pub fn push(&mut self, mut bytes: &[u8]) -> Result<(), Oversized> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            if self.data.len() + self.line.len() + piece.len() > self.limit {
                return Err(Oversized);
            }
            self.line.extend_from_slice(piece);
            let Some(end) = end else { break };
            self.after_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            self.end_line();
        }
        Ok(())
    }

    /// Notes the end of the stream. Some servers label a plain JSON error as a stream: that counts as an event.
    pub fn end(&mut self) {
        if !self.past_first_line && self.line.starts_with(b"{") {
            self.end_line();
        }
    }

    pub fn has_event(&self) -> bool {
        !self.events.is_empty()
    }

    /// The data of the next whole event.
    pub fn pop(&mut self) -> Option<Vec<u8>> {
        self.events.pop_front()
    }

    fn end_line(&mut self) {
        let mut line = self.line.as_slice();
        if !std::mem::replace(&mut self.past_first_line, true) {
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if line.starts_with(b"{") {
                self.events.push_back(line.to_vec());
            }
        }
        if line.is_empty() {
            let mut data = std::mem::take(&mut self.data);
            data.pop();
            if !data.trim_ascii().is_empty() {
                self.events.push_back(data);
            }
        } else if let Some(value) = line.strip_prefix(b"data:").or((line == b"data").then_some(&[])) {
            self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
            self.data.push(b'\n');
        }
        self.line.clear();
    }
}
