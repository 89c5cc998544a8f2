//! Embeddings, in each API that has them.

use hansa_protocol::{Refusal, Usage};
use serde_json::{Value, json};

use super::{Api, Hosted, fault::Fault};
use crate::{Caller, Json, Vectors};

impl Hosted {
    pub(super) async fn embeddings(
        &self,
        texts: &[String],
        caller: &Caller,
    ) -> Result<Vectors, Refusal> {
        let id = &self.entry.id;
        let plain = || json!({ "model": id, "input": texts });
        // The path and the body; then where the reply has its list, each vector, and its count.
        let (path, body, [list, vector, count]) = match self.server.api {
            Api::OpenAiCompat | Api::OpenAi => {
                ("embeddings".into(), plain(), ["/data", "/embedding", "/usage/prompt_tokens"])
            }
            Api::Ollama => ("embed".into(), plain(), ["/embeddings", "", "/prompt_eval_count"]),
            Api::Google => {
                let model = format!("models/{}", id.trim_start_matches("models/"));
                let one =
                    |text| json!({ "model": model, "content": { "parts": [{ "text": text }] } });
                let body = json!({ "requests": texts.iter().map(one).collect::<Value>() });
                let places = ["/embeddings", "/values", "/usageMetadata/promptTokenCount"];
                (format!("{model}:batchEmbedContents"), body, places)
            }
            Api::Anthropic => return Err(Refusal::unfit("Anthropic's API has no embeddings")),
            Api::Bedrock => return Err(Refusal::unfit("Bedrock's Converse API has no embeddings")),
        };
        let reply = self.server.post_for_json(&path, &body, caller).await?;
        let mut items: Vec<_> = reply.items(list).iter().collect();
        items.sort_by_key(|item| item.count("/index"));
        let vectors = items.iter().map(|item| serde_json::from_value(item.at(vector).clone()).ok());
        let vectors = vectors.collect::<Option<Vec<_>>>().filter(|all| all.len() == texts.len());
        let usage = match reply.count(count) {
            0 => Usage::estimated(texts.iter().map(String::len).sum(), 0),
            tokens => Usage::counted(tokens, 0),
        };
        let lacking =
            || self.server.refusal(&Fault::failed("it did not send a vector for each text"));
        Ok((vectors.ok_or_else(lacking)?, usage))
    }
}
