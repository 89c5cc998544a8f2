//! What `doctor` advises where the operating system is in the way.

use std::fs;

const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/// How macOS reports a connection that its privacy rules stop. Linux's number is 113.
const MACOS_NO_ROUTE: &str = "No route to host (os error 65)";

/// How to make the sandbox work.
pub(crate) fn sandbox() -> &'static str {
    if fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|value| value.trim() == "1") {
        "AppArmor restricts user namespaces here, so give bubblewrap its profile: \
         `sudo apt install bubblewrap apparmor-profiles && \
         sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && \
         sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
    } else {
        "on Linux, install bubblewrap, and allow user namespaces"
    }
}

/// Adds to `next_step` if macOS may have caused the `finding`, be it of a peer, a model or a tool.
pub(crate) fn with_local_network(finding: &str, next_step: String) -> String {
    if !finding.contains(MACOS_NO_ROUTE) {
        return next_step;
    }
    format!(
        "{next_step}. macOS may also be denying this host the local network: allow hansa in System \
         Settings > Privacy & Security > Local Network, or start it from Terminal"
    )
}
