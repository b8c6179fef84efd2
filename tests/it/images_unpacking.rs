//! Layers are a stranger's tar files: they change nothing outside the image, and have limits.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::EntryType;

use crate::images_support::*;
use crate::support::*;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// As `zstd:chunked` is: several frames, and one that is to be skipped.
fn zstd(bytes: &[u8]) -> Vec<u8> {
    let frames = bytes.chunks(700).flat_map(|chunk| compress_to_vec(chunk, CompressionLevel::Fastest));
    frames.chain([0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7]).collect()
}

fn all_below(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() && !path.is_symlink() { all_below(&path) } else { vec![path] }).collect()
}

#[test]
fn layers_replace_and_hide_what_is_below_them() {
    let lower = ["d/gone", "d/kept", "d/again", "opaque/old", "opaque/sub/old", "folder/x", "file"];
    let lower = lower.iter().fold(Tar::default(), |tar, name| tar.file(name, "old"));
    let lower =
        lower.entry(EntryType::Directory, "closed/", 0, "", &[]).entry(EntryType::Regular, "closed/a", 0, "", b"old");
    let upper = Tar::default()
        .file("./d/.wh.gone", "")
        .file("d/again", "new")
        .file("d/.wh.again", "")
        .file("opaque/sub/new", "new")
        .file("opaque/.wh..wh..opq", "")
        .file("folder", "new")
        .entry(EntryType::Directory, "file", 0o555, "", &[])
        .file("file/x", "new")
        .file("closed/b", "new")
        .entry(EntryType::Link, "hard", 0o644, "d/kept", &[]);
    let act = "cd /; show d/gone d/.wh.gone d/kept d/again opaque/old opaque/sub/* folder file/x closed/* hard";
    let image = Image::of_shell(act).with_compressed(lower, gzip).with_compressed(upper, zstd);
    for user in BOTH_USERS {
        let world = world_of(user);
        world.quick(&format!("docker run {}", world.save(&image))).exits(0);
        assert_eq!(world.reply(), "none none old new none new new new old new old", "{user:?}");
    }
}

#[test]
fn no_name_or_link_leads_out_of_the_image() {
    let world = world();
    world.write("outside/private.txt", "real");
    let outside = world.text_path("outside");
    let (up, staged) = (format!("{}{outside}", "../".repeat(12)), format!("/host{outside}"));
    let layer = Tar::default()
        .file(&format!("{up}/by-dots"), "in")
        .link("absolute", &outside)
        .file("absolute/by-link", "in")
        .link("relative", &up)
        .file("relative/by-relative", "in")
        .file("absolute/.wh.private.txt", "")
        .entry(EntryType::Link, "hard", 0o644, "absolute/private.txt", &[])
        .link("replaced", &format!("{outside}/private.txt"))
        .file("replaced", "in")
        .entry(EntryType::Regular, "bin/setuid", 0o6755, "", b"")
        .entry(EntryType::Char, "device", 0o666, "", &[])
        .entry(EntryType::Fifo, "pipe", 0o666, "", &[]);
    // The sandbox itself writes to these, or mounts on them.
    let places = ["etc/hosts", "root/.ssh", "root/.aws", "dev", "proc", "run", "var"];
    let layer = places
        .iter()
        .zip([&outside, &staged].iter().cycle())
        .fold(layer, |tar, (name, to)| tar.link(name, &format!("{to}/{name}")));
    let layer = layer.link("etc/resolv.conf", &format!("{staged}/private.txt"));
    let act = format!(
        "show {outside}/by-* /absolute/private.txt /hard /replaced /etc/resolv.conf; [ -e /device -o -e /pipe ] || printf plain"
    );
    let image = Image::of_shell(&act).with(layer).with(Tar::default().file("relative/by-later-layer", "in"));
    world.quick(&format!("docker run {}", world.save(&image))).exits(0);
    assert_eq!(world.reply(), "in in in in none none in nameserver 127.0.0.1 plain");
    assert_eq!(all_below(&world.path("outside")), [world.path("outside/private.txt")]);
    assert_eq!(world.read("outside/private.txt"), "real");
    let cached = all_below(&world.path("home/.cache/mcp-behave/images"));
    assert!(cached.iter().all(|path| path.symlink_metadata().unwrap().mode() & 0o6000 == 0));
}

#[test]
fn a_layer_that_is_damaged_or_over_a_limit_is_refused_and_not_kept() {
    let world = world();
    let mut huge = tar::Header::new_gnu();
    huge.set_path("huge").unwrap();
    huge.set_size(1 << 40);
    huge.set_cksum();
    let with = |layer: Tar| Image::of_shell(":").with(layer);
    let mut swapped = with(Tar::default().file("a", "a"));
    swapped.layers[2].0 = Tar::default().file("a", "b").0;
    for (image, complaint) in [
        (swapped, "what should have the digest sha256:"),
        (with(Tar(huge.as_bytes().to_vec())), "the image is too large"),
        (with(Tar::default().file(&"n".repeat(2 << 20), "")), "a header or its padding is too long"),
        (with(Tar::default().file(&"d/".repeat(300), "")), "over 200 folders deep"),
        (with(Tar::default().link("loop", "loop").file("loop/a", "")), "Too many levels of symbolic links"),
        (with(Tar::default().file("etc/.wh...", "")), "a whiteout of no file"),
        (with(Tar(vec![b'x'; 2048])), "cannot be unpacked"),
        ((0..300).fold(Image::of_shell(":"), |image, _| image.with(Tar::default())), "over 256 layers"),
    ] {
        world.quick(&format!("docker run {}", world.save(&image))).exits(1).says(complaint).says("help: ");
        assert_eq!(std::fs::read_dir(world.path("home/.cache/mcp-behave/images")).unwrap().count(), 0, "{complaint}");
    }
}
