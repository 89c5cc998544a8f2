//! The vectors that memory asks for, from a model here or on a peer.

use std::sync::Arc;

use async_trait::async_trait;
use hansa_config::Embedder;
use hansa_models::Caller;

use super::{
    OwnModels, Router,
    context::{TaskContext, TaskLimits},
    orders::Orders,
    own_models::OwnCall,
};
use crate::{
    books::MeteredCall,
    memory::VectorSource,
    peers::Peers,
    routing::{Search, Want, split_model},
    runtime::LoadedConfig,
};

pub(crate) struct MemoryVectors {
    pub(crate) peers: Arc<Peers>,
    pub(crate) router: Arc<Router>,
    pub(crate) own_models: OwnModels,
}

#[async_trait]
impl VectorSource for MemoryVectors {
    async fn embed(
        &self,
        config: &LoadedConfig,
        texts: Vec<String>,
        caller: &Caller,
    ) -> Result<Vec<Vec<f32>>, String> {
        let (name, model) = match config.values.memory.embedder() {
            Embedder::Model(name) => {
                if let (Some(model), Some(peer)) = split_model(Some(&name), config) {
                    return self.order(config, model, peer, &texts, caller).await;
                }
                let model =
                    config.models.get(&name).map_err(|why| why + "; for a peer's, add @PEER");
                (name, model)
            }
            _ => config.models.encoder.clone().ok_or("no embedding model is set")?,
        };
        let metered = MeteredCall { agent: "", model: &name, key: None };
        let call = OwnCall { config, model: &*model?, metered, user: None, peer: None };
        let embedded =
            self.own_models.embed(call, &texts, caller).await.map_err(|refusal| refusal.reason)?;
        Ok(embedded.ok_or("it was cancelled")?.0)
    }
}

impl MemoryVectors {
    async fn order(
        &self,
        config: &LoadedConfig,
        model: &str,
        peer: &str,
        texts: &[String],
        caller: &Caller,
    ) -> Result<Vec<Vec<f32>>, String> {
        let found = async {
            let search = Search::new(Want::model(model), Some(self.peers.find_other(peer)?));
            Ok((self.peers.federation()?, self.router.candidates(&search, config).await?))
        };
        let (federation, candidates) =
            found.await.map_err(|error: hansa_api::Error| error.to_string())?;
        let task = &TaskContext::errand(TaskLimits::default(), config);
        let orders = Orders {
            federation,
            router: &self.router,
            meter: &self.own_models.meter,
            task,
            agent: "",
            is_main_line: false,
        };
        orders.vectors(candidates, texts, caller).await.map_err(|refusal| refusal.reason)
    }
}
