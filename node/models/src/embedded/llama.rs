//! The Llama forward pass over quantised weights.
//!
//! candle's own quantised Llama reads only GGUF, and cannot rewind its cache to a shared prefix,
//! which is what spares each turn of a chat from reading the earlier ones again.

use candle_core::{Device, IndexOp, Module, Result, Tensor, bail, quantized::QMatMul};
use candle_nn::{ops, rotary_emb::rope};
use serde::Deserialize;

use super::weights::Weights;

/// The part of `config.json` that shapes the network.
#[derive(Deserialize)]
pub(super) struct Shape {
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    rms_norm_eps: f32,
    rope_theta: f32,
    pub(super) max_position_embeddings: u32,
}

struct Layer {
    attention_norm: Tensor,
    query: QMatMul,
    key: QMatMul,
    value: QMatMul,
    output: QMatMul,
    mlp_norm: Tensor,
    gate: QMatMul,
    up: QMatMul,
    down: QMatMul,
    /// Keys and values of the tokens read so far, each (1, key heads, tokens, head size).
    cache: Option<(Tensor, Tensor)>,
}

pub(super) struct Llama {
    shape: Shape,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    head: QMatMul,
    /// The rotation angle of each pair of dimensions, per position: (1, head size / 2).
    frequencies: Tensor,
}

/// What one pass shares between its layers.
struct Pass<'a> {
    shape: &'a Shape,
    start: usize,
    cos: Tensor,
    sin: Tensor,
    mask: Tensor,
}

impl Llama {
    pub(super) fn load(shape: Shape, weights: &mut Weights) -> Result<Self> {
        let heads = shape.num_attention_heads;
        if heads == 0 || shape.num_key_value_heads == 0 {
            bail!("its config gives it no attention heads");
        }
        // The largest tensor goes first, while there is most room for its unquantised copy.
        let embedding = QMatMul::from_qtensor(weights.quantised("model.embed_tokens.weight")?)?;
        let head = if weights.has("lm_head.weight") {
            QMatMul::from_qtensor(weights.quantised("lm_head.weight")?)?
        } else {
            embedding.clone()
        };
        let layers = (0..shape.num_hidden_layers).map(|number| Layer::load(number, weights));
        let layers = layers.collect::<Result<_>>()?;
        let size = shape.hidden_size / heads;
        let pairs = (0..size).step_by(2).map(|n| shape.rope_theta.powf(-(n as f32) / size as f32));
        let frequencies = Tensor::from_iter(pairs, &Device::Cpu)?.unsqueeze(0)?;
        let norm = weights.exact("model.norm.weight")?;
        Ok(Self { shape, embedding, layers, norm, head, frequencies })
    }

    /// Reads `tokens` from position `start`, forgetting whatever was there, and returns the logits
    /// of the token after them.
    pub(super) fn forward(&mut self, tokens: &[u32], start: usize) -> Result<Tensor> {
        let count = tokens.len();
        let cpu = &Device::Cpu;
        let end = start + count;
        let positions = Tensor::from_iter((start..end).map(|position| position as f32), cpu)?;
        let angles = positions.unsqueeze(1)?.broadcast_mul(&self.frequencies)?;
        let hidden = |row| (0..end).map(move |at| if at > row { f32::NEG_INFINITY } else { 0.0 });
        let mask = Tensor::from_iter((start..end).flat_map(hidden), cpu)?.reshape((count, end))?;
        let pass = Pass { shape: &self.shape, start, cos: angles.cos()?, sin: angles.sin()?, mask };

        let mut x = self.embedding.embedding(&Tensor::new(tokens, cpu)?)?;
        for layer in &mut self.layers {
            x = (layer.attend(&x, &pass)? + x)?;
            x = (layer.feed_forward(&x, pass.shape)? + x)?;
        }
        let last = x.i(count.saturating_sub(1)..)?;
        self.head.forward(&ops::rms_norm(&last, &self.norm, self.shape.rms_norm_eps)?)?.squeeze(0)
    }
}

impl Layer {
    fn load(number: usize, weights: &mut Weights) -> Result<Self> {
        let name = |part: &str| format!("model.layers.{number}.{part}.weight");
        let attention_norm = weights.exact(&name("input_layernorm"))?;
        let mlp_norm = weights.exact(&name("post_attention_layernorm"))?;
        let mut matrix = |part| QMatMul::from_qtensor(weights.quantised(&name(part))?);
        Ok(Self {
            attention_norm,
            query: matrix("self_attn.q_proj")?,
            key: matrix("self_attn.k_proj")?,
            value: matrix("self_attn.v_proj")?,
            output: matrix("self_attn.o_proj")?,
            mlp_norm,
            gate: matrix("mlp.gate_proj")?,
            up: matrix("mlp.up_proj")?,
            down: matrix("mlp.down_proj")?,
            cache: None,
        })
    }

    fn attend(&mut self, x: &Tensor, pass: &Pass<'_>) -> Result<Tensor> {
        let heads = pass.shape.num_attention_heads;
        let groups = pass.shape.num_key_value_heads;
        let count = x.dim(0)?;
        let size = pass.shape.hidden_size / heads;
        let x = ops::rms_norm(x, &self.attention_norm, pass.shape.rms_norm_eps)?;
        let project = |matrix: &QMatMul, heads: usize| {
            matrix.forward(&x)?.reshape((1, count, heads, size))?.transpose(1, 2)?.contiguous()
        };
        let queries = rope(&project(&self.query, heads)?, &pass.cos, &pass.sin)?;
        let mut keys = rope(&project(&self.key, groups)?, &pass.cos, &pass.sin)?;
        let mut values = project(&self.value, groups)?;
        if let Some((old_keys, old_values)) = self.cache.take().filter(|_| pass.start > 0) {
            keys = Tensor::cat(&[old_keys.narrow(2, 0, pass.start)?, keys], 2)?.contiguous()?;
            values =
                Tensor::cat(&[old_values.narrow(2, 0, pass.start)?, values], 2)?.contiguous()?;
        }
        self.cache = Some((keys.clone(), values.clone()));

        // The heads that share keys are stacked as rows, so that the keys need no copying.
        let stacked = heads / groups * count;
        let end = pass.start + count;
        let scores = queries.reshape((1, groups, stacked, size))?.matmul(&keys.t()?)?;
        let scores = (scores.reshape((heads, count, end))? / (size as f64).sqrt())?;
        let shares = ops::softmax_last_dim(&scores.broadcast_add(&pass.mask)?)?;
        let mixed = shares.reshape((1, groups, stacked, end))?.matmul(&values)?;
        let mixed = mixed.reshape((heads, count, size))?.transpose(0, 1)?;
        self.output.forward(&mixed.reshape((count, heads * size))?)
    }

    fn feed_forward(&self, x: &Tensor, shape: &Shape) -> Result<Tensor> {
        let x = ops::rms_norm(x, &self.mlp_norm, shape.rms_norm_eps)?;
        self.down.forward(&(self.gate.forward(&x)?.silu()? * self.up.forward(&x)?)?)
    }
}
