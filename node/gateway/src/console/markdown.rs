//! Markdown as a tree for the console to build elements from. No HTML is made or parsed on the way,
//! so markup in the text stays text, and an image becomes a link that loads nothing.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use schemars::JsonSchema;
use serde::Serialize;

/// Deeper elements are left out, and their text is kept.
const MAX_DEPTH: usize = 24;

/// Text, or an element.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Node {
    Text(String),
    Element(Element),
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Element {
    /// An HTML element's name.
    tag: &'static str,
    /// Of a link, as it was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    /// Of a numbered list.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    /// Of a block of code, as its fence names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    language: Option<String>,
    children: Vec<Node>,
}

fn element(tag: &'static str, text: Option<&str>) -> Element {
    Element {
        tag,
        children: text.map(|text| Node::Text(text.into())).into_iter().collect(),
        ..Element::default()
    }
}

fn opened(tag: Tag<'_>, parent: &str) -> Element {
    let name = match tag {
        Tag::Link { dest_url, .. } => {
            return Element { href: Some(dest_url.into_string()), ..element("a", None) };
        }
        Tag::Image { dest_url, .. } => {
            return Element { href: Some(dest_url.into_string()), ..element("a", Some("Image: ")) };
        }
        Tag::List(start @ Some(_)) => return Element { start, ..element("ol", None) },
        Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
            return Element {
                language: info.split([' ', ',']).next().map(Into::into),
                ..element("pre", None)
            };
        }
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { level, .. } => {
            ["h1", "h2", "h3", "h4", "h5"].get(level as usize - 1).unwrap_or(&"h6")
        }
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        Tag::Table(_) => "table",
        Tag::TableHead => "thead",
        Tag::TableRow => "tr",
        Tag::TableCell if parent == "thead" => "th",
        Tag::TableCell => "td",
        _ => "span",
    };
    element(name, None)
}

pub(crate) fn tree(markdown: &str) -> Vec<Node> {
    let mut open = vec![Element::default()];
    let mut left_out = 0;
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        let node = match event {
            Event::Start(tag) => {
                match open.last().filter(|_| open.len() < MAX_DEPTH) {
                    Some(parent) => open.push(opened(tag, parent.tag)),
                    None => left_out += 1,
                }
                continue;
            }
            Event::End(_) if left_out > 0 => {
                left_out -= 1;
                continue;
            }
            Event::End(_) => Node::Element(open.pop().unwrap_or_default()),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                Node::Text(text.into_string())
            }
            Event::Code(code) => Node::Element(element("code", Some(&code))),
            Event::HardBreak => Node::Element(element("br", None)),
            Event::Rule => Node::Element(element("hr", None)),
            _ => Node::Text("\n".into()),
        };
        open.last_mut()
            .into_iter()
            .zip([node])
            .for_each(|(parent, node)| parent.children.push(node));
    }
    open.pop().unwrap_or_default().children
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::tree;

    #[test]
    fn markup_stays_text_and_depth_is_bounded() {
        let image =
            json!({ "tag": "a", "href": "http://a.example/i.png", "children": ["Image: ", "x"] });
        let expected = json!([{ "tag": "p", "children": [image, "<b>", "y"] }]);
        assert_eq!(json!(tree("![x](http://a.example/i.png)<b>y")), expected);
        let deep = json!(tree(&(">".repeat(100_000) + "z"))).to_string();
        assert!(deep.contains('z') && deep.len() < 2000);
    }
}
