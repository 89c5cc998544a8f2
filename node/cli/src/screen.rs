//! A task's events, as a person sees them.

use std::io::{self, IsTerminal};

use anyhow::Result;
use hansa_models::Caller;
use hansa_protocol::Event;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{markdown::Markdown, term};

/// How an answer is shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Text {
    Hidden,
    Plain,
    Markdown,
}

impl Text {
    pub(crate) fn plain_unless(hidden: bool) -> Self {
        if hidden { Self::Hidden } else { Self::Plain }
    }
}

/// The answer on standard output, and all else on standard error.
pub(crate) struct Screen {
    text: Text,
    markdown: Markdown,
    mid_line: bool,
    bar: Option<ProgressBar>,
}

impl Screen {
    pub(crate) fn new(text: Text) -> Self {
        Self { text, markdown: Markdown::default(), mid_line: false, bar: None }
    }

    /// Shows what `work` tells its caller.
    pub(crate) async fn follow<T>(mut self, work: impl AsyncFnOnce(Caller) -> T) -> Result<T> {
        let (events, mut heard) = tokio::sync::mpsc::channel(64);
        let showing = async {
            let mut shown = Ok(());
            while let Some(event) = heard.recv().await {
                shown = shown.and_then(|()| self.show(event));
            }
            shown.and_then(|()| self.clear())
        };
        let (done, shown) = tokio::join!(work(Caller { events, ..Caller::unheard() }), showing);
        shown.map(|()| done)
    }

    pub(crate) fn show(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Text { text } if self.text != Text::Hidden && !text.is_empty() => {
                self.bar.take().inspect(ProgressBar::finish_and_clear);
                self.mid_line = !text.ends_with('\n');
                match self.text {
                    Text::Markdown => term::styled(&self.markdown.push(&text))?,
                    _ => term::stream(&text)?,
                }
            }
            Event::Tool { agent, tool, arguments } => {
                self.clear()?;
                term::hint(&term::one_line(&format!("{agent} → {tool} {arguments}")));
            }
            // A script's standard error is no place for all that a command prints.
            Event::Output { text } if io::stderr().is_terminal() => {
                self.clear()?;
                text.split(['\n', '\r'])
                    .filter(|line| !line.is_empty())
                    .for_each(|line| term::hint(&format!("  {line}")));
            }
            Event::Notice { text } => self.clear().map(|()| term::hint(&term::one_line(&text)))?,
            Event::Restart => self.clear().map(|()| term::hint("the answer starts again"))?,
            Event::Download { file, done, total } => {
                let style = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
                let style = ProgressStyle::with_template(style)?;
                let bar = self.bar.get_or_insert_with(|| ProgressBar::new(total).with_style(style));
                bar.set_message(file);
                bar.set_length(total);
                bar.set_position(done);
            }
            _ => {}
        }
        Ok(())
    }

    /// Says something that is no part of the answer. One that goes to a file gets no line break.
    pub(crate) fn aside(&mut self, text: &str) -> Result<()> {
        if io::stdout().is_terminal() {
            self.clear()?;
        }
        term::hint(&term::one_line(text));
        Ok(())
    }

    /// Ends the line or the progress bar, so that something else can be printed.
    pub(crate) fn clear(&mut self) -> Result<()> {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
        if self.mid_line { self.show(Event::Text { text: "\n".into() }) } else { Ok(()) }
    }
}
