//! Discord: messages come through its gateway, and go through its HTTP API.

mod gateway;

use std::time::Duration;

use async_trait::async_trait;
use hansa_host::channels::{DiscordLogin, Login, Service};
use parking_lot::Mutex;
use reqwest::{Method, header};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    bot::{
        Bot, Cause, Failure, Inbox, Incoming, Outgoing, Progress, ReplyTarget, Result, ServiceRules,
    },
    cooldown::Cooldowns,
    http::{self, ApiResponse, Http},
    json::Fields,
    registration::{Registration, boxed, required},
};

pub(super) const REGISTRATION: Registration = Registration {
    service: Service::Discord,
    has_hook: false,
    build: |login| match login {
        Login::Discord(login) => Some(boxed(Discord::new(login))),
        _ => None,
    },
};

/// Discord shows Markdown. Mentions are turned off in each request, which leaves links that hide
/// where they lead.
const RULES: ServiceRules = ServiceRules {
    longest: 2000,
    replies: None,
    gap: Duration::ZERO,
    progress: Progress::Typing { renew: Duration::from_secs(8) },
    markup: &["]( http", "]( < http"],
    command_prefix: '!',
};
/// In the form that Discord demands.
const AGENT: &str = concat!("DiscordBot (hansa, ", env!("CARGO_PKG_VERSION"), ")");
const SUPPRESS_EMBEDS: u32 = 1 << 2;
/// The bot lacks `READ_MESSAGE_HISTORY`, which a reply needs.
const CANNOT_QUOTE: [u64; 2] = [160_002, 160_009];
/// The bucket of the limit that covers all routes.
const GLOBAL: &str = "";

struct Discord {
    http: Http,
    token: String,
    prefix: String,
    session: Mutex<Option<gateway::Session>>,
    /// The routes whose limit is used up. Discord bans those who run into limits often.
    cooldowns: Mutex<Cooldowns>,
}

impl Discord {
    fn new(login: &DiscordLogin) -> Result<Self> {
        // At its lowest level the WebSocket library logs whole frames, and one holds the token.
        log::set_max_level(log::max_level().min(log::LevelFilter::Debug));
        let usual = "https://discord.com/api/v10";
        Ok(Self {
            http: Http::new("channels.discord.apiBaseUrl", &login.api_base_url, usual)?,
            token: required("channels.discord.botToken", &login.bot_token)?,
            prefix: login.command_prefix.trim().into(),
            session: Mutex::default(),
            cooldowns: Mutex::default(),
        })
    }

    /// A POST if there is a body, and otherwise a GET.
    async fn call(&self, path: &[&str], body: Option<Value>) -> Result<Value> {
        let route = path.join("/");
        let wait =
            [GLOBAL, &route].map(|bucket| self.cooldowns.lock().wait(bucket, Instant::now()));
        if let Some(wait) = wait.into_iter().max().filter(|wait| !wait.is_zero()) {
            return Err(Failure::new(Cause::RateLimited(wait), "a rate limit is used up"));
        }
        let request = match body {
            Some(body) => self.http.request(Method::POST, path).json(&body),
            None => self.http.request(Method::GET, path),
        };
        let request = request.header(header::AUTHORIZATION, format!("Bot {}", self.token));
        let response = ApiResponse::fetch(request.header(header::USER_AGENT, AGENT)).await?;
        let asked = http::seconds(response.body.at("/retry_after").as_f64());
        let is_spent = http::header(&response.headers, "x-ratelimit-remaining") == "0";
        if let Some(wait) =
            asked.or(response.seconds("x-ratelimit-reset-after").filter(|_| is_spent))
        {
            let bucket = if response.body.flag("/global") { GLOBAL } else { &route };
            self.cooldowns.lock().hold(bucket, Instant::now(), wait);
        }
        if response.status.is_success() {
            return Ok(response.body);
        }
        let failure = response.failure(response.body.text("/message"), asked).without(&self.token);
        match response.body.count("/code") {
            Some(code) if CANNOT_QUOTE.contains(&code) => Err(failure.bad_quote()),
            _ => Err(failure),
        }
    }

    fn read(&self, message: &Value, me: &str) -> Option<Incoming> {
        // The other types are notices, such as that a message was pinned.
        let is_written = matches!(message.count("/type"), Some(0 | 19));
        if !is_written || message.flag("/author/bot") || !message.at("/webhook_id").is_null() {
            return None;
        }
        let text = message.text("/content").replace(&format!("<@{me}>"), "");
        let text = text.replace(&format!("<@!{me}>"), "");
        let runs_on = |rest: &str| {
            self.prefix.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric)
        };
        let prefixed = text.trim_start().strip_prefix(&self.prefix);
        let prefixed = prefixed.filter(|rest| !self.prefix.is_empty() && !runs_on(rest));
        let is_named = message.list("/mentions").iter().any(|user| user.text("/id") == me);
        let files = message.list("/attachments").iter();
        let (images, others): (Vec<_>, Vec<_>) =
            files.partition(|file| file.text("/content_type").starts_with("image/"));
        Some(Incoming {
            target: ReplyTarget {
                chat: message.text("/channel_id").into(),
                message: Some(message.text("/id").into()),
                topic: None,
                is_group: !message.at("/guild_id").is_null(),
            },
            id: message.text("/id").into(),
            sent_at: message.text("/timestamp").parse().ok()?,
            sender: message.text("/author/username").into(),
            text: prefixed.unwrap_or(&text).into(),
            images: images.iter().map(|image| image.text("/url").into()).collect(),
            has_other_file: !others.is_empty(),
            is_mention: is_named || prefixed.is_some(),
            ..Incoming::default()
        })
    }
}

#[async_trait]
impl Bot for Discord {
    fn rules(&self) -> &'static ServiceRules {
        &RULES
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<()> {
        self.run_gateway(inbox).await.map_err(|failure| failure.without(&self.token))
    }

    async fn image(&self, reference: &str) -> Result<Vec<u8>> {
        http::download(self.http.follow(reference)?).await
    }

    async fn send(&self, Outgoing { target, text, number, key }: &Outgoing<'_>) -> Result<String> {
        let mut message = json!({
            "content": text,
            "allowed_mentions": { "parse": [] },
            "flags": SUPPRESS_EMBEDS,
            "nonce": key,
            "enforce_nonce": true,
        });
        let quoted = target.message.as_ref().filter(|_| target.is_group && *number == 1);
        if let Some((id, fields)) = quoted.zip(message.as_object_mut()) {
            let reference = json!({ "message_id": id, "fail_if_not_exists": false });
            fields.insert("message_reference".into(), reference);
        }
        let sent = self.call(&["channels", &target.chat, "messages"], Some(message)).await?;
        Ok(sent.text("/id").into())
    }

    /// The indicator ends by itself with the next message.
    async fn typing(&self, target: &ReplyTarget, is_on: bool) -> Result<()> {
        let path = ["channels", &target.chat, "typing"];
        if is_on { self.call(&path, Some(json!({}))).await.map(drop) } else { Ok(()) }
    }
}
