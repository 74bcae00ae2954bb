//! Finds secrets that nobody has named, by their shape.
//!
//! The `leakguard` crate keeps the formats of the common vendors' keys. The rules here add what depends on the
//! text around a value. No match spans lines, so masking keeps a file's line numbers.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use leakguard::{Kind, Redactor};

use super::names::{is_password_name, is_placeholder, is_secret_name_in_text, is_wordy, looks_generated};

const VENDOR_KINDS: [Kind; 9] = [
    Kind::AwsAccessKey,
    Kind::DiscordToken,
    Kind::GitHubToken,
    Kind::GoogleApiKey,
    Kind::Jwt,
    Kind::OpenAiKey,
    Kind::SlackToken,
    Kind::StripeKey,
    Kind::TelegramToken,
];
/// What stands before the random part of keys that `leakguard` does not know.
const KEY_PREFIXES: &str = ".atlasv1. ABSK AGE-SECRET-KEY- AKCp CLOJARS_ EAAA EAAC EAAM EZAK EZTK FLWSECK- FLWSECK_TEST- \
     GOCSPX- GR1348941 HRKU- PMAK- SG. api_org_ bedrock-api-key- dapi dckr_pat_ doo_v1_ dop_v1_ dor_v1_ dp.pt. dp.st. \
     dt0c01. duffel_live_ duffel_test_ eyJrIjoi fio-u- fm1a_ fm1r_ fm2_ fo1_ glagent- glc_ glcbt- gldt- glffct- glft- \
     glimt- gloas- glpat- glptt- glrt- glsa_ glsoat- gsk_ hf_ hvb. hvs. lin_api_ npm_ ntn_ ops_eyJ p8e- pnu_ pplx- \
     pscale_oauth_ pscale_pw_ pscale_tkn_ pul- pypi- r8_ rdme_ rk_live_ rk_prod_ rk_test_ rubygems_ sbp_ sgp_ sha256~ \
     shippo_live_ shippo_test_ shpat_ shpca_ shppa_ shpss_ sk_prod_ sm_aat_ sm_pat_ sm_sat_ sntrys_ sntryu_ sq0atp- \
     sq0csp- tk-us- whsec_ xai- xapp- xkeysib- xoxe- xoxe. ya29. .webhook.office.com/webhookb2/ \
     hooks.slack.com/services/ hooks.slack.com/triggers/ hooks.slack.com/workflows/";
/// These keys go on in base64, with its `+` and `/`. The others have only letters, digits, `-` and `_`.
const BASE64_PREFIXES: [&str; 9] =
    ["ABSK", "bedrock-api-key-", "eyJrIjoi", "fm1a_", "fm1r_", "fm2_", "glc_", "ops_eyJ", "sntrys_"];
const MIN_PREFIXED_BYTES: usize = 16;
/// How far a name, a value or a URL's credentials may reach from their separator.
const MAX_NAME_BYTES: usize = 80;
const MAX_VALUE_BYTES: usize = 4096;
const MIN_ASSIGNED_BYTES: usize = 8;
const MIN_PASSWORD_BYTES: usize = 6;
/// A line of a private key is at least this long, unless it is the last.
const MIN_KEY_LINE_BYTES: usize = 40;
/// The most text between two lines of a private key: headers, line numbers or file names.
const MAX_KEY_GAP_BYTES: usize = 300;

/// The places in `text` that look like secrets, in no order. They may overlap.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = vendor_keys(text);
    found.extend(url_passwords(text).filter(|password| !is_placeholder(&text[password.clone()])));
    found.extend(private_key_lines(text));
    found
        .extend(memchr::memchr2_iter(b'=', b':', text.as_bytes()).filter_map(|at| assigned_secret(text, at)));
    found
}

fn vendor_keys(text: &str) -> Vec<Range<usize>> {
    static VENDORS: LazyLock<Redactor> = LazyLock::new(|| Redactor::only(&VENDOR_KINDS));
    static PREFIXES: LazyLock<Option<AhoCorasick>> =
        LazyLock::new(|| super::matcher(KEY_PREFIXES.split(' ')));
    let mut found: Vec<_> = VENDORS.find(text).into_iter().map(|key| key.start..key.end).collect();
    // A name such as the style class `sk-fading-circle-container` has a key's prefix and length.
    found.retain(|key| {
        text[key.clone()].contains(|letter: char| letter.is_ascii_digit() || letter.is_ascii_uppercase())
    });
    for prefix in PREFIXES.iter().flat_map(|prefixes| prefixes.find_iter(text)) {
        let written = &text[prefix.range()];
        let is_path = written.ends_with('/');
        let punctuation: &[u8] = match written {
            _ if is_path => b"/@",
            _ if written.ends_with('.') => b".",
            _ if BASE64_PREFIXES.contains(&written) => b"+/",
            _ => b"",
        };
        let rest = run(&text[prefix.end()..], |byte| is_name_byte(byte) || punctuation.contains(&byte));
        // A prefix of letters alone also turns up by chance in encoded data, such as an image.
        let is_in_word = |letter: char| {
            letter.is_ascii_alphanumeric() || (letter == '+' || letter == '/') && is_wordy(written)
        };
        let starts_word = written.starts_with('.') || !text[..prefix.start()].ends_with(is_in_word);
        if starts_word && rest.len() >= MIN_PREFIXED_BYTES && looks_generated(rest) {
            let start = if is_path { prefix.end() } else { prefix.start() };
            found.push(start..prefix.end() + rest.len());
        }
    }
    found.retain(|key| !is_placeholder(&text[key.clone()]) && !text[key.clone()].ends_with("EXAMPLE"));
    found
}

