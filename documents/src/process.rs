//! Reads a document in a process of its own. A file can be made to take any amount of memory,
//! stack or time, and must not take the host with it.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    sync::{Mutex, OnceLock},
};

use rustix::process::{Resource, Rlimit, setrlimit};

pub(crate) type Extractor = fn(&[u8]) -> Result<String, String>;

/// The one argument that the program is started with.
pub const ARGUMENT: &str = "--read-document";
const CPU_SECONDS: u64 = 30;
const MEMORY_BYTES: u64 = 1 << 30;
/// The output is then the reason.
const REFUSED: u8 = 3;

/// Held while a reader runs, so that all together keep to the limit on memory.
static READING: Mutex<()> = Mutex::new(());
static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// From now on, documents are read by `program`, which must answer [`ARGUMENT`] with
/// [`serve`](crate::serve). A program that embeds Hansa does not, and reads them in its own process.
pub fn isolate_in(program: PathBuf) {
    PROGRAM.get_or_init(|| program);
}

pub(crate) fn run(content: &[u8], extract: Extractor) -> Result<String, String> {
    let Some(program) = PROGRAM.get() else { return extract(content) };
    let _reading = READING.lock();
    ask(program, content).map_err(|error| format!("its reader cannot be started: {error}"))?
}

fn ask(program: &Path, content: &[u8]) -> io::Result<Result<String, String>> {
    let mut command = Command::new(program);
    command.arg(ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn()?;
    // It writes nothing until it has read all. If it dies first, its status says so.
    drop(child.stdin.take().map(|mut input| input.write_all(content)));
    let output = child.wait_with_output()?;
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    Ok(match output.status.code() {
        Some(0) => Ok(said),
        Some(code) if code == i32::from(REFUSED) => Err(said),
        _ => Err(format!(
            "it is damaged, or takes more than {CPU_SECONDS} s or {} GiB to read",
            MEMORY_BYTES >> 30
        )),
    })
}

pub(crate) fn serve(extract: Extractor) -> ExitCode {
    let limits =
        [(Resource::Cpu, CPU_SECONDS), (Resource::Data, MEMORY_BYTES), (Resource::Core, 0)];
    for (resource, most) in limits {
        // It fails only where the limit is lower already.
        _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let mut content = Vec::new();
    let read = io::stdin().read_to_end(&mut content).map_err(|error| error.to_string());
    let (said, code) = match read.and_then(|_| extract(&content)) {
        Ok(text) => (text, ExitCode::SUCCESS),
        Err(why) => (why, REFUSED.into()),
    };
    io::stdout().write_all(said.as_bytes()).map_or(ExitCode::FAILURE, |()| code)
}
