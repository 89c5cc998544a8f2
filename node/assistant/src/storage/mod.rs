//! S3 buckets: for backups, for documents, and for files that are shared by a link.

mod bucket;
mod links;

use std::{sync::Arc, time::Duration};

use anyhow::{Error, Result};
use async_trait::async_trait;
pub use bucket::Bucket;
pub(crate) use bucket::{BucketEntry, Object};
use hansa_agent::{Tool, Workplace};
use hansa_api::Check;
use hansa_host::integrations::{Integration, RemoteFolder, TurnInfo, is_bucket};
pub(crate) use links::LINKS_FOLDER;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, tool};

const SHARE: &str = "share_file";
pub(crate) const TOOLS: &[&str] = &[SHARE];
/// A tool holds the file in memory.
const MAX_SHARED_BYTES: usize = 100 << 20;

pub(crate) struct Storage(Context);

impl Storage {
    pub(crate) fn new(cx: &Context) -> Arc<Self> {
        Arc::new(Self(cx.clone()))
    }
}

#[async_trait]
impl Integration for Storage {
    fn tools(self: Arc<Self>, turn: &TurnInfo) -> Vec<Tool> {
        if links::bucket_name(&self.0.host.config()).is_none() {
            return Vec::new();
        }
        let turn = (self.0.clone(), turn.workplace.clone());
        vec![
            tool(
                &turn,
                SHARE,
                "Make a link to a file that anyone can open until it expires.",
                share,
            )
            .always_waiting(),
        ]
    }

    async fn checks(&self, only: Option<&str>) -> Vec<Check> {
        let attempt = |name: String, _: BucketEntry| async move {
            Bucket::in_host(&self.0, &format!("s3://{name}"))?
                .probe()
                .await
                .map(|()| "its bucket can be listed".into())
        };
        self.0.checks(only, attempt).await
    }

    fn remote_folder(&self, address: &str) -> Option<hansa_api::Result<Box<dyn RemoteFolder>>> {
        let bucket = is_bucket(address).then(|| Bucket::in_host(&self.0, address))?;
        Some(
            bucket
                .map(|it| Box::new(it) as _)
                .map_err(|why| hansa_api::Error::invalid(self.0.describe(&why))),
        )
    }
}

#[derive(Deserialize, JsonSchema)]
struct Share {
    /// From the workspace
    path: String,
    /// Default: 24
    hours: Option<u32>,
}

async fn share(
    (cx, workplace): (Context, Workplace),
    Share { path, hours }: Share,
) -> Result<String> {
    let content = workplace.read(&path, MAX_SHARED_BYTES).await.map_err(Error::msg)?;
    let bucket = Bucket::for_links(&cx.host.config(), cx.host.home())?.within(cx.servers());
    let lifetime = Duration::from_secs(60 * 60) * hours.unwrap_or(24);
    let size = content.len() as u64;
    bucket.share(path.rsplit('/').next().unwrap_or_default(), content.into(), size, lifetime).await
}
