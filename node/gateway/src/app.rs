//! What a route works on.

use std::{ops::Deref, sync::Arc};

use axum::Extension;
use hansa_household::{Space, User};

use crate::shared::Shared;

/// The guard gives each request one.
pub(crate) type App = Extension<Arc<Place>>;

/// The home that a request is for: the owner's, or that of the user who sent it.
pub(crate) struct Place {
    space: Space,
    /// Who sent it, if that is a user. A co-owner may be in the owner's home.
    pub(crate) user: Option<User>,
    pub(crate) gateway: Arc<Shared>,
}

impl Place {
    pub(crate) fn new(gateway: &Arc<Shared>, space: Space, user: Option<User>) -> Arc<Self> {
        Arc::new(Self { space, user, gateway: gateway.clone() })
    }

    /// Whether it is the owner's home.
    pub(crate) fn is_owners(&self) -> bool {
        !self.host.home().is_users()
    }
}

impl Deref for Place {
    type Target = Space;

    fn deref(&self) -> &Space {
        &self.space
    }
}
