//! Files that are shared by a link that expires. The bucket stays private: the link holds a signature.

use std::{path::Path, time::Duration};

use anyhow::{Context as _, Result, ensure};
use hansa_config::{Config, Home};
use hansa_federation::now;
use reqwest::Body;
use rusty_s3::S3Action;

use super::bucket::{Bucket, BucketEntry, stream};
use crate::entries::Entry;

/// S3 signs for no longer.
const LONGEST: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// Within it, each file has a folder whose name starts with the time at which its link expires.
pub(crate) const LINKS_FOLDER: &str = "hansa-links";

pub(super) fn bucket_name(config: &Config) -> Option<&String> {
    let mut all = config.values.sections.get(BucketEntry::KEY).as_object()?.iter();
    all.find(|(_, entry)| entry.get("links").is_some_and(|it| it == true)).map(|(name, _)| name)
}

impl Bucket {
    /// Where shared files go.
    pub fn for_links(config: &Config, home: &Home) -> Result<Self> {
        let name = bucket_name(config)
            .context("no bucket takes shared files; set s3.NAME.links to true")?;
        Self::at(&format!("s3://{name}/{LINKS_FOLDER}"), config, home)
    }

    /// Uploads a file, and returns its link.
    pub async fn share_file(&self, file: &Path, lifetime: Duration) -> Result<String> {
        let (content, size) = stream(file).await?;
        self.share(&file.file_name().unwrap_or_default().to_string_lossy(), content, size, lifetime)
            .await
    }

    /// It also deletes the files whose links have expired.
    pub(super) async fn share(
        &self,
        name: &str,
        content: Body,
        size: u64,
        lifetime: Duration,
    ) -> Result<String> {
        ensure!(
            (1..=LONGEST.as_secs()).contains(&lifetime.as_secs()),
            "a link lasts from a second to 7 days"
        );
        for object in self.objects("").await? {
            let expires = object.name.split('-').next().and_then(|time| time.parse::<u64>().ok());
            if expires.is_some_and(|time| time < now().0) {
                self.remove(&object.name).await?;
            }
        }
        let name = format!("{}-{:016x}/{name}", now().plus(lifetime).0, rand::random::<u64>());
        self.put(&name, content, size).await?;
        let key = self.key(&name);
        let mut link = self.bucket.get_object(Some(&self.credentials), &key);
        // A page that was shown in place would run with the bucket's origin.
        link.query_mut().insert("response-content-disposition", "attachment");
        Ok(link.sign(lifetime).into())
    }
}
