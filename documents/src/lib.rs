//! The text of PDF and DOCX files, and notes cut into entries for memory. All of it blocks.

#[cfg(feature = "readers")]
mod docx;
mod notes;
#[cfg(feature = "readers")]
mod pdf;
mod process;

pub use notes::{is_note, pieces};
pub use process::{ARGUMENT, isolate_in};

/// The largest file that is read.
pub const MAX_BYTES: usize = 32 << 20;
/// The most text that one may give.
const MAX_TEXT_BYTES: usize = 16 << 20;
const ENDINGS: [&str; 2] = ["pdf", "docx"];

type Extractor = fn(&[u8]) -> Result<String, String>;

/// Whether a file's name is that of a PDF or a DOCX.
pub fn is_named_as_document(name: &str) -> bool {
    has_ending(name, &ENDINGS)
}

fn has_ending(name: &str, endings: &[&str]) -> bool {
    let own = name.rsplit_once('.').map(|(_, ending)| ending);
    own.is_some_and(|own| endings.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

#[cfg(feature = "readers")]
fn extractor(content: &[u8]) -> Option<Extractor> {
    if content.starts_with(b"%PDF-") {
        Some(pdf::text)
    } else if docx::is_docx(content) {
        Some(docx::text)
    } else {
        None
    }
}

#[cfg(not(feature = "readers"))]
fn extractor(content: &[u8]) -> Option<Extractor> {
    let is_document = content.starts_with(b"%PDF-") || content.starts_with(b"PK\x03\x04");
    is_document.then_some(|_| Err("this build lacks the feature `documents`".into()))
}

/// The text of a document, or why it has none. `None` if `content` is neither a PDF nor a DOCX.
pub fn text(content: &[u8]) -> Option<Result<String, String>> {
    extractor(content)?;
    Some(match content.len() {
        ..=MAX_BYTES => process::run(content, extract),
        _ => Err(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)),
    })
}

/// The same for a document, and otherwise the file as it is, if that is UTF-8.
pub fn any_text(content: Vec<u8>) -> Result<String, String> {
    let neither = |_| "it is not UTF-8 text, a PDF or a DOCX".to_owned();
    text(&content).unwrap_or_else(|| String::from_utf8(content).map_err(neither))
}

/// What the program does when it is started with [`ARGUMENT`].
pub fn serve() -> std::process::ExitCode {
    process::serve(extract)
}

fn extract(content: &[u8]) -> Result<String, String> {
    let extract = extractor(content).ok_or("it is neither a PDF nor a DOCX")?;
    // The PDF library panics at what it does not know.
    let text = std::panic::catch_unwind(|| extract(content));
    let text = text.map_err(|_| "it is damaged, or has a feature that cannot be read")??;
    match text.len() {
        ..=MAX_TEXT_BYTES => Ok(text),
        _ => Err(too_long()),
    }
}

fn too_long() -> String {
    format!("its text is longer than the limit of {} MiB", MAX_TEXT_BYTES >> 20)
}
