//! A running coding agent, with its pipes. It ends, with its process group, when this is dropped.

use std::{process::Stdio, time::Duration};

use futures::StreamExt;
use hansa_agent::ProcessGroup;
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    time::timeout,
};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    task::AbortOnDropHandle,
};

const MAX_LINE_BYTES: usize = 16 << 20;
/// How much of the end of its standard error explains a failure.
const STDERR_TAIL_BYTES: usize = 1000;
/// How long it gets to exit once its output has ended, and its pipes to empty after that.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Program {
    child: Child,
    group: Option<ProcessGroup>,
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    stderr_tail: AbortOnDropHandle<String>,
}

impl Program {
    pub(crate) fn start(mut command: Command) -> Result<(Self, ChildStdin), String> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = ProcessGroup::spawn(&mut command)
            .map_err(|why| format!("it cannot be started: {why}"))?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("it has no pipes".into());
        };
        let lines = FramedRead::new(
            output,
            AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LINE_BYTES),
        );
        let stderr_tail = AbortOnDropHandle::new(tokio::spawn(read_tail(errors)));
        Ok((Self { child, group: Some(group), lines, stderr_tail }, input))
    }

    /// `None` at the end of its output.
    pub(crate) async fn next_line(&mut self) -> Result<Option<String>, String> {
        let line = tokio::select! {
            line = self.lines.next() => line,
            // What it has left running may hold its output open.
            _ = self.child.wait() => {
                self.group = None;
                timeout(EXIT_TIMEOUT, self.lines.next()).await.unwrap_or(None)
            }
        };
        let line = line.transpose();
        let line =
            line.map_err(|_| format!("it wrote a line of more than {} MiB", MAX_LINE_BYTES >> 20))?;
        Ok(line.map(|line| String::from_utf8_lossy(&line).into()))
    }

    /// For a program whose output has ended. An error gives its status, and the end of its standard error.
    pub(crate) async fn exit(&mut self) -> Result<(), String> {
        let status = timeout(EXIT_TIMEOUT, self.child.wait()).await;
        self.group = None;
        let how = match status {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(Ok(status)) => format!("it ended with {status}"),
            _ => "it closed its output".into(),
        };
        let stderr_tail =
            timeout(EXIT_TIMEOUT, &mut self.stderr_tail).await.ok().and_then(Result::ok);
        Err(stderr_tail
            .filter(|it| !it.is_empty())
            .map_or(how.clone(), |it| format!("{how}: {it}")))
    }
}

/// Reads all of it, or the program would block.
async fn read_tail(mut errors: ChildStderr) -> String {
    let mut kept = Vec::with_capacity(8 * STDERR_TAIL_BYTES);
    let mut is_cut = false;
    while let Ok(1..) = errors.read_buf(&mut kept).await {
        is_cut |= kept.drain(..kept.len().saturating_sub(STDERR_TAIL_BYTES)).count() > 0;
    }
    // Drops a first word that was cut, since a part of a secret would not be masked.
    String::from_utf8_lossy(&kept)
        .trim_start_matches(|c: char| is_cut && !c.is_whitespace())
        .trim()
        .into()
}
