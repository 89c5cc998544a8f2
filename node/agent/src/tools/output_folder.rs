//! The folder where agents put what they make, and where peers' files arrive. A task that has read
//! text from outside may still write there, so what is read from there counts as such text.

use std::path::{Component, Path, PathBuf};

use super::ToolContext;

#[derive(Clone)]
pub(super) struct OutputFolder {
    /// As the model sees it.
    workspace: PathBuf,
    /// Within the workspace.
    folder: PathBuf,
}

/// `None` if it leads upwards, since it could then be anywhere.
fn plain(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| (part != Component::ParentDir).then_some(part)).collect()
}

impl OutputFolder {
    pub(super) fn new(context: &ToolContext<'_>, folder: &str) -> Self {
        let folder = plain(Path::new(folder)).unwrap_or_default();
        Self { workspace: context.folders.workspace.seen.clone(), folder }
    }

    fn within_workspace(&self, path: &str) -> Option<PathBuf> {
        plain(Path::new(path).strip_prefix(&self.workspace).unwrap_or(Path::new(path)))
    }

    pub(super) fn holds(&self, path: &str) -> bool {
        self.within_workspace(path).is_some_and(|path| path.starts_with(&self.folder))
    }

    /// Whether `result`, which was read at `path`, may have any of its files or their names.
    pub(super) fn may_be_in(&self, path: &str, result: &str) -> bool {
        // Some file systems ignore letter case.
        let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        let Some(path) = self.within_workspace(path).map(|path| lower(&path)) else { return true };
        let folder = lower(&self.folder);
        let name = format!("{}/", folder.file_name().unwrap_or_default().display());
        let names_a_file =
            |line: &str| line.split_once(&name).is_some_and(|(_, file)| !file.is_empty());
        path.starts_with(&folder)
            || (folder.starts_with(&path) && result.to_lowercase().lines().any(names_a_file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_path_leaves_the_folder_or_reads_it_unnoticed() {
        let output = OutputFolder { workspace: "/work".into(), folder: "output".into() };
        assert!(
            ["output/a", "./output//b/c", "/work/output/a"].iter().all(|path| output.holds(path))
        );
        assert!(
            !["output/../SOUL.md", "outputs/a", "a/output/b", "/output/a"]
                .iter()
                .any(|path| output.holds(path))
        );
        for path in ["output/a", "OUTPUT/a", "notes/../output/a", "/work/./output"] {
            assert!(output.may_be_in(path, ""), "{path}");
        }
        assert!(output.may_be_in("", "notes.txt:1: a\noutput/b:1: a"));
        assert!(
            !output.may_be_in(".", "notes.txt (1 bytes)\noutput/")
                && !output.may_be_in("notes.txt", "output/b")
        );
    }
}
