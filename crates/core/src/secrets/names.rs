//! Judges from its name or its look whether a value is a secret.

/// A word with one of these endings names a secret, as in `PGPASSWORD` or `authtoken`.
const SECRET_ENDINGS: [&str; 9] =
    ["accesskey", "apikey", "passphrase", "passwd", "password", "privatekey", "secret", "secretkey", "token"];
/// So does each of these as a whole word.
const SECRET_WORDS: [&str; 17] = [
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "credentials",
    "creds",
    "dsn",
    "key",
    "keys",
    "pass",
    "pat",
    "pw",
    "pwd",
    "salt",
    "secrets",
    "webhook",
];
/// A word with one of these endings names a password, as in `DBPASS`.
const PASSWORD_ENDINGS: [&str; 5] = ["pass", "passphrase", "passwd", "password", "pwd"];
/// These words only happen to have such an ending.
const NOT_PASSWORDS: &str = "askpass bandpass bypass compass encompass highpass lowpass multipass oldpwd onepass \
     overpass renderpass singlepass subpass surpass trespass twopass underpass";
/// A name that ends in one of these words says something about a secret, and does not hold it.
const DESCRIBING_WORDS: &str = "algorithm backend command count dir directory domain enabled endpoint env expiry field \
     file format header host id issuer length limit method mode name path port prefix provider region size sock \
     socket timeout ttl type uri url user username version bindings column delimiter namespace pattern separator \
     strategy suffix";
/// After one of these words, `key` means what something is looked up by, or a key of the keyboard.
const LOOKUP_WORDS: &str = "artifact cache cached column composite concurrency dedup dedupe foreign group hot \
     idempotency index locale lock lookup map meta modifier object order partition prefix primary project queue \
     range restore routing row shard sharding shortcut sort state tag translation unique";
/// Passwords that software ships with, and the values of settings such as `REQUIRE_PASSWORD`. Masking them
/// everywhere would hide much and protect nothing.
const STOCK_PASSWORDS: &str = "admin administrator always app auto database debug default demo dev develop development docker \
     dummy elastic example fake guest local localhost mariadb minio mongo mongodb mysql never optional oracle \
     neo4j postgres postgresql prod production rabbitmq redis required root sample staging string testing ubuntu user vagrant";
/// After a word for a secret, one of these makes the name that of a setting, as in `PASSWORD_HASH`.
const SETTING_WORDS: &str = "age algo alg attempts audience auth authentication change check complexity cost days \
     driver encoder encoding encryption engine error expiration expire expires hash hasher hashing hint hours label \
     lifetime location login manager max message min minutes ms placeholder policy prompt regex required reset \
     rotation rounds rules scheme scope seconds source storage store strength subject template text title \
     validation validator validators";
/// Before `key`, one of these words leaves no doubt that it is a secret.
const KEY_KINDS: &str = "access account api app client enc encryption license master private signing";
/// A placeholder such as `<password>` or `your-key-here` ends in one of these words, or in one for a secret.
const PLACEHOLDER_ENDINGS: &str =
    "here hidden id me placeholder redacted required string this todo url value";
/// What is written in place of the rest of a key, as in `sk-...`.
const FILLERS: [&str; 4] = ["...", "…", "***", "xxxx"];
/// Values that stand where a secret will go, or that are settings.
const PLACEHOLDERS: &str = "bar changeme disabled enabled false foo no none null off on pass passwd password pw pwd \
     secret test token true yes";

/// The lower-case words of a name in snake case, kebab case or camel case.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if !letter.is_ascii_alphabetic() || (follows_lower_case && letter.is_ascii_uppercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_ascii_alphabetic()) {
            word.push(letter.to_ascii_lowercase());
        }
        follows_lower_case = letter.is_ascii_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether a variable or setting of this name holds a secret.
pub(super) fn is_secret_name(name: &str) -> bool {
    // The first is the shell's folder, and the second holds the name of a git setting.
    if name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let words = words(name);
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    let describes = words.last().is_some_and(|last| DESCRIBING_WORDS.split(' ').any(|word| word == last));
    // Whoever knows a webhook's URL can post to it.
    let is_webhook_url = has("webhook") && has("url");
    let names_secret = |(index, word): (usize, &String)| {
        (SECRET_WORDS.contains(&word.as_str()) && !ends_in_lookup_key(&words[..=index]))
            || has_secret_ending(word)
            || means_password(word)
    };
    let is_public = has("public") || has("publishable");
    // Password managers keep the key of an unlocked vault in these.
    let is_vault_key = name == "BW_SESSION" || name.starts_with("OP_SESSION_");
    is_vault_key || is_webhook_url || (words.iter().enumerate().any(names_secret) && !describes && !is_public)
}

