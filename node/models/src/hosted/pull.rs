//! Has Ollama download a model.

use futures::StreamExt;
use hansa_protocol::{Event, Refusal};
use serde_json::{Value, json};

use super::{Server, fault::Fault, stream};
use crate::{Caller, Json};

impl Server {
    /// Tells `caller` of the progress. With `is_insecure`, the registry may speak plain HTTP.
    pub async fn pull(&self, id: &str, is_insecure: bool, caller: &Caller) -> Result<(), Refusal> {
        let pulling = async {
            let body = json!({ "model": id, "insecure": is_insecure });
            let response = self.post("../api/pull", body, Default::default()).await?;
            let mut lines = stream::chunks(response, stream::Framing::Lines);
            while let Some(line) = lines.next().await {
                let step: Value =
                    serde_json::from_str(&line.map_err(Fault::failed)?).unwrap_or_default();
                match (step.get("error"), step.text("/status"), step.count("/total")) {
                    (Some(error), ..) => return Err(Fault::in_stream(error)),
                    (_, "success", _) => return Ok(()),
                    (_, _, 0) => {}
                    (_, status, total) => {
                        let done = step.count("/completed");
                        caller.tell(Event::Download { file: status.into(), done, total }).await;
                    }
                }
            }
            Err(Fault::failed("the download broke off; pull it again to go on"))
        };
        pulling.await.map_err(|fault| self.refusal(&fault))
    }
}
