//! How an account signs in: by a password, or by OAuth.

use anyhow::{Context as _, Result, bail, ensure};
use hansa_config_schema::section;
use reqwest::Url;

use super::TokenStore;
use crate::{context::Context, http::parse_url};

section! {
    /// How an account signs in.
    pub(crate) struct SignIn {
        /// The name to log in with.
        pub(crate) user: Option<String>,
        /// Its password. Many providers want an app password here.
        password: Option<String> as Secret,
        /// In place of a password.
        oauth: Option<OAuth>,
    }
}

section! {
    struct OAuth {
        /// It fills in the two addresses and the scopes.
        provider: Option<String> as Choice(&["google", "microsoft"]),
        /// Of the app that you have registered there.
        client_id: String,
        /// Its secret, if it has one.
        client_secret: Option<String> as Secret,
        /// Where you log in.
        auth_url: Option<String>,
        /// Where tokens come from.
        token_url: Option<String>,
        /// What to ask for.
        scopes: Vec<String> as one_or_list(Text),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Mail,
    Calendar,
}

pub(crate) enum Credential {
    Password(String),
    Token(String),
}

/// All that a login needs.
pub(crate) struct Client {
    /// The entry's key in the config.
    pub(super) key: String,
    /// Who will be shown the tokens. They are not used for another.
    pub(super) audience: String,
    pub(super) id: String,
    pub(super) secret: Option<String>,
    pub(super) auth_url: Url,
    pub(super) token_url: Url,
    pub(super) scopes: Vec<String>,
    /// MCP asks that a token be for one server alone.
    pub(super) resource: Option<String>,
}

impl SignIn {
    pub(crate) fn is_empty(&self) -> bool {
        self.user.is_none() && self.password.is_none() && self.oauth.is_none()
    }

    pub(crate) fn check(&self, purpose: Purpose) -> Result<()> {
        match (&self.password, &self.oauth) {
            (Some(_), None) => Ok(()),
            (None, Some(_)) => self.client(String::new(), String::new(), purpose).map(drop),
            _ => bail!("it takes either a password or oauth"),
        }
    }

    pub(crate) async fn credential(
        &self,
        cx: &Context,
        key: &str,
        audience: &str,
    ) -> Result<Credential> {
        if let Some(password) = &self.password {
            return Ok(Credential::Password(password.clone()));
        }
        let _renewing = cx.renewing.of(key.into()).lock_owned().await;
        let token_store = TokenStore::new(cx.host.home(), key, audience);
        token_store.access_token(&cx.servers()).await.map(Credential::Token)
    }

    pub(crate) fn client(&self, key: String, audience: String, purpose: Purpose) -> Result<Client> {
        let oauth = self.oauth.as_ref().context("it has no oauth, so it needs no login")?;
        ensure!(!oauth.client_id.trim().is_empty(), "oauth needs a clientId");
        let preset = oauth.provider.as_deref().map(|name| preset(name, purpose)).transpose()?;
        let url = |own: &Option<String>, usual: Option<&str>| {
            parse_url(
                own.as_deref()
                    .or(usual)
                    .context("oauth needs a provider, or authUrl and tokenUrl")?,
            )
        };
        let usual_scopes = preset.iter().flat_map(|it| it.scopes.split(' ')).map(String::from);
        Ok(Client {
            key,
            audience,
            id: oauth.client_id.trim().into(),
            secret: oauth.client_secret.clone(),
            auth_url: url(&oauth.auth_url, preset.as_ref().map(|it| it.auth_url))?,
            token_url: url(&oauth.token_url, preset.as_ref().map(|it| it.token_url))?,
            scopes: if oauth.scopes.is_empty() {
                usual_scopes.collect()
            } else {
                oauth.scopes.clone()
            },
            resource: None,
        })
    }
}

struct Preset {
    auth_url: &'static str,
    token_url: &'static str,
    scopes: &'static str,
}

fn preset(provider: &str, purpose: Purpose) -> Result<Preset> {
    let google = |scopes| Preset {
        auth_url: "https://accounts.google.com/o/oauth2/v2/auth",
        token_url: "https://oauth2.googleapis.com/token",
        scopes,
    };
    Ok(match (provider, purpose) {
        ("google", Purpose::Mail) => google("https://mail.google.com/"),
        ("google", Purpose::Calendar) => google(
            "https://www.googleapis.com/auth/calendar https://www.googleapis.com/auth/carddav",
        ),
        (_, Purpose::Mail) => Preset {
            auth_url: "https://login.microsoftonline.com/common/oauth2/v2.0/authorize",
            token_url: "https://login.microsoftonline.com/common/oauth2/v2.0/token",
            scopes: "offline_access https://outlook.office.com/IMAP.AccessAsUser.All \
                     https://outlook.office.com/SMTP.Send",
        },
        (_, Purpose::Calendar) => {
            bail!("Microsoft has no CalDAV; publish the calendar, and give its address as feed")
        }
    })
}
