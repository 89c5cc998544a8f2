//! Each service's own protocol. To add one, write its file and name it in the list below.
//!
//! `cargo fmt` does not see modules that a macro declares. Run `rustfmt --edition 2024` on them.

use hansa_config::channels::ChatService;

use crate::registration::{Registration, in_config};

macro_rules! register {
    ($($(#[$only:meta])? $module:ident::$service:ident),* $(,)?) => {
        $($(#[$only])? mod $module;)*

        /// Every service.
        pub(crate) const ALL: &[Registration] = &[$($(#[$only])? Registration::of::<$module::$service>()),*];
        /// What each one adds to the config.
        pub(crate) const IN_CONFIG: &[ChatService] = &[$($(#[$only])? in_config::<$module::$service>()),*];
    };
}

register![
    telegram::Telegram,
    discord::Discord,
    feishu::Feishu,
    qq::Qq,
    matrix::Matrix,
    #[cfg(feature = "chats")]
    slack::Slack,
    #[cfg(feature = "chats")]
    mattermost::Mattermost,
    #[cfg(feature = "chats")]
    signal::Signal,
    #[cfg(feature = "chats")]
    whatsapp::WhatsApp,
    #[cfg(feature = "chats")]
    teams::Teams
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use hansa_config::{Extension, Home};

    use super::*;

    const EXTENSIONS: &[Extension] = &[Extension { chat_services: IN_CONFIG, ..Extension::EMPTY }];

    #[test]
    fn every_service_of_the_config_is_registered_once() {
        let folder = tempfile::tempdir().unwrap();
        let config = Home::new(folder.path(), EXTENSIONS).unwrap().config().unwrap();
        let registered: Vec<_> = ALL.iter().map(|entry| entry.name).collect();
        assert_eq!(registered, config.values.channels.services().collect::<Vec<_>>());
    }

    #[test]
    fn no_key_is_declared_twice() {
        let keys = Home::new("unused", EXTENSIONS).unwrap().config_keys();
        assert_eq!(keys.iter().collect::<BTreeSet<_>>().len(), keys.len());
    }

    #[test]
    fn each_service_reads_its_defaults_and_names_the_key_that_it_lacks() {
        let folder = tempfile::tempdir().unwrap();
        let config = Home::new(folder.path(), EXTENSIONS).unwrap().config().unwrap();
        for Registration { name, build, .. } in ALL {
            let why = build(config.values.channels.login(name).unwrap()).err().unwrap().to_string();
            assert!(why.contains(&format!("channels.{name}.")) && why.contains("not set"), "{why}");
        }
    }
}
