//! Files that go with a task, and files that come back from one.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use cap_std::{ambient_authority, fs::Dir};
use data_encoding::BASE64;
use hansa_api::File;
use hansa_models::{Message, Part};

use crate::{Redactor, disk};

/// Longer text would crowd the context, so the model reads it with its tools.
const INLINE_BYTES: usize = 32 << 10;
/// A peer can send many documents that are each slow to read.
const READING_PATIENCE: Duration = Duration::from_secs(30);
const IMAGES: [(&[u8], &str); 3] =
    [(b"\x89PNG", "png"), (b"\xff\xd8\xff", "jpeg"), (b"GIF8", "gif")];

/// Writes the file into `folder` within `workspace`, and returns its path from there.
pub fn save(file: &File, workspace: &Path, folder: &Path) -> Result<PathBuf, String> {
    let path = folder.join(file.name());
    let content = file.content()?;
    let saved = disk::in_place(|| disk::write(&disk::open_workspace(workspace)?, &path, &content));
    saved.map_err(|error| format!("{} cannot be saved: {error}", file.name())).map(|()| path)
}

/// Which of a prompt's files are saved in the workspace.
#[derive(Clone, Copy, PartialEq)]
pub enum Saving {
    /// The agent's tools can open them.
    All,
    /// Those that the prompt cannot hold.
    Unshown,
    /// The task may not touch the workspace, so a file that the prompt cannot hold is refused.
    Forbidden,
}

/// The message that says `text` and shows `files`. They are saved in `folder` within `workspace`.
pub fn prompt(
    text: &str,
    files: &[File],
    workspace: &Path,
    folder: &Path,
    saving: Saving,
    secrets: &Redactor,
) -> Result<Message, String> {
    let mut text = text.to_owned();
    let mut images = Vec::new();
    let began = Instant::now();
    for file in files {
        if began.elapsed() > READING_PATIENCE {
            return Err(format!("its files take more than {READING_PATIENCE:?} to read"));
        }
        let content = file.content()?;
        let document = disk::in_place(|| hansa_documents::text(&content)).map(start_of_document);
        let plain = str::from_utf8(&content).ok();
        let plain = plain.filter(|text| text.len() <= INLINE_BYTES && !text.contains('\0'));
        let inline = document.as_deref().or(plain);
        let image = image_type(&content);
        text += &format!("\n\nAttached: {}", file.name());
        let is_shown = inline.is_some() || image.is_some();
        if !is_shown && saving == Saving::Forbidden {
            return Err(format!(
                "{} is not an image, a PDF, a DOCX or text of up to {} KiB, and at the trust level none no tool could open it",
                file.name(),
                INLINE_BYTES >> 10
            ));
        } else if !is_shown || saving == Saving::All {
            text += &format!(
                ", saved in the workspace as {}",
                save(file, workspace, folder)?.display()
            );
        }
        if let Some(kind) = image {
            images.push(Part::inline_image(&format!("image/{kind}"), &BASE64.encode(&content)));
        } else if let Some(inline) = inline {
            text += &format!("\n<file>\n{}\n</file>", inline.trim_start_matches('\u{feff}'));
        }
    }
    let mut message = Message::new("user", secrets.redact(text));
    if !images.is_empty() {
        message.content.append(images);
    }
    Ok(message)
}

/// What a prompt shows of a document.
fn start_of_document(text: Result<String, String>) -> String {
    match text {
        Ok(text) if text.len() <= INLINE_BYTES => text,
        Ok(text) => {
            let (start, rest) = text.split_at(text.floor_char_boundary(INLINE_BYTES));
            let (shown, left) = (start.lines().count(), rest.lines().count());
            format!("{start}\n[cut off in line {shown}; {left} more lines follow]")
        }
        Err(why) => format!("[it cannot be read: {why}]"),
    }
}

/// The same file without secrets.
pub fn redacted(file: File, secrets: &Redactor) -> File {
    match file.content() {
        Ok(content) => File::new(file.name(), &secrets.redact_bytes(&content)),
        Err(_) => file,
    }
}

/// Such as `png`, if it is an image that models take.
pub fn image_type(content: &[u8]) -> Option<&'static str> {
    let is_webp = content.starts_with(b"RIFF") && content.get(8..12) == Some(b"WEBP");
    let known = IMAGES.iter().find(|(start, _)| content.starts_with(start));
    known.map(|(_, kind)| *kind).or(is_webp.then_some("webp"))
}

/// Tells which files a task writes to its output folder.
pub struct OutputFolder {
    workspace: PathBuf,
    folder: PathBuf,
    before: BTreeSet<(PathBuf, u64, Option<SystemTime>)>,
}

impl OutputFolder {
    /// Notes what is there now.
    pub fn watch(workspace: &Path, folder: &Path) -> Self {
        let empty =
            Self { workspace: workspace.into(), folder: folder.into(), before: BTreeSet::new() };
        let before = disk::in_place(|| empty.open().map(|dir| contents(&dir)));
        Self { before: before.unwrap_or_default(), ..empty }
    }

    /// The files that are new or changed and fit the limits, and how many more do not.
    pub fn collect(&self) -> (Vec<File>, usize) {
        disk::in_place(|| self.read_changed())
    }

    fn read_changed(&self) -> (Vec<File>, usize) {
        let Ok(dir) = self.open() else { return (Vec::new(), 0) };
        let mut files = Vec::new();
        let mut room = File::MAX_BYTES;
        let mut left_out = 0;
        for (path, ..) in contents(&dir).difference(&self.before) {
            let content = (files.len() < File::MAX_FILES).then(|| disk::read(&dir, path, room));
            let file = content.and_then(Result::ok).zip(path.to_str());
            let file = file.map(|(content, name)| (content.len(), File::new(name, &content)));
            match file.filter(|(_, file)| file.content().is_ok()) {
                Some((bytes, file)) => {
                    room -= bytes;
                    files.push(file);
                }
                None => left_out += 1,
            }
        }
        (files, left_out)
    }

    /// A command may have made the folder a link, so it is opened from within the workspace.
    fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.workspace, ambient_authority())?.open_dir(&self.folder)
    }
}

fn contents(dir: &Dir) -> BTreeSet<(PathBuf, u64, Option<SystemTime>)> {
    let stamp = |(path, file): (PathBuf, cap_std::fs::Metadata)| {
        (path, file.len(), file.modified().ok().map(cap_std::time::SystemTime::into_std))
    };
    disk::walk(dir, Path::new(""), usize::MAX)
        .0
        .into_iter()
        .filter(|(_, file)| file.is_file())
        .map(stamp)
        .collect()
}
