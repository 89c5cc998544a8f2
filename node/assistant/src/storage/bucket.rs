//! One prefix of one bucket.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use hansa_agent::{Web, start_of_body};
use hansa_api::Error;
use hansa_config::{Config, Home};
use hansa_config_schema::section;
use hansa_host::integrations::{BUCKET_SCHEME, RemoteFolder};
use reqwest::{Body, Method, Response, header::CONTENT_LENGTH};
use rusty_s3::{
    Credentials, S3Action, UrlStyle,
    actions::{ListObjectsV2, ListObjectsV2Response},
};
use tokio::{fs::File, io::AsyncWriteExt};

use crate::{
    context::Context,
    entries::{self, Entry},
    http,
};

/// S3 takes no more in one request.
const MAX_OBJECT_BYTES: u64 = 5 << 30;
const PAGE: usize = 1000;
const MAX_PAGES: usize = 100;
const MAX_PAGE_BYTES: usize = 8 << 20;
/// A request must start within this time of its signing.
const SIGNED_FOR: Duration = Duration::from_secs(15 * 60);
const TRANSFER_PATIENCE: Duration = Duration::from_secs(6 * 60 * 60);

section! {
    /// A bucket, which `s3://NAME` then stands for.
    pub(crate) struct BucketEntry {
        /// The server, unless it is Amazon's.
        endpoint: Option<String>,
        /// Its region.
        region: String = "us-east-1",
        /// The bucket's own name, if that is not the entry's.
        bucket: Option<String>,
        /// The id of an access key.
        access_key: String,
        /// That key's secret.
        secret_key: String as Secret,
        /// Whether files that are shared by a link go here.
        links: bool,
    }
}

impl Entry for BucketEntry {
    const KEY: &str = "s3";

    fn check(&self, name: &str, _: &Config, _: &Home) -> Result<()> {
        ensure!(
            !self.access_key.is_empty() && !self.secret_key.is_empty(),
            "it needs an accessKey and a secretKey"
        );
        self.bucket(name).map(drop)
    }
}

impl BucketEntry {
    fn bucket(&self, name: &str) -> Result<rusty_s3::Bucket> {
        let name = self.bucket.as_deref().unwrap_or(name).trim().to_owned();
        let region = self.region.trim().to_owned();
        let amazon = format!("s3.{region}.amazonaws.com");
        // A dot in a bucket's name would not match Amazon's certificate.
        let is_by_host = self.endpoint.is_none() && !name.contains('.');
        let style = if is_by_host { UrlStyle::VirtualHost } else { UrlStyle::Path };
        Ok(rusty_s3::Bucket::new(
            http::parse_url(self.endpoint.as_ref().unwrap_or(&amazon))?,
            style,
            name,
            region,
        )?)
    }
}

/// One object of a listing.
pub(crate) struct Object {
    /// After the prefix.
    pub(crate) name: String,
    /// It changes with the content.
    pub(crate) stamp: String,
}

/// A folder in an S3 bucket.
pub struct Bucket {
    pub(super) bucket: rusty_s3::Bucket,
    pub(super) credentials: Credentials,
    /// Empty, or with a `/` at its end.
    prefix: String,
    web: Arc<Web>,
}

impl Bucket {
    /// The folder at `s3://NAME/PREFIX`, for the owner.
    pub fn at(address: &str, config: &Config, home: &Home) -> Result<Self> {
        let rest = address.get(BUCKET_SCHEME.len()..).unwrap_or_default();
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let entry: BucketEntry = entries::entry(name, config, home)?;
        let parts = prefix.split('/').filter(|part| !part.is_empty());
        ensure!(
            parts.clone().all(|part| part != "." && part != ".."),
            "a prefix cannot hold . or .."
        );
        Ok(Self {
            bucket: entry.bucket(name)?,
            credentials: Credentials::new(entry.access_key.trim(), entry.secret_key.trim()),
            prefix: parts.flat_map(|part| [part, "/"]).collect(),
            web: Web::unrestricted().into(),
        })
    }

    pub(crate) fn in_host(cx: &Context, address: &str) -> Result<Self> {
        Ok(Self::at(address, &cx.host.config(), cx.host.home())?.within(cx.servers()))
    }

    pub(super) fn within(self, web: Arc<Web>) -> Self {
        Self { web, ..self }
    }

