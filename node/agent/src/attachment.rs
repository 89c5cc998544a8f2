//! Files that go with a task, and files that come back from one.

use std::{
    collections::BTreeSet,
    io,
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use cap_std::{ambient_authority, fs::Dir};
use data_encoding::BASE64;
use hansa_models::{Message, Part};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Redactor, tools::disk};

/// Longer text would crowd the context, so the model reads it with its tools.
const INLINE_BYTES: usize = 32 << 10;
const IMAGES: [(&[u8], &str); 3] =
    [(b"\x89PNG", "png"), (b"\xff\xd8\xff", "jpeg"), (b"GIF8", "gif")];

/// A file within a task or its result.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    /// A relative path.
    name: String,
    base64: String,
}

impl Attachment {
    /// The most bytes that the files of a task, or of its result, may hold together.
    pub const MAX_BYTES: usize = 4 << 20;
    /// The most files that either may have.
    pub const MAX_FILES: usize = 64;

    /// A file with this name and content.
    pub fn new(name: impl Into<String>, content: &[u8]) -> Self {
        Self { name: name.into(), base64: BASE64.encode(content) }
    }

    /// Checks the names, the encoding and the limits of files that came from elsewhere.
    pub fn check(files: &[Self]) -> Result<(), String> {
        let (most, megabytes) = (Self::MAX_FILES, Self::MAX_BYTES >> 20);
        let (mut names, mut bytes) = (BTreeSet::new(), 0);
        for file in files {
            bytes += file.content()?.len();
            if !names.insert(&file.name) {
                return Err(format!("two files are called {:?}", file.name));
            } else if bytes > Self::MAX_BYTES || names.len() > most {
                return Err(format!("the limit is {most} files, of {megabytes} MiB together"));
            }
        }
        Ok(())
    }

    /// Writes the file into `folder` within `workspace`, and returns its path from there.
    pub fn save(&self, workspace: &Path, folder: &Path) -> Result<PathBuf, String> {
        let (path, content) = (folder.join(&self.name), self.content()?);
        let saved =
            disk::in_place(|| disk::write(&disk::open_workspace(workspace)?, &path, &content));
        saved.map_err(|error| format!("{} cannot be saved: {error}", self.name)).map(|()| path)
    }

    /// The message that says `text` and shows `files`. A file that cannot be shown is saved in
    /// `folder` within `workspace`, as all are if `save_all` is set.
    pub fn prompt(
        text: &str,
        files: &[Self],
        (workspace, folder, save_all): (&Path, &Path, bool),
        secrets: &Redactor,
    ) -> Result<Message, String> {
        let (mut text, mut images) = (text.to_owned(), Vec::new());
        for file in files {
            let content = file.content()?;
            let inline = str::from_utf8(&content)
                .ok()
                .filter(|text| text.len() <= INLINE_BYTES && !text.contains('\0'));
            let image = image_type(&content);
            text += &format!("\n\nAttached: {}", file.name);
            if save_all || (inline.is_none() && image.is_none()) {
                text += &format!(
                    ", saved in the workspace as {}",
                    file.save(workspace, folder)?.display()
                );
            }
            if let Some(kind) = image {
                images.push(Part::inline_image(&format!("image/{kind}"), &file.base64));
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

    /// The same file without secrets.
    pub fn redacted(self, secrets: &Redactor) -> Self {
        match self.content() {
            Ok(content) => Self::new(self.name, &secrets.redact_bytes(&content)),
            Err(_) => self,
        }
    }

    fn content(&self) -> Result<Vec<u8>, String> {
        let Self { name, base64 } = self;
        let is_plain =
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || name.is_empty() || name.len() > 1024 || name.contains(char::is_control) {
            return Err(format!("{name:.80?} is not a plain, relative file name"));
        }
        BASE64.decode(base64.as_bytes()).map_err(|error| format!("{name} is not base64: {error}"))
    }
}

pub(crate) fn image_type(content: &[u8]) -> Option<&'static str> {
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
    pub fn collect(&self) -> (Vec<Attachment>, usize) {
        disk::in_place(|| self.read_changed())
    }

    fn read_changed(&self) -> (Vec<Attachment>, usize) {
        let Ok(dir) = self.open() else { return (Vec::new(), 0) };
        let (mut files, mut room, mut left_out) = (Vec::new(), Attachment::MAX_BYTES, 0);
        for (path, ..) in contents(&dir).difference(&self.before) {
            let content =
                (files.len() < Attachment::MAX_FILES).then(|| disk::read(&dir, path, room));
            let file = content.and_then(Result::ok).zip(path.to_str());
            let file = file.map(|(content, name)| (content.len(), Attachment::new(name, &content)));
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
