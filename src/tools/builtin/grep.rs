//! The Grep tool.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::{Types, TypesBuilder};
use rustix::fs::OFlags;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::file_tool::FileTool;
use crate::conversation::Unsent;
use crate::text;
use crate::tools::fs::access::{MAX_REWRITE, open_unlinked};
use crate::tools::fs::encoding::{Encoding, SAMPLE, is_binary};
use crate::tools::fs::line_ends::{LineEnds, read_lines};
use crate::tools::fs::walk::{Amount, Findings, PathFilter, Walk};
use crate::tools::{FileAccess, Reader, ToolOutput};

const DEFAULT_LIMIT: usize = 250;
const MAX_OFFSET: usize = 100_000;
const MAX_CONTEXT: usize = 1000;
/// Of a longer line, this much around the match is shown.
const WINDOW: usize = 400;
/// For one line, or in multiline mode for one file.
const MAX_BUFFER: usize = 64 << 20;

pub(crate) struct Grep;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// A regular expression, as in ripgrep
    pattern: String,
    /// The file or folder to search (default: the working directory)
    path: Option<String>,
    /// Only files that match this glob
    glob: Option<String>,
    /// Only files of this type, such as py, js or rust
    r#type: Option<String>,
    /// Default: content
    #[serde(default)]
    output_mode: Mode,
    /// Ignore case
    #[serde(rename = "-i", default)]
    ignore_case: bool,
    /// Lines to show around each match
    context: Option<usize>,
    /// Let a match span lines
    #[serde(default)]
    multiline: bool,
    /// The most result lines (default 250)
    head_limit: Option<usize>,
    /// Result lines to skip
    #[serde(default)]
    offset: usize,
    /// Lines to show after
    #[serde(rename = "-A")]
    after: Option<usize>,
    /// Lines to show before
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(rename = "-C")]
    around: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

impl FileTool for Grep {
    type Args = Args;
    const DESCRIPTION: &str = "Search the contents of files. Gives path:line:text, sorted by path. \
        Leaves out binary files and what git ignores, unless path names it. Escape literal ( ) [ ] \
        { } with a backslash.";