    pub(super) fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    async fn page(
        &self,
        start: &str,
        after: Option<String>,
        count: usize,
    ) -> Result<ListObjectsV2Response> {
        let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
        action.with_prefix(self.key(start));
        action.with_max_keys(count);
        after.into_iter().for_each(|token| action.with_continuation_token(token));
        let request = http::request(&self.web, Method::GET, &action.sign(SIGNED_FOR)).await?;
        let page = http::body(&mut http::call(request).await?, MAX_PAGE_BYTES).await?;
        ListObjectsV2::parse_response(str::from_utf8(&page)?)
            .context("the server's answer is not a list of objects")
    }

    pub(super) async fn probe(&self) -> Result<()> {
        self.page("", None, 1).await.map(drop)
    }

    /// All whose names start with `start`, at any depth.
    pub(crate) async fn objects(&self, start: &str) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut after = None;
        for _ in 0..MAX_PAGES {
            let page = self.page(start, after, PAGE).await?;
            objects.extend(page.contents.into_iter().filter_map(|object| {
                let name = object.key.strip_prefix(&self.prefix)?.into();
                Some(Object {
                    name,
                    stamp: object.etag.or(object.last_modified).unwrap_or_default(),
                })
            }));
            after = page.next_continuation_token.filter(|token| !token.is_empty());
            if after.is_none() {
                return Ok(objects);
            }
        }
        bail!("it has more than {} objects; choose a narrower prefix", MAX_PAGES * PAGE)
    }

    async fn get(&self, name: &str, patience: Duration) -> Result<Response> {
        let url = self.bucket.get_object(Some(&self.credentials), &self.key(name)).sign(SIGNED_FOR);
        http::call(http::request(&self.web, Method::GET, &url).await?.timeout(patience)).await
    }

    /// At most a little more than `most` bytes of an object.
    pub(crate) async fn start_of(&self, name: &str, most: usize) -> Result<Vec<u8>> {
        start_of_body(&mut self.get(name, http::PATIENCE * 10).await?, most)
            .await
            .map_err(anyhow::Error::msg)
    }

    async fn save(&self, name: &str, file: &Path) -> Result<()> {
        let mut response = self.get(name, TRANSFER_PATIENCE).await?;
        let mut file = File::create(file).await?;
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            file.write_all(&chunk).await?;
        }
        Ok(file.flush().await?)
    }

    pub(super) async fn put(&self, name: &str, content: Body, size: u64) -> Result<()> {
        ensure!(
            size <= MAX_OBJECT_BYTES,
            "it is larger than the limit of {} GiB",
            MAX_OBJECT_BYTES >> 30
        );
        let url = self.bucket.put_object(Some(&self.credentials), &self.key(name)).sign(SIGNED_FOR);
        let request = http::request(&self.web, Method::PUT, &url).await?.timeout(TRANSFER_PATIENCE);
        http::call(request.header(CONTENT_LENGTH, size).body(content)).await.map(drop)
    }

    pub(super) async fn remove(&self, name: &str) -> Result<()> {
        let url =
            self.bucket.delete_object(Some(&self.credentials), &self.key(name)).sign(SIGNED_FOR);
        http::call(http::request(&self.web, Method::DELETE, &url).await?).await.map(drop)
    }
}

/// A file as the body of a request, and its size.
pub(super) async fn stream(file: &Path) -> Result<(Body, u64)> {
    let named = || file.display().to_string();
    let about = tokio::fs::metadata(file).await.with_context(named)?;
    ensure!(about.is_file(), "{} is not a file", named());
    Ok((File::open(file).await.with_context(named)?.into(), about.len()))
}

fn unavailable(why: anyhow::Error) -> Error {
    Error::unavailable(format!("S3: {why:#}"))
}

#[async_trait]
impl RemoteFolder for Bucket {
    async fn list(&self, start: &str) -> hansa_api::Result<Vec<String>> {
        Ok(self.objects(start).await.map_err(unavailable)?.into_iter().map(|it| it.name).collect())
    }

    async fn upload(&self, name: &str, file: &Path) -> hansa_api::Result<()> {
        let (content, size) = stream(file).await.map_err(Error::internal)?;
        self.put(name, content, size).await.map_err(unavailable)
    }

    async fn download(&self, name: &str, file: &Path) -> hansa_api::Result<()> {
        self.save(name, file).await.map_err(unavailable)
    }

    async fn delete(&self, name: &str) -> hansa_api::Result<()> {
        self.remove(name).await.map_err(unavailable)
    }
}
