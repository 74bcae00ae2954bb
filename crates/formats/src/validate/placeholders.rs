//! Finds the template fields and the filler that are left in a document. Prose that speaks of them passes.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use bowline_core::Issue;
use regex::Regex;

use super::Options;
use super::issues::Fault;
use super::prose::lines_outside_code;
use crate::document::Content;
use crate::{excerpt, fixed_regex};

/// A file of more bytes than this says something, even if it starts with "TODO".
const MAX_STUB_BYTES: usize = 80;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?xi)
        \{\{\s*[\pL_][\pL\d_.\ -]{0,60}(\|[^{}]{1,40})?\}\}
        | (?-i:<<\s?\pL[\pL\d_\ ]{1,40}>>)
        | \[\s*(TODO|TBD|TBC|FIXME|PLACEHOLDER|X{3,})\b[^\[\]]{0,100}\]
        | \[(insert|enter|fill\ in|your)\ [^\[\]]{1,80}\]
        | \[[^\[\]]{1,60}\ (goes\ )?here\]
        | \[((company|client|customer|recipient|sender|author|project|full|first|last)('s)?[\ _])?name\]
        | \[(date|author|address|company|recipient|amount|total|price|title|phone|email|city|signature)\]
        | \[●\]
        | (?-i:<(Your|Insert)(\ \p{Lu}\pL+){1,4}>)
        | (?-i:«\p{Lu}\p{Ll}+(_\pL+|\p{Lu}\p{Ll}+)*_?(Name|Address|Date|Amount|Line|Block)»)
        | \bdear\ \$?\{[\pL_]{1,40}\}
        | (?-i:[$€£]\ ?X[X,.]*X\b|\bXX(\.X+)?\ ?%)
        | (?-i:Error!\ (Reference\ source\ not\ found|Bookmark\ not\ defined))
        | ^[\[(.…][\[(.…\ ]*(the\ )?(rest|remainder)\ of\ [\pL\ ]{3,34}\ (unchanged|omitted)[\]).…\ ]*$
        | lorem\ ipsum\ dolor
        | click\ (or\ tap\ )?(here\ )?to\ (add|enter|edit)\ (a\ date|text|title|subtitle|master)",
    )
});

/// What expressions in GitHub's workflows and Azure's pipelines start with.
const WORKFLOW_CONTEXTS: [&str; 14] = [
    "env",
    "github",
    "inputs",
    "job",
    "jobs",
    "matrix",
    "needs",
    "parameters",
    "runner",
    "secrets",
    "steps",
    "strategy",
    "variables",
    "vars",
];

/// What stands before a column's name or an index, as in `Sales[Amount]`, `SUM([Amount])` and `user[email]`.
static BEFORE_COLUMN: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(?:\b(?:[A-Z]{2,}|(?i:sum|count|min|max|avg|average))\(|[A-Za-z0-9_])$"));
/// In `USD[Amount]`, the brackets are a field.
static CURRENCY: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"\b[A-Z]{3}$"));

/// A sentence with one of these words is about placeholders.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?i)\b(placeholders?|templat\w+|filler|dummy|markers?|syntax|merge fields?|mustache|handlebars|jinja\w*)\b",
    )
});

/// These words are common in any prose, so they excuse only the fields of a template language, such as `{{name}}`.
static FIELD_MENTION: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"(?i)\b(variables?|tokens?|format\w*|such as|e\.g|substitut\w+|replaced (by|with))\b")
});

