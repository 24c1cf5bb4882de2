//! Calls of the file tools, for scripts.

use serde_json::{Value, json};

use super::call;

pub fn edit(path: &str, old: &str, new: &str) -> Value {
    call("Edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

pub fn write(path: &str, content: &str) -> Value {
    call("Write", json!({ "file_path": path, "content": content }))
}

pub fn read(path: &str) -> Value {
    call("Read", json!({ "file_path": path }))
}

pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\rIDATx\xdacd\xf8\xcfP\x0f\0\x03\x86\x01\x80Z4}k\0\0\0\0IEND\xaeB`\x82";

/// Only its header is true.
pub fn png_of_size(width: u32, height: u32) -> Vec<u8> {
    [&PNG[..16], &width.to_be_bytes(), &height.to_be_bytes(), &PNG[24..]].concat()
}
