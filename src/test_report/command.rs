//! Finds the simple commands in a line of bash, and which of them start a test runner. It is no
//! full parser: of a line that it does not understand, it finds nothing.

use std::iter::Peekable;
use std::str::CharIndices;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Runner {
    Pytest,
    Unittest,
    Django,
    Cargo,
    Nextest,
    Go,
    Node,
    Jest,
    Vitest,
    Ctest,
    Maven,
    Gradle,
}

/// Programs that run the command in their arguments on this machine.
const WRAPPERS: &[&str] = &[
    "env",
    "timeout",
    "nice",
    "xvfb-run",
    "uv",
    "poetry",
    "pipenv",
    "pdm",
    "hatch",
    "npx",
    "bunx",
    "npm",
    "pnpm",
    "yarn",
    "cross-env",
    "c8",
    "nyc",
];
const KEYWORDS: &[&str] = &["if", "then", "elif", "else", "while", "until", "do", "!", "{", "time"];
/// With one of these, a runner runs no tests.
const NO_RUN: &[&str] =
    &["--help", "-h", "--version", "--collect-only", "--co", "--no-run", "--list", "--listTests"];

pub(super) struct Word {
    /// As written, with its quotes.
    pub(super) text: String,
    /// Its place in the line.
    pub(super) start: usize,
    pub(super) end: usize,
}

/// A program and its arguments.
#[derive(Default)]
pub(super) struct SimpleCommand {
    /// Where its assignments begin and its redirections end.
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) words: Vec<Word>,
    /// Its output goes to a file or a filter, or it runs in the background.
    pub(super) is_diverted: bool,
}

/// A runner in a simple command.
pub(super) struct Invocation<'a> {
    pub(super) runner: Runner,
    /// The last word that names it, such as `test` in `cargo test`.
    pub(super) name: &'a Word,
    pub(super) arguments: &'a [Word],
}

impl Invocation<'_> {
    /// Whether one of `flags` is given, alone or with `=`.
    pub(super) fn has(&self, flags: &[&str]) -> bool {
        let mut given = self.arguments.iter().filter_map(|word| word.text.split('=').next());
        given.any(|flag| flags.contains(&flag))
    }
}

impl Word {
    pub(super) fn program(&self) -> &str {
        self.text.trim_matches(['"', '\'']).rsplit('/').next().unwrap_or_default()
    }
}

impl SimpleCommand {
    /// The places in `words` at which a program's name may stand.
    pub(super) fn program_places(&self) -> std::ops::Range<usize> {
        let is_wrapped = self.words.first().is_some_and(|word| WRAPPERS.contains(&word.program()));
        let installs = self.words.iter().any(|word| ["install", "add", "i"].contains(&&*word.text));
        0..if is_wrapped && !installs { self.words.len() } else { self.words.len().min(1) }
    }

    pub(super) fn invocation(&self) -> Option<Invocation<'_>> {
        // In `uv run --with pytest python x.py`, the word is an option's value.
        let is_value = |place: usize| {
            place > 0 && ["--with", "--group", "--extra"].contains(&&*self.words[place - 1].text)
        };
        let mut places = self.program_places().filter(|place| !is_value(*place));
        let invocation = places.find_map(|place| invocation_at(&self.words[place..]))?;
        let only_builds = invocation.runner == Runner::Go && invocation.has(&["-c", "-list", "-n"]);
        if only_builds || invocation.has(NO_RUN) { None } else { Some(invocation) }
    }
}

