//! The file that tells commands where the gateway is.

use std::fs;

use hansa_api::Result;
use hansa_config::Home;
use serde::{Deserialize, Serialize};

const CONTACT: &str = "host.json";

/// How to reach the host that is running on a home.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    /// The gateway's base URL.
    pub url: String,
    /// The token that it takes now, which a changed config may no longer hold.
    pub token: String,
}

impl Contact {
    /// `None` unless a host is running: after a crash, the port may be someone else's.
    pub fn of(home: &Home) -> Option<Self> {
        let text = home.is_in_use().then(|| fs::read(home.path().join(CONTACT)).ok())??;
        serde_json::from_slice(&text).ok()
    }

    /// Removes what a host that crashed left behind.
    pub fn forget(home: &Home) {
        if !home.is_in_use() {
            Self::remove(home);
        }
    }

    pub(crate) fn write(&self, home: &Home) -> Result<()> {
        home.write(CONTACT, &serde_json::json!(self).to_string())
    }

    pub(crate) fn remove(home: &Home) {
        drop(fs::remove_file(home.path().join(CONTACT)));
    }
}
