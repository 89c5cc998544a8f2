//! A file's lines, each of a bounded length.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
};

use anyhow::{Context as _, Result, ensure};
use hansa_api::BatchRow;

/// The lines of a file with their numbers, whichever way they end.
pub(super) struct Lines {
    file: BufReader<File>,
    pub(super) number: u32,
}

impl Lines {
    pub(super) fn new(file: File) -> Self {
        Self { file: BufReader::new(file), number: 0 }
    }

    fn read(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        let end = loop {
            let buffer = self.file.fill_buf()?;
            let end = buffer.iter().position(|byte| b"\r\n".contains(byte));
            let length = end.unwrap_or(buffer.len());
            if length > 0 {
                self.file.by_ref().take(length as u64).read_to_end(&mut line)?;
                ensure!(line.len() <= BatchRow::MAX_BYTES, "a row may hold 1 MiB");
                continue;
            }
            break buffer.first().copied();
        };
        self.file.consume(usize::from(end.is_some()));
        if end == Some(b'\r') && self.file.fill_buf()?.starts_with(b"\n") {
            self.file.consume(1);
        }
        let is_there = end.is_some() || !line.is_empty();
        let line = String::from_utf8(line).ok().filter(|line| !line.contains('\0'));
        let line = line.context("it is not UTF-8 text, or holds a NUL; save the file as UTF-8")?;
        Ok(is_there.then(|| line.trim_start_matches('\u{feff}').into()))
    }
}

impl Iterator for Lines {
    type Item = Result<(u32, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.number = self.number.saturating_add(1);
        let line = self.read().with_context(|| format!("line {}", self.number));
        line.transpose().map(|line| Ok((self.number, line?)))
    }
}
