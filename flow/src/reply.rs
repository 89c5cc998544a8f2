//! Splits a streaming reply into the text for the user and the tags that route, set and call.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

const TAGS: [&str; 4] = ["call", "route", "set", "think"];
/// A tag that goes on for longer is dropped, up to the next `>`.
const MAX_TAG_BYTES: usize = 8 << 10;
static ATTRIBUTE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(\w+)\s*=\s*("[^"]*"|'[^']*'|[^\s/>]+)"#).ok());

/// One whole reply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// What the user is to hear.
    pub text: String,
    pub(crate) exit: Option<String>,
    pub(crate) interrupt: Option<String>,
    pub(crate) call: Option<String>,
    pub(crate) values: BTreeMap<String, String>,
}

impl From<&str> for Reply {
    fn from(raw: &str) -> Self {
        let mut reader = ReplyReader::default();
        reader.read(raw);
        reader.finish();
        reader.reply
    }
}

/// Reads one reply. However it is cut into pieces, the result is the same.
#[derive(Default)]
pub struct ReplyReader {
    reply: Reply,
    /// From a `<` that may start a tag.
    held: String,
    /// White space is held back until more text follows it.
    space: String,
    is_in_quotes: bool,
    is_thinking: bool,
}

impl ReplyReader {
    /// Returns the text that is now certain to be for the user.
    pub fn read(&mut self, piece: &str) -> &str {
        let told = self.reply.text.len();
        piece.chars().for_each(|c| self.read_char(c));
        self.reply.text.get(told..).unwrap_or_default()
    }

    /// The same for the end of the reply. Half a tag is dropped.
    pub fn finish(&mut self) -> &str {
        let told = self.reply.text.len();
        if self.name().is_empty() {
            self.release();
        }
        self.reply.text.get(told..).unwrap_or_default()
    }

    /// The letters that the held text starts with.
    fn name(&self) -> String {
        let letters =
            self.held.trim_start_matches(['<', '/']).chars().take_while(char::is_ascii_alphabetic);
        letters.map(|c| c.to_ascii_lowercase()).collect()
    }

    fn read_char(&mut self, c: char) {
        if self.held.is_empty() {
            return if c == '<' { self.held.push(c) } else { self.say(c) };
        }
        let name = self.name();
        let is_named = TAGS.contains(&name.as_str());
        let is_in_name = self.held.trim_start_matches(['<', '/']).len() == name.len();
        let goes_on = match c {
            _ if !is_in_name => true,
            '/' if self.held == "<" => true,
            _ if c.is_ascii_alphabetic() => {
                TAGS.iter().any(|tag| tag.starts_with(&format!("{name}{}", c.to_ascii_lowercase())))
            }
            _ => is_named && (c.is_whitespace() || "/>".contains(c)),
        };
        if !goes_on {
            self.release();
            return self.read_char(c);
        }
        let is_too_long = self.held.len() > MAX_TAG_BYTES;
        self.is_in_quotes ^= c == '"';
        if c == '>' && (!self.is_in_quotes || is_too_long) {
            self.close(&name);
        } else if !is_too_long {
            self.held.push(c);
        }
    }

    fn release(&mut self) {
        std::mem::take(&mut self.held).chars().for_each(|c| self.say(c));
    }

    fn say(&mut self, c: char) {
        match c {
            _ if self.is_thinking => {}
            _ if !c.is_whitespace() => self.reply.text.extend(self.space.drain(..).chain([c])),
            _ if self.reply.text.is_empty() => {}
            _ => self.space.push(c),
        }
    }

    fn close(&mut self, name: &str) {
        let tag = std::mem::take(&mut self.held);
        self.is_in_quotes = false;
        if name == "think" {
            self.is_thinking = !tag.starts_with("</");
        }
        let attributes =
            ATTRIBUTE.iter().filter(|_| !self.is_thinking).flat_map(|it| it.captures_iter(&tag));
        for (_, [key, value]) in attributes.map(|found| found.extract()) {
            let quote = value.chars().next().filter(|c| "\"'".contains(*c));
            let value =
                quote.map_or(value, |quote| value.trim_matches(quote)).replace("&quot;", "\"");
            let Reply { exit, interrupt, call, values, .. } = &mut self.reply;
            match (name, key) {
                ("route", "exit") => _ = exit.get_or_insert(value),
                ("route", "interrupt") => _ = interrupt.get_or_insert(value),
                ("call", "capability") => _ = call.get_or_insert(value),
                _ => _ = values.insert(key.into(), value),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_and_thoughts_never_reach_the_user_wherever_the_stream_is_cut() {
        let raw = "<think>or <route exit=\"no\"/></think>\n1 < 2, <b>é</b> <settle><<Route exit='a' n=3>\
                   </route>. <set who=\"a > b\" exit=\"x\"/>\n<route exit=\"b\"/> <route exit=\"c";
        let whole = Reply::from(raw);
        assert_eq!(whole.text, "1 < 2, <b>é</b> <settle><.");
        assert_eq!(whole.exit.as_deref(), Some("a"));
        assert_eq!(Vec::from_iter(whole.values.values()), ["x", "3", "a > b"]);
        for (cut, _) in raw.char_indices() {
            let mut reader = ReplyReader::default();
            let (start, rest) = raw.split_at(cut);
            let told =
                [reader.read(start).to_owned(), reader.read(rest).into(), reader.finish().into()];
            assert_eq!((told.concat(), &reader.reply), (whole.text.clone(), &whole));
        }
    }
}
