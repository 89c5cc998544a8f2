//! A CSV file of scripts or of a table, as spreadsheets save it.

use std::collections::BTreeSet;

use csv::{ReaderBuilder, Trim};

use crate::{
    Mistakes,
    spec::{Localized, Script},
};

/// Put after the text. If it does not come back as a row of its own, a quote has swallowed it.
const LAST_ROW: &str = "\u{1}";

pub(crate) struct Sheet {
    pub(crate) head: Vec<String>,
    /// Each with the number of its line. None is empty.
    pub(crate) rows: Vec<(u64, Vec<String>)>,
}

impl Sheet {
    /// An error comes with the number of its line.
    pub(crate) fn read(text: &str) -> Result<Self, (u64, String)> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n" + LAST_ROW;
        // Excel's own line that names the separator.
        let is_hint = |line: &str| line.trim_matches('"').to_lowercase().starts_with("sep=");
        let first =
            text.lines().find(|line| line.contains(char::is_alphanumeric) && !is_hint(line));
        let count =
            |separator: &u8| first.unwrap_or_default().bytes().filter(|it| it == separator).count();
        let separator = [b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',');
        let mut reader = ReaderBuilder::new();
        reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
        let mut rows = Vec::new();
        for row in reader.from_reader(text.as_bytes()).records() {
            let row = row
                .map_err(|error| (error.position().map_or(1, |it| it.line()), error.to_string()))?;
            let mut cells = Vec::from_iter(row.iter().map(String::from));
            while cells.pop_if(|cell| cell.is_empty()).is_some() {}
            if !cells.is_empty() && (!rows.is_empty() || !cells.iter().any(|it| is_hint(it))) {
                rows.push((row.position().map_or(1, |it| it.line()), cells));
            }
        }
        if let Some((line, _)) = rows.pop().filter(|(_, cells)| cells != &[LAST_ROW]) {
            return Err((line, "a quote is not closed".into()));
        }
        let (line, head) = if rows.is_empty() { (1, Vec::new()) } else { rows.remove(0) };
        let mut names = BTreeSet::new();
        if let Some(duplicate) =
            head.iter().find(|name| !name.is_empty() && !names.insert(name.to_lowercase()))
        {
            return Err((line, format!("two columns are called {duplicate:?}")));
        }
        let is_stray = |(place, cell): (usize, &String)| {
            !cell.is_empty() && head.get(place).is_none_or(String::is_empty)
        };
        match rows.iter().find(|(_, cells)| cells.iter().enumerate().any(is_stray)) {
            Some((line, _)) => {
                let separator = char::from(separator);
                Err((
                    *line,
                    format!(
                        "a cell has no column; the first row must name the columns, and a text that holds {separator:?} needs quotes"
                    ),
                ))
            }
            None => Ok(Self { head, rows }),
        }
    }

    /// Gives `scripts` their texts, and adds the rows that are new to them.
    pub(crate) fn add_scripts(
        self,
        scripts: &mut Vec<Script>,
        languages: &[String],
        file: &str,
        mistakes: &mut Mistakes,
    ) {
        let id_column = self.head.iter().position(|name| name.eq_ignore_ascii_case("id"));
        let mut columns = Vec::new();
        for (place, name) in self
            .head
            .iter()
            .enumerate()
            .filter(|(place, it)| Some(*place) != id_column && !it.is_empty())
        {
            match languages.iter().find(|it| it.eq_ignore_ascii_case(name)) {
                Some(language) => columns.push((place, language)),
                None if languages.is_empty() => columns.push((place, name)),
                None => mistakes.warn(
                    file,
                    &format!("column {name}"),
                    "it is not one of meta.languages, and is left out",
                ),
            }
        }
        if columns.is_empty() && !self.head.is_empty() {
            return mistakes.error(
                file,
                "",
                format!("its first row names no language, such as: id,{}", languages.join(",")),
            );
        }
        if self.rows.is_empty() {
            mistakes.warn(file, "", "it has no lines");
        }
        let mut ids = BTreeSet::new();
        for (line, cells) in &self.rows {
            let cell = |place: usize| cells.get(place).filter(|it| !it.is_empty()).cloned();
            let id = id_column.and_then(cell).unwrap_or_else(|| format!("line {line}"));
            let texts = columns
                .iter()
                .filter_map(|(place, language)| Some(((*language).clone(), cell(*place)?)));
            let texts = std::collections::BTreeMap::from_iter(texts);
            let text = (!texts.is_empty()).then_some(Localized::ByLanguage(texts));
            if !ids.insert(id.clone()) {
                mistakes.error(file, &format!("line {line}"), format!("two rows have the id {id}"));
            } else if let Some(script) = scripts.iter_mut().find(|script| script.id == id) {
                script.text = text.or(script.text.take());
            } else {
                scripts.push(Script { id, text, variations: Default::default() });
            }
        }
    }
}
