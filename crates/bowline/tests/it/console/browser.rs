//! Headless Chromium or Firefox, used as a person would: by what is shown, with real clicks and keys.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fantoccini::actions::{InputSource, KeyAction, KeyActions};
use fantoccini::wd::WebDriverCompatibleCommand;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::serve::{Server, TOKEN};

pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";
pub const ESCAPE: &str = "\u{e00c}";
pub const DELETE: &str = "\u{e017}";
pub const HOME: &str = "\u{e011}";
pub const RIGHT: &str = "\u{e014}";
pub const DOWN: &str = "\u{e015}";
pub const SHIFT: char = '\u{e008}';
pub const CONTROL: char = '\u{e009}';

const PATIENCE: Duration = Duration::from_secs(30);
const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1300,900",
];
/// The accessibility checker, which `.ci/lint` installs.
const AXE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../.ci/javascript/node_modules/axe-core/axe.min.js");
const VISIBLE: &str = "return [...document.querySelectorAll(arguments[0])]
    .filter(it => it.checkVisibility({visibilityProperty: true}))";

pub struct Browser {
    client: Client,
    runtime: Runtime,
    driver: Driver,
    is_chromium: bool,
}

/// The driver and its folder. Dropping it ends the browser too.
struct Driver(Child, tempfile::TempDir);

impl Driver {
    /// Also returns its port, which it prints after `announcement`.
    fn start(program: PathBuf, announcement: &str) -> (Self, String) {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(program);
        command.arg("--port=0").env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("HOME", folder.path()).env("TMPDIR", folder.path()).process_group(0);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| Some(line.split_once(announcement)?.1.replace('.', ""))).unwrap();
        std::thread::spawn(|| lines.for_each(drop));
        (Self(child, folder), port)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

/// One of ChromeDriver's own commands.
#[derive(Debug)]
struct Extension(&'static str, Value);

impl WebDriverCompatibleCommand for Extension {
    fn endpoint(&self, base: &url::Url, session: Option<&str>) -> Result<url::Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap(), self.0))
    }

    fn method_and_body(&self, _: &url::Url) -> (http::Method, Option<String>) {
        (http::Method::POST, Some(self.1.to_string()))
    }
}

impl Browser {
    /// `None`, after saying so, on a machine without one.
    pub fn start() -> Option<Self> {
        let (Ok(chromium), Ok(chromedriver)) = (which::which("chromium"), which::which("chromedriver"))
        else {
            bowline_testkit::skip("chromium and chromedriver on PATH");
            return None;
        };
        let (driver, port) = Driver::start(chromedriver, "successfully on port ");
        let flags = FLAGS.into_iter().chain(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let prefs = json!({"download.default_directory": driver.1.path().join("Downloads")});
        let capabilities = json!({
            "goog:chromeOptions": {"binary": chromium, "args": flags.collect::<Vec<_>>(), "prefs": prefs},
            "goog:loggingPrefs": {"browser": "WARNING"},
        });
        Some(Self::connect(driver, &port, capabilities))
    }

    pub fn start_firefox() -> Option<Self> {
        let firefox = which::which("firefox-esr").or_else(|_| which::which("firefox"));
        let (Ok(firefox), Ok(geckodriver)) = (firefox, which::which("geckodriver")) else {
            bowline_testkit::skip("firefox and geckodriver on PATH");
            return None;
        };
        let (driver, port) = Driver::start(geckodriver, "Listening on 127.0.0.1:");
        let args = ["-headless", "--width=1300", "--height=900"];
        let options = json!({"binary": firefox, "args": args, "prefs": {"network.dns.disabled": true}});
        Some(Self::connect(driver, &port, json!({"moz:firefoxOptions": options})))
    }

    fn connect(driver: Driver, port: &str, capabilities: Value) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = runtime.block_on(builder.connect(&format!("http://127.0.0.1:{port}"))).unwrap();
        Self { client, runtime, driver, is_chromium: capabilities.get("goog:chromeOptions").is_some() }
    }

    /// Fails if axe-core finds the page, as it is now, short of WCAG 2.2 AA. It runs in Chromium only.
    #[track_caller]
    pub fn assert_accessible(&self) {
        let Ok(axe) = std::fs::read_to_string(AXE) else { return bowline_testkit::skip("axe-core") };
        let run = "
            const runOnly = ['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa', 'wcag22aa'];
            return window.axe.run({runOnly, preload: false}).then(({violations}) =>
                violations.flatMap(({id, nodes}) => nodes.map(({html}) => `${id}: ${html}`)))";
        if self.is_chromium {
            let found = self.runtime.block_on(self.client.execute(&format!("{axe}\n{run}"), vec![]));
            assert_eq!(found.unwrap(), json!([]));
        }
        // `SCREENSHOTS=FOLDER` keeps a picture of each page that is checked.
        if let Some(folder) = std::env::var_os("SCREENSHOTS").map(PathBuf::from) {
            let name = format!(
                "{}-{}.png",
                if self.is_chromium { "chromium" } else { "firefox" },
                std::panic::Location::caller().line()
            );
            std::fs::write(folder.join(name), self.runtime.block_on(self.client.screenshot()).unwrap())
                .unwrap();
        }
    }

