//! Recognises a question that is asked again in other words, with an entailment model.
//!
//! The model is [`MODEL`]. It runs on the CPU, in this process, so no question leaves the machine. Its verdicts are
//! recorded, and replay needs no model.

mod contrast;
mod deberta;
mod files;
mod model;
mod request;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rules::repeats::{
    calls::{self, Remainder},
    same_question,
};

pub use self::files::fetch;
use self::model::Model;

/// The model that the thresholds were chosen for, as the Hugging Face hub names it.
pub const MODEL: &str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli";

/// Where [`fetch`] finds the model, unless you have a mirror.
pub const HUB: &str = "https://huggingface.co";

/// In a repeat, one question entails the other with more than this probability.
const SURE: f32 = 0.8;

/// The other way round needs only this much, since one wording is often a little narrower than the other.
const PLAUSIBLE: f32 = 0.1;

/// A longer message is compared by its words alone.
const MAX_BYTES: usize = 4096;

/// Compares questions by meaning. Clones share one copy of the model.
#[derive(Clone)]
pub struct Matcher(Arc<Model>);

impl Matcher {
    /// Loads the model from a folder that holds its `config.json`, `tokenizer.json` and `model.safetensors`.
    ///
    /// It blocks while it reads and checks about 380 MB, and never uses the network: see [`fetch`].
    pub fn load(dir: impl AsRef<Path>) -> Result<Self, ModelError> {
        Model::load(dir.as_ref()).map(|model| Self(Arc::new(model)))
    }

    /// The index of the first of `earlier` that means the same as `later`.
    ///
    /// It blocks while the model runs. A question that the model cannot read is judged by its words alone.
    pub fn repeats(&self, later: &str, earlier: &[String]) -> Option<usize> {
        earlier.iter().position(|earlier| same_question(earlier, later) || self.same_meaning(earlier, later))
    }

    fn same_meaning(&self, earlier: &str, later: &str) -> bool {
        if earlier.len().max(later.len()) > MAX_BYTES {
            return false;
        }
        let Some(Remainder::Prose(earlier, later)) = calls::compare(earlier, later) else { return false };
        let (earlier, later) = request::comparable(&earlier, &later);
        same_question(&earlier, &later)
            || (!earlier.is_empty()
                && !later.is_empty()
                && !contrast::differ(&earlier, &later)
                && self.entail_each_other(&earlier, &later))
    }

    fn entail_each_other(&self, a: &str, b: &str) -> bool {
        let Some(forward) = self.0.entails(a, b).filter(|&forward| forward > PLAUSIBLE) else { return false };
        self.0.entails(b, a).is_some_and(|backward| backward > PLAUSIBLE && forward.max(backward) > SURE)
    }
}

opaque_debug!(Matcher);

/// Why the model could not be loaded or fetched.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// One of its files is missing, damaged, another model's, or cannot be written.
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
