//! The forward pass of DeBERTa-v3-base, as a classifier of one short sequence.
//!
//! A general implementation projects 512 relative positions in every layer of every call, which for two questions is
//! several times the work on their tokens. Here that is done once, on loading.

use candle_core::{D, DType, Device, Module, Result, Tensor};
use candle_nn::{LayerNorm, Linear, VarBuilder, layer_norm, linear, ops::softmax_last_dim};

/// Up to this distance each relative position has an embedding of its own. Beyond it they would share buckets.
pub(super) const MAX_TOKENS: usize = 128;

const LAYERS: usize = 12;
const HEADS: usize = 12;
const HEAD_WIDTH: usize = 64;
const WIDTH: usize = HEADS * HEAD_WIDTH;
const INNER_WIDTH: usize = 3072;
const VOCABULARY: usize = 128_100;
const POSITIONS: usize = 512;
const EPSILON: f64 = 1e-7;
/// Entailment, neutral and contradiction, in that order.
const LABELS: usize = 3;

pub(super) struct Deberta {
    /// More than half of the weights, and only looked up, so they stay in half precision.
    words: Tensor,
    words_norm: LayerNorm,
    layers: Vec<Layer>,
    pooler: Linear,
    classifier: Linear,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    /// For each head, the distances from `-MAX_TOKENS` up to `MAX_TOKENS` as queries.
    distance_queries: Tensor,
    /// The same, as keys.
    distance_keys: Tensor,
    attended: Linear,
    attended_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
    output_norm: LayerNorm,
}

impl Deberta {
    pub fn load(safetensors: &[u8]) -> Result<Self> {
        let all = VarBuilder::from_slice_safetensors(safetensors, DType::F32, &Device::Cpu)?;
        let embeddings = all.pp("deberta.embeddings");
        let encoder = all.pp("deberta.encoder");
        let distances = encoder
            .get((POSITIONS, WIDTH), "rel_embeddings.weight")?
            .narrow(0, POSITIONS / 2 - MAX_TOKENS, 2 * MAX_TOKENS)?
            .apply(&layer_norm(WIDTH, EPSILON, encoder.pp("LayerNorm"))?)?;
        let layers = (0..LAYERS).map(|index| Layer::load(&encoder.pp("layer").pp(index), &distances));
        Ok(Self {
            words: embeddings.to_dtype(DType::F16).get((VOCABULARY, WIDTH), "word_embeddings.weight")?,
            words_norm: layer_norm(WIDTH, EPSILON, embeddings.pp("LayerNorm"))?,
            layers: layers.collect::<Result<_>>()?,
            pooler: linear(WIDTH, WIDTH, all.pp("pooler.dense"))?,
            classifier: linear(WIDTH, LABELS, all.pp("classifier"))?,
        })
    }

    /// The probability of entailment, given at most [`MAX_TOKENS`] tokens.
    pub fn entailment(&self, tokens: &[u32]) -> Result<f32> {
        let count = tokens.len();
        // Row i and column j have the distance i - j, counted from -count.
        let distances = (0..count).flat_map(|i| (0..count).map(move |j| (count + i - j) as u32));
        let distances =
            Tensor::from_iter(distances, &Device::Cpu)?.reshape((1, count, count))?.repeat((HEADS, 1, 1))?;
        let transposed = distances.t()?.contiguous()?;

        let words = self.words.embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        let mut states = words.to_dtype(DType::F32)?.apply(&self.words_norm)?;
        for layer in &self.layers {
            states = layer.forward(&states, &distances, &transposed)?;
        }
        let logits = states.narrow(0, 0, 1)?.apply(&self.pooler)?.gelu_erf()?.apply(&self.classifier)?;
        softmax_last_dim(&logits)?.flatten_all()?.get(0)?.to_scalar()
    }
}

impl Layer {
    fn load(layer: &VarBuilder, distances: &Tensor) -> Result<Self> {
        let query = linear(WIDTH, WIDTH, layer.pp("attention.self.query_proj"))?;
        let key = linear(WIDTH, WIDTH, layer.pp("attention.self.key_proj"))?;
        Ok(Self {
            distance_queries: by_head(&query, distances)?,
            distance_keys: by_head(&key, distances)?,
            query,
            key,
            value: linear(WIDTH, WIDTH, layer.pp("attention.self.value_proj"))?,
            attended: linear(WIDTH, WIDTH, layer.pp("attention.output.dense"))?,
            attended_norm: layer_norm(WIDTH, EPSILON, layer.pp("attention.output.LayerNorm"))?,
            widen: linear(WIDTH, INNER_WIDTH, layer.pp("intermediate.dense"))?,
            narrow: linear(INNER_WIDTH, WIDTH, layer.pp("output.dense"))?,
            output_norm: layer_norm(WIDTH, EPSILON, layer.pp("output.LayerNorm"))?,
        })
    }

    fn forward(&self, states: &Tensor, distances: &Tensor, transposed: &Tensor) -> Result<Tensor> {
        let count = states.dim(0)?;
        let queries = by_head(&self.query, states)?;
        let keys = by_head(&self.key, states)?;
        let in_reach = |all: &Tensor| all.narrow(1, MAX_TOKENS - count, 2 * count)?.contiguous()?.t();

        // Attention is the sum of three scores: content to content, content to position, and position to content.
        let content = queries.matmul(&keys.t()?)?;
        let to_position = queries.matmul(&in_reach(&self.distance_keys)?)?.gather(distances, D::Minus1)?;
        let from_position = keys.matmul(&in_reach(&self.distance_queries)?)?.gather(transposed, D::Minus1)?.t()?;
        let scores = ((content + to_position + from_position)? / (3.0 * HEAD_WIDTH as f64).sqrt())?;

        let mixed = softmax_last_dim(&scores)?.matmul(&by_head(&self.value, states)?)?;
        let attended = mixed.transpose(0, 1)?.reshape((count, WIDTH))?.apply(&self.attended)?;
        let states = (attended + states)?.apply(&self.attended_norm)?;
        (states.apply(&self.widen)?.gelu_erf()?.apply(&self.narrow)? + states)?.apply(&self.output_norm)
    }
}

/// Projects rows, and splits the result into `[head, row, HEAD_WIDTH]`.
fn by_head(projection: &Linear, rows: &Tensor) -> Result<Tensor> {
    projection.forward(rows)?.reshape(((), HEADS, HEAD_WIDTH))?.transpose(0, 1)?.contiguous()
}
