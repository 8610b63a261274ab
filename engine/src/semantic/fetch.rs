//! Downloads the model, when asked to and never otherwise.

use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};

use super::{MODEL, ModelError, model};
use crate::{Tls, log::hex};

/// Each file with its size and SHA-256. The threshold holds for these very weights.
const FILES: [(&str, usize, &str); 3] = [
    (model::CONFIG, 612, "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41"),
    (model::TOKENIZER, 466_247, "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037"),
    (model::WEIGHTS, 90_868_376, "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
];

const SILENCE: Duration = Duration::from_secs(60);

/// Downloads the model into `dir`, from [`HUB`](super::HUB) or a mirror of it, and gives the files that it wrote.
///
/// Each file is checked against a digest built into this crate. One that is already there and right is kept.
pub async fn fetch(hub: &str, dir: impl AsRef<Path>) -> Result<Vec<PathBuf>, ModelError> {
    let (dir, mut written) = (dir.as_ref(), Vec::new());
    fs::create_dir_all(dir).map_err(|error| ModelError::file(dir, error))?;
    for (file, size, digest) in FILES {
        let is_right = |bytes: &[u8]| hex::encode(&Sha256::digest(bytes)) == digest;
        let path = dir.join(file);
        if fs::read(&path).is_ok_and(|bytes| is_right(&bytes)) {
            continue;
        }
        let url = format!("{}/{MODEL}/resolve/main/{file}", hub.trim_end_matches('/'));
        let failed = |detail| ModelError::Download { file, detail };
        let bytes = download(&url, size).await.map_err(|error| failed(root_cause(&*error)))?;
        if !is_right(&bytes) {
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
    let tls = Tls::default().client_config(true)?;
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
