//! The notes and documents in a folder, or under an S3 prefix.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::UNIX_EPOCH,
};

use anyhow::{Context as _, Error, Result, ensure};
use cap_std::{ambient_authority, fs::Dir};
use hansa_config::Home;
use hansa_documents::{MAX_BYTES, is_note};
use hansa_host::integrations::is_bucket;

use crate::{
    context::{Context, blocking},
    storage::{Bucket, LINKS_FOLDER, Object},
};

const MAX_ENTRIES: usize = 100_000;
const WORKSPACE: &str = "workspace";

pub(super) enum Origin {
    /// With the folders within it that are left out.
    Folder(Arc<Dir>, Vec<PathBuf>),
    Bucket(Box<Bucket>),
}

impl Origin {
    pub(super) async fn open(cx: &Context, from: &str) -> Result<Self> {
        if is_bucket(from) {
            return Ok(Self::Bucket(Bucket::in_host(cx, from)?.into()));
        }
        let config = cx.host.config();
        let home = cx.host.home().clone();
        let from = from.to_owned();
        blocking(move || {
            let (dir, real) = open_folder(&home, &from).with_context(|| from.clone())?;
            // Output folders and inboxes hold untrusted text, and what is in memory is trusted.
            let agents =
                config.values.agents.iter().filter_map(|it| config.agent_or_first(Some(&it.id)));
            let workspaces = agents.filter_map(|it| Some((it.workspace.canonicalize().ok()?, it)));
            let outputs = workspaces.flat_map(|(top, it)| [top.join(&it.persona.output_dir), top.join("inbox")]);
            let mut left_out = Vec::new();
            for output in outputs {
                ensure!(
                    !real.starts_with(&output),
                    "{from} is in an agent's output folder or inbox, where text from outside is saved"
                );
                left_out.extend(output.strip_prefix(&real).map(PathBuf::from));
            }
            Ok(Self::Folder(dir.into(), left_out))
        })
        .await
    }

    /// Each file's path, and what changes when the file does.
    pub(super) async fn list(&self) -> Result<BTreeMap<String, String>> {
        let mut files: BTreeMap<_, _> = match self {
            Self::Bucket(bucket) => {
                // What is shared by a link may be a stranger's.
                let is_own = |it: &Object| !it.name.starts_with(LINKS_FOLDER);
                bucket
                    .objects("")
                    .await?
                    .into_iter()
                    .filter(is_own)
                    .map(|it| (it.name, it.stamp))
                    .collect()
            }
            Self::Folder(dir, left_out) => {
                let dir = dir.clone();
                let left_out = left_out.clone();
                blocking(move || walk(&dir, &left_out)).await?
            }
        };
        files.retain(|path, _| is_note(path) && !path.split('/').any(is_hidden));
        Ok(files)
    }

    /// The inner error is permanent until the file changes. The outer one is worth a retry.
    pub(super) async fn read(&self, path: &str) -> Result<Result<Vec<u8>, String>> {
        let content = match self {
            Self::Bucket(bucket) => bucket.start_of(path, MAX_BYTES).await?,
            Self::Folder(dir, _) => {
                let dir = dir.clone();
                let path = path.to_owned();
                let mut content = Vec::new();
                let read = move || {
                    dir.open(path)?
                        .take(MAX_BYTES as u64 + 1)
                        .read_to_end(&mut content)
                        .map(|_| content)
                };
                blocking(|| Ok(read()?)).await?
            }
        };
        let too_large = || format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20);
        Ok(if content.len() > MAX_BYTES { Err(too_large()) } else { Ok(content) })
    }
}

/// Word keeps a file that starts with `~$` beside one that is open.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with("~$")
}

/// A user's is opened from their workspace, which no link can then leave.
fn open_folder(home: &Home, from: &str) -> Result<(Dir, PathBuf)> {
    if home.is_users() {
        let within = Path::new(from).strip_prefix(WORKSPACE).ok();
        let within = Path::new(".").join(within.context("your folders start with workspace/")?);
        let workspace = home.path().join(WORKSPACE).canonicalize()?;
        let top = Dir::open_ambient_dir(&workspace, ambient_authority())?;
        return Ok((top.open_dir(&within)?, workspace.join(top.canonicalize(within)?)));
    }
    let real = home.resolve(from).canonicalize()?;
    home.check_shareable(&real).map_err(Error::msg)?;
    Ok((Dir::open_ambient_dir(&real, ambient_authority())?, real))
}

/// It follows no link.
fn walk(dir: &Dir, left_out: &[PathBuf]) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    let mut folders = vec![PathBuf::new()];
    let mut seen = 0;
    while let Some(folder) = folders.pop() {
        for entry in dir
            .read_dir(Path::new(".").join(&folder))
            .with_context(|| folder.display().to_string())?
        {
            seen += 1;
            ensure!(seen <= MAX_ENTRIES, "it has more than {MAX_ENTRIES} files and folders");
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let Ok(about) = entry.metadata() else { continue };
            if about.is_dir()
                && !is_hidden(&entry.file_name().to_string_lossy())
                && !left_out.contains(&path)
            {
                folders.push(path);
            } else if about.is_file() {
                let changed =
                    about.modified()?.into_std().duration_since(UNIX_EPOCH).unwrap_or_default();
                files.insert(
                    path.to_string_lossy().into(),
                    format!("{} {}", about.len(), changed.as_nanos()),
                );
            }
        }
    }
    Ok(files)
}
