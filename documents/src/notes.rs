//! Cuts a note into entries for memory.

use crate::names::{has_ending, is_named_as_document};

/// About as much as the embedding model reads.
const PIECE_BYTES: usize = 800;

/// Whether a file's name is that of Markdown, plain text or a document.
pub fn is_note(name: &str) -> bool {
    has_ending(name, &["md", "markdown", "txt", "text"]) || is_named_as_document(name)
}

/// Whole paragraphs where they fit, each piece under the heading that it stood under.
pub fn pieces(text: &str) -> Vec<String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut pieces = Vec::new();
    let mut heading = "";
    let mut body = String::new();
    let mut is_code = false;
    let mut flush = |heading: &str, body: &mut String| {
        let (heading, mut rest) =
            if body.trim().is_empty() { ("", heading) } else { (heading, body.trim()) };
        while !rest.is_empty() {
            let (most, _) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            let breaks =
                ["\n\n", "\n", ". ", "。", " "].into_iter().filter(|_| most.len() < rest.len());
            let mut ends = breaks.filter_map(|mark| Some(most.rfind(mark)? + mark.len()));
            let (piece, after) =
                rest.split_at(ends.find(|end| *end > PIECE_BYTES / 4).unwrap_or(most.len()));
            pieces.push(format!("{heading:.200}\n{piece}").trim().to_owned());
            rest = after.trim_start();
        }
        body.clear();
    };
    for line in text.lines().map(str::trim_end) {
        is_code ^= line.starts_with("```");
        let title = line
            .trim_start_matches('#')
            .strip_prefix(' ')
            .filter(|_| line.starts_with('#') && !is_code);
        if let Some(title) = title {
            flush(heading, &mut body);
            heading = title;
        } else if !line.is_empty() || !body.ends_with("\n\n") {
            body.extend([line, "\n"]);
        }
    }
    flush(heading, &mut body);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_cut_at_headings_and_paragraphs_and_no_word_is_lost() {
        let long = "A sentence. ".repeat(100);
        let unspaced = "潮".repeat(500);
        let note = format!(
            "Before.\n# Tides\n{long}\n\n\n{unspaced}\n# Call Kari\n## Code\n```\n# no title\n```\n"
        );
        let pieces = pieces(&note);
        assert_eq!(
            (pieces[0].as_str(), pieces.last().unwrap().as_str()),
            ("Before.", "Code\n```\n# no title\n```")
        );
        assert!(pieces.contains(&"Call Kari".into()));
        assert!(pieces[1].starts_with("Tides\nA sentence.") && pieces[1].ends_with('.'));
        assert!(pieces.iter().all(|piece| piece.len() <= PIECE_BYTES + "Tides\n".len()));
        assert_eq!(
            ["sentence", "潮"].map(|word| pieces.concat().matches(word).count()),
            [100, 500]
        );
    }
}
