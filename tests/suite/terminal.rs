//! A command on a pseudo-terminal.

use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::{
    process::{Pid, Signal, kill_process},
    pty::{self, OpenptFlags},
};
use tokio::process::{Child, Command};

use crate::support::{PATIENCE, node::text};

pub(crate) struct Terminal {
    pub(crate) process: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub(crate) fn run(mut command: Command) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let name = pty::ptsname(&master, []).unwrap();
        let side = || {
            File::options().read(true).write(true).open(OsStr::from_bytes(name.as_bytes())).unwrap()
        };
        command.env("TERM", "xterm").stdin(side()).stdout(side()).stderr(side());
        let (process, keyboard) = (command.spawn().unwrap(), File::from(master));
        let (screen, mut output) =
            (Arc::<Mutex<Vec<u8>>>::default(), keyboard.try_clone().unwrap());
        let written = screen.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                written.lock().extend(&buffer[..count]);
            }
        });
        Self { process, keyboard, screen }
    }

    /// Waits for `expected`, and forgets the screen up to its end.
    pub(crate) async fn shows(&self, expected: &str) {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let seen = self.screen.lock().clone();
            if let Some(at) =
                seen.windows(expected.len()).position(|part| part == expected.as_bytes())
            {
                self.screen.lock().drain(..at + expected.len());
                return;
            }
            assert!(tokio::time::Instant::now() < deadline, "no {expected:?} in {:?}", text(&seen));
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }

    pub(crate) async fn answers(&mut self, prompt: &str, keys: &str) {
        self.shows(prompt).await;
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// What Ctrl-C does outside the line editor.
    pub(crate) fn interrupt(&self) {
        let pid = Pid::from_raw(self.process.id().unwrap().try_into().unwrap()).unwrap();
        kill_process(pid, Signal::INT).unwrap();
    }
}
