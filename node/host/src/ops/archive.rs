//! Puts files into a backup's archive, while agents may be changing them.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};
use hansa_config::Home;
use rustix::fs::OFlags;
use tar::{Builder, EntryType, Header};

/// Half of what Linux allows, so that it can be restored wherever the home then is.
const LONGEST_PATH_OF_A_USER: usize = 2048;

enum Entry {
    Folder(File, Vec<PathBuf>),
    File(File),
    Link(PathBuf),
    /// Sockets and pipes hold nothing.
    Other,
}

/// Takes only as much as the file held at first: tar's own way breaks on a file that grows.
pub(super) fn append(archive: &mut Builder<impl Write>, file: File, name: &Path) -> io::Result<()> {
    let metadata = file.metadata()?;
    let mut header = Header::new_gnu();
    header.set_metadata(&metadata);
    let size = if metadata.is_file() { metadata.len() } else { 0 };
    archive.append_data(&mut header, name, file.chain(io::repeat(0)).take(size))
}

/// Adds a folder of `home` under `within`. What cannot be read fails the backup, unless it is a
/// user's: none of them may keep the owner from making one.
pub(super) fn append_folder(
    archive: &mut Builder<impl Write>,
    home: &Home,
    folder: &str,
    within: &Path,
) -> io::Result<()> {
    let root = home.path().join(folder);
    // Nothing that is opened through it can leave it, even if a link takes a file's place meanwhile.
    let dir = Dir::open_ambient_dir(&root, ambient_authority())?;
    let mut paths = vec![PathBuf::from(".")];
    while let Some(path) = paths.pop() {
        let name: PathBuf = within.join(folder).join(&path).components().collect();
        let entry = match home.is_users() && path.as_os_str().len() > LONGEST_PATH_OF_A_USER {
            true => Err(io::Error::other("its path is too long")),
            false => open(&dir, &path),
        };
        match entry {
            Ok(Entry::Folder(itself, inner)) => {
                append(archive, itself, &name)?;
                paths.extend(inner);
            }
            Ok(Entry::File(file)) => append(archive, file, &name)?,
            Ok(Entry::Link(target)) => {
                let mut header = Header::new_gnu();
                header.set_entry_type(EntryType::Symlink);
                header.set_size(0);
                archive.append_link(&mut header, name, target)?;
            }
            Ok(Entry::Other) => {}
            Err(error) if home.is_users() => {
                tracing::warn!(%error, path = format!("{:.300}", name.to_string_lossy()), "a backup leaves this out")
            }
            Err(error) => return Err(io::Error::other(format!("{}: {error}", name.display()))),
        }
    }
    Ok(())
}

fn open(dir: &Dir, path: &Path) -> io::Result<Entry> {
    let kind = dir.symlink_metadata(path)?.file_type();
    if kind.is_dir() {
        let inner = dir.read_dir(path)?.map(|entry| Ok(path.join(entry?.file_name())));
        Ok(Entry::Folder(dir.open_dir(path)?.into_std_file(), inner.collect::<io::Result<_>>()?))
    } else if kind.is_symlink() {
        dir.read_link_contents(path).map(Entry::Link)
    } else if kind.is_file() {
        // A pipe that has taken its place must not hold the backup up.
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
        Ok(Entry::File(dir.open_with(path, &options)?.into_std()))
    } else {
        Ok(Entry::Other)
    }
}
