//! A stream sealed with a passphrase, read and written in constant memory.
//!
//! The file is [`MAGIC`], a 16-byte salt, a 19-byte nonce prefix, and chunks of XChaCha20-Poly1305
//! in the STREAM construction, under a key from Argon2id. The first chunk is empty, which tells a
//! wrong passphrase from later damage. Each other holds 64 KiB, but for the last, which is shorter
//! and marked, so that a cut is noticed wherever it falls.

use std::io::{self, Cursor, Read, Write};

use aead_stream::{NewStream, StreamBE32, StreamPrimitive};
use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::XChaCha20Poly1305;

/// Names the format, which fixes Argon2's costs: a file cannot ask for more.
pub const MAGIC: &[u8; 15] = b"hansa backup 1\n";
const CHUNK_BYTES: usize = 64 << 10;
const TAG_BYTES: usize = 16;

/// Makes each backup's key its own. Draw it at random.
pub type Salt = [u8; 16];
/// The part of each chunk's nonce that is drawn at random.
pub type NoncePrefix = [u8; 19];

/// A file that cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    /// It does not start with [`MAGIC`].
    #[error("it is not a Hansa backup, or is from a newer Hansa")]
    NotABackup,
    /// The first chunk does not open.
    #[error("the passphrase is wrong, or the start of the file is damaged")]
    WrongPassphrase,
    /// A later chunk does not open, or is missing.
    #[error("the backup is cut short or damaged")]
    Damaged,
}

impl From<BackupError> for io::Error {
    fn from(error: BackupError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

/// The key for a passphrase: Argon2id with 64 MiB, three passes and one lane.
pub fn derive_key(passphrase: &str, salt: &Salt) -> io::Result<[u8; 32]> {
    let failed = |error: argon2::Error| io::Error::other(error.to_string());
    let costs = Params::new(64 << 10, 3, 1, None).map_err(failed)?;
    let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, costs);
    let mut key = [0; 32];
    argon2.hash_password_into(passphrase.as_bytes(), salt, &mut key).map_err(failed)?;
    Ok(key)
}

struct Chunks {
    cipher: StreamBE32<XChaCha20Poly1305>,
    position: u32,
}

impl Chunks {
    fn new(key: [u8; 32], nonce: NoncePrefix) -> Self {
        Self { cipher: StreamBE32::new(&key.into(), &nonce.into()), position: 0 }
    }

    fn advance(&mut self) -> io::Result<u32> {
        let next = self.position.checked_add(1).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(std::mem::replace(&mut self.position, next))
    }

    fn seal(&mut self, plain: &[u8], last: bool) -> io::Result<Vec<u8>> {
        let position = self.advance()?;
        self.cipher.encrypt(position, last, plain).map_err(|_| io::ErrorKind::FileTooLarge.into())
    }

    fn open(&mut self, sealed: &[u8], last: bool) -> io::Result<Option<Vec<u8>>> {
        let position = self.advance()?;
        Ok(self.cipher.decrypt(position, last, sealed).ok())
    }
}

/// Seals what is written to it. The file is whole only after [`finish`](Self::finish).
pub struct Writer<W> {
    file: W,
    chunks: Chunks,
    pending: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Starts a backup under the key that [`derive_key`] gave for `salt`.
    pub fn new(mut file: W, key: [u8; 32], salt: Salt, nonce: NoncePrefix) -> io::Result<Self> {
        let mut chunks = Chunks::new(key, nonce);
        file.write_all(&[MAGIC.as_slice(), &salt, &nonce, &chunks.seal(&[], false)?].concat())?;
        Ok(Self { file, chunks, pending: Vec::new() })
    }

    /// Writes the last chunk.
    pub fn finish(mut self) -> io::Result<W> {
        self.file.write_all(&self.chunks.seal(&self.pending, true)?)?;
        Ok(self.file)
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken =
            bytes.take((CHUNK_BYTES - self.pending.len()) as u64).read_to_end(&mut self.pending)?;
        if self.pending.len() == CHUNK_BYTES {
            self.file.write_all(&self.chunks.seal(&self.pending, false)?)?;
            self.pending.clear();
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Gives only bytes that have been checked. The backup is whole only if reading reaches its end.
pub struct Reader<R> {
    file: R,
    chunks: Chunks,
    plain: Cursor<Vec<u8>>,
    ended: bool,
}

fn field<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = Vec::new();
    file.take(N as u64).read_to_end(&mut bytes)?;
    bytes.try_into().map_err(|_| BackupError::Damaged.into())
}

impl<R: Read> Reader<R> {
    /// Reads the start of a backup. `key` is given its salt.
    pub fn new(mut file: R, key: impl FnOnce(&Salt) -> io::Result<[u8; 32]>) -> io::Result<Self> {
        let mut magic = Vec::new();
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        if !MAGIC.starts_with(&magic) {
            return Err(BackupError::NotABackup.into());
        }
        let salt = field(&mut file)?;
        let nonce = field(&mut file)?;
        let first: [u8; TAG_BYTES] = field(&mut file)?;
        let mut chunks = Chunks::new(key(&salt)?, nonce);
        chunks.open(&first, false)?.ok_or(BackupError::WrongPassphrase)?;
        Ok(Self { file, chunks, plain: Cursor::default(), ended: false })
    }
}

impl<R: Read> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.ended && self.plain.position() == self.plain.get_ref().len() as u64 {
            let mut sealed = Vec::new();
            let whole = CHUNK_BYTES + TAG_BYTES;
            let last = self.file.by_ref().take(whole as u64).read_to_end(&mut sealed)? < whole;
            self.plain = Cursor::new(self.chunks.open(&sealed, last)?.ok_or(BackupError::Damaged)?);
            self.ended = last;
        }
        self.plain.read(buffer)
    }
}
