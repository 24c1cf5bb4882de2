//! Text that cannot control the terminal, in colour or not. Pure.

use console::Style;

/// `text` with each control character shown as a symbol.
pub(crate) fn harmless(text: &str) -> String {
    let symbol = |letter: char| match letter {
        '\n' | '\t' => letter,
        '\0'..='\x1f' => {
            char::from_u32(0x2400 + letter as u32).unwrap_or(char::REPLACEMENT_CHARACTER)
        }
        // The overrides can make a command read as another.
        '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            char::REPLACEMENT_CHARACTER
        }
        _ => letter,
    };
    text.replace("\r\n", "\n").chars().map(symbol).collect()
}

/// Harmless `text` in a style, if `fancy`.
pub(crate) fn paint(text: &str, style: Style, fancy: bool) -> String {
    style.force_styling(fancy).apply_to(harmless(text)).to_string()
}
