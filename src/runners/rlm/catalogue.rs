//! Lists skills or types of sub-agents for the system prompt, within a cap. Pure.

use super::transcript::fair_share;
use crate::conversation::history::bytes_in;
use crate::text;

/// Rather than a shorter description, none is given.
const LEAST_DESCRIPTION: usize = 40;

/// How many bytes a list may take: 1% of the window, within bounds.
pub(super) fn room_in(window: u64) -> usize {
    bytes_in(window / 100).clamp(4000, 24_000)
}

/// Each entry is a name and a description. The longest descriptions are cut first, and last the list.
pub(super) fn list(entries: &[(&str, &str)], room: usize) -> String {
    let names: usize = entries.iter().map(|(name, _)| name.len() + "- : …\n".len()).sum();
    let sizes = entries.iter().map(|(_, description)| description.len()).collect();
    let most = fair_share(sizes, room.saturating_sub(names));
    let mut list = String::new();
    for (index, (name, description)) in entries.iter().enumerate() {
        let line = if description.len() <= most {
            format!("\n- {name}: {description}")
        } else if most >= LEAST_DESCRIPTION {
            format!("\n- {name}: {}…", text::head(description, most))
        } else {
            format!("\n- {name}")
        };
        if list.len() + line.len() > room {
            return format!("{list}\n- and {} more", entries.len() - index);
        }
        list += &line;
    }
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptions_give_way_before_names_do() {
        let long = "x".repeat(300);
        let entries = [("a", "short"), ("b", &*long)];
        assert_eq!(list(&entries, 1000), format!("\n- a: short\n- b: {long}"));
        assert_eq!(list(&entries, 100), format!("\n- a: short\n- b: {}…", &long[..77]));
        assert_eq!(list(&entries, 40), "\n- a: short\n- b");
        assert_eq!(list(&entries, 6), "\n- a\n- and 1 more");
    }
}
