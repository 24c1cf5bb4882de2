//! The one loader for JSON that people write. It forgives what is unambiguous, guided by the
//! target type's schema, and names the file and line of whatever is not.

use std::fs::File;
use std::path::Path;

use itertools::Itertools;
use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Number, Value};

use super::ConfigError;
use super::schema::keyword::same_word;
use crate::files::MIB;
use crate::{files, text};

const MAX_BYTES: u64 = 16 * MIB;
const MAX_DEPTH: usize = 64;

/// Whose format a file has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Ours,
    /// Another tool's, which has keys that we pass over.
    Foreign,
}

/// What a source with no value in it stands for.
#[derive(Clone, Copy)]
enum Empty {
    NoSettings,
    Mistake,
}

/// Loads a file that the user named, and that must hold something. It may be a pipe.
pub(crate) fn load<T: DeserializeOwned + JsonSchema>(
    path: &Path,
    format: Format,
) -> Result<T, ConfigError> {
    load_opened(path, File::open(path), format, Empty::Mistake)
}

/// Loads a file of settings that the user named. It may be a pipe, and it may be empty.
pub(super) fn load_settings<T: DeserializeOwned + JsonSchema>(
    path: &Path,
    format: Format,
) -> Result<T, ConfigError> {
    load_opened(path, File::open(path), format, Empty::NoSettings)
}

/// Loads a file of settings that need not be there.
pub(crate) fn load_if_present<T: DeserializeOwned + JsonSchema>(
    path: &Path,
    format: Format,
) -> Result<Option<T>, ConfigError> {
    if !path.exists() {
        return Ok(None);
    }
    load_opened(path, files::open_regular(path), format, Empty::NoSettings).map(Some)
}

fn load_opened<T: DeserializeOwned + JsonSchema>(
    path: &Path,
    file: std::io::Result<File>,
    format: Format,
    empty: Empty,
) -> Result<T, ConfigError> {
    let bytes = file.and_then(|file| files::read_bounded(file, MAX_BYTES)).map_err(|error| {
        ConfigError::invalid(format!("cannot read {}: {error}", path.display()))
    })?;
    parse_with(&text::decode(&bytes), format, empty).map_err(|ParseError { line, message }| {
        ConfigError::invalid(format!("{}:{line}: {message}", path.display()))
    })
}

/// Reads JSON from the command line, which an error calls `what`.
pub(crate) fn parse_json(source: &str, what: &str) -> Result<Value, ConfigError> {
    parse(source, Format::Foreign)
        .map_err(|parse_error| ConfigError::invalid(format!("{what}: {}", parse_error.message)))
}

/// Reads JSON that a model wrote, passing over keys that mean nothing to us.
pub(crate) fn parse_typed<T: DeserializeOwned + JsonSchema>(source: &str) -> Result<T, String> {
    parse(source, Format::Foreign).map_err(|parse_error| parse_error.message)
}

#[derive(Debug)]
pub(super) struct ParseError {
    pub(super) line: usize,
    pub(super) message: String,
}

pub(super) fn parse<T: DeserializeOwned + JsonSchema>(
    source: &str,
    format: Format,
) -> Result<T, ParseError> {
    parse_with(source, format, Empty::NoSettings)
}

fn parse_with<T: DeserializeOwned + JsonSchema>(
    source: &str,
    format: Format,
    empty: Empty,
) -> Result<T, ParseError> {
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    let parsed =
        jsonc_parser::parse_to_ast(source, &Default::default(), &options).map_err(|error| {
            let token = source
                .get(error.range().start..)
                .and_then(|rest| rest.lines().next())
                .unwrap_or_default();
            ParseError {
                line: error.line_display(),
                message: format!(
                    "this is not JSON: {}, at {:?}",
                    error.kind(),
                    text::head(token, 8)
                ),
            }
        })?;
    let tree = match (&parsed.value, empty) {
        (Some(root), _) => Validator { source, format }.fit(root, &schema_of::<T>(), "", 0)?,
        (None, Empty::NoSettings) => Value::Object(Map::new()),
        (None, Empty::Mistake) => {
            let message = "the file is empty; write its JSON there".to_owned();
            return Err(ParseError { line: 1, message });
        }
    };
    serde_json::from_value(tree).map_err(|error| ParseError { line: 1, message: error.to_string() })
}

