//! Asks a server for log-probabilities, and puts those of a stream together as a trace.
//!
//! A server that parses tool calls or reasoning sends no numbers for the tokens that it holds back. A
//! checker could not rebuild the text after such a gap, so the trace ends there.

use hansa_protocol::Finish;
use hansa_spotcheck::{Chance, Reading, Step, Trace};
use serde_json::{Value, json};

use super::{dialect::Dialect, probe::Engine};
use crate::Json;

/// Where each API puts a chunk's list of tokens.
const ENTRIES: [&str; 3] =
    ["/choices/0/logprobs/content", "/logprobs", "/completion_probabilities"];
/// Where llama.cpp and vLLM count the tokens so far.
const COUNTS: [&str; 2] = ["/timings/predicted_n", "/usage/completion_tokens"];
const TEXTS: [&str; 5] =
    ["/choices/0/delta/content", "/choices/0/text", "/message/content", "/response", "/content"];
const REASONING: [&str; 3] =
    ["/choices/0/delta/reasoning_content", "/choices/0/delta/reasoning", "/message/thinking"];
/// Servers write a probability of zero as null or as -9999.
const LEAST_LOGPROB: f64 = -9999.0;
/// What is kept in memory, of which a result takes the first [`Trace::MAX_BYTES`].
const MAX_BYTES: usize = 8 * Trace::MAX_BYTES;

/// Adds to a request's `body` what makes its server send log-probabilities, if it has a way.
pub(super) fn ask(body: &mut Value, dialect: Dialect, engine: Engine, depth: u8) -> Option<()> {
    let fields = match (dialect, engine) {
        // It refuses OpenAI's fields in a stream with tools, and takes its own.
        (
            Dialect::CompatibleChat | Dialect::Completions | Dialect::LlamaCppInfill,
            Engine::LlamaCpp,
        ) => {
            json!({ "n_probs": depth.max(1), "timings_per_token": true })
        }
        (Dialect::CompatibleChat, Engine::Vllm) => json!({
            "logprobs": true, "top_logprobs": depth,
            "stream_options": { "include_usage": true, "continuous_usage_stats": true },
        }),
        (Dialect::Completions, _) => json!({ "logprobs": depth }),
        (
            Dialect::CompatibleChat
            | Dialect::OpenAiChat
            | Dialect::OllamaChat
            | Dialect::OllamaGenerate,
            _,
        ) => {
            json!({ "logprobs": true, "top_logprobs": depth })
        }
        _ => return None,
    };
    body.as_object_mut()?.extend(fields.as_object()?.clone());
    Some(())
}

/// The tokens of a chunk or of a whole reply, each as a step of its own.
pub(super) fn steps(chunk: &Value) -> Vec<Step> {
    let step = |chosen, mut top: Vec<Chance>| {
        top.sort_by(|a, b| b.logprob.total_cmp(&a.logprob));
        top.truncate(Reading::DEPTH.into());
        Step { chosen, tokens: 1, top }
    };
    let listed = |entry: &Value| chance(entry.text("/token"), entry.at("/logprob"));
    let entries = ENTRIES.iter().flat_map(|at| chunk.items(at));
    let entries =
        entries.map(|it| step(listed(it), it.items("/top_logprobs").iter().map(listed).collect()));
    // OpenAI's completions have three lists side by side.
    let lists = chunk.at("/choices/0/logprobs");
    let columns = lists.items("/tokens").iter().zip(lists.items("/token_logprobs"));
    let columns = columns.enumerate().map(|(index, (token, logprob))| {
        let top = lists.items("/top_logprobs").get(index).and_then(Value::as_object);
        let top = top.into_iter().flatten().map(|(token, logprob)| chance(token, logprob));
        step(chance(token.text(""), logprob), top.collect())
    });
    entries.chain(columns).collect()
}

#[expect(clippy::cast_possible_truncation, reason = "models compute in 32 bits or fewer")]
fn chance(token: &str, logprob: &Value) -> Chance {
    let logprob = logprob.as_f64().unwrap_or(LEAST_LOGPROB).clamp(LEAST_LOGPROB, 0.0);
    Chance { token: token.into(), logprob: logprob as f32 }
}

#[derive(Default)]
pub(super) struct Tracer {
    trace: Trace,
    tokens: u64,
    bytes: usize,
    /// Whether the server counts as it goes, so that a gap shows where it is.
    is_counted: bool,
    was_reasoning: bool,
}

