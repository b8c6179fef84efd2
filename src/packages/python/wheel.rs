//! A wheel of this machine, as an installer is given it: no URL is left among its requirements.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::manifest::{Manifest, entries};
use super::requirement::{Asker, Requirement, is_name, is_version, normalized};
use crate::packages::{PackageError, refused};
use crate::text::escape_control;
use crate::text::paths::file_name;

const MAX_METADATA_BYTES: u64 = 16 << 20;

pub struct Wheel {
    file: PathBuf,
    pub name: String,
    pub version: String,
    pub requirements: Vec<Requirement>,
    /// The path of its `METADATA`, and the rest of that file's head.
    metadata: (String, String),
}

impl Wheel {
    pub fn read(file: &Path, asker: &Asker) -> Result<Self, PackageError> {
        let shown = escape_control(file_name(&file.to_string_lossy())).into_owned();
        let (path, text) = read_metadata(file).or_else(|error| {
            refused(format!("{shown} is no wheel: {}", escape_control(&error.to_string())), "get or build it again")
        })?;
        let field = |name| fields(&text, name).next().unwrap_or_default();
        let (name, version) = (field("Name"), field("Version"));
        if !is_name(&name) || !is_version(&version) {
            return refused(format!("{shown} states no valid name and version"), "get or build it again");
        }
        let requirements = fields(&text, "Requires-Dist").map(|it| Requirement::parse(&it, Path::new("/"), asker));
        let requirements = requirements.collect::<Result<_, _>>()?;
        // Written anew, so that an installer cannot find a requirement that was not found here.
        let others = head(&text).filter(|(name, _)| !name.eq_ignore_ascii_case("Requires-Dist"));
        let metadata = (path, others.map(|(name, value)| format!("{name}: {value}\n")).collect());
        Ok(Self { file: file.to_owned(), name: normalized(&name), version, requirements, metadata })
    }

    /// What installing a project as editable gives, made from its `pyproject.toml` alone.
    pub fn of_unbuilt(manifest: &Manifest, folder: &Path) -> Result<Self, PackageError> {
        let project = manifest.project();
        let name = manifest.name().filter(|name| is_name(name)).unwrap_or_else(|| "project".to_owned());
        let version = project["version"].as_str().filter(|version| is_version(version)).unwrap_or("0");
        let stem = format!("{}-{}", name.replace('-', "_"), version.replace('-', "."));
        let one_line = |text: &str| text.replace(char::is_control, "");
        let mut head = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {}\n", version.replace('-', "."));
        head.extend(manifest.requires_python().map(|range| format!("Requires-Python: {}\n", one_line(range))));
        let extras = entries(&project["optional-dependencies"]).filter(|(extra, _)| is_name(extra));
        head.extend(extras.map(|(extra, _)| format!("Provides-Extra: {}\n", normalized(extra))));
        let scripts = entries(&project["scripts"]).filter(|(name, _)| is_name(name));
        let scripts = scripts.filter_map(|(name, target)| Some(format!("{name} = {}\n", one_line(target.as_str()?))));
        let root = one_line(&manifest.folder.to_string_lossy());
        let info = |file: &str| format!("{stem}.dist-info/{file}");
        let mut files = vec![
            (format!("{stem}.pth"), format!("{root}/src\n{root}\n")),
            (info("METADATA"), head.clone()),
            (info("WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned()),
            (info("entry_points.txt"), format!("[console_scripts]\n{}", scripts.collect::<String>())),
        ];
        let record = files.iter().map(|(path, _)| path.clone()).chain([info("RECORD")]).map(|path| path + ",,\n");
        files.push((info("RECORD"), record.collect()));
        let file = folder.join(format!("{stem}-py3-none-any.whl"));
        write(&file, None, &files)?;
        let (version, metadata) = (version.to_owned(), (info("METADATA"), head));
        Ok(Self { file, name, version, requirements: manifest.declared()?, metadata })
    }

    pub fn path_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.file.file_name().unwrap_or_default())
    }

    /// Copies it, with these lines as its requirements.
    pub fn copy_to(&self, file: &Path, requirements: impl Iterator<Item = String>) -> io::Result<()> {
        let (path, head) = &self.metadata;
        let text = requirements.fold(head.clone(), |text, line| format!("{text}Requires-Dist: {line}\n"));
        fs::create_dir_all(file.parent().unwrap_or(file))?;
        write(file, Some(&self.file), &[(path.clone(), text)])
    }
}

fn read_metadata(file: &Path) -> io::Result<(String, String)> {
    let mut archive = ZipArchive::new(File::open(file)?)?;
    let is_metadata = |path: &str| path.strip_suffix(".dist-info/METADATA").is_some_and(|stem| !stem.contains('/'));
    let paths: Vec<String> =
        archive.file_names().flatten().filter(|path| is_metadata(path)).map(String::from).collect();
    let [path] = &paths[..] else { return Err(io::Error::other("it must hold one METADATA file")) };
    let mut bytes = Vec::new();
    archive.by_name(path)?.take(MAX_METADATA_BYTES).read_to_end(&mut bytes)?;
    Ok((path.clone(), String::from_utf8_lossy(&bytes).into_owned()))
}

/// `files`, after all others of `original`.
fn write(file: &Path, original: Option<&Path>, files: &[(String, String)]) -> io::Result<()> {
    let mut writer = ZipWriter::new(File::create(file)?);
    if let Some(original) = original {
        let mut archive = ZipArchive::new(File::open(original)?)?;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            if files.iter().all(|(path, _)| path.as_bytes() != entry.name_raw()) {
                writer.raw_copy_file(entry)?;
            }
        }
    }
    for (path, text) in files {
        writer.start_file(path, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored))?;
        writer.write_all(text.as_bytes())?;
    }
    Ok(writer.finish().map(drop)?)
}

/// The values of a field in a `METADATA` or `PKG-INFO`.
pub fn fields<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = String> + 'a {
    head(text).filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn head(text: &str) -> impl Iterator<Item = (&str, String)> {
    let fields = text.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    fields.filter(|(name, _)| is_name(name)).map(|(name, value)| (name, value.trim().replace(char::is_control, " ")))
}
