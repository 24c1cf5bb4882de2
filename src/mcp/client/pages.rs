//! Reads a list that a server gives in pages. A server that cannot end its list keeps what it gave.

use std::collections::HashSet;

use rmcp::model::{
    ClientRequest, ListPromptsRequest, ListResourceTemplatesRequest, ListToolsRequest,
    PaginatedRequestParams,
};
use serde_json::Value;

use super::finding::{Finding, Severity};
use super::session::Session;
use crate::mcp::error::Fault;
use crate::text;

const MAX_ITEMS: usize = 10_000;
const MAX_PAGES: usize = 2000;
/// Pages in a row that bring nothing new.
const MAX_IDLE_PAGES: usize = 20;

#[derive(Clone, Copy)]
pub(super) enum List {
    Tools,
    Prompts,
    Templates,
}

impl List {
    /// Its key in a page.
    fn key(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Templates => "resourceTemplates",
        }
    }

    fn request(self, cursor: Option<String>) -> ClientRequest {
        let params = PaginatedRequestParams::default().with_cursor(cursor);
        match self {
            Self::Tools => ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params)),
            Self::Prompts => {
                ClientRequest::ListPromptsRequest(ListPromptsRequest::with_param(params))
            }
            Self::Templates => ClientRequest::ListResourceTemplatesRequest(
                ListResourceTemplatesRequest::with_param(params),
            ),
        }
    }
}

#[derive(Default)]
pub(super) struct Pages {
    pub(super) items: Vec<Value>,
    /// How the list failed to end. It is an error if items may be missing.
    pub(super) flaw: Option<Finding>,
}

struct Page {
    items: Vec<Value>,
    next_cursor: Option<String>,
}

async fn page(session: &Session, list: List, cursor: Option<String>) -> Result<Page, Fault> {
    let answer = session.until_gone(session.service.send_request(list.request(cursor))).await?;
    let mut answer = serde_json::to_value(answer).unwrap_or_default();
    let next_cursor = answer["nextCursor"].as_str().map(str::to_owned);
    match answer.get_mut(list.key()).map(Value::take) {
        Some(Value::Array(items)) => Ok(Page { items, next_cursor }),
        _ => Err(Fault::Other(format!("answered with no list of {}", list.key()))),
    }
}

pub(super) async fn read(session: &Session, list: List) -> Result<Pages, Fault> {
    let mut pages = Pages::default();
    let mut earlier_items = HashSet::new();
    let mut earlier_cursors = HashSet::new();
    let mut cursor: Option<String> = None;
    let mut idle_pages = 0;
    loop {
        // An empty cursor is a cursor like any other, but many servers mean the end by it.
        let may_have_ended = cursor.as_deref() == Some("");
        let Page { mut items, next_cursor } = match page(session, list, cursor.clone()).await {
            Ok(page) => page,
            Err(Fault::Refused(_)) if may_have_ended => {
                return Ok(pages.ended_by_empty_cursor(list));
            }
            Err(Fault::Refused(why)) if cursor.is_some() => {
                return Ok(pages.cut(list, &format!("was asked for the next page, and {why}")));
            }
            Err(fault) => return Err(fault),
        };
        let count = items.len();
        items.retain(|item| !earlier_items.contains(&text::digest(item.to_string())));
        let is_repeated = count > 0 && items.is_empty();
        earlier_items.extend(items.iter().map(|item| text::digest(item.to_string())));
        idle_pages = if items.is_empty() { idle_pages + 1 } else { 0 };
        pages.items.append(&mut items);

        if pages.items.len() > MAX_ITEMS {
            pages.items.truncate(MAX_ITEMS);
            return Ok(pages.cut(list, &format!("lists more than {MAX_ITEMS}")));
        }
        let Some(next) = next_cursor else { return Ok(pages) };
        let is_known = !earlier_cursors.insert(text::digest(&next));
        if may_have_ended && (is_repeated || (count == 0 && is_known)) {
            return Ok(pages.ended_by_empty_cursor(list));
        }
        if is_known {
            return Ok(
                pages.cut(list, &format!("repeats the cursor {:?}", text::abridge(&next, 80)))
            );
        }
        if idle_pages == MAX_IDLE_PAGES || earlier_cursors.len() == MAX_PAGES {
            return Ok(pages.cut(list, "gives one cursor after another without end"));
        }
        cursor = Some(next);
    }
}

impl Pages {
    fn cut(mut self, list: List, how: &str) -> Self {
        let message = format!(
            "the list of {} is cut after {}, as the server {how}",
            list.key(),
            self.items.len()
        );
        self.flaw = Some(Finding::of_server(Severity::Error, message));
        self
    }

    fn ended_by_empty_cursor(mut self, list: List) -> Self {
        let message = format!(
            "the list of {} ends with an empty nextCursor, which asks for another page; leave it out",
            list.key()
        );
        self.flaw = Some(Finding::of_server(Severity::Warning, message));
        self
    }
}