    pub fn visit(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    pub fn sign_in(&self, server: &Server, fragment: &str) {
        self.visit(&format!("http://{}/{fragment}", server.address));
        self.write("#token", &format!("{TOKEN}{ENTER}"));
        self.shows("#prompt", "");
    }

    pub fn reload(&self) {
        self.runtime.block_on(self.client.refresh()).unwrap();
    }

    pub fn value(&self, expression: &str) -> Value {
        self.runtime.block_on(self.client.execute(&format!("return {expression}"), vec![])).unwrap()
    }

    /// The text of each visible element that the selector matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!("{VISIBLE}.map(it => it.innerText ?? '')");
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.runtime.block_on(self.client.execute(&script, vec![selector.into()])) {
                Ok(texts @ Value::Array(_)) => return serde_json::from_value(texts).unwrap(),
                // While one page gives way to the next, a script fails or returns nothing.
                other => assert!(Instant::now() < deadline, "{selector} gives {other:?}"),
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    fn wait(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !condition() {
            if Instant::now() > deadline {
                panic!(
                    "waited in vain for {what}; the page shows:\n{}\n{:?}",
                    self.texts("body")[0],
                    self.faults()
                );
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn until(&self, expression: &str) {
        self.wait(expression, || self.value(expression) == true);
    }

    #[track_caller]
    pub fn shows(&self, selector: &str, text: &str) {
        self.wait(&format!("{text:?} in {selector}"), || {
            self.texts(selector).iter().any(|it| it.contains(text))
        });
    }

    #[track_caller]
    pub fn hides(&self, selector: &str) {
        self.wait(&format!("{selector} to go"), || self.texts(selector).is_empty());
    }

    /// Clicks the first enabled match whose text or label holds `text`.
    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        let script = format!(
            "{VISIBLE}.find(it => !it.disabled && (it.innerText + it.ariaLabel).includes(arguments[1]))"
        );
        let click = async || {
            let found = self.client.execute(&script, vec![selector.into(), text.into()]).await.ok()?;
            let id = found.as_object()?.values().next()?.as_str()?.to_owned();
            fantoccini::elements::Element::from_element_id(self.client.clone(), id.into()).click().await.ok()
        };
        self.wait(&format!("{text:?} in {selector} to take a click"), || {
            self.runtime.block_on(click()).is_some()
        });
    }

    /// Types into a field, or gives a file's path to a file input.
    #[track_caller]
    pub fn write(&self, selector: &str, keys: &str) {
        let write = async || self.client.find(Locator::Css(selector)).await?.send_keys(keys).await;
        self.wait(selector, || self.runtime.block_on(write()).is_ok());
    }

    /// Presses keys wherever the focus is. A modifier is held to the end.
    pub fn press(&self, keys: &str) {
        let actions = keys.chars().fold(KeyActions::new("keys".to_owned()), |actions, value| {
            let actions = actions.then(KeyAction::Down { value });
            if [SHIFT, CONTROL].contains(&value) { actions } else { actions.then(KeyAction::Up { value }) }
        });
        self.runtime.block_on(self.client.perform_actions(actions)).unwrap();
        self.runtime.block_on(self.client.release_actions()).unwrap();
    }

    /// Presses `keys` until the focus is on a match.
    #[track_caller]
    pub fn move_focus(&self, keys: &str, selector: &str) {
        let has_arrived = || {
            self.press(keys);
            self.value(&format!("document.activeElement.matches({selector:?})")) == true
        };
        assert!((0..40).any(|_| has_arrived()), "the keyboard does not reach {selector}");
    }

    /// Sends a command of the DevTools protocol.
    pub fn emulate(&self, command: &str, params: Value) {
        let command =
            Extension("goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": params}));
        self.runtime.block_on(self.client.issue_cmd(command)).unwrap();
    }

    pub fn downloaded(&self, name: &str) -> PathBuf {
        let path = self.driver.1.path().join("Downloads").join(name);
        self.wait(name, || path.metadata().is_ok_and(|file| file.len() > 0));
        path
    }

    /// Exceptions and violations of the content security policy since the last call. Failed requests are neither.
    /// Only Chromium tells them.
    pub fn faults(&self) -> Vec<String> {
        if !self.is_chromium {
            return Vec::new();
        }
        let log =
            self.runtime.block_on(self.client.issue_cmd(Extension("se/log", json!({"type": "browser"}))));
        let entries = log.unwrap().as_array().unwrap().clone().into_iter();
        entries
            .filter(|entry| entry["source"] != "network")
            .map(|entry| entry["message"].to_string())
            .collect()
    }

    #[track_caller]
    pub fn assert_no_faults(&self) {
        assert_eq!(self.faults(), [""; 0]);
    }
}
