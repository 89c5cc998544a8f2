//! How a service describes itself to the supervisor, and reads its login.

use hansa_config::{channels::Login, channels::Service};

use crate::bot::{Bot, Failure, Result};

/// Makes the bot, without any request. `None` means that the login is another service's.
type Build = fn(&Login) -> Option<Result<Box<dyn Bot>>>;

/// Each module of `services` has one, called `REGISTRATION`.
pub(crate) struct Registration {
    pub(crate) service: Service,
    /// Whether the service pushes its events to `/channels/SERVICE/event`.
    pub(crate) has_hook: bool,
    pub(crate) build: Build,
}

impl Registration {
    /// The bot, or why the login cannot be used.
    pub(crate) fn bot(&self, login: &Login) -> Result<Box<dyn Bot>> {
        if let Login::Incomplete(why) = login {
            return Err(Failure::denied(why));
        }
        (self.build)(login)
            .unwrap_or_else(|| Err(Failure::denied("its login is another service's")))
    }
}

/// For [`Registration::build`].
pub(crate) fn boxed(bot: Result<impl Bot + 'static>) -> Result<Box<dyn Bot>> {
    Ok(Box::new(bot?))
}

/// The value of a key that must be set, without the spaces that come with pasting.
pub(crate) fn required(key: &str, value: &str) -> Result<String> {
    let value = Some(value.trim()).filter(|value| !value.is_empty());
    value.map(Into::into).ok_or_else(|| Failure::denied(format!("{key} is not set")))
}
