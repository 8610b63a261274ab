//! The model's files, which are downloaded only when asked for.
//!
//! The thresholds hold for these very bytes, so no others are loaded.

use std::{
    error::Error,
    fs,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};
use tls::Tls;

use super::{MODEL, ModelError};

/// The commit of the model's repository that has them.
const REVISION: &str = "6f5cf0a2b59cabb106aca4c287eed12e357e90eb";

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

pub(super) struct File {
    pub name: &'static str,
    size: usize,
    sha256: &'static str,
}

impl File {
    fn is(&self, bytes: &[u8]) -> bool {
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

const SILENCE: Duration = Duration::from_secs(60);

/// Downloads the model into `dir`, from [`HUB`](super::HUB) or a mirror of it, and gives the files that it wrote.
///
/// Each file is checked against a digest built into this crate. One that is already there and right is kept, and
/// any other of the same name is replaced.
pub async fn fetch(hub: &str, dir: impl AsRef<Path>) -> Result<Vec<PathBuf>, ModelError> {
    let dir = dir.as_ref();
    let mut written = Vec::new();
    fs::create_dir_all(dir).map_err(|error| ModelError::file(dir, error))?;
    for file in [CONFIG, TOKENIZER, WEIGHTS] {
        let path = dir.join(file.name);
        if file.read(dir).is_ok() {
            continue;
        }
        let url = format!("{}/{MODEL}/resolve/{}/{}", hub.trim_end_matches('/'), REVISION, file.name);
        let failed = |detail| ModelError::Download { file: file.name, detail };
        let bytes = download(&url, file.size).await.map_err(|error| failed(root_cause(&*error)))?;
        if !file.is(&bytes) {
            return Err(failed("its SHA-256 is not the expected one".to_owned()));
        }
        // Under its own name a file is always whole.
        let partial = path.with_extension("partial");
        let saved = fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, &path));
        saved.map_err(|error| ModelError::file(&path, error))?;
        written.push(path);
    }
    Ok(written)
}

/// Stops reading once there is more than `size`.
async fn download(url: &str, size: usize) -> Result<Vec<u8>, Box<dyn Error + Send + Sync>> {
    let tls = tls::client_config(&Tls::default(), true)?;
    let client =
        reqwest::Client::builder().tls_backend_preconfigured(tls).connect_timeout(SILENCE).read_timeout(SILENCE);
    let mut response =
        client.build()?.get(url).send().await?.error_for_status().map_err(reqwest::Error::without_url)?;
    let mut bytes = Vec::with_capacity(size);
    while bytes.len() <= size
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
