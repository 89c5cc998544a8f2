//! Where a model server is.

use std::net::{IpAddr, Ipv6Addr};

use reqwest::Url;

use super::Api;

/// The URL that an API's routes follow. People give it with or without its last part.
pub(super) fn base_url(api: Api, given: Option<&str>) -> Result<Url, String> {
    let (service, last) = match api {
        Api::OpenAiCompat | Api::Bedrock => (None, ""),
        Api::OpenAi => (Some("https://api.openai.com/v1".into()), ""),
        Api::Anthropic => (Some("https://api.anthropic.com".into()), "/v1"),
        Api::Google => (Some("https://generativelanguage.googleapis.com".into()), "/v1beta"),
        Api::Ollama => (Some(ollama_url()), "/api"),
    };
    let text = given.or(service.as_deref()).ok_or("its group has no apiBaseUrl")?;
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let source = if given.is_some() { "apiBaseUrl" } else { "OLLAMA_HOST" };
    let mut url =
        url.ok_or_else(|| format!("{source} must be a URL that starts with http:// or https://"))?;
    let mut path = url.path().trim_end_matches('/');
    if !last.is_empty() {
        path = path.trim_end_matches("/v1").trim_end_matches(last);
    }
    url.set_path(&format!("{path}{last}/"));
    Ok(url)
}

/// Whether a URL names this machine, which no proxy could reach and none must see prompts for.
pub fn is_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.rsplit('.').next() == Some("localhost"),
    }
}

/// Bedrock's address in an AWS region.
pub fn bedrock_url(region: &str) -> String {
    format!("https://bedrock-runtime.{}.amazonaws.com", region.to_lowercase())
}

/// Where Ollama's own command would find its server.
pub fn ollama_url() -> String {
    url_of_ollama_host(&std::env::var("OLLAMA_HOST").unwrap_or_default())
}

/// `OLLAMA_HOST` may lack its scheme, its host or its port, and is often the address that the
/// server binds.
fn url_of_ollama_host(variable: &str) -> String {
    let text = variable.trim().trim_matches(['"', '\'']).trim();
    let (scheme, rest, usual_port) = match text.split_once("://") {
        Some((scheme, rest)) => (scheme, rest, ""),
        None if text == "ollama.com" => ("https", text, ""),
        None => ("http", text, ":11434"),
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let is_bare_v6 = authority.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
    let colon = authority.rfind(':').filter(|_| !is_bare_v6);
    let (host, port) = colon.map_or((authority, usual_port), |colon| authority.split_at(colon));
    let host = match host.trim_matches(['[', ']']) {
        "" | "0.0.0.0" => "127.0.0.1".into(),
        "::" => "[::1]".into(),
        v6 if v6.contains(':') => format!("[{v6}]"),
        host => host.to_owned(),
    };
    format!("{scheme}://{host}{port}{}", path.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollama_is_found_where_its_own_command_looks() {
        for (variable, url) in [
            ("", "http://127.0.0.1:11434"),
            ("0.0.0.0", "http://127.0.0.1:11434"),
            (":8000", "http://127.0.0.1:8000"),
            (" \"gpu:8000\" ", "http://gpu:8000"),
            ("gpu/ollama/", "http://gpu:11434/ollama"),
            ("::", "http://[::1]:11434"),
            ("fd00::2", "http://[fd00::2]:11434"),
            ("[fd00::2]:8000", "http://[fd00::2]:8000"),
            ("https://gpu", "https://gpu"),
        ] {
            assert_eq!(url_of_ollama_host(variable), url);
        }
    }

    #[test]
    fn this_machine_is_known_by_each_of_its_names() {
        let is_here = |host: &str| is_this_machine(&format!("http://{host}:1").parse().unwrap());
        let own =
            ["127.0.0.2", "LOCALHOST", "llm.localhost.", "[::1]", "0.0.0.0", "[::ffff:7f00:1]"];
        assert!(own.into_iter().all(is_here));
        assert!(!["localhost.example.org", "192.0.2.1"].into_iter().any(is_here));
    }
}
