//! Cuts a stream into its events: server-sent events as the HTML standard frames them, or JSON values one after another.
//!
//! Proxies relabel streams, so the first byte says which it is. The reader is our own because an event must be refused
//! while it is still arriving, to keep memory bounded.

use std::{collections::VecDeque, mem};

/// An event was larger than the limit.
#[derive(Debug, PartialEq)]
pub(crate) struct Oversized;

/// Turns bytes, cut anywhere, into the data of each event. No byte is scanned twice.
#[derive(Default)]
pub(crate) struct FrameDecoder {
    limit: usize,
    /// None until a byte has shown it.
    framing: Option<Framer>,
    events: VecDeque<Vec<u8>>,
}

enum Framer {
    Sse(SseFramer),
    Json(JsonFramer),
}

impl FrameDecoder {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes more bytes. After an error, the events that came before it can still be popped.
    pub fn push(&mut self, mut bytes: &[u8]) -> Result<(), Oversized> {
        if self.framing.is_none() {
            let is_padding = |byte: &&u8| byte.is_ascii_whitespace() || "\u{feff}\u{1e}".as_bytes().contains(byte);
            bytes = &bytes[bytes.iter().take_while(is_padding).count()..];
            self.framing = bytes.first().map(|first| match first {
                b'{' | b'[' => Framer::Json(JsonFramer::default()),
                _ => Framer::Sse(SseFramer::default()),
            });
        }
        match &mut self.framing {
            Some(Framer::Sse(events)) => events.push(bytes, self.limit, &mut self.events),
            Some(Framer::Json(values)) => values.push(bytes, self.limit, &mut self.events),
            None => Ok(()),
        }
    }

    /// Notes the end of the stream. What is left counts as an event: it may lack only its blank line, and if it was cut
    /// short, it will not parse.
    pub fn end(&mut self) {
        match &mut self.framing {
            Some(Framer::Sse(events)) => {
                events.end_line(&mut self.events);
                events.end_line(&mut self.events);
            }
            Some(Framer::Json(values)) if !values.value.is_empty() => {
                self.events.push_back(mem::take(&mut values.value));
            }
            _ => {}
        }
    }

    pub fn has_event(&self) -> bool {
        !self.events.is_empty()
    }

    /// The data of the next whole event.
    pub fn pop(&mut self) -> Option<Vec<u8>> {
        self.events.pop_front()
    }
}

#[derive(Default)]
struct SseFramer {
    line: Vec<u8>,
    data: Vec<u8>,
    name: Vec<u8>,
    after_return: bool,
}

impl SseFramer {
    fn push(&mut self, mut bytes: &[u8], limit: usize, out: &mut VecDeque<Vec<u8>>) -> Result<(), Oversized> {
        while let Some(&first) = bytes.first() {
            if mem::take(&mut self.after_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            if self.data.len() + self.line.len() + piece.len() > limit {
                return Err(Oversized);
            }
            self.line.extend_from_slice(piece);
            let Some(end) = end else { break };
            self.after_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            self.end_line(out);
        }
        Ok(())
    }

    fn end_line(&mut self, out: &mut VecDeque<Vec<u8>>) {
        let line = self.line.as_slice();
        if line.is_empty() {
            let mut data = mem::take(&mut self.data);
            data.pop();
            out.extend(is_content(&mem::take(&mut self.name), &data).then_some(data));
        } else if let Some(value) = line.strip_prefix(b"data:").or((line == b"data").then_some(&[])) {
            self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
            self.data.push(b'\n');
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.name = name.trim_ascii().to_ascii_lowercase();
        } else if line.starts_with(b"{") {
            // This stream has one JSON value to a line, and looked like SSE only because it began with a ping.
            out.push_back(line.to_vec());
        }
        self.line.clear();
    }
}

/// Whether an event is more than a ping. Data with no `{` in it counts as a ping, since it cannot be part of a reply.
fn is_content(name: &[u8], data: &[u8]) -> bool {
    let has = |word: &&str| memchr::memmem::find(name, word.as_bytes()).is_some();
    match name {
        _ if ["ping", "heartbeat", "alive"].iter().any(has) => false,
        b"error" => !data.trim_ascii().is_empty(),
        _ => data.contains(&b'{'),
    }
}

/// Objects one to a line, laid out over many, or in one array.
#[derive(Default)]
struct JsonFramer {
    value: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl JsonFramer {
    fn push(&mut self, bytes: &[u8], limit: usize, out: &mut VecDeque<Vec<u8>>) -> Result<(), Oversized> {
        for &byte in bytes {
            if self.depth == 0 && byte != b'{' {
                continue;
            }
            if self.value.len() == limit {
                return Err(Oversized);
            }
            self.value.push(byte);
            match byte {
                _ if mem::take(&mut self.escaped) => {}
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => self.depth -= 1,
                _ => {}
            }
            if self.depth == 0 {
                out.push_back(mem::take(&mut self.value));
            }
        }
        Ok(())
    }
}
