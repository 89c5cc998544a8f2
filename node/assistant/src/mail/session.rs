//! One IMAP connection: how it is opened, and how a command is run on it.
//!
//! Commands are written and read here. The library's own take a refusal, or a lost connection, for
//! an empty answer, and a watcher would then pass over mail.

use std::{collections::HashSet, fmt::Debug, io, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use async_imap::{
    Authenticator, Client,
    imap_proto::{Capability, MailboxDatum, RequestId, Response, Status},
};
use hansa_agent::one_line;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsConnector, rustls::ClientConfig};

use super::account::{Account, Security, Server};
use crate::{
    context::{Context, blocking},
    oauth::Credential,
};

const OPENING_PATIENCE: Duration = Duration::from_secs(30);
const ANSWER_PATIENCE: Duration = Duration::from_secs(300);
/// A connection ends once it has read this much, so no server can fill this host's memory. A watcher then opens another.
const MAX_BYTES: u64 = 128 << 20;

trait Stream: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Stream for T {}

pub(super) struct Session {
    inner: async_imap::Session<Box<dyn Stream>>,
    /// In capitals.
    capabilities: HashSet<String>,
    /// Whether the server has told of a message since this was last cleared.
    pub(super) has_new_mail: bool,
}

/// The answer to a SASL challenge. A second challenge holds a refusal, and gets an empty one.
struct SaslResponse(String);

impl Authenticator for SaslResponse {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

async fn secured(stream: TcpStream, host: &str) -> Result<Box<dyn Stream>> {
    let config = blocking(|| Ok(ClientConfig::with_platform_verifier()?)).await?;
    let stream =
        TlsConnector::from(Arc::new(config)).connect(host.to_owned().try_into()?, stream).await;
    Ok(Box::new(stream.context("TLS failed")?))
}

/// A client that has read the server's greeting.
async fn connect(Server { host, addresses, security }: &Server) -> Result<Client<Box<dyn Stream>>> {
    let tcp = TcpStream::connect(&**addresses).await.context("the server cannot be reached")?;
    let stream = match security {
        Security::None => Box::new(tcp),
        Security::Starttls => {
            let mut plain = Client::new(tcp);
            plain.read_response().await.map_err(unreadable)?;
            plain
                .run_command_and_check_ok("STARTTLS", None)
                .await
                .context("the server has no STARTTLS")?;
            secured(plain.into_inner(), host).await?
        }
        _ => secured(tcp, host).await?,
    };
    let (reader, writer) = tokio::io::split(stream);
    let mut client =
        Client::new(Box::new(tokio::io::join(reader.take(MAX_BYTES), writer)) as Box<dyn Stream>);
    if *security != Security::Starttls {
        client.read_response().await.map_err(unreadable)?.context("the server hung up")?;
    }
    Ok(client)
}

/// The library's error first quotes, as numbers, all that it could not parse.
fn unreadable(error: io::Error) -> anyhow::Error {
    let error = error.to_string();
    match error.split_once("during parsing of ") {
        Some((_, said)) => anyhow!("the server's answer is not IMAP: {}", one_line(said, 100)),
        None => anyhow!("the connection has failed: {}", one_line(&error, 200)),
    }
}

impl Session {
    pub(super) async fn open(cx: &Context, name: &str, account: &Account) -> Result<Self> {
        let opening = timeout(OPENING_PATIENCE, Self::log_in(cx, name, account)).await;
        opening
            .context("the server does not answer; check its port and security")
            .flatten()
            .context("IMAP")
    }

