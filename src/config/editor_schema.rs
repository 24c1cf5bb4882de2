//! The JSON Schema of a config file, for editors.

use serde_json::{Value, json};

use super::json_file::{schema_of, snake_case};
use super::schema::settings::Settings;

/// Takes each key in snake case too, and refuses unknown keys, as the loader does.
pub(crate) fn editor_schema() -> Value {
    fn close(schema: &mut Value) {
        match schema {
            Value::Object(fields) => {
                fields.shift_remove("default");
                fields.values_mut().for_each(close);
                if let Some(Value::Object(properties)) = fields.get_mut("properties") {
                    for (key, property) in properties.clone() {
                        properties.entry(snake_case(&key)).or_insert(property);
                    }
                    fields.insert("additionalProperties".to_owned(), json!(false));
                }
            }
            Value::Array(items) => items.iter_mut().for_each(close),
            _ => {}
        }
    }
    let mut schema = schema_of::<Settings>();
    close(&mut schema);
    schema
}
