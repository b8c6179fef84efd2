//! Where an image comes from: a registry, a local engine or an archive. And how its digest is pinned.

use serde_json::{Value, json};

use crate::images_support::*;
use crate::images_unpacking::gzip;
use crate::support::*;

/// Of `ann:sesame`.
const LOGIN: &str = "YW5uOnNlc2FtZQ==";
const LIST: &str = "application/vnd.oci.image.index.v1+json";

fn saying(word: &str) -> Image {
    Image::of_shell(&format!("printf {word}"))
}

fn ok(body: &str) -> Reply {
    (200, String::new(), body.into())
}

fn challenge(text: &str) -> Reply {
    (401, format!("www-authenticate: {text}"), Vec::new())
}

fn on(mut descriptor: Value, os: &str, architecture: &str) -> Value {
    descriptor["platform"] = json!({"os": os, "architecture": architecture});
    descriptor
}

fn list(blobs: &mut Blobs, entries: &[Value]) -> Value {
    blobs.add(LIST, json!({"schemaVersion": 2, "manifests": entries}).to_string().as_bytes())
}

/// It wants a token, which its token service gives for the login or for the identity token `refresh`.
fn private_registry(answer: impl Fn(&Request) -> Reply + Send + 'static) -> (Site, Site) {
    let tokens = Site::serve(|request| {
        let is_known = request.authorization.ends_with(LOGIN) || request.body.contains("refresh_token=refresh");
        if is_known { ok(r#"{"access_token": "granted"}"#) } else { ok(r#"{"token": "anonymous"}"#) }
    });
    let text = format!(r#"Bearer realm="http://{}/token",service="notes""#, tokens.address);
    (
        Site::serve(
            move |request| if request.authorization == "Bearer granted" { answer(request) } else { challenge(&text) },
        ),
        tokens,
    )
}

#[test]
fn this_machines_platform_is_pulled_once_and_its_list_is_pinned() {
    let (world, repository) = (world(), Repository::default());
    let (both, foreign) = {
        let blobs = &mut repository.0.lock().unwrap();
        let (other, own) = (saying("other").store(blobs), saying("own").store(blobs));
        let others = [
            on(other.clone(), "linux", "s390x"),
            on(other.clone(), "windows", ARCHITECTURE),
            on(other, "unknown", "unknown"),
        ];
        (list(blobs, &[&others[..], &[on(own, "linux", ARCHITECTURE)]].concat()), list(blobs, &others))
    };
    let (digest, registry) = (repository.tag("latest", &both), repository.serve());
    repository.tag("foreign", &foreign);
    let name = format!("{}/team/notes", registry.address);
    let run = world.quick(&format!("docker run --platform linux/{ARCHITECTURE} {name}")).exits(0);
    let package = json!({"registry": "oci", "name": name, "version": "latest", "integrity": digest, "is_local": false});
    assert_eq!((world.reply(), &run.report["target"]["package"]), ("own".to_owned(), &package));

    let before = registry.seen().len();
    world.quick(&format!("podman run docker://{name}@{digest}")).exits(0);
    assert!(registry.seen()[before..].iter().all(|request| !request.path.contains("/blobs/")));
    let before = registry.seen().len();
    world.quick(&format!("docker run {name}@{digest}")).exits(0);
    world.quick(&format!("docker run --pull never {name}")).exits(0);
    assert_eq!(registry.seen().len(), before);

    world.quick(&format!("docker run {name}:foreign")).exits(1).says("the image is for linux/s390x");
    world.quick(&format!("docker run {name}:2")).exits(1).says("does not have").says("manifest unknown");
    world.quick(&format!("docker run --pull=never {name}:2")).exits(1).says("neither in docker nor in the cache");
}

#[test]
fn every_digest_is_checked() {
    let (world, repository) = (world(), Repository::default());
    let digest = repository.push("1", &saying("a"));
    let name = format!("{}/notes@{digest}", repository.serve().address);
    let whole = repository.0.lock().unwrap().clone();
    for blob in whole.0.keys().filter(|name| name.starts_with("sha256:")) {
        let mut changed = whole.clone();
        *changed.0.get_mut(blob).unwrap().last_mut().unwrap() ^= 1;
        *repository.0.lock().unwrap() = changed;
        world.quick(&format!("docker run {name}")).exits(1).says(&format!("what should have the digest {blob}"));
    }
    let endless = Site::serve(|_| (200, String::new(), vec![b' '; 9 << 20]));
    world.quick(&format!("docker run {}/notes", endless.address)).exits(1).says("is over 8 MiB");
}

#[test]
fn a_login_is_found_wherever_the_engines_keep_it() {
    let repository = Repository::default();
    repository.push("1", &saying("a"));
    let served = repository.clone();
    let (registry, tokens) = private_registry(move |request| served.answer(request));
    let host = registry.address.as_str();
    let run = |world: &World, flags: &str| world.quick(&format!("podman run {flags} {host}/team/notes:1"));
    run(&world(), "").exits(1).says(&format!("`podman login {host}`"));
    for (file, content) in [
        ("home/.docker/config.json", json!({"auths": {format!("https://{host}"): {"auth": LOGIN}}})),
        ("home/.docker/config.json", json!({"auths": {host: {"identitytoken": "refresh"}}})),
        ("home/.docker/config.json", json!({"credHelpers": {host: "vault"}})),
        ("home/.docker/config.json", json!({"auths": {host: {}}, "credsStore": "vault"})),
        ("home/.config/containers/auth.json", json!({"auths": {format!("{host}/team"): {"auth": LOGIN}}})),
    ] {
        let world = world();
        let helper = format!(
            "#!/bin/sh\nread -r host\n[ $host = {host} ] && echo '{}'",
            json!({"Username": "ann", "Secret": "sesame"})
        );
        world.write_program("bin/docker-credential-vault", &helper);
        world.write(file, &format!("\u{feff}{content}\r\n"));
        run(&world, "").exits(0);
    }
    let world = world();
    let shown = run(&world, "--creds ann:sesame").exits(0).stdout + &world.stored();
    assert!(!shown.contains("sesame") && !shown.contains("granted"));
    assert!(tokens.seen()[0].path.ends_with("?service=notes&scope=repository%3Ateam%2Fnotes%3Apull"));
    assert!(registry.seen().iter().all(|request| !request.authorization.contains(LOGIN)));

    let basic = Site::serve(move |request| match request.authorization.ends_with(LOGIN) {
        true => repository.answer(request),
        false => challenge(r#"Basic realm="notes""#),
    });
    world.write("app/auth.json", &json!({"auths": {&basic.address: {"auth": LOGIN}}}).to_string());
    world.quick(&format!("podman run --authfile auth.json {}/notes:1", basic.address)).exits(0);
}

#[test]
fn credentials_follow_no_redirect_and_no_foreign_layer() {
    let (world, repository) = (world(), Repository::default());
    let digest = repository.push("1", &saying("a"));
    let stored = repository.clone();
    // A second hop within one host is where HTTP clients send the first host's token again.
    let storage = Site::serve(move |request| match request.path.strip_prefix("/first") {
        Some(rest) => (307, format!("location: /second{rest}"), Vec::new()),
        None => stored.answer(request),
    });
    let (served, elsewhere) = (repository.clone(), storage.address.clone());
    let (registry, _tokens) = private_registry(move |request| match served.answer(request) {
        (200, ..) if request.path.contains("/blobs/") => {
            (307, format!("location: http://{elsewhere}/first{}", request.path), Vec::new())
        }
        reply => reply,
    });
    let run = |tag: &str| world.quick(&format!("podman run --creds ann:sesame {}/notes:{tag}", registry.address));
    run("1").exits(0);
    assert_eq!(storage.seen().iter().map(|request| request.authorization.as_str()).collect::<Vec<_>>(), [""; 6]);

    let mut manifest: Value = serde_json::from_slice(&repository.0.lock().unwrap().0[&digest]).unwrap();
    manifest["layers"][0]["digest"] = crate::images_support::digest(b"foreign").into();
    manifest["layers"][0]["urls"] = json!([format!("http://{}/foreign", storage.address)]);
    repository.0.lock().unwrap().0.insert("2".to_owned(), manifest.to_string().into());
    run("2").exits(1).says("has a foreign layer");
    assert!(storage.seen().iter().all(|request| request.path != "/foreign"));
}

#[test]
fn plain_http_stays_on_this_machine() {
    let world = world();
    for reply in [
        challenge(r#"Bearer realm="http://auth.test/token""#),
        (302, "location: http://cdn.test/".to_owned(), Vec::new()),
    ] {
        let registry = Site::serve(move |_| reply.clone());
        let line = format!("podman run --creds ann:sesame --tls-verify=false {}/notes", registry.address);
        world.quick(&line).exits(1).says(".test, and plain HTTP is used only on localhost");
    }
}

#[test]
fn a_local_engine_gives_its_image_unless_the_flags_say_to_pull() {
    let (world, repository) = (world(), Repository::default());
    let digest = repository.push("1", &saying("registry"));
    let name = format!("{}/notes", repository.serve().address);
    world.save(&saying("engine"));
    let engine = |described: Value| {
        let (log, saved) = (world.text_path("asked"), world.text_path("app/notes.tar"));
        let script = format!(
            "#!/bin/sh\necho \"$*\" >>{log}\ncase $1 in image) echo '[{described}]';; save) cat {saved};; esac"
        );
        world.write_program("bin/docker", &script);
    };
    let run = |words: &str| {
        let package = world.quick(&format!("docker run {words}")).exits(0).report["target"]["package"].clone();
        (world.reply(), package["is_local"] == true, package["integrity"] == *digest)
    };
    engine(json!({"Id": "sha256:1", "RepoDigests": []}));
    assert_eq!(run("notes"), ("engine".to_owned(), true, false));
    engine(json!({"Id": "sha256:1", "RepoDigests": [format!("{name}@{digest}")]}));
    assert_eq!(run(&format!("{name}:1")), ("engine".to_owned(), false, true));
    assert_eq!(run(&format!("--pull always {name}:1")), ("registry".to_owned(), false, true));
    assert_eq!(world.read("asked"), format!("image inspect notes\nsave notes:latest\nimage inspect {name}:1\n"));

    world.write_program("bin/podman", "#!/bin/sh\n[ $1 = image ] || { echo no space left >&2; exit 1; }");
    world.quick("podman run notes").exits(1).says("did not give the image: no space left");
}

#[test]
fn archives_are_read_by_podmans_transports() {
    let (world, mut blobs) = (world(), Blobs::default());
    let named = |mut descriptor: Value, name: &str| {
        descriptor["annotations"] = json!({"org.opencontainers.image.ref.name": name});
        descriptor
    };
    let (one, two) = (saying("one").store(&mut blobs), on(saying("two").store(&mut blobs), "linux", ARCHITECTURE));
    let index = json!({"schemaVersion": 2, "manifests": [named(one, "1"), named(list(&mut blobs, &[two]), "2")]});
    let files = blobs.0.into_iter().map(|(digest, bytes)| (format!("blobs/{}", digest.replace(':', "/")), bytes));
    let mut packed = Tar::default();
    std::fs::create_dir_all(world.path("app/layout/blobs/sha256")).unwrap();
    for (name, bytes) in files.chain([("index.json".to_owned(), index.to_string().into_bytes())]) {
        std::fs::write(world.path(&format!("app/layout/{name}")), &bytes).unwrap();
        packed = packed.file(&name, bytes);
    }
    std::fs::write(world.path("app/oci.tar"), packed.0).unwrap();
    std::fs::write(world.path("app/saved.tgz"), gzip(&saying("three").saved("team/notes:3"))).unwrap();
    for (word, reply, release) in [
        ("oci:layout:1", "one", ["layout", "1"]),
        ("oci-archive:oci.tar:2", "two", ["oci.tar", "2"]),
        ("docker-archive:saved.tgz:docker.io/team/notes:3", "three", ["team/notes", "3"]),
    ] {
        let package = world.quick(&format!("podman run {word}")).exits(0).report["target"]["package"].clone();
        assert_eq!([&world.reply().into(), &package["name"], &package["version"]], [reply, release[0], release[1]]);
    }
    world.quick("podman run oci:layout").exits(1).says("holds 2 images (it has: 1, 2)");
    world.quick("podman run oci:.").exits(1).says("holds no image");
    world.quick("podman run oci-archive:missing.tar").exits(1).says("cannot read");
}

#[test]
fn a_tag_that_moves_is_drift() {
    let (world, repository) = (world(), Repository::default());
    let first = repository.push("1", &saying("a"));
    let line = format!("docker run -i {}/notes", repository.serve().address);
    world.quick(&format!("{line}:1")).exits(0).finds(&[]);
    world.quick(&format!("--lock team.lock --accept {line}:1")).exits(0);
    assert!(world.read("app/team.lock").contains(&first));

    repository.push("1", &saying("b"));
    world.quick(&format!("{line}:1")).finds(&["MEDIUM rug-pull install integrity"]);
    let locked = world.quick(&format!("--lock team.lock {line}:1")).exits(3);
    assert!(locked.findings()[0].starts_with("HIGH lock-mismatch") && locked.stdout.contains(&first));

    // Another tag is another version of the same server.
    repository.push("2", &saying("c"));
    world.quick(&format!("{line}:2")).exits(0).finds(&[]);
    assert_eq!(std::fs::read_dir(world.path("pins")).unwrap().count(), 1);
}
