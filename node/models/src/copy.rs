//! Which copy of a model runs, and on what: all that decides the numbers that a spot check compares.

use std::{fs::File, io, os::unix::fs::FileExt, path::PathBuf};

use hansa_protocol::Hash;

const BLOCKS: u64 = 64;
const BLOCK_BYTES: usize = 64 << 10;

/// Each field is `None` where nobody has said.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelCopy {
    /// The same for the same copy.
    pub digest: Option<String>,
    /// Such as `Q4_K_M`, or `8.5-bit`.
    pub quantization: Option<String>,
    /// The program that runs it.
    pub engine: Option<String>,
    /// How much of an answer its traces cover, if it gives any.
    pub traces: Option<Coverage>,
}

/// How much of an answer a trace covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    /// Tool calls too.
    Whole,
    /// Its text, up to a tool call or a marker of reasoning: the server streams no numbers for those.
    Text,
}

impl Coverage {
    /// Its word in an offer.
    pub fn name(self) -> &'static str {
        if self == Self::Whole { "whole" } else { "text" }
    }

    /// The one that has this word.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Whole, Self::Text].into_iter().find(|it| it.name() == name)
    }
}

impl ModelCopy {
    /// Whether the two state one digest or, where neither has any, one quantisation.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let has_quantization =
            self.quantization.is_some() && self.quantization == other.quantization;
        self.digest == other.digest && (self.digest.is_some() || has_quantization)
    }

    /// These, with what the owner has stated in their place.
    pub(crate) fn under(self, stated: &Self) -> Self {
        Self {
            digest: stated.digest.clone().or(self.digest),
            quantization: stated.quantization.clone().or(self.quantization),
            ..self
        }
    }
}

/// The SHA-256 of a file's length and of blocks spread over it. Reading all of a large model would
/// take minutes at each start, and a digest is only its owner's claim.
pub(crate) async fn file_digest(path: PathBuf) -> Option<String> {
    let read = move || {
        // Opening a pipe would never return.
        let length = path.metadata().ok().filter(|it| it.is_file())?.len();
        let file = File::open(path).ok()?;
        let mut sample = length.to_le_bytes().to_vec();
        let mut block = vec![0; BLOCK_BYTES.min(length.try_into().unwrap_or(usize::MAX))];
        let blocks: io::Result<()> = (0..BLOCKS).try_for_each(|index| {
            let start = (length - block.len() as u64) / BLOCKS * index;
            file.read_exact_at(&mut block, start)?;
            sample.extend(&block);
            Ok(())
        });
        blocks.ok().map(|()| Hash::of(sample).to_string())
    };
    tokio::task::spawn_blocking(read).await.ok()?
}
