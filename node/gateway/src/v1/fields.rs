//! The fields of a request. A face takes those that it honours, and refuses those that the answer
//! would be wrong without. Any that is left is left out, with a note.

use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
};
use hansa_models::{Adaptations, settings::LOGPROBS};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::failure::Failure;

/// Labels and hints for a service's own records, which change no answer.
const HINTS: [&str; 7] = [
    "client_metadata",
    "eager_input_streaming",
    "metadata",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "user",
];
/// As at OpenAI and Ollama.
const MAX_DEPTH: u8 = 20;
pub(super) const NOT_HERE: &str = "Hansa does not pass that on";

/// One object, without its nulls and its hints.
pub(super) struct Fields {
    /// What goes before a field's name in an error.
    path: String,
    rest: Map<String, Value>,
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let body = Bytes::from_request(request, state).await.map_err(Failure::invalid)?;
        let unreadable =
            |why| Failure::invalid(format!("the body is not a JSON object: {why:.200}"));
        let object = serde_json::from_slice(&body).map_err(|why| unreadable(why.to_string()))?;
        Ok(Self::new(String::new(), object))
    }
}

impl Fields {
    pub(super) fn new(path: String, mut rest: Map<String, Value>) -> Self {
        rest.retain(|name, value| !value.is_null() && !HINTS.contains(&name.as_str()));
        rest.retain(|name, value| {
            name != "service_tier"
                || !matches!(value.as_str(), Some("auto" | "default" | "standard_only"))
        });
        Self { path, rest }
    }

    pub(super) fn fault(&self, name: &str, why: impl std::fmt::Display) -> Failure {
        Failure::setting(&format!("{}{name}", self.path), why)
    }

    pub(super) fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Failure> {
        let value = self.rest.shift_remove(name).map(serde_json::from_value).transpose();
        value.map_err(|why| self.fault(name, format!("{:.200}", why.to_string())))
    }

    pub(super) fn need<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Failure> {
        self.take(name)?.ok_or_else(|| self.fault(name, "it is required"))
    }

    /// The object under `name`, which is empty if there is none.
    pub(super) fn within(&mut self, name: &str) -> Result<Self, Failure> {
        Ok(Self::new(format!("{}{name}.", self.path), self.take(name)?.unwrap_or_default()))
    }

    /// The objects of the list under `name`.
    pub(super) fn each(&mut self, name: &str) -> Result<Vec<Self>, Failure> {
        let items = self.take::<Vec<_>>(name)?.unwrap_or_default().into_iter().enumerate();
        Ok(items
            .map(|(position, item)| Self::new(format!("{}{name}.{position}.", self.path), item))
            .collect())
    }

    /// Takes those of `names` that are there, to pass them on as they are.
    pub(super) fn pass(&mut self, names: &[&str]) -> Map<String, Value> {
        names.iter().filter_map(|name| self.rest.shift_remove_entry(*name)).collect()
    }

    /// Takes a field that can be honoured with only this value.
    pub(super) fn only(&mut self, name: &str, value: impl Into<Value>) -> Result<(), Failure> {
        match (self.rest.shift_remove(name), value.into()) {
            (Some(given), value) if given != value => {
                Err(self.fault(name, format!("it can only be {value}")))
            }
            _ => Ok(()),
        }
    }

    /// Takes the field that says how many of the likeliest tokens to list at each step.
    pub(super) fn take_depth(&mut self, name: &str) -> Result<Option<u8>, Failure> {
        match self.take(name)? {
            Some(depth) if depth > MAX_DEPTH => {
                Err(self.fault(name, format!("it is at most {MAX_DEPTH}")))
            }
            depth => Ok(depth),
        }
    }

    /// Takes `logprobs` and `top_logprobs`, and returns the one setting that stands for both.
    pub(super) fn take_logprobs(&mut self) -> Result<Option<(String, Value)>, Failure> {
        match (self.take("logprobs")?, self.take_depth("top_logprobs")?.unwrap_or(0)) {
            (Some(true), depth) => Ok(Some((LOGPROBS.into(), depth.into()))),
            (_, 0) => Ok(None),
            _ => Err(self.fault("top_logprobs", "it needs logprobs to be true")),
        }
    }

    pub(super) fn peek(&self, name: &str) -> Option<&Value> {
        self.rest.get(name)
    }

    /// Fails on any of these, which the answer would be wrong without.
    pub(super) fn refuse(&self, names: &[&str]) -> Result<(), Failure> {
        let given = names.iter().find(|name| self.rest.contains_key(**name));
        given.map_or(Ok(()), |name| Err(self.fault(name, "Hansa cannot honour this setting")))
    }

    /// Fails on any field that nothing has taken.
    pub(super) fn refuse_rest(&self) -> Result<(), Failure> {
        self.refuse(&Vec::from_iter(self.rest.keys().map(String::as_str)))
    }

    /// Notes each field that nothing has taken.
    pub(super) fn leave_out(self, adapted: &mut Adaptations) {
        // Without positions, one note stands for every item of a list.
        let path =
            self.path.split_inclusive('.').filter(|step| !step.starts_with(char::is_numeric));
        let path: String = path.collect();
        adapted.left_out(self.rest.keys().map(|name| format!("{path}{name}")), NOT_HERE);
    }

    pub(super) fn into_rest(self) -> Map<String, Value> {
        self.rest
    }
}
