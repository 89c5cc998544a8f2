//! The keys under `channels`.

use std::{collections::BTreeMap, fmt};

use hansa_config_schema::{Kind, Setting, section};
use hansa_protocol::Trust;
use serde::Deserialize;

section! {
    /// The chat services, and the other front doors.
    pub struct ChannelSettings {
        /// Where text goes when nothing names a place.
        pub defaults: Outputs,
        /// `hansa ask` and `hansa chat`.
        pub cli: Switch,
        /// The console.
        pub web: Switch,
        /// Telegram.
        telegram: Section<TelegramLogin>,
        /// Discord.
        discord: Section<DiscordLogin> as Section::<DiscordLogin>::with_list("allowedChannelIds"),
        /// Feishu, and Lark.
        feishu: Section<FeishuLogin>,
        /// QQ.
        qq: Section<QqLogin> as Section::<QqLogin>::with_list("allowedGroupIds"),
        /// Matrix.
        matrix: Section<MatrixLogin> as Section::<MatrixLogin>::with_list("allowedRoomIds"),
    }
}

section! {
    /// Where text goes when nothing names a place.
    pub struct Outputs {
        /// For the heartbeat, webhooks and workflows.
        pub output: String = "logs",
        /// For schedules.
        pub scheduler_output: String = "logs",
    }
}

section! {
    /// A front door that can only be turned on and off.
    pub struct Switch {
        /// Whether it is open.
        pub enabled: bool = true,
    }
}

section! {
    /// Who gets in by a chat service, and to which agent.
    pub struct ChannelAccess {
        /// Whether the host connects to the service.
        pub enabled: bool = false,
        /// The agent that answers, in place of the host's first.
        pub default_agent_id: Option<String>,
        /// The chats that get in without pairing. Each service has its own name for this key.
        pub allowed_chat_ids: Vec<String> as list(Id),
        /// What its chats' tasks may touch.
        pub trust: Option<Trust>,
        /// In place of `trust`, by a chat's id.
        pub chat_trust: BTreeMap<String, Trust>,
    }
}

/// The keys of one service. Only a change of `login` needs a new connection.
#[derive(Deserialize)]
struct Section<L> {
    #[serde(flatten)]
    access: ChannelAccess,
    #[serde(flatten)]
    login: L,
}

impl<L: Setting> Section<L> {
    fn with_list(key: &str) -> Kind {
        let mut fields = ChannelAccess::kind().into_fields();
        if let Some(field) = fields.iter_mut().find(|field| field.name == ALLOW_LIST) {
            field.key = key.into();
        }
        fields.extend(L::kind().into_fields());
        Kind::Object(fields)
    }
}

impl<L: Setting> Setting for Section<L> {
    const DEFAULT: &str = "{}";

    fn kind() -> Kind {
        Self::with_list(ALLOW_LIST)
    }
}

/// [`ChannelAccess::allowed_chat_ids`], as serde names it.
const ALLOW_LIST: &str = "allowedChatIds";

section! {
    /// How to reach Telegram. As in the other logins, a key that is not set is empty.
    #[derive(Clone, PartialEq)]
    pub struct TelegramLogin {
        /// In place of Telegram's own server.
        pub api_base_url: String,
        /// From BotFather.
        pub bot_token: String as Secret,
        /// The least time from a poll that brings nothing to the next.
        pub poll_interval_ms: u64 = 2000 as POSITIVE,
    }
}

section! {
    /// How to reach Discord.
    #[derive(Clone, PartialEq)]
    pub struct DiscordLogin {
        /// In place of Discord's own server.
        pub api_base_url: String,
        /// From the developer portal.
        pub bot_token: String as Secret,
        /// A message that starts with this needs no mention.
        pub command_prefix: String = "!agent",
    }
}

section! {
    /// How to reach Feishu or Lark, and to know its events.
    #[derive(Clone, PartialEq)]
    pub struct FeishuLogin {
        /// In place of Feishu's own server.
        pub api_base_url: String,
        /// The app's id.
        pub app_id: String as Id,
        /// Its secret.
        pub app_secret: String as Secret,
        /// What each event must hold.
        pub verification_token: String as Secret,
        /// What each event must be encrypted and signed with.
        pub encrypt_key: String as Secret,
        /// The agent that each `@NAME` stands for.
        pub agent_mappings: BTreeMap<String, String>,
    }
}

section! {
    /// How to reach QQ, and to know its events.
    #[derive(Clone, PartialEq)]
    pub struct QqLogin {
        /// In place of QQ's own server.
        pub api_base_url: String,
        /// In place of the server that gives out tokens.
        pub auth_base_url: String,
        /// The bot's id.
        pub app_id: String as Id,
        /// Its secret.
        pub client_secret: String as Secret,
    }
}

section! {
    /// How to reach a Matrix homeserver.
    #[derive(Clone, PartialEq)]
    pub struct MatrixLogin {
        /// The homeserver.
        pub api_base_url: String,
        /// Of the bot's own user.
        pub access_token: String as Secret,
    }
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
