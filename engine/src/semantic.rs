//! Recognises a question that is asked again in other words, with a sentence embedding model.
//!
//! The model is [`MODEL`]. It runs on the CPU, in this process, so no question leaves the machine. Its verdicts are
//! recorded, and replay needs no model.

mod contrast;
mod fetch;
mod model;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use self::fetch::fetch;
use self::model::Model;
use crate::rules::repeats::same_question;

/// The model that the threshold was chosen for, as the Hugging Face hub names it.
pub const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// Where [`fetch()`] finds the model, unless you have a mirror.
pub const HUB: &str = "https://huggingface.co";

/// The least cosine similarity of a repeat: 0.02 above the closest near miss that the model judges in the tuning pairs.
const THRESHOLD: f32 = 0.72;

/// Compares questions by meaning. Clones share one copy of the model.
#[derive(Clone)]
pub struct Matcher(Arc<Model>);

impl Matcher {
    /// Loads the model from a folder that holds its `config.json`, `tokenizer.json` and `model.safetensors`.
    ///
    /// It blocks while it reads about 90 MB, and never uses the network: see [`fetch()`].
    pub fn load(dir: impl AsRef<Path>) -> Result<Self, ModelError> {
        Model::load(dir.as_ref()).map(|model| Self(Arc::new(model)))
    }

    /// The index of the first of `earlier` that means the same as `later`.
    ///
    /// It blocks while the model runs. A question that the model cannot read is judged by its words alone.
    pub fn repeats(&self, later: &str, earlier: &[String]) -> Option<usize> {
        let embedded = std::cell::LazyCell::new(|| self.0.embed(later));
        earlier.iter().position(|earlier| {
            let similarity = || Some(model::similarity(embedded.as_ref()?, &self.0.embed(earlier)?));
            same_question(earlier, later)
                || (!contrast::differ(earlier, later) && similarity().is_some_and(|cosine| cosine >= THRESHOLD))
        })
    }
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matcher").finish_non_exhaustive()
    }
}

/// Why the model could not be loaded or fetched.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// One of its files is missing, damaged or cannot be written.
    #[error("cannot use the model file {}: {detail}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        detail: String,
    },
    /// The hub did not give one of its files, or gave another than the one that was measured.
    #[error("cannot download the model's {file}: {detail}")]
    #[non_exhaustive]
    Download {
        /// The file's name.
        file: &'static str,
        /// What went wrong.
        detail: String,
    },
}

impl ModelError {
    fn file(path: &Path, detail: impl fmt::Display) -> Self {
        // Candle adds a backtrace to its messages when backtraces are on.
        Self::File { path: path.to_owned(), detail: detail.to_string().lines().next().unwrap_or_default().to_owned() }
    }
}