/// The runner that the first of `words` starts.
fn invocation_at(words: &[Word]) -> Option<Invocation<'_>> {
    let text = |place: usize| words.get(place).map_or("", |word| word.text.as_str());
    let found = |runner, place: usize| {
        Some(Invocation { runner, name: words.get(place)?, arguments: &words[place + 1..] })
    };
    match words.first()?.program() {
        "pytest" | "py.test" => found(Runner::Pytest, 0),
        "jest" => found(Runner::Jest, 0),
        "vitest" if !["bench", "list", "init"].contains(&text(1)) => found(Runner::Vitest, 0),
        "ctest" if !["-N", "--show-only"].contains(&text(1)) => found(Runner::Ctest, 0),
        "mvn" | "mvnw" if asks_maven_for_tests(words) => found(Runner::Maven, 0),
        "gradle" | "gradlew" if asks_gradle_for_tests(words) => found(Runner::Gradle, 0),
        "manage.py" | "django-admin" if text(1) == "test" => found(Runner::Django, 1),
        "node" | "tsx" if words.iter().any(|word| word.text == "--test") => found(Runner::Node, 0),
        "go" if text(1) == "test" => found(Runner::Go, 1),
        "go" if text(1) == "-C" && text(3) == "test" => found(Runner::Go, 3),
        "cargo" => {
            let place = (1..words.len()).find(|place| !text(*place).starts_with(['+', '-']))?;
            match (text(place), text(place + 1)) {
                ("test" | "t", _) => found(Runner::Cargo, place),
                ("nextest", "run" | "r") => found(Runner::Nextest, place + 1),
                _ => None,
            }
        }
        program if program.starts_with("python") || program == "coverage" => {
            for (place, word) in words.iter().enumerate().skip(1) {
                match (word.program(), text(place + 1)) {
                    ("-m", "pytest") => return found(Runner::Pytest, place + 1),
                    ("-m", "unittest") => return found(Runner::Unittest, place + 1),
                    ("manage.py" | "manage" | "django", "test") => {
                        return found(Runner::Django, place + 1);
                    }
                    (script, _) if script.ends_with(".py") => break,
                    _ => {}
                }
            }
            None
        }
        _ => None,
    }
}

fn asks_maven_for_tests(words: &[Word]) -> bool {
    let has = |texts: &[&str]| words.iter().any(|word| texts.contains(&&*word.text));
    let skips = ["-DskipTests", "-DskipTests=true", "-Dmaven.test.skip", "-Dmaven.test.skip=true"];
    has(&["test", "package", "integration-test", "verify", "install"]) && !has(&skips)
}

fn asks_gradle_for_tests(words: &[Word]) -> bool {
    let mut asks = false;
    for (before, word) in words.iter().zip(&words[1..]) {
        let task = word.text.rsplit(':').next().unwrap_or_default();
        if ["test", "check", "build"].contains(&task) || task.ends_with("UnitTest") {
            if ["-x", "--exclude-task"].contains(&&*before.text) {
                return false;
            }
            asks = true;
        }
    }
    asks
}

#[derive(Default)]
pub(super) struct CommandLine {
    pub(super) commands: Vec<SimpleCommand>,
}

impl CommandLine {
    pub(super) fn parse(line: &str) -> Self {
        Self { commands: tokens(line).and_then(simple_commands).unwrap_or_default() }
    }

    /// Whether `line`, of which this was made, only joins its commands with `&&`.
    pub(super) fn is_chain(&self, line: &str) -> bool {
        let (Some(first), Some(last)) = (self.commands.first(), self.commands.last()) else {
            return false;
        };
        line[..first.start].trim().is_empty()
            && line[last.end..].trim().is_empty()
            && self.commands.windows(2).all(|two| line[two[0].end..two[1].start].trim() == "&&")
    }

    /// The runners whose output is the check's output.
    pub(super) fn shown_runners(&self) -> impl Iterator<Item = Invocation<'_>> {
        let shown = self.commands.iter().filter(|command| !command.is_diverted);
        shown.filter_map(SimpleCommand::invocation)
    }

    pub(super) fn shows(&self, runner: Runner) -> bool {
        self.shown_runners().any(|invocation| invocation.runner == runner)
    }

    /// Whether the line starts `runner`, wherever its output goes.
    pub(super) fn starts(&self, runner: Runner) -> bool {
        let mut invocations = self.commands.iter().filter_map(SimpleCommand::invocation);
        invocations.any(|invocation| invocation.runner == runner)
    }

    /// Whether some simple command runs one of `programs`.
    pub(super) fn runs(&self, programs: &[&str]) -> bool {
        self.commands.iter().any(|command| {
            command.program_places().any(|place| programs.contains(&command.words[place].program()))
        })
    }
}

enum Token {
    Word(Word),
    /// `;`, `&&`, `||`, `(` or a line's end.
    Separator,
    GroupEnd,
    Pipe,
    Background,
    /// The next word is its target.
    Redirection {
        is_of_output: bool,
    },
}

