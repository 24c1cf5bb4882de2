//! Text that a command is told to take from stdin.

use crate::run::{MAX_PROMPT, StartError};
use crate::{files, text};

/// The argument, or for `-` the text on stdin.
pub(crate) fn message_from(argument: String) -> Result<String, StartError> {
    if argument != "-" {
        return Ok(argument);
    }
    let cannot = |why: &dyn std::fmt::Display| {
        StartError::usage(format!("cannot take the text on stdin: {why}"))
    };
    let bytes =
        files::read_bounded(std::io::stdin(), MAX_PROMPT).map_err(|error| cannot(&error))?;
    text::from_person(&bytes).map_err(|why| cannot(&why))
}
