//! The whole home in one sealed file, and back. Neither needs the host, and only `restore` needs
//! it stopped.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read},
    path::{Path, PathBuf},
};

use hansa_backup::{Reader, Writer, derive_key};
use hansa_federation::now;
use hansa_store::Database;

use crate::{
    Error, Home, Result,
    home::{CONFIG, DATABASE, FOLDERS, KEY, NAME, PEER_BOOK, sync_folder},
    host::SCHEMAS,
};

/// SQLite would apply a log left by the old database to the new one.
const DATABASE_LOGS: [&str; 2] = ["hansa.db-wal", "hansa.db-shm"];

impl Home {
    /// Writes a backup to a new file, and returns its size. The host may be running.
    pub fn backup(&self, file: &Path, passphrase: &str) -> Result<u64> {
        if passphrase.is_empty() {
            return Err(Error::invalid(
                "the passphrase is empty, and a backup holds the host's key",
            ));
        } else if !self.path().join(KEY).exists() {
            return Err(Error::not_found(format!("{} holds no host", self.path().display())));
        } else if file.exists() {
            return Err(Error::refused(format!("{} exists; choose a new name", file.display())));
        }
        // The copy is not sealed, so it stays within the home.
        let staging = self.staging()?;
        let (database, copy) = (self.path().join(DATABASE), staging.path().join(DATABASE));
        if database.exists() {
            hansa_store::snapshot(&database, &copy)?;
        }
        let write = || {
            let file = std::path::absolute(file)?;
            let (staged, salt) =
                (tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?, rand::random());
            let key = derive_key(passphrase, &salt)?;
            let sealed = Writer::new(BufWriter::new(staged.as_file()), key, salt, rand::random())?;
            self.pack(tar::Builder::new(sealed), &copy)?.finish()?.into_inner()?.sync_all()?;
            let size = staged.persist_noclobber(&file)?.metadata()?.len();
            sync_folder(&file).map(|()| size)
        };
        write().map_err(|error| Error::at(file, error))
    }

    fn pack<W: io::Write>(&self, mut archive: tar::Builder<W>, database: &Path) -> io::Result<W> {
        let files = [KEY, NAME, CONFIG].map(|name| (self.path().join(name), name));
        for (path, name) in files.into_iter().chain([(database.to_owned(), DATABASE)]) {
            if path.exists() {
                append(&mut archive, &path, Path::new(name))?;
            }
        }
        // It holds the members' addresses. A copy torn by the running host is rebuilt on opening.
        for file in ["conf", "db"].map(|file| Path::new(PEER_BOOK).join(file)) {
            if self.path().join(&file).exists() {
                append(&mut archive, &self.path().join(&file), &file)?;
            }
        }
        archive.follow_symlinks(false);
        for folder in FOLDERS.into_iter().filter(|folder| self.path().join(folder).is_dir()) {
            archive.append_dir_all(folder, self.path().join(folder))?;
        }
        archive.into_inner()
    }

    /// Fills this home from a backup, and voids its open invites. Whatever is in the way is an
    /// error, unless `replace` is set: then it moves to a folder in the home, which is returned.
    pub async fn restore(
        &self,
        file: &Path,
        passphrase: &str,
        replace: bool,
    ) -> Result<Option<PathBuf>> {
        let names = [KEY, NAME, CONFIG, DATABASE, PEER_BOOK].into_iter().chain(FOLDERS);
        let names: Vec<_> = names.chain(DATABASE_LOGS).collect();
        let is_there = |name: &&&str| self.path().join(name).symlink_metadata().is_ok();
        let in_the_way: Vec<_> = names.iter().filter(is_there).collect();
        let home = self.path().display();
        let running =
            || Error::refused(format!("a host is running on {home}; stop it with `hansa stop`"));
        if self.is_in_use() {
            return Err(running());
        } else if let Some(name) = in_the_way.first().filter(|_| !replace) {
            return Err(Error::refused(format!(
                "{home} already holds {name}; use another --home, or --force to set it aside"
            )));
        }
        // The whole file is checked first, so that a bad one changes nothing.
        let open =
            || Reader::new(BufReader::new(File::open(file)?), |salt| derive_key(passphrase, salt));
        let checked = open().and_then(|mut plain| io::copy(&mut plain, &mut io::sink()));
        checked.map_err(|error| {
            Error::invalid(format!("{}: {error}; nothing was changed", file.display()))
        })?;

        self.make_private()?;
        let (_lock, staging) = (self.lock()?.ok_or_else(running)?, self.staging()?);
        let unpacked = open().and_then(|plain| tar::Archive::new(plain).unpack(staging.path()));
        unpacked.map_err(|error| Error::at(file, error))?;
        let database = Database::open(&staging.path().join(DATABASE), &SCHEMAS)?;
        database.write(hansa_federation::void_invites).await?;
        drop(database);

        let aside = self.path().join(format!("replaced-{}", now().0));
        let swap = || {
            for name in &in_the_way {
                fs::create_dir_all(&aside)?;
                fs::rename(self.path().join(name), aside.join(name))?;
            }
            for name in names.iter().filter(|name| staging.path().join(name).exists()) {
                File::open(staging.path().join(name))?.sync_all()?;
                fs::rename(staging.path().join(name), self.path().join(name))?;
            }
            sync_folder(&aside)
        };
        swap().map_err(|error| Error::at(self.path(), error))?;
        self.init(None)?;
        Ok((!in_the_way.is_empty()).then_some(aside))
    }

    fn staging(&self) -> Result<tempfile::TempDir> {
        let made = tempfile::Builder::new().prefix("staging-").tempdir_in(self.path());
        made.map_err(|error| Error::at(self.path(), error))
    }
}

/// Takes only as much as the file held at first: tar's own way breaks on a file that grows.
fn append(archive: &mut tar::Builder<impl io::Write>, path: &Path, name: &Path) -> io::Result<()> {
    let (file, mut header) = (File::open(path)?, tar::Header::new_gnu());
    let metadata = file.metadata()?;
    header.set_metadata(&metadata);
    archive.append_data(&mut header, name, file.chain(io::repeat(0)).take(metadata.len()))
}
