//! Makes text fit a service: short enough, and with nothing in it that the service would act on.

use unicode_segmentation::UnicodeSegmentation;

/// A longer opening line is not repeated whole, and a longer mark is no fence.
const LONGEST_FENCE: usize = 24;

/// Puts a space of no width inside each piece of `markup`, which leaves it looking the same. A
/// space in a piece stands for any white space, or none.
pub(crate) fn disable_markup(text: &str, markup: &[&str]) -> String {
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        safe.push(c);
        let starts_here = |piece: &&str| {
            let here = text.get(at..).filter(|_| !c.is_whitespace());
            piece
                .split(' ')
                .fold(here, |rest, word| {
                    let (start, rest) = rest?.trim_start().split_at_checked(word.len())?;
                    start.eq_ignore_ascii_case(word).then_some(rest)
                })
                .is_some()
        };
        if markup.iter().any(starts_here) {
            safe.push('\u{200b}');
        }
    }
    safe
}

/// Splits `text` into messages of at most `longest` UTF-16 units: at a line's end if one is near,
/// else at a space, else between two characters as people see them. A code fence that is cut is
/// closed, and opened again in the next.
pub(crate) fn split(text: &str, longest: usize) -> impl Iterator<Item = String> {
    let mut rest = text;
    let mut open = None::<Fence<'_>>;
    let mut is_mid_line = false;
    let parts = std::iter::from_fn(move || {
        rest.chars().next()?;
        let head = open.map(|fence| format!("{}\n", fence.opening)).unwrap_or_default();
        let room = longest.saturating_sub(head.len());
        if start(rest, room).len() == rest.len() {
            return Some(head + std::mem::take(&mut rest));
        }
        let (body, after) =
            rest.split_at_checked(cut(rest, room.saturating_sub(LONGEST_FENCE + 1)))?;
        let whole_lines = body.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        open = whole_lines.skip(usize::from(is_mid_line)).fold(open, Fence::after);
        rest = after;
        is_mid_line = !body.ends_with('\n');
        let Some(fence) = open else { return Some(head + body) };
        // The text's own closing line would leave the next part with an empty fence.
        let (next, beyond) = rest.split_once('\n').unwrap_or((rest, ""));
        if !is_mid_line && Fence::after(open, next).is_none() {
            rest = beyond;
            open = None;
        }
        Some(format!("{head}{body}{}{}", if is_mid_line { "\n" } else { "" }, fence.mark))
    });
    parts.filter(|part| !part.trim().is_empty())
}

/// As much of `text` as fits in `room`.
fn start(text: &str, room: usize) -> &str {
    let mut units = 0;
    let beyond = text.char_indices().find(|(_, c)| {
        units += c.len_utf16();
        units > room
    });
    beyond.and_then(|(at, _)| text.get(..at)).unwrap_or(text)
}

fn cut(text: &str, room: usize) -> usize {
    let fits = start(text, room.max(2));
    let near_end = |at: Option<usize>| at.filter(|at| *at > fits.len() / 2);
    let after = |mark| near_end(fits.rfind(mark).map(|at| at + 1));
    let seen = || near_end(fits.grapheme_indices(true).next_back().map(|(at, _)| at));
    after('\n').or_else(|| after(' ')).or_else(seen).unwrap_or(fits.len())
}

#[derive(Clone, Copy)]
struct Fence<'a> {
    mark: &'a str,
    /// The mark, with the language.
    opening: &'a str,
}

impl<'a> Fence<'a> {
    /// The fence that is open after `line`.
    fn after(open: Option<Self>, line: &'a str) -> Option<Self> {
        let line = line.trim();
        let info = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
        let mark = line.strip_suffix(info).unwrap_or_default();
        match open {
            Some(fence) => (!info.is_empty() || !mark.starts_with(fence.mark)).then_some(fence),
            None if (3..=LONGEST_FENCE).contains(&mark.len()) && !info.contains('`') => {
                Some(Self { mark, opening: if line.len() <= LONGEST_FENCE { line } else { mark } })
            }
            None => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_cut_falls_between_lines_and_a_fence_goes_on_with_its_language() {
        let code = "let max_size = 1;\n".repeat(5);
        let parts: Vec<_> = split(&format!("Look:\n```rust\n{code}```\nDone."), 100).collect();
        let lines = |count| "let max_size = 1;\n".repeat(count);
        let expected = [
            format!("Look:\n```rust\n{}```", lines(3)),
            format!("```rust\n{}```\nDone.", lines(2)),
        ];
        assert_eq!(parts, expected);
    }

    #[test]
    fn a_family_stays_together() {
        let family = "👨‍👩‍👧‍👦";
        let text = family.repeat(50);
        let parts: Vec<_> = split(&text, 100).collect();
        assert!(parts.iter().all(|part| part.replace(family, "").is_empty()), "{parts:?}");
        assert_eq!(parts.concat(), text);
    }

    #[test]
    fn markup_is_broken_in_any_case_and_nothing_else_changes() {
        assert_eq!(
            disable_markup("é<AT a<b @Room", &["<at", "@room"]),
            "é<\u{200b}AT a<b @\u{200b}Room"
        );
    }

    #[test]
    fn a_link_is_broken_whatever_space_is_in_it_and_a_call_is_not() {
        let safe = disable_markup("[a](\n\thttp f[0]( x)", &["]( http"]);
        assert_eq!(safe, "[a]\u{200b}(\n\thttp f[0]( x)");
    }

    proptest! {
        #[test]
        fn every_part_fits_and_no_word_is_lost(
            text in "(```|~~~~|```\n|\n|\r\n| |x|é|😀|\u{301}|\u{200d}){0,400}",
            longest in 60usize..200,
        ) {
            let parts: Vec<_> = split(&text, longest).collect();
            prop_assert!(parts.iter().all(|part| part.encode_utf16().count() <= longest));
            // An opening line is repeated, so the parts hold the text's letters and maybe more.
            let all = parts.concat();
            let mut kept = all.chars();
            let letters = text.chars().filter(|c| "xé😀".contains(*c));
            prop_assert!(letters.into_iter().all(|letter| kept.any(|c| c == letter)));
        }
    }
}
