//! The text of a DOCX, with its headings, lists and tables as Markdown writes them.

use std::{
    error::Error,
    io::{BufRead, BufReader, Cursor, Read},
};

use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};
use zip::ZipArchive;

use crate::limits::{MAX_TEXT_BYTES, too_long};

/// Word for the web saves the body under the second name.
const BODIES: [&str; 2] = ["word/document.xml", "word/document2.xml"];
const NOTES: [&str; 2] = ["word/footnotes.xml", "word/endnotes.xml"];
/// Of each part, unpacked.
const MAX_XML_BYTES: u64 = 256 << 20;

/// A ZIP file has the names of its parts in plain text, so none need be opened to tell.
pub(crate) fn is_docx(content: &[u8]) -> bool {
    let name = b"word/document";
    content.starts_with(b"PK\x03\x04") && content.windows(name.len()).any(|part| part == name)
}

pub(crate) fn text(content: &[u8]) -> Result<String, String> {
    let text = read(content).map_err(|error| format!("the DOCX cannot be read: {error}"))?;
    match text.trim() {
        "" => Err("the DOCX holds no text; it may hold only pictures".into()),
        text => Ok(text.into()),
    }
}

fn read(content: &[u8]) -> Result<String, Box<dyn Error>> {
    let mut archive = ZipArchive::new(Cursor::new(content))?;
    let mut writer = Writer::default();
    for name in BODIES.into_iter().chain(NOTES) {
        let Some(index) = archive.index_for_name(name) else { continue };
        let part = archive.by_index(index)?;
        if part.size() > MAX_XML_BYTES {
            return Err(format!("it unpacks to more than {} MiB", MAX_XML_BYTES >> 20).into());
        }
        writer.read(BufReader::new(part.take(MAX_XML_BYTES)))?;
    }
    Ok(writer.text)
}

#[derive(Default)]
struct Writer {
    text: String,
    /// What the present paragraph starts with, once it has any text.
    prefix: String,
    is_in_text: bool,
    is_in_run: bool,
    open_cells: usize,
    /// How deep it is within an element whose text is not part of the document.
    skipped: usize,
}

impl Writer {
    fn read(&mut self, xml: impl BufRead) -> Result<(), Box<dyn Error>> {
        let mut reader = Reader::from_reader(xml);
        reader.config_mut().expand_empty_elements = true;
        let mut buffer = Vec::new();
        while self.text.len() <= MAX_TEXT_BYTES {
            buffer.clear();
            match reader.read_event_into(&mut buffer)? {
                Event::Eof => return Ok(()),
                Event::Start(_) if self.skipped > 0 => self.skipped += 1,
                Event::End(_) if self.skipped > 0 => self.skipped -= 1,
                Event::Start(tag) => self.open(&tag),
                Event::End(tag) => self.close(tag.local_name().as_ref()),
                Event::Text(text) if self.is_in_text => self.write(&text),
                Event::GeneralRef(name) if self.is_in_text => {
                    self.write(&unescape(&format!("&{};", &*name))?);
                }
                _ => {}
            }
        }
        Err(too_long().into())
    }

    fn write(&mut self, text: &str) {
        self.text.extend([&std::mem::take(&mut self.prefix), text]);
    }

    fn open(&mut self, tag: &BytesStart<'_>) {
        match tag.local_name().as_ref() {
            "t" => self.is_in_text = true,
            "r" => self.is_in_run = true,
            "tab" if self.is_in_run => self.write("\t"),
            "br" | "cr" => self.write("\n"),
            "noBreakHyphen" => self.write("-"),
            "tc" => self.open_cells += 1,
            "numPr" if self.prefix.is_empty() => self.prefix = "- ".into(),
            "pStyle" => {
                let style = tag.try_get_attribute("w:val").ok().flatten();
                let level =
                    style.and_then(|it| it.value.strip_prefix("Heading")?.parse::<u8>().ok());
                self.prefix.extend(level.map(|level| "#".repeat(level.min(6).into()) + " "));
            }
            // A second copy for old programs, and what a tracked change has taken away.
            "Fallback" | "del" | "moveFrom" => self.skipped = 1,
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        match name {
            "t" => self.is_in_text = false,
            "r" => self.is_in_run = false,
            "p" => {
                self.prefix.clear();
                self.text.push(if self.open_cells > 0 { ' ' } else { '\n' });
            }
            "tc" => {
                self.open_cells = self.open_cells.saturating_sub(1);
                self.text.push_str("| ");
            }
            "tr" => self.text.push('\n'),
            _ => {}
        }
    }
}