/// Whether a header, a query parameter or a server's setting of this name holds a credential. Few of these hold
/// anything else, so any name that ends in `key` counts.
pub fn is_credential_name(name: &str) -> bool {
    let mut words = words(name);
    words.pop_if(|last| last == "header");
    let is_credential = |last: &String| {
        ["key", "auth", "authentication", "signature"].iter().any(|end| last.ends_with(end)) || last == "sig"
    };
    is_secret_name(&words.join("_")) || words.last().is_some_and(is_credential)
}

/// Like [`is_credential_name`], for a server's setting. `JIRA_PROJECT_KEY` and `API_KEY_HEADER` mostly hold a plain name,
/// so their value decides.
pub fn is_credential(name: &str, value: &str) -> bool {
    let may_be_name = is_lookup_key(name) || words(name).last().is_some_and(|last| last == "header");
    is_credential_name(name) && (!may_be_name || value.contains(' ') || looks_generated(value))
}

/// Whether the name is that of a key to look something up by, such as `CACHE_KEY`.
pub(super) fn is_lookup_key(name: &str) -> bool {
    ends_in_lookup_key(&words(name))
}

fn ends_in_lookup_key(words: &[String]) -> bool {
    matches!(words, [.., kind, last] if (last == "key" || last == "keys") && is_listed(LOOKUP_WORDS, kind))
}

/// Whether the name ends in a word for a password.
pub(super) fn is_password_name(name: &str) -> bool {
    words(name).last().is_some_and(|last| means_password(last) || last == "pw")
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Like [`is_secret_name`], for names in any text. Source code uses a bare `key` or `auth` for much else.
pub(super) fn is_secret_name_in_text(name: &str) -> bool {
    let words = words(name);
    let is_variable = name.contains('_') && !name.contains(|letter: char| letter.is_ascii_lowercase());
    let is_plain = words.iter().any(|word| has_secret_ending(word) || word == "authorization");
    (is_plain || is_variable || words.windows(2).any(is_secret_key)) && is_secret_name(name)
}

fn is_secret_key(pair: &[String]) -> bool {
    matches!(pair, [kind, key] if key == "key" && is_listed(KEY_KINDS, kind))
}

/// Whether a name leaves no doubt that its value is a secret. `DB_PASSWORD` and `DB_PASSWORD_PROD` hold one, but
/// `PASSWORD_HASH` may hold `sha256`.
pub(super) fn is_certain_name(name: &str) -> bool {
    let words = words(name);
    let names_secret = |&index: &usize| {
        let word = &words[index];
        let is_key = is_secret_key(&words[index.saturating_sub(1)..=index]);
        is_key || means_password(word) || has_secret_ending(word) || word == "pw"
    };
    let describes = |word: &String| is_listed(SETTING_WORDS, word) || is_listed(DESCRIBING_WORDS, word);
    (0..words.len()).rfind(names_secret).is_some_and(|index| !words[index + 1..].iter().any(describes))
}

/// Whether a setting of this name says what a user, a database or the like is called.
pub(super) fn is_label_name(name: &str) -> bool {
    const LABELS: &str = "app database db dbname host name pgdatabase pguser project schema user username";
    words(name).last().is_some_and(|last| is_listed(LABELS, last)) && !is_secret_name(name)
}

fn has_secret_ending(word: &str) -> bool {
    SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn means_password(word: &str) -> bool {
    PASSWORD_ENDINGS.iter().any(|ending| word.ends_with(ending))
        && !NOT_PASSWORDS.split(' ').any(|other| other == word)
}

/// Whether a value in any text only stands for a secret, as `${TOKEN}`, `<your key>` and `sk-abc...` do.
pub(super) fn is_placeholder(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_variable = value
        .strip_prefix('$')
        .is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_'));
    is_blank(value)
        || is_variable
        || is_bracketed(value)
        || says_your(value)
        || lower.contains("xxxxxxxx")
        || lower.contains("********")
        || FILLERS.iter().any(|filler| lower.ends_with(filler))
}

/// Whether the value of a variable, or of a setting in a file of secrets, has not been filled in. That is where
/// real secrets are, so this accepts less than [`is_placeholder`]: `$ecret` and `wait...` may be passwords.
pub(super) fn is_blank(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '(']) || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    });
    let is_template = value.starts_with("{{") || value.starts_with("<%") || value.starts_with("%(");
    let ends_like_placeholder = words(value).last().is_none_or(|last| {
        is_listed(PLACEHOLDER_ENDINGS, last) || is_listed(PLACEHOLDERS, last) || is_secret_name(last)
    });
    let has_digit_at_end =
        value.trim_end_matches(['>', '}', ']']).ends_with(|last: char| last.is_ascii_digit());
    let asks_for_value =
        (is_bracketed(value) || says_your(value)) && ends_like_placeholder && !has_digit_at_end;
    let stem = lower.trim_end_matches(['.', '…', '*', 'x']);
    let is_filler = FILLERS.iter().any(|filler| lower.ends_with(filler))
        && (stem.is_empty() || stem.ends_with(['-', '_']));
    is_variable
        || is_template
        || asks_for_value
        || is_filler
        || is_listed(PLACEHOLDERS, value)
        || lower.contains(super::MASK)
        || value.len() <= 1
}