/// The faults in a document's text. The fields of a file that is called a template are meant.
pub(super) fn find(content: &Content, path: &str) -> Vec<Fault> {
    if is_template(path) {
        return Vec::new();
    }
    let lines: Vec<_> = lines_outside_code(&content.text).filter(|(_, line)| !line.is_empty()).collect();
    let is_address = |text: &str| ["http", "mailto:", "tel:"].iter().any(|start| text.starts_with(start));
    let definitions = lines
        .iter()
        .filter_map(|(_, line)| line.split_once(": "))
        .filter(|(label, target)| label.starts_with('[') && is_address(target));
    let link_labels: HashSet<String> = definitions.map(|(label, _)| label.to_lowercase()).collect();
    let mut faults = Vec::new();
    for (index, (offset, line)) in lines.iter().enumerate() {
        let next = lines.get(index + 1).map_or("", |(_, next)| next.trim_start());
        let is_heading = || content.headings.iter().any(|heading| heading.offset == *offset);
        let starts_list = next.starts_with(|it: char| "-*•=[".contains(it) || it.is_ascii_digit());
        let is_lone_mark = matches!(line.trim(), "TODO" | "FIXME") && !starts_list && !is_heading();
        for found in in_line(line)
            .filter(|found| !link_labels.contains(&found.to_lowercase()))
            .chain(is_lone_mark.then_some(line.trim()))
        {
            faults.push(fault(found, &format!("in {:?}", excerpt(line.trim(), 80))));
        }
    }
    faults
}

/// How many of the faults are a template's fields. A note such as `[TODO]` and filler text are not.
pub(super) fn count_fields(faults: &[Fault]) -> usize {
    faults.iter().filter(|fault| is_field(fault)).count()
}

/// The faults from before the turn that are not held against it. A turn that has filled in some of a template's
/// fields must fill in the rest, unless `editable` limits it to a part of the file.
pub(super) fn excusable(mut old: Vec<Fault>, fields_left: usize, options: &Options) -> Vec<Fault> {
    if options.editable.is_none() && fields_left < count_fields(&old) {
        old.retain(|fault| !is_field(fault));
    }
    old
}

/// Whether an edit of a text file can have filled in a field. That takes new words. A file with the statements of a
/// template language, such as `{% if %}` or `{{#each}}`, is a program's source, and keeps its fields.
pub(super) fn may_be_filled_in(old: &str, new: &str) -> bool {
    static STATEMENT: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"\{%|\{\{[-~]?\s*([#/<>%]|end\b)"));
    let is_separator = |character: char| !character.is_alphanumeric();
    let mut unused: HashMap<_, isize> = HashMap::new();
    for (text, step) in [(old, 1), (new, -1)] {
        for word in PLACEHOLDER.split(text).flat_map(|it| it.split(is_separator)).filter(|it| !it.is_empty())
        {
            *unused.entry(word).or_default() += step;
        }
    }
    unused.values().any(|count| *count < 0) && !lines_outside_code(new).any(|(_, it)| STATEMENT.is_match(it))
}

fn is_field(fault: &Fault) -> bool {
    static NOTE: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"(?i)^\[\s*(TODO|TBD|TBC|FIXME|[.… ]*(the )?(rest|remainder) )"));
    fault.placeholder().is_some_and(|found| found.starts_with(['{', '<', '[', '«']) && !NOTE.is_match(found))
}

pub(super) fn is_template(path: &str) -> bool {
    let path = path.to_lowercase();
    path.contains("template") || [".dotx", ".xltx", ".xltm", ".potx"].iter().any(|end| path.ends_with(end))
}

pub(super) fn fault(found: &str, place: &str) -> Fault {
    Fault::new(
        "placeholder",
        found,
        format!("the placeholder {found:?} is left {place}; put the real content there"),
    )
}

/// The placeholders in one line of text.
pub(super) fn in_line(line: &str) -> impl Iterator<Item = &str> {
    // This spares most cells of a workbook the regular expression.
    let may_have_one = line.contains(['{', '[', '<', '«', 'X']) || line.len() > 16;
    let found = may_have_one.then(|| PLACEHOLDER.find_iter(line)).into_iter().flatten();
    found
        .filter(|found| !is_mentioned(&line[..found.start()], found.as_str(), &line[found.end()..]))
        .map(|found| found.as_str())
}

