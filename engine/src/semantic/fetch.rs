//! Downloads the model, when asked to and never otherwise.

use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use tls::Tls;

use super::{MODEL, ModelError, files};

const SILENCE: Duration = Duration::from_secs(60);

/// Downloads the model into `dir`, from [`HUB`](super::HUB) or a mirror of it, and gives the files that it wrote.
///
/// Each file is checked against a digest built into this crate. One that is already there and right is kept, and
/// any other of the same name is replaced.
pub async fn fetch(hub: &str, dir: impl AsRef<Path>) -> Result<Vec<PathBuf>, ModelError> {
    let (dir, mut written) = (dir.as_ref(), Vec::new());
    fs::create_dir_all(dir).map_err(|error| ModelError::file(dir, error))?;
    for file in files::ALL {
        let path = dir.join(file.name);
        if file.read(dir).is_ok() {
            continue;
        }
        let url = format!("{}/{MODEL}/resolve/{}/{}", hub.trim_end_matches('/'), files::REVISION, file.name);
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