/// A type's JSON Schema, with no references.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

pub(crate) fn snake_case(key: &str) -> String {
    let mut snake = String::new();
    for letter in key.chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// The type that a schema asks for, apart from null.
fn wanted(schema: &Value) -> Option<&str> {
    match &schema["type"] {
        Value::Array(types) => types.iter().filter_map(Value::as_str).find(|name| *name != "null"),
        single => single.as_str(),
    }
}

fn describes_server(schema: &Value) -> bool {
    schema["properties"].get("command").is_some()
}

/// Whether `node` is an MCP server, in an object that may have such beside its known keys.
fn is_stray_server(node: &ast::Value, parent_schema: &Value) -> bool {
    let has = |key| node.as_object().is_some_and(|object| object.get(key).is_some());
    describes_server(&parent_schema["additionalProperties"]) && (has("command") || has("url"))
}

struct Validator<'a> {
    source: &'a str,
    format: Format,
}

impl Validator<'_> {
    fn parse_error(&self, node: &impl Ranged, message: String) -> ParseError {
        let before = &self.source.as_bytes()[..node.start().min(self.source.len())];
        ParseError { line: 1 + memchr::memchr_iter(b'\n', before).count(), message }
    }

    fn fit(
        &self,
        node: &ast::Value,
        schema: &Value,
        key: &str,
        depth: usize,
    ) -> Result<Value, ParseError> {
        use ast::Value as Node;
        if depth > MAX_DEPTH {
            return Err(self.parse_error(node, format!("nested deeper than {MAX_DEPTH} levels")));
        }
        if let Some(choices) = schema["anyOf"].as_array() {
            let shape = match node {
                Node::Object(_) => "object",
                Node::Array(_) => "array",
                _ => "string",
            };
            let choice =
                choices.iter().find(|choice| wanted(choice) == Some(shape)).or(choices.first());
            return self.fit(node, choice.unwrap_or(&Value::Null), key, depth);
        }
        let literal = match node {
            Node::StringLit(string) => Some(string.value.as_ref()),
            Node::NumberLit(_) | Node::BooleanLit(_) => Some(node.text(self.source)),
            _ => None,
        };
        let fitted = match (node, wanted(schema), literal) {
            (Node::Object(object), Some("object") | None, _) => {
                return self.fit_object(object, schema, key, depth);
            }
            (Node::Array(array), Some("array") | None, _) => {
                let items = array.elements.iter().enumerate().map(|(index, item)| {
                    self.fit(item, &schema["items"], &format!("{key}[{index}]"), depth + 1)
                });
                return items.collect();
            }
            (Node::NullKeyword(_), None, _) => Ok(Value::Null),
            (Node::BooleanLit(flag), None, _) => Ok(flag.value.into()),
            (Node::NumberLit(_), None, Some(digits)) => {
                digits.parse::<Number>().map(Value::from).map_err(|_| "must be a number".to_owned())
            }
            (_, Some("string") | None, Some(word)) => fit_string(word, schema),
            (_, Some(kind @ ("integer" | "number")), Some(digits)) => {
                fit_number(digits, kind == "integer", schema)
            }
            (_, Some("boolean"), word) => match word.map(|word| word.trim().to_lowercase().parse())
            {
                Some(Ok(flag)) => Ok(Value::Bool(flag)),
                _ => Err("must be true or false".to_owned()),
            },
            (_, Some("array"), _) => Err("must be a list, as in [\"a\", \"b\"]".to_owned()),
            (_, Some("object"), _) => Err(match schema["properties"].as_object() {
                Some(known) => {
                    format!(
                        "must be an object, with keys such as {}",
                        known.keys().take(3).join(", ")
                    )
                }
                None => "must be an object, as in { \"key\": 1 }".to_owned(),
            }),
            (_, Some("integer" | "number"), _) => Err("must be a number".to_owned()),
            _ => Err("must be text, in quotes".to_owned()),
        };
        fitted.map_err(|why| match key {
            "" => self.parse_error(node, format!("the file {why}")),
            key => self.parse_error(node, format!("`{key}` {why}")),
        })
    }

    fn fit_object(
        &self,
        object: &ast::Object,
        schema: &Value,
        parent: &str,
        depth: usize,
    ) -> Result<Value, ParseError> {
        let path = |key: &str| [parent, key].join(".").trim_start_matches('.').to_owned();
        let mut fields = Map::new();
        for property in &object.properties {
            let written = property.name.as_str();
            let (key, inner) = match schema["properties"].as_object() {
                None => (written, &schema["additionalProperties"]),
                Some(known) => {
                    let is_meant = |key: &str| key == written || snake_case(key) == written;
                    match known.iter().find(|(key, _)| is_meant(key)) {
                        Some((key, inner)) => (key.as_str(), inner),
                        None if is_stray_server(&property.value, schema) => {
                            (written, &schema["additionalProperties"])
                        }
                        None if self.format == Format::Foreign => continue,
                        None => {
                            let advice = advice_on_key(written, known);
                            let message = format!("unknown key `{}`; {advice}", path(written));
                            return Err(self.parse_error(property, message));
                        }
                    }
                }
            };
            let value = match property.value {
                ast::Value::NullKeyword(_) => Value::Null,
                ref value => match self.fit(value, inner, &path(key), depth + 1) {
                    // One server's entry costs only that server.
                    Err(ParseError { line, message })
                        if self.format == Format::Foreign && describes_server(inner) =>
                    {
                        serde_json::json!({ "fault": format!("line {line}: {message}") })
                    }
                    fitted => fitted?,
                },
            };
            if fields.insert(key.to_owned(), value).is_some() {
                let message = format!("the key `{}` is repeated; keep one", path(key));
                return Err(self.parse_error(property, message));
            }
        }
        // Where the keys mean something to us, null means unset.
        if schema["properties"].is_object() || schema["additionalProperties"].is_object() {
            fields.retain(|_, value| !value.is_null());
        }
        let mut required =
            schema["required"].as_array().into_iter().flatten().flat_map(Value::as_str);
        match required.find(|key| !fields.contains_key(*key)) {
            Some(key) => Err(self.parse_error(object, format!("`{}` is missing", path(key)))),
            None => Ok(Value::Object(fields)),
        }
    }
}

