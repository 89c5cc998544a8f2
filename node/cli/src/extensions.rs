//! The one list of crates beside the host.

use hansa_config::Extension;

/// The crates beside the host that keep something in its home or its config.
pub const EXTENSIONS: &[Extension] = &[
    hansa_automation::EXTENSION,
    #[cfg(feature = "assistant")]
    hansa_assistant::EXTENSION,
    hansa_channels::EXTENSION,
    hansa_household::EXTENSION,
    #[cfg(feature = "speech")]
    hansa_speech::EXTENSION,
    #[cfg(feature = "flows")]
    hansa_flow_agents::EXTENSION,
    #[cfg(feature = "backends")]
    hansa_coding::EXTENSION,
];
