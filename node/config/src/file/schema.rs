//! Every key of `hansa.json5`, and what it may hold.

use Kind::{
    Amount, Choice, Count, Flag, List, Listen, Map, Number, Object, Pasted, Peer, Secret, Text,
};

pub(super) enum Kind {
    /// [`VERSION`].
    Version,
    Flag,
    /// A whole number in this range.
    Count(u64, u64),
    /// More than zero.
    Number,
    /// FC, read exactly.
    Amount,
    Text,
    /// Text that `config show` hides.
    Secret,
    /// A name or a number, as chat services use for ids.
    Id,
    Choice(&'static [&'static str]),
    /// A multiaddr to listen on.
    Listen,
    /// `host`, `host:port`, a multiaddr, or `{ host, port }`.
    Peer,
    List(&'static Kind),
    Object(&'static [(&'static str, Kind)]),
    /// An object that is often pasted from another program, so an unknown key is only a warning.
    Pasted(&'static [(&'static str, Kind)]),
    /// An object whose keys the user chooses.
    Map(&'static Kind),
}

pub(super) const VERSION: u64 = 2;
/// A key this many slips of the finger from a known one is taken for it.
const MAX_TYPOS: usize = 2;

const TEXTS: Kind = List(&Text);
pub(super) const POSITIVE: Kind = Count(1, u32::MAX as u64);
pub(super) const TRUST: Kind = Choice(&["none", "read-only", "safe", "full"]);
const SECONDS: Kind = Count(1, 7 * 24 * 60 * 60);
const PORT: Kind = Count(0, u16::MAX as u64);
pub(super) const HOST_AND_PORT: Kind = Object(&[("host", Text), ("port", PORT)]);

pub(super) const CONFIG: Kind = Object(&[
    ("version", Kind::Version),
    ("gateway", GATEWAY),
    ("models", Map(&GROUP)),
    ("defaults", DEFAULTS),
    ("agents", List(&AGENT)),
    ("skills", Object(&[("dirs", TEXTS), ("compact", Flag), ("summaryLength", POSITIVE)])),
    ("web", WEB),
    ("mcp", Object(&[("servers", Map(&MCP_SERVER))])),
    ("memory", MEMORY),
    ("channels", super::channels::CHANNELS),
    ("heartbeat", super::automation::HEARTBEAT),
    ("webhooks", super::automation::WEBHOOKS),
    ("federation", FEDERATION),
]);

const GATEWAY: Kind = Object(&[
    ("bind", Choice(&["loopback", "local", "tailscale"])),
    ("port", PORT),
    ("hosts", TEXTS),
    ("origins", TEXTS),
    ("ollama", Object(&[("port", Count(1, u16::MAX as u64)), ("key", Text)])),
    ("auth", Object(&[("mode", Choice(&["token"])), ("token", Secret)])),
]);

const GROUP: Kind = Object(&[
    ("provider", Choice(&["openai-compat", "openai", "anthropic", "google", "ollama", "embedded"])),
    ("apiBaseUrl", Text),
    ("apiKey", Secret),
    ("timeoutSeconds", SECONDS),
    ("retries", Count(0, 10)),
    ("peerFields", TEXTS),
    ("models", Map(&MODEL)),
]);

const MODEL: Kind = Object(&[
    ("id", Text),
    ("maxTokens", POSITIVE),
    ("contextWindow", POSITIVE),
    ("tools", Flag),
    ("thinking", Flag),
    ("images", Flag),
    ("embedding", Flag),
]);

const DEFAULTS: Kind = Object(&[
    ("model", Text),
    ("maxTokens", POSITIVE),
    ("fallback", TEXTS),
    ("tiers", Map(&Text)),
    ("workspace", Text),
    ("limits", LIMITS),
]);

const LIMITS: Kind = Object(&[
    ("steps", Count(1, 1000)),
    ("seconds", SECONDS),
    ("toolSeconds", SECONDS),
    ("outputBytes", Count(100, 1 << 20)),
    ("approvalSeconds", SECONDS),
    ("depth", Count(0, 10)),
    ("subtasks", Count(0, 1000)),
    ("credits", Amount),
]);

const AGENT: Kind = Object(&[
    ("id", Text),
    ("name", Text),
    ("model", Text),
    ("workspace", Text),
    ("skills", TEXTS),
    ("mesh", MESH),
    ("tools", Object(&[("deny", TEXTS), ("approval", TEXTS)])),
    ("persona", Object(&[("language", Text), ("instructions", Text), ("outputDir", Text)])),
]);

