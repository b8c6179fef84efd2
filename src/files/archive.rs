//! A stranger's zip archive. Nothing in it may lead out of the folder that it is unpacked into.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::text::{decode_saved, shorten};

const MAX_BYTES: u64 = 2 << 30;
const MAX_ENTRIES: usize = 200_000;
const MAX_LINK_BYTES: u64 = 4096;

pub struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// Of the whole file, in hex.
    pub sha256: String,
}

impl Archive {
    /// What follows the archive in the file, such as a signature, is only hashed.
    pub fn open(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        check(metadata.is_file(), || "it is not a file".to_owned())?;
        check(metadata.len() <= MAX_BYTES, || format!("it is over {} GiB", MAX_BYTES >> 30))?;
        let (mut file, mut hash) = (BufReader::new(File::open(path)?), Sha256::new());
        while let chunk @ [_, ..] = file.fill_buf()? {
            let length = chunk.len();
            hash.update(chunk);
            file.consume(length);
        }
        file.rewind()?;
        let zip =
            ZipArchive::new(file).map_err(|error| io::Error::other(format!("it is not a zip archive ({error})")))?;
        check(zip.len() <= MAX_ENTRIES, || format!("it holds over {MAX_ENTRIES} files"))?;
        Ok(Self { zip, sha256: hex::encode(hash.finalize()) })
    }

    /// `None` if there is no such file.
    pub fn read_text(&mut self, name: &str, max_bytes: u64) -> io::Result<Option<String>> {
        for spelling in [name.to_owned(), format!("./{name}")] {
            let mut bytes = Vec::new();
            match self.zip.by_name(&spelling) {
                Err(ZipError::FileNotFound) => continue,
                entry => entry?.take(max_bytes + 1).read_to_end(&mut bytes)?,
            };
            check(bytes.len() as u64 <= max_bytes, || format!("its {name} is over {} MiB", max_bytes >> 20))?;
            return Ok(Some(decode_saved(&bytes)?.into_owned()));
        }
        Ok(None)
    }

    /// `folder` must be empty.
    pub fn unpack(&mut self, folder: &Path) -> io::Result<()> {
        let too_large = || format!("it unpacks to over {} GiB", MAX_BYTES >> 30);
        check(self.zip.decompressed_size().is_none_or(|size| size <= MAX_BYTES.into()), too_large)?;
        let (mut room, mut links) = (MAX_BYTES, Vec::new());
        for index in 0..self.zip.len() {
            let mut entry = self.zip.by_index(index)?;
            // Some tools on Windows write backslashes.
            let name = entry.name()?.replace('\\', "/");
            let shown = shorten(&name, 100);
            let relative = inside(&name).ok_or_else(|| io::Error::other(format!("`{shown}` leads out of it")))?;
            let path = folder.join(&relative);
            let at_fault = |error: io::Error| io::Error::other(format!("`{shown}`: {error}"));
            if name.ends_with('/') || relative.as_os_str().is_empty() {
                fs::create_dir_all(path).map_err(at_fault)?;
                continue;
            }
            fs::create_dir_all(path.parent().unwrap_or(folder)).map_err(at_fault)?;
            if entry.is_symlink() {
                let target = io::read_to_string(entry.by_ref().take(MAX_LINK_BYTES)).map_err(at_fault)?;
                check(stays_inside(&relative, target.as_ref()), || format!("the link `{shown}` leads out of it"))?;
                links.push((target, path));
                continue;
            }
            let is_marked = entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
            let written = write(&mut entry.by_ref().take(room + 1), &path, is_marked).map_err(at_fault)?;
            room = room.checked_sub(written).ok_or_else(|| io::Error::other(too_large()))?;
        }
        // Links come last, so that nothing is written through one.
        links.into_iter().try_for_each(|(target, path)| symlink(target, path))
    }
}

/// An archive from Windows marks no file as executable, so a program also counts by how it starts.
fn write(content: &mut impl Read, path: &Path, is_marked: bool) -> io::Result<u64> {
    let mut start = Vec::new();
    content.take(4).read_to_end(&mut start)?;
    let mode = if is_marked || start.starts_with(b"#!") || start == b"\x7fELF" { 0o755 } else { 0o644 };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    io::copy(&mut start.chain(content), &mut file)
}

fn inside(name: &str) -> Option<PathBuf> {
    let parts = Path::new(name).components().filter(|part| *part != Component::CurDir);
    let has_a_drive = name.get(1..3) == Some(":/");
    (!has_a_drive && parts.clone().all(|part| matches!(part, Component::Normal(_)))).then(|| parts.collect())
}

/// A `..` counts only at the start: after a name, it might follow another link.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let parts = target.components().filter(|part| *part != Component::CurDir);
    let up = parts.clone().take_while(|part| *part == Component::ParentDir).count();
    up < link.components().count() && parts.skip(up).all(|part| matches!(part, Component::Normal(_)))
}

fn check(holds: bool, problem: impl FnOnce() -> String) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(problem())) }
}