    async fn log_in(cx: &Context, name: &str, account: &Account) -> Result<Self> {
        let server = account.imap_server(cx).await?;
        let user = account.user()?;
        let credential = account.credential(cx, name).await?.context("it has no password")?;
        let client = connect(&server).await?;
        let logged_in = match credential {
            Credential::Password(password) if password.is_ascii() => {
                client.login(user, password).await
            }
            Credential::Password(password) => {
                client.authenticate("PLAIN", SaslResponse(format!("\0{user}\0{password}"))).await
            }
            Credential::Token(token) => {
                client
                    .authenticate(
                        "XOAUTH2",
                        SaslResponse(format!("user={user}\x01auth=Bearer {token}\x01\x01")),
                    )
                    .await
            }
        };
        let inner = logged_in.map_err(|(why, _)| {
            // The library gives the server's words only within a dump of its own fields.
            let why = why.to_string();
            let words = why.split('"').nth(1).unwrap_or(&why);
            anyhow!("the login was refused: {}", one_line(words, 300))
        })?;
        let mut session = Self { inner, capabilities: HashSet::new(), has_new_mail: false };
        let mut capabilities = HashSet::new();
        let listing = session.run("CAPABILITY", |response| {
            let Response::Capabilities(all) = response else { return };
            capabilities.extend(all.iter().filter_map(|it| {
                if let Capability::Atom(name) = it { Some(name.to_uppercase()) } else { None }
            }));
        });
        listing.await?;
        Ok(Self { capabilities, ..session })
    }

    pub(super) fn can(&self, capability: &str) -> bool {
        self.capabilities.contains(capability)
    }

    /// Runs a command, and shows `each` what the server says until it is done.
    pub(super) async fn run(
        &mut self,
        command: &str,
        each: impl FnMut(&Response<'_>),
    ) -> Result<()> {
        let tag = self.inner.run_command(command).await?;
        self.finish(&tag, each).await
    }

    async fn finish(&mut self, tag: &RequestId, mut each: impl FnMut(&Response<'_>)) -> Result<()> {
        while !timeout(ANSWER_PATIENCE, self.next(tag, &mut each))
            .await
            .context("the server has fallen silent")??
        {}
        Ok(())
    }

    /// Reads one response, and returns whether it ends the command with this tag.
    async fn next(
        &mut self,
        tag: &RequestId,
        each: &mut impl FnMut(&Response<'_>),
    ) -> Result<bool> {
        let response =
            self.inner.read_response().await.map_err(unreadable)?.context("the server hung up")?;
        match response.parsed() {
            Response::Done { tag: own, status: Status::Ok, .. } if own == tag => return Ok(true),
            Response::Done { outcome, .. } => {
                bail!(
                    "the server refused: {}",
                    one_line(outcome.information.as_deref().unwrap_or_default(), 300)
                )
            }
            Response::MailboxData(MailboxDatum::Exists(_)) => self.has_new_mail = true,
            _ => {}
        }
        each(response.parsed());
        Ok(false)
    }

    /// Returns when the selected folder has news, or after `longest`.
    pub(super) async fn idle(&mut self, longest: Duration) -> Result<()> {
        if self.has_new_mail {
            return Ok(());
        }
        let tag = self.inner.run_command("IDLE").await?;
        let waiting = async {
            let mut has_begun = false;
            while !(has_begun && self.has_new_mail) {
                let is_done = self
                    .next(&tag, &mut |it| has_begun |= matches!(it, Response::Continue(_)))
                    .await?;
                ensure!(!is_done, "the server has stopped telling of new mail");
            }
            Ok(())
        };
        timeout(longest, waiting).await.unwrap_or(Ok(()))?;
        self.inner.run_command_untagged("DONE").await?;
        self.finish(&tag, |_| ()).await
    }

    /// `folder` is as the server names it.
    pub(super) async fn append(&mut self, folder: &str, flags: &str, message: &[u8]) -> Result<()> {
        let appending =
            timeout(ANSWER_PATIENCE, self.inner.append(folder, Some(flags), None, message));
        appending.await?.context("the server did not take the message")
    }

    /// Any text, as one argument of a command.
    pub(super) fn string(&self, text: &str) -> String {
        let text = text.replace(char::is_control, " ");
        let takes_literals = self.can("LITERAL+") || (self.can("LITERAL-") && text.len() <= 4096);
        match text.is_ascii() || !takes_literals {
            true => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
            false => format!("{{{}+}}\r\n{text}", text.len()),
        }
    }
}
