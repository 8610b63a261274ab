//! The lines of a bundle, and the hash of them that its last line signs. `docs/format.md` describes them.

use std::io::{BufRead, BufWriter, Read, Write};

use projections::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{AuditError, Checkpoint, PublicKey, hex_bytes::Hex};
use crate::{error::LogError, format::Hash};

/// In bytes. A heading is short, so a file that is no bundle is refused at once.
const LONGEST_HEADING: usize = 64 << 10;
/// Room for the largest record that a log can hold.
const LONGEST_LINE: usize = (1 << 30) + LONGEST_HEADING;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// How much of each record a bundle shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Detail {
    /// Everything, sensitive values included. It can be replayed.
    Full,
    /// Times and hashes, and the kinds of event unless it has proofs: no content, and no id that a caller or an agent
    /// chose.
    Redacted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum BundleFormat {
    #[serde(rename = "a2a-ledger bundle 1")]
    One = 1,
    #[serde(rename = "a2a-ledger bundle 2")]
    Two = 2,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum BundleLine {
    Bundle(Box<Heading>),
    Conversation {
        stream: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<String>,
        records: u64,
    },
    Record(Box<RecordLine>),
    Card {
        digest: String,
        card: Box<RawValue>,
    },
    Signature(Hex<64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Heading {
    pub format: BundleFormat,
    pub ledger: Hex<16>,
    pub public_key: PublicKey,
    pub time: Timestamp,
    pub detail: Detail,
    /// What the records' proofs lead to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RecordLine {
    /// A format 1 bundle has none.
    pub version: Option<u8>,
    pub position: u64,
    pub seq: u64,
    pub time: Timestamp,
    /// Only a format 1 bundle has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Hex<32>>,
    pub link: Hex<32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Vec<Hex<32>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kinds: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub salt: Option<Hex<32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ciphertext_hash: Option<Hex<32>>,
    /// The texts that the body names, if it names any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Vec<String>>,
    /// The stored bytes. It comes last, so that a verifier can cut them out of the line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Box<RawValue>>,
}

fn statement(format: BundleFormat, lines: Hash) -> String {
    format!("a2a-ledger bundle {}\n{}\n", format as u8, Hex(lines))
}

pub(super) fn unwritten(error: impl std::fmt::Display) -> LogError {
    LogError::io("write the bundle", error)
}

pub(super) struct LineWriter<W: Write> {
    out: BufWriter<W>,
    hash: Sha256,
}

impl<W: Write> LineWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out: BufWriter::new(out), hash: Sha256::new() }
    }

    pub fn write(&mut self, line: &BundleLine) -> Result<(), LogError> {
        let mut bytes = serde_json::to_vec(line).map_err(unwritten)?;
        bytes.push(b'\n');
        self.hash.update(&bytes);
        self.out.write_all(&bytes).map_err(unwritten)
    }

    pub fn finish(mut self, sign: impl FnOnce(&str) -> Result<Hex<64>, LogError>) -> Result<(), LogError> {
        let signature = sign(&statement(BundleFormat::Two, self.hash.clone().finalize().into()))?;
        self.write(&BundleLine::Signature(signature))?;
        self.out.flush().map_err(unwritten)
    }
}

pub(super) struct LineReader<R> {
    input: R,
    number: u64,
    /// Of all the lines before the current one, as each format hashes them.
    hashes: (blake3::Hasher, Sha256),
    current: Vec<u8>,
}

impl<R: BufRead> LineReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, number: 0, hashes: Default::default(), current: Vec::new() }
    }

    /// Reads a piece at a time, so as to stop early in what cannot be a line, such as the zeros of a cut download.
    fn read_line(&mut self) -> Result<usize, AuditError> {
        let longest = if self.hashes.0.count() == 0 { LONGEST_HEADING } else { LONGEST_LINE };
        loop {
            let start = self.current.len();
            let read = (&mut self.input).take(LONGEST_HEADING as u64).read_until(b'\n', &mut self.current);
            let read = read.map_err(|error| LogError::io("read the bundle", error))?;
            if self.current.len() > longest {
                return Err(self.bad("is longer than any that a bundle has there"));
            }
            if read == 0 || self.current.ends_with(b"\n") || self.current[start..].contains(&0) {
                return Ok(self.current.len());
            }
        }
    }

    /// Moves to the next line that is not blank, if there is one.
    pub fn advance(&mut self) -> Result<bool, AuditError> {
        // Line endings are not signed, since mail and version control change them.
        if !self.current.is_empty() {
            for part in [self.current.trim_ascii_end(), b"\n"] {
                self.hashes.0.update(part);
                self.hashes.1.update(part);
            }
        }
        loop {
            self.number += 1;
            self.current.clear();
            let read = self.read_line()?;
            // An editor may have put a byte order mark first.
            if self.number == 1 && self.current.starts_with(BOM) {
                self.current.drain(..BOM.len());
            }
            if read == 0 || !self.current.trim_ascii().is_empty() {
                return Ok(read > 0);
            }
        }
    }

    pub fn next(&mut self) -> Result<BundleLine, AuditError> {
        if !self.advance()? {
            return Err(self.bad("is missing: the file is cut short"));
        }
        serde_json::from_slice(&self.current)
            .map_err(|_| self.bad("was changed, or is not in a form that this release knows"))
    }

    /// What the current line signs, if it is the last.
    pub fn statement(&self, format: BundleFormat) -> String {
        match format {
            BundleFormat::One => statement(format, self.hashes.0.finalize().into()),
            BundleFormat::Two => statement(format, self.hashes.1.clone().finalize().into()),
        }
    }

    pub fn bad(&self, problem: &'static str) -> AuditError {
        AuditError::BadBundle { line: self.number, problem }
    }
}
