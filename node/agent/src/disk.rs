//! Reading, writing and walking within one folder, whatever a command has left in it.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt},
};
use rustix::fs::OFlags;
use tokio::runtime::{Handle, RuntimeFlavor};

/// The most entries that one walk looks at.
pub(crate) const MAX_ENTRIES: usize = 20_000;

/// For file work in a function that is not async, but that async code may call. The runtime's other
/// tasks move to another thread meanwhile. A runtime with one thread has none to move them to.
pub(crate) fn in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// A workspace is made when it is first used.
pub(crate) fn open_workspace(path: &Path) -> io::Result<Dir> {
    std::fs::create_dir_all(path)?;
    Dir::open_ambient_dir(path, ambient_authority())
}

/// Opening a named pipe would wait for ever, so it does not wait, and then looks at what it got.
pub(crate) fn open(dir: &Dir, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = dir.open_with(path, options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()))?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

pub(crate) fn read(dir: &Dir, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = open(dir, path, OpenOptions::new().read(true))?;
    let mut content = Vec::new();
    if file.metadata()?.len() > limit as u64 {
        return Err(io::Error::other(format!("it is larger than the limit of {limit} bytes")));
    }
    file.take(limit as u64).read_to_end(&mut content).map(|_| content)
}

pub(crate) fn write(dir: &Dir, path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), |folder| dir.create_dir_all(folder))?;
    open(dir, path, OpenOptions::new().write(true).create(true).truncate(true))?.write_all(content)
}

/// What is under `start`, to `depth` levels and by path, and whether that is all. It follows no
/// link and enters no hidden folder.
pub(crate) fn walk(dir: &Dir, start: &Path, depth: usize) -> (Vec<(PathBuf, Metadata)>, bool) {
    let mut found = Vec::new();
    let mut folders = VecDeque::from([(start.to_owned(), 1)]);
    while let Some((folder, level)) = folders.pop_front() {
        let entries = dir.read_dir(Path::new(".").join(&folder)).into_iter().flatten().flatten();
        for entry in entries.take(MAX_ENTRIES - found.len()) {
            let (Ok(about), name) = (entry.metadata(), entry.file_name()) else { continue };
            if about.is_dir() && level < depth && !name.as_encoded_bytes().starts_with(b".") {
                folders.push_back((folder.join(&name), level + 1));
            }
            found.push((folder.join(name), about));
        }
    }
    found.sort_by(|(a, _), (b, _)| a.cmp(b));
    let is_all = found.len() < MAX_ENTRIES;
    (found, is_all)
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc::sync_channel, time::Duration};

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_while_file_work_waits() {
        let waiting = tokio::spawn(async {
            let (sender, receiver) = sync_channel(1);
            tokio::spawn(async move { sender.send(()) });
            super::in_place(|| receiver.recv_timeout(Duration::from_secs(30)))
        });
        assert_eq!(waiting.await.unwrap(), Ok(()));
    }
}
