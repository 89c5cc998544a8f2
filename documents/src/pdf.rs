//! The text of a PDF, page by page.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Dictionary, Document, Object, PlainTextOutput, output_doc_page};

use crate::limits::{MAX_TEXT_BYTES, too_long};

pub(crate) fn text(content: &[u8]) -> Result<String, String> {
    let mut document = Document::load_mem(content)
        .map_err(|error| format!("the PDF cannot be opened: {:.200}", error.to_string()))?;
    // One that needs no password to be read has been decrypted by now.
    if document.is_encrypted() {
        return Err("the PDF needs a password".into());
    }
    document.objects.values_mut().for_each(spell_out_widths);
    let numbers: Vec<_> = document.get_pages().into_keys().collect();
    let mut text = String::new();
    let mut with_text = 0;
    let mut unreadable = 0;
    for number in &numbers {
        let page = page(&document, *number);
        with_text += usize::from(page.as_ref().is_some_and(|page| !page.is_empty()));
        unreadable += usize::from(page.is_none());
        text += &match page.as_deref() {
            Some("") => format!("[page {number} has no text]\n\n"),
            Some(page) if numbers.len() == 1 => page.to_owned(),
            Some(page) => format!("[page {number}]\n{page}\n\n"),
            None => format!("[page {number} cannot be read]\n\n"),
        };
        if text.len() > MAX_TEXT_BYTES {
            return Err(too_long());
        }
    }
    match (with_text, unreadable) {
        (0, _) if numbers.is_empty() => Err("the PDF is damaged: no page is found in it".into()),
        (0, 0) => Err("the PDF holds no text; it may be a scan, which needs OCR".into()),
        (0, _) => Err("the PDF is damaged, or has a font that cannot be read".into()),
        _ => Ok(text.trim_end().into()),
    }
}

/// A font may give one width for a range of glyphs, as those of Chrome and Google Docs do. The
/// library misreads that form, and then puts spaces within words.
fn spell_out_widths(font: &mut Object) {
    let is_font = |it: &&mut Dictionary| it.has_type(b"Font");
    let widths = font.as_dict_mut().ok().filter(is_font).and_then(|it| it.get_mut(b"W").ok());
    let Some(Object::Array(widths)) = widths else { return };
    let mut given = std::mem::take(widths).into_iter();
    let mut room = usize::from(u16::MAX);
    while let (Some(first), Some(second)) = (given.next(), given.next()) {
        let each = match (&first, second) {
            (Object::Integer(first), Object::Integer(last)) => {
                let count = usize::try_from(last.saturating_sub(*first))
                    .map_or(0, |more| room.min(more + 1));
                room -= count;
                Object::Array(given.next().map(|width| vec![width; count]).unwrap_or_default())
            }
            (_, list) => list,
        };
        widths.extend([first, each]);
    }
}

/// The library's own loop would stop at the first page that fails, and say nothing.
fn page(document: &Document, number: u32) -> Option<String> {
    let mut text = String::new();
    let read = || output_doc_page(document, &mut PlainTextOutput::new(&mut text), number);
    catch_unwind(AssertUnwindSafe(read)).ok()?.ok()?;
    Some(text.replace('\0', "").trim().into())
}
