//! One repository's part of the Hugging Face cache, in the layout that Python's tools share.

use std::{
    fs::TryLockError,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::fs;

const LOCK_POLL: Duration = Duration::from_millis(100);

/// `blobs/ETAG` holds a file's bytes, `snapshots/COMMIT/FILE` links to them, and `refs/main` names
/// the current commit.
pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

/// What the cache knows of one file at the current commit.
pub(super) enum Lookup {
    Found(PathBuf),
    /// The repository has no such file.
    Absent,
    Unknown,
}

/// An environment variable that is set and not empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The folder that holds the cache and the stored token, unless they are moved.
pub(super) fn hugging_face_home() -> PathBuf {
    variable("HF_HOME").map(PathBuf::from).unwrap_or_else(|| {
        let default = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache");
        variable("XDG_CACHE_HOME").map_or_else(default, PathBuf::from).join("huggingface")
    })
}

impl Cache {
    pub(super) fn of(repository: &str) -> Self {
        let root = variable("HF_HUB_CACHE").or_else(|| variable("HUGGINGFACE_HUB_CACHE"));
        let root = root.map_or_else(|| hugging_face_home().join("hub"), PathBuf::from);
        let name = format!("models--{}", repository.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub(super) fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    /// The current snapshot, if it holds all of `files`.
    pub(super) async fn snapshot_with(&self, files: &[&str]) -> Option<PathBuf> {
        let snapshot = self.snapshot(&self.commit().await?);
        for file in files {
            exists(&snapshot.join(file)).await.then_some(())?;
        }
        Some(snapshot)
    }

    pub(super) async fn look_up(&self, file: &str) -> Lookup {
        let Some(commit) = self.commit().await else { return Lookup::Unknown };
        let path = self.snapshot(&commit).join(file);
        if exists(&path).await {
            Lookup::Found(path)
        } else if exists(&self.absence(&commit, file)).await {
            Lookup::Absent
        } else {
            Lookup::Unknown
        }
    }

    async fn commit(&self) -> Option<String> {
        let text = fs::read_to_string(self.folder.join("refs/main")).await.ok()?;
        Some(text.trim().to_owned())
    }

    /// By a rename, so that another process never reads half of it.
    pub(super) async fn set_commit(&self, commit: &str) -> io::Result<()> {
        let path = self.folder.join("refs/main");
        let draft = self.locks.join(format!("main.{:x}", rand::random::<u64>()));
        make_parent(&path).await?;
        make_parent(&draft).await?;
        fs::write(&draft, commit).await?;
        fs::rename(draft, path).await
    }

    pub(super) async fn mark_absent(&self, commit: &str, file: &str) -> io::Result<()> {
        let path = self.absence(commit, file);
        make_parent(&path).await?;
        fs::write(path, "").await
    }

    /// Shows a blob in a snapshot. The link is relative, so that the cache can be moved.
    pub(super) async fn link(&self, commit: &str, file: &str, etag: &str) -> io::Result<()> {
        let path = self.snapshot(commit).join(file);
        if exists(&path).await {
            return Ok(());
        }
        make_parent(&path).await?;
        // There may be a link to a blob that was deleted.
        _ = fs::remove_file(&path).await;
        let upwards = "../".repeat(Path::new(file).components().count() + 1);
        fs::symlink(format!("{upwards}blobs/{etag}"), path).await
    }

    /// Waits until no other process writes this blob. The lock ends with the returned file, or with
    /// the process. It polls, so that the wait can be cancelled.
    pub(super) async fn lock(&self, etag: &str) -> io::Result<std::fs::File> {
        let path = self.locks.join(format!("{etag}.lock"));
        make_parent(&path).await?;
        make_parent(&self.blob(etag)).await?;
        let file = fs::File::create(path).await?.into_std().await;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    fn absence(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }
}

pub(super) async fn exists(path: &Path) -> bool {
    fs::try_exists(path).await.unwrap_or(false)
}

async fn make_parent(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path)).await
}
