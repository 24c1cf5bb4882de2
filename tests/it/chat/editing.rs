//! The line editor.

use super::start;
use crate::support::Project;
use crate::support::file_tools::PNG;
use crate::support::model_server::{Item, Reply};
use crate::support::terminal::{CTRL_C, UP};

#[test]
fn several_lines_completion_images_and_history() {
    let project = Project::git(&[
        ("src/deep/parser.rs", ""),
        (".gitignore", "parser.log"),
        ("parser.log", ""),
    ]);
    project.write("shot.png", PNG);
    let (mut terminal, server) = start(&project, &[], ["One.", "Two."].map(Reply::text).into());
    terminal.rests_after("/help lists");
    terminal.press("thrown away");
    terminal.shows("› thrown away");
    terminal.press(CTRL_C);
    terminal.rests_after("/help lists");
    terminal.press("/cos\t");
    terminal.shows("› /cost");
    terminal.enter("");
    terminal.rests_after("Nothing has been spent yet.");

    terminal.enter("a\\");
    terminal.press("b\x1b\rsee @pars\t");
    terminal.shows("@src/deep/parser.rs");
    terminal.enter("and @shot.png");
    terminal.rests_after("One.");
    let items = &server.requests()[0].items;
    assert!(
        matches!(&items[0], Item::User(text) if text.starts_with("a\nb\nsee @src/deep/parser.rs and @shot.png")),
        "{items:?}"
    );
    assert!(items.contains(&Item::Image));
    terminal.enter("remember me");
    terminal.rests_after("Two.");
    terminal.leave();

    let (terminal, _server) = start(&project, &[], Vec::new());
    terminal.rests_after("/help lists");
    terminal.press(&UP.repeat(2));
    terminal.shows("› remember me");
}
