//! The model's files. The thresholds hold for these very bytes, so no others are loaded.

use std::{fs, io::Read, path::Path};

use sha2::{Digest, Sha256};

use super::{MODEL, ModelError};

/// The commit of the model's repository that has them.
pub(super) const REVISION: &str = "6f5cf0a2b59cabb106aca4c287eed12e357e90eb";

pub(super) const CONFIG: File = File {
    name: "config.json",
    size: 1090,
    sha256: "a6c616d6dabeacf90fd0e776c741d3f0f30a05533ccf0bd3b5b62e94cfaa8d57",
};
pub(super) const TOKENIZER: File = File {
    name: "tokenizer.json",
    size: 8_656_646,
    sha256: "05402ffae6dd382a8491b1d29bfc139bec5d332662e86a026f433ce54c25c202",
};
pub(super) const WEIGHTS: File = File {
    name: "model.safetensors",
    size: 368_877_646,
    sha256: "06d6fd89edd4f97816831626daafbdb0b029cf63bae8edc0bccab1d64e2e7707",
};
pub(super) const ALL: [File; 3] = [CONFIG, TOKENIZER, WEIGHTS];

pub(super) struct File {
    pub name: &'static str,
    pub size: usize,
    sha256: &'static str,
}

impl File {
    pub fn is(&self, bytes: &[u8]) -> bool {
        hex::encode(Sha256::digest(bytes)) == self.sha256
    }

    pub fn read(&self, dir: &Path) -> Result<Vec<u8>, ModelError> {
        let path = dir.join(self.name);
        let mut bytes = Vec::with_capacity(self.size + 1);
        fs::File::open(&path)
            .and_then(|file| file.take(self.size as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| ModelError::file(&path, error))?;
        if !self.is(&bytes) {
            return Err(ModelError::file(&path, format!("it is another model's, or damaged; fetch {MODEL}")));
        }
        Ok(bytes)
    }
}
