//! Turns a conversation into tokens, by the model's own chat template.

use std::{fs, path::Path};

use hansa_protocol::Refusal;
use minijinja::{Environment, Error, ErrorKind, context, syntax::SyntaxConfig};
use serde_json::Value;
use tokenizers::Tokenizer;

use super::download::{JINJA, TEMPLATE, broken, read_json};
use crate::{Body, Json, Message};

/// Bounds the work that a downloaded template may do.
const TEMPLATE_FUEL: u64 = 1_000_000;

/// How the model lays out a conversation.
pub(super) struct Template {
    source: String,
    bos_token: Option<String>,
    eos_token: Option<String>,
}

impl Template {
    pub(super) fn is_in(folder: &Path) -> bool {
        Self::load(folder).is_ok()
    }

    /// As in transformers, a file of its own wins over the tokenizer's config.
    pub(super) fn load(folder: &Path) -> Result<Self, Refusal> {
        let config: Value = read_json(folder, TEMPLATE)?;
        let source = if folder.join(JINJA).is_file() {
            fs::read_to_string(folder.join(JINJA)).map_err(|error| broken(JINJA, error))?
        } else {
            let missing =
                || broken(TEMPLATE, format!("it has no chat_template, nor is there a {JINJA}"));
            config.at("/chat_template").as_str().ok_or_else(missing)?.to_owned()
        };
        // A token is its text, or an object that holds it.
        let token = |pointer| {
            let token = config.at(pointer);
            token.get("content").unwrap_or(token).as_str().map(str::to_owned)
        };
        Ok(Self { source, bos_token: token("/bos_token"), eos_token: token("/eos_token") })
    }

    /// The conversation, and then the start of its answer.
    pub(super) fn tokens(
        &self,
        messages: &[Message],
        answer_start: &str,
        tokenizer: &Tokenizer,
    ) -> Result<Vec<u32>, Refusal> {
        let added = tokenizer.get_added_tokens_decoder();
        let markers: Vec<_> = added.values().filter(|token| token.special).collect();
        // A marker typed by a user is broken up, so that it stays text and cannot start a turn.
        let plain = |text: &str| {
            markers.iter().fold(text.to_owned(), |text, marker| {
                let mut chars = marker.content.chars();
                let first: String = chars.next().into_iter().collect();
                text.replace(&marker.content, &format!("{first} {}", chars.as_str()))
            })
        };
        let mut turns = Vec::new();
        for message in messages {
            if !message.content.parts().iter().all(|part| matches!(part.body(), Body::Text(_))) {
                return Err(Refusal::unfit("the embedded model reads text only"));
            }
            let role = if message.role == "developer" { "system" } else { &message.role };
            let content = plain(&message.text());
            turns.push(context! { role => plain(role), content });
        }
        let bos_token = self.bos_token.clone();
        let eos_token = self.eos_token.clone();
        let values =
            context! { messages => turns, add_generation_prompt => true, bos_token, eos_token };
        let text = environment().and_then(|jinja| jinja.render_str(&self.source, values));
        let text =
            text.map_err(|error| Refusal::unfit(format!("the model's chat template: {error}")))?;
        Ok(tokenizer
            .encode(text + answer_start, false)
            .map_err(Refusal::failed)?
            .get_ids()
            .to_vec())
    }
}

/// Jinja as transformers sets it up. Templates that span lines count on its whitespace rules.
fn environment() -> Result<Environment<'static>, Error> {
    let mut jinja = Environment::new();
    jinja.set_fuel(Some(TEMPLATE_FUEL));
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.add_function("raise_exception", |why: String| {
        Err::<(), _>(Error::new(ErrorKind::InvalidOperation, why))
    });
    Ok(jinja)
}
