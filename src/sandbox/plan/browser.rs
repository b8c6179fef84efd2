//! Offers the machine's Chromium to a server that drives a browser, in place of the one that it would download.

use std::path::{Path, PathBuf};

use crate::model::fixture::{BROWSER, STUB_FOLDER};
use crate::sandbox::{Host, Request, Variables};

/// The programs themselves, since what distributions put on `PATH` is a script that runs many others.
const PLACES: &[&str] = &[
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    "/usr/lib/chromium-browser/chromium-browser",
    "/opt/google/chrome/chrome",
    "/opt/microsoft/msedge/msedge",
];
const VARIABLES: &[&str] = &["PUPPETEER_EXECUTABLE_PATH", "CHROME_PATH"];
/// Its own sandbox needs namespaces, and it has a list of authorities of its own. The rest keeps it from its maker's
/// services, which are no part of what the server does.
const FLAGS: &str = "--headless --no-sandbox --no-zygote --disable-gpu --ignore-certificate-errors --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-breakpad --password-store=basic \
    --host-resolver-rules='MAP accounts.google.com ~NOTFOUND, MAP *.clients.google.com ~NOTFOUND, \
    MAP clients2.google.com ~NOTFOUND, MAP update.googleapis.com ~NOTFOUND, MAP *-pa.googleapis.com ~NOTFOUND, \
    MAP content-autofill.googleapis.com ~NOTFOUND, MAP mtalk.google.com ~NOTFOUND, MAP *.gvt1.com ~NOTFOUND'";

/// Returns the script that starts it, and names that script in the variables that browser libraries read.
pub fn offer(host: &Host, request: &Request, root: &str, variables: &mut Variables) -> Option<String> {
    let on_path = || ["chromium", "google-chrome"].iter().find_map(|name| host.find_program(name, host.path()));
    let program = PLACES.iter().map(PathBuf::from).find(|place| place.is_file()).or_else(on_path);
    let is_shown =
        |program: &PathBuf| ["/usr", "/opt", "/nix"].iter().any(|folder| program.starts_with(Path::new(folder)));
    let program = program?.canonicalize().ok().filter(is_shown).filter(|_| request.has_own_network())?;
    for name in VARIABLES {
        variables.entry((*name).to_owned()).or_insert_with(|| format!("{root}{STUB_FOLDER}/{BROWSER}"));
    }
    Some(format!("#!/bin/sh\nexec {} {FLAGS} \"$@\"\n", shlex::try_quote(program.to_str()?).ok()?))
}
