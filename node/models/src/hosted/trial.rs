//! One short call, to learn whether a model works before it is saved.

use std::sync::Arc;

use hansa_protocol::Refusal;

use super::{Hosted, HostedEntry, Server};
use crate::{Abilities, Caller, ChatRequest, Message, Model, ModelCopy};

/// The least that every service takes.
const TRIAL_TOKENS: u32 = 16;

impl Server {
    /// Returns whether the model embeds. Unless `embeds` says which it does, one that will not answer may.
    pub async fn try_model(
        self: Arc<Self>,
        id: &str,
        embeds: Option<bool>,
    ) -> Result<bool, Refusal> {
        let entry = HostedEntry {
            id: id.into(),
            stated: Abilities::default(),
            usual_max_tokens: TRIAL_TOKENS,
            slots: None,
            copy: ModelCopy::default(),
        };
        let model = Hosted::new(self, entry, Arc::default());
        let caller = Caller::unheard();
        let request = ChatRequest::new(vec![Message::new("user", "Say hi.")], TRIAL_TOKENS);
        let answer = model.complete(request, &caller);
        let embed = async || model.embed(&["hi".into()], &caller).await.map(|_| true);
        match embeds {
            Some(true) => embed().await,
            Some(false) => answer.await.map(|_| false),
            None => match answer.await {
                Ok(_) => Ok(false),
                Err(refusal) => embed().await.map_err(|_| refusal),
            },
        }
    }
}