impl Tracer {
    pub(super) fn take(&mut self, chunk: &Value) {
        let mut steps = steps(chunk);
        if self.trace.is_cut || steps.is_empty() {
            return;
        }
        let reasoning = REASONING.iter().map(|at| chunk.text(at)).find(|it| !it.is_empty());
        let shown = reasoning.map_or_else(|| TEXTS.map(|at| chunk.text(at)).concat(), Into::into);
        let so_far = COUNTS.iter().find_map(|at| chunk.at(at).as_u64());
        let tokens = so_far.map_or(steps.len() as u64, |it| it.saturating_sub(self.tokens));
        let is_garbled = |step: &Step| step.chosen.token.contains(char::REPLACEMENT_CHARACTER);
        if tokens > steps.len() as u64 || steps.iter().any(is_garbled) {
            // They were the bytes of a character, or the start of a stop, if the text now holds them.
            let is_one_token = steps.iter().flat_map(|step| &step.top).any(|it| it.token == shown);
            let is_all_shown = (1..=shown.len() as u64).contains(&tokens)
                && !is_one_token
                && reasoning.is_some() == self.was_reasoning;
            let logprob = steps.iter().map(|step| step.chosen.logprob).sum();
            let tokens = u32::try_from(tokens).ok().filter(|_| is_all_shown);
            let chosen = Chance { token: shown, logprob };
            steps = Vec::from_iter(tokens.map(|tokens| Step { chosen, tokens, top: Vec::new() }));
        }
        let chances = steps.iter().flat_map(|step| step.top.iter().chain([&step.chosen]));
        self.bytes += chances.map(|it| size_of::<Chance>() + it.token.len()).sum::<usize>();
        self.trace.is_cut = steps.is_empty() || self.bytes > MAX_BYTES;
        self.tokens += steps.iter().map(|step| u64::from(step.tokens)).sum::<u64>();
        self.trace.steps.extend(steps);
        self.is_counted = so_far.is_some();
        self.was_reasoning = reasoning.is_some();
    }

    /// The trace of `written`, unless the server has sent no numbers for it.
    pub(super) fn end(self, written: Written) -> Option<Trace> {
        let Self { mut trace, tokens, is_counted, .. } = self;
        let expected = written.tokens.saturating_sub((written.finish == Finish::Complete).into());
        let has_gap = !(expected..=written.tokens).contains(&tokens);
        if (written.has_reasoning || written.may_think)
            && !is_counted
            && !trace.is_cut
            && tokens != expected
        {
            // Ollama has kept a marker back, and nothing says where.
            return None;
        }
        trace.is_cut |=
            has_gap && (written.has_reasoning || written.has_calls || written.had_tools);
        trace.had_tools = written.had_tools;
        (!trace.steps.is_empty() && trace.spells(written.text)).then_some(trace)
    }
}

/// A whole answer, as its trace must match it.
pub(super) struct Written<'a> {
    pub(super) text: &'a str,
    /// As the server has counted them.
    pub(super) tokens: u64,
    pub(super) finish: Finish,
    pub(super) has_reasoning: bool,
    /// Empty reasoning leaves no text, and still has markers.
    pub(super) may_think: bool,
    pub(super) has_calls: bool,
    pub(super) had_tools: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A chunk of llama.cpp's chat, with the count so far.
    fn chunk(field: &str, text: &str, so_far: u64) -> Value {
        let top = json!([{ "token": if text.is_ascii() { text } else { "" }, "logprob": -0.5 }]);
        let entry = json!({ "token": text, "logprob": -0.5, "top_logprobs": top });
        let choice = json!({ "delta": { field: text }, "logprobs": { "content": [entry] } });
        json!({ "choices": [choice], "timings": { "predicted_n": so_far } })
    }

    fn traced(
        chunks: &[Value],
        text: &str,
        tokens: u64,
        has_reasoning: bool,
    ) -> Option<(String, bool)> {
        let mut tracer = Tracer::default();
        chunks.iter().for_each(|chunk| tracer.take(chunk));
        let finish = Finish::Complete;
        let written = Written {
            text,
            tokens,
            finish,
            has_reasoning,
            may_think: false,
            has_calls: false,
            had_tools: false,
        };
        let trace = tracer.end(written)?;
        let steps = trace.steps.iter().map(|it| format!("{}:{}", it.chosen.token, it.tokens));
        Some((Vec::from_iter(steps).join(" "), trace.is_cut))
    }

    #[test]
    fn the_bytes_of_a_character_are_one_step_and_a_hidden_marker_ends_the_trace() {
        let text = [chunk("content", "a", 1), chunk("content", "天", 3), chunk("content", "b", 4)];
        assert_eq!(traced(&text, "a天b", 5, false), Some(("a:1 天:2 b:1".into(), false)));
        let thought = [chunk("reasoning_content", "hm", 1), chunk("content", "Hello", 4)];
        assert_eq!(traced(&thought, "Hello", 5, true), Some(("hm:1".into(), true)));
    }

    #[test]
    fn a_gap_that_ollama_does_not_place_leaves_no_trace() {
        let line = |text: &str, tokens: &[&str]| {
            let entries = tokens.iter().map(|token| json!({ "token": token, "logprob": -1 }));
            json!({ "message": { "content": text }, "logprobs": Vec::from_iter(entries) })
        };
        let lines = [line("a", &["a"]), line("天", &["\u{fffd}\u{fffd}", "\u{fffd}"])];
        assert_eq!(traced(&lines, "a天", 4, true), Some(("a:1 天:2".into(), false)));
        assert_eq!(traced(&lines, "a天", 5, true), None);
    }
}
