//! Each service's own protocol. To add one, write its file and name it in the list below.
//!
//! `cargo fmt` does not see modules that a macro declares. Run `rustfmt --edition 2024` on them.

use crate::registration::Registration;

macro_rules! register {
    ($($module:ident),*) => {
        $(mod $module;)*

        /// Every service.
        pub(crate) const ALL: &[Registration] = &[$($module::REGISTRATION),*];
    };
}

register!(telegram, discord, feishu, qq, matrix);

#[cfg(test)]
mod tests {
    use hansa_config::channels::Service;

    #[test]
    fn every_service_of_the_config_is_registered_once() {
        let mut registered: Vec<_> = super::ALL.iter().map(|entry| entry.service).collect();
        registered.sort();
        assert_eq!(registered, Service::ALL);
    }
}
