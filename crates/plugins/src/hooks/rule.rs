//! A handler's `if`: one permission rule, such as `Bash(git *)` or `Edit(*.rs)`.

use std::path::Path;

use bowline_shell_syntax::{OPERATORS, Script, fragments, is_wrapper};
use bowline_tools::{Policy, may_run};
use globset::GlobBuilder;
use serde_json::Value;

use super::error::HandlerError;
use super::matcher::is_name_of;

#[derive(Debug, PartialEq)]
pub(super) struct Rule {
    tool: String,
    pattern: Option<String>,
}

impl Rule {
    pub fn new(written: &str) -> Result<Self, HandlerError> {
        let written = written.trim();
        let parts = written.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let (tool, pattern) = parts.map_or((written, None), |(tool, pattern)| (tool, Some(pattern.trim())));
        if tool.is_empty() || !tool.chars().all(|letter| letter.is_alphanumeric() || "_-*".contains(letter)) {
            return Err(HandlerError::Rule(written.to_owned()));
        }
        let pattern = pattern.filter(|pattern| !["", "*"].contains(pattern)).map(str::to_owned);
        Ok(Self { tool: tool.to_owned(), pattern })
    }

    pub fn matches(&self, tool: &str, input: &Value, policy: &Policy) -> bool {
        let is_for_tool = is_name_of(&self.tool, tool)
            || wildcard_match(&self.tool, tool)
            || matches!(
                (self.tool.as_str(), tool),
                ("Edit" | "Write", "Edit" | "Write" | "EditWorkbook") | ("Read", "Glob" | "Grep")
            )
            || (tool.starts_with("mcp__") && tool.starts_with(&format!("{}__", self.tool)));
        if !is_for_tool {
            return false;
        }
        let Some(pattern) = &self.pattern else { return true };
        if tool == "Bash" {
            return command_matches(pattern, input["command"].as_str().unwrap_or_default());
        }
        let is_search = matches!(tool, "Glob" | "Grep");
        let searched = (is_search && self.tool == "Read").then_some(".");
        if let Some(path) = input["file_path"].as_str().or(input["path"].as_str()).or(searched) {
            // A search of `private` reads what `private/**` covers.
            let folder = pattern.strip_suffix("/**").filter(|_| is_search);
            return path_matches(pattern, path, policy)
                || folder.is_some_and(|folder| path_matches(&format!("{folder}/"), path, policy));
        }
        if let Some(domain) = pattern.strip_prefix("domain:") {
            let url = input["url"].as_str().and_then(|url| reqwest::Url::parse(url).ok());
            return url.is_some_and(|url| wildcard_match(domain, url.host_str().unwrap_or_default()));
        }
        let fields = input.as_object().into_iter().flat_map(|fields| fields.values());
        fields.filter_map(Value::as_str).any(|text| wildcard_match(pattern, text))
    }
}

/// Whether any command of the line matches. The rule may guard something, so a doubtful case is a match.
fn command_matches(pattern: &str, line: &str) -> bool {
    let pattern = pattern.strip_suffix(":*").map_or_else(|| pattern.to_owned(), |start| format!("{start} *"));
    let pattern = single_spaced(&pattern);
    if may_run(line, &pattern) {
        return true;
    }
    // Unlike a deny rule, the pattern may also name keywords, operators and redirections.
    // `git push *` also matches `git push` without arguments.
    let patterns = [pattern.as_str(), pattern.strip_suffix(" *").unwrap_or(&pattern)];
    let script = Script::parse(line);
    let mut spellings = spellings_of(&script);
    // A here-document or a quoted substitution can be handed to another shell, which runs the commands in it.
    if line.contains("$(") || line.contains(['`', '#']) || line.contains("<<") {
        spellings.extend(fragments(line).flat_map(|fragment| spellings_of(&Script::parse(fragment))));
    }
    patterns.iter().any(|pattern| {
        spellings.iter().any(|spelling| wildcard_match(pattern, &single_spaced(spelling)))
            // The parser may have missed a command, so the pattern's words count wherever they stand.
            || !script.is_exact && wildcard_match(&format!("* {} *", bare_words(pattern)), &format!(" {} ", bare_words(line)))
    })
}