fn is_bracketed(value: &str) -> bool {
    let pairs = [('<', '>'), ('{', '}'), ('[', ']'), ('%', 's')];
    pairs.iter().any(|&(open, close)| value.starts_with(open) && value.ends_with(close))
}

fn says_your(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    lower.contains("your_") || lower.contains("your-")
}

/// Whether a value has a part that no person would choose as a word or a name.
pub(super) fn looks_random(value: &str) -> bool {
    value.split(|letter: char| !letter.is_ascii_alphanumeric()).any(|part| {
        let pairs = || part.as_bytes().windows(2);
        let digit_changes =
            pairs().filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
        let case_changes =
            pairs().filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
        (part.len() >= 8 && digit_changes >= 3 && (digit_changes + case_changes) * 5 >= part.len())
            || (part.len() >= 20 && (digit_changes + case_changes) * 4 >= part.len())
    })
}

/// Like [`looks_random`], for a value whose prefix or name already suggests a key. A long one then only has to be
/// unlike words.
pub(super) fn looks_generated(value: &str) -> bool {
    const MIN_BYTES: usize = 20;
    const VOWELS: [char; 6] = ['a', 'e', 'i', 'o', 'u', 'y'];
    let count = |kind: fn(&u8) -> bool| value.bytes().filter(kind).count();
    let lower = count(u8::is_ascii_lowercase);
    let upper = count(u8::is_ascii_uppercase);
    let is_mixed = [lower, upper, count(u8::is_ascii_digit)].iter().filter(|&&count| count > 0).count() > 1;
    // A name in camel case has far fewer capitals, and one like `env.API_KEY` seldom changes case.
    let changes =
        value.as_bytes().windows(2).filter(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase());
    let has_even_cases = lower.min(upper) * 3 >= lower + upper && changes.count() * 8 >= value.len();
    let is_unlike_words = || {
        let can_be_said = |word: &&String| {
            word.len() >= 3
                && word.contains(VOWELS)
                && word.split(VOWELS).all(|consonants| consonants.len() <= 3)
        };
        let in_words: usize = words(value).iter().filter(can_be_said).map(String::len).sum();
        in_words * 2 < count(u8::is_ascii_alphanumeric)
    };
    looks_random(value) || (value.len() >= MIN_BYTES && is_mixed && (has_even_cases || is_unlike_words()))
}

/// Whether a secret can be masked wherever it occurs, and not only after its name.
/// A short value will do if its name leaves no doubt.
pub(super) fn is_distinctive(name: &str, value: &str) -> bool {
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
    let min_bytes = match is_certain_name(name) {
        // A shorter number would be found among line numbers, ports and years.
        true if is_number => 6,
        true => 4,
        false if is_number || is_wordy(value) => 16,
        false => super::MIN_SECRET_BYTES,
    };
    value.len() >= min_bytes && !is_listed(STOCK_PASSWORDS, value)
}

/// Whether a value could be a word, or a few words.
pub(super) fn is_wordy(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_lowercase() || b"_- ".contains(&byte))
        || value.bytes().all(|byte| byte.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_secrets_are_told_from_names_about_them() {
        let secret = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD db.password apiKey SECRET_KEY_BASE \
                      API_KEY_2 SLACK_WEBHOOK_URL npm_config__authToken SENTRY_DSN DB_PASS DBPASS SSHPASS DBPWD \
                      STRIPE_KEY CACHE_API_KEY CACHE_KEY_SECRET";
        for name in secret.split(' ') {
            assert!(is_secret_name(name), "{name}");
        }
        let plain = "PWD OLDPWD PATH SSH_AUTH_SOCK TOKENIZERS_PARALLELISM MAX_TOKENS KEYBOARD MONKEY GIT_AUTHOR_NAME \
                     PASSWORD_FILE TOKEN_URL NEXT_PUBLIC_KEY GIT_CONFIG_KEY_0 XAUTHORITY COMPASS GIT_ASKPASS \
                     CACHE_KEY CI_CACHE_KEY_2 sortKey S3_OBJECT_KEY RESTORE_KEYS KEY_SEPARATOR";
        for name in plain.split(' ') {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
