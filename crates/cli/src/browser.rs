//! Opens pages in the person's browser: the console for `bowline serve --open`, and an MCP server's sign-in.

use std::ffi::OsStr;
use std::io::{IsTerminal, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::process::Stdio;

use bowline_gateway::console::Invitation;
use bowline_runtime::internal::Home;
use tempfile::NamedTempFile;

use crate::Error;
use crate::output::{to_stderr, warn};
use crate::serve::TOKEN_VARIABLE;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// Opens the console. Every account on the machine can read a command line, so the browser is given a private
/// file that redirects to the sign-in link. Dropping the result removes that file.
pub fn open(address: SocketAddr, invitation: &Invitation) -> Option<NamedTempFile> {
    launch(address, invitation).inspect_err(|error| warn(&format!("no browser was opened: {error}"))).ok()
}

fn launch(mut address: SocketAddr, invitation: &Invitation) -> Result<NamedTempFile, Error> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let link = format!("http://{address}{}", invitation.link()?);
    let folder = Home::find()?.state;
    let file = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    let file =
        file.and_then(|()| tempfile::Builder::new().prefix("open-").suffix(".html").tempfile_in(&folder));
    let mut file = file.map_err(|error| Error::file(&folder, error))?;
    write!(
        file,
        r#"<!doctype html><meta http-equiv="refresh" content="0;url={link}"><title>Bowline</title>"#
    )?;
    if std::io::stderr().is_terminal() {
        let minutes = Invitation::LIFETIME.as_secs() / 60;
        to_stderr(&format!("If no page opens, this link signs in once, within {minutes} minutes: {link}"));
    }

    show(file.path().as_ref(), format!("visit http://{address}/ and paste the token"));
    Ok(file)
}

/// Starts the browser on a file or a URL, and warns with `advice` if that fails.
pub fn show(page: &OsStr, advice: String) {
    let program = std::env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or(OPENER.into());
    let mut command = tokio::process::Command::new(&program);
    // The browser gets its own process group, so that Ctrl-C for the server leaves it alone.
    command.arg(page).env_remove(TOKEN_VARIABLE).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    tokio::spawn(async move {
        let cause = match command.status().await {
            Ok(status) if status.success() => return,
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        warn(&format!("{program:?} opened no browser ({cause}); {advice}"));
    });
}
