//! The keys under `gateway`.

use std::{collections::BTreeSet, net::IpAddr};

use hansa_config_schema::{choice, section};
use ipnet::IpNet;
use serde::Deserialize;

use super::Problem;

const OLLAMA_PORT: u16 = 11434;
const LEAST_TOKEN_BYTES: usize = 24;
const LEAST_DISTINCT: usize = 10;
/// Words of the tokens that guides print.
const SAMPLES: [&str; 9] =
    ["change", "example", "password", "replace", "sample", "secret", "token", "your", "0123456789"];

section! {
    /// How the gateway listens, and whom it lets in.
    #[derive(Clone)]
    pub struct GatewaySettings {
        /// Where it listens.
        pub bind: Bind = "loopback",
        /// Its port; 0 picks a free one.
        pub port: u16 = 19789,
        /// More names that requests may call it by.
        pub hosts: Vec<String>,
        /// The sites whose pages may call it.
        pub origins: Vec<String>,
        /// The addresses and ranges of the proxies that it stands behind.
        pub proxies: Vec<String>,
        /// What it serves HTTPS with.
        pub tls: Tls,
        /// The loopback port that speaks Ollama's API.
        ollama: OllamaPort,
        /// How it knows the owner.
        pub auth: Auth,
    }
}

section! {
    /// Two files in PEM.
    #[derive(Clone)]
    pub struct Tls {
        /// The certificate, and after it the rest of its chain.
        cert: Option<String>,
        /// Its private key.
        key: Option<String>,
    }
}

impl Tls {
    /// The certificate's file and the key's, once both are named.
    pub fn files(&self) -> Option<[&str; 2]> {
        Some([self.cert.as_deref()?, self.key.as_deref()?])
    }
}

section! {
    #[derive(Clone)]
    struct OllamaPort {
        /// `None` means Ollama's usual one.
        port: Option<u16> as Count(1, u16::MAX.into()),
        /// The name of the key that it acts as.
        key: Option<String>,
    }
}

section! {
    /// How the gateway knows the owner.
    #[derive(Clone)]
    pub struct Auth {
        /// There is only one.
        pub mode: String = "token" as Choice(&["token"]),
        /// `None` means one that is derived from the host's key.
        pub token: Option<String> as Secret,
    }
}

/// Who can reach the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bind {
    /// This machine.
    Loopback,
    /// Every network that it is on.
    Local,
    /// This machine and its tailnet.
    Tailscale,
}

choice!(Bind);

impl GatewaySettings {
    /// The loopback port that speaks Ollama's API, and the name of the key that it acts as. It is
    /// open once a key is named.
    pub fn ollama_port(&self) -> Option<(u16, &str)> {
        Some((self.ollama.port.unwrap_or(OLLAMA_PORT), self.ollama.key.as_deref()?))
    }

    /// Whether `address` is that of a named proxy.
    pub fn is_proxy(&self, address: IpAddr) -> bool {
        self.proxies.iter().filter_map(|it| range_of(it)).any(|range| range.contains(&address))
    }

    /// Half a pair of keys is not an error, so that `config set` can give them in either order.
    pub fn warnings(&self) -> impl Iterator<Item = Problem> {
        let why = "there is no HTTPS until both cert and key are set";
        let is_half = self.tls.cert.is_some() != self.tls.key.is_some();
        let tls = is_half.then(|| Problem::new("gateway.tls", why));
        let why = "the port stays closed until gateway.ollama.key names a key for it to act as";
        let lacks_key = self.ollama.port.is_some() && self.ollama.key.is_none();
        lacks_key.then(|| Problem::new("gateway.ollama", why)).into_iter().chain(tls)
    }

    /// Fails if the owner's token must not be open to guesses from other machines.
    pub fn require_strong_token(&self) -> Result<(), String> {
        let Some(token) = self.auth.token.as_ref().filter(|token| !token.is_empty()) else {
            return Ok(());
        };
        let fault = if token.len() < LEAST_TOKEN_BYTES {
            format!("shorter than {LEAST_TOKEN_BYTES} characters")
        } else if token.bytes().collect::<BTreeSet<_>>().len() < LEAST_DISTINCT {
            format!("made of fewer than {LEAST_DISTINCT} different characters")
        } else if SAMPLES.iter().any(|word| token.to_lowercase().contains(word)) {
            "like a sample from a guide".into()
        } else {
            return Ok(());
        };
        Err(format!(
            "the token is {fault}, so the gateway may listen on loopback only; `hansa config set \
             gateway.auth.token null` gives it a strong one"
        ))
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        let is_printable = |token: &str| {
            token.trim() == token && token.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        };
        let mut problems = Vec::new();
        if !self.auth.token.as_deref().is_none_or(is_printable) {
            let rule = "a token is printable ASCII with no space at either end";
            problems.push(Problem::new("gateway.auth.token", rule));
        } else if let Err(why) = self.require_strong_token()
            && self.bind != Bind::Loopback
        {
            problems.push(Problem::new("gateway.auth.token", why));
        }
        for host in
            self.hosts.iter().filter(|host| host.is_empty() || host.contains(['/', ':', '*']))
        {
            let rule = format!("{host:.60?} is not a bare name, such as \"gpu.example.org\"");
            problems.push(Problem::new("gateway.hosts", rule));
        }
        let is_origin = |origin: &&String| {
            let site = origin.trim_end_matches('/').split_once("://").map(|(_, site)| site);
            site.is_some_and(|site| !site.is_empty() && !site.contains(['/', '*']))
        };
        for origin in self.origins.iter().filter(|origin| !is_origin(origin)) {
            let rule =
                format!("{origin:.60?} is not one origin, such as \"http://localhost:3000\"");
            problems.push(Problem::new("gateway.origins", rule));
        }
        for proxy in self.proxies.iter().filter(|proxy| range_of(proxy).is_none()) {
            let rule = format!("{proxy:.60?} is not an address or a range, such as \"127.0.0.1\"");
            problems.push(Problem::new("gateway.proxies", rule));
        }
        problems
    }
}

fn range_of(typed: &str) -> Option<IpNet> {
    typed.trim().parse().or_else(|_| typed.trim().parse::<IpAddr>().map(Into::into)).ok()
}