fn tokens(line: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut chars = line.char_indices().peekable();
    while let Some(&(start, first)) = chars.peek() {
        let rest = &line[start..];
        let operator = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let begins = |texts: &[&str]| texts.iter().any(|text| operator.starts_with(text));
        if begins(&["<<", "<(", ">("]) {
            return None;
        }
        let mut length = 1;
        if begins(&["<", ">"]) || rest.starts_with("&>") {
            let target = operator.trim_start_matches(['<', '>', '&']);
            length = rest.len() - target.len();
            let is_of_output = operator.starts_with(['>', '&']) && !rest[..length].ends_with('&');
            tokens.push(Token::Redirection { is_of_output });
        } else if rest.starts_with("&&") || rest.starts_with("||") {
            length = 2;
            tokens.push(Token::Separator);
        } else if rest.starts_with("\\\n") {
            length = 2;
        } else {
            match first {
                ' ' | '\t' => {}
                '#' => length = rest.find('\n').unwrap_or(rest.len()),
                ';' | '\n' | '(' => tokens.push(Token::Separator),
                ')' => tokens.push(Token::GroupEnd),
                '|' => tokens.push(Token::Pipe),
                '&' => tokens.push(Token::Background),
                _ => {
                    skip_word(&mut chars)?;
                    let end = chars.peek().map_or(line.len(), |(end, _)| *end);
                    tokens.push(Token::Word(Word { text: line[start..end].into(), start, end }));
                }
            }
        }
        while chars.next_if(|(place, _)| *place < start + length).is_some() {}
    }
    Some(tokens)
}

/// Moves past one word, with its quotes and substitutions. Fails if one of them is not closed.
fn skip_word(chars: &mut Peekable<CharIndices>) -> Option<()> {
    let mut closers = Vec::new();
    while let Some(&(_, next)) = chars.peek() {
        let closer = closers.last().copied();
        if closer.is_none() && " \t\n;&|<>()".contains(next) {
            break;
        }
        chars.next();
        match next {
            _ if closer == Some(next) => drop(closers.pop()),
            _ if closer == Some('\'') => {}
            '\\' => drop(chars.next()?),
            '$' => match chars.next_if(|(_, next)| "({".contains(*next)) {
                Some((_, '(')) => closers.push(')'),
                Some(_) => closers.push('}'),
                None => {}
            },
            '`' => closers.push('`'),
            _ if closer == Some('"') => {}
            '"' | '\'' => closers.push(next),
            '(' => closers.push(')'),
            _ => {}
        }
    }
    closers.is_empty().then_some(())
}

fn simple_commands(tokens: Vec<Token>) -> Option<Vec<SimpleCommand>> {
    let mut commands = Vec::new();
    let mut current: Option<SimpleCommand> = None;
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        match token {
            Token::Word(word) => {
                let text = word.text.as_str();
                if current.is_none() && ["case", "function", "[[", "alias"].contains(&text) {
                    return None;
                }
                if current.is_none() && [KEYWORDS, &["}", "fi", "done"]].concat().contains(&text) {
                    continue;
                }
                let start = word.start;
                let command = current.get_or_insert(SimpleCommand { start, ..Default::default() });
                command.end = word.end;
                if !command.words.is_empty() || !is_assignment(text) {
                    command.words.push(word);
                }
            }
            // With no current command, these apply to a whole group, which is not followed here.
            Token::Redirection { is_of_output } => {
                let command = current.as_mut()?;
                let Token::Word(target) = tokens.next()? else { return None };
                command.end = target.end;
                command.is_diverted |= is_of_output;
            }
            Token::Pipe | Token::Background => {
                let mut command = current.take()?;
                let is_tee = matches!(tokens.peek(), Some(Token::Word(next)) if next.text == "tee");
                command.is_diverted |= !(is_tee && matches!(token, Token::Pipe));
                commands.push(command);
            }
            Token::Separator => {
                // `name()` defines a function, whose output may go anywhere.
                if matches!(tokens.peek(), Some(Token::GroupEnd)) && current.is_some() {
                    return None;
                }
                commands.extend(current.take());
            }
            Token::GroupEnd => commands.extend(current.take()),
        }
    }
    commands.extend(current);
    // What `tee` passes on or saves is read by whatever comes after it.
    let is_tee = |command: &SimpleCommand| command.words.first().is_some_and(|w| w.text == "tee");
    for place in 1..commands.len() {
        if is_tee(&commands[place]) && (commands[place].is_diverted || place + 1 < commands.len()) {
            commands[place - 1].is_diverted = true;
        }
    }
    Some(commands)
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word.split_once('=').is_some_and(|(name, _)| !name.is_empty() && is_name(name))
}
