//! Markdown for a terminal, rendered as it streams. Text is held back only while a mark is open.

use anstyle::{AnsiColor, Style};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::term::safe;

const INLINE_MARKS: [char; 3] = ['*', '`', '['];
const BLOCK_MARKS: [char; 7] = ['#', '-', '*', '+', '>', '`', '~'];
/// A mark that stays open for this long was not meant as one.
const MAX_HELD_BYTES: usize = 1000;
const CODE: Style = AnsiColor::Cyan.on_default();
const FAINT: Style = Style::new().dimmed();

#[derive(Default)]
pub(crate) struct Markdown {
    held: String,
    /// The style of the present line, once its start has told what it is.
    line: Option<Style>,
    /// What closes the present block of code.
    fence: Option<String>,
}

fn paint(style: Style, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{style}{}{style:#}", safe(text)) }
}

impl Markdown {
    /// Takes more text, and returns what can be shown now.
    pub(crate) fn push(&mut self, text: &str) -> String {
        let mut shown = String::new();
        for piece in text.split_inclusive('\n') {
            let is_whole = piece.ends_with('\n');
            self.held.push_str(piece.trim_end_matches(['\r', '\n']));
            shown += &self.release(is_whole || self.held.len() > MAX_HELD_BYTES);
            if is_whole {
                shown.push('\n');
                self.line = None;
            }
        }
        shown
    }

    fn release(&mut self, is_whole: bool) -> String {
        let start = match self.line {
            Some(_) => String::new(),
            None => match self.open_line(is_whole) {
                Some(start) => start,
                None => return String::new(),
            },
        };
        let style = self.line.unwrap_or_default();
        let mark = self.held.find(INLINE_MARKS);
        start
            + &match mark.filter(|_| self.fence.is_none()) {
                None => paint(style, &std::mem::take(&mut self.held)),
                Some(_) if is_whole || is_closed(&self.held) => {
                    inline(&std::mem::take(&mut self.held), style)
                }
                Some(mark) => paint(style, self.held.drain(..mark).as_str()),
            }
    }

    /// Takes the line's own mark off it, and returns what stands for that. `None` waits for more.
    fn open_line(&mut self, is_whole: bool) -> Option<String> {
        let line = self.held.trim_start();
        let (word, rest) =
            line.split_once(' ').map_or((line, None), |(word, rest)| (word, Some(rest)));
        let is_fence = word.starts_with("```") || word.starts_with("~~~");
        let may_be_mark = word.is_empty() || word.starts_with(BLOCK_MARKS);
        if !is_whole && may_be_mark && (rest.is_none() || is_fence) {
            return None;
        }
        let indent = " ".repeat(self.held.len() - line.len());
        let (start, style) = match (&self.fence, word) {
            (Some(fence), _) if !word.starts_with(fence) => {
                self.line = Some(CODE);
                return Some(String::new());
            }
            (open, _) if is_fence => {
                let fence = word.chars().take_while(|c| "`~".contains(*c)).collect();
                self.fence = open.is_none().then_some(fence);
                self.line = Some(FAINT);
                return Some(paint(FAINT, &std::mem::take(&mut self.held)));
            }
            (_, "-" | "*" | "+") => (indent + "• ", Style::new()),
            (_, ">") => (indent + &paint(FAINT, "│ "), Style::new().italic()),
            (_, "#" | "##" | "###" | "####") => (indent, Style::new().bold().underline()),
            _ => {
                self.line = Some(Style::new());
                return Some(String::new());
            }
        };
        self.held = rest.unwrap_or_default().into();
        self.line = Some(style);
        Some(start)
    }
}

fn is_closed(text: &str) -> bool {
    let runs = |mark: char| text.split(|c| c != mark).filter(|run| !run.is_empty()).count();
    let pairs =
        |open, close| text.matches::<char>(open).count() == text.matches::<char>(close).count();
    let is_even = runs('*') % 2 == 0 && runs('`') % 2 == 0;
    is_even && pairs('[', ']') && pairs('(', ')') && !text.ends_with(['*', '`', ']'])
}

fn inline(text: &str, base: Style) -> String {
    // Between two words, the parser sees no block in it and keeps the spaces at its ends.
    let padded = format!("x {text} x");
    let mut parts = Vec::new();
    let mut styles = vec![base];
    let mut links = Vec::new();
    for (event, range) in Parser::new(&padded).into_offset_iter() {
        // A single mark stays, since `*.o *.a` may be a command.
        let mark = || padded.get(range.start..=range.start).unwrap_or_default().to_owned();
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Emphasis) => {
                parts.push((style, mark()));
                styles.push(style.italic());
            }
            Event::End(TagEnd::Emphasis) => parts.extend(styles.pop().map(|_| (base, mark()))),
            Event::End(TagEnd::Strong) => drop(styles.pop()),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url)
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                parts.extend(links.pop().map(|url| (FAINT, format!(" ({url})"))))
            }
            Event::Code(code) => parts.push((CODE, code.into_string())),
            Event::Text(text) | Event::InlineHtml(text) => parts.push((style, text.into_string())),
            _ => {}
        }
    }
    parts.first_mut().into_iter().for_each(|(_, first)| *first = first.replacen("x ", "", 1));
    parts
        .last_mut()
        .into_iter()
        .for_each(|(_, last)| *last = last.strip_suffix(" x").unwrap_or(last).into());
    parts.iter().map(|(style, text)| paint(*style, text)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWER: &str = "## Plan\r\n- a **bold** and `a*b`, 2 * 3, [docs](http://x.test)\n```sh\n# rm *\n```\n*a&#27;[2J*\n";

    #[test]
    fn it_reads_the_same_however_it_is_cut_up_and_no_escape_gets_through() {
        let plain = "Plan\n• a bold and a*b, 2 * 3, docs (http://x.test)\n```sh\n# rm *\n```\n*a\\u{1b}[2J*\n";
        for size in 1..=ANSWER.len() {
            let mut markdown = Markdown::default();
            let pieces = ANSWER.as_bytes().chunks(size);
            let shown: String =
                pieces.map(|piece| markdown.push(str::from_utf8(piece).unwrap())).collect();
            assert_eq!(anstream::adapter::strip_str(&shown).to_string(), plain, "{size}");
            assert!(shown.contains("\u{1b}[1mbold\u{1b}[0m"), "{size}: {shown:?}");
        }
    }

    #[test]
    fn plain_words_are_not_held_back() {
        assert_eq!(Markdown::default().push("你好, so far **bo"), "你好, so far ");
    }
}
