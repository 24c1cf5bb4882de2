//! The conversation in tmux.

use super::provided;
use crate::chat::turns::tour;
use crate::support::terminal::Terminal;

const SETTINGS: &str = "set -g status off\nset -s escape-time 0\nset -s exit-unattached on\n";

#[test]
#[ignore = "needs tmux: scripts/e2e chat"]
fn the_tour_at_60_and_at_120_columns() {
    for columns in [60, 120] {
        tour(columns, |project, reckon| {
            project.write("../tmux.conf", SETTINGS);
            let mut tmux = project.command(provided("E2E_TMUX"));
            tmux.envs(reckon.get_envs().filter_map(|(name, value)| Some((name, value?))));
            tmux.args(["-u", "-S", "../tmp/tmux", "-f", "../tmux.conf", "new-session", "--"]);
            // High enough for all, as tmux keeps its scrollback to itself.
            Terminal::of_size(tmux.arg(reckon.get_program()).args(reckon.get_args()), columns, 100)
        });
    }
}
