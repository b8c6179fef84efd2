//! The files of a small Git repository, made without Git.

use std::io::Write;

use flate2::write::ZlibEncoder;
use sha1::{Digest, Sha1};

const AUTHOR: &str = "Ada <ada@example.test> 1736937000 +0000";
const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n[user]\n\tname = Ada\n\temail = ada@example.test\n";
const FILE_MODE: u32 = 0o100_644;

type Files = Vec<(String, Vec<u8>)>;

/// One commit for each version of the file. `main` and `branch` both point at the last.
pub fn repository(name: &str, versions: &[&str], branch: &str) -> Files {
    let mut files = vec![("HEAD".to_owned(), "ref: refs/heads/main\n".into()), ("config".to_owned(), CONFIG.into())];
    let (mut head, mut blob) = (String::new(), Vec::new());
    for (number, content) in versions.iter().enumerate() {
        blob = store(&mut files, "blob", content.as_bytes());
        let tree = store(&mut files, "tree", &[format!("{FILE_MODE:o} {name}\0").as_bytes(), &blob].concat());
        let parent = if number == 0 { String::new() } else { format!("parent {head}\n") };
        let commit =
            format!("tree {}\n{parent}author {AUTHOR}\ncommitter {AUTHOR}\n\nChange {number}\n", hex::encode(&tree));
        head = hex::encode(store(&mut files, "commit", commit.as_bytes()));
    }
    files.extend(["main", branch].map(|branch| (format!("refs/heads/{branch}"), format!("{head}\n").into())));
    files.push(("index".to_owned(), index(name, &blob)));
    files
}

/// Returns the object's id.
fn store(files: &mut Files, kind: &str, content: &[u8]) -> Vec<u8> {
    let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
    let id = Sha1::digest(&object).to_vec();
    let mut packer = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    let packed = packer.write_all(&object).and_then(|()| packer.finish()).expect("a vector takes any write");
    files.push((format!("objects/{}/{}", hex::encode(&id[..1]), hex::encode(&id[1..])), packed));
    id
}

/// Version 2, with one entry. Its times and size are zero, so Git looks at the file itself.
fn index(name: &str, blob: &[u8]) -> Vec<u8> {
    let length = (name.len() as u16).to_be_bytes();
    let mut entry = [&[0; 24][..], &FILE_MODE.to_be_bytes(), &[0; 12], blob, &length, name.as_bytes()].concat();
    entry.resize((entry.len() + 1).next_multiple_of(8), 0);
    let index = [b"DIRC\0\0\0\x02\0\0\0\x01", &entry[..]].concat();
    [&index[..], &Sha1::digest(&index)].concat()
}
