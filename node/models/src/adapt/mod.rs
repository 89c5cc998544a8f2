//! Fits a request to a model. What a client only offers or prefers is changed or left out, with a
//! note. What the answer depends on is an error.

mod cache_marks;
mod effort;
mod media;
mod peer;
mod roles;
mod tools;

pub(crate) use effort::EFFORTS;

use crate::{
    Abilities, ChatRequest,
    settings::{ANTHROPIC_THINKING, BINDING, CACHE_HINTS, COMPLETION, is_neutral},
};

impl ChatRequest {
    /// Leaves out what a model with these abilities is known to lack.
    pub(crate) fn fit(&mut self, abilities: Abilities) -> Result<(), String> {
        // First, while it is plain which of them came from a tool.
        self.fit_media(abilities)?;
        if abilities.tools == Some(false) {
            self.leave_out_tools()?;
        }
        if abilities.thinking == Some(false) {
            self.leave_out_effort("the model does not think");
        }
        Ok(())
    }

    /// Leaves out each setting that is not `known`, and fails on one that binds the answer.
    pub fn keep_only(&mut self, known: impl Fn(&str) -> bool) -> Result<(), String> {
        let mut lacking = Vec::new();
        self.settings.retain(|name, value| {
            if !known(name) && !is_neutral(name, value) && !CACHE_HINTS.contains(&name.as_str()) {
                lacking.push(name.replace(ANTHROPIC_THINKING, "thinking"));
            }
            known(name)
        });
        if lacking.iter().any(|name| name == COMPLETION) {
            return Err("it answers messages, and cannot continue plain text".into());
        } else if let Some(name) = lacking.iter().find(|name| BINDING.contains(&name.as_str())) {
            return Err(format!("it has no setting {name:?}"));
        }
        self.adapted.left_out(lacking, "the model has no such setting");
        Ok(())
    }

    /// Takes out what a provider on release 0.1 would refuse, or pass on to a server that does.
    pub fn fit_first_release(&mut self) -> Result<(), String> {
        if self.completion().is_some() {
            return Err("its host runs Hansa 0.1, which cannot continue plain text".into());
        } else if self.asked_logprobs().is_some() {
            return Err("its host runs Hansa 0.1, which gives no log-probabilities".into());
        }
        self.settings.retain(|name, _| !CACHE_HINTS.contains(&name.as_str()));
        if self.remove_cache_marks() {
            self.adapted.left_out(["cache_control"], "the provider runs Hansa 0.1");
        }
        self.fit_media(Abilities {
            documents: Some(false),
            audio: Some(false),
            ..Abilities::default()
        })
    }
}
