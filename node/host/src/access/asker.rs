//! Who a task is for.

use hansa_protocol::{Grant, Principal, Trust};

use super::ApiKey;

/// A principal that a front door has recognised, with its grant. No task starts without one.
#[derive(Clone, Debug)]
pub struct Asker {
    grant: Grant,
    key: Option<ApiKey>,
}

impl Asker {
    /// The host's owner.
    pub fn owner() -> Self {
        Self::new(Principal::Owner, None)
    }

    /// A principal that has no API key. Without a level, it may touch all that the owner may.
    pub fn new(principal: Principal, trust: Option<Trust>) -> Self {
        Self { grant: Grant::new(principal, trust), key: None }
    }

    /// The asker of a task that was stored, with its key if that is still there.
    pub(crate) fn restored(grant: Grant, key: Option<ApiKey>) -> Self {
        Self { grant, key }
    }

    /// The same, for a task whose text may have come from `source`, which is outside.
    pub fn having_read(self, source: Option<String>) -> Self {
        Self { grant: self.grant.having_read(source), ..self }
    }

    /// Who it is, and what its tasks may touch.
    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    /// The API key that it showed, whose rate and daily budget hold for it.
    pub fn key(&self) -> Option<&ApiKey> {
        self.key.as_ref()
    }
}

impl From<ApiKey> for Asker {
    fn from(key: ApiKey) -> Self {
        Self { grant: key.grant(), key: Some(key) }
    }
}
