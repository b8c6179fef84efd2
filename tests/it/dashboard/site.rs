//! A dashboard as a team runs it, and an admin's browser that is signed in to it.

use super::proxy::Proxy;
use super::webdriver::Browser;
use super::*;

pub struct Site {
    pub browser: Browser,
    proxy: Option<Proxy>,
    instances: Vec<Dashboard>,
    pub database: Database,
    turn: AtomicUsize,
}

impl Site {
    pub fn alone() -> Self {
        let database = Database::sqlite();
        Self::of(vec![Dashboard::on(&database)], None, database)
    }

    pub fn behind_a_proxy() -> Self {
        let (database, proxy) = (Database::postgres(), Proxy::bind());
        let instances =
            [(); 2].map(|()| Dashboard::with(&database, &["--rate-limit", "0", "--public-url", &proxy.origin]));
        proxy.serve(instances.iter().map(|instance| instance.origin.clone()).collect());
        Self::of(instances.into(), Some(proxy), database)
    }

    fn of(instances: Vec<Dashboard>, proxy: Option<Proxy>, database: Database) -> Self {
        let site =
            Self { browser: Browser::start(&database.world), proxy, instances, database, turn: AtomicUsize::new(0) };
        site.sign_in();
        site
    }

    pub fn is_public(&self) -> bool {
        self.proxy.is_some()
    }

    pub fn sign_in(&self) {
        self.open(&format!("/login?code={}", between(&self.database.run(&["link"]).stdout, "code=", "\n")));
    }

    /// Each instance in turn.
    pub fn api(&self) -> &Dashboard {
        &self.instances[self.turn.fetch_add(1, Ordering::Relaxed) % self.instances.len()]
    }

    /// Returns the page's text.
    pub fn open(&self, path: &str) -> String {
        let origin = self.proxy.as_ref().map_or(&self.instances[0].origin, |proxy| &proxy.origin);
        self.browser.open(&format!("{origin}{path}"));
        self.text()
    }

    pub fn text(&self) -> String {
        self.browser.texts("main").remove(0)
    }

    #[track_caller]
    pub fn shows(&self, path: &str, wanted: &[&str], unwanted: &[&str]) {
        let text = self.open(path);
        assert!(
            wanted.iter().all(|it| text.contains(it)) && !unwanted.iter().any(|it| text.contains(it)),
            "{path}:\n{text}"
        );
    }
}
