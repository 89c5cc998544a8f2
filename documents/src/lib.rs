//! The text of PDF and DOCX files, and notes cut into entries for memory. All of it blocks.

#[cfg(feature = "readers")]
mod docx;
mod limits;
mod names;
mod notes;
#[cfg(feature = "readers")]
mod pdf;
mod process;

pub use limits::MAX_BYTES;
use limits::{MAX_TEXT_BYTES, too_long};
pub use names::is_named_as_document;
pub use notes::{is_note, pieces};
use process::Extractor;
pub use process::{ARGUMENT, isolate_in};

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
