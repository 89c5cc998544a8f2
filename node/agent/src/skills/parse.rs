//! `SKILL.md`: YAML between two `---` lines, and then Markdown.
//!
//! Published skills often break YAML's rules, as `description: Use for: invoices` does. So each key
//! is read by itself, one that Hansa does not use is not read at all, and plain text is taken as it
//! stands.

use std::collections::BTreeMap;

use hansa_protocol::SkillCard;
use serde::de::DeserializeOwned;

use super::{Profile, Skill, Source};
use crate::text::one_line;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_NAME_BYTES: usize = 64;

pub(super) struct Parts<'a> {
    /// The lines between the two marks, with their numbers.
    head: Vec<(usize, &'a str)>,
    pub(super) body: String,
}

pub(super) fn split(text: &str) -> Result<Parts<'_>, String> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let mut lines = lines.skip_while(|(_, line)| line.trim().is_empty());
    let is_mark = |line: &str| line.trim_end() == "---";
    let (first, _) =
        lines.next().filter(|(_, line)| is_mark(line)).ok_or("line 1: it must start with ---")?;
    let mut head = Vec::new();
    loop {
        match lines
            .next()
            .ok_or_else(|| format!("line {first}: this --- is never closed by another"))?
        {
            (_, line) if is_mark(line) => break,
            line => head.push(line),
        }
    }
    let body = lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n");
    Ok(Parts { head, body: body.trim().into() })
}

/// The text after a key's colon, with the lines that continue it.
struct Entry {
    line: usize,
    value: String,
}

impl Entry {
    fn yaml<T: DeserializeOwned>(&self) -> Option<T> {
        let parsed = serde_saphyr::from_str::<BTreeMap<String, T>>(&format!("key: {}", self.value));
        parsed.ok()?.into_values().next()
    }

    fn text(&self) -> Result<String, String> {
        let typed = self.value.trim();
        let is_unclosed =
            |quote| typed.strip_prefix(quote).is_some_and(|rest: &str| !rest.contains(quote));
        match self.yaml::<Option<String>>() {
            Some(text) => Ok(text.unwrap_or_default()),
            None if is_unclosed('"') || is_unclosed('\'') => {
                Err(format!("line {}: its quote is never closed", self.line))
            }
            None => Ok(typed.into()),
        }
    }

    /// A YAML list, or text with commas.
    fn list(&self) -> Result<Vec<String>, String> {
        let mut items = match self.yaml::<Vec<String>>() {
            Some(items) => items,
            None => self.text()?.split([',', '，', ';']).map(Into::into).collect(),
        };
        items.iter_mut().for_each(|item| *item = one_line(item, 100));
        items.retain(|item| !item.is_empty());
        Ok(items)
    }
}

fn entries(head: &[(usize, &str)]) -> Result<BTreeMap<String, Entry>, String> {
    if head.iter().map(|(_, line)| line.len() + 1).sum::<usize>() > MAX_HEAD_BYTES {
        return Err("the part between the --- lines is larger than the limit of 64 KiB".into());
    }
    let mut entries: Vec<(String, Entry)> = Vec::new();
    for &(line, text) in head.iter().filter(|(_, text)| !text.starts_with('#')) {
        let is_key =
            |key: &str| key.starts_with(char::is_alphabetic) && !key.trim_end().contains(' ');
        match (text.split_once(':').filter(|(key, _)| is_key(key)), entries.last_mut()) {
            (Some((key, value)), _) => {
                entries.push((key.trim().to_lowercase(), Entry { line, value: value.into() }))
            }
            (None, Some((_, entry))) => entry.value += &format!("\n {}", text.replace('\t', "  ")),
            (None, None) if text.trim().is_empty() => {}
            (None, None) => return Err(format!("line {line}: expected a key, such as `name:`")),
        }
    }
    let mut by_key = BTreeMap::new();
    for (key, entry) in entries {
        let twice = format!("line {}: {key} is set twice", entry.line);
        if by_key.insert(key.clone(), entry).is_some()
            && ["name", "description"].contains(&key.as_str())
        {
            return Err(twice);
        }
    }
    Ok(by_key)
}

