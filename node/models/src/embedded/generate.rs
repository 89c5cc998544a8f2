//! The loop that writes an answer, one token at a time.

use std::path::Path;

use candle_core::Tensor;
use hansa_protocol::{Event, Finish, Refusal, RefusalKind, Usage};
use hansa_spotcheck::{Chance, Reading, Step, Trace};
use serde::Deserialize;
use tokenizers::Tokenizer;
use tokio_util::sync::CancellationToken;

use super::{
    chances::Chances,
    config,
    download::{TOKENIZER, WEIGHTS, broken},
    llama::{Llama, Shape},
    prompt::Template,
    sample::Sampler,
    weights::Weights,
};
use crate::{ChatRequest, Reply};

/// The prompt is read in pieces, so that a cancel is noticed and attention's memory stays small.
const PIECE_TOKENS: usize = 64;
/// No token is this long, so a longer request is refused without tokenising it.
const MAX_BYTES_PER_TOKEN: usize = 32;

#[derive(Deserialize)]
struct Config {
    #[serde(flatten)]
    shape: Shape,
    /// One id or a list.
    eos_token_id: serde_json::Value,
}

pub(super) struct Engine {
    llama: Llama,
    tokenizer: Tokenizer,
    template: Template,
    end_tokens: Vec<u64>,
    context: usize,
    /// The tokens whose keys and values are in the cache.
    cached: Vec<u32>,
}

impl Engine {
    pub(super) fn load(folder: &Path, context: u32) -> Result<Self, Refusal> {
        let Config { shape, eos_token_id } = config::read_llama(folder)?;
        let context = context.min(shape.max_position_embeddings) as usize;
        let ends =
            eos_token_id.as_array().map_or(std::slice::from_ref(&eos_token_id), Vec::as_slice);
        let end_tokens = ends.iter().filter_map(serde_json::Value::as_u64).collect();
        let template = Template::load(folder)?;
        let llama = Weights::open(&folder.join(WEIGHTS))
            .and_then(|mut weights| Llama::load(shape, &mut weights))
            .map_err(|error| broken(WEIGHTS, error))?;
        let tokenizer = Tokenizer::from_file(folder.join(TOKENIZER));
        let tokenizer = tokenizer.map_err(|error| broken(TOKENIZER, error))?;
        Ok(Self { llama, tokenizer, template, end_tokens, context, cached: Vec::new() })
    }

    pub(super) fn answer(
        &mut self,
        request: &ChatRequest,
        cancel: &CancellationToken,
        mut tell: impl FnMut(Event),
    ) -> Result<Reply, Refusal> {
        let unfit =
            |why| Refusal::unfit(format!("the embedded model cannot take the request: {why}"));
        let mut sampler = Sampler::new(request, rand::random()).map_err(unfit)?;
        let prompt = self.prompt(request, "")?;
        let limit = (request.max_tokens as usize).min(self.context - prompt.len());
        if cancel.is_cancelled() {
            return Ok(Reply::cancelled());
        }
        // From here on the model has the prompt, so all of it counts.
        let Some(mut logits) = self.read_prompt(&prompt, cancel)? else {
            return Ok(Reply {
                usage: Usage::counted(prompt.len() as u64, 0),
                ..Reply::cancelled()
            });
        };
        let mut written = Vec::new();
        let mut text = String::new();
        let mut trace = request.trace_depth.map(|_| Trace::default());
        // The tokens of a character that is not yet whole, and the sum of their log-probabilities.
        let mut unshown = (0, 0.0);
        let Self { llama, tokenizer, cached, end_tokens, .. } = self;
        let mut decoder = tokenizer.decode_stream(true);
        let finish = loop {
            let scores: Vec<f32> = logits.to_vec1().map_err(|error| broken(WEIGHTS, error))?;
            let token = sampler.pick(scores.clone(), &written);
            written.push(token);
            if end_tokens.contains(&token.into()) {
                break Finish::Complete;
            }
            let piece = decoder.step(token).map_err(|error| broken(TOKENIZER, error))?;
            if let Some((trace, depth)) = trace.as_mut().zip(request.trace_depth) {
                let chances = Chances::new(&scores, tokenizer, cached.last().copied().unwrap_or(0));
                unshown = (unshown.0 + 1, unshown.1 + chances.logprob(token));
                if let Some(token) = piece.clone() {
                    let (tokens, logprob) = std::mem::take(&mut unshown);
                    let top = if tokens == 1 { chances.top(depth) } else { Vec::new() };
                    trace.steps.push(Step { chosen: Chance { token, logprob }, tokens, top });
                }
            }
            if let Some(piece) = piece {
                text.push_str(&piece);
                tell(Event::Text { text: piece });
            }
            if written.len() >= limit {
                break Finish::Length;
            } else if cancel.is_cancelled() {
                break Finish::Cancelled;
            }
            logits = read(llama, cached, &[token])?;
        };
        let usage = Usage::counted(prompt.len() as u64, written.len() as u64);
        Ok(Reply { trace, ..Reply::new(text, usage, finish) })
    }