const MESH: Kind = Object(&[
    ("role", Choice(&["coordinator", "worker", "specialist", "observer"])),
    ("capabilities", TEXTS),
    ("accepts", List(&Choice(&["task", "query", "notification"]))),
    ("visibility", Choice(&["public", "private"])),
]);

const WEB: Kind = Object(&[("allow", TEXTS), ("peerSites", TEXTS), ("search", SEARCH)]);

const SEARCH: Kind = Object(&[
    ("provider", Choice(&["searxng", "brave"])),
    ("apiBaseUrl", Text),
    ("apiKey", Secret),
]);

const MCP_SERVER: Kind = Pasted(&[
    ("command", Text),
    ("args", TEXTS),
    ("env", Map(&Secret)),
    ("cwd", Text),
    ("url", Secret),
    ("headers", Map(&Secret)),
    ("type", Text),
    ("disabled", Flag),
    ("enabled", Flag),
]);

const MEMORY: Kind = Object(&[
    ("enabled", Flag),
    ("maxEntries", POSITIVE),
    ("recallTokens", Count(0, 100_000)),
    ("toPeerModels", Flag),
    ("decay", Object(&[("enabled", Flag), ("halfLifeDays", Number)])),
    ("embed", Object(&[("provider", Text), ("model", Text)])),
]);

const FEDERATION: Kind = Object(&[
    ("enabled", Flag),
    ("listen", List(&Listen)),
    ("externalAddresses", List(&Peer)),
    ("peers", List(&Peer)),
    ("discovery", Object(&[("mdns", Flag), ("tailscale", Flag), ("static", Flag)])),
    ("routing", Choice(&["auto", "ask", "explicit"])),
    ("maxConcurrentTasks", Count(1, 4096)),
    ("economy", ECONOMY),
]);

const ECONOMY: Kind = Object(&[
    ("mode", Choice(&["invite-only", "isolated"])),
    ("peerToolPolicy", TRUST),
    ("earn", Object(&[("maxDaily", Amount), ("maxDailyPerPeer", Amount), ("maxPerTask", Amount)])),
    ("spend", Object(&[("maxDaily", Amount), ("minBalance", Amount)])),
]);

/// Letter case, hyphens and underscores do not tell keys or choices apart.
pub(super) fn fold(word: &str) -> String {
    word.trim().replace(['-', '_'], "").to_lowercase()
}

impl Kind {
    /// The proper spelling of `key` within this kind, and what it holds.
    pub(super) fn child<'a>(&self, key: &'a str) -> Option<(&'a str, &'static Kind)> {
        match self {
            Object(fields) | Pasted(fields) => {
                let field = fields.iter().find(|(name, _)| fold(name) == fold(key));
                field.map(|(name, kind)| (*name, kind))
            }
            Map(kind) => Some((key, kind)),
            List(kind) => key.parse::<usize>().ok().map(|_| (key, *kind)),
            _ => None,
        }
    }

    /// Why `key` is not within this kind.
    pub(super) fn unknown(&self, key: &str) -> String {
        let fields = match self {
            Object(fields) | Pasted(fields) => *fields,
            List(_) => return "this is a list, so a position such as 0 comes next".into(),
            _ => return "the key before it holds one value, not more keys".into(),
        };
        let names = fields.iter().map(|(name, _)| *name);
        let key = format!("{:.40}", fold(key));
        let typos = |name| (strsim::damerau_levenshtein(&fold(name), &key), name);
        match names.clone().map(typos).min() {
            Some((..=MAX_TYPOS, name)) => format!("unknown key; did you mean \"{name}\"?"),
            _ => format!("unknown key; those here are {}", names.collect::<Vec<_>>().join(", ")),
        }
    }

    /// The warning for a `key` that is not within this [`Pasted`] kind.
    pub(super) fn ignored(&self, key: &str) -> String {
        let why = match fold(key).as_str() {
            // Some programs count it in seconds, and others in milliseconds.
            "timeout" => "defaults.limits.toolSeconds bounds each call".into(),
            "autoapprove" | "alwaysallow" => {
                "only the tools in an agent's tools.approval wait".into()
            }
            "disabledtools" | "excludetools" => "list them in an agent's tools.deny".into(),
            _ => self.unknown(key),
        };
        format!("it is ignored: {why}")
    }

    /// Whether a value typed without quotes is meant as text.
    pub(super) fn is_text(&self) -> bool {
        matches!(self, Text | Secret | Choice(..) | Listen)
    }
}
