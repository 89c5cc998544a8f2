//! Reads what a server has sent: a feed's items, or the text of a page or of a part of one.

use anyhow::{Context as _, Error, Result, bail, ensure};
use feed_rs::model::{Entry, Text};
use hansa_agent::{decode_body, html_text, one_line};
use hansa_protocol::Hash;
use lol_html::{RewriteStrSettings, element, end_tag, html_content::ContentType, rewrite_str};
use reqwest::{Response, Url, header::CONTENT_TYPE};

use crate::{context::blocking, http};

const MAX_BYTES: usize = 16 << 20;
const SUMMARY_CHARS: usize = 400;
/// Unicode keeps these two for a program's own use.
const PART_STARTS: &str = "\u{fdd0}";
const PART_ENDS: &str = "\u{fdd1}";

pub(super) enum Content {
    Page(String),
    Feed(Vec<Item>),
}

pub(super) struct Item {
    pub(super) id: String,
    /// Its title, its link and the start of its text.
    pub(super) text: String,
}

impl Content {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Page(text) => format!("it is a page; lines of text: {}", text.lines().count()),
            Self::Feed(items) => format!("it is a feed; items: {}", items.len()),
        }
    }
}

pub(super) async fn read(mut response: Response, selector: Option<String>) -> Result<Content> {
    let body = http::body(&mut response, MAX_BYTES).await?;
    let url = response.url().clone();
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or("text/html").to_lowercase();
    let text = decode_body(body.clone(), response.headers()).await.map_err(Error::msg)?;
    blocking(move || {
        // Many feeds are served as HTML or as plain text, so the type decides only whether a failure counts.
        let content = match items(&body, &url) {
            Ok(items) => Content::Feed(items),
            Err(why) if kind.contains("rss") || kind.contains("atom") => return Err(why),
            Err(_) if kind.contains("html") => {
                return page(&text, selector.as_deref(), &url).map(Content::Page);
            }
            Err(_) => match hansa_documents::text(&body) {
                Some(document) => Content::Page(document.map_err(Error::msg)?),
                None if ["text/", "json", "xml"].iter().any(|it| kind.contains(it)) => {
                    Content::Page(text)
                }
                None => bail!("it is {kind:.80}, and not text"),
            },
        };
        ensure!(selector.is_none(), "it is not HTML, so it takes no selector");
        Ok(content)
    })
    .await
}

fn items(body: &[u8], url: &Url) -> Result<Vec<Item>> {
    // The library would make up a new id each time for an item that has neither an id nor a link.
    let parser =
        feed_rs::parser::Builder::new().base_uri(Some(url)).id_generator(|_, _, _| String::new());
    let feed = parser.build().parse(body).context("the feed cannot be read")?;
    Ok(feed.entries.iter().map(|entry| item(entry, url)).collect())
}

fn item(entry: &Entry, url: &Url) -> Item {
    let plain = |text: &Text| match text.content_type.as_str().contains("html") {
        true => html_text(&text.content, url),
        false => text.content.clone(),
    };
    let title = one_line(&entry.title.as_ref().map(plain).unwrap_or_default(), 300);
    let page =
        entry.links.iter().find(|link| link.rel.as_deref().is_none_or(|rel| rel == "alternate"));
    let link =
        page.or(entry.links.first()).map(|link| one_line(&link.href, 2000)).unwrap_or_default();
    let body = || entry.content.as_ref()?.body.as_ref().map(|body| html_text(body, url));
    let summary = one_line(
        &entry.summary.as_ref().map(plain).or_else(body).unwrap_or_default(),
        SUMMARY_CHARS,
    );
    let id = match entry.id.as_str() {
        "" if title.is_empty() && link.is_empty() => summary.clone(),
        "" => format!("{link} {title}"),
        id => id.into(),
    };
    let lines = Vec::from_iter([title, link, summary].into_iter().filter(|line| !line.is_empty()));
    Item {
        id: format!("{:.16}", Hash::of(id).to_string()),
        text: format!("+ {}", lines.join("\n  ")),
    }
}

/// No tree is built, so no nesting can cost more than its length.
fn page(html: &str, selector: Option<&str>, url: &Url) -> Result<String> {
    let Some(selector) = selector else { return Ok(html_text(html, url)) };
    let mark = element!(selector, |part| {
        part.before(PART_STARTS, ContentType::Text);
        if !part.can_have_content() {
            part.after(PART_ENDS, ContentType::Text);
            return Ok(());
        }
        // One tag may end several parts, and `after` would then leave a mark for only one of them.
        part.on_end_tag(end_tag!(|end| {
            end.after(PART_ENDS, ContentType::Text);
            Ok(())
        }))
    });
    let settings =
        RewriteStrSettings::new().with_strict(false).append_element_content_handler(mark);
    let marked = rewrite_str(&html.replace(PART_STARTS, "").replace(PART_ENDS, ""), settings)?;
    ensure!(marked.contains(PART_STARTS), "no part of the page matches {selector:.100?}");
    let mut parts = String::new();
    let mut depth = 0_usize;
    for after_start in marked.split(PART_STARTS).skip(1) {
        depth += 1;
        parts += "<br>";
        for (place, piece) in after_start.split(PART_ENDS).enumerate() {
            depth = depth.saturating_sub(usize::from(place > 0));
            parts += if depth > 0 { piece } else { "" };
        }
    }
    Ok(html_text(&parts, url))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_found_when_it_is_nested_or_never_closed() {
        let url = "http://site.test/".parse().unwrap();
        let part = |html, selector| page(html, Some(selector), &url).unwrap();
        assert_eq!(
            part("a<div>b<div>c</div>d</div>e<div>f &amp; g</div>", "div"),
            "b\nc\nd\nf & g"
        );
        assert_eq!(part("<ul><li>one<li>two</ul><p>clock", "li"), "one\ntwo");
        assert!(page("<p>a", Some("#price"), &url).unwrap_err().to_string().contains("no part"));
    }
}
