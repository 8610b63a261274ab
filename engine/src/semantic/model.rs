//! Turns a sentence into a vector.

use std::{fs, path::Path};

use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{self, BertModel};
use tokenizers::Tokenizer;

use super::ModelError;

pub(super) const CONFIG: &str = "config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const WEIGHTS: &str = "model.safetensors";

/// The model was trained on no more. Cutting a question short could cut off just what tells it from another.
const MAX_TOKENS: usize = 128;

pub(super) struct Model {
    tokenizer: Tokenizer,
    bert: BertModel,
}

impl Model {
    pub fn load(dir: &Path) -> Result<Self, ModelError> {
        let config: bert::Config = read(&dir.join(CONFIG), |bytes| serde_json::from_slice(&bytes))?;
        let tokenizer = read(&dir.join(TOKENIZER), |bytes| {
            let mut tokenizer = Tokenizer::from_bytes(bytes)?;
            tokenizer.with_padding(None).with_truncation(None)?;
            Ok::<_, tokenizers::Error>(tokenizer)
        })?;
        if config.num_attention_heads == 0 {
            return Err(ModelError::file(&dir.join(CONFIG), "it has no attention heads"));
        }
        let bert = read(&dir.join(WEIGHTS), |bytes| {
            BertModel::load(VarBuilder::from_buffered_safetensors(bytes, bert::DTYPE, &Device::Cpu)?, &config)
        })?;
        let model = Self { tokenizer, bert };
        match model.embed("Does it run?") {
            Some(_) => Ok(model),
            None => Err(ModelError::file(&dir.join(WEIGHTS), "it does not fit the other two files")),
        }
    }

    /// The mean of the sentence's token vectors. None if it is too long, or the model fails on it.
    pub fn embed(&self, sentence: &str) -> Option<Vec<f32>> {
        let tokens = self.tokenizer.encode_fast(sentence, true).ok().filter(|tokens| tokens.len() <= MAX_TOKENS)?;
        let run = || {
            let ids = Tensor::new(tokens.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
            self.bert.forward(&ids, &ids.zeros_like()?, None)?.mean(1)?.squeeze(0)?.to_vec1()
        };
        run().ok()
    }
}

/// The cosine of the angle between two vectors.
pub(super) fn similarity(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

fn read<T, E: std::fmt::Display>(path: &Path, parse: impl FnOnce(Vec<u8>) -> Result<T, E>) -> Result<T, ModelError> {
    let bytes = fs::read(path).map_err(|error| ModelError::file(path, error))?;
    parse(bytes).map_err(|error| ModelError::file(path, error))
}
