//! What the editor draws above and before the line that is being typed.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use console::Style;
use parking_lot::Mutex;
use reedline::{Color, Prompt, PromptEditMode, PromptHistorySearch};

use crate::cli::ui::activity::Activity;
use crate::cli::ui::output::{self, paint};

pub(super) const MARK: &str = "›";

#[derive(Clone, Default)]
pub(super) struct ChatPrompt {
    pub(super) activity: Activity,
    /// The answers to an open question.
    pub(super) choices: Arc<Mutex<Option<&'static str>>>,
    /// The conversation is over, and the prompt is to leave nothing on the screen.
    pub(super) is_gone: Arc<AtomicBool>,
}

impl Prompt for ChatPrompt {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        if self.is_gone.load(Ordering::SeqCst) {
            return "".into();
        }
        let fancy = output::is_fancy();
        let lines = match *self.choices.lock() {
            Some(choices) => vec![paint(choices, Style::new().yellow(), fancy)],
            None => self.activity.lines(output::stderr_width().unwrap_or(80), fancy, "esc stops"),
        };
        lines
            .iter()
            .map(|line| format!("{line}\n"))
            .chain(["\n".to_owned()])
            .collect::<String>()
            .into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        if self.is_gone.load(Ordering::SeqCst) { "".into() } else { format!("{MARK} ").into() }
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "  ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!("(search: {}) ", output::harmless(&search.term)).into()
    }

    fn get_prompt_color(&self) -> Color {
        Color::Default
    }
}
