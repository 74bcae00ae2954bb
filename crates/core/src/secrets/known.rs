//! Picks the secrets out of environment variables and files such as `.env`.

use std::path::Path;

use super::names::{
    is_blank, is_certain_name, is_distinctive, is_label_name, is_lookup_key, is_password_name,
    is_placeholder, is_secret_name, is_wordy, looks_random, words,
};
use super::shapes;

/// In a file of secrets, a random word of this length is one whatever its name.
const MIN_UNNAMED_BYTES: usize = 16;
/// Letters alone are masked inside a longer word only from this length.
const MIN_EMBEDDED_LETTERS: usize = 12;

/// How the addresses of databases and queues begin.
const DATABASES: [&str; 7] = ["amqp", "maria", "mongo", "mssql", "mysql", "postgres", "redis"];
/// A longer secret stays masked everywhere, even if something is named like it.
const MAX_LABEL_BYTES: usize = 24;

/// A value to mask.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Known {
    pub value: String,
    /// What stands before the value where it is set.
    name: Option<String>,
    /// If false, the value could be an ordinary word, and is masked only where it follows its name.
    is_distinctive: bool,
}

impl Known {
    pub fn unnamed(value: String) -> Self {
        Self { value, name: None, is_distinctive: true }
    }

    fn new(name: &str, value: &str) -> Self {
        Self {
            value: value.to_owned(),
            name: Some(name.to_owned()),
            is_distinctive: is_distinctive(name, value),
        }
    }

    /// A password that stands after `user` in an address or a login file.
    fn password_of(user: &str, value: &str) -> Self {
        Self {
            is_distinctive: is_distinctive("password", value) && !is_blank(value),
            ..Self::new(user, value)
        }
    }

    /// Whether the value could also be what a project, a user or a folder is called.
    pub fn could_be_label(&self) -> bool {
        self.name.is_some()
            && self.value.len() <= MAX_LABEL_BYTES
            && self.value.starts_with(char::is_alphabetic)
            && !looks_random(&self.value)
    }

    /// Whether the value is a secret where it stands between these two texts. `is_label` says that something is
    /// called by it.
    pub fn applies(&self, before: &str, after: &str, is_label: bool) -> bool {
        let Some(name) = self.name.as_ref().filter(|_| is_label || !self.is_distinctive) else {
            // A short value may be part of a hash or of a longer word by chance.
            let min_embedded =
                if is_wordy(&self.value) { MIN_EMBEDDED_LETTERS } else { super::MIN_SECRET_BYTES };
            let is_whole_word =
                starts_word(before) && !after.starts_with(|letter: char| letter.is_ascii_alphanumeric());
            return self.value.len() >= min_embedded || is_whole_word;
        };
        let name_end = before.trim_end_matches([' ', '\t', '"', '\'', '=', ':']);
        name_end.ends_with(name)
            && before[name_end.len()..].contains(['=', ':'])
            && !after.starts_with(char::is_alphanumeric)
    }
}

/// Whether a word starts after this text, which may end in an escape such as `\n`, a colour or the `-p` of `mysql`.
fn starts_word(before: &str) -> bool {
    let is_colour =
        |rest: &str| rest.trim_end_matches(|it: char| it.is_ascii_digit() || it == ';').ends_with("\x1b[");
    !before.ends_with(|letter: char| letter.is_ascii_alphanumeric())
        || ["\\n", "\\t", " -p", "\x1b[K"].iter().any(|end| before.ends_with(end))
        || before.strip_suffix('m').is_some_and(is_colour)
}

/// The secrets in one variable or setting.
pub(super) fn in_variable(name: &str, value: &str) -> Vec<Known> {
    let value = value.trim();
    let mut found: Vec<_> = shapes::find(value).into_iter().map(|at| Known::new(name, &value[at])).collect();
    for password in shapes::url_passwords(value) {
        let user = value[..password.start - 1].rsplit('/').next().unwrap_or_default();
        if !value[password.clone()].starts_with("${") {
            found.push(Known::password_of(&format!("//{user}"), &value[password.clone()]));
            let decoded = percent_encoding::percent_decode_str(&value[password]).decode_utf8_lossy();
            found.push(Known::password_of(&format!("//{user}"), &decoded));
        }
    }
    if let Some((user, password)) = unescaped_credentials(value) {
        found.push(Known::password_of(user, password));
    }
    // Connection strings and queries hold settings of their own, as in `Server=db;Password=…`.
    for (inner_name, inner) in value.split([';', '&', '?', ' ']).filter_map(|part| part.split_once('=')) {
        if inner_name.len() < value.len() / 2 && holds_secret(inner_name, inner) {
            found.push(Known::new(inner_name, inner));
        }
    }
    if holds_secret(name, value) {
        // A mask never spans lines. Of a private key, the lines that matter have been found above.
        let lines =
            value.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("-----"));
        found.extend(lines.map(|line| Known::new(name, line)));
    }
    found
}

