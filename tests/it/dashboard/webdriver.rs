//! Just enough of WebDriver to use a page in Chromium.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal};

use super::*;

pub const ENTER: char = '\u{e007}';
pub const TAB: char = '\u{e004}';
/// It goes nowhere but to the dashboard.
const FLAGS: &[&str] = &[
    "--headless",
    "--window-size=1280,900",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP audits.example.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub fn start(world: &World) -> Self {
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=0").env("HOME", world.path("home")).env("TMPDIR", world.path("home"));
        let mut driver = driver.stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let started = lines.find(|line| line.contains("successfully")).unwrap();
        let mut browser =
            Self { driver, session: format!("http://127.0.0.1:{}/session", between(&started, "on port ", ".")) };
        let as_root = rustix::process::geteuid().is_root().then_some(&"--no-sandbox");
        let options = json!({"args": FLAGS.iter().chain(as_root).collect::<Vec<_>>()});
        let wanted = json!({"acceptInsecureCerts": true, "goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "WARNING"}, "timeouts": {"implicit": 30_000}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        Request::to("POST", &format!("{}{path}", self.session)).json(&body).send().is(200).json()["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// It waits for one to appear.
    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.post(&(self.element(selector) + "/click"), json!({}));
    }

    /// Two clicks on one spot of the screen, with time between them for a page to load.
    #[track_caller]
    pub fn double_click(&self, selector: &str) {
        self.element(selector);
        self.evaluate(&format!("document.querySelector({}).scrollIntoView({{block: 'nearest'}})", json!(selector)));
        let spot =
            self.evaluate(&format!("document.querySelector({}).getBoundingClientRect().toJSON()", json!(selector)));
        let [x, y] = ["x", "y"].map(|side| spot[side].as_f64().unwrap() as i64 + 6);
        let press = [
            json!({"type": "pointerMove", "x": x, "y": y}),
            json!({"type": "pointerDown", "button": 0}),
            json!({"type": "pointerUp", "button": 0}),
        ];
        let actions = [&press[..], &[json!({"type": "pause", "duration": 300})], &press[..]].concat();
        self.post("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    #[track_caller]
    pub fn type_in(&self, selector: &str, text: &str) {
        self.post(&(self.element(selector) + "/value"), json!({"text": text}));
    }

    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        self.element(selector);
        let script = format!("[...document.querySelectorAll({})].map(it => it.innerText.trim())", json!(selector));
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn devtools(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}));
    }

    /// What the content security policy refused is among them.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = Request::to("DELETE", &self.session).try_send();
        rustix::process::kill_process_group(Pid::from_child(&self.driver), Signal::KILL).unwrap();
        self.driver.wait().unwrap();
    }
}