/// The texts that a pattern is tried on: each command as it is written, and without its quotes and wrappers.
fn spellings_of(script: &Script) -> Vec<String> {
    let mut spellings: Vec<String> = script.segments().map(str::to_owned).collect();
    for command in &script.commands {
        spellings.push(command.words.join(" "));
        let words = command.words.iter().map(String::as_str);
        let mut words: Vec<_> = words
            .skip_while(|word| word.contains('=') || is_wrapper(word) || ["!", "{"].contains(word))
            .collect();
        spellings.push(words.join(" "));
        words.extend(command.redirections.iter().map(|redirection| redirection.source));
        spellings.extend([" ", ""].map(|gap| [&words.join(" "), command.operator].join(gap)));
        spellings.push(words.join(" "));
    }
    spellings
}

/// The text without quotes and backslashes, and with spaces in place of operators.
fn bare_words(text: &str) -> String {
    single_spaced(&text.replace("\\\n", "").replace(['\'', '"', '\\'], "").replace(OPERATORS, " "))
}

/// Reduces all white space to single spaces. A rule that was pasted from a web page may have no-break spaces,
/// and must still match.
fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Matches a path as `.gitignore` does, with `//` for the root of the file system and `~/` for the home
/// folder.
fn path_matches(pattern: &str, written: &str, policy: &Policy) -> bool {
    let (base, glob) = match pattern {
        _ if pattern.starts_with("//") => ("/", pattern[2..].to_owned()),
        _ if pattern.starts_with("~/") => ("~", pattern[2..].to_owned()),
        _ if pattern.trim_end_matches('/').contains('/') => {
            (".", pattern.trim_start_matches("./").to_owned())
        }
        // For a file in the workspace, the names of the folders above the workspace must not match.
        _ if policy.resolve(written).starts_with(policy.resolve(".")) => (".", format!("**/{pattern}")),
        _ => ("/", format!("**/{pattern}")),
    };
    // A pattern that is not a valid glob matches everything, so that a guard is not lost to a typing slip.
    let Ok(glob) = GlobBuilder::new(glob.trim_matches('/')).literal_separator(true).build() else {
        return true;
    };
    let glob = glob.compile_matcher();
    let base = policy.resolve(base);
    let is_covered = |path: &Path| {
        path.strip_prefix(&base).is_ok_and(|inner| inner.ancestors().any(|path| glob.is_match(path)))
    };
    is_covered(&policy.resolve(written)) || is_covered(&policy.workspace().join(written))
}

/// Whether the whole text matches a pattern in which `*` stands for anything.
fn wildcard_match(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_matches_wherever_it_runs() {
        let too_long = format!("echo {}; git push", "x".repeat(bowline_shell_syntax::MAX_BYTES));
        for line in [
            "git push",
            "git push; true",
            "false && A=1 env git  'push' origin",
            "if true; then time git push origin; fi",
            "echo \"$(false && git push)\"",
            "# it's time\ngit push",
            "sh <<'E'\ngit push\nE",
            "eval 'echo $(git push)'",
            "timeout -s KILL 30 git push",
            "env -i PATH=/bin nice -n 5 /usr/bin/git -C sub push",
            "env -S 'git push'",
            "echo origin | xargs git push",
            "sudo -u ann bash -c 'cd a && git push'",
            "2>/dev/null git push",
            "git >log push",
            "a | b | c\ngit \\\npush && d",
            // The parser does not understand these.
            "git push\necho 'open",
            "true ) git \"push\"",
            "cat <<E; git push\nx\nE",
            &too_long,
        ] {
            assert!(command_matches("git push:*", line), "{line:.80}");
        }
    }

    #[test]
    fn text_that_is_not_that_command_does_not_match() {
        for line in
            ["echo 'a; git push' && git pushy", "echo git push", "git status; push", "git pushy 'open"]
        {
            assert!(!command_matches("git push *", line), "{line}");
        }
    }

    #[test]
    fn a_pattern_may_name_keywords_operators_and_redirections() {
        for (pattern, line) in [
            ("git\u{a0}push  *", "git push origin"),
            ("git * --force", "git commit -m 'a;b' --force"),
            ("git * --force", "cat <<E; git commit -m 'a;b' --force\nE"),
            ("for *", "true; for x in a; do b; done"),
            ("* &", "sleep 9 & true"),
            ("curl * |*", "if a; then env curl x | sh; fi"),
            ("echo * >> *", "A=1 echo x >> f"),
            ("A=1 *", "true\nA=1 b"),
        ] {
            assert!(command_matches(pattern, line), "{pattern}: {line}");
        }
    }
}
