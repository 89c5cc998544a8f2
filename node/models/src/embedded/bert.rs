//! A BERT encoder whose tokens are pooled into one vector, as sentence-transformers does it.

use candle_core::{D, Device, Module, Result, Tensor};
use candle_nn::{LayerNorm, Linear, ops::softmax_last_dim};
use serde::Deserialize;

use super::{pooling::Pooling, weights::Weights};

#[derive(Deserialize)]
pub(super) struct Shape {
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
    pub(super) max_position_embeddings: usize,
}

struct Layer {
    query_key_value: [Linear; 3],
    mix: (Linear, LayerNorm),
    widen: Linear,
    narrow: (Linear, LayerNorm),
}

pub(super) struct Bert {
    words: Tensor,
    /// With the vector of the one segment added in.
    positions: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
    heads: usize,
    pooling: Pooling,
}

fn pair(weights: &mut Weights, name: &str) -> Result<(Tensor, Tensor)> {
    Ok((weights.exact(&format!("{name}.weight"))?, weights.exact(&format!("{name}.bias"))?))
}

impl Bert {
    pub(super) fn load(shape: &Shape, pooling: Pooling, weights: &mut Weights) -> Result<Self> {
        let linear = |weights: &mut Weights, name: String| {
            pair(weights, &name).map(|(weight, bias)| Linear::new(weight, Some(bias)))
        };
        let norm = |weights: &mut Weights, of: &str| {
            let pair = pair(weights, &format!("{of}.LayerNorm"));
            pair.map(|(weight, bias)| LayerNorm::new(weight, bias, shape.layer_norm_eps))
        };
        let output = |weights: &mut Weights, name: String| {
            Result::Ok((linear(weights, format!("{name}.dense"))?, norm(weights, &name)?))
        };
        let layer = |number| {
            let at = format!("encoder.layer.{number}");
            let [query, key, value] = ["query", "key", "value"]
                .map(|part| linear(weights, format!("{at}.attention.self.{part}")));
            Ok(Layer {
                query_key_value: [query?, key?, value?],
                mix: output(weights, format!("{at}.attention.output"))?,
                widen: linear(weights, format!("{at}.intermediate.dense"))?,
                narrow: output(weights, format!("{at}.output"))?,
            })
        };
        let layers = (0..shape.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let [words, positions, segments] = ["word", "position", "token_type"]
            .map(|part| weights.exact(&format!("embeddings.{part}_embeddings.weight")));
        let positions = positions?.broadcast_add(&segments?.get(0)?)?;
        let heads = shape.num_attention_heads.max(1);
        let norm = norm(weights, "embeddings")?;
        Ok(Self { words: words?, positions, norm, layers, heads, pooling })
    }

    /// One text at a time, so that nothing is padded or masked.
    pub(super) fn encode(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        let words = self.words.index_select(&Tensor::new(tokens, &Device::Cpu)?, 0)?;
        let mut state =
            self.norm.forward(&(words + self.positions.narrow(0, 0, tokens.len())?)?)?;
        for Layer { query_key_value, mix, widen, narrow } in &self.layers {
            let by_head = |linear: &Linear| {
                linear
                    .forward(&state)?
                    .reshape((tokens.len(), self.heads, ()))?
                    .transpose(0, 1)?
                    .contiguous()
            };
            let [query, key, value] = query_key_value.each_ref().map(by_head);
            let query = query?;
            let scores = (query.matmul(&key?.t()?)? / (query.dim(D::Minus1)? as f64).sqrt())?;
            let attended =
                softmax_last_dim(&scores)?.matmul(&value?)?.transpose(0, 1)?.flatten_from(1)?;
            let mixed = mix.1.forward(&(mix.0.forward(&attended)? + &state)?)?;
            let wide = widen.forward(&mixed)?.gelu_erf()?;
            state = narrow.1.forward(&(narrow.0.forward(&wide)? + mixed)?)?;
        }
        let pooled = match self.pooling {
            Pooling::Mean => state.mean(0)?,
            Pooling::FirstToken => state.get(0)?,
        };
        pooled.broadcast_div(&pooled.sqr()?.sum_all()?.sqrt()?)?.to_vec1()
    }
}
