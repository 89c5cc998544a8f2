//! The one list of crates beside the host.

use hansa_config::Extension;

/// The crates beside the host that keep something in its home.
pub const EXTENSIONS: &[Extension] = &[hansa_automation::EXTENSION];
