//! Puts each result under the line of its own call, though calls run side by side and end in any
//! order.

use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct OpenCalls {
    /// Oldest first.
    calls: VecDeque<OpenCall>,
}

struct OpenCall {
    id: String,
    line: String,
    /// Its line is the last call's line that was shown.
    is_shown: bool,
}

impl OpenCalls {
    /// Returns the lines to show now. A call's line waits while an earlier call is running.
    pub(super) fn start(&mut self, id: &str, line: String) -> Vec<String> {
        self.calls.push_back(OpenCall { id: id.to_owned(), line, is_shown: false });
        if self.calls.len() == 1 { Vec::from_iter(self.show_oldest()) } else { Vec::new() }
    }

    /// Returns the lines to show now: the call's own if that is not the last one shown, its
    /// `result`, and then the line of the oldest call that is still running.
    pub(super) fn finish(&mut self, id: &str, result: Vec<String>) -> Vec<String> {
        let position = self.calls.iter().position(|call| call.id == id);
        let mut lines = Vec::new();
        if let Some(call) = position.and_then(|position| self.calls.remove(position))
            && !call.is_shown
        {
            lines.push(call.line);
        }
        lines.extend(result);
        match self.calls.front_mut() {
            // These lines now stand between that call and its result, so it is named again then.
            Some(oldest) if position != Some(0) => oldest.is_shown &= lines.is_empty(),
            _ => lines.extend(self.show_oldest()),
        }
        lines
    }

    fn show_oldest(&mut self) -> Option<String> {
        let oldest = self.calls.front_mut()?;
        if oldest.is_shown {
            return None;
        }
        oldest.is_shown = true;
        Some(oldest.line.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A capital starts a call, and the same letter in lower case is its result.
    #[test]
    fn each_result_follows_its_own_call() {
        for (events, expected) in [
            ("AaBb", "AaBb"),
            ("ABCabc", "AaBbCc"),
            ("ABba", "ABbAa"),
            ("ABCcab", "ACcAaBb"),
            ("ABbCca", "ABbCcAa"),
            ("a", "a"),
        ] {
            let mut calls = OpenCalls::default();
            let mut shown = String::new();
            for event in events.chars() {
                let id = event.to_lowercase().to_string();
                let lines = if event.is_uppercase() {
                    calls.start(&id, event.to_string())
                } else {
                    calls.finish(&id, vec![event.to_string()])
                };
                shown.extend(lines);
            }
            assert_eq!(shown, expected, "{events}");
        }
    }
}