/// What to write in place of a key that is not among the `known` properties of its object.
fn advice_on_key(written: &str, known: &Map<String, Value>) -> String {
    if let Some((section, _)) = known.iter().find(|(_, it)| it["properties"].get(written).is_some())
    {
        return format!("it belongs inside `{section}`");
    }
    text::suggest(written, &Vec::from_iter(known.keys().map(String::as_str)))
}

fn fit_string(word: &str, schema: &Value) -> Result<Value, String> {
    let Some(known) = schema["enum"].as_array() else { return Ok(word.into()) };
    let known: Vec<_> = known.iter().filter_map(Value::as_str).collect();
    match known.iter().find(|known| same_word(known, word)) {
        Some(known) => Ok((*known).into()),
        None => Err(format!("cannot be `{word}`; {}", text::suggest(word, &known))),
    }
}

fn fit_number(digits: &str, whole: bool, schema: &Value) -> Result<Value, String> {
    let kind = if whole { "a whole number" } else { "a number" };
    let number = digits.trim().parse::<f64>().ok();
    let number = number
        .filter(|number| number.is_finite() && (!whole || number.fract() == 0.0))
        .ok_or_else(|| format!("must be {kind}, not `{}`", text::abridge(digits, 60)))?;
    match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
        (Some(least), _) if number < least => Err(format!("must be at least {least}")),
        (_, Some(most)) if number > most => Err(format!("must be at most {most}")),
        _ if whole => Ok((number as i64).into()),
        _ => Ok(number.into()),
    }
}
