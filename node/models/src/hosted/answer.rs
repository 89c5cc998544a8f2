//! Puts an answer together from the pieces of a stream.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use hansa_protocol::{Event, Finish, Usage, wire::MAX_RESULT_BYTES};
use serde_json::{Map, Value};

use super::{
    content::{Content, Sorted},
    tracer::{Tracer, Written},
};
use crate::{
    Adaptations, CacheUse, Caller, ChatRequest, Json, Reply, ToolCall,
    settings::{Format, ToolChoice},
};

/// A tool call, or a piece of one.
#[derive(Default)]
pub(super) struct Call {
    pub(super) index: Option<u64>,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) signature: String,
}

impl Call {
    /// Arguments come as JSON text, or from some servers as the object itself.
    pub(super) fn new(id: &str, name: &str, arguments: &Value) -> Self {
        let arguments = match arguments {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            object => object.to_string(),
        };
        Self { id: id.into(), name: name.into(), arguments, ..Self::default() }
    }

    /// Servers reuse indexes and leave out ids, so neither alone says which call a piece is of.
    fn is_continued_by(&self, piece: &Self) -> bool {
        // The ends are tried first, so that a long call is not parsed again for each piece.
        let is_whole = || {
            self.arguments.trim_end().ends_with('}')
                && piece.arguments.trim_start().chars().next().is_none_or(|first| first == '{')
                && serde_json::from_str::<Value>(&self.arguments).is_ok()
        };
        if piece.index.is_some() && piece.index != self.index {
            false
        } else if !piece.id.is_empty() && !self.id.is_empty() {
            piece.id == self.id
        } else {
            piece.name.is_empty()
                || self.name.is_empty()
                || (piece.name == self.name && !is_whole())
                || (piece.index.is_some() && !self.id.is_empty() && self.arguments.is_empty())
        }
    }
}

#[derive(Default)]
pub(super) struct Answer {
    /// Whether the server has been sent the request, and has not refused it.
    pub(super) is_sent: Arc<AtomicBool>,
    pub(super) cache: CacheUse,
    pub(super) finish: Option<Finish>,
    /// Signed blocks of reasoning, by the field that takes them back.
    pub(super) blocks: BTreeMap<&'static str, Vec<Value>>,
    /// Anthropic's counts so far, which later chunks replace one by one.
    pub(super) counts: Map<String, Value>,
    pub(super) tracer: Option<Tracer>,
    content: Content,
    text: String,
    /// How much of the text the caller has been told.
    told: usize,
    first_text: Option<Instant>,
    usage: Option<Usage>,
    /// Plain reasoning, by the field that brought it.
    reasoning: BTreeMap<&'static str, String>,
    reasoning_bytes: usize,
    /// The reasoning that the caller has not been told yet.
    untold: String,
    calls: Vec<Call>,
    adapted: Adaptations,
}

impl Answer {
    pub(super) fn to(request: &ChatRequest) -> Self {
        // An answer that must be JSON is no call, whatever it looks like.
        let may_call = matches!(request.format(), Ok(Format::Text))
            && !matches!(request.tool_choice(), Ok(ToolChoice::None));
        let tools = request.setting("tools").items("").iter().filter(|_| may_call);
        let content = match request.completion() {
            Some(_) => Content::verbatim(),
            None => Content::new(tools.map(|tool| tool.text("/function/name").into()).collect()),
        };
        Self { content, tracer: request.trace_depth.map(|_| Tracer::default()), ..Self::default() }
    }