/// Without a `name`, a skill has its `folder`'s.
pub(super) fn skill(text: &str, folder: &str, source: Source) -> Result<Skill, String> {
    let entries = entries(&split(text)?.head)?;
    let text = |key| entries.get(key).map_or(Ok(String::new()), Entry::text);
    let list = |key| entries.get(key).map_or(Ok(Vec::new()), Entry::list);
    let at =
        |key, fault| format!("line {}: {fault}", entries.get(key).map_or(1, |entry| entry.line));

    let name = Some(text("name")?).filter(|name| !name.is_empty()).unwrap_or(folder.into());
    let name = name.split_whitespace().collect::<Vec<_>>().join("-").to_lowercase();
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c));
    if !is_plain || !name.starts_with(char::is_alphanumeric) || name.len() > MAX_NAME_BYTES {
        return Err(at("name", "a name is up to 64 letters, digits and hyphens"));
    }
    let description = one_line(&text("description")?, MAX_DESCRIPTION_CHARS);
    if description.is_empty() {
        return Err(at("description", "it needs a description"));
    }
    let tokens =
        Some(text("tokens")?.replace(['~', ',', '_'], "")).filter(|tokens| !tokens.is_empty());
    let tokens = tokens.map(|tokens| tokens.trim().parse()).transpose();
    let tokens = tokens.map_err(|_| at("tokens", "tokens must be a whole number"))?;
    let tools = list("tools")?.join(" ").split_whitespace().map(Into::into).collect();
    let triggers = [list("trigger")?, list("triggers")?].concat();
    let card = SkillCard { name, description, keywords: list("keywords")?, triggers };
    Ok(Skill { profile: Profile::of(&card), card, tools, tokens, source })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Skill, String> {
        skill(text, "Folder Name", Source::Bundled(""))
    }

    #[test]
    fn what_people_write_in_place_of_yaml_loads() {
        for (head, description) in [
            ("description: Use for: invoices", "Use for: invoices"),
            ("description: Bills\nargument-hint: [file] then more", "Bills"),
            ("Description: \"Quoted\" and not", "\"Quoted\" and not"),
            ("description: >-\n  Two\n\n  lines\nmetadata:\n  name: other", "Two lines"),
            ("description: Wrapped by\nan editor: badly", "Wrapped by an editor: badly"),
            ("# why\ndescription:'It''s'", "It's"),
            ("description: 1.0", "1.0"),
        ] {
            let skill = parse(&format!("---\n{head}\n---\nBody")).unwrap();
            assert_eq!((&*skill.card.name, &*skill.card.description), ("folder-name", description));
        }
    }

    #[test]
    fn line_ends_and_the_spelling_of_lists_do_not_matter() {
        let clean = "---\nname: a\ndescription: d\nkeywords: [x, y z]\ntools: [bash, read_file]\ntokens: 1200\n---\nB\nC\n";
        let typed = "\u{feff}\r\n--- \r\nNAME: A\r\n\r\ndescription: d \r\nkeywords:\r\n- x\r\n- y z\r\n\
                     tools: bash read_file,\r\ntokens: ~1,200\r\n---\r\n\r\nB\r\nC";
        let [clean, typed] = [clean, typed].map(|text| {
            let skill = parse(text).unwrap();
            (skill.card, skill.tools, skill.tokens, split(text).unwrap().body)
        });
        assert_eq!(clean, typed);
        assert_eq!((clean.0.keywords.len(), clean.1.len(), clean.2), (2, 2, Some(1200)));
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (text, fault) in [
            ("# Title", "line 1: it must start"),
            ("\n---\nname: a", "line 2: this --- is never closed"),
            ("---\nname: a\ndescription: \"open\n---", "line 3: its quote"),
            ("---\nname: ../up\ndescription: d\n---", "line 2: a name is"),
            ("---\nname: a\ndescription:\n---", "line 3: it needs a description"),
            ("---\nname: a\nname: b\n---", "line 3: name is set twice"),
        ] {
            let said = parse(text).err().unwrap();
            assert!(said.starts_with(fault), "{text:?}: {said}");
        }
        let deep = format!("---\ndescription: d\nkeywords: {}\n---", "[".repeat(50_000));
        assert!(parse(&deep).is_ok());
    }
}