    /// What it would write after each prefix of an answer. If cancelled, it gives fewer.
    pub(super) fn read_prefixes(
        &mut self,
        request: &ChatRequest,
        prefixes: &[String],
        cancel: &CancellationToken,
    ) -> Result<Vec<Reading>, Refusal> {
        let mut readings = Vec::new();
        for prefix in prefixes {
            let tokens = self.prompt(request, prefix)?;
            let Some(logits) = self.read_prompt(&tokens, cancel)? else { break };
            let scores = logits.to_vec1().map_err(|error| broken(WEIGHTS, error))?;
            let chances =
                Chances::new(&scores, &self.tokenizer, tokens.last().copied().unwrap_or(0));
            readings
                .push(Reading { tokens: tokens.len() as u64, top: chances.top(Reading::DEPTH) });
        }
        Ok(readings)
    }

    /// The tokens of the request and of its answer's start, if they leave room for the rest.
    fn prompt(&self, request: &ChatRequest, answer_start: &str) -> Result<Vec<u32>, Refusal> {
        let room =
            self.context - (request.max_tokens as usize).min(self.context / 4).min(self.context);
        if request.weight() + answer_start.len() <= room * MAX_BYTES_PER_TOKEN {
            let tokens = self.template.tokens(&request.messages, answer_start, &self.tokenizer)?;
            if tokens.len() < room {
                return Ok(tokens);
            }
        }
        let reason =
            format!("the request does not fit the model's context of {} tokens", self.context);
        Err(Refusal::new(RefusalKind::ContextFull, reason))
    }

    /// Reads the part of the prompt that is not already cached. `None` means cancelled.
    fn read_prompt(
        &mut self,
        prompt: &[u32],
        cancel: &CancellationToken,
    ) -> Result<Option<Tensor>, Refusal> {
        let shared = self.cached.iter().zip(prompt).take_while(|(old, new)| old == new).count();
        // The last token is always read again, for its logits.
        self.cached.truncate(shared.min(prompt.len().saturating_sub(1)));
        let mut logits = None;
        for piece in prompt.get(self.cached.len()..).unwrap_or_default().chunks(PIECE_TOKENS) {
            if cancel.is_cancelled() {
                return Ok(None);
            }
            logits = Some(read(&mut self.llama, &mut self.cached, piece)?);
        }
        Ok(logits)
    }
}

fn read(llama: &mut Llama, cached: &mut Vec<u32>, tokens: &[u32]) -> Result<Tensor, Refusal> {
    // A pass that fails may leave some layers without their cache.
    let mut before = std::mem::take(cached);
    let logits = llama.forward(tokens, before.len()).map_err(|error| broken(WEIGHTS, error))?;
    before.extend(tokens);
    *cached = before;
    Ok(logits)
}
