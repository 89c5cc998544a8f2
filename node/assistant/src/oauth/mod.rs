//! OAuth logins for mail, calendars and MCP servers: the authorization code flow, with PKCE.

mod discovery;
mod logins;
mod settings;
mod tokens;

use futures::FutureExt;
use hansa_agent::{AccessToken, McpSettings, Web};
use hansa_config::Home;
pub use logins::Logins;
pub(crate) use settings::{Client, Credential, Purpose, SignIn};
use tokens::TokenStore;

/// A server asks for one token at a time, so no two renewals can cross.
pub(crate) fn mcp_token(home: &Home, name: &str, settings: &McpSettings) -> Option<AccessToken> {
    settings.oauth.as_ref()?;
    let token_store =
        TokenStore::new(home, &format!("mcp.servers.{name}"), settings.url.as_deref()?);
    Some(Box::new(move || {
        let token_store = token_store.clone();
        async move {
            token_store.access_token(&Web::unrestricted()).await.map_err(|why| format!("{why:#}"))
        }
        .boxed()
    }))
}
