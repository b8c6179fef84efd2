//! Downloads an archive by its URL, and unpacks one, within limits.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::downloader::TIMEOUT;
use super::{PackageError, refused};
use crate::files::{MAX_TAR_HEADER_BYTES, Metered};
use crate::sandbox::children;
use crate::secrets::values::redact_url;
use crate::text::escape_control;

const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;
const MAX_UNPACKED_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 200_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Saves an HTTP or HTTPS URL as `file`, and returns its SHA-256 in hex. It sends no credential but those in the URL.
pub(super) async fn download(url: &str, file: &Path) -> Result<String, PackageError> {
    save(url, file).await.or_else(|error| {
        let shown = redact_url(url.split('?').next().unwrap_or(url));
        let problem = escape_control(&format!("cannot download {shown}: {error:#}")).into_owned();
        refused(problem, "check the URL, your network and your proxy; or download it yourself, and name that file")
    })
}

async fn save(url: &str, file: &Path) -> anyhow::Result<String> {
    let client = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).referer(false);
    let client = client.user_agent(concat!("mcp-behave/", env!("CARGO_PKG_VERSION"))).build()?;
    let response = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let (mut file, mut hash, mut size) = (File::create(file)?, Sha256::new(), 0);
    let announced = response.content_length().unwrap_or(0);
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        size += chunk.len() as u64;
        anyhow::ensure!(size.max(announced) <= MAX_DOWNLOAD_BYTES, "it is over {} MiB", MAX_DOWNLOAD_BYTES >> 20);
        hash.update(&chunk);
        file.write_all(&chunk)?;
    }
    Ok(hex::encode(hash.finalize()))
}

/// Unpacks a zip, or a tar that may be gzipped, into `folder`. Returns its one top folder, or else `folder`.
pub(super) fn unpack(file: &Path, folder: &Path) -> Result<PathBuf, PackageError> {
    fs::create_dir_all(folder)?;
    if let Err(error) = unpack_by_content(file, folder) {
        let name = file.file_name().unwrap_or_default().display();
        let problem = escape_control(&format!("cannot unpack {name}: {error}")).into_owned();
        return refused(problem, "check that it is a .tar.gz or a .zip; or unpack it yourself, and name that folder");
    }
    remove_escaping_links(folder)?;
    Ok(match &children(folder).collect::<Vec<_>>()[..] {
        [only] if only.is_dir() => only.clone(),
        _ => folder.to_owned(),
    })
}

fn unpack_by_content(file: &Path, folder: &Path) -> io::Result<()> {
    let (mut file, mut magic) = (BufReader::new(File::open(file)?), [0; 2]);
    file.read_exact(&mut magic)?;
    file.rewind()?;
    match &magic {
        b"PK" => unzip(file, folder),
        b"\x1f\x8b" => untar(flate2::read::MultiGzDecoder::new(file), folder),
        _ => untar(file, folder),
    }
}

fn check_limits(entries: usize, bytes: u64) -> io::Result<()> {
    if entries > MAX_ENTRIES || bytes > MAX_UNPACKED_BYTES {
        return Err(io::Error::other(format!("it holds over {MAX_ENTRIES} files or {} GiB", MAX_UNPACKED_BYTES >> 30)));
    }
    Ok(())
}

fn untar(stream: impl Read, folder: &Path) -> io::Result<()> {
    let (mut size, allowed) = (0u64, Cell::new(MAX_TAR_HEADER_BYTES));
    let mut archive = tar::Archive::new(Metered { source: stream.take(2 * MAX_UNPACKED_BYTES), allowed: &allowed });
    for (index, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        allowed.set(entry.size());
        size = size.saturating_add(entry.size());
        check_limits(index, size)?;
        // Folders are made as their files need them, so none is closed to us.
        let kind = entry.header().entry_type();
        if kind.is_file() || kind.is_symlink() || kind.is_hard_link() {
            entry.set_mask(0o022);
            entry.unpack_in(folder)?;
        }
        io::copy(&mut entry, &mut io::sink())?;
        allowed.set(MAX_TAR_HEADER_BYTES);
    }
    Ok(())
}

fn unzip(file: impl Read + Seek, folder: &Path) -> io::Result<()> {
    let (mut archive, mut size) = (zip::ZipArchive::new(file)?, 0);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let Some(path) = entry.enclosed_name().filter(|_| entry.is_file()).map(|name| folder.join(name)) else {
            continue;
        };
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = File::create(path)?;
        size += io::copy(&mut entry.by_ref().take(MAX_UNPACKED_BYTES + 1 - size), &mut file)?;
        check_limits(index, size)?;
        file.set_permissions(fs::Permissions::from_mode(entry.unix_mode().unwrap_or(0) & 0o111 | 0o644))?;
    }
    Ok(())
}

/// So that reading a fetched file never reads one of the user's.
pub(super) fn remove_escaping_links(folder: &Path) -> io::Result<()> {
    let root = folder.canonicalize()?;
    let mut pending = vec![root.clone()];
    while let Some(path) = pending.pop() {
        if !path.is_symlink() {
            pending.extend(children(&path));
        } else if !path.canonicalize().is_ok_and(|target| target.starts_with(&root)) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_name_is_not_read_into_memory() {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::GNULongName);
        header.set_size(4 << 30);
        header.set_cksum();
        let stream = header.as_bytes().chain(io::repeat(b'a'));
        let error = untar(stream, tempfile::tempdir().unwrap().path()).unwrap_err();
        assert!(error.to_string().contains("too long"), "{error}");
    }
}
