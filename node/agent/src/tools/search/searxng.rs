//! SearXNG, which asks other engines. Its JSON holds plain text.

use hansa_models::Json;
use reqwest::{RequestBuilder, StatusCode};

use super::{RESULTS, hit, json, send};
use crate::text::one_line;

/// The results, and then a line about the engines that failed.
pub(super) async fn find(request: RequestBuilder) -> Result<Vec<String>, String> {
    let response = send(request.query(&[("format", "json")])).await?;
    if !response.status().is_success() {
        return Err(explain(response.status()));
    }
    let reply = json(response).await?;
    if !reply.at("/results").is_array() {
        return Err("the reply is not SearXNG's; check web.search.apiBaseUrl".into());
    }
    // Some engines, such as Wikipedia, give only an answer or an infobox.
    let lists = [
        ("/answers", ["/engine", "/url", "/answer"]),
        ("/infoboxes", ["/infobox", "/id", "/content"]),
        ("/results", ["/title", "/url", "/content"]),
    ];
    let mut found = Vec::new();
    for (list, [title, url, snippet]) in lists {
        let items = reply.items(list).iter().take(RESULTS);
        found.extend(items.map(|item| hit(item.text(title), item.text(url), item.text(snippet))));
    }
    let failed = reply.items("/unresponsive_engines").iter();
    let failed: Vec<_> =
        failed.map(|engine| format!("{} ({})", engine.text("/0"), engine.text("/1"))).collect();
    if !failed.is_empty() {
        let note = format!("these engines failed: {}", one_line(&failed.join(", "), 1000));
        if found.is_empty() {
            return Err(format!("SearXNG has no results, and {note}"));
        }
        found.push(format!("({note})"));
    }
    Ok(found)
}

fn explain(status: StatusCode) -> String {
    match status {
        StatusCode::FORBIDDEN => {
            "SearXNG refused; its settings.yml must list json under search.formats".into()
        }
        // It refuses whatever is not a browser, so waiting does not help.
        StatusCode::TOO_MANY_REQUESTS => "SearXNG's limiter refused; add this host's address to \
                                          pass_ip in its limiter.toml, or set server.limiter to false"
            .into(),
        _ => format!("SearXNG answered {status}"),
    }
}
