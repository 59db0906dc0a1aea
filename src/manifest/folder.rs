//! The manifests in a folder.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// In the order of their names, subfolders included.
pub fn manifests(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut walk = Walk::default();
    walk.enter(folder)?;
    ensure!(
        !walk.files.is_empty(),
        "the folder holds no .yaml, .yml or .json file"
    );
    Ok(walk.files)
}

/// Whether kustomize would take this file for its instructions.
pub fn is_named_as_kustomization(file: &Path) -> bool {
    KUSTOMIZATIONS.iter().any(|name| file.ends_with(name))
}

#[derive(Default)]
struct Walk {
    files: Vec<PathBuf>,
    /// By their real paths, so that a folder that links lead to is read once.
    entered: HashSet<PathBuf>,
}

impl Walk {
    fn enter(&mut self, folder: &Path) -> Result<()> {
        let real = folder.canonicalize()?;
        if !self.entered.insert(real.clone()) {
            return Ok(());
        }
        let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            // Hidden entries, such as `.github`, hold no manifests.
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let path = entry.path();
            if path.is_dir() {
                // A link to a folder above would bring in the neighbours of the one that was asked for.
                let leads_up = real.starts_with(path.canonicalize()?);
                if !leads_up {
                    self.enter(&path)
                        .with_context(|| path.display().to_string())?;
                }
            } else if has_known_extension(&path) || is_named_as_kustomization(&path) {
                self.files.push(path);
            }
        }
        Ok(())
    }
}

fn has_known_extension(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}