/// The user and password of a value that is a database's address, though not a valid URL: one with a `/` or a
/// quote in its password, or Go's `user:password@tcp(host)/name`.
fn unescaped_credentials(value: &str) -> Option<(&str, &str)> {
    // In any other address, a later `@` or a number before a `/` is more likely part of a path.
    let is_other = !DATABASES.iter().any(|scheme| value.starts_with(scheme))
        || value.matches("://").count() > 1
        || value.contains('?');
    let credentials = match value.split_once("://") {
        Some(_) if is_other && shapes::url_passwords(value).next().is_some() => return None,
        Some((_, rest)) => rest.rsplit_once('@')?.0,
        None => value.rsplit_once("@tcp(").or_else(|| value.rsplit_once("@unix("))?.0,
    };
    let (user, password) = credentials.split_once(':')?;
    let is_port =
        is_other && password.split_once(['/', '?', ',']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let is_password = !user.contains(['/', '@', '['])
        && !credentials.contains(char::is_whitespace)
        && !is_port
        && !password.starts_with("${")
        && !is_blank(password);
    is_password.then_some((user, password))
}

/// The password on a line of `.pgpass` (`host:port:database:user:PASSWORD`) or of `.netrc`.
fn login_password(line: &str) -> Option<Known> {
    if let [_, port, _, user, password] = line.trim().splitn(5, ':').collect::<Vec<_>>()[..]
        && (port == "*" || port.parse::<u16>().is_ok())
        && !line.trim().contains(char::is_whitespace)
        && !line[..line.find(':')?].contains('=')
    {
        return (!is_blank(password)).then(|| Known::password_of(user, password));
    }
    let mut words = line.split_whitespace().peekable();
    words.peek().filter(|first| ["default", "login", "machine", "password"].contains(first))?;
    let password = words.skip_while(|word| *word != "password").nth(1)?.trim_matches('"');
    (!is_blank(password)).then(|| Known::new("password", password))
}

fn holds_secret(name: &str, value: &str) -> bool {
    let is_small_number = value.len() < 4 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_comparison = value.starts_with('=') && (!is_certain_name(name) || value.contains(' '));
    let is_made_up = name.ends_with("_API_KEY") && bowline_wire::is_placeholder_key(value);
    is_secret_name(name)
        && !is_made_up
        && !is_blank(value)
        && !is_path(name, value)
        && !is_small_number
        && !is_comparison
}

/// Whether a value says where a secret is kept. A password may start with a slash too.
fn is_path(name: &str, value: &str) -> bool {
    let starts_like_path = ["/", "./", "~/"].iter().any(|start| value.starts_with(start));
    let is_likely = || value.starts_with("/run/") || (!is_certain_name(name) && value[1..].contains('/'));
    starts_like_path && !looks_random(value) && (is_likely() || Path::new(value).exists())
}

/// What a variable or setting calls a user, a database or a host, also inside a URL.
pub(super) fn labels<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut labels = Vec::from_iter(is_label_name(name).then_some(value));
    for password in shapes::url_passwords(value) {
        labels.extend(value[..password.start - 1].rsplit('/').next());
        labels.extend(value[password.end + 1..].split(['?', ';', ' ']).next());
    }
    labels
}

/// The names and values on a file's lines of `NAME=value` or `name: value`.
pub(super) fn settings(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut offset = 0;
    text.split_inclusive('\n').filter_map(move |line| {
        let start = offset;
        offset += line.len();
        let separator = line.find('=').into_iter().chain(line.find(": ")).chain(line.find("\":")).min()?;
        // The last word is the name, after an `export` or the `#` of a line that is commented out.
        let name = line[..separator].trim_end().rsplit([' ', '\t', '#', '"', ':']).next().unwrap_or_default();
        let separator_length = if line[separator..].starts_with('"') { 2 } else { 1 };
        Some((name, value_at(&text[start + separator + separator_length..])))
    })
}

/// The secrets in a file that exists to hold them: settings, logins or private keys.
pub(super) fn in_file(text: &str) -> Vec<Known> {
    let key_lines = shapes::private_key_lines(text).into_iter().map(|line| &text[line]);
    let mut found: Vec<_> =
        key_lines.filter(|line| is_distinctive("", line)).map(|line| Known::new("", line)).collect();
    if text.trim_start().starts_with("-----BEGIN") {
        return found;
    }
    found.extend(text.lines().filter_map(login_password));
    for (name, value) in settings(text) {
        found.extend(in_variable(name, value));
        if is_lookup_key(name) {
            continue;
        }
        let words = value.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-+".contains(letter));
        let random = words.filter(|word| word.len() >= MIN_UNNAMED_BYTES && looks_random(word));
        found.extend(random.map(|word| Known::new(name, word)));
    }
    found
}

