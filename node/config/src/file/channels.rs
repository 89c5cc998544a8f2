//! The keys under `channels`.

use std::{collections::BTreeMap, fmt};

use hansa_protocol::Trust;
use serde::Deserialize;

use super::schema::{
    Kind::{self, Flag, Id, List, Map, Object, Secret, Text},
    POSITIVE, TRUST,
};

const IDS: Kind = List(&Id);
const SWITCH: Kind = Object(&[("enabled", Flag)]);

pub(super) const CHANNELS: Kind = Object(&[
    ("defaults", Object(&[("output", Text), ("schedulerOutput", Text)])),
    ("cli", SWITCH),
    ("web", SWITCH),
    ("telegram", TELEGRAM),
    ("discord", DISCORD),
    ("feishu", FEISHU),
    ("qq", QQ),
    ("matrix", MATRIX),
]);

const TELEGRAM: Kind = Object(&[
    ("enabled", Flag),
    ("apiBaseUrl", Text),
    ("botToken", Secret),
    ("defaultAgentId", Text),
    ("trust", TRUST),
    ("chatTrust", Map(&TRUST)),
    ("allowedChatIds", IDS),
    ("pollIntervalMs", POSITIVE),
]);

const DISCORD: Kind = Object(&[
    ("enabled", Flag),
    ("apiBaseUrl", Text),
    ("botToken", Secret),
    ("defaultAgentId", Text),
    ("trust", TRUST),
    ("chatTrust", Map(&TRUST)),
    ("allowedChannelIds", IDS),
    ("commandPrefix", Text),
]);

const FEISHU: Kind = Object(&[
    ("enabled", Flag),
    ("apiBaseUrl", Text),
    ("appId", Id),
    ("appSecret", Secret),
    ("verificationToken", Secret),
    ("encryptKey", Secret),
    ("defaultAgentId", Text),
    ("trust", TRUST),
    ("chatTrust", Map(&TRUST)),
    ("allowedChatIds", IDS),
    ("agentMappings", Map(&Text)),
]);

const QQ: Kind = Object(&[
    ("enabled", Flag),
    ("apiBaseUrl", Text),
    ("authBaseUrl", Text),
    ("appId", Id),
    ("clientSecret", Secret),
    ("defaultAgentId", Text),
    ("trust", TRUST),
    ("chatTrust", Map(&TRUST)),
    ("allowedGroupIds", IDS),
]);

const MATRIX: Kind = Object(&[
    ("enabled", Flag),
    ("apiBaseUrl", Text),
    ("accessToken", Secret),
    ("defaultAgentId", Text),
    ("trust", TRUST),
    ("chatTrust", Map(&TRUST)),
    ("allowedRoomIds", IDS),
]);

#[derive(Deserialize)]
pub struct ChannelSettings {
    pub defaults: Outputs,
    pub cli: Switch,
    pub web: Switch,
    pub telegram: Section<TelegramLogin>,
    pub discord: Section<DiscordLogin>,
    pub feishu: Section<FeishuLogin>,
    pub qq: Section<QqLogin>,
    #[serde(default)]
    pub matrix: Section<MatrixLogin>,
}

/// Where text goes when nothing names a place.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outputs {
    /// For the heartbeat, webhooks and workflows.
    pub output: String,
    /// For schedules.
    pub scheduler_output: String,
}

#[derive(Deserialize)]
pub struct Switch {
    pub enabled: bool,
}

/// The keys of one service. Only a change of `login` needs a new connection.
#[derive(Default, Deserialize)]
pub struct Section<L> {
    #[serde(flatten)]
    pub access: ChannelAccess,
    #[serde(flatten)]
    pub login: L,
}

/// Who gets in, and to which agent.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChannelAccess {
    pub enabled: bool,
    pub default_agent_id: Option<String>,
    pub trust: Option<Trust>,
    pub chat_trust: BTreeMap<String, Trust>,
    #[serde(alias = "allowedChannelIds", alias = "allowedGroupIds", alias = "allowedRoomIds")]
    pub allowed_chat_ids: Vec<String>,
}

/// How to reach Telegram. As in the other logins, a key that is not set is empty.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TelegramLogin {
    /// In place of Telegram's own server.
    pub api_base_url: String,
    /// From BotFather.
    pub bot_token: String,
    /// The least time from a poll that brings nothing to the next.
    pub poll_interval_ms: u64,
}

/// How to reach Discord.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DiscordLogin {
    /// In place of Discord's own server.
    pub api_base_url: String,
    /// From the developer portal.
    pub bot_token: String,
    /// A message that starts with this needs no mention.
    pub command_prefix: String,
}

/// How to reach Feishu or Lark, and to know its events.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FeishuLogin {
    /// In place of Feishu's own server.
    pub api_base_url: String,
    /// The app's id.
    pub app_id: String,
    /// Its secret.
    pub app_secret: String,
    /// What each event must hold.
    pub verification_token: String,
    /// What each event must be encrypted and signed with.
    pub encrypt_key: String,
    /// The agent that each `@NAME` stands for.
    pub agent_mappings: BTreeMap<String, String>,
}

/// How to reach QQ, and to know its events.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QqLogin {
    /// In place of QQ's own server.
    pub api_base_url: String,
    /// In place of the server that gives out tokens.
    pub auth_base_url: String,
    /// The bot's id.
    pub app_id: String,
    /// Its secret.
    pub client_secret: String,
}

/// How to reach a Matrix homeserver.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MatrixLogin {
    /// The homeserver.
    pub api_base_url: String,
    /// Of the bot's own user.
    pub access_token: String,
}

/// A chat service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Service {
    /// Telegram.
    Telegram,
    /// Discord.
    Discord,
    /// Feishu, and Lark.
    Feishu,
    /// QQ.
    Qq,
    /// Matrix.
    Matrix,
}

impl Service {
    /// Every one.
    pub const ALL: [Self; 5] =
        [Self::Telegram, Self::Discord, Self::Feishu, Self::Qq, Self::Matrix];

    /// Its key under `channels`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Telegram => "telegram",
            Self::Discord => "discord",
            Self::Feishu => "feishu",
            Self::Qq => "qq",
            Self::Matrix => "matrix",
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

/// How to reach one service. It holds secrets, and so cannot be printed.
#[derive(Clone, PartialEq)]
pub enum Login {
    /// Telegram.
    Telegram(TelegramLogin),
    /// Discord.
    Discord(DiscordLogin),
    /// Feishu or Lark.
    Feishu(FeishuLogin),
    /// QQ.
    Qq(QqLogin),
    /// Matrix.
    Matrix(MatrixLogin),
    /// Why there is none: a key names a variable or a secret that is not there.
    Incomplete(String),
}

impl ChannelSettings {
    /// Who gets in by a service.
    pub fn access(&self, service: Service) -> &ChannelAccess {
        match service {
            Service::Telegram => &self.telegram.access,
            Service::Discord => &self.discord.access,
            Service::Feishu => &self.feishu.access,
            Service::Qq => &self.qq.access,
            Service::Matrix => &self.matrix.access,
        }
    }

    /// How to reach a service.
    pub fn login(&self, service: Service) -> Login {
        match service {
            Service::Telegram => Login::Telegram(self.telegram.login.clone()),
            Service::Discord => Login::Discord(self.discord.login.clone()),
            Service::Feishu => Login::Feishu(self.feishu.login.clone()),
            Service::Qq => Login::Qq(self.qq.login.clone()),
            Service::Matrix => Login::Matrix(self.matrix.login.clone()),
        }
    }
}