    fn run(
        workspace: &FileAccess,
        args: Args,
        stop: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        if args.offset > MAX_OFFSET {
            return Err(format!("offset may be at most {MAX_OFFSET}; narrow the search instead."));
        }
        let root = workspace.readable(given(&args.path).as_deref().unwrap_or("."))?;
        if root.exists() && !root.is_dir() {
            workspace.open(&root)?;
        }
        let filter = given(&args.glob).map(|glob| PathFilter::new(&glob)).transpose()?;
        let types = given(&args.r#type).map(|name| file_type(&name)).transpose()?;
        let matcher = matcher(&args)?;
        let is_for_script = workspace.reader == Reader::Script;
        let limit = match args.head_limit {
            Some(0) => usize::MAX,
            None if is_for_script => usize::MAX,
            limit => limit.unwrap_or(DEFAULT_LIMIT),
        };
        let wanted = args.offset + limit.min(workspace.room / 4);
        let bytes = if is_for_script { workspace.room } else { usize::MAX };

        let new_visitor = || {
            let (mut searcher, matcher, root) = (searcher(&args), matcher.clone(), &root);
            let mode = args.output_mode;
            let wants_letters = !args.pattern.is_ascii();
            move |path: &Path| {
                let name = workspace.show(path);
                let mut sink = Lines {
                    workspace,
                    matcher: &matcher,
                    name: &name,
                    mode,
                    wanted,
                    room: bytes,
                    found: Findings::default(),
                    binary: false,
                };
                open_unlinked(path, OFlags::RDONLY)
                    .and_then(|file| {
                        search(&mut searcher, Stoppable(file, stop), wants_letters, &mut sink)
                    })
                    .map_err(|error| format!("{name}: {error}"))?;
                if sink.binary && path == root {
                    return Err(format!("{name} is a binary file"));
                }
                let one = |line| Findings { lines: vec![line], count: 1 };
                Ok(match mode {
                    Mode::FilesWithMatches if sink.found.count > 0 => one(name.to_string()),
                    Mode::Count if sink.found.count > 0 && !sink.binary => {
                        one(format!("{name}:{}", sink.found.count))
                    }
                    Mode::Content => sink.found,
                    _ => Findings::default(),
                })
            }
        };
        let results = Walk { workspace, root: &root, filter, types, stop }
            .run(Amount { lines: wanted, bytes }, new_visitor)?;

        let (mut text, shown) = results.page(args.offset, wanted - args.offset, workspace.room);
        let (next, total) = (args.offset + shown, results.total);
        if is_for_script {
            return results.into_data(text, next < total && shown < limit);
        }
        if total == 0 {
            text = "No matches.\n".to_owned();
        } else if shown == 0 {
            text = format!(
                "The offset is past the end: there are {}.\n",
                text::counted(total, "result line")
            );
        } else if next < total {
            let first = args.offset + 1;
            text += &format!(
                "[Cut: result lines {first}-{next} of {total}. Continue with offset={next}, or \
                 narrow the search.]\n"
            );
        }
        let mut output = ToolOutput::text(text + &results.skipped_note());
        output.result.aside = results.aside;
        if args.output_mode == Mode::Content && root.is_file() {
            output.result.unsent = Some(Unsent::FileName(workspace.show(&root).into_owned()));
        }
        Ok(output)
    }
}

/// With `wants_letters`, the pattern has more than ASCII, and so the encoding matters even if the
/// start of the file does not show it.
fn search(
    searcher: &mut Searcher,
    mut file: Stoppable<File>,
    wants_letters: bool,
    sink: &mut Lines,
) -> io::Result<()> {
    let mut start = Vec::with_capacity(SAMPLE);
    let is_whole = file.by_ref().take(SAMPLE as u64).read_to_end(&mut start)? < SAMPLE;
    if is_binary(&start) {
        sink.binary = true;
        return Ok(());
    }
    let mut encoding = Encoding::Utf8;
    if is_whole {
        encoding = Encoding::of(&start).0;
    } else if wants_letters || !start.is_ascii() {
        encoding = Encoding::of_stream(start.chain(file.by_ref()).take(MAX_REWRITE))?;
        file.0.seek(SeekFrom::Start(SAMPLE as u64))?;
    }
    // Most files are small, and asking again for their end would cost each a system call.
    let whole = start.as_slice().chain(file.take(if is_whole { 0 } else { u64::MAX }));
    let line_ends = LineEnds::of(&start);
    if line_ends == LineEnds::Lf && !matches!(encoding, Encoding::Legacy(_)) {
        return searcher.search_reader(sink.matcher, whole, sink);
    }
    searcher.search_reader(sink.matcher, read_lines(whole, encoding, line_ends), sink)
}

fn matcher(args: &Args) -> Result<RegexMatcher, String> {
    let mut builder = RegexMatcherBuilder::new();
    builder.case_insensitive(args.ignore_case).multi_line(true).crlf(true);
    if args.multiline {
        builder.dot_matches_new_line(true).line_terminator(None);
    }
    builder.build(&args.pattern).map_err(|error| {
        let hint = if args.pattern.contains("\\n") || args.pattern.contains('\n') {
            "\nTo match across lines, set multiline."
        } else {
            ""
        };
        format!("bad pattern: {error}{hint}")
    })
}

fn searcher(args: &Args) -> Searcher {
    let context = |side: Option<usize>| {
        let lines =
            side.or(args.context).or(args.around).filter(|_| args.output_mode == Mode::Content);
        lines.unwrap_or(0).min(MAX_CONTEXT)
    };
    SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .line_terminator(LineTerminator::crlf())
        .line_number(args.output_mode == Mode::Content)
        .multi_line(args.multiline)
        .before_context(context(args.before))
        .after_context(context(args.after))
        .heap_limit(Some(MAX_BUFFER))
        .build()
}

fn file_type(name: &str) -> Result<Types, String> {
    let mut builder = TypesBuilder::new();
    builder.add_defaults().select(match name {
        "rs" => "rust",
        "javascript" | "jsx" => "js",
        "tsx" => "ts",
        "yml" => "yaml",
        name => name,
    });
    builder
        .build()
        .map_err(|_| format!("unknown type `{name}`; use glob instead, such as *.{name}"))
}

/// Ends the search of a huge file when nobody waits for it.
struct Stoppable<'a, R>(R, &'a CancellationToken);

impl<R: Read> Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}

/// Collects the result lines of one file.
struct Lines<'a> {
    workspace: &'a FileAccess,
    matcher: &'a RegexMatcher,
    name: &'a str,
    mode: Mode,
    wanted: usize,
    /// How many more bytes of lines are of use.
    room: usize,
    found: Findings,
    binary: bool,
}

impl Lines<'_> {
    fn push(&mut self, line: impl FnOnce(&Self) -> String) {
        self.found.count += 1;
        if self.mode == Mode::Content && self.found.lines.len() < self.wanted && self.room > 0 {
            let line = line(self);
            self.room = self.room.saturating_sub(line.len());
            self.found.lines.push(line);
        }
    }

    fn show(&self, number: u64, mark: char, line: &[u8]) -> String {
        let line = text::lenient(line);
        let line = self.workspace.secrets.mask(line.trim_end_matches(['\n', '\r']));
        let name = self.name;
        if line.len() <= WINDOW || self.workspace.reader == Reader::Script {
            return format!("{name}{mark}{number}{mark}{line}");
        }
        let at = self.matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
        let start = line.floor_char_boundary(at.saturating_sub(WINDOW / 3));
        let lead = if start > 0 { "[…]" } else { "" };
        format!(
            "{name}{mark}{number}{mark}{lead}{} [… cut: the line has {} bytes]",
            text::head(&line[start..], WINDOW),
            line.len()
        )
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        for (number, line) in (found.line_number().unwrap_or(0)..).zip(found.lines()) {
            self.push(|lines| lines.show(number, ':', line));
        }
        Ok(self.mode != Mode::FilesWithMatches)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        self.push(|lines| lines.show(context.line_number().unwrap_or(0), '-', context.bytes()));
        Ok(true)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.push(|_| "--".to_owned());
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.binary = true;
        Ok(false)
    }
}
