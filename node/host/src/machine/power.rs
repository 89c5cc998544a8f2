//! Whether the machine runs on its battery.

use std::{fs, path::Path, process::Command};

/// A machine that does not say is taken to be plugged in. It blocks.
pub(crate) fn is_on_battery() -> bool {
    if cfg!(target_os = "macos") {
        let said = Command::new("pmset").args(["-g", "batt"]).output();
        return said
            .is_ok_and(|said| String::from_utf8_lossy(&said.stdout).contains("'Battery Power'"));
    }
    is_draining(Path::new("/sys/class/power_supply"))
}

fn is_draining(supplies: &Path) -> bool {
    let supplies: Vec<_> =
        fs::read_dir(supplies).into_iter().flatten().flatten().map(|it| it.path()).collect();
    let says = |supply: &Path, file: &str, word: &str| {
        fs::read_to_string(supply.join(file)).is_ok_and(|text| text.trim() == word)
    };
    // A mouse has a battery too, and a laptop that limits its charge may drain one while plugged in.
    let own = || supplies.iter().filter(|supply| !says(supply, "scope", "Device"));
    own().any(|supply| says(supply, "status", "Discharging"))
        && !own().any(|supply| says(supply, "online", "1") && !says(supply, "type", "Battery"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_machines_own_battery_counts_and_only_when_it_is_unplugged() {
        let folder = tempfile::tempdir().unwrap();
        let set = |file: &str, word: &str| {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{word}\n")).unwrap();
            is_draining(folder.path())
        };
        assert!(!set("mouse/scope", "Device"));
        assert!(!set("mouse/status", "Discharging"));
        assert!(set("BAT0/status", "Discharging"));
        assert!(set("AC/online", "0"));
        assert!(!set("AC/online", "1"));
    }
}