    /// Whether it has neither text nor calls.
    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.content.held_bytes() == 0 && self.calls.is_empty()
    }

    pub(super) fn awaits_arguments(&self) -> bool {
        self.calls.last().is_some_and(|call| call.arguments.is_empty())
    }

    pub(super) fn has_output(&self) -> bool {
        self.written_bytes() > 0
    }

    pub(super) fn write(&mut self, piece: &str) {
        if !piece.is_empty() {
            let sorted = self.content.push(piece);
            self.add_sorted(sorted);
        }
    }

    fn add_sorted(&mut self, Sorted { reasoning, text }: Sorted) {
        self.reason(None, &reasoning);
        self.text.push_str(&text);
    }

    /// Notes a piece of the answer that Hansa has no place for.
    pub(super) fn skip(&mut self, what: &str) {
        self.adapted
            .add(format!("left out the answer's {:.40}: Hansa cannot pass it on", what.trim()));
    }

    /// Passes on what is new.
    pub(super) async fn tell(&mut self, caller: &Caller) {
        if !self.untold.is_empty() {
            caller.tell(Event::Reasoning { text: self.untold.clone() }).await;
            self.untold.clear();
        }
        if let Some(text) = self.text.get(self.told..).filter(|text| !text.is_empty()) {
            self.first_text.get_or_insert_with(Instant::now);
            caller.tell(Event::Text { text: text.into() }).await;
            self.told = self.text.len();
        }
    }

    /// Counts reasoning, and keeps it if `field` must take it back.
    pub(super) fn reason(&mut self, field: Option<&'static str>, text: &str) {
        self.reasoning_bytes += text.len();
        self.untold.push_str(text);
        if let Some(field) = field.filter(|_| !text.is_empty()) {
            self.reasoning.entry(field).or_default().push_str(text);
        }
    }

    pub(super) fn add_call(&mut self, call: Call) {
        self.calls.push(call);
    }

    /// Puts a whole call in place of its pieces.
    pub(super) fn replace_call(&mut self, whole: Call) {
        self.calls.retain(|call| !call.name.is_empty() || call.index != whole.index);
        self.add_call(whole);
    }

    pub(super) fn add_piece(&mut self, piece: Call) {
        let Some(call) = self.calls.iter_mut().rfind(|call| call.is_continued_by(&piece)) else {
            return self.add_call(piece);
        };
        // A name may come in pieces too, or whole with each piece.
        if call.arguments.is_empty() && call.name != piece.name {
            call.name.push_str(&piece.name);
        }
        call.arguments.push_str(&piece.arguments);
        let fields = [&mut call.id, &mut call.name, &mut call.signature];
        for (field, new) in fields.into_iter().zip([piece.id, piece.name, piece.signature]) {
            if field.is_empty() {
                *field = new;
            }
        }
    }

    /// Some servers put zeros where they count nothing.
    pub(super) fn count(&mut self, input: u64, output: u64, reasoning: u64) {
        if input > 0 || output > 0 {
            self.usage.insert(Usage::counted(input, output)).reasoning_tokens = reasoning;
        }
    }

    fn written_bytes(&self) -> usize {
        self.text.len() + self.content.held_bytes() + self.reasoning_bytes + self.call_bytes()
    }

    fn call_bytes(&self) -> usize {
        self.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum()
    }

    pub(super) fn check_size(&self) -> Result<(), String> {
        if self.calls.len() > ToolCall::MOST {
            Err(format!("the answer holds more than {} tool calls", ToolCall::MOST))
        } else if self.written_bytes() > MAX_RESULT_BYTES {
            Err(format!("the answer grew past {} MiB", MAX_RESULT_BYTES >> 20))
        } else {
            Ok(())
        }
    }

    /// How long its text has taken. Some servers hold a tool call back, so one with a call does not say.
    pub(super) fn writing_time(&self) -> Option<Duration> {
        self.first_text.filter(|_| self.calls.is_empty()).map(|start| start.elapsed())
    }

    pub(super) fn cancel(&mut self) {
        self.finish = Some(Finish::Cancelled);
        // A count that came early would leave out what was written since.
        self.usage = (!self.is_sent.load(Ordering::Relaxed)).then(Usage::default);
    }

    /// What a call that has failed took, as far as that can be told.
    pub(super) fn spent(&self, request: &ChatRequest) -> Usage {
        match self.is_sent.load(Ordering::Relaxed) {
            true => Usage::estimated(request.weight(), self.written_bytes()),
            false => Usage::default(),
        }
    }

    /// Settles the text that was held back.
    pub(super) fn end(&mut self) {
        let is_whole = *self.finish.get_or_insert(Finish::Complete) == Finish::Complete;
        if is_whole
            && self.calls.is_empty()
            && let Some(calls) = self.content.take_calls()
        {
            self.adapted.add("the model's server did not parse its tool call, so Hansa did");
            self.calls = calls.into_iter().take(ToolCall::MOST).collect();
        }
        let rest = self.content.finish();
        self.add_sorted(rest);
    }

    pub(super) fn into_reply(mut self, request: ChatRequest, may_think: bool) -> Reply {
        let finish = self.finish.unwrap_or(Finish::Complete);
        let usage = self.usage(&request, finish);
        let written = Written {
            text: &self.text,
            tokens: usage.output_tokens,
            finish,
            has_reasoning: self.reasoning_bytes > 0,
            may_think,
            has_calls: !self.calls.is_empty(),
            had_tools: request.has_tools(),
        };
        let trace = self.tracer.and_then(|tracer| tracer.end(written));
        let mut reply = Reply { trace, ..Reply::new(self.text, usage, finish) };
        reply.cache.read = self.cache.read.min(usage.input_tokens);
        reply.cache.written = self.cache.written.min(usage.input_tokens - reply.cache.read);
        // The last call of an answer that was cut short may be half of one.
        if finish == Finish::Complete && !self.calls.is_empty() {
            let mut ids = HashSet::new();
            // Not every API can be told to make one call at a time.
            let most = if request.setting("parallel_tool_calls") == false { 1 } else { usize::MAX };
            if self.calls.len() > most {
                self.adapted.left_out(["each call but the first"], "parallel_tool_calls is false");
            }
            let calls = self.calls.into_iter().take(most).map(|call| whole(call, &mut ids));
            reply.rest.insert("tool_calls".into(), calls.collect());
            let blocks = self.blocks.into_iter().filter(|(_, all)| !all.is_empty());
            reply.rest.extend(blocks.map(|(to, all)| (to.into(), all.into())));
        } else {
            if !self.calls.is_empty() {
                self.adapted.left_out(["the answer's tool calls"], "it was cut short");
            }
            // DeepSeek wants this one back with any answer in a conversation that has tools.
            self.reasoning.retain(|field, _| {
                *field == "reasoning_content" && request.has_tools() && finish == Finish::Complete
            });
        }
        reply.rest.extend(self.reasoning.into_iter().map(|(to, text)| (to.into(), text.into())));
        reply.adapted = request.adapted;
        self.adapted.notes().iter().for_each(|note| _ = reply.adapted.add(note));
        reply
    }

    /// Output that leaves no text in the reply is counted as reasoning, which is the one way that
    /// a receipt can hold it: reasoning that a server does not count apart, and half a tool call.
    fn usage(&self, request: &ChatRequest, finish: Finish) -> Usage {
        let written = self.written_bytes();
        let mut usage = self.usage.unwrap_or_else(|| Usage::estimated(request.weight(), written));
        let uncounted = if usage.reasoning_tokens == 0 { self.reasoning_bytes } else { 0 };
        let dropped = if finish == Finish::Complete { 0 } else { self.call_bytes() };
        if uncounted + dropped > 0 {
            let left = usage.output_tokens.saturating_sub(usage.reasoning_tokens);
            let share = left.saturating_mul((uncounted + dropped) as u64).div_ceil(written as u64);
            usage.reasoning_tokens = usage.reasoning_tokens.saturating_add(share);
        }
        usage
    }
}

fn whole(
    Call { mut id, name, arguments, signature, .. }: Call,
    ids: &mut HashSet<String>,
) -> Value {
    if id.is_empty() || !ids.insert(id.clone()) {
        id = format!("call_{:016x}", rand::random::<u64>());
    }
    let arguments = ToolCall::arguments_from(&arguments);
    let signature = Some(signature).filter(|text| !text.is_empty());
    ToolCall { id, name, arguments, signature }.to_json()
}
