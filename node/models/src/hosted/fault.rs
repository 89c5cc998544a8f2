//! Why a call to a server failed, in the server's own words, and whether another try can help.

use std::time::Duration;

use hansa_protocol::RefusalKind;
use reqwest::StatusCode;
use serde_json::Value;

use crate::Json;

/// How OpenAI, Anthropic, Bedrock, Google, Ollama, llama.cpp and vLLM say that a request does not fit.
const CONTEXT_FULL: [&str; 8] = [
    "input is too long",
    "context length",
    "context_length",
    "context limit",
    "context size",
    "context window",
    "prompt is too long",
    "exceeds the maximum number of tokens",
];
/// How a chat template refuses a conversation. llama.cpp gives these the status 500.
pub(super) const TEMPLATE_REFUSED: [&str; 6] = [
    "jinja exception",
    "must alternate",
    "raise_exception",
    "system message must be",
    "system role not supported",
    "template error",
];
/// How Ollama, llama.cpp, vLLM and OpenRouter say that a model cannot call tools.
pub(super) const NO_TOOLS: [&str; 4] =
    ["does not support tools", "requires --jinja", "--enable-auto-tool-choice", "support tool use"];

pub(super) struct Fault {
    pub(super) cause: String,
    pub(super) kind: RefusalKind,
    pub(super) retry: Retry,
    /// For an error within a stream, the status that it stands for.
    pub(super) status: Option<u16>,
    pub(super) is_unreachable: bool,
    pub(super) is_timeout: bool,
    /// Whether the model read the request, and its service then ended the answer.
    pub(super) is_after_reading: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retry {
    Never,
    WithBackoff,
    After(Duration),
}

impl Fault {
    pub(super) fn failed(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            kind: RefusalKind::Failed,
            retry: Retry::Never,
            status: None,
            is_unreachable: false,
            is_timeout: false,
            is_after_reading: false,
        }
    }

    /// One that the same request would meet again.
    pub(super) fn unfit(cause: impl Into<String>) -> Self {
        Self { kind: RefusalKind::Unfit, ..Self::failed(cause) }
    }

    /// A service's filter, or the model itself, would not go on.
    pub(super) fn filtered(cause: impl Into<String>) -> Self {
        Self { is_after_reading: true, ..Self::unfit(cause) }
    }

    /// A server that is down or silent is not tried again.
    pub(super) fn of_transport(error: &reqwest::Error) -> Self {
        if error.is_timeout() && !error.is_connect() {
            let cause = "it took the request and timed out; timeoutSeconds sets the wait";
            return Self { is_timeout: true, ..Self::failed(cause) };
        }
        let cause = crate::root_cause(error);
        Self {
            retry: if error.is_connect() { Retry::Never } else { Retry::WithBackoff },
            is_unreachable: true,
            ..Self::failed(format!("it cannot be reached ({cause}); check that it is running"))
        }
    }

    pub(super) fn of_reply(status: StatusCode, retry_after: Option<&str>, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        // Google wraps the error of a stream in a list.
        let error = json.pointer("/error").or(json.pointer("/0/error"));
        let said = error.map_or_else(|| String::from_utf8_lossy(body).trim().to_owned(), words);
        let hint = match status.as_u16() {
            300..=399 => " (check apiBaseUrl)",
            401 | 403 => " (check apiKey)",
            404 => " (check apiBaseUrl and the model's id)",
            _ => "",
        };
        let cause = format!("it answered {status}{hint}: {said}");
        let mut fault = Self::classified(cause, status.as_u16(), error.unwrap_or(&json));
        if let Some(wait) = retry_after.and_then(wait_of).filter(|_| fault.retry != Retry::Never) {
            fault.retry = Retry::After(wait);
        }
        fault
    }

    /// An `error` that came after the status 200.
    pub(super) fn in_stream(error: &Value) -> Self {
        let names = [error.text("/type"), error.text("/code")];
        let is_named = |signs: &[&str]| names.iter().any(|name| signs.contains(name));
        let cause = format!("it reported an error: {}", words(error));
        let status = match u16::try_from(error.count("/code")) {
            Ok(code @ 400..600) => Some(code),
            _ if is_named(&["overloaded_error", "api_error", "server_error"]) => Some(503),
            _ if is_named(&["rate_limit_error", "rate_limit_exceeded"]) => Some(429),
            _ if is_named(&["invalid_request_error", "invalid_prompt"]) => Some(400),
            _ => says_full(&cause, error).then_some(400),
        };
        let mut fault = Self::classified(cause, status.unwrap_or(500), error);
        if status.is_none() {
            fault.retry = Retry::Never;
        }
        fault
    }

    /// Whether the server is down, silent or still starting.
    pub(super) fn is_away(&self) -> bool {
        self.is_unreachable || self.is_timeout || matches!(self.status, Some(502..=504))
    }

    /// Whether the cause holds any of these, which are in lower case.
    pub(super) fn mentions(&self, signs: &[&str]) -> bool {
        let cause = self.cause.to_lowercase();
        signs.iter().any(|sign| cause.contains(sign))
    }

    fn classified(cause: String, status: u16, error: &Value) -> Self {
        let mut fault = Self { status: Some(status), ..Self::failed(format!("{cause:.2000}")) };
        if says_full(&fault.cause, error) && status < 500 && status != 429 {
            fault.kind = RefusalKind::ContextFull;
        } else if matches!(status, 400 | 413 | 422 | 501)
            || fault.mentions(&TEMPLATE_REFUSED)
            || fault.mentions(&NO_TOOLS)
        {
            fault.kind = RefusalKind::Unfit;
        } else if matches!(status, 408 | 429 | 500..) && error.at("/code") != "insufficient_quota" {
            // Google says how long to wait in the body, such as "37s".
            let mut delays = error.items("/details").iter().map(|it| it.text("/retryDelay"));
            let delay = delays.find_map(|delay| wait_of(delay.strip_suffix('s')?));
            fault.retry = delay.map_or(Retry::WithBackoff, Retry::After);
        }
        fault
    }
}

fn says_full(cause: &str, error: &Value) -> bool {
    let cause = cause.to_lowercase();
    CONTEXT_FULL.iter().any(|sign| cause.contains(sign) || error.text("/code").contains(sign))
}

/// An error is an object for most, and a string for Ollama. OpenRouter's own message says only
/// that its upstream failed.
fn words(error: &Value) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let message = text(error.get("message").unwrap_or(error));
    match error.at("/metadata/raw") {
        Value::Null => message,
        raw => format!("{message}: {}", text(raw)),
    }
}

/// Seconds or a date, as in `Retry-After`.
fn wait_of(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let until = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(until.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}
