//! The names of files of sound.

use std::path::Path;

const ENDINGS: [&str; 8] = ["aac", "flac", "m4a", "mp3", "oga", "ogg", "opus", "wav"];

/// Whether a file's name ends as a recording's does.
pub fn is_named_as_recording(name: &str) -> bool {
    let ending = Path::new(name).extension().unwrap_or_default();
    ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
}
