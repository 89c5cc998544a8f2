//! What every command is given.

use anyhow::Result;
use hansa_config::Home;
use serde::Serialize;

use crate::{client::Client, term};

/// The global flags.
pub(crate) struct Context {
    pub(crate) home: Home,
    pub(crate) json: bool,
}

impl Context {
    /// Prints a result: as JSON if that was asked for, and otherwise as `human` words it.
    pub(crate) fn report<T: Serialize>(
        &self,
        value: &T,
        human: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        if self.json { term::print_json(value) } else { term::print(&human(value)) }
    }

    pub(crate) fn client(&self) -> Result<Client> {
        Client::connect(&self.home)
    }
}