/// The passwords in a configuration file. Such a file may be an example or a test's, so a plain word is masked only
/// after its name.
pub(super) fn in_configuration(text: &str) -> Vec<Known> {
    let passwords = settings(text).filter(|&(name, value)| {
        if value.is_empty() {
            return false;
        }
        let words = words(name);
        // A bare `pass` is as often a stage of some work.
        let names_password = words.iter().any(|word| is_password_name(word)) && words != ["pass"];
        let before = text[..value.as_ptr().addr() - text.as_ptr().addr()].trim_end();
        // A nested value, or in YAML a reference or a tag.
        let is_nested = value.starts_with(['{', '['])
            && (value.len() == 1 || value.trim_end_matches(',').ends_with(['}', ']']));
        let is_syntax = !before.ends_with(['"', '\''])
            && (is_nested || (before.ends_with(':') && value.starts_with(['!', '&', '*', '|', '>'])));
        let is_syntax = is_syntax
            || value.contains('\n')
            || is_lookup(value)
            || is_column_type(value)
            || is_version_address_or_duration(value);
        names_password
            && is_certain_name(name)
            && holds_secret(name, value)
            && !is_syntax
            && !is_placeholder(value)
    });
    let known = passwords.map(|(name, value)| Known::new(name, value));
    let is_plain = |value: &str| is_wordy(value) || is_name_in_code(value);
    known.map(|it| Known { is_distinctive: it.is_distinctive && !is_plain(&it.value), ..it }).collect()
}

/// Whether a value fetches the password from elsewhere, as `%env(DB_PASSWORD)%` and `os.getenv("DB")` do.
fn is_lookup(value: &str) -> bool {
    let Some((function, rest)) = as_call(value) else { return false };
    let is_known = ["env", "file", "lookup", "secret", "vault"].iter().any(|word| function.contains(word));
    is_known || (function.is_empty() && rest.starts_with('(')) || rest.starts_with(['"', '\'', ')'])
}

/// Whether a value is the type of a database's column, such as `varchar(255)`.
fn is_column_type(value: &str) -> bool {
    let Some((name, rest)) = as_call(value) else { return false };
    ["char", "varchar", "nvarchar", "string", "text", "binary", "varbinary"].contains(&name.as_str())
        && (rest.starts_with("max")
            || rest.chars().all(|letter| letter.is_ascii_digit() || "),".contains(letter)))
}

/// For a value in the form of a call, the function's name in lower case and what follows its parenthesis.
fn as_call(value: &str) -> Option<(String, &str)> {
    let (function, rest) = value.trim_matches('%').split_once('(')?;
    let is_call = rest.trim_end_matches(',').ends_with(')')
        && function.chars().all(|letter| letter.is_ascii_alphabetic() || "._$".contains(letter));
    is_call.then(|| (function.to_lowercase(), rest))
}

/// Whether a value is like a route or a module, such as `auth/reset.html`. A password can be like that too.
fn is_name_in_code(value: &str) -> bool {
    value.chars().all(|letter| letter.is_ascii_lowercase() || "._-/#".contains(letter))
        && value.contains('.')
        && (value.contains('/') || value.contains("password"))
}

/// Settings that are named after passwords can hold these too, such as `password_reset_url`.
fn is_version_address_or_duration(value: &str) -> bool {
    let is_version = value.matches('.').count() <= 2
        && value.contains('.')
        && value
            .trim_start_matches(['^', '~', '='])
            .split('.')
            .all(|part| (1..=3).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit()));
    let is_duration = value.split_once('.').is_some_and(|(number, unit)| {
        number.parse::<u32>().is_ok()
            && ["second", "minute", "hour", "day", "week", "month", "year"]
                .contains(&unit.trim_end_matches('s'))
    });
    let is_address = value.starts_with("http") && value.contains("://") && !value.contains('@');
    (is_version || is_duration || is_address) && !looks_random(value)
}

/// The value at the start of `text`, without its quotes or a comment. A quoted value may span lines.
fn value_at(text: &str) -> &str {
    let text = text.trim_start_matches([' ', '\t']);
    if let Some(quote) = text.chars().next().filter(|first| ['"', '\'', '`'].contains(first)) {
        let inside = &text[1..];
        let mut ends = inside.match_indices(quote).map(|(at, _)| at);
        if let Some(end) = ends.find(|&end| !inside[..end].ends_with('\\')) {
            return &inside[..end];
        }
    }
    let line = text.lines().next().unwrap_or_default();
    line.split(" #").next().unwrap_or_default().trim()
}
