//! Expands the variables in a server's entry.

use crate::environment::Environment;

/// An error says what is wrong with the server, in the form of a `Fault`.
pub(crate) fn expand(env: &Environment, text: &str) -> Result<String, String> {
    if text.contains("${input:") {
        return Err("asks for an ${input:…}, and reckon asks no questions; use ${VARIABLE} there"
            .to_owned());
    }
    env.expand(text).map_err(|unset| format!("cannot start, as {unset}"))
}
