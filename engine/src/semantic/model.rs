//! Tells how likely it is that one sentence entails another.

use std::path::Path;

use tokenizers::Tokenizer;

use super::{
    ModelError,
    deberta::{Deberta, MAX_TOKENS},
    files::{CONFIG, TOKENIZER, WEIGHTS},
};

pub(super) struct Model {
    tokenizer: Tokenizer,
    network: Deberta,
}

impl Model {
    pub fn load(dir: &Path) -> Result<Self, ModelError> {
        // The network's shape is built in. This file is the quickest to show that a folder has another model.
        CONFIG.read(dir)?;
        let tokenizer = Tokenizer::from_bytes(TOKENIZER.read(dir)?)
            .map_err(|error| ModelError::file(&dir.join(TOKENIZER.name), error))?;
        let network =
            Deberta::load(&WEIGHTS.read(dir)?).map_err(|error| ModelError::file(&dir.join(WEIGHTS.name), error))?;
        Ok(Self { tokenizer, network })
    }

    /// None if the two are too long. Cutting them short could cut off just what tells one from the other.
    pub fn entails(&self, premise: &str, hypothesis: &str) -> Option<f32> {
        let tokens = self.tokenizer.encode_fast((premise, hypothesis), true).ok()?;
        let ids = Some(tokens.get_ids()).filter(|ids| ids.len() <= MAX_TOKENS)?;
        self.network.entailment(ids).inspect_err(|error| tracing::warn!(%error, "the model failed")).ok()
    }
}