/// The passwords in URLs such as `postgres://ann:PASSWORD@host`.
pub(super) fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    memchr::memmem::find_iter(text.as_bytes(), "://").filter_map(|at| {
        let start = at + "://".len();
        let authority = run(&text[start..], |byte| byte.is_ascii_graphic() && !b"/\"'`<>\\".contains(&byte));
        let credentials = &authority[..authority.rfind('@')?];
        let user = credentials.find(':')?;
        let is_port = credentials[user + 1..].split(['?', '#', ',']).next()?.parse::<u16>().is_ok()
            && credentials.contains(['?', '#', ',']);
        (!is_port && user + 1 < credentials.len()).then(|| start + user + 1..start + credentials.len())
    })
}

/// The lines of PEM private keys. They may be cut short, numbered, or joined by `\n` in a string.
pub(super) fn private_key_lines(text: &str) -> Vec<Range<usize>> {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let bytes = text.as_bytes();
    let mut lines = Vec::new();
    let mut at = 0;
    for header in memchr::memmem::find_iter(bytes, "-----BEGIN ") {
        let label = run(&text[header + "-----".len()..], |byte| byte.is_ascii_alphanumeric() || byte == b' ');
        if header < at || !label.contains("PRIVATE KEY") {
            continue;
        }
        at = header + "-----".len() + label.len();
        let body_start = at;
        let mut last_end = at;
        let mut short_line = None;
        while at < bytes.len() && at - last_end <= MAX_KEY_GAP_BYTES && !bytes[at..].starts_with(b"-----END")
        {
            let length = bytes[at..].iter().take_while(|&&byte| is_base64(byte)).count();
            if length >= MIN_KEY_LINE_BYTES {
                lines.push(at..at + length);
                last_end = at + length;
                short_line = None;
            } else if length >= 4 && matches!(bytes.get(at + length), None | Some(b'\n' | b'\r' | b'\\')) {
                short_line = short_line.or(Some(at..at + length));
            }
            let is_escape = bytes[at] == b'\\';
            at += if is_escape { 2 } else { length.max(1) };
        }
        let is_whole =
            last_end > body_start && bytes.get(at..).is_some_and(|rest| rest.starts_with(b"-----END"));
        lines.extend(short_line.filter(|_| is_whole));
    }
    lines
}

/// The value after the `=` or `:` at `separator`, if its name is that of a secret and it looks like one.
fn assigned_secret(text: &str, separator: usize) -> Option<Range<usize>> {
    let after = &text[separator + 1..];
    let lead = run(after, |byte| b" \t\"'`>\\".contains(&byte));
    let scheme =
        ["Bearer ", "Basic ", "Token ", "token "].into_iter().find(|it| after[lead.len()..].starts_with(it));
    let start = separator + 1 + lead.len() + scheme.map_or(0, str::len);
    let is_quoted = lead.contains(['"', '\'', '`']);

    let before = text[..separator].trim_end_matches([' ', '\t', '"', '\'', '\\', ']']);
    let name_length =
        before.bytes().rev().take(MAX_NAME_BYTES).take_while(|&byte| is_name_byte(byte)).count();
    if name_length < "token".len() || after.starts_with([':', '=']) {
        return None;
    }
    let may_be_query = lead.is_empty();
    let value = run(&text[start..], |byte| {
        let is_end = if is_quoted { b"\"'`\\".contains(&byte) } else { b"\"'`\\,;&()[]{}<>".contains(&byte) };
        byte.is_ascii_graphic() && (!is_end || (byte == b'&' && !may_be_query))
    });
    let is_code =
        !is_quoted && (value.contains("::") || text[start + value.len()..].starts_with(['(', '[', '<']));
    let is_number = value.starts_with("0x") && value.len() <= "0x12345678".len();
    let name = &before[before.len() - name_length..];
    let ends_line = matches!(text.as_bytes().get(start + value.len()), None | Some(b'\n' | b'\r'));
    let is_key =
        || value.len() >= MIN_ASSIGNED_BYTES && looks_generated(value) && is_secret_name_in_text(name);
    let is_password = || (is_quoted || ends_line) && looks_like_password(value) && is_password_name(name);
    let is_secret = !is_code
        && !is_number
        && (is_key() || is_password())
        && !value.contains("://")
        && !is_placeholder(value);
    is_secret.then(|| start..start + value.len())
}

/// Whether a value is a password that a person chose, such as `hunter2`, and not a name or a path in code.
fn looks_like_password(value: &str) -> bool {
    let is_name = value.strip_suffix(|last: char| last.is_ascii_digit()).is_some_and(is_password_name);
    value.len() >= MIN_PASSWORD_BYTES
        && value.contains(|letter: char| letter.is_ascii_digit())
        && value.contains(|letter: char| letter.is_ascii_alphabetic())
        && !value.contains(['.', '/', '_', '{', '<'])
        && !is_name
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// The start of `text` whose bytes all belong. `belongs` must accept only ASCII.
fn run(text: &str, belongs: impl Fn(u8) -> bool) -> &str {
    &text[..text.bytes().take(MAX_VALUE_BYTES).take_while(|&byte| belongs(byte)).count()]
}
