//! The public part of a home.

use std::path::Path;

use crate::{NodeId, Result};

/// The folder that holds all of one host: its key, its config and its books.
#[derive(Clone, Debug)]
pub struct Home(pub(crate) hansa_config::Home);

impl Home {
    /// The home at `path`, which need not exist yet.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        hansa_config::Home::new(path, hansa_cli::EXTENSIONS).map(Self)
    }

    /// Makes whatever is missing, and returns the host's name and node id. A new host with no
    /// `name` takes the machine's.
    pub fn init(&self, name: Option<&str>) -> Result<(String, NodeId)> {
        self.0.init(name)
    }

    /// Sets a dotted key of `hansa.json5` to a JSON5 value or plain text, for the next start.
    pub fn set_config(&self, key: &str, value: &str) -> Result<()> {
        self.0.set_config(key, value)
    }
}