/// Whether `found`, which stands between `before` and `after`, is quoted, is a link's text, or is spoken of.
fn is_mentioned(before: &str, found: &str, after: &str) -> bool {
    const NEARBY_BYTES: usize = 300;
    let before = &before[before.floor_char_boundary(before.len().saturating_sub(NEARBY_BYTES))..];
    let after = &after[..after.floor_char_boundary(NEARBY_BYTES)];
    // `${{ github.sha }}` is an expression, whereas `${{amount}}` is a field for a sum of money.
    let is_expression = before.ends_with('$')
        && WORKFLOW_CONTEXTS
            .iter()
            .any(|name| found.trim_start_matches(['{', ' ']).starts_with(&format!("{name}.")));
    let is_query = before.contains("SELECT ")
        && (before.contains("SELECT [")
            || before.ends_with("SELECT ")
            || before.contains(" FROM ")
            || after.contains(" FROM "));
    let is_column = found.starts_with('[')
        && !found.contains(' ')
        && !["[todo]", "[tbd]"].iter().any(|mark| found.eq_ignore_ascii_case(mark))
        && (is_query || (BEFORE_COLUMN.is_match(before) && !CURRENCY.is_match(before)));
    let is_code = before.matches('`').count() % 2 == 1 || is_expression || is_column;
    let is_quoted = before.ends_with(['"', '“', '„', '‘', '\'', '«']);
    let is_link = found.starts_with('[')
        && (["(", "[]", ": http", ": mailto:"].iter().any(|start| after.starts_with(start))
            || after
                .strip_prefix('[')
                .is_some_and(|label| label.starts_with(|first: char| first.is_ascii_digit())));
    let start = before.rsplit(". ").next().unwrap_or_default();
    let end = after.split(". ").next().unwrap_or_default();
    let speaks_of_it = |text: &str| {
        let text = PLACEHOLDER.replace_all(text, "");
        MENTION.is_match(&text) || !found.starts_with('[') && FIELD_MENTION.is_match(&text)
    };
    let is_example = before.ends_with("e.g. ") || before.ends_with("such as ");
    let is_choice = found == "[●]" && [before, after].iter().any(|text| text.contains("[ ]"));
    is_code || is_choice || is_quoted || is_link || speaks_of_it(start) || speaks_of_it(end) || is_example
}

/// Fails if the whole text only says that it is yet to be written, even if it did so before the turn.
pub(super) fn refuse_stub(text: &str) -> Result<(), Issue> {
    static STUB: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(
            r"(?i)\A\W*(todo|to do|tbd|tbc|fixme|wip|placeholder|coming soon|lorem ipsum|content goes here|to be (written|done|completed|determined)|todo:? (write|fill|add|implement|complete)( (this|it|me|content|the \w+))?( (in|here|later))*)\W*\z",
        )
    });
    let text = text.trim();
    if text.len() <= MAX_STUB_BYTES && STUB.is_match(text) {
        return Err(Issue::error(
            "placeholder",
            format!("the file says only {text:?}; write the real content into it"),
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::in_line;

    #[test]
    fn a_field_after_a_dollar_sign_is_a_field() {
        for line in [
            "Pay ${{amount}} now",
            "Pay $[Insert amount] now",
            "Pay [Amount] now",
            "Pay USD[Amount] now",
            "Signed([Name])",
            "Sales[TBD]",
            "SELECT one by [Date]",
            "Dear {name},",
            "«FirstName»",
            "It grew XX% in May",
            "It costs $X,XXX",
            "[●] a share",
            "Signed, <Your Name>",
            "See Error! Reference source not found.",
            "[... rest of the document unchanged ...]",
        ] {
            assert_eq!(in_line(line).count(), 1, "{line}");
        }
        assert_eq!(in_line("Set it to ${{ github.sha }}").count(), 0);
        assert_eq!(in_line("Pay ${{ invoice.total }} now").count(), 1);
    }

    #[test]
    fn a_column_or_a_link_is_no_field() {
        for line in [
            "It sums Sales[Amount].",
            "Use SUM([Amount]).",
            "SELECT [Title] FROM books",
            "See [Title][1].",
            "Read user[email]",
            "GET /users/{id}",
            "Il a dit «Bonjour» au XXe siècle, chez «McDonald»",
            "The rest of the budget is unchanged.",
            "Set $XDG_HOME",
            "Travel rises by 5% (the rest of the budget is unchanged).",
            "Amounts are formatted as $X,XXX.XX",
            "Plan: [●] Monthly [ ] Yearly",
            "Run git config user.name <your name> first.",
            "FACT_SALES[Amount]",
            "Sum([Amount])",
            "SELECT [Name], [Date]",
        ] {
            assert_eq!(in_line(line).count(), 0, "{line}");
        }
    }
}
